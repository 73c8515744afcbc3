"""For background work, which has no caller that could be told to try again."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from time import monotonic
from typing import TypeVar

from persistence.errors import Overloaded, StorageError

T = TypeVar("T")


async def through_outages(attempt: Callable[[], Awaitable[T]], seconds: float = float("inf")) -> T:
    """Try each second while the store fails or is overloaded. Once the time is up, the failure is raised."""
    deadline = monotonic() + seconds
    while monotonic() < deadline:
        with suppress(StorageError, Overloaded):
            return await attempt()
        await asyncio.sleep(1)
    return await attempt()
