"""Changing the files of a backup. After any step, or a power cut during one, a gateway can open it."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path
from zlib import crc32

from gateway.migration.backup.copies import Copy, begins_with, examine
from gateway.migration.backup.source import Item, Moved, is_log, name_in
from persistence.errors import Damaged, StorageError
from persistence.files.folder import Folder
from persistence.files.reader import LogReader
from persistence.files.sharing import when_free
from persistence.files.staged import StagedFile
from persistence.store import Position


class Mirror:
    def __init__(self, folder: Folder, copies: dict[str, Copy]) -> None:
        self._folder, self._disk, self._data = folder, folder.disk, folder.data
        self.copies = copies
        self.bytes_copied = 0

    def is_current(self, item: Item) -> bool:
        copy = self.copies.get(item.path)
        return bool(copy and copy.version == item.version and (not copy.rival or copy.rival in self.copies))

    async def update(self, item: Item, others: list[str]) -> None:
        """`others` are the paths of outdated logs with the item's name, one of which it may have moved from."""
        earlier = await self._earlier_copy(item, others) if is_log(item.path) else None
        if not (self.is_current(item) or (earlier and await self._extend(item, earlier))):
            await self._copy_whole(item, earlier)

    def remove(self, path: str) -> None:
        when_free(self._disk.remove, self._data / path)
        self._folder.syncs.mark_pending((self._data / path).parent)
        del self.copies[path]

    def sync(self) -> None:
        """Make the files' names durable. Their contents are already."""
        self._folder.syncs.retry()

    async def _earlier_copy(self, item: Item, others: list[str]) -> Copy | None:
        """The backup's copy of the same log, which is first moved to the item's path if need be."""
        paths = [path for path in (item.path, *others) if path in self.copies]
        # A log whose header has decayed could be any of them.
        if paths and (header := await item.header()):
            paths = [path for path in paths if self.copies[path].identity == header.identity]
        if not paths:
            return None
        if paths[0] != item.path:
            self._rename(self._data / paths[0], item.path, self.copies.pop(paths[0]))
        return self.copies[item.path]

    async def _extend(self, item: Item, earlier: Copy) -> bool:
        """Add only the log's new frames. False if it has changed in any other way, or if those are not sound."""
        if not earlier.ending or item.size < earlier.size or (item.size == earlier.size and earlier.version):
            return False
        if await item.ending_at(earlier.end) != earlier.ending:
            return False
        file, size = self._data / item.path, earlier.size
        fd = self._disk.open(file)
        try:
            async with aclosing(item.read(earlier.end)) as pieces:
                async for piece in pieces:
                    self._disk.write_all(fd, piece)
                    self.bytes_copied += len(piece)
            copy = await self._examine(file, item, earlier)
            if not copy.problem:
                size, copy.version, self.copies[item.path] = copy.size, item.version, copy
        finally:
            self._disk.close(fd)
            await asyncio.to_thread(self._cut, file, size)
            self.copies[item.path].stamp(file)
        return not copy.problem

    async def _copy_whole(self, item: Item, earlier: Copy | None) -> None:
        async with self._staged(item) as file:
            copy = await self._examine(file, item)
            if is_log(item.path) and not copy.problem and copy.size < os.path.getsize(file):
                await asyncio.to_thread(self._cut, file, copy.size)
            if item.modified_ns is not None:
                os.utime(file, ns=(item.modified_ns, item.modified_ns))
            copy.stamp(file)
            copy.version = copy.version or item.version  # A decayed attachment never matches, so it is tried again.
            if not earlier or await asyncio.to_thread(begins_with, file, self._data / item.path, earlier.seq):
                return self._rename(file, item.path, copy)
            # The log has lost events that the backup still has. That copy stays, and the log is set aside next to it.
            rival = f"aside/{name_in(item.path)}.{crc32(item.path.encode()):08x}.damaged"
            self._rename(file, rival, Copy("", copy.size, copy.modified_ns, attachments=copy.attachments))
            kind, cause = copy.problem or (Damaged.kind, "the log lacks events that it had at an earlier backup")
            earlier.problem = kind, f"{cause}; the earlier copy was kept, and the log as it is now is in {rival}"
            earlier.version, earlier.rival = item.version, rival

    @asynccontextmanager
    async def _staged(self, item: Item) -> AsyncIterator[Path]:
        """A durable copy under a temporary name, which has been read back."""
        staged = StagedFile(self._disk, self._data)
        try:
            async with aclosing(item.read()) as pieces:
                async for piece in pieces:
                    staged.write(piece)
                    self.bytes_copied += len(piece)
                    await asyncio.sleep(0)  # Ctrl-C need not wait for the end of a large file.
            await asyncio.to_thread(_finish, staged, item.path)
            yield staged.path
        finally:
            staged.discard()

    async def _examine(self, file: Path, item: Item, earlier: Copy | None = None) -> Copy:
        copy = await asyncio.to_thread(examine, file, item.path, earlier)
        if not is_log(item.path) or copy.problem:
            return copy
        # A log that was stored again can get its old inode back. Its listed size then falls inside some other commit.
        if copy.size < item.size and item.has_changed():
            raise Moved
        if item.seq not in (None, copy.seq):
            copy.problem, copy.ending = (Damaged.kind, f"the log's events after {copy.seq} are missing"), b""
        return copy

    def _cut(self, file: Path, size: int) -> None:
        """End a log after its last whole commit. The gateway may have been half way through the next."""
        fd = self._disk.open(file)
        try:
            self._disk.truncate(fd, size)
            self._disk.sync(fd)
        finally:
            self._disk.close(fd)

    def _rename(self, file: Path, path: str, copy: Copy) -> None:
        if not (new := self._data / path).parent.is_dir():
            self._folder.make_folder(new.parent)
        when_free(self._disk.rename, file, new)
        self._folder.syncs.mark_pending(file.parent, new.parent)
        self.copies[path] = copy


def _finish(staged: StagedFile, path: str) -> None:
    staged.finish()
    with LogReader(staged.path) as reader:
        if not reader.starts_with(Position(staged.size, -1, staged.crc)):
            raise StorageError(f"the copy of {path} did not read back the same")
