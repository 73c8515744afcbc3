"""The file back end, put together."""

import asyncio
import heapq
import os
from collections.abc import Callable, Collection
from contextlib import AbstractAsyncContextManager, ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec

from gateway import data_folder
from gateway.backends.base import Events, InTrash, Usage
from gateway.backends.files.cold_list import ColdList
from gateway.backends.files.event_log import read_events
from gateway.backends.files.ledger import FileLedger
from gateway.backends.files.parts import Parts
from gateway.fiber import Fiber
from gateway.sessions.commit import Commit
from gateway.sessions.ledger import Ledger
from gateway.sessions.services import Services
from gateway.sessions.summary import SessionList, Summary
from gateway.settings import Settings
from persistence.errors import NotFound, StorageError
from persistence.files import FileStore
from persistence.folder import Folder
from persistence.log import Position, Stamp
from persistence.names import id_of, scope_in
from persistence.receipts import Receipts
from persistence.repack import repack
from persistence.schema.events import encode
from persistence.schema.header import Header
from persistence.trash import Trash, Trashed
from projections.catalog import Catalog, Entry, Filters
from projections.indexer import Indexer
from projections.listing import Listing, stale_listing
from projections.paging import PAGE_BYTES
from projections.search import Hits, Query
from projections.sqlite.search import search

T = TypeVar("T")

# Whatever is not indexed by then is indexed after the next start.
_CHECKPOINT_SECONDS = 5


