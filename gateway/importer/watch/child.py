"""The process that imports for `serve --watch`. It reads its orders from stdin, and writes its status to stdout."""

import asyncio
import logging
import os
import signal
import sys
import threading
from itertools import islice
from pathlib import Path

import msgspec

from gateway.importer.ledger import Ledger
from gateway.importer.outcome import Outcome
from gateway.importer.run import Importer
from gateway.importer.sources import usual_folders
from gateway.importer.watch.parent import Orders
from gateway.importer.watch.watcher import Watcher
from gateway.monitoring.logs import start_logging
from gateway.remote import Remote, Unreachable
from persistence.names import Loggable

_SCAN_SECONDS = 60
_STATUS_SECONDS = 0.25
_BAD_LINES_SHOWN = 5

logger = logging.getLogger(__name__)


def main() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows sends Ctrl-C to every process of the console.
    if not (line := sys.stdin.buffer.readline()):
        return
    orders = msgspec.json.decode(line, type=Orders)
    start_logging(orders.log_format)
    threading.Thread(target=_end_with_gateway, daemon=True).start()
    asyncio.run(_watch(orders))


def _end_with_gateway() -> None:
    """The system closes our stdin however the gateway ends, even if it is killed."""
    os.read(0, 1)
    os._exit(0)


async def _watch(orders: Orders) -> None:
    # The gateway's port can change from one start to the next, so the ledger is named after its store.
    data, database = Path(os.fsdecode(orders.data)), orders.database
    ledger = Ledger.of_url(database, orders.token) if database else Ledger.of_folder(data)
    async with (
        Remote(orders.url, orders.token) as gateway,
        Watcher(usual_folders, ledger, _SCAN_SECONDS) as watcher,
        asyncio.TaskGroup() as tasks,
    ):

        async def connect() -> Remote:
            return gateway

        tasks.create_task(_write_status(watcher))
        importer, last_error = Importer(connect, ledger), None
        while True:
            await watcher.wait()
            try:
                await watcher.import_changes(importer, _log)
                last_error = None
            except Unreachable as error:
                if last_error != (last_error := str(error)):
                    logger.warning("The watcher cannot reach the gateway, and will try again: %s", error)
                await asyncio.sleep(1)


async def _write_status(watcher: Watcher) -> None:
    written = None
    while True:
        if (status := watcher.status()) != written:
            sys.stdout.buffer.write(msgspec.json.encode(written := status) + b"\n")
            sys.stdout.buffer.flush()
        await asyncio.sleep(_STATUS_SECONDS)


def _log(outcome: Outcome) -> None:
    """A cause may quote a message, so it is not marked as loggable, and the JSON log withholds it."""
    path = Loggable(outcome.path)
    if outcome.status == "failed" and outcome.line:
        logger.warning("Importing %r failed at line %d: %r", path, outcome.line, outcome.cause)
    elif outcome.status == "failed":
        logger.warning("Importing %r failed: %r", path, outcome.cause)
    for line, cause in islice(outcome.bad_lines.items(), _BAD_LINES_SHOWN):
        logger.warning("Line %d of %r was left out: %r", line, path, cause)
    if (more := len(outcome.bad_lines) - _BAD_LINES_SHOWN) > 0:
        logger.warning("%d more lines of %r were left out", more, path)
