"""For background work, which has no caller that could be told to try again."""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from persistence.errors import Overloaded, StorageError

T = TypeVar("T")


async def retry(attempt: Callable[[], Awaitable[T]]) -> T:
    """Try each second, for as long as the store fails or is overloaded."""
    while True:
        with suppress(StorageError, Overloaded):
            return await attempt()
        await asyncio.sleep(1)
