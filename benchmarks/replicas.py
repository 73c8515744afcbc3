"""One replica and two on PostgreSQL, in a database that is filled once and kept between runs."""

import argparse
import asyncio
import os
import random
import sys
import time
import uuid
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from statistics import mean, median
from typing import Any

import aiohttp
import asyncpg
import orjson
import psutil

from benchmarks import corpus
from benchmarks.corpus import Json, check
from benchmarks.lists import time_first_page
from benchmarks.pages import messages_of
from benchmarks.report import machine
from benchmarks.searches import _search, p99
from benchmarks.servers import TOKEN, Gateway, Server, timed
from benchmarks.sockets import Socket, run_loop
from persistence.errors import SessionError
from persistence.postgres.database import Database, numbered
from persistence.postgres.store import PostgresStore
from persistence.schema.events import decode_event, encode_lines
from persistence.schema.header import decode_header
from persistence.store import NewBatch
from projections.folds import BUILT_IN
from projections.listing import listing_from_states
from projections.postgres.index import PostgresIndex
from projections.registry import Registry

Connection = Any

_MESSAGES = 2  # In each session
_SCRATCH = "replicas-benchmark-"  # Begins the id of each session that a run writes to
_BATCH = 500
_SECONDS = 2.0  # Work is bounded by time, not by count, so a run takes about 40 s

Figures = dict[str, str]


class Refused(Exception):
    """The database is not the benchmark's to use."""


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


async def _connect(url: str) -> Connection:
    return await asyncpg.connect(url, server_settings={"search_path": "sessiongate"})


async def _missing(db: Connection, sessions: int) -> list[int]:
    """Only reads, so a database that is refused is left as it was."""
    missing = {corpus.session_id(number): number for number in range(sessions)}
    if await db.fetchval("SELECT to_regclass('sessions')"):
        for scope, stored in await db.fetch("SELECT scope, header FROM sessions"):
            header = decode_header(stored)
            number = missing.pop(header.id, None)
            filled = number is not None and header.created_at == corpus.header(number)["createdAt"]
            if scope or not (filled or header.id.startswith(_SCRATCH)):
                raise Refused(f"the database holds the session {header.id!r}, which is not among these {sessions:,}")
    return list(missing.values())


async def _create(store: PostgresStore, registry: Registry, number: int) -> None:
    fields = {"type": "session", "version": 1, **corpus.header(number), "logId": f"{number:024x}"}
    header, states = decode_header(orjson.dumps(fields)), registry.initial()
    prompt, reply = corpus.transcript(number, _MESSAGES)
    drafts: list[Json] = [
        {"type": "session/update", "data": {"title": corpus.title(number)}},
        {"type": "turn/start", "turn": 1, "data": {}},
        *_prompt(prompt),
        {"type": "assistant/message", "turn": 1, "data": {"message": reply}},
        {"type": "turn/end", "turn": 1, "data": {"status": "completed"}},
    ]
    events = [decode_event(orjson.dumps(e | {"seq": n, "time": header.created_at + 1})) for n, e in enumerate(drafts)]
    for event in events:
        registry.apply(states, event)
    batch = NewBatch(events, encode_lines(events))
    await PostgresIndex(store, registry).prepare(
        None, batch, listing_from_states(header, states), registry.initial(), states
    )
    await store.create(header, batch)


async def _clear_scratch(db: Connection) -> None:
    await db.execute(
        "SELECT drop_logs(array_agg(sid)) FROM sessions WHERE position($1 IN session_id) = 1", _SCRATCH.encode()
    )


async def _prepare(url: str, sessions: int) -> None:
    """Add whichever sessions are missing, so that an interrupted fill goes on where it stopped."""
    db, schema, registry = await _connect(url), Database(url, "benchmark"), BUILT_IN
    try:
        missing = await _missing(db, sessions)
        async with schema.opened():
            pass  # Opening makes the schema.
        await _clear_scratch(db)
        # Plans made while the tables are empty would scan them whole once they are full.
        await db.execute("SET enable_seqscan = off; SET gin_pending_list_limit = '64MB'")
        for start in range(0, len(missing), _BATCH):
            batch = _Batch()
            for number in missing[start : start + _BATCH]:
                await _create(PostgresStore(batch), registry, number)
            await db.executemany(batch.query, batch.values)
            if start % 10_000 == 0:
                print(f"Filling: {len(missing) - start:,} sessions to go", file=sys.stderr)
        await db.execute("TRUNCATE changes")
        await db.execute("VACUUM ANALYZE sessions, frames, messages, words")
    finally:
        await db.close()


