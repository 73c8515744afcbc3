"""The files of a data folder, and the order of writes and syncs that keeps them whole. Everything here blocks."""

import logging
import os
import secrets
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NoReturn
from zlib import crc32

from persistence.errors import Conflict, Damaged
from persistence.files.disk import Disk
from persistence.files.handles import Handles
from persistence.files.inventory import Inventory
from persistence.files.reader import LogReader, stamp_of
from persistence.files.sharing import when_free
from persistence.files.staged import StagedFile
from persistence.files.syncs import Syncs
from persistence.frames import FRAME_BYTES, make_frame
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
        self._handles = Handles(self.disk, max_handles)
        self.close_handle, self.close_handles = self._handles.close, self._handles.close_all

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
        self.retry_syncs(name)
        if (fd := self._handles.take(name, end.offset)) is None:
            fd = self._handles.add(self._open_at(name, end.offset))
        return self._write_frame(fd, name, end, lines, last_seq)()

    def begin_append(self, name: str, end: Position, lines: bytes, last_seq: int) -> Callable[[], Position]:
        """Do as much of `append` as is quick, and return a function that does the rest."""
        if len(lines) > FRAME_BYTES or self.syncs.pending or (fd := self._handles.take(name, end.offset)) is None:
            return partial(self.append, name, end, lines, last_seq)
        return self._write_frame(fd, name, end, lines, last_seq)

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

    def _write_frame(self, fd: int, name: str, end: Position, lines: bytes, last_seq: int) -> Callable[[], Position]:
        """Returns the step that has to wait for the disk, which syncs the frame or else takes it back."""
        try:
            self.disk.write_all(fd, frame := make_frame(lines))
        except BaseException as error:
            return partial(self._take_back, fd, name, end, error)
        new_end = Position(end.offset + len(frame), last_seq, crc32(frame, end.crc))
        return partial(self._sync_frame, fd, name, end, new_end)

    def _sync_frame(self, fd: int, name: str, end: Position, new_end: Position) -> Position:
        try:
            self.disk.sync(fd)
        except BaseException as error:
            self._take_back(fd, name, end, error)
        self._handles.give_back(name, fd)
        return new_end

    def _take_back(self, fd: int, name: str, end: Position, error: BaseException) -> NoReturn:
        try:
            if isinstance(error, OSError):
                self.disk.truncate(fd, end.offset)
                self.disk.sync(fd)
        except OSError:  # The handle is dropped, so the next append finds the excess and sets it aside.
            self.syncs.mark_pending(self.path(name))
        finally:
            self._handles.drop(fd)
        raise error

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
