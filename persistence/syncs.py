"""Syncs that are remembered when they fail. Everything here blocks."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from persistence.disk import Disk


class Syncs:
    """After a failed sync, readers see what a power cut would undo. The sync is owed until one succeeds."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self.owed: set[Path] = set()
        self._lock = threading.RLock()

    def folder(self, path: Path) -> None:
        with self._owing_on_failure(path):
            self._disk.sync_folder(path)

    def file(self, path: Path) -> None:
        with self._owing_on_failure(path):
            fd = self._disk.open(path)
            try:
                self._disk.sync(fd)
            finally:
                self._disk.close(fd)

    def owe(self, *paths: Path) -> None:
        with self._lock:
            self.owed.update(paths)

    def pay(self, *paths: Path) -> None:
        """Sync those of the paths that are owed; with none given, all that are."""
        with self._lock:
            for path in sorted(self.owed.intersection(paths or self.owed)):
                with suppress(FileNotFoundError):
                    (self.folder if path.is_dir() else self.file)(path)
                self.owed.discard(path)

    @contextmanager
    def _owing_on_failure(self, path: Path) -> Iterator[None]:
        try:
            yield
        except OSError:
            self.owe(path)
            raise
