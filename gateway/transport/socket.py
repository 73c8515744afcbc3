"""One WebSocket connection."""

import asyncio
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web

from gateway.caller import Caller
from gateway.core import Gateway
from gateway.fiber import Fiber
from gateway.rpc.dispatch import Dispatcher
from gateway.sessions.subscriptions import Feed
from gateway.transport.budget import Budget, FlowControl
from gateway.transport.guards import SUBPROTOCOL
from persistence.schema.limits import MAX_REQUEST_BYTES

# When a connection has this much unanswered, we stop reading from it, which makes the client's sends wait.
_CALLS_AT_ONCE = 512
_BYTES_AT_ONCE = MAX_REQUEST_BYTES
_PONG_SECONDS = 1.0


class Connection:
    def __init__(self, gateway: Gateway, caller: Caller, budget: Budget) -> None:
        self._gateway, self._caller, self._budget = gateway, caller, budget
        self.socket = web.WebSocketResponse(
            protocols=[SUBPROTOCOL],
            max_msg_size=MAX_REQUEST_BYTES + 1,
            compress=False,
            autoping=False,
            decode_text=False,
            timeout=1,
        )
        self._fiber = Fiber("a connection")
        self._feeds: dict[str, asyncio.Task[None]] = {}
        self._calls = 0
        self._bytes = 0
        self._answered = asyncio.Event()
        self._pings = 0
        self._pong_timeout: asyncio.TimerHandle | None = None

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if not self.socket.can_prepare(request):
            raise web.HTTPBadRequest(text="POST JSON-RPC to /rpc, or open a WebSocket here\n")
        await self.socket.prepare(request)
        if request.transport is None:
            return self.socket
        self._flow = FlowControl(self._budget, request.transport)
        self._dispatcher = Dispatcher(
            self._gateway, self._caller, self._ping_before_error, self._flow.wait_until_writable
        )
        async with self._fiber:
            if self._caller.expires is not None:
                self._fiber.spawn(self._expire(self._caller.expires, request.transport))
            async for message in self.socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY) and not self._caller.has_expired():
                    self._start_call(message.data)
                    while self._calls >= _CALLS_AT_ONCE or self._bytes > _BYTES_AT_ONCE:
                        await self._wait_for_a_reply()
                elif message.type is WSMsgType.PING:
                    self._flow.skip_control_frame(len(message.data))
                    await self.socket.pong(message.data)
                elif message.type is WSMsgType.PONG:
                    self._flow.skip_control_frame(len(message.data))
                    if message.data == b"%d" % self._pings:
                        self._dispatcher.failed_writes.clear()
                del message  # Otherwise an idle connection would keep its last request in memory.
        return self.socket

    async def close(self, code: int = WSCloseCode.GOING_AWAY, reason: bytes = b"the gateway is shutting down") -> None:
        """Give the calls in progress a moment to be answered, and then close the socket."""
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._calls:
                    await self._wait_for_a_reply()
                await self.socket.close(code=code, message=reason)

    def start_feed(self, key: str, feed: Feed, stop: Callable[[], object] | None, ready: asyncio.Event) -> None:
        async def run() -> None:
            await ready.wait()
            with suppress(ConnectionError):
                await feed(self._send)

        self.stop_feed(key)
        task = self._feeds[key] = self._fiber.spawn(run())
        if stop:
            task.add_done_callback(lambda _: stop())

    def stop_feed(self, key: str) -> None:
        if task := self._feeds.pop(key, None):
            task.cancel()

    async def _expire(self, expires: float, transport: asyncio.Transport) -> None:
        while not self._caller.has_expired():
            await asyncio.sleep(min(expires - time.time(), 60))  # The wall clock can jump, so check it each minute.
        for key in list(self._feeds):
            self.stop_feed(key)
        await self.close(WSCloseCode.POLICY_VIOLATION, b"the token has expired")
        if not self.socket.closed or transport.get_write_buffer_size():  # The client is not reading.
            transport.abort()

    def _start_call(self, body: bytes) -> None:
        self._calls += 1
        self._bytes += len(body)
        request = _Request(self, self._flow.end_message(len(body)))
        task = self._fiber.spawn(self._answer(self._dispatcher.dispatch(body, request), request, len(body)))
        task.add_done_callback(lambda _: request.release())

    async def _answer(self, call: Coroutine[Any, Any, bytes | None], request: "_Request", size: int) -> None:
        try:
            reply = await call
            request.release()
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

    async def _wait_for_a_reply(self) -> None:
        self._answered.clear()
        await self._answered.wait()

    async def _send(self, text: bytes) -> None:
        await self.socket.send_frame(text, WSMsgType.TEXT)

    async def _ping_before_error(self) -> None:
        """Send a ping just before a write's error, to tell the client's retries from writes that were already sent.

        A write that arrives before the pong was sent before the client saw the error, so it must fail too.
        """
        self._pings += 1
        if self._pong_timeout:
            self._pong_timeout.cancel()
        self._pong_timeout = asyncio.get_running_loop().call_later(_PONG_SECONDS, self._dispatcher.failed_writes.clear)
        await self.socket.ping(b"%d" % self._pings)


class _Request:
    """Delays the subscriptions that a request starts, so that no notification is sent before its reply."""

    __slots__ = ("_connection", "answered", "release")

    def __init__(self, connection: Connection, release: Callable[[], None]) -> None:
        self.release = release
        self._connection = connection
        self.answered: asyncio.Event | None = None

    def start(self, key: str, feed: Feed, stop: Callable[[], object] | None = None) -> None:
        self.answered = self.answered or asyncio.Event()
        self._connection.start_feed(key, feed, stop, self.answered)

    def stop(self, key: str) -> None:
        self._connection.stop_feed(key)
