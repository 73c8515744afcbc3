"""Reading histories in turns.

How large a read is shows only once it has begun. So it begins in a lane for small ones, and if it proves too large for
that, it gives up its database connection and starts again in a lane for larger ones.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar, cast

from gateway.sessions.budget import Budget
from persistence.lanes import Lane
from persistence.names import scope_of_name
from persistence.schema.messages import decode_message
from persistence.spool import SpooledList
from persistence.store import Log
from projections.context import Fitter, context_slices
from projections.history_rows import MessageRow, RowReader
from projections.index import SessionIndex, StillIndexing, View

T = TypeVar("T")

_SHORT_BYTES = 256 * 1024
_LONG_BYTES = 8 * 2**20
_READS_WITHOUT_TURNS = 4


class _TooLarge(Exception):
    def __init__(self, size: int) -> None:
        self.size = size


class PagesInTurns:
    """An index for `History`, whose reads take turns according to the size of their pages."""

    def __init__(self, index: SessionIndex, budget: Budget) -> None:
        self._index, self._budget = index, budget
        self._reading = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._index, name)

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T:
        async def if_short(view: View) -> T | _TooLarge:
            try:
                return await use_view(view._replace(rows=cast(RowReader, _ShortRows(view.rows))) if view.rows else view)
            except _TooLarge as refusal:  # An error that left the view would cost its connection.
                return refusal.with_traceback(None)

        self._reading += 1
        try:
            if self._reading <= _READS_WITHOUT_TURNS:
                page = await self._index.read(log, if_short, timeout)
            else:
                page = await _read_in(self._budget.short_reads, self._index, log, if_short, timeout)
        finally:
            self._reading -= 1
        if not isinstance(page, _TooLarge):
            return page
        lane = self._budget.long_reads if page.size > _LONG_BYTES else self._budget.large_pages
        return await _read_in(lane, self._index, log, use_view, timeout)


class _ShortRows:
    """Rows that refuse to fetch much. They know the sizes because a page finds its rows before it fetches them."""

    def __init__(self, rows: RowReader) -> None:
        self._rows = rows
        self._found: list[MessageRow] = []

    def __getattr__(self, name: str) -> Any:
        return getattr(self._rows, name)

    async def range(self, seq: int, start: int | None, count: int, *, older: bool) -> list[MessageRow]:
        self._found += (rows := await self._rows.range(seq, start, count, older=older))
        return rows

    async def versions(self, message_id: str, after: int, count: int) -> list[MessageRow]:
        self._found += (rows := await self._rows.versions(message_id, after, count))
        return rows

    def bodies(self, ids: Sequence[int]) -> Awaitable[list[bytes]]:
        wanted = set(ids)
        if (size := sum(row.size for row in self._found if row.id in wanted)) > _SHORT_BYTES:
            raise _TooLarge(size)
        return self._rows.bodies(ids)


async def spool_context(index: SessionIndex, budget: Budget, log: Log, format: type[Fitter]) -> tuple[int, SpooledList]:
    """The context, fit to send, and the seq at which it was read. Only a slice of it is in memory at a time."""

    async def read(view: View, most: float = math.inf) -> tuple[int, SpooledList]:
        if most == _LONG_BYTES and log in budget.long_contexts:
            raise _TooLarge(_LONG_BYTES)
        fitted = SpooledList(budget.spools, scope_of_name(log.name))
        fitter, size = format(fitted), 0
        async with context_slices(view) as slices:
            async for bodies in slices:
                if (size := size + sum(map(len, bodies))) > most:
                    budget.long_contexts.add(log)
                    raise _TooLarge(size)
                for body in bodies:
                    fitter.add(decode_message(body))
                fitted.spool.check_room()
        fitter.finish()
        if size <= _LONG_BYTES:
            budget.long_contexts.discard(log)
        return view.seq, fitted

    with suppress(_TooLarge):
        return await _read_in(budget.contexts, index, log, lambda view: read(view, _LONG_BYTES))
    return await _read_in(budget.long_reads, index, log, read)


async def _read_in(
    lane: Lane, index: SessionIndex, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None
) -> T:
    """A session that is far behind waits for its indexing outside the lane, where it holds up no other."""
    scope = scope_of_name(log.name)
    with suppress(StillIndexing):
        async with lane.slot(scope, log.name):
            return await index.read(log, use_view, 0)
    await index.read(log, lambda _: asyncio.sleep(0), timeout)
    async with lane.slot(scope, log.name):
        return await index.read(log, use_view, timeout)
