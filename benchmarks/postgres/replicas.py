"""What it costs two replicas to share a session."""

import asyncio
import random
import time
import uuid
from functools import partial
from statistics import median

import aiohttp

from benchmarks.corpus import Json, check
from benchmarks.postgres.appends import prompt
from benchmarks.postgres.server import Replica, on_a_new_database
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.sockets import Socket, run_loop
from benchmarks.turns import Figures, interleave


async def _two_writers(sockets: list[Socket], each: int) -> float:
    """Appends a second."""

    async def write(socket: Socket) -> list[int]:
        appending = (socket.call("session.append", sessionId=id, events=[prompt(rng)]) for _ in range(each))
        return [(await answer)["seq"] for answer in appending]

    head, rng = await sockets[0].start_turn(id := uuid.uuid4().hex), random.Random(0)
    start = time.perf_counter()
    ones, others = await asyncio.gather(*map(write, sockets))
    seconds = time.perf_counter() - start
    check("seqs", sorted(ones + others), list(range(head + 1, head + 1 + 2 * each)))
    return 2 * each / seconds


async def _delivery(writer: Socket, listener: Socket, heard: asyncio.Queue[Json], count: int) -> float:
    """Milliseconds from sending an append until a subscriber has it."""
    seq, rng, samples = await writer.start_turn(id := uuid.uuid4().hex), random.Random(0), []
    await listener.call("session.subscribe", sessionId=id, afterSeq=seq)
    for _ in range(count):
        event, sent = prompt(rng), time.perf_counter()
        appending = asyncio.create_task(writer.call("session.append", sessionId=id, events=[event]))
        notice = await asyncio.wait_for(heard.get(), 10)
        samples.append((time.perf_counter() - sent) * 1000)
        delivered = [(one["seq"], one["data"]) for one in notice["events"]]
        check("delivered", delivered, [((await appending)["seq"], event["data"])])
        await asyncio.sleep(0.02)  # Each is timed from rest, not queued behind the one before.
    return median(samples)


def _round(run: Run, one: Replica, other: Replica) -> Figures:
    async def measure() -> Figures:
        heard: asyncio.Queue[Json] = asyncio.Queue()
        async with aiohttp.ClientSession() as http:
            first, second = await Socket.open(http, one), await Socket.open(http, other, heard.put_nowait)
            return {
                "rate": await _two_writers([first, second], run.scaled(500)),
                "delivery": await _delivery(first, second, heard, run.scaled(100)),
            }

    return run_loop(measure())


def two_replicas(run: Run) -> None:
    if not run.database:
        return
    with on_a_new_database(run.database) as one, Replica(one.url) as other:
        two, alone = interleave(run.runs, partial(_round, run, one, other), partial(_round, run, one, one))
    run.add(Row("One session with a writer on each of two replicas", two["rate"], "/s", "on one", alone["rate"]))
    run.add(Row("Delivery to a subscriber on another replica", two["delivery"], "ms", "on the same", alone["delivery"]))
