"""Adding the search entries that an earlier release left out."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import aclosing, suppress

from persistence.errors import Unreadable
from persistence.postgres.database import Database
from persistence.postgres.log import PostgresLog
from persistence.schema.events import Event
from projections.listing import Listing
from projections.postgres.queries import SQL
from projections.postgres.rows import RowChanges

# The session's appends wait while this much is stored. The bytes are those of its compressed frames.
_MOST_EVENTS, _MOST_BYTES = 500, 128 * 1024


async def fill_entries(db: Database, log: PostgresLog, seqs: range, listing: Listing, began_at: int | None) -> None:
    """`seqs` are those of the events whose entries may be missing, and `listing` is as of the last of them."""

    async def store(rows: RowChanges, through: int) -> None:
        await db.fetch(
            SQL.fill_entries, sid=log.sid, through=through, changes=rows.changes, entry_texts=rows.entry_texts
        )

    async with aclosing(_sound_events(log, seqs)) as runs:
        async for events in runs:
            await store(await asyncio.to_thread(RowChanges, events), events[-1].seq)
    (title := RowChanges([])).set_title(listing, began_at)
    await store(title, seqs.stop - 1)


async def _sound_events(log: PostgresLog, seqs: range) -> AsyncGenerator[list[Event], None]:
    """The history outlives a damaged frame, so the messages beyond one must be found too."""
    events, size = list[Event](), 0
    with suppress(Unreadable):
        async with aclosing(log.salvage()) as stretches:
            async for stretch in stretches:
                if wanted := [event for event in stretch.events if event.seq in seqs]:
                    events, size = events + wanted, size + stretch.size
                if len(events) >= _MOST_EVENTS or size >= _MOST_BYTES:
                    yield events
                    events, size = [], 0
                await asyncio.sleep(0)
    if events:
        yield events
