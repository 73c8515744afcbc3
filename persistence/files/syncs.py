"""Syncs that are remembered when they fail. Everything here blocks."""

import threading
from contextlib import suppress
from pathlib import Path

from persistence.files.disk import Disk


class Syncs:
    """After a failed sync, readers can see what a power cut would undo. The path stays pending until one succeeds."""

    def __init__(self, disk: Disk) -> None:
        self._disk = disk
        self.pending: set[Path] = set()
        self._lock = threading.RLock()

    def sync(self, path: Path) -> None:
        """Sync a file, or the names in a folder."""
        try:
            if path.is_dir():
                self._disk.sync_folder(path)
                return
            fd = self._disk.open(path)
            try:
                self._disk.sync(fd)
            finally:
                self._disk.close(fd)
        except OSError:
            self.mark_pending(path)
            raise

    def mark_pending(self, *paths: Path) -> None:
        with self._lock:
            self.pending.update(paths)

    def retry(self, *paths: Path) -> None:
        """Sync those of the paths that are pending. With no paths given, sync all that are."""
        with self._lock:
            for path in sorted(self.pending.intersection(paths or self.pending)):
                with suppress(FileNotFoundError):
                    self.sync(path)
                self.pending.discard(path)
