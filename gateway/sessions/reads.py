"""Reading histories in turns.

How large a read is shows only once it has begun. So it begins in a lane for small ones, and if it proves too large for
that, it gives up its database connection and starts again in a lane for larger ones.
"""

import asyncio
import math
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from itertools import pairwise
from typing import TypeVar

from msgspec import Raw

from gateway.sessions.attachments import Attachments
from gateway.sessions.budget import Budget
from gateway.sessions.model_attachments import ModelAttachments
from gateway.sessions.newest_turns import NewestTurns
from persistence.lanes import Lane
from persistence.schema.attachments import may_hold_detached, may_hold_link
from persistence.schema.messages import decode_message
from persistence.spool import Spool, SpooledList
from persistence.store import Log
from projections.context import Fitter, OpenAI
from projections.context_rows import context_slices
from projections.history import Page, Versions, Views
from projections.index import SessionIndex, StillIndexing, TooLarge, View
from projections.token_estimate import Estimate

T = TypeVar("T")

_SHORT_BYTES = 256 * 1024
_LONG_BYTES = 8 * 2**20
_READS_WITHOUT_TURNS = 4


class PagesWithAttachments:
    """An index for `History`, whose pages get their attachments once the view has ended."""

    def __init__(self, index: SessionIndex, attachments: Attachments) -> None:
        self._index, self._attachments = index, attachments

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T:
        size_of = self._attachments.size_of
        page = await self._index.read(log, lambda view: use_view(view._replace(size_of=size_of)), timeout)
        for item in page.items if isinstance(page, Page | Versions) else ():
            if may_hold_detached(item.message):
                item.message = Raw(await self._attachments.in_message_json(bytes(item.message)))
        return page


class PagesInTurns:
    """An index for `History`, whose reads take turns according to the size of their pages."""

    def __init__(self, index: Views, budget: Budget) -> None:
        self._index, self._budget = index, budget

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T:
        async def read(most: float, timeout: float | None) -> T | TooLarge:
            async def within_bounds(view: View) -> T | TooLarge:
                try:
                    return await use_view(view._replace(most_bytes=most))
                except TooLarge as refusal:  # An error that left the view would cost its connection.
                    return refusal.with_traceback(None)

            return await self._index.read(log, within_bounds, timeout)

        budget = self._budget
        budget.pages_being_read += 1
        try:
            if budget.pages_being_read <= _READS_WITHOUT_TURNS:
                page = await read(_SHORT_BYTES, timeout)
            else:
                page = await _read_in(budget.short_reads, self._index, log, partial(read, _SHORT_BYTES), timeout)
        finally:
            budget.pages_being_read -= 1
        if isinstance(page, TooLarge) and page.size <= _LONG_BYTES:  # Its attachments may yet prove it longer.
            page = await _read_in(budget.large_pages, self._index, log, partial(read, _LONG_BYTES), timeout)
        if isinstance(page, TooLarge):
            return await _read_in(
                budget.long_reads, self._index, log, partial(self._index.read, log, use_view), timeout
            )
        return page


class _Context:
    """One attempt at reading a context. From the first slice that names an attachment, messages wait in a spool."""

    def __init__(self, budget: Budget, attachments: Attachments, format: type[Fitter], most: float) -> None:
        self.fitted = SpooledList(budget.spools, attachments.log.scope)
        self.size = 0
        self._attachments, self._fitter, self._most = attachments, format(self.fitted), most
        self._for_model = ModelAttachments(attachments) if format is OpenAI and attachments.form == "inline" else None
        self._waiting = Spool(budget.spools, attachments.log.scope)
        self._ends: list[int] = []  # of each message that is waiting

    def add(self, bodies: list[bytes]) -> None:
        linked = [body for body in bodies if may_hold_link(body)]
        self._grow(sum(map(len, bodies)) + sum(self._attachments.size_of(body) - len(body) for body in linked))
        if self._for_model:
            for body in linked:
                self._for_model.note(decode_message(body))
        for body in bodies:
            if linked or self._ends:
                self._waiting.write(body)
                self._ends.append(len(self._waiting))
            else:
                self._fitter.add(decode_message(body))
        self._waiting.check_room()
        self.fitted.spool.check_room()

    async def finish(self) -> None:
        """This reads blobs, so it comes after the view has ended."""
        if self._for_model:
            self._grow(await self._for_model.measure())
        in_message, paused_at = (self._for_model or self._attachments).in_message, 0
        for start, end in pairwise([0, *self._ends]):
            message = decode_message(body := self._waiting.read(start, end))
            self._fitter.add(await in_message(message) if may_hold_link(body) else message)
            self.fitted.spool.check_room()
            if end - paused_at > _SHORT_BYTES:
                paused_at = end
                await asyncio.sleep(0)
        self._fitter.finish()

    def _grow(self, size: int) -> None:
        self.size += size
        if self.size > self._most:
            raise TooLarge(self.size)


