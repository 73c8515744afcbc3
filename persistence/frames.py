"""Zstandard frames: making them, finding where they end, and telling a torn tail from damage."""

import threading
from collections.abc import Iterator
from typing import BinaryIO

import zstandard

MAGIC = b"\x28\xb5\x2f\xfd"
SLICE = 256 * 1024
_CHECKSUM_FLAG = 0x04
_CHECKSUM_SIZE = 4


class BadFrame(Exception):
    """`reached` is the offset just past the bytes that showed the fault."""

    def __init__(self, cause: str, reached: int) -> None:
        super().__init__(cause)
        self.reached = reached


class _Codecs(threading.local):
    """Contexts are costly to make and unsafe to share between threads."""

    def __init__(self) -> None:
        self.compress = zstandard.ZstdCompressor(write_checksum=True).compress
        self.decompress = zstandard.ZstdDecompressor().decompress


_codecs = _Codecs()


def make_frame(text: bytes) -> bytes:
    return _codecs.compress(text)


class Frames:
    """The frames within the first `size` bytes of a file."""

    def __init__(self, file: BinaryIO, size: int) -> None:
        self._file = file
        self.size = size

    def end_of(self, start: int) -> int:
        """Walk the frame's block headers to its end. The library reads a frame that was cut short without complaint."""
        head = self._read(start, min(start + 18, self.size))
        if head[:4] != MAGIC:
            matching = next((at for at, byte in enumerate(head[:4]) if byte != MAGIC[at]), len(head))
            raise BadFrame("no frame starts here", start + matching + 1)
        if len(head) < 5 or not head[4] & _CHECKSUM_FLAG:
            raise BadFrame("the frame has no checksum", start + 5)
        at = start + zstandard.frame_header_size(head)
        while at + 3 <= self.size:
            block = int.from_bytes(self._read(at, at + 3), "little")
            last, kind, length = block & 1, block >> 1 & 3, block >> 3
            if block == 0 or kind == 3:
                raise BadFrame("the frame has an invalid block", at + 3)
            at += 3 + (1 if kind == 1 else length)
            if last:
                if at + _CHECKSUM_SIZE <= self.size:
                    return at + _CHECKSUM_SIZE
                break
        raise BadFrame("the frame is unfinished", self.size + 1)

    def whole(self, start: int, end: int) -> tuple[bytes, bytes] | None:
        """The frame's bytes and its text, or None if it is too large to hold at once."""
        if end - start > SLICE:
            return None
        frame = self._read(start, end)
        try:
            # Fails if the frame holds more than it declares, so the declared size bounds the memory used.
            return (frame, _codecs.decompress(frame)) if 0 < zstandard.frame_content_size(frame) <= SLICE else None
        except zstandard.ZstdError as error:
            raise BadFrame(str(error), end) from None

    def text(self, start: int, end: int) -> Iterator[bytes]:
        """The frame's text in slices. Its checksum is only known to hold once the last has been taken."""
        try:
            yield from _decompressed(self.raw(start, end))
        except zstandard.ZstdError as error:
            raise BadFrame(str(error), end) from None

    def raw(self, start: int, end: int) -> Iterator[bytes]:
        for at in range(start, end, SLICE):
            yield self._read(at, min(at + SLICE, end))

    def next_good(self, after: int) -> int | None:
        """Where the next sound frame starts. The magic number is not valid UTF-8, so no stored text can pose as one."""
        for base in range(after, self.size, SLICE):
            window = self._read(base, min(base + SLICE + len(MAGIC) - 1, self.size))
            at = -1
            while (at := window.find(MAGIC, at + 1)) >= 0:
                try:
                    for _ in self.text(base + at, self.end_of(base + at)):
                        pass
                except BadFrame:
                    continue
                return base + at
        return None

    def is_torn(self, start: int, fault: BadFrame) -> bool:
        """Whether the bad frame at `start` is what an interrupted write leaves, and so was never acknowledged."""
        zeros = self._zeros_start(start)
        if fault.reached <= zeros or self.next_good(start + 1) is not None:
            return False
        if fault.reached <= self.size and fault.reached - zeros < _CHECKSUM_SIZE:
            return self._checksum_begins_right(start, zeros)
        return True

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
        for end in range(self.size, start, -SLICE):
            base = max(start, end - SLICE)
            if kept := len(self._read(base, end).rstrip(b"\0")):
                return base + kept
        return start

    def _read(self, start: int, end: int) -> bytes:
        self._file.seek(start)
        return self._file.read(end - start)


class _Source:
    """Pieces of a frame, as the file that the library wants."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self._pieces = pieces

    def read(self, size: int) -> bytes:
        return next(self._pieces, b"")


def _decompressed(pieces: Iterator[bytes]) -> Iterator[bytes]:
    # A context of its own: the caller may resume this generator on another thread.
    yield from zstandard.ZstdDecompressor().read_to_iter(_Source(pieces), write_size=SLICE)  # type: ignore[arg-type]
