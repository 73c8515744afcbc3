"""Databases with many owners. They take long to fill, so they are kept on the server between runs."""

import asyncio
import sys
from typing import Any
from urllib.parse import urlsplit

import asyncpg
import orjson

from benchmarks import corpus
from benchmarks.corpus import Json
from benchmarks.databases import query
from benchmarks.sockets import run_loop
from persistence.postgres.database import MIGRATIONS, Database, numbered
from persistence.postgres.store import PostgresStore
from persistence.schema.events import decode_event, encode_lines
from persistence.schema.header import VERSION, decode_header
from persistence.store import NewBatch
from projections.folds import BUILT_IN
from projections.listing import listing_from_states
from projections.postgres.index import PostgresIndex
from projections.postgres.search.indexer import Indexer

MESSAGES = 2  # in each session
SESSIONS_OF_AN_OWNER = 100
_BATCH = 500


class Owners:
    """Owners take turns to make a session, so each one's rows are scattered over the tables as they would be in use."""

    def __init__(self, count: int) -> None:
        self.count, self.sessions = count, count * SESSIONS_OF_AN_OWNER

    def name(self, owner: int) -> str:
        return f"user{owner}"

    def sessions_of(self, owner: int) -> range:
        """Their numbers, newest first."""
        return range(owner, self.sessions, self.count)[::-1]

    def cwd(self, number: int) -> str:
        return f"/projects/p{number // self.count % 4}"


class _Batch(Database):
    """Collects the statements of `PostgresStore.create`, so that many share one round trip and one sync."""

    def __init__(self) -> None:
        super().__init__("", "benchmark")
        self.query = ""
        self.values: list[list[object]] = []

    async def fetch(self, query: str, /, **values: object) -> list[Any]:
        self.query, names = numbered(query)
        self.values.append([values[name] for name in names])
        return []


def filled_database(server: str, owners: Owners) -> str:
    """Its URL. A fill that was interrupted goes on where it stopped."""
    name = f"sessiongate_bench_{owners.count}_owners_schema_{len(MIGRATIONS)}"
    if not query(server, f"SELECT true FROM pg_database WHERE datname = '{name}'"):
        query(server, f"CREATE DATABASE {name}")
    run_loop(_fill(url := urlsplit(server)._replace(path=f"/{name}").geturl(), owners))
    return url


async def _fill(url: str, owners: Owners) -> None:
    async with (db := Database(url, "benchmark")).opened():
        connection = await asyncpg.connect(url, server_settings={"search_path": "sessiongate"})
        try:
            stored = await connection.fetchval("SELECT count(*) FROM sessions")
            storing: asyncio.Future[Any] = asyncio.create_task(asyncio.sleep(0))
            for start in range(stored, owners.sessions, _BATCH):
                index = PostgresIndex(store := PostgresStore(batch := _Batch()), BUILT_IN)
                for number in range(start, min(start + _BATCH, owners.sessions)):
                    await _create(store, index, owners, number)
                    await asyncio.sleep(0)  # The server stores the batch before this one meanwhile.
                await storing
                storing = asyncio.create_task(connection.executemany(batch.query, batch.values))
                if start % 20_000 == 0:
                    print(f"Filling: {owners.sessions - start:,} sessions to go", file=sys.stderr)
            await storing
            if await connection.fetchval("SELECT EXISTS (SELECT FROM search_queue)"):
                await connection.execute("ANALYZE")
                await Indexer(db).catch_up(0)
                await connection.execute("TRUNCATE changes")
                await connection.execute("VACUUM ANALYZE")
                await connection.execute("REINDEX TABLE search_queue")  # Filling made its index as large as the store.
        finally:
            await connection.close()


async def _create(store: PostgresStore, index: PostgresIndex, owners: Owners, number: int) -> None:
    fields = {"type": "session", "version": VERSION, **corpus.header(number), "logId": f"{number:024x}"}
    fields |= {"owner": owners.name(number % owners.count), "cwd": owners.cwd(number)}
    header, states = decode_header(orjson.dumps(fields)), BUILT_IN.initial()
    prompt, reply = corpus.transcript(number, MESSAGES)
    drafts: list[Json] = [
        {"type": "session/update", "data": {"title": corpus.title(number)}},
        {"type": "turn/start", "turn": 1, "data": {}},
        {"type": "user/message", "turn": 1, "data": {"message": prompt}},
        {"type": "assistant/message", "turn": 1, "data": {"message": reply}},
        {"type": "turn/end", "turn": 1, "data": {"status": "completed"}},
    ]
    events = [decode_event(orjson.dumps(e | {"seq": n, "time": header.created_at + 1})) for n, e in enumerate(drafts)]
    for event in events:
        BUILT_IN.apply(states, event)
    batch = NewBatch(events, encode_lines(events))
    await index.prepare(header, batch, listing_from_states(header, states), BUILT_IN.initial(), states)
    await store.create(header, batch)
