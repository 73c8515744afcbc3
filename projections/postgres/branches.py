"""Writing the table `branches`: with each commit, and afterwards for what an earlier release wrote."""

import asyncio
from collections.abc import Sequence
from contextlib import aclosing
from typing import Any

from persistence.postgres.database import Database
from persistence.postgres.log import PostgresLog
from persistence.schema.events import Edit, Event
from projections.history_rows import removal_by
from projections.postgres.queries import SQL


def branch_arguments(events: Sequence[Event]) -> dict[str, Any]:
    """For the SQL function `add_branches`. Most commits edit nothing, and a null saves them the call."""
    if not any(isinstance(event.data, Edit) for event in events):
        return {"first_seq": None, "last_seq": None, "removals": None}
    removals = list(filter(None, map(removal_by, events)))
    return {"first_seq": events[0].seq, "last_seq": events[-1].seq, "removals": removals}


async def fill_branches(db: Database, log: PostgresLog) -> None:
    """This reads the log from the first edit that an earlier release made, once."""
    for first, last in await db.fetch(SQL.edits_without_branches, scope=log.scope, sid=log.sid):
        await log.refresh()
        async with aclosing(log.read(first - 1)) as batches:
            async for batch in batches:
                if (arguments := branch_arguments(batch.events))["removals"] is not None:
                    await db.fetch(SQL.add_branches, scope=log.scope, sid=log.sid, **arguments)
                if batch.events[-1].seq >= last:
                    break
                await asyncio.sleep(0)
