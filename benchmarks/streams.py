"""Many subscribers on streaming sessions."""

import asyncio
import gc
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import aiohttp

from benchmarks import corpus
from benchmarks.corpus import Json, check
from benchmarks.report import Row
from benchmarks.run import Run
from benchmarks.searches import p99
from benchmarks.servers import Gateway
from benchmarks.sockets import Socket, run_loop
from benchmarks.turns import Figures, interleave

_SUBSCRIBERS_PER_SESSION = 10
_INTERVAL = 0.1  # Seconds between one session's chunks


async def _stream(gateway: Gateway, sessions: list[str], chunks: int) -> list[float]:
    sent: dict[str, float] = {}
    delays: list[float] = []
    received: list[tuple[str, list[str]]] = [
        (session, []) for session in sessions for _ in range(_SUBSCRIBERS_PER_SESSION)
    ]
    finished = asyncio.Event()

    def on_committed(texts: list[str], params: Json) -> None:
        for event in params["events"]:
            texts.append(event["data"]["text"])
            delays.append((time.perf_counter() - sent[texts[-1]]) * 1000)
        if len(delays) >= len(received) * chunks:
            finished.set()

    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        writer = await Socket.open(http, gateway)
        seqs = {session: await writer.start_turn(session) for session in sessions}
        sockets = []
        for session, texts in received:
            sockets.append(await Socket.open(http, gateway, partial(on_committed, texts)))
            await sockets[-1].call("session.subscribe", sessionId=session, afterSeq=seqs[session])
        start = time.perf_counter()

        async def send_chunks(number: int, session: str) -> None:
            for chunk in range(chunks):
                await asyncio.sleep(start + (chunk + number / len(sessions)) * _INTERVAL - time.perf_counter())
                data = {"messageId": "reply", "kind": "text", "text": f"{session} {chunk}"}
                sent[data["text"]] = time.perf_counter()
                await writer.call(
                    "session.append", sessionId=session, events=[{"type": "assistant/chunk", "turn": 1, "data": data}]
                )

        await asyncio.gather(*(send_chunks(number, session) for number, session in enumerate(sessions)))
        with suppress(TimeoutError):  # The check below says what is missing.
            await asyncio.wait_for(finished.wait(), 30)
    for session, texts in received:
        check("delivered chunks", texts, [f"{session} {chunk}" for chunk in range(chunks)])
    return delays


def subscribers(run: Run) -> None:
    sessions = [corpus.session_id(n) for n in range(run.scaled(100))]
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 4096)), hard))
    chunks, listeners = run.scaled(50), len(sessions) * _SUBSCRIBERS_PER_SESSION

    def side() -> Figures:
        with TemporaryDirectory(dir=run.work) as folder, Gateway(Path(folder)) as gateway:
            gc.disable()  # A full collection stops this client for 100 ms, which would count as the gateway's delay.
            try:
                delays = run_loop(_stream(gateway, sessions, chunks))
            finally:
                gc.enable()
        return {"p50": median(delays), "p99": p99(delays)}

    (ours,) = interleave(run.runs, side)
    run.add(Row(f"Delivery to {listeners:,} subscribers of {len(sessions)} sessions, p50", ours["p50"]))
    run.add(Row(f"The same, p99; none of {listeners * chunks:,} lost", ours["p99"]))
