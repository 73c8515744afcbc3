"""Deleted logs in the folder `trash`, each with its listing in a file beside it."""

import asyncio
import os
from bisect import bisect_left, insort
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path

from persistence.errors import Conflict
from persistence.files.folder import files_in
from persistence.files.log import FileLog
from persistence.files.pools import Pools
from persistence.files.sharing import when_free
from persistence.files.sorted_ids import SortedIds
from persistence.layout import LISTING_SUFFIX, SUFFIX, trash_paths
from persistence.names import scope_of_name
from persistence.schema.shapes import MAX_INT
from persistence.store import Log, Stamp, Trash, Trashed

_CHECKS_AT_ONCE = 100


class FileTrash(Trash):
    """The folder is listed once, at start-up, so that no later call costs the whole trash."""

    def __init__(self, pools: Pools, move: Callable[[str, Callable[[], object]], Awaitable[None]]) -> None:
        """`move` runs the work that moves a session's log, so that the store can note the result."""
        self._pools, self._folder, self._move = pools, pools.folder, move
        self.path = pools.folder.data / "trash"
        self._times: dict[str, list[int]] = {}  # by name, sorted
        self._order: dict[str, list[tuple[int, str]]] = {}  # by scope, sorted
        self._ids = SortedIds(self._find_last)

    async def load(self) -> None:
        files = {file.name for file in await self._pools.read(files_in, self.path)}
        logs = []
        for file in files:
            name, _, rest = file.partition(".")  # A name never holds a dot.
            if rest.endswith(SUFFIX) and (time := rest.removesuffix(SUFFIX)).isdecimal():
                logs.append((int(time), name))
            elif file.removesuffix(LISTING_SUFFIX) + SUFFIX not in files:
                self._folder.add_side_file(name, self.path / file)
        for deleted_at, name in sorted(logs):
            self._add(name, deleted_at)

    async def logs(self, scope: str | None) -> list[FileLog]:
        orders = [order for owner, order in self._order.items() if scope in (None, owner)]
        return await self._logs([item for order in orders for item in order])

    def items(self, scope: str) -> list[tuple[int, str]]:
        """The time of deletion and the name of each of an owner's logs."""
        return list(self._order.get(scope, ()))

    def paths(self, name: str, deleted_at: int) -> tuple[Path, Path]:
        """The log's file, and that of its listing."""
        return self._log(name, deleted_at), self._listing(name, deleted_at)

    async def forget_missing(self, scope: str) -> None:
        """After many of an owner's logs were removed at once."""
        for count, (deleted_at, name) in enumerate(reversed(self.items(scope))):
            if deleted_at in self._times.get(name, ()) and not os.path.lexists(self._log(name, deleted_at)):
                self._remove(name, deleted_at)
            if count % _CHECKS_AT_ONCE == 0:
                await asyncio.sleep(0)

    async def page(self, scope: str, before: tuple[int, str] | None, count: int) -> list[Trashed]:
        page: list[Trashed] = []
        while len(page) < count:  # A file that has just been restored, or was removed by hand, leaves the page short.
            order = self._order.get(scope, [])
            end = len(order) if before is None else bisect_left(order, before)
            if not (items := order[max(0, end - count + len(page)) : end][::-1]):
                break
            page += await self._pools.read(self._describe, items)
            before = items[-1]
        return page

    async def ids(self, scope: str, prefix: str, count: int) -> list[str]:
        return await self._ids.starting_with(scope, prefix, count)

    async def find(self, name: str, deleted_at: int) -> FileLog | None:
        return next(iter(await self._logs([(deleted_at, name)])), None)

    async def deletion_times(self, name: str) -> list[int]:
        return [time for time in reversed(self._times.get(name, ())) if os.path.lexists(self._log(name, time))]

    async def put(self, log: Log, deleted_at: int, listing: bytes, *, at_seq: int | None = None) -> None:
        assert isinstance(log, FileLog)
        if log.gone:
            raise log.gone_error()
        folder, name = self._folder, log.name

        def put() -> None:
            folder.make_folder(self.path)
            # If second copies stayed, the next start would take one for the session's only log and list it again.
            for copy in folder.side_files_of(name):
                if copy.parent == folder.sessions:
                    folder.rename(copy, folder.aside_path(name, "copy"))
            with suppress(OSError):  # A full disk must not prevent deleting.
                folder.write_file(self._listing(name, deleted_at), [listing])
            self._rename(log.path, self._log(name, deleted_at))

        await self._change(name, [deleted_at], put)

    async def restore(self, name: str, deleted_at: int) -> None:
        def restore() -> None:
            if os.path.lexists(path := self._folder.path(name)):
                raise Conflict(f"the file {path.name} is in the way")
            self._rename(self._log(name, deleted_at), path)
            with suppress(OSError):
                self._folder.disk.remove(self._listing(name, deleted_at))

        await self._change(name, [deleted_at], restore)

    async def replace(self, old: Log, staged: Log, listing: bytes) -> None:
        assert isinstance(staged, FileLog) and old.deleted_at is not None
        name, deleted_at = old.name, old.deleted_at

        def replace() -> None:
            if not os.path.lexists(path := self._log(name, deleted_at)):
                raise Conflict("the session left the trash just now")
            # The log goes last. As long as the old one is there, a rewrite that was cut short is seen to be needed.
            self._folder.write_file(self._listing(name, deleted_at), [listing])
            self._folder.rename(staged.path, path)

        await self._pools.upkeep(replace)

    async def purge(self, name: str, *, keep_present: bool, deleted_before: int = MAX_INT) -> None:
        folder, all_times = self._folder, self._times.get(name, [])
        times = [time for time in all_times if time < deleted_before or not keep_present]
        keep_present = keep_present and (times != all_times or os.path.lexists(folder.path(name)))

        def is_of_a_deleted_log(path: Path) -> bool:
            if path.parent == folder.aside:
                return path.stat().st_mtime_ns // 10**6 <= max(times, default=0)
            return path.parent == self.path

        def purge() -> None:
            side_files = folder.side_files_of(name)
            doomed = [path for path in side_files if not keep_present or is_of_a_deleted_log(path)]
            # Logs go last. As long as one is there, a purge that was cut short can be asked for again.
            paths = doomed + [self._listing(name, time) for time in times] + [self._log(name, time) for time in times]
            for path in filter(os.path.lexists, paths if keep_present else [*paths, folder.path(name)]):
                when_free(folder.disk.remove, path)
                folder.syncs.sync(path.parent)
            if not side_files.difference(doomed):
                folder.side_files.pop(name, None)

        await self._change(name, times, purge)

    async def _change(self, name: str, times: list[int], work: Callable[[], None]) -> None:
        """Work can fail half way, so afterwards the disk is asked which of these logs are in the trash."""
        try:
            await self._move(name, work)
        finally:
            for time in times:
                if time in self._times.get(name, ()):
                    self._remove(name, time)
                if os.path.lexists(self._log(name, time)):
                    self._add(name, time)
                elif os.path.lexists(listing := self._listing(name, time)):
                    self._folder.add_side_file(name, listing)

    async def _find_last(self, name: str) -> FileLog | None:
        return await self.find(name, self._times[name][-1]) if name in self._times else None

    async def _logs(self, items: list[tuple[int, str]]) -> list[FileLog]:
        found = await self._pools.read(self._describe, items)
        return [FileLog(self._pools, name, Stamp(size), self._log(name, at), at) for at, name, size, _ in found]

    def _add(self, name: str, deleted_at: int) -> None:
        if name not in self._times:
            self._ids.add(name)
            self._folder.inventory.add_scope(scope_of_name(name))
        insort(self._times.setdefault(name, []), deleted_at)
        insort(self._order.setdefault(scope_of_name(name), []), (deleted_at, name))

    def _remove(self, name: str, deleted_at: int) -> None:
        order = self._order[scope_of_name(name)]
        del order[bisect_left(order, (deleted_at, name))]
        self._times[name].remove(deleted_at)
        if not self._times[name]:
            del self._times[name]
            self._ids.remove(name)

    def _log(self, name: str, deleted_at: int) -> Path:
        return self._folder.data / trash_paths(name, deleted_at)[0]

    def _listing(self, name: str, deleted_at: int) -> Path:
        return self._folder.data / trash_paths(name, deleted_at)[1]

    def _describe(self, items: list[tuple[int, str]]) -> list[Trashed]:
        described = []
        for deleted_at, name in items:
            listing = b""
            with suppress(OSError):
                listing = self._listing(name, deleted_at).read_bytes()
            with suppress(FileNotFoundError):
                described.append(Trashed(deleted_at, name, self._log(name, deleted_at).stat().st_size, listing))
        return described

    def _rename(self, old: Path, new: Path) -> None:
        """Move a log between two folders durably, or else try to leave it where it was."""
        disk, syncs = self._folder.disk, self._folder.syncs
        when_free(disk.rename, old, new)
        try:
            syncs.sync(new.parent)
            syncs.sync(old.parent)
        except OSError:
            with suppress(OSError):
                when_free(disk.rename, new, old)
            syncs.mark_pending(new.parent, old.parent)
            raise
