"""Reading the end of a log that the cache has yet to index."""

from contextlib import aclosing

from persistence.files.log import FileLog
from persistence.schema.events import Event, Retract, messages_written
from persistence.store import START, Position
from projections.history_rows import RowReader
from projections.sqlite.reader import SessionRows
from projections.sqlite.recent_rows import RecentRows, TooFarBehind

_MOST_BYTES = 16 * 2**20
_MOST_MESSAGES = 10_000
_MOST_EVENTS = 30_000


async def read_recent(log: FileLog, end: Position, indexed: SessionRows | None) -> RowReader:
    """The session's rows as far as `end`."""
    start = indexed.progress.position if indexed else START
    if indexed and start.seq >= end.seq:
        return indexed
    if end.seq - start.seq > _MOST_EVENTS or await log.text_size_after(start) > _MOST_BYTES:
        raise TooFarBehind
    events: list[Event] = []
    ids: list[str] = []
    async with aclosing(log.read(start.seq, start)) as batches:
        async for batch in batches:
            events += (event for event in batch.events if event.seq <= end.seq)
            for data in (event.data for event in batch.events):
                ids += data.message_ids if isinstance(data, Retract) else (one.id for one in messages_written(data))
            if len(ids) > _MOST_MESSAGES:
                raise TooFarBehind
    rows = RecentRows(indexed, start.seq, indexed.progress.context_seq if indexed else -1)
    if indexed:
        rows.apply(events, await indexed.last_versions(ids), await indexed.in_replaced_context(ids))
    else:
        rows.apply(events, {}, ())
    return rows
