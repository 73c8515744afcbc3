"""A WebSocket client that does as little as it can, since it shares the cores with the server."""

import asyncio
import itertools
import sys
from collections.abc import Callable
from typing import Any

import aiohttp
import orjson

from benchmarks.corpus import Json, WrongAnswer
from benchmarks.servers import HEADERS, Server

if sys.platform == "win32":
    from asyncio import run as run_loop
else:
    from uvloop import run as run_loop

__all__ = ["Socket", "run_loop"]


class Socket:
    """Lives as long as the `ClientSession` it was opened with."""

    def __init__(self, socket: aiohttp.ClientWebSocketResponse[Any], notified: Callable[[Json], None]) -> None:
        self._socket, self._notified, self._ids = socket, notified, itertools.count()
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._reader = asyncio.create_task(self._read())

    @classmethod
    async def open(
        cls, http: aiohttp.ClientSession, server: Server, notified: Callable[[Json], None] = print
    ) -> "Socket":
        return cls(await http.ws_connect(f"http://127.0.0.1:{server.port}/rpc", headers=HEADERS), notified)

    async def _read(self) -> None:
        async for frame in self._socket:
            reply = orjson.loads(frame.data)
            if "id" in reply:
                self._waiting.pop(reply["id"]).set_result(reply)
            else:
                self._notified(reply["params"])
        for waiter in self._waiting.values():
            waiter.set_result({"error": "the connection closed"})

    async def call(self, method: str, **params: Any) -> Any:
        call_id = next(self._ids)
        waiter = self._waiting[call_id] = asyncio.get_running_loop().create_future()
        request = orjson.dumps({"jsonrpc": "2.0", "id": call_id, "method": method, "params": params})
        await self._socket.send_frame(request, aiohttp.WSMsgType.TEXT)
        reply = await waiter
        if "error" in reply:
            raise WrongAnswer(f"{method}: {reply['error']}")
        return reply["result"]

    async def start_turn(self, session: str) -> int:
        """Create a session with turn 1 open, and return its `seq`."""
        await self.call("session.create", sessionId=session)
        events = [{"type": "turn/start", "turn": 1, "data": {}}]
        return int((await self.call("session.append", sessionId=session, events=events))["seq"])
