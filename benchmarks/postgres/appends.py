"""Appends and streamed chunks: how many are stored in a second, and what each costs the database."""

import asyncio
import random
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import aiohttp

from benchmarks import corpus
from benchmarks.corpus import Json, check
from benchmarks.postgres.server import Replica, Spent, on_a_new_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import PROGRAM
from benchmarks.sockets import Socket, run_loop
from benchmarks.turns import Figures, interleave

Workload = dict[str, list[Json]]  # The events to append, by session

_SESSIONS = 100


def prompt(rng: random.Random) -> Json:
    return {"type": "user/message", "turn": 1, "data": {"message": corpus.message(rng)}}


def _chunk(rng: random.Random) -> Json:
    data = {"messageId": "0a1b2c3d-4e5f-4a6b-8c7d-9e0f1a2b3c4d", "kind": "text", "text": f" {rng.choice(corpus.WORDS)}"}
    return {"type": "assistant/chunk", "turn": 1, "data": data}


async def _write(replica: Replica, workload: Workload) -> Figures:
    async def write(session: str, last: int) -> None:
        for seq, event in enumerate(workload[session], last + 1):
            check("seq", (await socket.call("session.append", sessionId=session, events=[event]))["seq"], seq)

    async with aiohttp.ClientSession() as http:
        socket = await Socket.open(http, replica)
        seqs = [await socket.start_turn(session) for session in workload]
        before, start = await asyncio.to_thread(Spent.by, replica.url), time.perf_counter()
        await asyncio.gather(*map(write, workload, seqs))
        seconds, after = time.perf_counter() - start, await asyncio.to_thread(Spent.by, replica.url)
    count = sum(map(len, workload.values()))
    figures = {"rate": count / seconds, "WAL": (after.wal_bytes - before.wal_bytes) / count}
    if after.cpu_seconds is not None and before.cpu_seconds is not None:
        figures["CPU"] = (after.cpu_seconds - before.cpu_seconds) * 1000 / count
    return figures


def _events(replica: Replica, session: str, count: int) -> list[Json]:
    """The data of its last events."""
    events, has_more = list[Json](), True
    while has_more:
        page = replica.call("session.events", sessionId=session, afterSeq=events[-1]["seq"] if events else -1)
        events, has_more = events + page["events"], page["hasMore"]
    return [event["data"] for event in events[-count:]]


def _round(server: str, program: Path, workload: Workload) -> Figures:
    with on_a_new_database(server, program) as replica:
        figures = run_loop(_write(replica, workload))
        for session, events in workload.items():
            check("stored events", _events(replica, session, len(events)), [event["data"] for event in events])
    return figures


def appends(run: Run) -> None:
    def measure(event: Callable[[random.Random], Json], sessions: int, each: int) -> list[dict[str, list[float]]]:
        assert run.database
        rng = random.Random(0)
        workload = {corpus.session_id(n): [event(rng) for _ in range(run.scaled(each))] for n in range(sessions)}
        ours = partial(_round, run.database, PROGRAM, workload)
        theirs = partial(_round, run.database, run.earlier, workload) if run.earlier else None
        return list(interleave(run.runs, ours, theirs))

    if not run.database:
        return
    ours, earlier = measure(prompt, _SESSIONS, 300)
    alone, earlier_alone = measure(prompt, 1, 2000)
    chunks, earlier_chunks = measure(_chunk, _SESSIONS, 300)
    row = partial(Row, against="earlier")
    run.add(row("Synced appends, 100 sessions at once", ours["rate"], "/s", other=earlier["rate"], faster=3))
    run.add(row("Synced appends, one session", alone["rate"], "/s", other=earlier_alone["rate"]))
    run.add(row("Streamed chunks, 100 sessions at once", chunks["rate"], "/s", other=earlier_chunks["rate"]))
    for cost, unit in ("CPU", "ms"), ("WAL", "bytes"):
        if chunks[cost]:
            run.add(row(f"PostgreSQL's {cost} for an append", ours[cost], unit, other=earlier[cost]))
            run.add(row(f"Its {cost} for a chunk", chunks[cost], unit, other=earlier_chunks[cost]))
            run.add(Row("The same", chunks[cost], unit, "an earlier append", earlier[cost], within=0.2))