class FileBackend:
    """Implements Backend. It owns the data folder from `start` until its fiber is disposed of."""

    def __init__(self, settings: Settings, services: Services, store: FileStore | None = None) -> None:
        self._data = settings.data
        self.store = store or FileStore(Folder(settings.data))
        self.spool: Path | None = self.store.folder.sessions  # There is room there, and the next start clears it.
        self.catalog = Catalog(services.changed)
        self.index = Indexer(settings.data, self.store, self.catalog, catch_up=settings.catch_up)
        self._parts = Parts(services, self.store, self.catalog, self.index)
        self._list = ColdList(self._parts, settings.cold_blank_probe_max_bytes)
        self._trash = Trash(self.store.folder)
        self._receipts = Receipts(self.store.folder)

    async def start(self, fiber: Fiber) -> None:
        held = ExitStack()
        fiber.effect(held.close)
        held.enter_context(data_folder.own(self._data))
        held.callback(self.store.close)
        fiber.effect(self.index.close)
        await self.store.call(self._trash.sweep)
        await self.index.load()
        indexing = fiber.spawn(self.index.run())

        async def checkpoint() -> None:
            self.index.finish()
            with suppress(TimeoutError):
                await asyncio.wait_for(indexing, _CHECKPOINT_SECONDS)

        fiber.effect(checkpoint)
        for entry in [entry for entry in self.catalog if entry.listing.activity]:
            self._parts.services.changed(entry)  # Its turn may have died with the last gateway.

    async def is_ready(self) -> bool:
        return True

    async def find(self, name: str) -> Entry | None:
        return self.catalog.get(name)

    async def attach(self, name: str) -> Ledger | None:
        await self._retry_syncs()
        if entry := self.catalog.get(name):
            try:
                return await FileLedger.attach(entry, self._parts)
            except NotFound:
                self.index.remove(entry)
        return None

    async def create(self, name: str, header: Header, decide: Callable[[Commit], object]) -> Ledger:
        return await FileLedger.create(name, header, decide, self._parts)

    async def rewrite(self, name: str, source: Ledger | None, work: Callable[[Folder, int | None], T]) -> T:
        size = source.end.offset if isinstance(source, FileLedger) else None
        return await self._change_file(name, work, self.store.folder, size)

    async def inspect(self, ledger: Ledger, work: Callable[[Folder], T], is_sound: Callable[[T], bool]) -> T:
        await self._retry_syncs()
        found = await self.store.call(work, self.store.folder)
        # The cache may have vouched for bytes that have since rotted, or a passing fault may have cleared.
        if is_sound(found) != (ledger.entry.listing.fault is None):
            self._replace_entry(ledger.name, self.store.folder.stamp(ledger.name))
        return found

    async def read_events(
        self, entry: Entry, after: int, limit: int, near: Position | None = None, budget: int = PAGE_BYTES
    ) -> Events:
        return await read_events(self._parts, entry, after, limit, near, budget)

    async def page(self, filters: Filters, limit: int, cursor: str | None, *, hide_blank: bool) -> SessionList:
        return await self._list.page(filters, limit, cursor, hide_blank=hide_blank)

    async def summary(self, entry: Entry) -> Summary:
        return await self._list.summary(entry)

    async def search(self, query: Query) -> Hits:
        return await search(self.index, self.catalog, query)

    async def counts(self, scope: str) -> tuple[int, int, int]:
        return self.catalog.count(scope), self.index.pending_in(scope), self.index.unread_in(scope)

    async def usage(self, scope: str, largest: int) -> tuple[Usage, list[tuple[Listing, int]]]:
        def measure() -> list[int]:
            return [_bytes_in(self._data / folder, scope) for folder in ("cache", "trash", "aside")]

        cache, trash, aside = await self.store.call(measure)
        entries = self.catalog.within(scope)
        usage = Usage(len(entries), sum(entry.size for entry in entries), cache, trash, aside)
        return usage, [(e.listing, e.size) for e in heapq.nlargest(largest, entries, key=lambda entry: entry.size)]

    async def reindex(self, scope: str) -> None:
        self.index.reindex(scope)

    async def compact(self, ledger: Ledger) -> str | None:
        repacked = await self.rewrite(ledger.name, ledger, lambda folder, size: repack(folder, ledger.name, size or 0))
        return None if repacked else "it is compact already"

    async def put_in_trash(self, entry: Entry, now: int) -> None:
        await self._change_file(entry.name, self._trash.put, entry.name, now, encode(entry.listing))

    async def trashed(self, scope: str, name: str | None = None) -> list[Trashed]:
        return [item for item in await self.store.call(self._trash.items, name) if item.scope == scope]

    async def describe(self, items: list[Trashed]) -> list[InTrash]:
        return await self.store.call(lambda: list(filter(None, map(self._describe, items))))

    async def take_back(self, item: Trashed) -> None:
        await self._change_file(item.name, self._trash.take_back, item)

    def purging(self, names: Collection[str]) -> AbstractAsyncContextManager[None]:
        return self.index.purging(names)

    async def purge(self, name: str, *, keep_present: bool) -> None:
        await self._change_file(name, partial(self._trash.purge, name, keep_present=keep_present))

    async def has_receipt(self, name: str, key: str) -> bool:
        return await self.store.call(self._receipts.has, name, key)

    async def add_receipt(self, name: str, key: str) -> None:
        await self.store.call(self._receipts.add, name, key)

    async def _retry_syncs(self) -> None:
        if self.store.folder.syncs.owed:
            with suppress(StorageError):  # Reading goes on.
                await self.store.call(self.store.folder.syncs.pay)

    async def _change_file(self, name: str, work: Callable[..., T], *args: object) -> T:
        """Run work that may make, replace or remove a log. If it did, even in failing, the log gets a new entry."""
        self.store.release(name)
        before = self.store.folder.stamp(name)
        try:
            done = await self.store.call(work, *args)
            await self.store.secure(name)  # A retry may have found its work done, but not synced.
            return done
        finally:
            if (stamp := self.store.folder.stamp(name)) != before:
                self._replace_entry(name, stamp)

    def _replace_entry(self, name: str, stamp: Stamp | None) -> None:
        if old := self.catalog.get(name):
            self.index.remove(old)
        if stamp:
            listing = stale_listing(old.listing) if old else Listing(id_of(name) or name)
            self.catalog.add(entry := Entry(name, listing, stamp, stamp.size))
            self.index.touch(entry)

    def _describe(self, item: Trashed) -> InTrash | None:
        try:
            listing = msgspec.json.decode(self._trash.label(item), type=Listing)
        except (msgspec.DecodeError, ValueError):
            listing = Listing(id_of(item.name) or item.name)
        try:
            return InTrash(item, listing, self._trash.log(item).stat().st_size)
        except FileNotFoundError:  # It was restored or purged just now.
            return None


def _bytes_in(folder: Path, scope: str) -> int:
    """The cache's files carry no scope, so only the shared token is told their size."""
    total = 0
    with suppress(FileNotFoundError), os.scandir(folder) as files:
        for file in files:
            with suppress(FileNotFoundError):
                total += file.stat().st_size if scope_in(file.name) == scope else 0
    return total
