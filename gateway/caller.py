"""Whose sessions a request may see."""

from persistence.names import scope_of


class Caller:
    """Every name that a call can reach begins with its caller's scope, so no method has to check ownership."""

    __slots__ = ("owner", "scope")

    def __init__(self, owner: str | None = None) -> None:
        self.owner = owner  # None for the shared token
        self.scope = scope_of(owner)


SHARED = Caller()
