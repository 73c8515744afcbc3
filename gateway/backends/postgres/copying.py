"""Whole logs, between the database and a file."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from gateway.backends.postgres.ledger import prepare
from persistence.errors import Gone, SessionError
from persistence.frames import SLICE, make_frame
from persistence.reader import LogReader
from persistence.schema.events import Event, encode_lines
from projections.listing import folded_listing
from projections.postgres.rows import Prepared
from projections.postgres.sessions import Sessions
from projections.registry import Registry

_STEP_BYTES = 4 * SLICE


async def download(sessions: Sessions, sid: int, through: int, path: Path) -> int:
    """Write a log, as far as the seq `through`, to a file that is not synced. Returns its size."""
    header, after = await sessions.header(sid), -1
    with path.open("wb") as file:
        if header:
            file.write(make_frame(encode_lines([header])))
        while header and after < through and (frames := await sessions.frames({sid: after}, _STEP_BYTES)):
            frames = [frame for frame in frames if frame.last_seq <= through] or frames[:1]
            await asyncio.to_thread(file.writelines, [frame.packed for frame in frames])
            after = frames[-1].last_seq
        if after < through or header is None:
            raise Gone("the session was deleted or replaced while it was being read")
        return file.tell()


async def stage(sessions: Sessions, registry: Registry, path: Path) -> int:
    """Copy a sound log into the database, unseen until it is moved to another state. Returns its sid."""
    with LogReader(path) as log:
        header, steps, states, seq = log.header()[0], _steps(log), registry.initial(), -1
        listing = folded_listing(header, states, None)
        made = await sessions.create(header, "staged", Prepared([], b""), listing, registry.save(states))
        assert made is not None  # Only present logs compete for a name.
        try:
            while events := await asyncio.to_thread(next, steps, None):
                for event in events:
                    registry.apply(states, event)
                commit, listing = await prepare(events, encode_lines(events)), folded_listing(header, states, None)
                if not await sessions.append(
                    made[0], "staged", seq, commit, listing, registry.save(states), shown=False
                ):
                    raise Gone(f"session {header.id!r} was purged while it was being stored")
                seq = events[-1].seq
        except BaseException:
            with suppress(SessionError):  # If not now, it is tidied away after a day.
                await sessions.drop(made[0])
            raise
    return made[0]


def _steps(log: LogReader) -> Iterator[list[Event]]:
    events: list[Event] = []
    size = 0
    for batch in log.batches():
        events += batch.events
        if (size := size + batch.text_size) >= _STEP_BYTES and events:
            yield events
            events, size = [], 0
    yield events
