"""Keeps a WebSocket's large messages out of memory until they are whole and it is their turn.

aiohttp would gather each message in memory, for as long as its client cares to take. So this stands in front of its
parser. It reads only the headers of frames (RFC 6455, section 5.2), and leaves checking and unmasking to aiohttp.
"""

import asyncio
import secrets
from typing import Protocol, Self

from persistence.errors import Overloaded
from persistence.schema.limits import MAX_REQUEST_BYTES
from persistence.spool import SMALL_BYTES, Spool, Spools, pieces

_FINAL, _CONTROL, _PONG = 0x80, 0x08, 0x8A
_OVERSIZED_FRAME = b"\x82\x7f" + (MAX_REQUEST_BYTES + 1).to_bytes(8)


class Parser(Protocol):
    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        """The first of the results says that the connection must end."""

    def feed_eof(self) -> None: ...


class Inbox:
    """In place of a large message, the parser is given a pong that holds a marker, and then reading stops.

    So the connection meets the marker after all earlier messages, and calls `pass_on_large` and then `resume`.
    """

    def __init__(self, transport: asyncio.Transport, spools: Spools, scope: str) -> None:
        self.large_marker, self.no_room_marker = secrets.token_bytes(16), secrets.token_bytes(16)
        self.size = 0  # of the large message that is arriving or waiting
        self._transport, self._spools, self._scope = transport, spools, scope
        self._unparsed = b""
        self._frames: Spool | None = None  # of that message, as they came
        self._left = 0  # bytes of its present frame
        self._final = False
        self._held_pong = b""  # One that came between its fragments must not overtake it.
        self._paused = self._failed = False

    def attach(self, parser: Parser) -> Self:
        self._parser = parser
        return self

    def feed_data(self, data: bytes) -> tuple[bool, bytes]:
        data, at = self._unparsed + data, 0
        while at < len(data) and not (self._paused or self._failed):
            taken_to = self._spool_payload(data, at) if self._left else self._take_frames(data, at)
            if taken_to == at:
                break
            at = taken_to
        self._unparsed = b"" if self._failed else data[at:]
        if self._paused:  # aiohttp may have resumed reading, if it had paused for reasons of its own.
            self._transport.pause_reading()
        return self._failed, b""

    def feed_eof(self) -> None:
        self._parser.feed_eof()

    def pass_on_large(self) -> None:
        frames, self._frames = self._frames, None
        for piece in pieces(frames or b""):
            self._pass_on(piece)

    def resume(self) -> None:
        self._paused, self.size = False, 0
        if not self._transport.is_closing():
            self._transport.resume_reading()
        pong, self._held_pong = self._held_pong, b""
        self._unparsed = pong + self._unparsed
        self.feed_data(b"")

    def close(self) -> None:
        self._frames, self.size = None, 0

    def _take_frames(self, data: bytes, start: int) -> int:
        """Pass on the small frames that are whole, or else begin to spool a large one. Returns where that ended."""
        at = start
        while header := _header(data, at):
            first, payload_at, length = header
            if length > SMALL_BYTES or not (first & _CONTROL or (first & _FINAL and self._frames is None)):
                if at == start:
                    self._begin_frame(data[at:payload_at], length)
                    return payload_at
                break
            if payload_at + length > len(data):
                break
            if first == _PONG and self._frames is not None:
                if at == start:
                    self._held_pong = data[at : payload_at + length]
                    return payload_at + length
                break
            at = payload_at + length
        if at > start:
            self._pass_on(data[start:at])
        return at

    def _begin_frame(self, header: bytes, length: int) -> None:
        self._frames = self._frames or Spool(self._spools, self._scope)
        self.size += length
        # Headers count too, or there could be no end of empty frames.
        if self.size > MAX_REQUEST_BYTES or len(self._frames) > 2 * MAX_REQUEST_BYTES:
            self._pass_on(_OVERSIZED_FRAME)
        elif header[0] & _CONTROL:
            self._pass_on(header)  # It is too long, which the parser will say.
        else:
            self._left, self._final = length, bool(header[0] & _FINAL)
            self._spool(header)

    def _spool_payload(self, data: bytes, start: int) -> int:
        piece = data[start : start + self._left]
        self._left -= len(piece)
        self._spool(piece)
        return start + len(piece)

    def _spool(self, piece: bytes) -> None:
        assert self._frames is not None
        self._frames.write(piece)
        try:
            self._frames.check_room()
        except Overloaded:
            self._pause(self.no_room_marker)
        else:
            if self._final and not self._left:
                self._pause(self.large_marker)

    def _pause(self, marker: bytes) -> None:
        self._paused = True
        self._pass_on(bytes([_PONG, len(marker)]) + marker)

    def _pass_on(self, frames: bytes) -> None:
        self._failed = self._parser.feed_data(frames)[0]


def _header(data: bytes, at: int) -> tuple[int, int, int] | None:
    """A frame's first byte, and where its payload starts and how long that is. None if the header is not all there."""
    if at + 2 > len(data):
        return None
    second, end = data[at + 1], at + 2
    length = second & 0x7F
    if length >= 126:
        end += 2 if length == 126 else 8
        length = int.from_bytes(data[at + 2 : end])
    if second & 0x80:
        end += 4  # The mask.
    return (data[at], end, length) if end <= len(data) else None
