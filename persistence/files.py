"""The file back end: a Folder, made awaitable."""

import errno
import threading
from collections.abc import AsyncGenerator, Callable, Generator, Iterable, Mapping, Sequence
from typing import Any, TypeVar

from persistence.errors import NotFound, StorageError, Unreadable
from persistence.folder import Folder
from persistence.log import START, Batch, Found, Position, Stamp
from persistence.reader import LogReader
from persistence.schema.header import Header
from persistence.threads import Threads

T = TypeVar("T")

# Syncs of different logs overlap, and the file system joins them into one journal commit.
_WRITE_THREADS = 16
_READ_THREADS = 4
# Parsing holds the GIL, so a reader hands over this much and lets the event loop run.
_BATCH_BYTES = 64 * 1024


class FileStore:
    """Implements LogStore. Cancelling a call does not stop the disk operation that it started."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._writers = Threads(_WRITE_THREADS, "log-write")
        self._readers = Threads(_READ_THREADS, "log-read")
        self._upkeep = Threads(_READ_THREADS, "log-upkeep")  # Long jobs must not take a writer's thread.

    def close(self) -> None:
        self._writers.close()
        self._readers.close()
        self._upkeep.close()
        self.folder.release_all()

    async def create(self, name: str, header: Header, commits: Iterable[bytes]) -> Position:
        return await self._run(self._writers, self.folder.create, name, header, commits)

    async def append(self, name: str, end: Position, lines: bytes, last_seq: int) -> Position:
        return await self._run(self._writers, self.folder.append, name, end, lines, last_seq)

    async def secure(self, name: str) -> None:
        if self.folder.syncs.owed:
            await self._run(self._writers, self.folder.secure, name)

    async def header(self, name: str) -> Header:
        return await self._read(name, lambda log: log.header()[0])

    async def continues(self, name: str, position: Position) -> bool:
        return await self._read(name, lambda log: log.continues(position))

    async def locate(self, names: Sequence[str]) -> Sequence[Stamp | None]:
        if len(names) == 1:  # One stat costs far less than the hop to a thread.
            return [self.folder.stamp(names[0])]
        return await self._run(self._readers, lambda: [self.folder.stamp(name) for name in names])

    async def read_from(
        self, name: str, seq: int, near: Position = START, size: int | None = None
    ) -> AsyncGenerator[Batch, None]:
        batches = self._batches(name, seq, near, size)
        busy = threading.Lock()  # A cancelled read may still be running in its thread when we come to close it.

        def step() -> Batch | None:
            with busy:
                return next(batches, None)

        try:
            while batch := await self._run(self._readers, step, reading=name):
                yield batch
        finally:
            with busy:
                batches.close()

    async def call(self, work: Callable[..., T], *args: Any) -> T:
        """Run blocking work on the folder's files in a thread, with I/O errors as StorageError."""
        return await self._run(self._upkeep, work, *args)

    def release(self, name: str) -> None:
        self.folder.release(name)

    def _batches(self, name: str, seq: int, near: Position, size: int | None) -> Generator[Batch, None, None]:
        """The log's frames, joined into batches that are worth a hop between threads."""
        joined = Batch([], None)
        with LogReader(self.folder.path(name), size) as log:
            if near.offset < log.frames.size:
                self.folder.settle(name)
            try:
                for batch in log.batches(near):
                    joined.events += [event for event in batch.events if event.seq >= seq]
                    joined.end = batch.end
                    joined.text_size += batch.text_size
                    if joined.end is None or joined.text_size >= _BATCH_BYTES:
                        yield joined
                        joined = Batch([], None)
            except Unreadable:
                if joined.end:
                    yield joined
                raise
        if joined.end:
            yield joined

    async def _read(self, name: str, look: Callable[[LogReader], T]) -> T:
        def read() -> T:
            with LogReader(self.folder.path(name)) as log:
                return look(log)

        return await self._run(self._readers, read, reading=name)

    async def _run(self, pool: Threads, work: Callable[..., T], *args: Any, reading: str = "") -> T:
        try:
            return await pool.run(work, *args)
        except OSError as error:
            if reading and error.errno == errno.ENOENT:
                raise NotFound(f"the log {self.folder.path(reading).name} is no longer there") from error
            if error.errno in (errno.EMFILE, errno.ENFILE):
                self.folder.release_all()
            action = "read" if reading else "written"
            raise StorageError(f"the log could not be {action}: {error.strerror or error}") from error

    async def list(self, known: Mapping[str, Stamp]) -> list[Found]:
        return await self._run(self._readers, self.folder.scan, known)
