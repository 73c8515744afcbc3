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


async def fill_entries(db: Database, log: PostgresLog, listing: Listing, began_at: int | None) -> None:
    """An entry that is there already is left as it is."""
    async with aclosing(_sound_events(log)) as runs:
        async for events in runs:
            rows = await asyncio.to_thread(RowChanges, events)
            await db.fetch(SQL.fill_entries, sid=log.sid, changes=rows.changes)
    (title := RowChanges([])).set_title(listing, began_at)
    await db.fetch(SQL.fill_entries, sid=log.sid, changes=title.changes)


async def _sound_events(log: PostgresLog) -> AsyncGenerator[list[Event], None]:
    """The history outlives a damaged frame, so the messages beyond one must be found too."""
    events, size = list[Event](), 0
    with suppress(Unreadable):
        async with aclosing(log.salvage()) as stretches:
            async for stretch in stretches:
                events, size = [*events, *stretch.events], size + stretch.size
                if len(events) >= _MOST_EVENTS or size >= _MOST_BYTES:
                    yield events
                    events, size = [], 0
                await asyncio.sleep(0)
    if events:
        yield events
