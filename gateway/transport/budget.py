"""One allowance, shared by all clients, for the bytes of large requests."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import cast

from aiohttp import web

from persistence.errors import Overloaded
from persistence.schema.limits import MAX_REQUEST_BYTES

_TOTAL_BYTES = 2 * MAX_REQUEST_BYTES
_SMALL_BYTES = 2**20  # A request up to this size never waits.
_WAIT_SECONDS = 2.0
_STALL_SECONDS = 10.0  # For each further _SMALL_BYTES of a request that holds a share.


class Budget:
    def __init__(self) -> None:
        self._free = _TOTAL_BYTES
        self._queue = asyncio.Lock()  # First come, first served, so that the largest cannot starve.
        self._freed = asyncio.Event()

    async def take(self, size: int) -> None:
        async with self._queue:
            while self._free < size:
                self._freed.clear()
                await self._freed.wait()
            self._free -= size

    def give_back(self, size: int) -> None:
        self._free += size
        self._freed.set()


class Upload:
    """The body of one POST. Its share is held until `close`."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._share = 0

    async def read(self, request: web.Request) -> bytes:
        size = request.content_length or MAX_REQUEST_BYTES
        if size > MAX_REQUEST_BYTES:
            raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, size)
        body = bytearray()
        await _read_more(request, body)
        if len(body) > _SMALL_BYTES:
            await self._take(MAX_REQUEST_BYTES if "Content-Encoding" in request.headers else size)
        while not request.content.at_eof():
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    await _read_more(request, body)
            except TimeoutError:
                raise web.HTTPRequestTimeout(text="the request's body is arriving too slowly\n") from None
        return bytes(body)

    def close(self) -> None:
        self._budget.give_back(self._share)

    async def _take(self, size: int) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_WAIT_SECONDS):
                await self._budget.take(size)
                self._share = size
                return
        raise Overloaded("too many large requests are in progress; nothing was written, so try again")


async def _read_more(request: web.Request, body: bytearray) -> None:
    enough = len(body) + _SMALL_BYTES
    while len(body) <= enough and (piece := await request.content.readany()):
        body += piece
    if len(body) > MAX_REQUEST_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, len(body))


class Meter(asyncio.Protocol):
    """Sits under a WebSocket, because aiohttp shows a message only once all of it is in memory.

    A message that grows large is read no further until it has a share. It cannot be refused: its id is not yet known.
    """

    def __init__(self, budget: Budget, transport: asyncio.Transport) -> None:
        self._writable = asyncio.Event()
        self._writable.set()
        self._kept = 0  # The shares of messages that are not yet answered.
        self._budget, self._transport = budget, transport
        self._inner = cast(asyncio.Protocol, transport.get_protocol())
        self._arrived = 0
        self._share = 0
        self._waiting: asyncio.Task[None] | None = None
        self._stall: asyncio.TimerHandle | None = None
        transport.set_protocol(self)

    def data_received(self, data: bytes) -> None:
        self._inner.data_received(data)
        self._arrived += len(data)
        if self._arrived <= _SMALL_BYTES:
            return
        if self._share:
            self._expect_more()
        else:
            self._transport.pause_reading()
            self._waiting = self._waiting or asyncio.create_task(self._take())

    def skip_control_frame(self, size: int) -> None:
        self._arrived = max(0, self._arrived - size - 6)  # With its header and mask.

    def end_message(self, size: int) -> Callable[[], None]:
        """Keep only as much of the share as the message needs. Returns what gives that back."""
        kept = min(size, self._share)
        self._kept += kept
        self._budget.give_back(self._share - kept)
        self._arrived = self._share = 0
        if self._stall:
            self._stall.cancel()
        if self._waiting:
            self._waiting.cancel()
            self._resume()

        def give_back() -> None:
            nonlocal kept
            self._budget.give_back(kept)
            self._kept -= kept
            kept = 0

        return give_back

    async def writable(self) -> None:
        """Wait until the client takes its replies. It may not keep a share from the others by never doing so."""
        while not self._writable.is_set():
            try:
                async with asyncio.timeout(_STALL_SECONDS):
                    await self._writable.wait()
            except TimeoutError:
                if self._kept:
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

    async def _take(self) -> None:
        await self._budget.take(MAX_REQUEST_BYTES)
        self._share = MAX_REQUEST_BYTES
        self._expect_more()
        self._resume()

    def _resume(self) -> None:
        self._waiting = None
        if not self._transport.is_closing():
            self._transport.resume_reading()

    def _expect_more(self) -> None:
        self._arrived = 0
        if self._stall:
            self._stall.cancel()
        self._stall = asyncio.get_running_loop().call_later(_STALL_SECONDS, self._transport.abort)
