"""How much of this process one user may take."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.auth.refusals import too_many
from persistence.errors import Overloaded

_BURST_SECONDS = 10


class Allowance:
    """One user's open connections, and a token bucket of calls."""

    def __init__(self, rate: int, clock: Callable[[], float]) -> None:
        self.connections = 0
        self._rate, self._clock = rate, clock
        self._spent, self._at = 0.0, clock()

    def charge(self) -> Overloaded | None:
        """Count one call, or return its refusal."""
        if self._refill() + 1 > self._rate * _BURST_SECONDS:
            return Overloaded(f"this user is over the limit of {self._rate} calls a second (--user-rate); slow down")
        self._spent += 1
        return None

    def is_idle(self) -> bool:
        return not self.connections and not self._refill()

    def _refill(self) -> float:
        now = self._clock()
        self._spent, self._at = max(0.0, self._spent - (now - self._at) * self._rate), now
        return self._spent


class Limits:
    def __init__(self, connections: int, rate: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._connections, self._rate, self._clock = connections, rate, clock
        self.users: dict[str, Allowance] = {}
        self._swept = clock()

    @contextmanager
    def connection(self, user: str) -> Iterator[Allowance]:
        """Hold one of the user's places, for a WebSocket or for an HTTP request until it is answered."""
        if self._clock() - self._swept > _BURST_SECONDS:
            self.users = {name: kept for name, kept in self.users.items() if not kept.is_idle()}
            self._swept = self._clock()
        allowance = self.users.setdefault(user, Allowance(self._rate, self._clock))
        if allowance.connections >= self._connections:
            raise too_many(f"this user is at the limit of {self._connections} connections (--user-connections)")
        allowance.connections += 1
        try:
            yield allowance
        finally:
            allowance.connections -= 1
