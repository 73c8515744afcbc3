"""Limits the memory that large requests use: each must reserve its bytes from one budget that all clients share."""

import asyncio
from collections.abc import Callable
from typing import cast

from aiohttp import web

from persistence.errors import Overloaded
from persistence.schema.limits import MAX_REQUEST_BYTES

_TOTAL_BYTES = 2 * MAX_REQUEST_BYTES
_SMALL_BYTES = 2**20  # A request up to this size needs no reservation, so it never waits.
_WAIT_SECONDS = 2.0
_STALL_SECONDS = 10.0  # A client that holds a reservation has this long to send each further _SMALL_BYTES.


class Budget:
    def __init__(self) -> None:
        self._free = _TOTAL_BYTES
        self._queue = asyncio.Lock()  # Requests wait in order, so that small ones cannot starve a large one.
        self._freed = asyncio.Event()

    async def reserve(self, size: int) -> None:
        async with self._queue:
            while self._free < size:
                self._freed.clear()
                await self._freed.wait()
            self._free -= size

    def release(self, size: int) -> None:
        self._free += size
        self._freed.set()


class Upload:
    """The body of one POST. Its reservation lasts until `close`."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._reserved = 0

    async def read(self, request: web.Request) -> bytes:
        size = request.content_length or MAX_REQUEST_BYTES
        if size > MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, size)
        body = bytearray()
        await _read_more(request, body)
        if len(body) > _SMALL_BYTES:
            if "Content-Encoding" in request.headers:  # A compressed body may expand to any size up to the limit.
                size = MAX_REQUEST_BYTES
            try:
                async with asyncio.timeout(_WAIT_SECONDS):
                    await self._budget.reserve(size)
                    self._reserved = size
            except TimeoutError:
                raise Overloaded("too many large requests are in progress; nothing was written, so try again") from None
        while not request.content.at_eof():
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    await _read_more(request, body)
            except TimeoutError:
                raise web.HTTPRequestTimeout(text="the request's body is arriving too slowly\n") from None
        return bytes(body)

    def close(self) -> None:
        self._budget.release(self._reserved)


async def _read_more(request: web.Request, body: bytearray) -> None:
    enough = len(body) + _SMALL_BYTES
    while len(body) <= enough and (piece := await request.content.readany()):
        body += piece
    if len(body) > MAX_REQUEST_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, len(body))


class FlowControl(asyncio.Protocol):
    """Applies the budget to a WebSocket's raw bytes, because aiohttp hands over a message only when it is complete.

    Reading pauses until a large message has a reservation. We cannot send an error instead: its id is not yet known.
    """

    def __init__(self, budget: Budget, transport: asyncio.Transport) -> None:
        self._writable = asyncio.Event()
        self._writable.set()
        self._unanswered_bytes = 0  # The bytes that are reserved for complete messages that are not yet answered.
        self._budget, self._transport = budget, transport
        self._inner = cast(asyncio.Protocol, transport.get_protocol())
        self._received = 0
        self._reserved = 0
        self._reserving: asyncio.Task[None] | None = None
        self._stall_timer: asyncio.TimerHandle | None = None
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        self._received += len(data)
        if self._received <= _SMALL_BYTES:
            return
        if self._reserved:
            self._restart_stall_timer()
        else:
            self._transport.pause_reading()
            self._reserving = self._reserving or asyncio.create_task(self._reserve())

    def skip_control_frame(self, size: int) -> None:
        self._received = max(0, self._received - size - 6)  # The frame's header and mask take 6 bytes.

    def end_message(self, size: int) -> Callable[[], None]:
        """Shrink the reservation to the size of the finished message, and return a function that releases it."""
        held = min(size, self._reserved)
        self._unanswered_bytes += held
        self._budget.release(self._reserved - held)
        self._received = self._reserved = 0
        if self._stall_timer:
            self._stall_timer.cancel()
        if self._reserving:
            self._reserving.cancel()
            self._resume()

        def release() -> None:
            nonlocal held
            self._budget.release(held)
            self._unanswered_bytes -= held
            held = 0

        return release

    async def wait_until_writable(self) -> None:
        """Wait until the client reads its replies. Disconnect one that stalls while it holds a reservation."""
        while not self._writable.is_set():
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    await self._writable.wait()
            except TimeoutError:
                if self._unanswered_bytes:
                    self._transport.abort()

    def eof_received(self) -> bool | None:
        return self._inner.eof_received()

    def connection_lost(self, exc: Exception | None) -> None:
        self.end_message(0)
        self._writable.set()
        self._inner.connection_lost(exc)

    def pause_writing(self) -> None:
        self._writable.clear()
        self._inner.pause_writing()

    def resume_writing(self) -> None:
        self._writable.set()
        self._inner.resume_writing()

    async def _reserve(self) -> None:
        await self._budget.reserve(MAX_REQUEST_BYTES)
        self._reserved = MAX_REQUEST_BYTES
        self._restart_stall_timer()
        self._resume()

    def _resume(self) -> None:
        self._reserving = None
        if not self._transport.is_closing():
            self._transport.resume_reading()

    def _restart_stall_timer(self) -> None:
        self._received = 0
        if self._stall_timer:
            self._stall_timer.cancel()
        self._stall_timer = asyncio.get_running_loop().call_later(_STALL_SECONDS, self._transport.abort)
