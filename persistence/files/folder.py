"""The files of a data folder, and the order of writes and syncs that keeps them whole. Everything here blocks."""

import logging
import os
import secrets
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from zlib import crc32

from persistence.errors import Conflict, Damaged
from persistence.files.disk import Disk
from persistence.files.inventory import Inventory
from persistence.files.reader import LogReader, stamp_of
from persistence.files.sharing import when_free
from persistence.files.staged import StagedFile
from persistence.files.syncs import Syncs
from persistence.frames import make_frame
from persistence.layout import SUFFIX, aside_path
from persistence.names import Loggable, scope_of_name
from persistence.schema.header import Header
from persistence.store import Position, Stamp

logger = logging.getLogger(__name__)


class Folder:
    def __init__(self, data: Path, disk: Disk | None = None, max_handles: int = 128) -> None:
        self.data, self.sessions, self.aside = data, data / "sessions", data / "aside"
        self.disk = disk or Disk()
        self.syncs = Syncs(self.disk)
        # The other files that may hold a session's text, by its name. A purge finds them here without a search.
        self.side_files: dict[str, set[Path]] = {}
        self.inventory = Inventory()
        self._abandoned: dict[str, Stamp | None] = {}  # logs that a failed `create` could not remove
        self._undiscarded: set[Path] = set()  # staged files that could not be removed
        self._max_handles = max_handles
        self._idle_handles: dict[str, int] = {}  # least recently used first
        self._lock = threading.Lock()

    def path(self, name: str) -> Path:
        return self.sessions / (name + SUFFIX)

    def stamp(self, name: str) -> Stamp | None:
        try:
            # Making a Path would cost more than the stat does.
            return stamp_of(os.stat(f"{self.sessions}{os.sep}{name}{SUFFIX}"))
        except OSError:
            return None

    def create(self, name: str, header: Header, lines: bytes) -> Position:
        """Write a new log, with a first commit if there are any lines."""
        with self.new_log(name):
            staged = self.write_file(self.path(name), map(make_frame, filter(None, [header.line(), lines])))
        return Position(staged.size, lines.count(b"\n") - 1, staged.crc)

    @contextmanager
    def new_log(self, name: str) -> Iterator[None]:
        """Around putting a log under a free name. If that fails, the name is left free for another attempt."""
        path = self.path(name)
        self.retry_syncs(name)
        abandoned = self._abandoned.pop(name, None)
        if os.path.lexists(path) and not (abandoned and abandoned == self.stamp(name)):
            raise Conflict(f"the file {path.name} is in the way: it is not the log of this session")
        try:
            yield
        except OSError:
            try:
                when_free(self.disk.remove, path)
            except OSError:
                self._abandoned[name] = self.stamp(name)
            raise

    def append(self, name: str, end: Position, lines: bytes, last_seq: int) -> Position:
        frame = make_frame(lines)
        self.retry_syncs(name)
        with self._handle(name, end.offset) as fd:
            try:
                self.disk.write_all(fd, frame)
                self.disk.sync(fd)
            except OSError:
                try:
                    self.disk.truncate(fd, end.offset)
                    self.disk.sync(fd)
                except OSError:  # The handle is dropped, so the next append finds the excess and sets it aside.
                    self.syncs.mark_pending(self.path(name))
                raise
        return Position(end.offset + len(frame), last_seq, crc32(frame, end.crc))

    def sync_before_reading(self, path: Path) -> None:
        """A killed process may have written a commit without syncing it. Nobody may see it until it is durable."""
        with suppress(OSError):  # A log that cannot be written to can still be read.
            self.syncs.sync(path)

    def retry_syncs(self, name: str) -> None:
        """Repeat the failed syncs of a log or of its name, because no write may be acknowledged on top of them."""
        if self.syncs.pending:
            self.syncs.retry(self.data, self.sessions, self.path(name))

    def write_file(self, path: Path, pieces: Iterable[bytes]) -> StagedFile:
        """Make a file appear whole and durable, or not at all."""
        staged = StagedFile(self.disk, path.parent)
        try:
            for piece in pieces:
                staged.write(piece)
            staged.finish()
            self.rename(staged.path, path)
        except BaseException:
            self.discard(staged)
            raise
        return staged

    def discard(self, staged: StagedFile) -> None:
        staged.discard()
        if os.path.lexists(staged.path):
            self._undiscarded.add(staged.path)

    def retry_discards(self) -> None:
        """The next start would remove these files, which is too late for a redaction."""
        for path in list(self._undiscarded):
            when_free(self.disk.remove, path)
            self._undiscarded.discard(path)

    def rename(self, old: Path, new: Path) -> None:
        when_free(self.disk.rename, old, new)
        self.syncs.sync(new.parent)

    def remove(self, paths: Iterable[Path]) -> None:
        """Remove many files durably, with one sync of each folder that they were in."""
        folders = set()
        try:
            for path in paths:
                when_free(self.disk.remove, path)
                folders.add(path.parent)
        finally:
            self.syncs.mark_pending(*folders)
        for folder in folders:
            self.syncs.retry(folder)

    def make_folder(self, path: Path) -> None:
        self.disk.make_folder(path)
        self.syncs.sync(path.parent)

    def set_aside(self, name: str, start: int, kind: str) -> Path:
        """Keep a copy of a log's bytes from `start` on."""
        copy = self.aside_path(name, kind)
        with LogReader(self.path(name)) as log:
            self.write_file(copy, log.frames.raw(start, log.stamp.size))
        return copy

    def aside_path(self, name: str, kind: str) -> Path:
        self.make_folder(self.aside)
        self.add_side_file(name, path := self.data / aside_path(name, secrets.randbits(32), kind))
        return path

    def add_side_file(self, name: str, path: Path) -> None:
        self.side_files.setdefault(name, set()).add(path)
        self.inventory.add_side_name(name)

    def side_files_of(self, name: str) -> set[Path]:
        """Those that are still there. The file name of a second copy may since have passed to another session's log."""
        paths = filter(os.path.lexists, list(self.side_files.get(name, ())))
        return {path for path in paths if path.parent != self.sessions or _name_in_header(path) == name}

    def close_handle(self, name: str) -> None:
        with self._lock:
            fd = self._idle_handles.pop(name, None)
        if fd is not None:
            with suppress(OSError):  # All that was written through it is already synced.
                self.disk.close(fd)

    def close_handles(self) -> None:
        for name in list(self._idle_handles):
            self.close_handle(name)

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
            self.close_handle(oldest)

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
                logger.warning(
                    "Moved %d unacknowledged bytes from the end of %s to %s", size - end, Loggable(name), copy
                )
        except BaseException:
            self.disk.close(fd)
            raise
        return fd


def files_in(folder: Path) -> list[os.DirEntry[str]]:
    """A folder that has not been made yet counts as empty."""
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        return list(files)
    return []


def bytes_in(folder: Path, scope: str) -> int:
    """The size of the files whose names have this scope."""
    total = 0
    for file in files_in(folder):
        with suppress(FileNotFoundError):
            total += file.stat().st_size if scope_of_name(file.name) == scope else 0
    return total


def _name_in_header(path: Path) -> str | None:
    with suppress(Damaged), LogReader(path) as log:
        return log.header()[0].name
    return None


def _still_ends_at(fd: int, end: int) -> bool:
    """False once another program has removed, replaced or resized the file, as a write to it could then be lost."""
    try:
        status = os.fstat(fd)
    except OSError:
        return False
    return status.st_nlink > 0 and status.st_size == end
