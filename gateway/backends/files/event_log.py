"""Reading a session's events as they are stored."""

from contextlib import aclosing

from gateway.backends.base import Events
from gateway.backends.files.parts import Parts
from persistence.errors import Gone, Unreadable
from persistence.log import Position
from persistence.schema.events import encode
from projections.catalog import Entry
from projections.listing import Fault


async def read_events(parts: Parts, entry: Entry, after: int, limit: int, near: Position | None, budget: int) -> Events:
    await parts.indexer.notice_changes(entry)
    if entry.listing.fault and entry.listing.fault.total:
        raise entry.listing.fault.error()
    if not entry.live and entry.end is None:
        parts.indexer.touch(entry)
    while True:
        start, size, torn = near or await parts.indexer.waypoint(entry, after + 1), entry.size, _may_be_torn(entry)
        events = await _read(parts, entry, after, limit, start, size, budget)
        if entry.gone:
            raise Gone(f"no session {entry.listing.id!r}")
        # A writer puts its first commit where a torn tail was, so we may have read bytes that were not yet synced.
        if not (torn and entry.size != size):
            break
    if events.fault and not entry.listing.fault:
        parts.indexer.distrust(entry, entry.stamp)
    return events


def _may_be_torn(entry: Entry) -> bool:
    return entry.end is None or entry.end.offset != entry.size


async def _read(parts: Parts, entry: Entry, after: int, limit: int, near: Position, size: int, budget: int) -> Events:
    lines: list[bytes] = []
    try:
        async with aclosing(parts.store.read_from(entry.name, after + 1, near, size)) as batches:
            async for batch in batches:
                for event in batch.events:
                    line = encode(event)
                    budget -= len(line)
                    if len(lines) == limit or (lines and budget < 0):
                        return Events(lines, True, near)
                    lines.append(line)
                near = batch.end or near
    except Unreadable as error:
        if near.offset == 0 and error.kind == "unsupported":
            raise
        return Events(lines, False, near, Fault.of(error, None))
    return Events(lines, False, near)
