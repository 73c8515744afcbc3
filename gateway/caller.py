"""Whose sessions a request may see."""

import time
from collections.abc import Callable

from persistence.errors import Overloaded
from persistence.names import scope_of_owner


class Caller:
    """Every name that a call can reach begins with its caller's scope, so no method has to check ownership."""

    __slots__ = ("charge", "expires", "is_local", "owner", "scope")

    def __init__(
        self,
        owner: str | None = None,
        expires: float | None = None,
        charge: Callable[[], Overloaded | None] = lambda: None,
        *,
        is_local: bool = False,
    ) -> None:
        self.owner = owner  # None for the shared token
        self.scope = scope_of_owner(owner)
        self.expires = expires  # Unix seconds
        self.charge = charge  # counts one call against the user's rate, or returns its refusal
        self.is_local = is_local  # whether it has the shared token, and is known to be on the gateway's machine

    def has_expired(self) -> bool:
        return self.expires is not None and time.time() >= self.expires


SHARED = Caller()
LOCAL = Caller(is_local=True)
