"""Reading histories in turns.

How large a read is shows only once it has begun. So it begins in a lane for small ones, and if it proves too large for
that, it gives up its database connection and starts again in a lane for larger ones.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from gateway.sessions.budget import Budget
from persistence.lanes import Lane
from persistence.names import scope_of_name
from persistence.schema.messages import decode_message
from persistence.spool import SpooledList
from persistence.store import Log
from projections.context import Fitter, context_slices
from projections.index import SessionIndex, StillIndexing, TooLarge, View

T = TypeVar("T")

_SHORT_BYTES = 256 * 1024
_LONG_BYTES = 8 * 2**20
_READS_WITHOUT_TURNS = 4


class PagesInTurns:
    """An index for `History`, whose reads take turns according to the size of their pages."""

    def __init__(self, index: SessionIndex, budget: Budget) -> None:
        self._index, self._budget = index, budget
        self._reading = 0

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T:
        async def if_short(view: View) -> T | TooLarge:
            try:
                return await use_view(view._replace(most_bytes=_SHORT_BYTES))
            except TooLarge as refusal:  # An error that left the view would cost its connection.
                return refusal.with_traceback(None)

        self._reading += 1
        try:
            if self._reading <= _READS_WITHOUT_TURNS:
                page = await self._index.read(log, if_short, timeout)
            else:
                page = await _read_in(self._budget.short_reads, self._index, log, if_short, timeout)
        finally:
            self._reading -= 1
        if not isinstance(page, TooLarge):
            return page
        lane = self._budget.long_reads if page.size > _LONG_BYTES else self._budget.large_pages
        return await _read_in(lane, self._index, log, use_view, timeout)


async def spool_context(index: SessionIndex, budget: Budget, log: Log, format: type[Fitter]) -> tuple[int, SpooledList]:
    """The context, fit to send, and the seq at which it was read. Only a slice of it is in memory at a time."""

    async def read(view: View, most: float = math.inf) -> tuple[int, SpooledList]:
        fitted = SpooledList(budget.spools, scope_of_name(log.name))
        fitter, size = format(fitted), 0
        async with context_slices(view) as slices:
            async for bodies in slices:
                if (size := size + sum(map(len, bodies))) > most:
                    budget.long_contexts.add(log)
                    raise TooLarge(size)
                for body in bodies:
                    fitter.add(decode_message(body))
                fitted.spool.check_room()
        fitter.finish()
        if size <= _LONG_BYTES:
            budget.long_contexts.discard(log)
        return view.seq, fitted

    if log not in budget.long_contexts:
        with suppress(TooLarge):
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