async def spool_context(
    index: SessionIndex, budget: Budget, attachments: Attachments, format: type[Fitter]
) -> tuple[int, SpooledList]:
    """The context, fit to send, and the seq at which it was read. Only a slice of it is in memory at a time."""
    log = attachments.log

    async def gather(most: float, view: View) -> tuple[int, _Context]:
        context = _Context(budget, attachments, format, most)
        async with context_slices(view) as slices:
            async for bodies in slices:
                context.add(bodies)
        return view.seq, context

    async def read(most: float, timeout: float | None) -> tuple[int, SpooledList]:
        seq, context = await index.read(log, partial(gather, most), timeout)
        await context.finish()
        if context.size <= _LONG_BYTES:
            budget.long_contexts.discard(log)
        return seq, context.fitted

    if log not in budget.long_contexts:
        try:
            return await _read_in(budget.contexts, index, log, partial(read, _LONG_BYTES))
        except TooLarge:
            budget.long_contexts.add(log)
    return await _read_in(budget.long_reads, index, log, partial(read, math.inf))


async def spool_newest_turns(
    index: SessionIndex, budget: Budget, attachments: Attachments, format: type[Fitter], max_tokens: int
) -> tuple[int, SpooledList, NewestTurns]:
    """Like `spool_context`, for as much of the context as fits in so many tokens."""
    log = attachments.log
    sizes: dict[str, int] = {}

    async def gather(most: float, view: View) -> tuple[int, _Context, NewestTurns]:
        turns = NewestTurns(
            max_tokens, Estimate(openai=format is OpenAI, uploads=sizes), Spool(budget.spools, log.scope)
        )
        await turns.read(view._replace(most_bytes=most))
        context, paused_at = _Context(budget, attachments, format, most), 0
        for body in turns.bodies():
            context.add([body])
            if context.size - paused_at > _SHORT_BYTES:
                paused_at = context.size
                await asyncio.sleep(0)
        return view.seq, context, turns

    async def read(most: float, timeout: float | None) -> tuple[int, SpooledList, NewestTurns]:
        seq, context, turns = await index.read(log, partial(gather, most), timeout)
        # The size of an upload cannot be asked for inside a view, so the turns are chosen again once it is known.
        while unknown := turns.uploads - sizes.keys():
            for digest in unknown:
                sizes[digest] = await attachments.blobs.size(log.scope, digest) or 0
            seq, context, turns = await index.read(log, partial(gather, most), timeout)
        await context.finish()
        return seq, context.fitted, turns

    with suppress(TooLarge):
        return await _read_in(budget.contexts, index, log, partial(read, _LONG_BYTES))
    return await _read_in(budget.long_reads, index, log, partial(read, math.inf))


async def _read_in(
    lane: Lane, index: Views, log: Log, read: Callable[[float | None], Awaitable[T]], timeout: float | None = None
) -> T:
    """A session that is far behind waits for its indexing outside the lane, where it holds up no other.

    `read` is told how long it may wait for that.
    """
    with suppress(StillIndexing):
        async with lane.slot(log.scope, log.name):
            return await read(0)
    await index.read(log, lambda _: asyncio.sleep(0), timeout)
    async with lane.slot(log.scope, log.name):
        return await read(timeout)
