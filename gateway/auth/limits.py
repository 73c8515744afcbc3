"""Limits on each user's connections and rate of calls."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from gateway.auth.refusals import too_many
from persistence.errors import Overloaded

_BURST_SECONDS = 10


class Quota:
    """One user's open connections, and a token bucket of calls."""

    def __init__(self, rate: int, clock: Callable[[], float]) -> None:
        self.connections = 0
        self._rate, self._clock = rate, clock
        self._spent, self._refilled_at = 0.0, clock()

    def charge(self) -> Overloaded | None:
        """Count one call. If it is over the limit, return the error to answer it with."""
        if self._refill() + 1 > self._rate * _BURST_SECONDS:
            return Overloaded(f"this user is over the limit of {self._rate} calls a second (--user-rate); slow down")
        self._spent += 1
        return None

    def is_idle(self) -> bool:
        return not self.connections and not self._refill()

    def _refill(self) -> float:
        now = self._clock()
        self._spent, self._refilled_at = max(0.0, self._spent - (now - self._refilled_at) * self._rate), now
        return self._spent


class Limits:
    def __init__(self, connections: int, rate: int, clock: Callable[[], float] = time.monotonic) -> None:
        self._connections, self._rate, self._clock = connections, rate, clock
        self.users: dict[str, Quota] = {}
        self._pruned_at = clock()

    @contextmanager
    def connection(self, user: str) -> Iterator[Quota]:
        """Count an open WebSocket, or an HTTP request until it is answered, towards the user's limit."""
        if self._clock() - self._pruned_at > _BURST_SECONDS:
            self.users = {name: quota for name, quota in self.users.items() if not quota.is_idle()}
            self._pruned_at = self._clock()
        quota = self.users.setdefault(user, Quota(self._rate, self._clock))
        if quota.connections >= self._connections:
            raise too_many(f"this user is at the limit of {self._connections} connections (--user-connections)")
        quota.connections += 1
        try:
            yield quota
        finally:
            quota.connections -= 1
