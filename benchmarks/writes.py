"""Synced appends, and replacing a history."""

import asyncio
import random
import sys
import time
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from typing import Any

import aiohttp

from benchmarks import corpus
from benchmarks.corpus import Json, check
from benchmarks.dsh import Dsh
from benchmarks.pages import messages_of
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import PROGRAM, Gateway, Server, timed
from benchmarks.sockets import Socket, run_loop
from benchmarks.turns import Figures, Side, interleave

Workload = dict[str, list[Json]]  # The messages to append, by session


async def _over_socket(server: Server, workload: Workload) -> float:
    async with aiohttp.ClientSession() as http:
        socket = await Socket.open(http, server)

        async def write(session: str, last: int) -> None:
            for seq, message in enumerate(workload[session], last + 1):
                events = [{"type": "user/message", "turn": 1, "data": {"message": message}}]
                check("seq", (await socket.call("session.append", sessionId=session, events=events))["seq"], seq)

        seqs = [await socket.start_turn(session) for session in workload]
        start = time.perf_counter()
        await asyncio.gather(*map(write, workload, seqs))
        return time.perf_counter() - start


async def _sqlite_session(file: Path, workload: Workload) -> float:
    from agents import SQLiteSession

    items: list[Any] = [[{"role": "user", "content": corpus.text_of(m)} for m in each] for each in workload.values()]
    sessions = [SQLiteSession(session, file) for session in workload]

    async def write(session: SQLiteSession, its_items: list[Any]) -> None:
        for item in its_items:
            await session.add_items([item])

    start = time.perf_counter()
    await asyncio.gather(*map(write, sessions, items))
    seconds = time.perf_counter() - start
    check("SQLiteSession's items", [await session.get_items() for session in sessions], items)
    for session in sessions:
        session.close()
    return seconds


def _history(gateway: Gateway, session: str) -> list[Json]:
    page = gateway.call("history.page", sessionId=session, limit=1000)
    messages = messages_of(page)
    while page["olderCursor"]:
        page = gateway.call("history.page", sessionId=session, limit=1000, cursor=page["olderCursor"])
        messages[:0] = messages_of(page)
    return messages


def _rate(workload: Workload, seconds: float) -> float:
    return sum(map(len, workload.values())) / seconds


def _to_gateway(program: Path, work: str, workload: Workload) -> Figures:
    with Gateway(Path(mkdtemp(dir=work)), program=program) as gateway:
        seconds = run_loop(_over_socket(gateway, workload))
        drain, _ = timed(gateway.drain)
        check("appended messages", {session: _history(gateway, session) for session in workload}, workload)
    return {"rate": _rate(workload, seconds), "drain": drain, "drained rate": _rate(workload, seconds + drain / 1000)}


def _to_floor(work: str, workload: Workload) -> Figures:
    with Server([sys.executable, "-m", "benchmarks.floor", mkdtemp(dir=work)]) as floor:
        return {"rate": _rate(workload, run_loop(_over_socket(floor, workload)))}


def _to_dsh(dsh: Dsh, work: str, workload: Workload) -> Figures:
    sessions = ({"header": corpus.header(n), "messages": each} for n, each in enumerate(workload.values()))
    return {"rate": _rate(workload, float(dsh.library("append", Path(mkdtemp(dir=work)), sessions)))}


def _to_sqlite_session(work: str, workload: Workload) -> Figures:
    return {"rate": _rate(workload, run_loop(_sqlite_session(Path(mkdtemp(dir=work), "agents.sqlite"), workload)))}


def appends(run: Run) -> None:
    rng = random.Random(0)
    for name, sessions, each, targets in (
        ("100 sessions at once", 100, run.scaled(50), {"floor": 1.0, "dsh": 1.5, "SQLiteSession": 2.0}),
        ("one session", 1, run.scaled(2000), {"floor": 0.85, "dsh": 0.8}),
    ):
        workload = {corpus.session_id(n): [corpus.message(rng) for _ in range(each)] for n in range(sessions)}
        with TemporaryDirectory(dir=run.work) as work:  # Deleting a store between runs would slow the next one's syncs.
            others: dict[str, Side | None] = {
                "floor": partial(_to_floor, work, workload),
                "earlier release": partial(_to_gateway, run.earlier, work, workload) if run.earlier else None,
                "dsh": partial(_to_dsh, run.dsh, work, workload) if run.dsh else None,
                "SQLiteSession": partial(_to_sqlite_session, work, workload) if find_spec("agents") else None,
            }
            ours, *theirs = interleave(run.runs, partial(_to_gateway, PROGRAM, work, workload), *others.values())
        rates = {other: samples["rate"] for other, samples in zip(others, theirs, strict=True)}
        for other, rate in rates.items():
            if rate or other in targets:
                run.add(Row(f"Synced appends, {name}", ours["rate"], "/s", other, rate, faster=targets.get(other)))
        run.add(Row(f"Index drain after those {sessions * each:,} appends", ours["drain"]))
        run.add(Row("The rate with that drain counted", ours["drained rate"], "/s", "dsh", rates["dsh"]))


def _replace(gateway: Gateway, number: int, size: int) -> Figures:
    session, messages = corpus.session_id(number), corpus.transcript(number, size)
    gateway.call("session.create", sessionId=session)
    gateway.call("history.replace", sessionId=session, messages=corpus.transcript(number + 100, size))
    gateway.drain()
    answered, _ = timed(gateway.call, "history.replace", sessionId=session, messages=messages)
    drain, _ = timed(gateway.drain)
    check("replaced history", _history(gateway, session), messages)
    return {"answered": answered, "indexed": answered + drain}


def replace(run: Run) -> None:
    few, many, numbers = run.scaled(1000), run.scaled(10_000), count()
    with TemporaryDirectory(dir=run.work) as folder, Gateway(Path(folder)) as gateway:
        short, long = interleave(
            run.runs, lambda: _replace(gateway, next(numbers), few), lambda: _replace(gateway, next(numbers), many)
        )
    for stage in long:
        work = f"`history.replace` of {many:,} messages, until {stage}"
        run.add(Row(work, long[stage], "ms", f"{few:,} messages", short[stage], within=many / few))
    run.curves["history.replace (messages)"] = {few: short["answered"], many: long["answered"]}
