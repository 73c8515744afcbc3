"""One log in PostgreSQL: a row of `sessions`, and the same Zstandard frames as in a file, one to a row of `frames`."""

import asyncio
from bisect import bisect_right
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

import zstandard

from persistence.errors import Damaged
from persistence.frames import FRAME_BYTES, PIECE_BYTES, decompress_unchecked, make_frame
from persistence.postgres.commits import IndexRows
from persistence.postgres.database import SQL, Database
from persistence.schema.deltas import Resolver, Source, StoredDelta, find_messages, places_by_seq
from persistence.schema.events import Event
from persistence.schema.header import Header, decode_header
from persistence.schema.lines import check_order, decode_lines
from persistence.schema.messages import Message
from persistence.schema.shapes import MAX_INT
from persistence.store import START, Batch, Log, NewBatch, Position, Salvaged

_FIRST_FETCH, _LARGEST_FETCH = 16, 256  # in frames
_LOSSES_BEFORE_CLAIM = 3
_YIELD_SECONDS = 0.002


class Prepared(NamedTuple):
    """What the index attaches to a batch."""

    rows: IndexRows
    is_slow: bool  # Storing it may take long, even if it is small.


class PostgresLog(Log):
    __slots__ = (
        "_confirmed",
        "_db",
        "_header",
        "_last_frame",
        "_losses",
        "_on_change",
        "last_type",
        "session_id",
        "sid",
        "state",
    )
    seq: int

    def __init__(self, db: Database, row: Mapping[str, Any], on_change: Callable[["PostgresLog"], None]) -> None:
        super().__init__(row["name"], row["size"], row["seq"], row["deleted_at"])
        self._db, self._header, self._on_change = db, row["header"], on_change
        self.sid: int = row["sid"]
        self.session_id: str = row["session_id"].decode()
        self.state: str = row["state"]
        self.last_type: tuple[int, str | None] = -1, None  # the seq and type of the last event that we appended
        self._losses = 0  # appends in a row that another replica got in ahead of
        self._confirmed = -1  # the seq through which a synchronous standby is known to have the log
        self._last_frame: tuple[int, bytes | None] = -1, None  # the seq and checksum of the latest that we have seen

    async def header(self) -> Header:
        return decode_header(self._header)

    async def read(
        self, after: int = -1, near: Position = START, *, until: int = MAX_INT, to_end_of_file: bool = False
    ) -> AsyncGenerator[Batch, None]:
        (await self.header()).check_version()
        through, resolver = self.seq, Resolver()
        async for last_seq, frame in self._frames(after, min(until, through)):
            text = decompress(frame, last_seq)
            events = [event for event in decode_lines(text) if after < event.seq <= through]
            after = check_order(events, after)
            yield Batch(await self._resolved(events, resolver), Position(0, after, 0), len(text))
        if after < min(until, through):
            raise Damaged(f"gap in seq: the log's events after {after} are missing")

    async def messages_at(self, sources: Collection[Source]) -> dict[Source, Message]:
        def find(rows: list[Any]) -> None:
            for last_seq, frame in rows:
                with suppress(Damaged):
                    for event in decode_lines(decompress(frame, last_seq)):
                        if event.seq in places:
                            found.update(find_messages(event, places[event.seq]))

        places, found = places_by_seq(sources), dict[Source, Message]()
        seqs = sorted(places)
        while seqs:
            wanted = {"sid": self.sid, "seqs": seqs[:_LARGEST_FETCH], "budget": 4 * PIECE_BYTES}
            rows = await self._db.fetch(SQL.frames_holding, scope=self.scope, **wanted)
            await asyncio.to_thread(find, rows)
            del seqs[: bisect_right(seqs, rows[-1]["last_seq"]) if rows else len(seqs)]
        if len(found) < len(sources):
            await self.refresh()
            if self.gone:
                raise self.gone_error()
        return found

    async def salvage(self) -> AsyncGenerator[Salvaged, None]:
        offset, last_seq, through, resolver = 0, -1, self.seq, Resolver(leave_holes=True)
        try:
            yield Salvaged(0, 0, header=await self.header())
        except Damaged as fault:
            yield Salvaged(0, 0, fault=str(fault))
        async for last_seq, frame in self._frames(-1, through):
            try:
                events = await self._resolved(decode_lines(decompress(frame, last_seq)), resolver)
                yield Salvaged(offset, len(frame), events)
            except Damaged as fault:
                yield Salvaged(offset, len(frame), fault=str(fault), remains=decompress_unchecked(frame))
            offset += len(frame)
        if last_seq < through:
            yield Salvaged(offset, 0, fault=f"the log's events after {last_seq} are missing")

    async def append(self, end: Position, batch: NewBatch) -> Position | None:
        size = None
        if self.seq == end.seq:
            commit = new_commit(self.state, end.seq, batch, frames := await frames_of(batch))
            if batch.index_rows.is_slow or len(batch.lines) > FRAME_BYTES:
                size = await self._db.commits.store_alone(self, self.sid, commit)
            else:
                size = await self._db.commits.store(self, self.sid, commit, len(batch.lines))
        if size is None:
            # Catching up takes longer than appending, so without a claim a busy replica would win every time.
            self._losses += 1
            if self._losses >= _LOSSES_BEFORE_CLAIM and not await self._claim():
                await asyncio.sleep(_YIELD_SECONDS)
            return None
        self._losses, self.last_type = 0, (batch.events[-1].seq, batch.events[-1].type)
        self.note_written(frames)
        self.advance(batch.events[-1].seq, size)
        self._on_change(self)
        return Position(size, batch.events[-1].seq, 0)

    async def keep_original(self) -> str:
        if not (sid := await self._value(SQL.keep_original)):
            raise self.gone_error()
        return f"sessiongate.frames, sid {sid}"

    async def refresh(self) -> None:
        if rows := await self._db.fetch(SQL.head, scope=self.scope, sid=self.sid, state=self.state):
            self.advance(rows[0]["seq"], rows[0]["size"])
        else:
            self.mark_gone()

    async def sync(self) -> None:
        """A commit that was waiting for the standby becomes visible if the server restarts, or ends its process."""
        if (seq := self.seq) > self._confirmed:
            await self._value(SQL.confirm)
            self._confirmed = seq

    def seen(self) -> tuple[int, bytes, int, int, bytes | None]:
        """What a new server must have for this object to stay true, in the order that the query `lost` takes it."""
        return self.sid, self._header, self.seq, *self._last_frame

    def note_frame(self, last_seq: int, frame: bytes | None) -> None:
        """Only the frame's last four bytes are needed."""
        if frame and last_seq > self._last_frame[0]:
            self._last_frame = last_seq, frame[-4:]

    def note_written(self, frames: list[tuple[int, int, bytes]]) -> None:
        for last_seq, _, frame in frames[-1:]:
            self.note_frame(last_seq, frame)
            self._confirmed = last_seq

    def advance(self, seq: int, size: int) -> None:
        """Answers from the database can arrive out of order, so one that is older than what we know is ignored."""
        if seq > self.seq:
            self.seq, self.size = seq, size

    def mark_gone(self) -> None:
        if not self.gone:
            self.gone = True
            self._on_change(self)

    async def fetch_frames(self, after: int, count: int = _LARGEST_FETCH) -> list[Any]:
        """The last seq and the bytes of the next few frames."""
        return await self._db.fetch(
            SQL.frames, scope=self.scope, sid=self.sid, after=after, count=count, budget=PIECE_BYTES
        )

    async def _resolved(self, events: list[Event], resolver: Resolver) -> list[Event]:
        for at, event in enumerate(events):
            if type(event.data) is StoredDelta:
                found = await self.messages_at(await asyncio.to_thread(resolver.missing, event))
                events[at] = await asyncio.to_thread(resolver.resolve, event, found)
        return events

    async def _claim(self) -> bool:
        return bool(await self._value(SQL.claim, replica=self._db.runner_hash))

    async def _value(self, query: str, **values: object) -> Any:
        return await self._db.value(query, scope=self.scope, sid=self.sid, **values)

    async def _frames(self, after: int, through: int) -> AsyncIterator[tuple[int, bytes]]:
        count = _FIRST_FETCH  # Many readers want only a few events, so the fetches start small.
        while after < through:
            rows = await self.fetch_frames(after, count)
            if not rows:
                await self.refresh()
                if self.gone:
                    raise self.gone_error()
                return
            self.note_frame(*rows[-1])
            for row in rows:
                if after < through:
                    yield (after := row["last_seq"]), row["frame"]
            count = min(4 * count, _LARGEST_FETCH)


