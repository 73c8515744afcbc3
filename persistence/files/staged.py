"""Writing a file under a temporary name, so that it can appear whole or not at all. Everything here blocks."""

import secrets
import threading
from contextlib import suppress
from pathlib import Path
from zlib import crc32

from persistence.files.disk import Disk

UNPUBLISHED = ".unpublished"


class StagedFile:
    def __init__(self, disk: Disk, folder: Path) -> None:
        self.path = folder / (secrets.token_hex(8) + UNPUBLISHED)
        self.size = self.crc = 0
        self._disk = disk
        self._fd: int | None = disk.create(self.path)
        # A write whose caller was cancelled may still be running in another thread when the file is discarded.
        self._lock = threading.Lock()

    def write(self, data: bytes) -> None:
        with self._lock:
            assert self._fd is not None
            self._disk.write_all(self._fd, data)
            self.size, self.crc = self.size + len(data), crc32(data, self.crc)

    def sync(self) -> None:
        with self._lock:
            assert self._fd is not None
            self._disk.sync(self._fd)

    def finish(self) -> None:
        """Make the contents durable, so that the file is ready to be renamed."""
        self.sync()
        with self._lock:
            self._close()

    def discard(self) -> None:
        """Does nothing once the file has been renamed. What cannot be removed now is removed at the next start."""
        with self._lock, suppress(OSError):
            self._close()
            if self.path.exists():
                self._disk.remove(self.path)

    def _close(self) -> None:
        fd, self._fd = self._fd, None
        if fd is not None:
            self._disk.close(fd)
