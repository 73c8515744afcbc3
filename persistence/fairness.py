"""Sharing something scarce between owners, so that however much one asks for, the others wait for little of it."""

import asyncio
from collections import Counter, deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager


class FairSemaphore:
    """A semaphore that gives each free slot to the waiting owner who holds the fewest. Equals take turns."""

    def __init__(self, slots: int) -> None:
        self._free = slots
        self._held: Counter[str] = Counter()
        self._waiting: dict[str, deque[asyncio.Future[None]]] = {}  # An owner goes to the back when it frees a slot.

    @asynccontextmanager
    async def slot(self, scope: str) -> AsyncIterator[None]:
        granted = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(scope, deque()).append(granted)
        self._grant()
        try:
            await granted
            yield
        finally:
            if not granted.cancelled():  # A task can be cancelled just after it was given a slot.
                self._release(scope)

    def _release(self, scope: str) -> None:
        self._free += 1
        self._held -= Counter([scope])
        if scope in self._waiting:
            self._waiting[scope] = self._waiting.pop(scope)
        self._grant()

    def _grant(self) -> None:
        while self._free and self._waiting:
            scope = min(self._waiting, key=self._held.__getitem__)
            granted = self._waiting[scope].popleft()
            if not self._waiting[scope]:
                del self._waiting[scope]
            if not granted.cancelled():
                self._free -= 1
                self._held[scope] += 1
                granted.set_result(None)
