"""The log files of a data folder, and the order of writes and syncs that keeps them whole. Everything here blocks."""

import logging
import os
import secrets
import threading
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from itertools import chain
from pathlib import Path
from zlib import crc32

from persistence.disk import Disk
from persistence.errors import Conflict, Damaged
from persistence.frames import make_frame
from persistence.log import Found, Position, Stamp
from persistence.names import id_of
from persistence.reader import LogReader, stamp_of
from persistence.schema.events import encode_lines
from persistence.schema.header import Header
from persistence.syncs import Syncs

SUFFIX = ".jsonl.zstd"
UNPUBLISHED = ".unpublished"

logger = logging.getLogger(__name__)


def _still_ends_at(fd: int, end: int) -> bool:
    """False once another program has removed, replaced or resized the file: a write to it could then be lost."""
    try:
        status = os.fstat(fd)
    except OSError:
        return False
    return status.st_nlink > 0 and status.st_size == end


class Folder:
    def __init__(self, data: Path, disk: Disk | None = None, max_handles: int = 128) -> None:
        self.sessions = data / "sessions"
        self.aside = data / "aside"
        self.disk = disk or Disk()
        self.syncs = Syncs(self.disk)
        self.copies: dict[str, list[Path]] = {}  # second copies met by `scan`, by the name of their session
        self._abandoned: dict[str, Stamp | None] = {}  # logs that a failed `create` could not remove
        self._max_handles = max_handles
        self._idle_handles: dict[str, int] = {}  # least recently used first
        self._lock = threading.Lock()

    def path(self, name: str) -> Path:
        return self.sessions / (name + SUFFIX)

    def stamp(self, name: str) -> Stamp | None:
        try:
            return stamp_of(os.stat(f"{self.sessions}{os.sep}{name}{SUFFIX}"))
        except OSError:
            return None

    def scan(self, known: Mapping[str, Stamp]) -> list[Found]:
        if not self.sessions.is_dir():
            self.disk.make_folder(self.sessions)
        # An earlier process may have died between publishing a log and syncing its name.
        self.syncs.owe(self.sessions.parent, self.sessions)
        with suppress(OSError):  # A folder that cannot be written to can still be read.
            self.syncs.pay()
        with os.scandir(self.sessions) as entries:
            files = list(entries)
        return [found for file in files if (found := self._examine(file, known))]

    def create(self, name: str, header: Header, commits: Iterable[bytes]) -> Position:
        path = self.path(name)
        self.secure(name)
        abandoned = self._abandoned.pop(name, None)
        if os.path.lexists(path) and not (abandoned and abandoned == self.stamp(name)):
            raise Conflict(f"the file {path.name} is in the way: it is not the log of session {header.id!r}")
        try:
            return self.write_log(path, header, commits)
        except OSError:
            try:
                self.disk.remove(path)
            except OSError:
                self._abandoned[name] = self.stamp(name)
            raise

    def write_log(self, path: Path, header: Header, commits: Iterable[bytes]) -> Position:
        """Put a whole log at `path`, in place of whatever is there."""
        offset, lines, crc = 0, 0, 0

        def frames() -> Iterator[bytes]:
            nonlocal offset, lines, crc
            for text in chain([encode_lines([header])], filter(None, commits)):
                frame = make_frame(text)
                offset, lines, crc = offset + len(frame), lines + text.count(b"\n"), crc32(frame, crc)
                yield frame

        self.publish(path, frames())
        return Position(offset, lines - 2, crc)

    def append(self, name: str, end: Position, lines: bytes, last_seq: int) -> Position:
        frame = make_frame(lines)
        self.secure(name)
        with self._handle(name, end.offset) as fd:
            try:
                self._write(fd, frame)
                self.disk.sync(fd)
            except OSError:
                # If this fails too, the handle is dropped and the next append finds the excess.
                try:
                    self.disk.truncate(fd, end.offset)
                    self.disk.sync(fd)
                except OSError:
                    self.syncs.owe(self.path(name))
                raise
        return Position(end.offset + len(frame), last_seq, crc32(frame, end.crc))

    def settle(self, name: str) -> None:
        """Sync what a killed process may have written and not synced, before anyone is told of it."""
        with suppress(OSError):  # A log that cannot be written to can still be read.
            self.syncs.file(self.path(name))

    def secure(self, name: str) -> None:
        """Make up for failed syncs of a log or of its name. Nothing may be acknowledged on top of them."""
        if self.syncs.owed:
            self.syncs.pay(self.sessions.parent, self.sessions, self.path(name))

    def publish(self, path: Path, pieces: Iterable[bytes]) -> None:
        """Make a file appear whole and durable, or not at all."""
        draft = path.with_name(secrets.token_hex(8) + UNPUBLISHED)
        try:
            fd = self.disk.create(draft)
            try:
                for piece in pieces:
                    self._write(fd, piece)
                self.disk.sync(fd)
            finally:
                self.disk.close(fd)
            self.disk.rename(draft, path)
        except BaseException:
            with suppress(OSError):
                self.disk.remove(draft)
            raise
        self.syncs.folder(path.parent)

    def set_aside(self, name: str, start: int, label: str) -> Path:
        """Keep a copy of a log's bytes from `start` on."""
        self.make_folder(self.aside)
        copy = self.aside / f"{name}.{secrets.token_hex(4)}.{label}"
        with LogReader(self.path(name)) as log:
            self.publish(copy, log.frames.raw(start, log.stamp.size))
        return copy

    def set_copies_aside(self, name: str) -> None:
        """Or the next start would take a second copy for the session's only log, and list it again."""
        for copy in filter(os.path.lexists, self.copies.get(name, ())):
            self.make_folder(self.aside)
            self.disk.rename(copy, self.aside / f"{name}.{secrets.token_hex(4)}.copy")
            self.syncs.folder(self.aside)

    def make_folder(self, path: Path) -> None:
        self.disk.make_folder(path)
        self.syncs.folder(path.parent)

    def release(self, name: str) -> None:
        with self._lock:
            fd = self._idle_handles.pop(name, None)
        if fd is not None:
            with suppress(OSError):  # All that was written through it is already synced.
                self.disk.close(fd)

    def release_all(self) -> None:
        for name in list(self._idle_handles):
            self.release(name)

    @contextmanager
    def _handle(self, name: str, end: int) -> Iterator[int]:
        """A handle on a log that ends at `end`. It is out of the pool while in use, so nothing can close it."""
        with self._lock:
            fd = self._idle_handles.pop(name, None)
        if fd is not None and not _still_ends_at(fd, end):
            self.disk.close(fd)
            fd = None
        if fd is None:
            fd = self._open_at(name, end)
        try:
            yield fd
        except BaseException:
            with suppress(OSError):
                self.disk.close(fd)
            raise
        with self._lock:
            self._idle_handles[name] = fd
            oldest = next(iter(self._idle_handles)) if len(self._idle_handles) > self._max_handles else None
        if oldest:
            self.release(oldest)

    def _open_at(self, name: str, end: int) -> int:
        fd = self.disk.open(self.path(name))
        try:
            size = os.fstat(fd).st_size
            if size < end:
                raise Damaged(f"the log was cut from {end} to {size} bytes by another program")
            if size > end:
                copy = self.set_aside(name, end, "torn")
                self.disk.truncate(fd, end)
                self.disk.sync(fd)
                logger.warning("Moved %d unacknowledged bytes from the end of %s to %s", size - end, name, copy)
        except BaseException:
            self.disk.close(fd)
            raise
        return fd

    def _write(self, fd: int, data: bytes) -> None:
        done = self.disk.write(fd, data)
        while done < len(data):
            done += self.disk.write(fd, memoryview(data)[done:])

    def _examine(self, file: os.DirEntry[str], known: Mapping[str, Stamp]) -> Found | None:
        name = file.name.removesuffix(SUFFIX)
        if name.endswith(UNPUBLISHED):
            with suppress(OSError):
                self.disk.remove(Path(file.path))
            return None
        found = Found(name, Stamp(0, 0, 0, 0))
        try:
            if name == file.name or not file.is_file():
                logger.warning("Passing over %r in the sessions folder: it is not a log", file.name)
                return None
            found.stamp = stamp_of(os.stat(file.path))  # On Windows the entry's own stat has no inode.
            if known.get(name) == found.stamp:
                found.unchanged = True
                return found
            with LogReader(file.path) as log:
                found.header = log.header()[0]
        except (Damaged, OSError) as error:
            found.fault = str(error)
        if found.header:
            return found if found.header.name == name else self._adopt(found, found.header)
        if id_of(name) is None:
            logger.warning("Passing over %r in the sessions folder: %s", file.name, found.fault)
            return None
        return found

    def _adopt(self, found: Found, header: Header) -> Found | None:
        """A log under another name is a second copy, unless it is the only one: that must not be hidden."""
        name = header.name
        try:
            if os.path.lexists(self.path(name)) and not self.path(name).samefile(self.path(found.name)):
                logger.warning("Passing over %r: it is a second copy of session %r", found.name + SUFFIX, header.id)
                self.copies.setdefault(name, []).append(self.path(found.name))
                return None
            self.disk.rename(self.path(found.name), self.path(name))
            self.syncs.folder(self.sessions)
        except OSError as error:
            logger.warning("Passing over %r: it cannot be given its proper name: %s", found.name + SUFFIX, error)
            return None
        logger.warning("Renamed %r to %r, the name of the session in it", found.name + SUFFIX, name + SUFFIX)
        return Found(name, self.stamp(name) or found.stamp, header=header)
