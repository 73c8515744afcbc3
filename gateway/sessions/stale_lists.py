"""Telling subscribers that a search, or the trash, may now give something else."""

import asyncio
from collections.abc import Callable
from typing import Literal

from gateway.sessions.subscriptions import Feed, Send, notification

ListName = Literal["search", "trash"]

_SECONDS_BETWEEN = 0.5  # Each notification makes its client read again, and an import changes thousands of sessions.


class StaleLists:
    def __init__(self) -> None:
        # Each scope's subscribers, each with the lists that it has yet to be told of.
        self._subscribers: dict[str, dict[asyncio.Event, set[ListName]]] = {}

    def mark(self, name: ListName, scope: str) -> None:
        for waker, stale in self._subscribers.get(scope, {}).items():
            stale.add(name)
            waker.set()

    def subscribe(self, scope: str) -> tuple[Feed, Callable[[], object]]:
        """Start noting changes now. Returns the loop that sends them, and the function that stops the noting."""
        waker, stale = asyncio.Event(), set[ListName]()
        subscribers = self._subscribers.setdefault(scope, {})
        subscribers[waker] = stale

        async def send_names(send: Send) -> None:
            while await waker.wait():
                names = sorted(stale)
                waker.clear()
                stale.clear()
                await send(notification("list.stale", lists=names))
                await asyncio.sleep(_SECONDS_BETWEEN)

        def stop() -> None:
            del subscribers[waker]
            if not subscribers:
                del self._subscribers[scope]

        return send_names, stop
