"""Writing and summing the table `usage`."""

import asyncio
import json
import sqlite3
from collections.abc import Callable
from typing import Any

from persistence.names import scope_of_name
from persistence.schema.events import Event
from persistence.schema.shapes import MAX_INT
from projections.listing import Listing
from projections.sqlite.layout import decode_progress
from projections.sqlite.reader import SQL, Reader
from projections.usage import PERIOD_MS, UsageQuery, UsageSums, earliest_first
from projections.usage_rows import UsageChanges


def write_usage(db: sqlite3.Connection, sid: int, events: list[Event]) -> None:
    changes = UsageChanges(events)
    if changes.removed:
        db.executemany(SQL.remove_usage, [(sid, key) for key in changes.removed])
    if changes.rows:  # In the order of their keys, a new session's rows fill their pages.
        db.executemany(SQL.put_usage, [(sid, *row) for row in sorted(changes.rows.values())])


async def sum_usage(reader: Reader, query: UsageQuery, listing_of: Callable[[str, str], Listing | None]) -> UsageSums:
    """`listing_of` is given a session's name and its log's identity, and gives None if those rows are not to count."""

    def owners_sessions(rows: list[Any]) -> tuple[list[int], list[Listing]]:
        own = (row for row in rows if scope_of_name(row[1]) == query.scope)
        found = ((sid, listing_of(name, decode_progress(progress).identity)) for sid, name, progress in own)
        return earliest_first((sid, listing) for sid, listing in found if listing)

    sids, listings = await asyncio.to_thread(owners_sessions, await reader.fetch(_sessions(query), **query._asdict()))
    sql = SQL.sum_usage.format(tier=" + ".join(f"(input > {size:d})" for size in query.tiers))
    values = {"sids": json.dumps(sids), "after": query.after, "before": query.before, "period": PERIOD_MS}
    return UsageSums(listings, await reader.fetch(sql, **values))


def _sessions(query: UsageQuery) -> str:
    if query.within is not None:
        return str(SQL.sharing_usage)
    # The index by time holds every owner's replies, so it only helps with a part of time.
    return str(SQL.with_usage if (query.after, query.before) == (0, MAX_INT) else SQL.with_usage_between)
