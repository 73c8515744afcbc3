"""All that each owner has in a data folder."""

import os
from collections.abc import AsyncGenerator, Awaitable, Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import chain
from pathlib import Path

from persistence.errors import Damaged
from persistence.files.blob_folder import BlobFolder
from persistence.files.folder import files_in
from persistence.files.log import FileLog
from persistence.files.originals import FileOriginal
from persistence.files.pools import Pools
from persistence.files.reader import LogReader
from persistence.files.trash import FileTrash
from persistence.lanes import Lane
from persistence.layout import SUFFIX, aside_path
from persistence.owners import Holdings, Owners, StoredFile, owner_named_in
from persistence.schema.header import Header

_LOGS_AT_ONCE = 100  # They share one sync, and the event loop then forgets them in a few milliseconds.


class FileOwners(Owners):
    def __init__(
        self,
        pools: Pools,
        trash: FileTrash,
        blobs: BlobFolder,
        logs: dict[str, dict[str, FileLog]],
        remove_idle: Callable[[list[FileLog]], Awaitable[None]],
    ) -> None:
        """`logs` is the store's table by scope and name, and `remove_idle` removes those that have no writer."""
        self._pools, self._folder, self._inventory = pools, pools.folder, pools.folder.inventory
        self._trash, self._blobs, self._logs, self._remove_idle = trash, blobs, logs, remove_idle
        self._lane = Lane(2, per_owner=1)  # This leaves most of the threads to others.

    async def scopes_after(self, after: str, count: int) -> list[str]:
        await self._pools.upkeep(self._blobs.take_inventory)
        return self._inventory.scopes_after(after, count)

    async def holdings(self, scope: str) -> Holdings | None:
        sizes = {name: log.size for name, log in self._logs.get(scope, {}).items()}
        async with self._lane.slot(scope):
            return await self._pools.upkeep(self._measure, scope, sizes, self._trash.items(scope))

    async def names(self, scope: str) -> list[str]:
        trashed = (name for _, name in self._trash.items(scope))
        with_side_files = filter(self._folder.side_files.get, self._inventory.side_names(scope))
        return sorted({*self._logs.get(scope, ()), *trashed, *with_side_files})

    async def digests(self, scope: str) -> list[str]:
        return sorted(key.removeprefix(scope) for key in await self._pools.upkeep(self._blobs.keys_of, scope))

    async def files_of(self, name: str) -> AsyncGenerator[StoredFile, None]:
        def find(times: list[int]) -> list[tuple[Path, int]]:
            trashed = (path for time in times for path in self._trash.paths(name, time))
            paths = self._folder.path(name), *trashed, *sorted(self._folder.side_files_of(name))
            return [(path, int(path.stat().st_mtime)) for path in dict.fromkeys(paths) if path.is_file()]

        found = await self._pools.read(find, await self._trash.deletion_times(name))
        for number, (path, modified_at) in enumerate(found):
            file = FileOriginal(self._pools, name, path)
            # A person named a second copy, so its name may not be safe on another system.
            is_second_copy = path.parent == self._folder.sessions and path != self._folder.path(name)
            yield StoredFile(
                aside_path(name, number, "copy") if is_second_copy else file.where, modified_at, file.raw()
            )

    async def remove_logs(self, scope: str) -> Collection[str]:
        async with self._lane.slot(scope):
            try:
                await self._pools.upkeep(self._remove_all_but_present_logs, scope)
            finally:
                await self._trash.forget_missing(scope)
            logs = list(self._logs.get(scope, {}).values())
            for start in range(0, len(logs), _LOGS_AT_ONCE):
                await self._remove_idle(logs[start : start + _LOGS_AT_ONCE])
            left = await self._pools.upkeep(_files_of_scope, self._folder.sessions, scope)
        return {*self._logs.get(scope, ()), *(path.name.removesuffix(SUFFIX) for path in left)}

    async def remove_attachments_and_records(self, scope: str) -> None:
        def remove() -> None:
            self._folder.retry_discards()
            self._folder.remove(_files_of_scope(self._folder.data / "imported", scope))
            self._blobs.remove_all(scope)
            self._folder.syncs.retry()  # An earlier attempt may have removed files, and failed to sync their folder.

        async with self._lane.slot(scope):
            await self._pools.upkeep(remove)

    def _remove_all_but_present_logs(self, scope: str) -> None:
        """The folders are searched, so that this also finds what was put there by hand."""
        folder, side_names = self._folder, self._inventory.side_names(scope)
        side_files = [path for name in side_names for path in folder.side_files_of(name)]
        strays = [path for path in _files_of_scope(folder.sessions, scope) if not path.name.endswith(SUFFIX)]
        kept = [path for part in (folder.aside, self._trash.path) for path in _files_of_scope(part, scope)]
        folder.remove(dict.fromkeys([*side_files, *strays, *kept]))
        for name in side_names:
            if not folder.side_files_of(name):
                folder.side_files.pop(name, None)

    def _measure(self, scope: str, sizes: dict[str, int], trashed: list[tuple[int, str]]) -> Holdings | None:
        self._blobs.take_inventory()
        in_trash = [self._trash.paths(name, time) for time, name in trashed]
        aside = [path for name in self._inventory.side_names(scope) for path in self._folder.side_files_of(name)]
        blobs = [size for key in self._inventory.blob_keys(scope) if (size := self._blobs.size(key)) is not None]
        if not (sizes or trashed or aside or blobs):
            return None
        logs = chain(map(self._folder.path, sizes), (log for log, _ in in_trash), aside)
        byte_counts = sum(sizes.values()), _bytes_of(chain.from_iterable(in_trash)), _bytes_of(aside), sum(blobs)
        owner = owner_named_in(_headers_of(logs), scope)
        return Holdings.of(scope, owner, (len(sizes), len(trashed), len(blobs)), byte_counts)


def _files_of_scope(folder: Path, scope: str) -> list[Path]:
    assert scope
    return [Path(file.path) for file in files_in(folder) if file.name.startswith(scope) and not file.is_dir()]


def _headers_of(logs: Iterable[Path]) -> Iterator[Header]:
    for path in logs:
        with suppress(Damaged, OSError), LogReader(path) as log:
            yield log.header()[0]


def _bytes_of(paths: Iterable[Path]) -> int:
    total = 0
    for path in paths:
        with suppress(FileNotFoundError):
            total += os.path.getsize(path)
    return total