async def _wal_bytes(db: Connection) -> int:
    """Counts every database of the server."""
    return int(await db.fetchval("SELECT pg_current_wal_insert_lsn() - '0/0'"))


async def _cpu_seconds(db: Connection) -> float | None:
    """Of all the server's processes, live or ended. None unless they are on this machine and in sight."""
    pid, started = await db.fetchrow("SELECT pg_backend_pid(), pg_postmaster_start_time()")
    with suppress(psutil.Error):
        server = psutil.Process(pid).parent()
        if server and "postgres" in server.name() and abs(server.create_time() - started.timestamp()) < 60:
            total = float(sum(server.cpu_times()[:4]))
            for child in server.children():
                with suppress(psutil.NoSuchProcess):
                    total += sum(child.cpu_times()[:2])
            return total
    return None


class Replica(Gateway):
    def __init__(self, url: str) -> None:
        env = {name: value for name, value in os.environ.items() if not name.startswith("SESSIONGATE_")}
        flags = ["--database", url, "--port", "0", "--token", TOKEN, "--json", "--exit-with-stdin"]
        Server.__init__(self, [Path(sys.executable).with_name("sessiongate"), "serve", *flags], env=env)


def _latency(samples: list[float]) -> str:
    return f"p50 {median(samples):.1f} ms, p99 {p99(samples):.1f} ms"


def _reads(replicas: list[Replica], sessions: int) -> Figures:
    shape, rng = corpus.Shape(sessions, _MESSAGES), random.Random(len(replicas))
    newest = corpus.newest_first(shape)

    def history(replica: Replica) -> float:
        number = rng.randrange(sessions)
        ms, page = timed(replica.call, "history.page", sessionId=corpus.session_id(number))
        check("history", messages_of(page), corpus.transcript(number, _MESSAGES))
        return ms

    works: dict[str, Callable[[Replica], float]] = {
        "First list page of 50": lambda replica: time_first_page(replica, newest)[0],
        "History page of a random session": history,
        "Search, rare word": lambda replica: _search(replica, shape, corpus.rare_word(rng.randrange(sessions)), 1),
        "Search, common word": lambda replica: _search(replica, shape, corpus.COMMON, 20),
    }
    figures = {}
    for name, work in works.items():
        for replica in replicas:
            work(replica)
        end, samples = time.perf_counter() + _SECONDS / 2, list[float]()
        while time.perf_counter() < end:
            samples += map(work, replicas)
        figures[name] = _latency(samples)
    return figures


def _prompt(message: Json) -> list[Json]:
    return [{"type": "user/message", "turn": 1, "data": {"message": message}}]


async def _appends(
    db: Connection, sockets: list[Socket], name: str, sessions: int, writers: int, seconds: float
) -> Figures:
    """Writers are dealt in turn to the sessions and to the replicas. Each waits for its answer before it goes on."""
    ids = [f"{_SCRATCH}{uuid.uuid4().hex}" for _ in range(sessions)]
    heads = {id: await sockets[n % len(sockets)].start_turn(id) for n, id in enumerate(ids)}
    acknowledged: dict[str, list[tuple[int, Json]]] = {id: [] for id in ids}
    rng, samples = random.Random(0), list[float]()

    async def write(socket: Socket, id: str) -> None:
        while time.perf_counter() < start + seconds:
            message, sent = corpus.message(rng), time.perf_counter()
            answer = await socket.call("session.append", sessionId=id, events=_prompt(message))
            samples.append((time.perf_counter() - sent) * 1000)
            acknowledged[id].append((answer["seq"], message))

    wal, cpu = await _wal_bytes(db), await _cpu_seconds(db)
    start = time.perf_counter()
    await asyncio.gather(*(write(sockets[n % len(sockets)], ids[n % sessions]) for n in range(writers)))
    figures = {name: f"{len(samples) / (time.perf_counter() - start):,.0f} /s, {_latency(samples)}"}
    if sessions > 1:
        later = await _cpu_seconds(db)
        figures["PostgreSQL's CPU time for each of those"] = (
            "not visible" if cpu is None or later is None else f"{(later - cpu) * 1000 / len(samples):.2f} ms"
        )
        figures["WAL for each of those"] = f"{(await _wal_bytes(db) - wal) / len(samples):,.0f} bytes"
    for n, id in enumerate(ids):
        written, reader = sorted(acknowledged[id], key=lambda each: each[0]), sockets[(n + 1) % len(sockets)]
        check("seqs", [seq - heads[id] for seq, _ in written], list(range(1, len(written) + 1)))
        page = await reader.call("history.page", sessionId=id, limit=1000)
        stored = messages_of(page)
        while page["olderCursor"]:
            page = await reader.call("history.page", sessionId=id, limit=1000, cursor=page["olderCursor"])
            stored[:0] = messages_of(page)
        check("appended messages", stored, [message for _, message in written])
    return figures


