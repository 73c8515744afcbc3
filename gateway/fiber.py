"""An owner of tasks and of clean-up functions, which it ends together."""

import asyncio
import inspect
import logging
from collections.abc import Callable, Coroutine
from contextlib import AsyncExitStack
from typing import Any, Self

from persistence.names import Loggable

logger = logging.getLogger(__name__)


class Fiber:
    """Disposing of a fiber undoes its effects, newest first, and then cancels the tasks that still run.

    A task that fails is logged and takes nothing else down, which is why this is not a TaskGroup.
    """

    def __init__(self, name: str) -> None:
        self.name = name
        self._effects = AsyncExitStack()
        self._tasks: set[asyncio.Task[None]] = set()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.dispose()

    def effect(self, undo: Callable[[], object]) -> None:
        """Keep a function, plain or async, that undoes something just done."""

        async def run() -> None:
            if inspect.isawaitable(result := undo()):
                await result

        self._effects.push_async_callback(run)

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._reap)
        return task

    async def wait(self) -> None:
        """Let the tasks that are running now finish."""
        if self._tasks:
            await asyncio.wait(self._tasks)

    async def dispose(self) -> None:
        """Safe to call twice, and from one of the fiber's own tasks, which is left to finish."""
        try:
            await self._effects.aclose()
        finally:
            others = self._tasks - {asyncio.current_task()}
            for task in others:
                task.cancel()
            if others:
                await asyncio.wait(others)

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._tasks.discard(task)
        if not task.cancelled() and (error := task.exception()):
            logger.error("A task of %s failed", Loggable(self.name), exc_info=error)
