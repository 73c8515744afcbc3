"""Deleted logs, and removing every file of a session for good. Everything here blocks."""

import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from persistence.errors import Conflict
from persistence.folder import SUFFIX, UNPUBLISHED, Folder
from persistence.names import scope_in

_LABEL = ".json"


class Trashed(NamedTuple):
    deleted_at: int
    name: str

    @property
    def scope(self) -> str:
        return scope_in(self.name)

    @property
    def stem(self) -> str:
        return f"{self.name}.{self.deleted_at}"  # A name never holds a dot.


class Trash:
    """One id may be in the trash several times. Beside each log is a label: how the list last showed it."""

    def __init__(self, folder: Folder) -> None:
        self._folder, self._disk = folder, folder.disk
        self.path = folder.sessions.with_name("trash")

    def items(self, name: str | None = None) -> list[Trashed]:
        """Most recently deleted first."""
        stems = (file.removesuffix(SUFFIX).partition(".") for file in _files(self.path) if file.endswith(SUFFIX))
        found = (Trashed(int(time), of) for of, _, time in stems if time.isdecimal() and name in (None, of))
        return sorted(found, reverse=True)

    def log(self, item: Trashed) -> Path:
        return self.path / (item.stem + SUFFIX)

    def label(self, item: Trashed) -> bytes:
        with suppress(OSError):
            return (self.path / (item.stem + _LABEL)).read_bytes()
        return b""

    def put(self, name: str, now: int, label: bytes) -> None:
        # Later than any earlier deletion of this id, even if the clock has stepped back.
        item = Trashed(max([now, *(earlier.deleted_at + 1 for earlier in self.items(name))]), name)
        self._folder.make_folder(self.path)
        self._folder.set_copies_aside(name)
        with suppress(OSError):  # A full disk must not prevent deleting.
            self._folder.publish(self.path / (item.stem + _LABEL), [label])
        self._move(self._folder.path(name), self.log(item))

    def take_back(self, item: Trashed) -> None:
        path = self._folder.path(item.name)
        if os.path.lexists(path):
            raise Conflict(f"the file {path.name} is in the way")
        self._move(self.log(item), path)
        with suppress(OSError):
            self._disk.remove(self.path / (item.stem + _LABEL))

    def purge(self, name: str, *, keep_present: bool = False) -> None:
        """Remove a session's logs and all bytes that were set aside from them.

        With `keep_present`, what belongs to a session that now has this id stays.
        """
        last_deleted = max((item.deleted_at for item in self.items(name)), default=0)
        doomed = [self.path / file for file in _files(self.path) if file.startswith(f"{name}.")]
        for path in (self._folder.aside / file for file in _files(self._folder.aside) if file.startswith(f"{name}.")):
            if not keep_present or path.stat().st_mtime_ns // 10**6 <= last_deleted:
                doomed.append(path)
        if not keep_present:
            doomed += [*self._folder.copies.get(name, ()), self._folder.path(name)]
        # Logs go last: as long as one is there, a purge that was cut short can be asked for again.
        doomed.sort(key=lambda path: path.name.endswith(SUFFIX))
        for path in filter(os.path.lexists, doomed):
            self._disk.remove(path)
            self._folder.syncs.folder(path.parent)

    def sweep(self) -> None:
        """Remove files that a crash left half-made. Only safe before any session is written."""
        for folder in (self.path, self._folder.aside):
            for file in _files(folder):
                if file.endswith(UNPUBLISHED):
                    with suppress(OSError):
                        self._disk.remove(folder / file)

    def _move(self, old: Path, new: Path) -> None:
        self._disk.rename(old, new)
        try:
            self._folder.syncs.folder(new.parent)
            self._folder.syncs.folder(old.parent)
        except OSError:
            with suppress(OSError):
                self._disk.rename(new, old)
            self._folder.syncs.owe(new.parent, old.parent)
            raise


def _files(folder: Path) -> list[str]:
    try:
        return os.listdir(folder)
    except FileNotFoundError:
        return []
