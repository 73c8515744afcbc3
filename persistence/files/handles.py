"""The log files that are kept open between appends."""

import os
import threading
from contextlib import suppress

from persistence.files.disk import Disk


class Handles:
    """A handle is out of the pool while it is in use, so nothing can close it. It must be given back, or dropped."""

    def __init__(self, disk: Disk, most: int) -> None:
        self._disk, self._most = disk, most
        self._idle: dict[str, int] = {}  # by the log's name, least recently used first
        self._in_use: set[int] = set()
        self._lock = threading.Lock()

    def take(self, name: str, end: int) -> int | None:
        """The log's handle, if it has one and the file still ends at `end`."""
        with self._lock:
            fd = self._idle.pop(name, None)
        if fd is None:
            return None
        if _still_ends_at(fd, end):
            return self.add(fd)
        self.drop(fd)
        return None

    def add(self, fd: int) -> int:
        """Count a handle as being in use."""
        self._in_use.add(fd)
        return fd

    def give_back(self, name: str, fd: int) -> None:
        with self._lock:
            self._in_use.discard(fd)
            self._idle[name] = fd
            oldest = next(iter(self._idle)) if len(self._idle) + len(self._in_use) > self._most else None
        if oldest:
            self.close(oldest)

    def drop(self, fd: int) -> None:
        self._in_use.discard(fd)
        with suppress(OSError):  # All that was acknowledged through it is already synced.
            self._disk.close(fd)

    def close(self, name: str) -> None:
        with self._lock:
            fd = self._idle.pop(name, None)
        if fd is not None:
            self.drop(fd)

    def close_all(self) -> None:
        for name in list(self._idle):
            self.close(name)


def _still_ends_at(fd: int, end: int) -> bool:
    """False once another program has removed, replaced or resized the file, as a write to it could then be lost."""
    try:
        status = os.fstat(fd)
    except OSError:
        return False
    return status.st_nlink > 0 and status.st_size == end
