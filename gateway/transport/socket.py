"""One WebSocket connection."""

import asyncio
import time
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from typing import cast

from aiohttp import WSCloseCode, WSMsgType, web

from gateway.caller import Caller
from gateway.core import Gateway
from gateway.fiber import Fiber
from gateway.rpc.admission import admit
from gateway.rpc.dispatch import Dispatcher, QueuedWrite, Reply
from gateway.rpc.requests import cost_of_small
from gateway.sessions.subscriptions import Feed
from gateway.transport.guards import SUBPROTOCOL
from gateway.transport.inbox import Inbox
from gateway.transport.outbox import Outbox
from gateway.transport.pings import Pings
from gateway.transport.protocol import HttpProtocol, abort
from persistence.schema.limits import MAX_REQUEST_BYTES
from persistence.spool import Spooled

# When a connection has this much unanswered or unread, we stop reading from it, which makes the client's sends wait.
_CALLS_AT_ONCE = 512
_UNREAD_BYTES = 64 * 2**20
_COST_WHEN_CROWDED = 64 * 1024
_CALL_COST = 2048  # for what it takes to answer it


class Connection:
    def __init__(self, gateway: Gateway, caller: Caller) -> None:
        self._caller, self._budget = caller, gateway.budget
        self._dispatcher = Dispatcher(gateway, caller)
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
        self._cost = 0  # of the small requests in progress
        self._large_calls = 0
        self._answered = asyncio.Event()
        self.unread_bytes = 0  # of replies that are waiting for the client
        self._all_read = asyncio.Event()
        self._paused = self._ended = False
        self.pings = Pings(self._dispatcher.failed_writes.clear, lambda: self._paused or self._inbox.size > 0)

    async def serve(self, request: web.Request) -> web.StreamResponse:
        if not self.socket.can_prepare(request):
            raise web.HTTPBadRequest(text="POST JSON-RPC to /rpc, or open a WebSocket here\n")
        protocol, transport = cast(HttpProtocol, request.protocol), request.transport
        if transport is None:
            raise web.HTTPBadRequest
        self._inbox = Inbox(transport, self._budget.spools, self._caller.scope)
        self._outbox = Outbox(self.socket, transport, protocol.writable, self._fiber)
        protocol.wrap_parser = self._inbox.attach
        await self.socket.prepare(request)
        async with self._fiber:
            self._fiber.effect(self._finish)
            if self._caller.expires is not None:
                self._fiber.spawn(self._expire(self._caller.expires, transport))
            async for message in self.socket:
                if message.type in (WSMsgType.TEXT, WSMsgType.BINARY):
                    self._start_small(message.data)
                elif message.type is WSMsgType.PING:
                    await self.socket.pong(message.data)
                elif message.data == self._inbox.large_marker:
                    await self._start_large()
                elif message.data == self._inbox.no_room_marker:
                    await self._end(transport, WSCloseCode.TRY_AGAIN_LATER, b"there is no room for a large request")
                    break
                else:
                    self.pings.on_pong(message.data)
                del message  # Otherwise an idle connection would keep its last request in memory.
                if self._is_full():
                    await self._pause()
        return self.socket

    async def close(self, code: int = WSCloseCode.GOING_AWAY, reason: bytes = b"the gateway is shutting down") -> None:
        """Give the calls in progress a moment to be answered, and then close the socket."""
        with suppress(TimeoutError):
            async with asyncio.timeout(2):
                while self._calls:
                    await self._wait_for_a_reply()
                if self.socket.prepared:
                    self._outbox.flush()
                await self.socket.close(code=code, message=reason)

    def start_feed(self, key: str, feed: Feed, stop: Callable[[], object] | None, ready: asyncio.Event) -> None:
        async def run() -> None:
            await ready.wait()
            with suppress(ConnectionError):
                await feed(self._outbox.send)

        self.stop_feed(key)
        task = self._feeds[key] = self._fiber.spawn(run())
        if stop:
            task.add_done_callback(lambda _: stop())

    def stop_feed(self, key: str) -> None:
        if task := self._feeds.pop(key, None):
            task.cancel()

    async def wait_until_all_read(self) -> None:
        while self.unread_bytes:
            self._all_read.clear()
            await self._all_read.wait()

    async def _expire(self, expires: float, transport: asyncio.Transport) -> None:
        """A client that gets this reason knows that its unanswered calls never began, and may send them again."""
        while not self._caller.has_expired():
            await asyncio.sleep(min(expires - time.time(), 60))  # The wall clock can jump, so check it each minute.
        for key in list(self._feeds):
            self.stop_feed(key)
        await self._end(transport, WSCloseCode.POLICY_VIOLATION, b"the token has expired")

    async def _end(self, transport: asyncio.Transport, code: int, reason: bytes) -> None:
        await self.close(code, reason)
        if not self.socket.closed or transport.get_write_buffer_size():  # A call is slow, or the client is not reading.
            abort(transport)

    async def _finish(self) -> None:
        """A write goes on though its client has left, so a large one keeps its slot until it is done."""
        self._ended = True
        self._inbox.close()
        self._feeds.clear()  # A cancelled task keeps its frames, and so a session's recent notifications.
        await asyncio.sleep(0)  # A call that was cancelled before it began would give nothing back.
        while self._large_calls:
            await self._wait_for_a_reply()

    def _count(self, exchange: "_Exchange", sign: int) -> None:
        self._cost += sign * exchange.cost
        self._large_calls += sign * bool(exchange.held)
        self._budget.count_small_request(self._caller.scope, sign * exchange.cost)

    def _is_full(self) -> bool:
        over_its_share = self._cost > _COST_WHEN_CROWDED and self._budget.is_crowded(self._caller.scope)
        return over_its_share or self._calls >= _CALLS_AT_ONCE

    async def _pause(self) -> None:
        self._paused = True
        while self._is_full():
            await self._wait_for_a_reply()
        self._paused = False
        self.pings.on_caught_up()

    def _start_small(self, body: bytes) -> None:
        if not self._caller.has_expired():
            exchange = _Exchange(self, cost=_CALL_COST + cost_of_small(body))
            self._start(self._dispatcher.dispatch(body, exchange), exchange)

    async def _start_large(self) -> None:
        """Nothing more is read meanwhile, so no later write overtakes this one."""

        async def load() -> bytes:
            self._inbox.pass_on_large()
            message = await self.socket.receive()
            if message.type not in (WSMsgType.TEXT, WSMsgType.BINARY):
                raise ConnectionResetError
            return cast(bytes, message.data)

        while self.unread_bytes > _UNREAD_BYTES:
            await self._wait_for_a_reply()
        with suppress(ConnectionResetError):
            async with AsyncExitStack() as held:
                request = await admit(self._budget, self._caller.scope, str(id(self)), self._inbox.size, load, held)
                if not self._caller.has_expired():
                    exchange = _Exchange(self, held=held.pop_all())
                    self._start(self._dispatcher.start(request, exchange), exchange)
        self._inbox.resume()
        self.pings.on_caught_up()

    def _start(self, call: Reply, exchange: "_Exchange") -> None:
        self._calls += 1
        self._count(exchange, 1)
        if isinstance(call, QueuedWrite) and not exchange.held:
            call.outcome.add_done_callback(partial(self._answer_write, call, exchange))
        else:
            self._fiber.spawn(self._answer(call, exchange))

    def _answer_write(self, write: QueuedWrite, exchange: "_Exchange", outcome: asyncio.Future[object]) -> None:
        """A small write needs a task only if it has to wait for its client."""
        if not self._ended and (outcome.cancelled() or (exchange.must_wait and not outcome.exception())):
            self._fiber.spawn(self._answer(write, exchange))
        else:
            self._count(exchange, -1)
            self._send(None if outcome.cancelled() else write.take(), exchange, gather=self._calls > 1)

    async def _answer(self, call: Reply, exchange: "_Exchange") -> None:
        reply = None
        try:
            reply = await call
        finally:
            self._count(exchange, -1)
            if exchange.held:
                await exchange.held.aclose()
                self._answered.set()
            self._send(reply, exchange)

    def _send(self, reply: Spooled | None, exchange: "_Exchange", *, gather: bool = False) -> None:
        try:
            is_unsent = exchange.write_failed or (reply and not self._outbox.send_now(reply, gather=gather))
        except ConnectionError:
            is_unsent = False
        if is_unsent and not self._ended:
            self.unread_bytes += len(reply or b"")
            self._fiber.spawn(self._send_later(reply or b"", exchange))
        else:
            self._end_call(exchange)

    async def _send_later(self, reply: Spooled, exchange: "_Exchange") -> None:
        try:
            with suppress(ConnectionError):
                await self._outbox.send(reply, self.pings.before_error if exchange.write_failed else None)
        finally:
            self.unread_bytes -= len(reply)
            if not self.unread_bytes:
                self._all_read.set()
            self._end_call(exchange)

    def _end_call(self, exchange: "_Exchange") -> None:
        self._calls -= 1
        self._answered.set()
        if exchange.answered:
            exchange.answered.set()

    async def _wait_for_a_reply(self) -> None:
        self._answered.clear()
        await self._answered.wait()


class _Exchange:
    """A request and its reply. The subscriptions that it starts are delayed, so that no notification comes first."""

    __slots__ = ("_connection", "answered", "cost", "held", "write_failed")

    def __init__(self, connection: Connection, *, cost: int = 0, held: AsyncExitStack | None = None) -> None:
        self._connection, self.cost, self.held = connection, cost, held
        self.answered: asyncio.Event | None = None
        self.write_failed = False

    @property
    def must_wait(self) -> bool:
        """A large request never waits for its client, because it holds a slot that others may need."""
        return self._connection.unread_bytes > 0 and not self.held

    async def wait_for_client(self) -> None:
        await self._connection.wait_until_all_read()

    def note_failed_write(self) -> None:
        if not self.write_failed:
            self.write_failed = True
            self._connection.pings.note_failure()

    def start(self, key: str, feed: Feed, stop: Callable[[], object] | None = None) -> None:
        self.answered = self.answered or asyncio.Event()
        self._connection.start_feed(key, feed, stop, self.answered)

    def stop(self, key: str) -> None:
        self._connection.stop_feed(key)
