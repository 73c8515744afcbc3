"""Whose sessions a request may see, and what it may do with them."""

import time
from collections.abc import Callable

from gateway.access import OPERATOR, Access
from persistence.errors import Forbidden, Overloaded
from persistence.names import scope_of_owner


class Caller:
    """Every name that a call can reach begins with its caller's scope, so no method has to check ownership."""

    __slots__ = ("access", "charge", "expires", "is_local", "owner", "scope")

    def __init__(
        self,
        access: Access,
        owner: str | None = None,
        expires: float | None = None,
        charge: Callable[[], Overloaded | None] = lambda: None,
        *,
        is_local: bool = False,
    ) -> None:
        self.access = access
        self.owner = owner  # None for the shared token, unless it acts as an owner
        self.scope = scope_of_owner(owner)
        self.expires = expires  # Unix seconds
        self.charge = charge  # counts one call against the user's rate, or returns its refusal
        self.is_local = is_local  # whether it has the shared token, and is known to be on the gateway's machine

    def has_expired(self) -> bool:
        return self.expires is not None and time.time() >= self.expires

    def require(self, needed: Access, action: str) -> None:
        if self.access < needed:
            lacking = "the gateway's shared token" if needed is OPERATOR else f"the scope {needed}"
            raise Forbidden(f"{action} needs {lacking}, and this is a user's token with {self.access}")


SHARED = Caller(OPERATOR)
LOCAL = Caller(OPERATOR, is_local=True)
