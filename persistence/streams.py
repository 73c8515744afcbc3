"""Whole logs as streams, so that copying one never needs it all in memory."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing

from persistence.frames import FRAME_BYTES
from persistence.schema.deltas import weight_of_deltas
from persistence.schema.events import Chunk, Event
from persistence.schema.lines import encode_joined, encode_stored, joined_size
from persistence.store import Batch, NewBatch


async def events_of(batches: AsyncGenerator[Batch, None]) -> AsyncGenerator[Event, None]:
    async with aclosing(batches):
        async for batch in batches:
            for event in batch.events:
                yield event


async def commits_of(batches: AsyncGenerator[Batch, None]) -> AsyncIterator[list[Event]]:
    """The events in runs that each hold whole commits."""
    events: list[Event] = []
    async with aclosing(batches):
        async for batch in batches:
            events += batch.events
            if batch.end:
                yield events
                events = []


async def in_batches(
    commits: AsyncIterable[Event | Sequence[Event]], *, join_chunks: bool = False
) -> AsyncIterator[NewBatch]:
    """Gather events into batches that each fill a frame. Events that come as one sequence stay in one batch."""

    def batch() -> NewBatch:
        return NewBatch(events, encode_joined(events) if has_chunks else b"".join(lines))

    events, lines, size, has_chunks = list[Event](), list[bytes](), 0, False
    async for commit in commits:
        added = (commit,) if isinstance(commit, Event) else commit
        adds_chunks = join_chunks and any(isinstance(event.data, Chunk) for event in added)
        text = b"" if adds_chunks else encode_stored(added)
        weight = joined_size(added, events[-1] if events else None) if adds_chunks else len(text)
        weight += weight_of_deltas(added)
        if events and size + weight > FRAME_BYTES:
            yield batch()
            events, lines, size, has_chunks = [], [], 0, False
        events += added
        lines.append(text)
        size, has_chunks = size + weight, has_chunks or adds_chunks
    if events:
        yield batch()