async def _delivery(http: aiohttp.ClientSession, writer: Socket, replica: Replica) -> str:
    """From sending an append until a subscriber on that replica has it."""
    heard: asyncio.Queue[Json] = asyncio.Queue()
    id, rng, samples = f"{_SCRATCH}{uuid.uuid4().hex}", random.Random(0), []
    seq = await writer.start_turn(id)
    listener = await Socket.open(http, replica, heard.put_nowait)
    await listener.call("session.subscribe", sessionId=id, afterSeq=seq)
    end = time.perf_counter() + _SECONDS
    while time.perf_counter() < end:
        message, sent = corpus.message(rng), time.perf_counter()
        appending = asyncio.create_task(writer.call("session.append", sessionId=id, events=_prompt(message)))
        notice = await asyncio.wait_for(heard.get(), 10)
        samples.append((time.perf_counter() - sent) * 1000)
        delivered = [(event["seq"], event["data"]["message"]) for event in notice["events"]]
        check("delivered", delivered, [((await appending)["seq"], message)])
        await asyncio.sleep(0.02)  # Each is timed from rest, not queued behind the one before.
    return _latency(samples)


async def _writes(db: Connection, replicas: list[Replica]) -> Figures:
    figures: Figures = {}
    async with aiohttp.ClientSession() as http:
        sockets = [await Socket.open(http, replica) for replica in replicas]
        figures |= await _appends(db, sockets, "Synced appends, 100 sessions at once", 100, 100, 3 * _SECONDS)
        figures |= await _appends(db, sockets, "Synced appends, one at a time", 1, 1, _SECONDS)
        figures |= await _appends(db, sockets, "One session, two writers spread over the replicas", 1, 2, _SECONDS)
        figures["Delivery to a subscriber, on the other replica if any"] = await _delivery(
            http, sockets[0], replicas[-1]
        )
    return figures


async def _measure(url: str, sessions: int) -> str:
    db, columns = await _connect(url), []
    try:
        query = "SELECT sum(pg_total_relation_size(relid)) FROM pg_stat_user_tables WHERE schemaname = 'sessiongate'"
        stored = int(await db.fetchval(query)) / (sessions * _MESSAGES)
        for count in (1, 2):
            try:
                with ExitStack() as stack:
                    replicas = [stack.enter_context(Replica(url)) for _ in range(count)]
                    columns.append(_reads(replicas, sessions) | await _writes(db, replicas))
            finally:
                await _clear_scratch(db)
        settings = [
            f"{name} {await db.fetchval(f'SHOW {name}')}" for name in ("server_version", "fsync", "shared_buffers")
        ]
    finally:
        await db.close()
    text = mean(len(corpus.text_of(m)) for n in range(min(sessions, 1000)) for m in corpus.transcript(n, _MESSAGES))
    rows = [f"| {work} | {figure} | {columns[1][work]} |" for work, figure in columns[0].items()]
    return "\n".join(
        [
            f"| With {sessions:,} sessions | One replica | Two replicas |\n|---|---|---|",
            *rows,
            f"\nStored, with indexes and free space: {stored:,.0f} bytes for each message of {text:.0f} bytes of text.",
            f"{machine()} PostgreSQL: {', '.join(settings)}.",
        ]
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.replicas", description=__doc__)
    parser.add_argument("--database", metavar="URL", required=True, help="an empty database, or one that this filled")
    parser.add_argument("--sessions", type=int, default=100_000)
    parser.add_argument("--prepare", action="store_true", help="only fill and analyze the database")
    options = parser.parse_args()
    if options.sessions < 50:
        parser.error("--sessions must be at least 50, to fill a page")
    try:
        run_loop(_prepare(options.database, options.sessions))
        if not options.prepare:
            print(run_loop(_measure(options.database, options.sessions)))
    except (Refused, corpus.WrongAnswer, SessionError, OSError, asyncpg.PostgresError, asyncpg.InterfaceError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
