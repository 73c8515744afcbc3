"""Every operation that changes what is on disk, in one place, so that tests can fail or record each."""

import errno
import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_WRITING = os.O_WRONLY | os.O_APPEND | getattr(os, "O_BINARY", 0)
# File systems differ in how they say that they have no such operation.
_UNSUPPORTED = errno.ENOTSUP, errno.EOPNOTSUPP, errno.EINVAL, errno.ENOTTY

RENAMING = threading.Lock()  # Whoever holds this can list several folders without a file slipping between them.

if sys.platform == "darwin":
    import fcntl


class Disk:
    def create(self, path: Path) -> int:
        return os.open(path, _WRITING | os.O_CREAT | os.O_EXCL, 0o600)

    def open(self, path: Path) -> int:
        return os.open(path, _WRITING)

    def write(self, fd: int, data: bytes | memoryview) -> int:
        return os.write(fd, data)

    def write_all(self, fd: int, data: bytes) -> None:
        done = self.write(fd, data)
        while done < len(data):
            done += self.write(fd, memoryview(data)[done:])

    def sync(self, fd: int) -> None:
        if sys.platform == "darwin":
            with _if_supported():  # On macOS, fsync leaves the data in the drive's own cache.
                fcntl.fcntl(fd, fcntl.F_FULLFSYNC)
                return
            os.fsync(fd)  # A network share may have nothing stronger.
        elif sys.platform == "linux":
            os.fdatasync(fd)
        else:
            os.fsync(fd)

    def truncate(self, fd: int, size: int) -> None:
        os.ftruncate(fd, size)

    def close(self, fd: int) -> None:
        os.close(fd)

    def rename(self, old: Path, new: Path) -> None:
        with RENAMING:
            os.replace(old, new)

    def remove(self, path: Path) -> None:
        path.unlink(missing_ok=True)

    def make_folder(self, path: Path) -> None:
        path.mkdir(mode=0o700, exist_ok=True)

    def sync_folder(self, path: Path) -> None:
        """Make the folder's entries durable. Windows cannot open a folder, and journals them itself."""
        if sys.platform != "win32":
            fd = os.open(path, os.O_RDONLY)
            try:
                with _if_supported():
                    os.fsync(fd)
            finally:
                os.close(fd)


@contextmanager
def _if_supported() -> Iterator[None]:
    """Any other error must be reported, because a second sync can succeed though the first one lost the data."""
    try:
        yield
    except OSError as error:
        if error.errno not in _UNSUPPORTED:
            raise
