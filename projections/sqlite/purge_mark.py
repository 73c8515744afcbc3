"""A file that is there while a purge is under way. Found at a start, it means that the cache may hold purged text."""

import asyncio
from contextlib import suppress
from pathlib import Path

from persistence.files.folder import Folder


class PurgeMark:
    def __init__(self, data: Path) -> None:
        self.path = data / "purging"
        self._unfinished = 0

    async def begin(self) -> None:
        self._unfinished += 1
        with suppress(OSError):  # A full disk must not prevent the purge that would free it.
            await asyncio.to_thread(Folder(self.path.parent).write_file, self.path, [])

    def end(self) -> None:
        """This is not called for a purge that failed, so the mark then stays for the next start."""
        self._unfinished -= 1
        if not self._unfinished:
            self.clear()

    def clear(self) -> None:
        with suppress(OSError):
            self.path.unlink()
