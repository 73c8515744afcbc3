"""Windows refuses to rename, replace or remove a file that is open. Everything here blocks.

A reader can last as long as a slow download, so there it holds the file only during each read. Whoever moves the file
waits for a moment when nobody has it, which also outlasts a virus scanner.
"""

import errno
import io
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO

_OPEN_FILES_ARE_STUCK = sys.platform == "win32"
_IN_USE = 5, 32  # Windows's "access denied", which it gives for an open target, and "sharing violation"
_WAIT_SECONDS = 5
_BUFFER_BYTES = 64 * 1024


def open_to_read(path: Path | str) -> BinaryIO:
    return io.BufferedReader(_BrieflyOpen(path), _BUFFER_BYTES) if _OPEN_FILES_ARE_STUCK else open(path, "rb")


def when_free(change: Callable[..., None], *paths: Path) -> None:
    """Rename or remove a file, trying again for a few seconds while it is in use."""
    deadline = time.monotonic() + _WAIT_SECONDS
    while True:
        try:
            return change(*paths)
        except PermissionError as error:
            if getattr(error, "winerror", None) not in _IN_USE or time.monotonic() > deadline:
                raise
        time.sleep(0.005)


class _BrieflyOpen(io.RawIOBase):
    """A file that is closed after each read. Once it has been moved or replaced, reading raises FileNotFoundError."""

    def __init__(self, path: Path | str) -> None:
        self._path, self._offset = path, 0
        self._file: io.FileIO | None = None
        self._status = os.fstat(self.fileno())

    def fileno(self) -> int:
        self._file = self._file or io.FileIO(self._path)
        return self._file.fileno()

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._offset = offset + (0, self._offset, self._status.st_size)[whence]
        return self._offset

    def readinto(self, buffer: Any) -> int:
        file, self._file = self._file or io.FileIO(self._path), None
        with file:
            if not os.path.samestat(os.fstat(file.fileno()), self._status):
                raise FileNotFoundError(errno.ENOENT, "the file was replaced while it was being read")
            file.seek(self._offset)
            count = file.readinto(buffer) or 0
        self._offset += count
        return count

    def close(self) -> None:
        if self._file:
            self._file.close()
        super().close()
