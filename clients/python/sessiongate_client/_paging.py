"""Iterators over all the pages of a list."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any

from .types import Hit, Hits


async def all_items(fetch_page: Callable[..., Awaitable[Any]]) -> AsyncGenerator[Any, None]:
    cursor = None
    while True:
        page = await fetch_page(cursor=cursor)
        for item in page["items"]:
            yield item
        if not (cursor := page["nextCursor"]):
            return


def all_hits(fetch_page: Callable[..., Awaitable[Hits]], wait: float) -> AsyncGenerator[Hit, None]:
    """Like `all_items`, but first waits up to `wait` seconds for the gateway to finish indexing."""
    deadline = time.monotonic() + wait

    async def fetch_when_indexed(cursor: str | None) -> Hits:
        while True:
            hits = await fetch_page(cursor=cursor)
            if cursor or not hits["pending"] or time.monotonic() >= deadline:
                return hits
            await asyncio.sleep(0.1)

    return all_items(fetch_when_indexed)
