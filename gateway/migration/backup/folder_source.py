"""A data folder as the source of a backup. It is only read, and takes no lock, so a gateway may be serving it."""

import os
import stat
from collections.abc import AsyncGenerator, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from gateway.data_folder import CannotServe
from gateway.migration.backup.source import (
    ENDING_BYTES,
    CannotRead,
    Item,
    Listed,
    Moved,
    Source,
    is_attachment,
    name_in,
)
from persistence.errors import Damaged
from persistence.files.folder import files_in
from persistence.files.reader import LogReader
from persistence.files.redactions import marks_in
from persistence.files.staged import UNPUBLISHED
from persistence.schema.header import Header
from persistence.store import START, Position

SESSION_FOLDERS = "sessions", "trash", "aside"
_FEWEST_LOOKS, _MOST_LOOKS = 2, 20


class FolderSource(Source):
    def __init__(self, data: Path) -> None:
        if not (data / "sessions").is_dir():
            raise CannotServe(f"{data} is not a data folder: it has no sessions folder")
        self._data = data.resolve()
        self.place = f"the folder {os.fsencode(self._data).decode(errors='replace')}"

    async def receipts(self) -> set[str]:
        return {file.name for file in files_in(self._data / "imported")}

    async def unfinished_redactions(self) -> set[str]:
        return marks_in(self._data)

    async def list(self) -> Listed:
        """A log that moves between two folders can be missed in both, so they are looked at until they keep still."""
        listed, paths = Listed([], set()), paths_in(self._data, *SESSION_FOLDERS)
        self._add(paths, listed)
        for look in range(1, _MOST_LOOKS + 1):
            before = self._last_move()
            listed.moving.update(map(name_in, paths ^ paths_in(self._data, *SESSION_FOLDERS)))
            if look >= _FEWEST_LOOKS and self._last_move() == before:
                break
        # An attachment is stored before the commit that names it, so it must be looked for after the logs' sizes are.
        self._add(paths_in(self._data, "blobs"), listed)
        return listed

    def _add(self, paths: set[str], listed: Listed) -> None:
        for path in paths:
            try:
                status = os.stat(file := f"{self._data}/{path}")
            except FileNotFoundError:
                if not os.path.islink(file):
                    listed.moving.add(name_in(path))
                continue
            if stat.S_ISREG(status.st_mode):
                version = path[-64:] if is_attachment(path) else _version_of(status)
                listed.items.append(
                    _File(path, version, status.st_size, status.st_mtime_ns, file=file, inode=status.st_ino)
                )

    def _last_move(self) -> int | None:
        with suppress(FileNotFoundError):
            return os.stat(self._data / "trash").st_mtime_ns
        return None


@dataclass(kw_only=True)
class _File(Item):
    file: str
    inode: int

    async def read(self, after: Position = START) -> AsyncGenerator[bytes, None]:
        with self._opened() as reader:
            for piece in reader.frames.raw(after.offset, reader.frames.size):
                yield piece

    async def header(self) -> Header | None:
        with self._opened() as reader, suppress(Damaged):
            return reader.header()[0]
        return None

    async def ending_at(self, end: Position) -> bytes:
        with self._opened() as reader:
            return b"".join(reader.frames.raw(end.offset - ENDING_BYTES, end.offset))

    def has_changed(self) -> bool:
        with suppress(OSError):
            return _version_of(os.stat(self.file)) != self.version
        return True

    @contextmanager
    def _opened(self) -> Iterator[LogReader]:
        try:
            with LogReader(self.file, self.size) as reader:
                if reader.stamp.inode != self.inode:
                    raise Moved
                yield reader
        except FileNotFoundError:
            raise Moved from None
        except OSError as error:
            raise CannotRead(f"it could not be read: {error.strerror}") from None


def _version_of(status: os.stat_result) -> str:
    return f"{status.st_ino}:{status.st_size}:{status.st_mtime_ns}"


def paths_in(data: Path, *folders: str) -> set[str]:
    """The files in some folders of a data folder, without unfinished ones and those that a file browser leaves."""
    return {
        f"{folder}/{file.name}"
        for folder in folders
        for file in files_in(data / folder)
        if not (file.name.startswith(".") or file.name.endswith(UNPUBLISHED) or file.is_dir())
    }
