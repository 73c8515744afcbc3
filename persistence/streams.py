"""Whole logs as streams, so that copying one never needs it all in memory."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing

from persistence.frames import FRAME_BYTES
from persistence.schema.deltas import weight_of_deltas
from persistence.schema.events import Event
from persistence.schema.lines import encode_stored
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


async def in_batches(commits: AsyncIterable[Event | Sequence[Event]]) -> AsyncIterator[NewBatch]:
    """Gather events into batches that each fill a frame. Events that come as one sequence stay in one batch."""
    events: list[Event] = []
    lines, size = bytearray(), 0
    async for commit in commits:
        added = (commit,) if isinstance(commit, Event) else commit
        text = encode_stored(added)
        weight = len(text) + weight_of_deltas(added)
        if events and size + weight > FRAME_BYTES:
            yield NewBatch(events, bytes(lines))
            events, lines, size = [], bytearray(), 0
        events += added
        lines += text
        size += weight
    if events:
        yield NewBatch(events, bytes(lines))
