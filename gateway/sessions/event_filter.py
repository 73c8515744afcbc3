"""Reading a page of a session's events by their type, or newest first. The index says which stretches to read."""

from collections import deque
from collections.abc import AsyncGenerator, Callable, Collection
from contextlib import aclosing
from dataclasses import dataclass, replace

from gateway.sessions.attachments import Attachments
from gateway.sessions.event_pages import EventPage, with_attachments, with_fault
from persistence.errors import Unreadable
from persistence.schema.events import Event, encode
from persistence.schema.shapes import MAX_INT
from persistence.store import START, Log
from projections.index import SessionIndex, View
from projections.paging import PAGE_BYTES
from projections.type_rows import ANY_TYPE, Stretch, key_of_type


@dataclass(frozen=True)
class EventFilter:
    types: Collection[str] | None  # None for all
    after: int
    before: int
    newest: bool
    limit: int

    def passes(self, event: Event) -> bool:
        return self.after < event.seq < self.before and (self.types is None or event.type in self.types)


async def find_stretches(index: SessionIndex, log: Log, wanted: EventFilter) -> list[Stretch]:
    """Enough of them to fill a page, in the order in which to read them. This may wait for indexing."""
    keys = [ANY_TYPE] if wanted.types is None else list(map(key_of_type, wanted.types))
    high = min(wanted.before - 1, MAX_INT if log.seq is None else log.seq)
    # The two at the bounds may have their events on the wrong side, and one more event shows that there are more.
    count = wanted.limit + 3

    async def find(view: View) -> list[Stretch]:
        if view.rows is None:
            return [Stretch(START, high)]
        found: list[Stretch] = []
        for key in keys:
            found += await view.rows.stretches(key, wanted.after + 1, high, count, newest=wanted.newest)
        end = view.rows.types_end
        return [*found, Stretch(end, high)] if end.seq < high else found

    starts = {}
    for start, last_seq in sorted(await index.read(log, find), reverse=True):
        starts[min(last_seq, high)] = start  # Of several types in one stretch, the earliest is left.
    return [Stretch(starts[last_seq], last_seq) for last_seq in sorted(starts, reverse=wanted.newest)]


async def read_stretches(
    index: SessionIndex, log: Log, attachments: Attachments, wanted: EventFilter, stretches: list[Stretch]
) -> EventPage:
    page, budget = EventPage([], False, START), PAGE_BYTES
    size_of = attachments.size_of
    found = _newest_first(log, wanted, stretches, size_of) if wanted.newest else _oldest_first(log, wanted, stretches)
    try:
        async with aclosing(found):
            async for line in found:
                budget -= size_of(line)
                if len(page.lines) == wanted.limit or (page.lines and budget < 0):
                    page = page._replace(has_more=True)
                    break
                page.lines.append(line)
    except Unreadable as error:
        page = with_fault(page, error, index, log)
    return await with_attachments(page, attachments)


async def _oldest_first(log: Log, wanted: EventFilter, stretches: list[Stretch]) -> AsyncGenerator[bytes, None]:
    """A frame may hold many stretches. All of it is used the first time, so that it is not decoded again for each."""
    read_through = wanted.after
    for start, last_seq in stretches:
        if read_through < last_seq:
            async with aclosing(log.read(max(read_through, start.seq), start, until=last_seq)) as batches:
                async for batch in batches:
                    for event in filter(wanted.passes, batch.events):
                        yield encode(event)
                    read_through = batch.events[-1].seq if batch.events else read_through


async def _newest_first(
    log: Log, wanted: EventFilter, stretches: list[Stretch], size_of: Callable[[bytes], int]
) -> AsyncGenerator[bytes, None]:
    """A log can only be read forwards, so the last page of each stretch is kept, with one event more."""
    for start, last_seq in stretches:
        if (last_seq := min(last_seq, wanted.before - 1)) <= max(start.seq, wanted.after):
            continue
        kept, size = deque[bytes](), 0
        async with aclosing(_oldest_first(log, wanted, [Stretch(start, last_seq)])) as lines:
            async for line in lines:
                kept.append(line)
                size += size_of(line)
                while len(kept) > 2 and (len(kept) > wanted.limit + 1 or size - size_of(kept[0]) > PAGE_BYTES):
                    size -= size_of(kept.popleft())
        for line in reversed(kept):
            yield line
        wanted = replace(wanted, before=start.seq + 1)
