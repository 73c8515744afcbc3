"""How much a token may do. The API calls these levels scopes, but in this code a scope says whose a session is."""

from enum import IntEnum

from persistence.schema.shapes import Object


class Access(IntEnum):
    """Each level includes those below it."""

    ANYONE = 0  # even with no token
    READ = 1
    CHAT = 2  # to take the user's part in a conversation, and tidy sessions
    WRITE = 3
    OPERATOR = 4  # Only the shared token has this.

    def __str__(self) -> str:
        return f"sessions:{self.name.lower()}" if READ <= self <= WRITE else self.name.lower()


ANYONE, READ, CHAT, WRITE, OPERATOR = Access


def access_in(claims: Object) -> Access:
    """The highest of our scopes that a JWT names. One that names none may do all that a user can."""
    named: list[str] = []
    for claim in (claims.get("scope"), claims.get("scp")):  # Some providers use the second, and some give a list.
        for names in claim if isinstance(claim, list) else [claim]:
            named += names.split() if isinstance(names, str) else []
    return max((level for level in (READ, CHAT, WRITE) if str(level) in named), default=WRITE)
