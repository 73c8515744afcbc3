"""Bytes that wait for a client. They stay in memory while there is room, and go to a nameless file when there is not.

The files are read and written on the event loop. They are never synced, so that is a copy to or from the page cache,
and it means that no large reply is held in memory across an await, where any number of them could pile up.
"""

import asyncio
import tempfile
import time
from array import array
from collections import Counter
from collections.abc import Iterator
from io import FileIO
from pathlib import Path

from persistence.errors import Overloaded
from persistence.schema.events import encode

SMALL_BYTES = 64 * 1024  # Up to this size a message is plain bytes, and is not worth a spool.

_PIECE_BYTES = 128 * 1024
_MEMORY_BYTES = 32 * 2**20
_MEMORY_BYTES_EACH = 8 * 2**20
_MEMORY_BYTES_WITHOUT_DISK = 256 * 2**20
_OWNER_BYTES = 4 * 2**30
_REST_SECONDS_PER_BYTE = 0.005 / 2**20


class Spools:
    """Makes spools, and counts what they hold. With no folder, their files go in the system's temporary one."""

    def __init__(self, folder: Path | None) -> None:
        self.folder = folder
        self.in_memory = 0
        self.by_owner: Counter[str] = Counter()
        self.rest_until: dict[str, float] = {}

    def hold(self, scope: str, data: bytes) -> "Spooled":
        if len(data) <= SMALL_BYTES:
            return data
        (spool := Spool(self, scope)).write(data)
        return spool

    async def rest(self, scope: str) -> None:
        """One huge value cannot be encoded in steps, and stops the event loop. So its owner pauses before the next."""
        if scope in self.rest_until:
            await asyncio.sleep(self.rest_until[scope] - time.monotonic())
            if self.rest_until.get(scope, 0) <= time.monotonic():
                self.rest_until.pop(scope, None)


class Spool:
    """A sequence of bytes whose start is in a file and whose end is in memory. It is freed when it is dropped."""

    def __init__(self, spools: Spools, scope: str) -> None:
        self._spools, self._scope = spools, scope
        self._file: FileIO | None = None
        self._in_file = 0
        self._tail = bytearray()

    def __len__(self) -> int:
        return self._in_file + len(self._tail)

    def __del__(self) -> None:
        self._spools.in_memory -= len(self._tail)
        self._spools.by_owner[self._scope] -= len(self)
        if not self._spools.by_owner[self._scope]:
            del self._spools.by_owner[self._scope]
        if self._file:
            self._file.close()

    def write(self, data: bytes) -> None:
        """If the disk fails, the bytes stay in memory, so that sessions on a full disk can still be read."""
        spools, held = self._spools, len(self._tail) + len(data)
        spools.by_owner[self._scope] += len(data)
        has_room = not self._file and held <= _MEMORY_BYTES_EACH and spools.in_memory + len(data) <= _MEMORY_BYTES
        if has_room or held <= SMALL_BYTES or not self._move_to_file(data):
            self._tail += data
            spools.in_memory += len(data)
        if len(data) > _MEMORY_BYTES_EACH:
            spools.rest_until[self._scope] = time.monotonic() + len(data) * _REST_SECONDS_PER_BYTE

    @property
    def has_overflowed(self) -> bool:
        """Whether it holds more memory than it should, because its file could not be written."""
        return len(self._tail) > _MEMORY_BYTES_EACH

    def check_room(self) -> None:
        """Refuse to let a large spool grow while the owner's others hold their share. One alone may be of any size."""
        if len(self) > _MEMORY_BYTES_EACH and self._spools.by_owner[self._scope] - len(self) > _OWNER_BYTES:
            raise Overloaded(f"this user has over {_OWNER_BYTES >> 30} GiB of unread replies and unfinished requests")
        if len(self._tail) > SMALL_BYTES and self._spools.in_memory - len(self._tail) > _MEMORY_BYTES_WITHOUT_DISK:
            raise Overloaded("memory is short, and no temporary file can be written")

    def read(self, start: int, end: int) -> bytes:
        stored = b""
        if self._file and start < self._in_file:
            self._file.seek(start)
            stored = self._file.read(min(end, self._in_file) - start)
            if end <= self._in_file:
                return stored
        return stored + memoryview(self._tail)[max(start - self._in_file, 0) : max(end - self._in_file, 0)]

    def _move_to_file(self, more: bytes) -> bool:
        try:
            self._store(self._tail)
            self._spools.in_memory -= len(self._tail)
            self._tail = bytearray()
            self._store(more)
        except OSError:
            return False
        return True

    def _store(self, data: bytes | bytearray) -> None:
        self._file = self._file or tempfile.TemporaryFile(buffering=0, dir=self._spools.folder)  # noqa: SIM115
        self._file.seek(self._in_file)
        written = 0
        while written < len(data):
            written += self._file.write(memoryview(data)[written:])
        self._in_file += written


