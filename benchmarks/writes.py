"""Synced appends, and replacing a history."""

import asyncio
import random
import sys
import time
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import aiohttp

from benchmarks import corpus
from benchmarks.corpus import Json, check
from benchmarks.pages import messages_of
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.servers import Gateway, Server, timed
from benchmarks.sockets import Socket, run_loop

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


def _round(run: Run, workload: Workload) -> dict[str, float]:
    """The seconds that each store takes, one straight after the other."""
    seconds = {}
    with TemporaryDirectory(dir=run.work) as name:
        folder = Path(name)
        with Gateway(folder / "gateway") as gateway:
            seconds["gateway"] = run_loop(_over_socket(gateway, workload))
            seconds["drain"] = timed(gateway.drain)[0] / 1000
            check("appended messages", {session: _history(gateway, session) for session in workload}, workload)
        with Server([sys.executable, "-m", "benchmarks.floor", folder]) as floor:
            seconds["floor"] = run_loop(_over_socket(floor, workload))
        if run.dsh:
            sessions = ({"header": corpus.header(n), "messages": each} for n, each in enumerate(workload.values()))
            seconds["dsh"] = float(run.dsh.library("append", folder / "dsh", sessions))
        if find_spec("agents"):
            seconds["SQLiteSession"] = run_loop(_sqlite_session(folder / "agents.sqlite", workload))
    return seconds


def appends(run: Run) -> None:
    rng = random.Random(0)
    for name, sessions, each, targets in (
        ("100 sessions at once", 100, run.scaled(50), {"dsh": 1.5, "SQLiteSession": 2.0}),
        ("one session", 1, run.scaled(2000), {"dsh": 0.8}),
    ):
        workload = {corpus.session_id(n): [corpus.message(rng) for _ in range(each)] for n in range(sessions)}
        samples = defaultdict(list)
        for _ in range(3 if run.scale >= 1 else 1):
            for store, seconds in _round(run, workload).items():
                samples[store].append(seconds)
        total, drain = sessions * each, median(samples.pop("drain"))
        rates = {store: total / median(seconds) for store, seconds in samples.items()}
        for other in ("dsh", "SQLiteSession", "floor"):
            if other in rates or other in targets:
                run.add(
                    Row(f"Synced appends, {name}", rates["gateway"], "/s", other, rates.get(other), targets.get(other))
                )
        run.add(Row(f"Index drain after those {total:,} appends", drain * 1000))
        run.add(
            Row(
                "The rate with that drain counted",
                total / (median(samples["gateway"]) + drain),
                "/s",
                "dsh",
                rates.get("dsh"),
            )
        )


def replace(run: Run) -> None:
    few, many = run.scaled(1000), run.scaled(10_000)
    answered, readable = defaultdict(list), defaultdict(list)
    with TemporaryDirectory(dir=run.work) as folder, Gateway(Path(folder)) as gateway:
        for number, size in enumerate([few, many] * 3):
            session, messages = corpus.session_id(number), corpus.transcript(number, size)
            gateway.call("session.create", sessionId=session)
            gateway.call("history.replace", sessionId=session, messages=corpus.transcript(number + 100, size))
            gateway.drain()
            ms, _ = timed(gateway.call, "history.replace", sessionId=session, messages=messages)
            answered[size].append(ms)
            readable[size].append(ms + timed(gateway.drain)[0])
            check("replaced history", _history(gateway, session), messages)
    for stage, times in (("answered", answered), ("indexed", readable)):
        work = f"`history.replace` of {many:,} messages, until {stage}"
        run.add(Row(work, median(times[many]), "ms", f"{few:,} messages", median(times[few]), within=many / few))
    run.curves["history.replace (messages)"] = {size: median(times) for size, times in answered.items()}
