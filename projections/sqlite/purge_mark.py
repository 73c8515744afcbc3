"""A file that is there while a purge is under way. Found at a start, it means that the cache may hold purged text."""

import asyncio
import errno
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from pathlib import Path

from persistence.errors import StorageError
from persistence.files.folder import Folder


class PurgeMark:
    def __init__(self, data: Path) -> None:
        self.path = data / "purging"
        self._purges = 0

    @asynccontextmanager
    async def held(self) -> AsyncIterator[None]:
        """If the purge fails, the mark stays until another one succeeds or the gateway starts again."""
        self._purges += 1
        try:
            await asyncio.to_thread(self._write)
            yield
        finally:
            self._purges -= 1
        if not self._purges:
            self.clear()

    def clear(self) -> None:
        with suppress(OSError):
            self.path.unlink()

    def _write(self) -> None:
        try:
            Folder(self.path.parent).write_file(self.path, [])
        except OSError as error:
            if error.errno not in (errno.ENOSPC, errno.EDQUOT):  # A purge is how a full disk gets room again.
                raise StorageError(f"the purge could not begin: {error.strerror}") from None