Spooled = bytes | Spool  # What is small stays plain bytes.


def pieces(spooled: Spooled, start: int = 0, end: int | None = None) -> Iterator[bytes]:
    end = len(spooled) if end is None else end
    for at in range(start, end, _PIECE_BYTES):
        until = min(at + _PIECE_BYTES, end)
        yield spooled.read(at, until) if isinstance(spooled, Spool) else spooled[at:until]


def whole(spooled: Spooled) -> bytes:
    return spooled.read(0, len(spooled)) if isinstance(spooled, Spool) else spooled


class SpooledList:
    """A JSON array in a spool. An item of None is left out, so it can keep a place that is filled in later."""

    def __init__(self, spools: Spools, scope: str, length: int = 0) -> None:
        self._spools, self._scope = spools, scope
        self.size = 0
        self.spool = Spool(spools, scope)  # The items in the order in which they came, each after a comma.
        self._starts, self._ends = array("q", [0] * length), array("q", [0] * length)
        self._apart: dict[int, Spool] = {}  # Items that would take too long to copy in one go.

    def __len__(self) -> int:
        return len(self._starts)

    def append(self, item: object) -> None:
        self._starts.append(0)
        self._ends.append(0)
        if item is not None:
            self[len(self._starts) - 1] = item

    def __setitem__(self, index: int, item: object) -> None:
        self.put_json(index, encode(item))

    def put_json(self, index: int, text: Spooled) -> None:
        if not text:
            return
        self.size += len(text)
        self._starts[index] = len(self.spool)
        if isinstance(text, Spool) and len(text) > _MEMORY_BYTES_EACH:
            self._apart[index], text = text, b""
        self.spool.write(b",")
        self.spool.write(whole(text))
        self._ends[index] = len(self.spool)

    async def between(self, before: bytes, after: bytes) -> Spooled:
        """The array's text, inside some other text."""
        joined, unbroken = Spool(self._spools, self._scope), 0
        joined.write(before + b"[")
        for number, piece in enumerate(self._pieces()):
            joined.write(piece if number else piece.removeprefix(b","))
            if (unbroken := unbroken + max(len(piece), 1024)) > 4 * _PIECE_BYTES:
                unbroken = 0
                await asyncio.sleep(0)
        joined.write(b"]" + after)
        return joined if len(joined) > SMALL_BYTES else whole(joined)

    def _pieces(self) -> Iterator[bytes]:
        """Items that lie side by side in the spool are read together."""
        run_start = run_end = 0
        for index, (start, end) in enumerate(zip(self._starts, self._ends, strict=True)):
            if start == end:
                continue
            if start != run_end or run_end - run_start > _PIECE_BYTES:
                yield from pieces(self.spool, run_start, run_end)
                run_start = start
            run_end = end
            if index in self._apart:
                yield from pieces(self.spool, run_start, run_end)
                yield from pieces(self._apart.pop(index))
                run_start = run_end
        yield from pieces(self.spool, run_start, run_end)
