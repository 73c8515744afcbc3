"""A lower bound on the cost of an append: a server that only compresses, appends and syncs, in the given folder."""

import asyncio
import os
import socket
import sys
from collections import Counter
from pathlib import Path

import orjson
from aiohttp import WSMsgType, web

from benchmarks.corpus import Json
from benchmarks.sockets import run_loop
from persistence.frames import make_frame

_sync = getattr(os, "fdatasync", os.fsync)


def _append(file: int, events: list[Json]) -> None:
    os.write(file, make_frame(orjson.dumps(events)))
    _sync(file)


async def serve(folder: Path) -> None:
    files: dict[str, int] = {}
    counts: Counter[str] = Counter()

    async def answer(peer: web.WebSocketResponse, call: Json) -> None:
        session = call["params"]["sessionId"]
        if call["method"] == "session.create":
            files[session] = os.open(folder / session, os.O_WRONLY | os.O_CREAT | os.O_APPEND)
        else:
            await asyncio.get_running_loop().run_in_executor(None, _append, files[session], call["params"]["events"])
            counts[session] += 1
        await peer.send_frame(orjson.dumps({"id": call["id"], "result": {"seq": counts[session] - 1}}), WSMsgType.TEXT)

    async def connect(request: web.BaseRequest) -> web.WebSocketResponse:
        peer = web.WebSocketResponse()
        await peer.prepare(request)
        async with asyncio.TaskGroup() as calls:
            async for frame in peer:
                calls.create_task(answer(peer, orjson.loads(frame.data)))
        return peer

    listener = socket.create_server(("127.0.0.1", 0))
    runner = web.ServerRunner(web.Server(connect))
    await runner.setup()
    await web.SockSite(runner, listener).start()
    print(f"http://127.0.0.1:{listener.getsockname()[1]}", flush=True)
    await asyncio.Event().wait()


if __name__ == "__main__":
    run_loop(serve(Path(sys.argv[1])))
