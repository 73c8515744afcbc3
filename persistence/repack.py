"""Rewriting a log as fewer, larger frames. It blocks."""

from collections.abc import Iterator

import zstandard

from persistence.errors import Damaged
from persistence.folder import Folder
from persistence.frames import SLICE, BadFrame
from persistence.reader import LogReader

_LEVEL = 12
# A repacked log has to be indexed again, which is not worth a few bytes.
_WORTHWHILE = 0.95


class _NoGain(Exception):
    pass


def repack(folder: Folder, name: str, size: int) -> bool:
    """Replace the log's first `size` bytes, all of them sound, by the same lines in large frames. False if no smaller.

    Frames are joined and never split, so each still holds whole commits.
    """
    if (stamp := folder.stamp(name)) and stamp.size > size:
        folder.set_aside(name, size, "torn")
    try:
        folder.publish(folder.path(name), _repacked(folder, name, size))
    except _NoGain:
        return False
    except BadFrame as fault:
        raise Damaged(f"bad frame before byte {fault.reached}: {fault}") from None
    return True


def _repacked(folder: Folder, name: str, size: int) -> Iterator[bytes]:
    written = 0
    with LogReader(folder.path(name), size) as log:  # Closed before the rename, as Windows needs.
        for piece in _pieces(log):
            written += len(piece)
            yield piece
    if written > size * _WORTHWHILE:
        raise _NoGain


def _pieces(log: LogReader) -> Iterator[bytes]:
    compress = zstandard.ZstdCompressor(level=_LEVEL, write_checksum=True).compress
    frames, start = log.frames, log.header()[1].offset
    yield from frames.raw(0, start)
    held = bytearray()
    while start < frames.size:
        end = frames.end_of(start)
        whole = frames.whole(start, end)
        if held and (whole is None or len(held) + len(whole[1]) >= SLICE):
            yield compress(held)
            held.clear()
        if whole is None:
            yield from frames.raw(start, end)
        else:
            held += whole[1].removesuffix(b"\n") + b"\n"
        start = end
    if held:
        yield compress(held)
