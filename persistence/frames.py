"""Zstandard frames: making them, finding where they end, and telling a torn tail from damage."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from itertools import product
from typing import BinaryIO

import zstandard

MAGIC = b"\x28\xb5\x2f\xfd"
FRAME_BYTES = 64 * 1024  # A new frame holds at most this much text, or one commit, because damage can cost all of it.
PIECE_BYTES = 256 * 1024  # Up to this much is handled in one piece.
_CHECKSUM_FLAG = 0x04
_CHECKSUM_SIZE = 4
_DESCRIPTOR_AT = 4
_LONGEST_HEADER = 18
_HEADER_SIZES = (
    6,
    7,
    8,
    9,
    10,
)  # Ours vary with the length of the text, and the byte that says which may be the bad one.
_BARE_HEADER = MAGIC + b"\x00\x68"  # It declares no checksum, no size, and a window of 8 MiB.
_UNCHECKED_STEP, _MOST_UNCHECKED = 4096, 80 * 2**20
# A wrong block length sends the walk into other data, where it fails within a step or two.
_SUSPECT_BLOCKS = 3


class BadFrame(Exception):
    """`reached` is the offset just past the bytes that showed the fault."""

    def __init__(self, cause: str, reached: int) -> None:
        super().__init__(cause)
        self.reached = reached


class _Codecs(threading.local):
    """Zstandard contexts are costly to make and unsafe to share between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(write_checksum=True).compress
        self.compact = zstandard.ZstdCompressor(level=12, write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def make_frame(text: bytes, *, compact: bool = False) -> bytes:
    """A `compact` frame is smaller, and takes several times as long to make."""
    return _codecs.compact(text) if compact else _codecs.compress(text)


def decompress_unchecked(frame: bytes) -> bytes:
    """As much text as a bad frame gives when its checksum and its header are ignored. Any of the text may be wrong."""

    def attempt(header_size: int) -> bytes:
        reader, pieces = zstandard.ZstdDecompressor().stream_reader(_BARE_HEADER + frame[header_size:]), list[bytes]()
        with suppress(zstandard.ZstdError):
            # A read that meets a fault gives nothing, so each takes little.
            while len(pieces) < _MOST_UNCHECKED // _UNCHECKED_STEP and (piece := reader.read1(_UNCHECKED_STEP)):
                pieces.append(piece)
        return b"".join(pieces)

    return max(map(attempt, _HEADER_SIZES), key=lambda text: text.count(b'"'))


class Frames:
    """The frames within the first `size` bytes of a file."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self.size = size

    def end_of(self, start: int) -> int:
        """Walk the frame's block headers to its end. The library reads a frame that was cut short without complaint."""
        return self._walk(self._first_block(start))

    def _first_block(self, start: int) -> int:
        head = self._read(start, min(start + _LONGEST_HEADER, self.size))
        if head[:4] != MAGIC:
            matching = next((at for at, byte in enumerate(head[:4]) if byte != MAGIC[at]), len(head))
            raise BadFrame("no frame starts here", start + matching + 1)
        if len(head) < 5 or not head[4] & _CHECKSUM_FLAG:
            raise BadFrame("the frame has no checksum", start + 5)
        return start + zstandard.frame_header_size(head)

    def _walk(self, at: int, seen: deque[int] | None = None) -> int:
        while at + 3 <= self.size:
            if seen is not None:
                seen.append(at)
            block = int.from_bytes(self._read(at, at + 3), "little")
            last, kind, length = block & 1, block >> 1 & 3, block >> 3
            if block == 0 or kind == 3 or length > zstandard.BLOCKSIZE_MAX:
                raise BadFrame("the frame has an invalid block", at + 3)
            at += 3 + (1 if kind == 1 else length)
            if last:
                if at + _CHECKSUM_SIZE <= self.size:
                    return at + _CHECKSUM_SIZE
                break
        raise BadFrame("the frame is unfinished", self.size + 1)

    def declared_size(self, start: int) -> int:
        """How much text the frames from `start` on say that they hold. One that does not say counts as a full piece."""
        total = 0
        with suppress(BadFrame, zstandard.ZstdError):
            while start < self.size:
                size = zstandard.frame_content_size(self._read(start, min(start + _LONGEST_HEADER, self.size)))
                total, start = total + (size if size >= 0 else PIECE_BYTES), self.end_of(start)
        return total

    def whole(self, start: int, end: int) -> tuple[bytes, bytes] | None:
        """The frame's bytes and its text, or None if it is too large to hold at once."""
        if end - start > PIECE_BYTES:
            return None
        frame = self._read(start, end)
        try:
            # This fails if the frame holds more than it declares, so the declared size bounds the memory used.
            return (
                (frame, _codecs.decompress(frame)) if 0 < zstandard.frame_content_size(frame) <= PIECE_BYTES else None
            )
        except zstandard.ZstdError as error:
            raise BadFrame(str(error), end) from None

    def text(self, start: int, end: int) -> Iterator[bytes]:
        """The frame's text in slices. Its checksum is only known to hold once the last has been taken."""
        try:
            yield from _decompressed(self.raw(start, end))
        except zstandard.ZstdError as error:
            raise BadFrame(str(error), end) from None

    def raw(self, start: int, end: int) -> Iterator[bytes]:
        for at in range(start, end, PIECE_BYTES):
            yield self._read(at, min(at + PIECE_BYTES, end))

    def next_start(self, after: int) -> int:
        """Where the next frame starts, or else the size. The magic number is not UTF-8, so no text can pose as one."""
        for base in range(after, self.size, PIECE_BYTES):
            if (at := self._read(base, min(base + PIECE_BYTES + len(MAGIC) - 1, self.size)).find(MAGIC)) >= 0:
                return base + at
        return self.size

    def _has_sound_frame_after(self, start: int) -> bool:
        while (start := self.next_start(start + 1)) < self.size:
            with suppress(BadFrame):
                deque(self.text(start, self.end_of(start)), maxlen=0)
                return True
        return False

    def is_torn(self, start: int, fault: BadFrame) -> bool:
        """Whether the bad frame at `start` is what an interrupted write leaves, and so was never acknowledged."""
        zeros = self._zeros_start(start)
        if fault.reached <= zeros or self._has_sound_frame_after(start):
            return False
        if fault.reached <= self.size and fault.reached - zeros < _CHECKSUM_SIZE:
            return self._checksum_begins_right(start, zeros)
        return fault.reached <= self.size or not self._whole_but_for_a_byte(start)

    def _whole_but_for_a_byte(self, start: int) -> bool:
        # One wrong byte in a length makes a finished frame look unfinished. Its checksum tells the two apart.
        blocks: deque[int] = deque(maxlen=_SUSPECT_BLOCKS)
        with suppress(BadFrame):
            self._walk(self._first_block(start), blocks)
        suspects = [(start + _DESCRIPTOR_AT, None), *((block + at, block) for block in blocks for at in range(3))]
        for (at, block), value in product(suspects, range(256)):
            patched = _Patched(self._file, self.size, at, value)
            with suppress(BadFrame):
                if patched._walk(block or patched._first_block(start)) == self.size:
                    deque(patched.text(start, self.size), maxlen=0)
                    return True
        return False

    def _checksum_begins_right(self, start: int, zeros: int) -> bool:
        # One sound checksum in 256 ends in a zero. Damage to such a frame must not pass for a torn write.
        try:
            checksum_at = self.end_of(start) - _CHECKSUM_SIZE
        except BadFrame:
            return True
        head = bytearray(self._read(start, start + 5))
        head[4] &= ~_CHECKSUM_FLAG
        unchecked = (piece for part in ([bytes(head)], self.raw(start + 5, checksum_at)) for piece in part)
        packer = zstandard.ZstdCompressor(level=1, write_checksum=True).compressobj()
        try:
            for text in _decompressed(unchecked):
                packer.compress(text)
        except zstandard.ZstdError:
            return False
        return packer.flush()[-_CHECKSUM_SIZE:].startswith(self._read(checksum_at, zeros))

    def _zeros_start(self, start: int) -> int:
        for end in range(self.size, start, -PIECE_BYTES):
            base = max(start, end - PIECE_BYTES)
            if kept := len(self._read(base, end).rstrip(b"\0")):
                return base + kept
        return start

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)


class _Patched(Frames):
    """The frames as they would be with another value for one byte."""

    def __init__(self, file: BinaryIO, size: int, at: int, value: int) -> None:
        super().__init__(file, size)
        self._at, self._value = at, value

    def _read(self, start: int, end: int) -> bytes:
        data, at = super()._read(start, end), self._at - start
        return data[:at] + bytes([self._value]) + data[at + 1 :] if 0 <= at < len(data) else data


class _Source:
    """Pieces of a frame, as the file that the library wants."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces

    def read(self, size: int) -> bytes:
        piece = next(self._pieces, b"")
        assert len(piece) <= size  # The library's C code may trust this, and overrun its buffer.
        return piece


def _decompressed(pieces: Iterator[bytes]) -> Iterator[bytes]:
    # This needs a context of its own, because the caller may resume the generator on another thread.
    reader = zstandard.ZstdDecompressor().stream_reader(_Source(pieces), read_size=PIECE_BYTES)  # type: ignore[arg-type]
    while text := reader.read(PIECE_BYTES):
        yield text
