"""Filling in what a listing from an earlier release lacks."""

import asyncio
from collections.abc import Callable
from contextlib import aclosing

from msgspec.structs import replace

from persistence.schema.events import Event
from persistence.store import Log
from projections.folds import BUILT_IN
from projections.folds.history_counts import WholeLog
from projections.listing import Listing, listing_from_states
from projections.registry import States

_LACKING = "parent", "relation", "tool", "model", "message_count", "meta_digests"


async def renewed(
    stored: Listing, log: Log, also: Callable[[list[Event]], None] = lambda events: None
) -> tuple[Listing, States]:
    """Reads the whole log, and gives its events to `also`.

    The other fields stay as stored, and so agree with whatever was derived from them.
    """
    whole = WholeLog(BUILT_IN)
    async with aclosing(log.read()) as batches:
        async for batch in batches:
            for event in batch.events:
                whole.apply(event)
            also(batch.events)
            await asyncio.sleep(0)
    made = listing_from_states(await log.header(), whole.states)
    return replace(stored, **{field: getattr(made, field) for field in _LACKING}), whole.states
