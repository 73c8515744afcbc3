"""The logs of one data folder."""

import asyncio
import heapq
import os
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress

from persistence.errors import Conflict, StorageError
from persistence.files.blob_folder import BlobFolder
from persistence.files.blobs import FileBlobs
from persistence.files.folder import Folder, bytes_in
from persistence.files.log import FileLog
from persistence.files.originals import FileOriginal
from persistence.files.owners import FileOwners
from persistence.files.pools import Pools
from persistence.files.reader import stamp_of
from persistence.files.receipts import FileReceipts
from persistence.files.redactions import FileRedactionMarks
from persistence.files.scan import Found, clean_up, scan
from persistence.files.sorted_ids import SortedIds
from persistence.files.staged import StagedFile
from persistence.files.trash import FileTrash
from persistence.frames import make_frame
from persistence.names import scope_of_name
from persistence.schema.header import Header
from persistence.store import Log, LogStore, NewBatch, Position, Stamp, Switch, Usage


class FileStore(LogStore):
    """It knows every log from `open` on, so finding one costs no search."""

    trash: FileTrash
    redactions: FileRedactionMarks

    def __init__(self, folder: Folder) -> None:
        self.folder = folder
        self._pools = Pools(folder)
        self._logs: dict[str, dict[str, FileLog]] = {}  # by scope, then by name
        self._ids = SortedIds(self.find)
        self.blobs = FileBlobs(self._pools, blob_folder := BlobFolder(folder))
        self.trash = FileTrash(self._pools, self._move)
        self.receipts = FileReceipts(self._pools)
        self.redactions = FileRedactionMarks(self._pools)
        self.owners = FileOwners(self._pools, self.trash, blob_folder, self._logs, self._remove_idle)
        # Called with the log that had a name and the one that has it now. They are the same log if another program
        # has changed its file.
        self.on_change: Callable[[FileLog | None, FileLog | None], None] = lambda old, new: None
        self.on_compacted: Callable[[FileLog, Position], None] = lambda log, old_end: None

    async def open(
        self, known: Mapping[str, Stamp], *, read_only: bool = False, scope: str = ""
    ) -> list[tuple[FileLog, Found]]:
        """Find the logs. A folder that another process owns can be opened `read_only`, which tidies nothing.

        Given an owner's scope, it passes over all other logs, and must then be used for that owner alone.
        """
        if not read_only:
            await self._pools.upkeep(clean_up, self.folder)
        await self.trash.load()
        await self._pools.read(self.redactions.load)
        files = await self._pools.read(lambda: scan(self.folder, known, rename=not read_only, scope=scope))
        return [(self._add(FileLog(self._pools, found.name, found.stamp, found.path)), found) for found in files]

    def close(self) -> None:
        self._pools.close()

    async def find(self, name: str, *, writing: bool = False) -> FileLog | None:
        if writing and self.folder.syncs.pending:
            with suppress(StorageError):  # The session can still be read. A write will try again, and fail.
                await self._pools.upkeep(self.folder.syncs.retry)
        while writing and (log := self._get(name)) and log.moving:  # An erasure is removing it.
            await log.moving.wait()
        self.check_file(name)
        if (log := self._get(name)) and writing:
            log.writing = True
        return log

    def check_file(self, name: str) -> None:
        """Notice whether another program has changed or removed a log that has no writer here."""
        if (log := self._get(name)) and not log.writing:
            try:
                if (stamp := stamp_of(os.stat(log.path))) != log.stamp:
                    if (stamp.inode, stamp.size) != (log.stamp.inode, log.size):  # A `chmod` moves no frame.
                        log.waypoints = ()
                    log.stamp, log.size, log.seq = stamp, stamp.size, None
                    self.on_change(log, log)
            except OSError as error:
                if isinstance(error, FileNotFoundError):  # Any other error must not make the session vanish.
                    self._replace(name, None)

    async def logs(self, scope: str | None = None) -> list[FileLog]:
        present = [logs[name] for owner, logs in self._logs.items() if scope in (None, owner) for name in sorted(logs)]
        return present + await self.trash.logs(scope)

    async def ids(self, scope: str, prefix: str, count: int) -> list[str]:
        return await self._ids.starting_with(scope, prefix, count)

    async def originals(self, scope: str) -> list[FileOriginal]:
        names = [name for name in list(self.folder.side_files) if scope_of_name(name) == scope]
        paths = await self._pools.read(
            lambda: [(name, path) for name in names for path in self.folder.side_files_of(name)]
        )
        return [FileOriginal(self._pools, name, path) for name, path in sorted(paths)]

    async def locate(self, names: Sequence[str]) -> Sequence[Stamp | None]:
        if len(names) == 1:  # One stat costs far less than the trip to a thread.
            return [self.folder.stamp(names[0])]
        return await self._pools.read(lambda: [self.folder.stamp(name) for name in names])

    async def create(self, header: Header, batch: NewBatch) -> tuple[FileLog, Position] | None:
        if self._get(name := header.name):
            return None
        end = await self._pools.write(self.folder.create, name, header, batch.lines)
        log = self._add(FileLog(self._pools, name, Stamp(end.offset)))  # `close` takes the real stamp.
        log.seq, log.writing = end.seq, True
        return log, end

    @asynccontextmanager
    async def stage(self, header: Header, batches: AsyncIterator[NewBatch]) -> AsyncIterator[FileLog]:
        def write(lines: bytes) -> None:
            staged.write(make_frame(lines))

        staged = await self._pools.upkeep(StagedFile, self.folder.disk, self.folder.sessions)
        try:
            await self._pools.upkeep(write, header.line())
            async for batch in batches:
                await self._pools.upkeep(write, batch.lines)
            await self._pools.upkeep(staged.finish)
            yield FileLog(self._pools, header.name, Stamp(staged.size), staged.path)
        finally:
            await self._pools.upkeep(self.folder.discard, staged)

    async def publish(self, staged: Log, replacing: tuple[Log, Position] | None = None) -> None:
        assert isinstance(staged, FileLog)
        name, path = staged.name, self.folder.path(staged.name)
        old, end = replacing or (None, None)
        if self._get(name) is not old or (old and end and old.seq not in (None, end.seq)):
            raise Conflict("that session was written to just now; nothing was changed")

        def rename() -> None:
            if end is None:
                with self.folder.new_log(name):
                    return self.folder.rename(staged.path, path)
            if os.path.getsize(path) > end.offset:
                self.folder.set_aside(name, end.offset, "torn")
            self.folder.rename(staged.path, path)

        await self._move(name, rename)

    async def claim(self, log: Log) -> None:
        """No other process writes to a data folder."""

    async def maybe_loose(self, count: int) -> list[str]:
        logs = (log for logs in self._logs.values() for log in logs.values())
        return [log.name for log in heapq.nlargest(count, logs, key=lambda log: log.stamp.modified_ns)]

    async def is_loose(self, log: Log) -> bool:
        assert isinstance(log, FileLog)
        return await log.is_loose()

    def compacting(self, log: Log, end: Position) -> AbstractAsyncContextManager[Switch]:
        assert isinstance(log, FileLog)
        return log.compacting(end, self.on_compacted)

    async def usage(self, scope: str, largest: int) -> Usage:
        trash, aside = [await self._pools.read(bytes_in, part, scope) for part in (self.trash.path, self.folder.aside)]
        sizes = [(log.name, log.size) for log in self._logs.get(scope, {}).values()]
        total = sum(size for _, size in sizes)
        return Usage(len(sizes), total, trash, aside, heapq.nlargest(largest, sizes, key=lambda log: log[1]))

    async def _move(self, name: str, work: Callable[[], object]) -> None:
        """Run work that may add, replace or remove the file with this name, and note what it did even if it fails."""
        self.folder.close_handle(name)
        log, before, moving = self._get(name), self.folder.stamp(name), asyncio.Event()
        if log:
            log.moving = moving
        try:
            await self._pools.upkeep(work)
            # A second attempt may have found its work already done, but not yet synced.
            if self.folder.syncs.pending:
                await self._pools.write(self.folder.retry_syncs, name)
        finally:
            if (stamp := self.folder.stamp(name)) != before:
                self._replace(name, stamp)
            moving.set()
            if log:
                log.moving = None

    async def _remove_idle(self, logs: list[FileLog]) -> None:
        """Remove those that have no writer. One that comes meanwhile waits in `find`."""
        idle, moving = [log for log in logs if not (log.writing or log.moving or log.gone)], asyncio.Event()
        for log in idle:
            log.moving = moving
        try:
            await self._pools.upkeep(self.folder.remove, [log.path for log in idle])
        finally:
            for log in idle:
                if not (log.gone or self.folder.stamp(log.name)):
                    self._replace(log.name, None)
                log.moving = None
            moving.set()

    def _get(self, name: str) -> FileLog | None:
        return self._logs.get(scope_of_name(name), {}).get(name)

    def _add(self, log: FileLog) -> FileLog:
        self._logs.setdefault(log.scope, {})[log.name] = log
        self._ids.add(log.name)
        self.folder.inventory.add_scope(log.scope)
        return log

    def _replace(self, name: str, stamp: Stamp | None) -> None:
        if old := self._get(name):
            old.gone = True
            del self._logs[old.scope][name]
            self._ids.remove(name)
        self.on_change(old, self._add(FileLog(self._pools, name, stamp)) if stamp else None)
