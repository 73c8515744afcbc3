"""A store with its index, and a writer that calls them in the order that the gateway's does."""

import sqlite3
from contextlib import AsyncExitStack, closing

import asyncpg

from gateway.settings import Settings
from gateway.storage import choose_storage
from persistence.frames import FRAME_BYTES
from persistence.names import scope_of_owner
from persistence.schema.events import decode_event, encode, encode_lines
from persistence.schema.header import new_header
from persistence.store import NewBatch
from persistence.streams import in_batches
from projections.folds import BUILT_IN
from projections.listing import listing_from_states
from projections.postgres.rows import body_in
from tests.support import T0, event, message, stream, until

ANN = scope_of_owner("ann")


def note(text="note"):
    return {**event("x-note", text=text), "ignorable": True}


def large_notes():
    """Enough for several frames."""
    return [note(f"{number} " + "x" * (FRAME_BYTES // 50)) for number in range(200)]


def said(id, text=None):
    return event("message/upsert", message=message(id, text))


def numbered(events, first=0, time=T0):
    return [decode_event(encode({"seq": seq, "time": time, **one})) for seq, one in enumerate(events, first)]


async def events_in(log, *where, **options):
    return [one async for batch in log.read(*where, **options) for one in batch.events]


class Pair:
    def __init__(self, data, database):
        self.data, self.database = data, database
        self.registry = BUILT_IN
        self._stack = AsyncExitStack()

    async def start(self, runner="first"):
        storage = choose_storage(Settings(data=self.data, database=self.database), self.registry, runner)
        self.store, self.index, self.trash = storage.store, storage.index, storage.store.trash
        await self._stack.enter_async_context(storage.running())
        return self

    async def stop(self):
        await self._stack.aclose()

    async def restart(self):
        await self.stop()
        await self.start()

    async def settle(self):
        await until(lambda: self.index.pending(None) == 0)

    async def create(self, id, *events, time=T0, **header):
        """Returns the new session's writer, or None if the name is taken."""
        writer = Writer(self, new_header(id, time, **header))
        return writer if await writer.create(events) else None

    def stage(self, id, *events, **header):
        return self.stage_stream(new_header(id, T0, **header), stream(numbered(events)))

    def stage_stream(self, header, events):
        return self.store.stage(header, self.index.prepare_all(header, in_batches(events)))

    async def sql(self, query, *values):
        connection = await asyncpg.connect(self.database, server_settings={"search_path": "sessiongate"})
        try:
            return await connection.fetch(query, *values)
        finally:
            await connection.close()

    async def overwrite(self, writer, commit, frame):
        """Put these bytes in place of the frame of a commit, while the store is stopped. Returns the log."""
        before, after = writer.ends[commit - 1], writer.ends[commit]
        await self.stop()
        if self.database:
            await self.sql("UPDATE frames SET frame = $1 WHERE last_seq = $2", frame, after.seq)
        else:
            stored = writer.log.path.read_bytes()
            writer.log.path.write_bytes(stored[: before.offset] + frame + stored[after.offset :])
        await self.start()
        return await self.store.find(writer.log.name)

    async def stored(self, place):
        """The bytes of the frames at a place that `keep_original` named."""
        if not self.database:
            return (self.data / place).read_bytes()
        rows = await self.sql("SELECT frame FROM frames WHERE sid = $1 ORDER BY last_seq", int(place.split()[-1]))
        return b"".join(row["frame"] for row in rows)

    async def index_contents(self):
        if not self.database:
            return b"".join(file.read_bytes() for file in (self.data / "cache").iterdir())
        tables = ["sessions", "frames", "messages", "context", "replacements", "ops"]
        tables += ["facets", "workspace_counts", "search_queue", "segment_pages"]
        rows = [[tuple(row) for row in await self.sql(f"TABLE {table}")] for table in tables]
        packed = await self.sql("SELECT message_id, packed FROM messages UNION SELECT message_id, packed FROM context")
        return repr([rows, sorted(body_in(*row) for row in packed)]).encode()

    async def lose_messages(self):
        if self.database:
            await self.sql("TRUNCATE messages")
        else:
            with closing(sqlite3.connect(self.data / "cache" / "index.sqlite")) as cache, cache:
                cache.execute("DELETE FROM messages")


class Writer:
    def __init__(self, pair, header):
        self.pair, self.header = pair, header
        self.log, self.states = None, pair.registry.initial()
        self.events, self.ends = [], []  # all that was stored, and the position after each commit

    @property
    def end(self):
        return self.ends[-1]

    @property
    def listing(self):
        return listing_from_states(self.header, self.states)

    async def batch(self, *events, after=None):
        """A prepared batch, and the states that it leads to."""
        events = numbered(events, len(self.events) if after is None else after.seq + 1, self.header.created_at)
        batch, states = NewBatch(events, encode_lines(events)), dict(self.states)
        for one in events:
            self.pair.registry.apply(states, one)
        await self.pair.index.prepare(
            self.log or self.header, batch, listing_from_states(self.header, states), self.states, states
        )
        return batch, states

    async def create(self, events):
        batch, states = await self.batch(*events)
        if created := await self.pair.store.create(self.header, batch):
            self.log = created[0]
            self._advance(batch, states, created[1])
        return created

    async def append(self, *events, after=None):
        batch, states = await self.batch(*events, after=after)
        if end := await self.log.append(after or self.end, batch):
            self._advance(batch, states, end)
        return end

    async def delete(self, deleted_at):
        with closing(self):
            await self.pair.trash.put(self.log, deleted_at, encode(self.listing))

    def close(self):
        self.pair.index.release(self.log)
        self.log.close()

    def _advance(self, batch, states, end):
        self.states, self.events, self.ends = states, self.events + batch.events, [*self.ends, end]
        self.pair.index.update(self.log, end, self.listing, states)
