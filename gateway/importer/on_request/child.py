"""The process that imports for `transcript.import`. It does what `sessiongate import` does, and reports its totals."""

import asyncio
from contextlib import aclosing, closing
from functools import partial

from gateway.importer.in_order import in_order
from gateway.importer.outcome import Outcome
from gateway.importer.process import Orders, as_unicode, keep_reporting, report, take_orders
from gateway.importer.run import Importer
from gateway.importer.sources import Source, find_sources, usual_folders
from gateway.monitoring.import_status import FileProblem, ImportStatus
from gateway.remote import Remote

_PROBLEMS_SHOWN = 50
_CAUSE_CHARACTERS = 500


def main() -> None:
    orders = take_orders()
    sources = find_sources(usual_folders(orders.tools), may_be_empty=True)
    totals = _Totals(sources)
    try:
        asyncio.run(_import(orders, sources, totals))
    finally:
        report(totals.status)


class _Totals:
    def __init__(self, sources: list[Source]) -> None:
        self.status = ImportStatus("running")
        self._bytes, self._bytes_read = sum(source.size for source in sources), 0
        self._positions: dict[Source, int] = {}

    def note_reading(self, source: Source, position: int) -> None:
        """A reader may go over a file twice, and a file may have grown, but the fraction only rises, and ends at 1."""
        before = self._positions.get(source, 0)
        self._positions[source] = max(before, min(position, source.size))
        self._bytes_read += self._positions[source] - before
        self.status.fraction = self._bytes_read / self._bytes if self._bytes else 1

    def add(self, outcome: Outcome) -> None:
        status = self.status
        setattr(status, outcome.status, getattr(status, outcome.status) + 1)
        status.bad_lines += len(outcome.bad_lines)
        if outcome.status == "failed":
            _note(status.failures, outcome, outcome.line, outcome.cause or "")
        elif outcome.bad_lines:
            _note(status.omissions, outcome, *min(outcome.bad_lines.items()))
        elif outcome.cause:
            _note(status.omissions, outcome, None, outcome.cause)


def _note(problems: list[FileProblem], outcome: Outcome, line: int | None, cause: str) -> None:
    if len(problems) < _PROBLEMS_SHOWN:
        text = f"line {line}: {cause}" if line else cause
        problems.append(FileProblem(as_unicode(outcome.path), as_unicode(text[:_CAUSE_CHARACTERS])))


async def _import(orders: Orders, sources: list[Source], totals: _Totals) -> None:
    async with Remote(orders.url, orders.token) as gateway, asyncio.TaskGroup() as tasks:

        async def connect() -> Remote:
            return gateway

        async def run(source: Source) -> None:
            async for outcome in importer.run(source, partial(totals.note_reading, source)):
                totals.add(outcome)
            totals.note_reading(source, source.size)

        reporting = tasks.create_task(keep_reporting(lambda: totals.status))
        with closing(orders.ledger()) as ledger:
            importer = Importer(connect, ledger)
            async with aclosing(in_order(map(run, sources))) as files:
                async for _ in files:
                    pass
        reporting.cancel()
