"""The threads in which a data folder's blocking calls run."""

import errno
from collections.abc import Callable
from typing import Any, TypeVar

from persistence.errors import Gone, StorageError
from persistence.files.folder import Folder
from persistence.threads import Threads

T = TypeVar("T")

# Syncs of different logs overlap, and the file system joins them into one journal commit.
_WRITE_THREADS = 16
_READ_THREADS = 4


class Pools:
    """`write`, `read` and `upkeep` each run a call in a thread, and report its OSError as StorageError."""

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._writers, self._readers = Threads(_WRITE_THREADS, "log-write"), Threads(_READ_THREADS, "log-read")
        self._upkeep = Threads(_READ_THREADS, "log-upkeep")  # Long jobs must not keep a thread from the writers.

    async def write(self, work: Callable[..., T], *args: Any) -> T:
        return await self._run(self._writers, work, *args)

    async def read(self, work: Callable[..., T], *args: Any) -> T:
        return await self._run(self._readers, work, *args)

    async def upkeep(self, work: Callable[..., T], *args: Any) -> T:
        return await self._run(self._upkeep, work, *args)

    def close(self) -> None:
        for pool in (self._writers, self._readers, self._upkeep):
            pool.close()
        self.folder.close_handles()

    async def _run(self, pool: Threads, work: Callable[..., T], *args: Any) -> T:
        try:
            return await pool.run(work, *args)
        except OSError as error:
            if pool is self._readers and error.errno == errno.ENOENT:
                raise Gone("the session's log is no longer there") from error
            if error.errno in (errno.EMFILE, errno.ENFILE):
                self.folder.close_handles()
            action = "read" if pool is self._readers else "written"
            raise StorageError(f"the log could not be {action}: {error.strerror or error}") from error
