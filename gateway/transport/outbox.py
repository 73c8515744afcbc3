"""Sends a WebSocket's messages at the client's pace. A large one goes in fragments, which aiohttp cannot send."""

import asyncio
from collections.abc import Callable
from contextlib import suppress

from aiohttp import WSMsgType, web

from gateway.fiber import Fiber
from gateway.transport.protocol import abort
from persistence.spool import SMALL_BYTES, Spool, Spooled, pieces

_FINAL = 0x80
_WHOLE_TEXT = _FINAL | WSMsgType.TEXT


class Outbox:
    def __init__(
        self, socket: web.WebSocketResponse, transport: asyncio.Transport, writable: asyncio.Event, fiber: Fiber
    ) -> None:
        self._socket, self._transport, self._writable, self._fiber = socket, transport, writable, fiber
        self._turn = asyncio.Lock()
        self._unsent = 0
        self._gathered = bytearray()  # frames that will leave together, at the event loop's next turn

    def send_now(self, message: Spooled, *, gather: bool = False) -> bool:
        """False if the message would have to wait. `gather` says that more may follow at once."""
        if isinstance(message, Spool) or self._unsent or self._turn.locked() or not self._writable.is_set():
            return False
        self._write(_WHOLE_TEXT, message, gather=gather)
        return True

    def flush(self) -> None:
        frames, self._gathered = self._gathered, bytearray()
        if frames and not (self._socket.closed or self._transport.is_closing()):
            self._transport.write(frames)

    async def send(self, message: Spooled, ping: Callable[[], bytes] | None = None) -> None:
        """`ping` gives the text of a ping that must go directly before the message."""
        if ping or not self.send_now(message):
            self._unsent += 1
            try:
                await self._send_in_turn(message, ping)
            finally:
                self._unsent -= 1

    async def _send_in_turn(self, message: Spooled, ping: Callable[[], bytes] | None) -> None:
        await self._turn.acquire()
        try:
            await self._writable.wait()
            if ping:
                self._write(_FINAL | WSMsgType.PING, ping())
            if message and not isinstance(message, Spool):
                self._write(_WHOLE_TEXT, message)
        except BaseException:
            self._turn.release()
            raise
        if isinstance(message, Spool):
            # A message that was begun must be finished, even if its subscription ends meanwhile.
            await asyncio.shield(self._fiber.spawn(self._send_fragments(message)))
        else:
            self._turn.release()

    async def _send_fragments(self, message: Spool) -> None:
        kind, left = WSMsgType.TEXT, len(message)
        try:
            with suppress(ConnectionError):
                for piece in pieces(message):
                    left -= len(piece)
                    self._write(kind if left else _FINAL | kind, piece)
                    kind = WSMsgType.CONTINUATION
                    await asyncio.sleep(0)
                    await self._writable.wait()
        except OSError:
            abort(self._transport)  # The spool could not be read, and nothing can follow half a message.
            raise
        finally:
            self._turn.release()

    def _write(self, first_byte: int, payload: bytes, *, gather: bool = False) -> None:
        if self._socket.closed or self._transport.is_closing():
            raise ConnectionResetError
        if (size := len(payload)) < 126:
            header = bytes([first_byte, size])
        elif size < 2**16:
            header = bytes([first_byte, 126]) + size.to_bytes(2)
        else:
            header = bytes([first_byte, 127]) + size.to_bytes(8)
        if gather and len(self._gathered) < SMALL_BYTES:
            if not self._gathered:
                asyncio.get_running_loop().call_soon(self.flush)
            self._gathered += header + payload
        else:
            frames, self._gathered = b"".join((self._gathered, header, payload)), bytearray()
            self._transport.write(frames)
