"""Whole logs as streams, so that copying one never needs it all in memory."""

from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Sequence
from contextlib import aclosing

from persistence.frames import FRAME_BYTES
from persistence.schema.events import Event, encode_lines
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
    lines = bytearray()
    async for commit in commits:
        added = (commit,) if isinstance(commit, Event) else commit
        text = encode_lines(added)
        if events and len(lines) + len(text) > FRAME_BYTES:
            yield NewBatch(events, bytes(lines))
            events, lines = [], bytearray()
        events += added
        lines += text
    if events:
        yield NewBatch(events, bytes(lines))
