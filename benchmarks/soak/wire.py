"""One attempt at one replica, by HTTP or WebSocket. It ends in an answer, a refusal or WrongAnswer."""

import asyncio
import itertools
from collections import defaultdict
from functools import cache
from typing import Any

import aiohttp
import jwt
import orjson

from benchmarks.corpus import Json, WrongAnswer

SECRET = "the soak's secret, which is long enough"
_CLEAN_REFUSALS = "storage", "unsupported", "overloaded"


class Refused(Exception):
    """The replica gave no answer, so the call may be made again. The argument says why, in a word or two."""


class Address:
    """Where one process listens. A replica that is started again has a new Address."""

    def __init__(self, http: aiohttp.ClientSession, url: str, name: str) -> None:
        self._http, self._url, self.name = http, url, name
        self._sockets: dict[str, _Socket] = {}  # by owner
        self._connecting: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)

    async def post(self, owner: str, method: str, params: Json) -> Any:
        reply = await self.request(owner, "POST", "/rpc", orjson.dumps(request(0, method, params)))
        return await self.result_of(orjson.loads(reply))

    async def send(self, owner: str, method: str, params: Json) -> Any:
        """All of an owner's sessions share one WebSocket, as they would in an agent's back end."""
        async with self._connecting[owner]:
            if owner not in self._sockets or self._sockets[owner].closed:
                self._sockets[owner] = _Socket(await self.connect(owner))
        return await self.result_of(await self._sockets[owner].ask(method, params))

    async def request(self, owner: str, verb: str, path: str, body: bytes | None = None) -> bytes:
        async with self._http.request(verb, self._url + path, data=body, headers=_headers(owner)) as response:
            answer = await response.read()
        if response.ok:
            return answer
        if response.status in (429, 503):
            raise Refused(f"HTTP {response.status}")
        if response.content_type == "application/json" and "error" in (reply := orjson.loads(answer)):
            error = reply["error"]
            await self.fail(error.get("data", error)["kind"], error["message"])  # Only /rpc puts the kind in `data`.
        raise WrongAnswer(f"{self.name} answered {verb} {path} with HTTP {response.status}: {answer[:300]!r}")

    async def connect(self, owner: str) -> "aiohttp.ClientWebSocketResponse[Any]":
        return await self._http.ws_connect(f"{self._url}/rpc", headers=_headers(owner), max_msg_size=0)

    async def result_of(self, reply: Json) -> Any:
        if "error" in reply:
            await self.fail(reply["error"]["data"]["kind"], reply["error"]["message"])
        return reply["result"]

    async def fail(self, kind: str, message: str) -> None:
        """A proxy sends nothing to a replica that is not ready, so that one may also fail with `internal`."""
        if kind in _CLEAN_REFUSALS:
            raise Refused(kind)
        if kind == "internal":
            async with self._http.get(f"{self._url}/readyz") as response:
                if response.status == 503:
                    raise Refused("internal, while not ready")
        raise WrongAnswer(f"{self.name} failed with {kind}: {message}")


class _Socket:
    def __init__(self, socket: "aiohttp.ClientWebSocketResponse[Any]") -> None:
        self._socket, self._ids = socket, itertools.count()
        self._waiting: dict[int, asyncio.Future[Json | None]] = {}
        self._reader = asyncio.create_task(self._read())

    @property
    def closed(self) -> bool:
        return self._reader.done()

    async def ask(self, method: str, params: Json) -> Json:
        id, waiter = next(self._ids), asyncio.Future[Json | None]()
        self._waiting[id] = waiter
        try:
            await self._socket.send_frame(orjson.dumps(request(id, method, params)), aiohttp.WSMsgType.TEXT)
            if self.closed or (reply := await waiter) is None:
                raise ConnectionResetError
            return reply
        finally:
            del self._waiting[id]

    async def _read(self) -> None:
        async for frame in self._socket:
            if frame.type is aiohttp.WSMsgType.TEXT:
                reply = orjson.loads(frame.data)
                if (waiter := self._waiting.get(reply["id"])) and not waiter.done():
                    waiter.set_result(reply)
        for waiter in self._waiting.values():
            if not waiter.done():
                waiter.set_result(None)


def request(id: int, method: str, params: Json) -> Json:
    return {"jsonrpc": "2.0", "id": id, "method": method, "params": params}


@cache
def _headers(owner: str) -> dict[str, str]:
    return {"Authorization": f"Bearer {jwt.encode({'sub': owner}, SECRET)}", "Content-Type": "application/json"}
