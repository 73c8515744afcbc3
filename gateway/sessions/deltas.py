"""Turning the replacements of a batch into deltas, on their way to the log."""

import asyncio
from contextlib import suppress

from persistence.errors import SessionError
from persistence.frames import PIECE_BYTES
from persistence.schema.deltas import SMALLEST_DELTA, Differ, Source, weight_of_deltas
from persistence.schema.events import HistoryReplace
from persistence.schema.lines import encode_joined, encode_stored, may_need_version_2
from persistence.store import Log, NewBatch
from projections.index import SessionIndex, StillIndexing, View

_INDEX_SECONDS = 1  # If the index is further behind than this, the history is stored whole.


def may_be_stored_otherwise(batch: NewBatch) -> bool:
    """A quick test. If it is false, the batch goes to the log as it is."""
    has_replacement = len(batch.lines) >= SMALLEST_DELTA and bool(_replacements(batch))
    return has_replacement or may_need_version_2(batch.lines)


async def differ_for(batch: NewBatch, log: Log, index: SessionIndex) -> Differ | None:
    """A Differ for a batch that is to follow the log's end, if it has a replacement that is worth it."""
    if len(batch.lines) < SMALLEST_DELTA:
        return None
    if not (ids := list({message.id for data in _replacements(batch) for message in data.messages})):
        return None

    async def look_up(view: View) -> list[Source]:
        return list((await view.rows.sources(ids, batch.events[0].seq - 1)).values()) if view.rows else []

    with suppress(StillIndexing, SessionError):
        # The index only says where to look. Were a message taken from there, the log might keep one that it lacks.
        sources = await index.read(log, look_up, _INDEX_SECONDS)
        # If one of them has decayed, the Differ would not know the place that an edit of it keeps.
        if sources and len(known := await log.messages_at(sources)) == len(sources):
            return await asyncio.to_thread(Differ, known)
    return None


async def as_stored(batch: NewBatch, differ: Differ | None, *, join_chunks: bool = False) -> NewBatch:
    def convert() -> NewBatch:
        events = list(map(differ.apply, batch.events)) if differ else batch.events
        return NewBatch(events, (encode_joined if join_chunks else encode_stored)(events))

    if not (differ or may_need_version_2(batch.lines)):
        return batch
    return (
        await asyncio.to_thread(convert)
        if len(batch.lines) > PIECE_BYTES or weight_of_deltas(batch.events)
        else convert()
    )


def _replacements(batch: NewBatch) -> list[HistoryReplace]:
    return [event.data for event in batch.events if isinstance(event.data, HistoryReplace)]
