"""Runs the watcher beside a gateway. It has a process of its own, because parsing would hold up the event loop."""

import asyncio
import logging
import os
import sys
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import msgspec
from msgspec.structs import replace

from gateway.fiber import Fiber
from gateway.monitoring.watch_status import WatchStatus, starting

_LONGEST_PAUSE_SECONDS = 60

logger = logging.getLogger(__name__)


class Orders(msgspec.Struct):
    """What the child is told. It goes through a pipe, because other users can see a command line."""

    url: str
    token: str
    data: bytes  # The data folder's path, which need not be Unicode.
    database: str | None
    log_format: str


@asynccontextmanager
async def watching(orders: Orders, publish: Callable[[WatchStatus], None]) -> AsyncIterator[None]:
    publish(starting())
    async with Fiber("the watcher") as fiber:
        fiber.spawn(_keep_running(orders, publish))
        yield


async def _keep_running(orders: Orders, publish: Callable[[WatchStatus], None]) -> None:
    restarts, pause = 0, 0.5
    while True:
        started = time.monotonic()
        try:
            async with _child(orders) as child:
                assert child.stdout
                while (line := await child.stdout.readline()).endswith(b"\n"):
                    publish(replace(msgspec.json.decode(line, type=WatchStatus), restarts=restarts))
                code = await child.wait()
            logger.warning("The watcher ended with status %d, and will be started again", code)
            problem = f"the watcher ended with status {code}"
        except (OSError, ValueError) as error:
            logger.warning("The watcher failed, and will be started again: %s", error)
            problem = f"the watcher failed: {error}"
        restarts += 1
        publish(starting(problem, restarts))
        pause = 1 if time.monotonic() - started > _LONGEST_PAUSE_SECONDS else min(2 * pause, _LONGEST_PAUSE_SECONDS)
        await asyncio.sleep(pause)


@asynccontextmanager
async def _child(orders: Orders) -> AsyncIterator[asyncio.subprocess.Process]:
    child = await asyncio.create_subprocess_exec(
        # `-P` and PYTHONPATH make the child import the same code as we did, whatever the working directory.
        *(sys.executable, "-P", "-c", "from gateway.importer.watch.child import main; main()"),
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.PIPE,
        limit=2**24,
        start_new_session=True,  # Ctrl-C is meant for the gateway, which then ends the child.
    )
    assert child.stdin
    try:
        child.stdin.write(msgspec.json.encode(orders) + b"\n")
        yield child
    finally:
        child.stdin.close()
        with suppress(ProcessLookupError):
            child.kill()  # An import can stop at any point, and the next one goes on from there.
        await child.wait()