async def frames_of(batch: NewBatch) -> list[tuple[int, int, bytes]]:
    """As values of the SQL type `new_frame`."""
    small = len(batch.lines) <= PIECE_BYTES
    return _cut(batch.events, batch.lines) if small else await asyncio.to_thread(_cut, batch.events, batch.lines)


def new_commit(state: str, expected: int, batch: NewBatch, frames: list[tuple[int, int, bytes]]) -> tuple[object, ...]:
    """As a value of the SQL type `new_commit`."""
    seq, size = frames[-1][0] if frames else expected, sum(len(frame) for _, _, frame in frames)
    return state, expected, seq, size, frames, *batch.index_rows.rows


def _cut(events: list[Event], lines: bytes) -> list[tuple[int, int, bytes]]:
    """The transaction keeps a commit whole, so it can be cut into frames that are cheap to read one at a time."""
    if lines.count(b"\n") != len(events):  # Joined chunks are best left beside their message, which repeats them.
        return [(events[-1].seq, len(lines), make_frame(lines))]
    frames, start, count = [], 0, 0
    while start < len(lines):
        end = lines.rfind(b"\n", start, start + FRAME_BYTES) + 1 or lines.index(b"\n", start) + 1
        count += lines.count(b"\n", start, end)
        frames.append((events[count - 1].seq, end - start, make_frame(lines[start:end])))
        start = end
    return frames


def decompress(frame: bytes, last_seq: int) -> bytes:
    try:
        return zstandard.decompress(frame)
    except zstandard.ZstdError as error:
        raise Damaged(f"bad frame ending at event {last_seq}: {error}") from None
