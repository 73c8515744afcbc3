"""Works on a few files at once, so that one is read while another waits for the disk."""

import asyncio
from collections import deque
from collections.abc import AsyncGenerator, Coroutine, Iterator
from itertools import islice
from typing import Any, TypeVar

T = TypeVar("T")

_FILES_AT_ONCE = 8


async def in_order(work: Iterator[Coroutine[Any, Any, T]]) -> AsyncGenerator[T, None]:
    tasks = deque(map(asyncio.create_task, islice(work, _FILES_AT_ONCE)))
    try:
        while tasks:
            yield await tasks[0]
            tasks.popleft()
            tasks += map(asyncio.create_task, islice(work, 1))
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
