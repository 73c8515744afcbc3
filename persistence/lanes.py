"""Limits on how much work of one kind runs at once. Owners take turns, and so do each owner's sessions."""

from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, nullcontext

from persistence.fairness import FairSemaphore


class Lane:
    """An owner gets only some of the slots, so that another owner finds one free.

    All holders of the shared token are one owner. So that they too are fair to each other, the owner's slots go round
    its keys. A key is whatever tells them apart best, such as the session that is read, or the connection.
    """

    def __init__(
        self,
        slots: int,
        per_owner: int,
        per_key: int | None = None,
        rest: Callable[[str], Awaitable[None]] | None = None,
    ) -> None:
        self._rest = rest  # It is awaited with the owner's scope before the work begins.
        self._all = FairSemaphore(slots)
        self._owners, self._keys = _Semaphores(per_owner), _Semaphores(per_key) if per_key else None

    @asynccontextmanager
    async def slot(self, scope: str, key: str = "") -> AsyncIterator[None]:
        of_key = self._keys.slot(f"{scope}/{key}", "") if self._keys else nullcontext()
        async with of_key, self._owners.slot(scope, key):
            if self._rest:
                await self._rest(scope)
            async with self._all.slot(scope):
                yield


class _Semaphores:
    """A semaphore for each key, for as long as it is in use."""

    def __init__(self, slots: int) -> None:
        self._slots = slots
        self._semaphores: dict[str, FairSemaphore] = {}
        self._uses: Counter[str] = Counter()

    @asynccontextmanager
    async def slot(self, key: str, taker: str) -> AsyncIterator[None]:
        if not self._uses[key]:
            self._semaphores[key] = FairSemaphore(self._slots)
        self._uses[key] += 1
        try:
            async with self._semaphores[key].slot(taker):
                yield
        finally:
            self._uses[key] -= 1
            if not self._uses[key]:
                del self._uses[key], self._semaphores[key]
