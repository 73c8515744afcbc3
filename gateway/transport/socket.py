"""One WebSocket connection."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from gateway.caller import Caller
from gateway.core import Gateway
from gateway.fiber import Fiber
from gateway.rpc.dispatch import Dispatcher
from gateway.sessions.subscriptions import Send
from gateway.transport.budget import Budget, Meter
from gateway.transport.guards import SUBPROTOCOL
from persistence.schema.limits import MAX_REQUEST_BYTES

# Past either of these we stop reading, and the client's sends wait.
_CALLS_AT_ONCE = 512
_BYTES_AT_ONCE = MAX_REQUEST_BYTES
_UNJAM_SECONDS = 1.0


class Connection:
    _meter: Meter

    def __init__(self, gateway: Gateway, caller: Caller, budget: Budget) -> None:
        self._caller, self._budget = caller, budget
        self.socket = web.WebSocketResponse(
            protocols=[SUBPROTOCOL],
            max_msg_size=MAX_REQUEST_BYTES + 1,
            compress=False,
            autoping=False,
            decode_text=False,
            timeout=1,
        )
        self._fiber = Fiber("a connection")
        self._dispatcher = Dispatcher(gateway, caller, self._jam, self._writable)
        self._feeds: dict[str, asyncio.Task[None]] = {}
        self._calls = 0
        self._bytes = 0
        self._answered = asyncio.Event()
        self._pings = 0
        self._unjam: asyncio.TimerHandle | None = None

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if not self.socket.can_prepare(request):
            raise web.HTTPBadRequest(text="POST JSON-RPC to /rpc, or open a WebSocket here\n")
        await self.socket.prepare(request)
        if request.transport is None:
            return self.socket
        self._meter = Meter(self._budget, request.transport)
        async with self._fiber:
            if self._caller.expires is not None:
                self._fiber.spawn(self._expire(self._caller.expires, request.transport))
            async for message in self.socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY) and not self._caller.has_expired():
                    self._take(message.data)
                    while self._calls >= _CALLS_AT_ONCE or self._bytes > _BYTES_AT_ONCE:
                        await self._next_answer()
                elif message.type is WSMsgType.PING:
                    self._meter.skip_control_frame(len(message.data))
                    await self.socket.pong(message.data)
                elif message.type is WSMsgType.PONG:
                    self._meter.skip_control_frame(len(message.data))
                    if message.data == b"%d" % self._pings:
                        self._dispatcher.jammed.clear()
                del message  # Or an idle connection would keep its last request in memory.
        return self.socket

    async def close(self, code: int = WSCloseCode.GOING_AWAY, reason: bytes = b"the gateway is shutting down") -> None:
        """Send the answers that are still owed, if that is quick, and hang up."""
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._calls:
                    await self._next_answer()
                await self.socket.close(code=code, message=reason)

    def start_feed(
        self, key: str, feed: Callable[[Send], Awaitable[None]], stop: Callable[[], object] | None, go: asyncio.Event
    ) -> None:
        async def run() -> None:
            await go.wait()
            with suppress(ConnectionError):
                await feed(self._send)

        self.stop_feed(key)
        task = self._feeds[key] = self._fiber.spawn(run())
        if stop:
            task.add_done_callback(lambda _: stop())

    def stop_feed(self, key: str) -> bool:
        task = self._feeds.pop(key, None)
        return task is not None and task.cancel()

    async def _expire(self, expires: float, transport: asyncio.Transport) -> None:
        while not self._caller.has_expired():
            await asyncio.sleep(min(expires - time.time(), 60))  # The wall clock can jump.
        for key in list(self._feeds):
            self.stop_feed(key)
        await self.close(WSCloseCode.POLICY_VIOLATION, b"the token has expired")
        if not self.socket.closed or transport.get_write_buffer_size():  # The client is not reading.
            transport.abort()

    def _take(self, body: bytes) -> None:
        self._calls += 1
        self._bytes += len(body)
        request = _Request(self, self._meter.end_message(len(body)))
        task = self._fiber.spawn(self._answer(self._dispatcher.dispatch(body, request), request, len(body)))
        task.add_done_callback(lambda _: request.give_back())

    async def _answer(self, call: Coroutine[Any, Any, bytes | None], request: "_Request", size: int) -> None:
        try:
            reply = await call
            request.give_back()
            if reply:
                await self._send(reply)
        except ConnectionError:
            pass
        finally:
            self._calls -= 1
            self._bytes -= size
            self._answered.set()
            if request.answered:
                request.answered.set()

    async def _writable(self) -> None:
        await self._meter.writable()

    async def _next_answer(self) -> None:
        self._answered.clear()
        await self._answered.wait()

    async def _send(self, text: bytes) -> None:
        await self.socket.send_frame(text, WSMsgType.TEXT)

    async def _jam(self) -> None:
        """Ping ahead of the error. What arrives before the pong was sent unaware of it; a retry comes after."""
        self._pings += 1
        if self._unjam:
            self._unjam.cancel()
        self._unjam = asyncio.get_running_loop().call_later(_UNJAM_SECONDS, self._dispatcher.jammed.clear)
        await self.socket.ping(b"%d" % self._pings)


class _Request:
    """Holds back the feeds that a request starts until its answer is on its way."""

    __slots__ = ("_connection", "answered", "give_back")

    def __init__(self, connection: Connection, give_back: Callable[[], None]) -> None:
        self.give_back = give_back
        self._connection = connection
        self.answered: asyncio.Event | None = None

    def start(
        self, key: str, feed: Callable[[Send], Awaitable[None]], stop: Callable[[], object] | None = None
    ) -> None:
        self.answered = self.answered or asyncio.Event()
        self._connection.start_feed(key, feed, stop, self.answered)

    def stop(self, key: str) -> bool:
        return self._connection.stop_feed(key)
