"""The process that imports for `serve --watch`."""

import asyncio
import logging
from itertools import islice

from gateway.importer.outcome import Outcome
from gateway.importer.process import Orders, keep_reporting, take_orders
from gateway.importer.run import Importer
from gateway.importer.sources import usual_folders
from gateway.importer.watch.watcher import Watcher
from gateway.remote import Remote, Unreachable
from persistence.names import Loggable

_SCAN_SECONDS = 60
_BAD_LINES_SHOWN = 5

logger = logging.getLogger(__name__)


def main() -> None:
    asyncio.run(_watch(take_orders()))


async def _watch(orders: Orders) -> None:
    ledger = orders.ledger()
    async with (
        Remote(orders.url, orders.token) as gateway,
        Watcher(usual_folders, ledger, _SCAN_SECONDS) as watcher,
        asyncio.TaskGroup() as tasks,
    ):

        async def connect() -> Remote:
            return gateway

        tasks.create_task(keep_reporting(watcher.status))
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
