"""Keeps the watcher's process running beside a gateway."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager

from msgspec.structs import replace

from gateway.fiber import Fiber
from gateway.importer.process import Orders, run_child
from gateway.monitoring.watch_status import WatchStatus, starting

_LONGEST_PAUSE_SECONDS = 60

logger = logging.getLogger(__name__)


@asynccontextmanager
async def watching(orders: Orders, publish: Callable[[WatchStatus], None]) -> AsyncIterator[None]:
    publish(starting())
    async with Fiber("the watcher") as fiber:
        fiber.spawn(_keep_running(orders, publish))
        yield


async def _keep_running(orders: Orders, publish: Callable[[WatchStatus], None]) -> None:
    restarts, pause = 0, 0.5

    def on_report(status: WatchStatus) -> None:
        publish(replace(status, restarts=restarts))

    while True:
        started = time.monotonic()
        try:
            code = await run_child(f"{__package__}.child", orders, WatchStatus, on_report)
            logger.warning("The watcher ended with status %d, and will be started again", code)
            problem = f"the watcher ended with status {code}"
        except (OSError, ValueError) as error:
            logger.warning("The watcher failed, and will be started again: %s", error)
            problem = f"the watcher failed: {error}"
        restarts += 1
        publish(starting(problem, restarts))
        pause = 1 if time.monotonic() - started > _LONGEST_PAUSE_SECONDS else min(2 * pause, _LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(pause)
