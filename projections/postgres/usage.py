"""Writing and summing the table `usage`."""

import asyncio
from typing import Any

from persistence.postgres.database import Fetch
from projections.listing import decode_listing
from projections.postgres.queries import SQL
from projections.usage import PERIOD_MS, UsageQuery, UsageSums, earliest_first
from projections.usage_rows import UsageChanges


def usage_arguments(changes: UsageChanges) -> dict[str, Any]:
    """For the SQL function `change_usage`. Most commits have nothing for it, and a null saves them the call."""
    rows = list(changes.rows.values()) if changes.rows or changes.removed else None
    return {"usage_rows": rows, "removed_usage": None if rows is None else list(changes.removed)}


async def sum_usage(fetch: Fetch, query: UsageQuery) -> UsageSums:
    await fetch("SET LOCAL plan_cache_mode = force_custom_plan")  # Owners differ greatly in how much they have.
    rows = await fetch(SQL.with_usage if query.within is None else SQL.sharing_usage, **query._asdict())
    sids, listings = await asyncio.to_thread(earliest_first, ((sid, decode_listing(text)) for sid, text in rows))
    return UsageSums(listings, await fetch(SQL.sum_usage, sids=sids, period=PERIOD_MS, **query._asdict()))
