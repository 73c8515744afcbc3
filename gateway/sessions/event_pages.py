"""Reading a session's events a page at a time. It starts no actor, and waits for no indexing."""

from collections.abc import Callable
from contextlib import aclosing
from typing import NamedTuple

from gateway.sessions.attachments import Attachments
from persistence.errors import NewerFormat, Unreadable
from persistence.schema.attachments import may_hold_detached
from persistence.schema.events import encode
from persistence.store import Log, Position
from projections.index import SessionIndex
from projections.listing import Fault
from projections.paging import PAGE_BYTES


class EventPage(NamedTuple):
    lines: list[bytes]
    has_more: bool
    near: Position  # where to start reading the next page
    fault: Fault | None = None  # what stopped the reading, if not the end of the log


async def read_events(
    index: SessionIndex,
    log: Log,
    attachments: Attachments,
    after: int,
    limit: int,
    near: Position | None = None,
    budget: int = PAGE_BYTES,
) -> EventPage:
    page = await _read_stored(index, log, attachments.size_of, after, limit, near, budget)
    return await with_attachments(page, attachments)


async def with_attachments(page: EventPage, attachments: Attachments) -> EventPage:
    for at, line in enumerate(page.lines):
        if may_hold_detached(line):
            page.lines[at] = await attachments.in_event_json(line)
    return page


def with_fault(page: EventPage, error: Unreadable, index: SessionIndex, log: Log) -> EventPage:
    if isinstance(error, NewerFormat):
        raise error
    if log.deleted_at is None:
        index.recheck(log)
    return page._replace(fault=Fault.of(error))


async def _read_stored(
    index: SessionIndex,
    log: Log,
    size_of: Callable[[bytes], int],
    after: int,
    limit: int,
    near: Position | None,
    budget: int,
) -> EventPage:
    lines: list[bytes] = []
    near = near or await index.position_before(log, after + 1)
    try:
        async with aclosing(log.read(after, near)) as batches:
            async for batch in batches:
                for line in map(encode, batch.events):
                    budget -= size_of(line)
                    if len(lines) == limit or (lines and budget < 0):
                        return EventPage(lines, True, near)
                    lines.append(line)
                near = batch.end or near
    except Unreadable as error:
        return with_fault(EventPage(lines, False, near), error, index, log)
    return EventPage(lines, False, near)
