"""The index of a data folder: the list in memory, and history and search in a cache that trails the logs."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from msgspec.structs import replace

from persistence.errors import SessionError, StorageError, Unreadable
from persistence.files.folder import bytes_in
from persistence.files.log import FileLog
from persistence.files.store import FileStore
from persistence.schema.header import Header
from persistence.schema.shapes import Object
from persistence.store import START, Log, NewBatch, Position
from projections.filters import Filters
from projections.folds import BUILT_IN_KEYS
from projections.index import Checkpoint, Remembered, SessionIndex, StillIndexing, View
from projections.listing import Listing, Order, listing_from_name, stale_listing
from projections.registry import Registry, States
from projections.search.hits import Found, Hits, Search
from projections.search.query import Query
from projections.sqlite.cache import Cache, DiskCache, Unavailable
from projections.sqlite.indexer import Indexer
from projections.sqlite.jobs import Job, Outcome
from projections.sqlite.layout import check_sqlite
from projections.sqlite.purge_mark import PurgeMark
from projections.sqlite.reader import SessionRows
from projections.sqlite.recent_events import read_recent
from projections.sqlite.recent_rows import TooFarBehind
from projections.sqlite.search import SqliteEntries
from projections.sqlite.tracker import Tracked, Tracker
from projections.sqlite.usage import sum_usage
from projections.usage import UsageQuery, UsageSums

T = TypeVar("T")

_SHUTDOWN_SECONDS = 5  # Whatever is not indexed by then is indexed after the next start.
_SEARCH_WAIT_SECONDS = 0.5
_PATIENCE_SECONDS = 0.1  # A read waits this long for the worker before it goes ahead without it.
_ATTEMPTS_ON_DISK, _ATTEMPTS = 3, 6


class SqliteIndex(SessionIndex):
    def __init__(self, store: FileStore, registry: Registry, *, catch_up: bool) -> None:
        self._store, self._registry, self._catch_up = store, registry, catch_up
        self._tracker, self._purge_mark = Tracker(), PurgeMark(store.folder.data)
        self._catalog, self.watchers = self._tracker.catalog, self._tracker.watchers
        self.cache = DiskCache(store.folder.data)
        self.indexer = Indexer(self.cache, self._tracker, store.check_file, catch_up=catch_up)
        store.on_change, store.on_compacted = self._on_change, self._on_compacted

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Open the store too, because the cache's stamps save it from reading the logs that have not changed."""
        check_sqlite()
        try:
            if self._purge_mark.path.exists():
                await self.cache.delete()
                self._purge_mark.clear()
            cached, other_names = await self.cache.listings()
            logs = await self._store.open({name: row[0].stamp for name, row in cached.items() if row[0].stamp})
            self._tracker.load(logs, cached)
            self.indexer.queue_later(tracked for tracked in self._tracker if tracked.end is None)
            other_names = [name for name in other_names if not await self._store.trash.deletion_times(name)]
            self.indexer.drop(name for name in (*cached, *other_names) if not self._tracker.get(name))
            del cached, logs
            indexing = asyncio.create_task(self._run())
            try:
                yield
            finally:
                self.indexer.finish()
                with suppress(TimeoutError):
                    await asyncio.wait_for(indexing, _SHUTDOWN_SECONDS)
        finally:
            await self.cache.close()

    async def list(self, scope: str, filters: Filters, after: Order | None, count: int) -> Sequence[Listing]:
        return self._catalog.page(scope, filters, after, count)

    async def workspaces(
        self, scope: str, archived: bool, after: Order | None, count: int
    ) -> Sequence[tuple[Listing, int]]:
        return self._catalog.workspaces(scope, archived, after, count)

    async def not_blank(self, names: Collection[str]) -> Collection[str]:
        return {name for name in names if (listing := self._catalog.get(name)) and listing.blank is False}

    async def listing(self, name: str) -> Listing | None:
        return self._catalog.get(name)

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T:
        """If the worker is busy, the events that it has yet to index are applied in memory, unless they are many."""
        tracked = self._tracker.of(log)
        deadline = None if timeout is None else asyncio.get_running_loop().time() + timeout
        if not await self.indexer.is_ready_within(tracked, _PATIENCE_SECONDS):
            with suppress(TooFarBehind, Unavailable, Unreadable):
                return await self._read_with_recent(tracked, use_view)
        return await self._read_indexed(log, use_view, deadline)

    async def _read_with_recent(self, tracked: Tracked, use_view: Callable[[View], Awaitable[T]]) -> T:
        log, listing, end = tracked.log, self._tracker.listing(tracked), tracked.end
        if end is None or listing.fault:
            raise TooFarBehind
        if tracked.indexed is not None and not (self.cache.needs_rebuild or self.indexer.is_dropping(log.name)):
            async with self.cache.read() as reader:
                if rows := await reader.session(log.name, listing.identity):
                    return await use_view(View(_with_cut(listing, rows), end.seq, await read_recent(log, end, rows)))
        with suppress(Unavailable):
            async with self.cache.read() as reader:
                remembered = await reader.remembered(log.name, listing.identity)
            if remembered and remembered.extent.seq > end.seq:
                raise TooFarBehind  # The log was cut short, and only the worker can say where.
        return await use_view(View(listing, end.seq, await read_recent(log, end, None)))

    async def _read_indexed(
        self, log: Log, use_view: Callable[[View], Awaitable[T]], deadline: float | None = None
    ) -> T:
        """The cache may prove stale, replaced or broken. So this tries a few times, and then in a cache in memory."""
        tracked = self._tracker.of(log)
        for attempt in range(_ATTEMPTS):
            cache = await self._cache_with(tracked, deadline, on_disk=attempt < _ATTEMPTS_ON_DISK)
            listing, last_seq = self._tracker.listing(tracked), tracked.end.seq if tracked.end else -1
            last_change = self._tracker.last_change(tracked)
            # Rows that end sooner than the worker reported show that the cache is not the one that it wrote.
            reported = tracked.indexed if cache is self.cache and tracked.indexed is not None else -1
            try:
                async with cache.read(check_age=attempt > 0) as reader:
                    if rows := await reader.session(log.name, listing.identity):
                        if (seq := rows.progress.position.seq) >= reported:
                            # Events after the last change to the history need not be indexed for it to be current.
                            current = seq >= last_change
                            shown_seq = max(last_seq, seq) if current else seq
                            return await use_view(View(_with_cut(listing, rows), shown_seq, rows))
                    elif not listing.identity:
                        return await use_view(View(listing, -1, None))
                await self.cache.close_readers()  # They may be looking at a file that has been replaced.
                self._invalidate(tracked)
            except Unavailable as error:
                if cache is self.cache:
                    self.cache.note_failure(error)
        raise StorageError(f"session {listing.id!r} could not be indexed")

    async def complete_branches(self, log: Log) -> None:
        """There is nothing to add, because a cache from an earlier release is rebuilt whole."""

    async def search(self, query: Query) -> Hits:
        search = Search(query)

        async def within(view: View) -> Found:
            if not isinstance(rows := view.rows, SessionRows):
                return Found()
            return await search.find(SqliteEntries(rows.reader, query, rows.sid, lambda *_: view.listing))

        async def everywhere() -> Found:
            async with self.cache.read(check_age=True) as reader:
                return await search.find(SqliteEntries(reader, query, None, self._indexed_listing))

        if log := query.within:
            await self.indexer.wait_for(self._tracker.of(log))  # Others' searches need not wait for this.
            return await search.run(lambda: self._read_indexed(log, within))
        await self.indexer.flush(query.scope, _SEARCH_WAIT_SECONDS)
        # This is counted before the read, which will miss whatever is indexed after it begins.
        pending = self.pending(query.scope)
        if query.pattern.is_empty or not self._catalog.count(query.scope):
            return Hits([], None, pending)
        try:
            return replace(await search.run(everywhere), pending=pending)
        except Unavailable as error:
            self.cache.note_failure(error)
            return Hits([], query.cursor, self._catalog.count(query.scope))

    async def usage(self, query: UsageQuery) -> UsageSums:
        await self.indexer.flush(query.scope, _SEARCH_WAIT_SECONDS)
        pending, sessions = self.pending(query.scope), self._catalog.count(query.scope)
        try:
            if sessions:
                async with self.cache.read(check_age=True) as reader:
                    return (await sum_usage(reader, query, self._indexed_listing))._replace(pending=pending)
        except Unavailable as error:
            self.cache.note_failure(error)
        return UsageSums(pending=sessions)

    async def position_before(self, log: Log, seq: int) -> Position:
        tracked = self._tracker.of(log)
        if tracked.end is None:
            self.indexer.queue(tracked)
        if seq and tracked.indexed is not None:
            with suppress(Unavailable):
                async with self.cache.read() as reader:
                    if rows := await reader.session(log.name, self._tracker.listing(tracked).identity):
                        return await rows.position_before(seq)
        return START

    def pending(self, scope: str | None, *, listings: bool = False) -> int:
        return self.indexer.pending(scope, listings=listings)

    async def checkpoint(self, log: Log, header: Header) -> Checkpoint | None:
        found, tracked = None, self._tracker.of(log)
        if not self.indexer.is_dropping(log.name):
            with suppress(Unavailable):
                async with self.cache.read() as reader:
                    found = await reader.checkpoint(log.name)
        if not found or (progress := found[0]).identity != header.identity:
            return None
        is_untouched = tracked.log.stamp == progress.stamp and not self.indexer.is_rechecking(tracked)
        is_of_this_file = is_untouched or await tracked.log.starts_with(progress.position)
        return Checkpoint(progress.position, found[1]) if is_of_this_file else None

    async def look_up(
        self, log: Log, seq: int, message_ids: Sequence[str], *, ops: bool
    ) -> tuple[Collection[str], Sequence[Object]] | None:
        tracked = self._tracker.of(log)
        with suppress(Unavailable):
            async with self.cache.read() as reader:
                rows = await reader.session(log.name, self._tracker.listing(tracked).identity)
                # With no end yet, a writer is being loaded, and `seq` is that of the checkpoint that it was given.
                if rows and seq <= rows.progress.position.seq <= (tracked.end.seq if tracked.end else seq):
                    return await rows.places(message_ids, seq), await rows.ops() if ops else []
        return None

    async def prepare(
        self, log: Log | Header, batch: NewBatch, listing: Listing, before: States, states: States
    ) -> None:
        """The worker reads the log itself, later, so nothing has to commit with it."""

    def prepare_all(self, header: Header, batches: AsyncIterator[NewBatch]) -> AsyncIterator[NewBatch]:
        return batches

    def update(self, log: Log, end: Position, listing: Listing, states: States) -> int | None:
        assert isinstance(log, FileLog)
        # The worker has only the built-in projections, so the states of any others are sent to it.
        custom_states = self._registry.save(states, exclude=BUILT_IN_KEYS) if len(states) > len(BUILT_IN_KEYS) else None
        tracked = self._tracker.written(log, end, listing, states, custom_states)
        if tracked.indexed != end.seq or custom_states:
            self.indexer.queue(tracked)
        return tracked.indexed

    def release(self, log: Log) -> None:
        if not log.gone and (tracked := self._tracker.get(log.name)):
            self._tracker.released(tracked, behind=self.indexer.is_queued(tracked))

    async def count(self, scope: str) -> int:
        return self._catalog.count(scope)

    async def size(self, scope: str) -> int:
        return 0 if scope else await asyncio.to_thread(bytes_in, self.cache.folder, "")

    def recheck(self, log: Log, *, from_scratch: bool = False) -> None:
        if not log.gone and (from_scratch or not self._catalog[log.name].fault):
            tracked = self._tracker.of(log)
            self.indexer.recheck(tracked)
            self._invalidate(tracked)

    async def remember(self, log: Log, use: Callable[[Remembered], Awaitable[T]]) -> T | None:
        tracked = self._tracker.of(log)
        if self.indexer.is_dropping(log.name) or not self.cache.exists():
            return None
        try:
            async with self.cache.read() as reader:
                await reader.epoch()  # This checks the cache's version.
                if not await reader.remembered(log.name, ""):
                    return None
            await self.indexer.wait_for(tracked)  # Only the worker compares the rows with the log.
            async with self.cache.read() as reader:
                remembered = await reader.remembered(log.name, self._tracker.listing(tracked).identity)
                return await use(remembered) if remembered else None
        except Unavailable as error:
            if error.corrupt:
                return None
            # A repair that went ahead without these rows would discard what may be the only good copy.
            raise StorageError(f"the cache cannot be read just now; nothing was changed: {error}") from None

    async def rebuild(self, scope: str) -> None:
        logs = [tracked for tracked in self._tracker if scope in ("", tracked.log.scope)]
        if scope:
            self.indexer.drop(tracked.log.name for tracked in logs)
        else:
            self.cache.request_rebuild("it was asked for")
        for tracked in logs:
            self._tracker.set_indexed(tracked, None)
            if not self._catch_up:
                self.indexer.queue(tracked)
        self.indexer.queue_later(logs)

    @asynccontextmanager
    async def purging(self, names: Collection[str]) -> AsyncIterator[None]:
        async with self._purge_mark.held():
            try:
                yield
            finally:  # A purge that fails may have removed a log, and nobody can then ask for it again.
                self.indexer.drop(name for name in names if not self._tracker.get(name))
                for tracked in filter(None, map(self._tracker.get, names)):
                    with suppress(SessionError):  # Indexing the log that has the name now drops a deleted one's rows.
                        await self.indexer.wait_for(tracked)
                clean = await self.indexer.scrub()
            if not clean:
                raise StorageError("the logs are gone, but the cache folder could not be cleared of their text")

    async def _run(self) -> None:
        for tracked in list(self._tracker):  # A turn that is open at the start may have died with the last gateway.
            if (listing := self._catalog[tracked.log.name]).open_turn:
                self.watchers.notify(tracked.log, listing)
        await self.indexer.run()

    def _on_change(self, old: FileLog | None, new: FileLog | None) -> None:
        if old and old is new:
            return self._invalidate(self._tracker.of(old))
        listing = None
        if old:
            tracked, listing = self._tracker.remove(old)
            self.indexer.unqueue(tracked)
            self.indexer.drop([old.name], tracked.end)
        if new:
            listing = stale_listing(listing) if listing else listing_from_name(new.name)
            self.indexer.queue(self._tracker.add(new, listing))

    def _on_compacted(self, log: FileLog, old_end: Position) -> None:
        self._tracker.compacted(tracked := self._tracker.of(log), old_end)
        self.indexer.queue(tracked)

    def _indexed_listing(self, name: str, identity: str) -> Listing | None:
        """None unless the cache's rows are known to be of the present log. Others could show an earlier one's text."""
        tracked, listing = self._tracker.get(name), self._catalog.get(name)
        return listing if tracked and tracked.indexed is not None and listing and listing.identity == identity else None

    def _invalidate(self, tracked: Tracked) -> None:
        self._tracker.invalidate(tracked)
        self.indexer.queue(tracked)

    async def _cache_with(self, tracked: Tracked, deadline: float | None, *, on_disk: bool) -> Cache:
        """A cache that holds the session: the one on disk if it is working, or else the spare one in memory."""
        try:
            async with asyncio.timeout_at(deadline):
                if on_disk and await self.indexer.wait_for(tracked):
                    return self.cache
                spare, job = self.cache.spare(), Job(tracked.log.name, tracked.log.size, tracked.end)
                while True:
                    report = await spare.run([job])
                    outcome = report.outcomes[0] if report.outcomes else Outcome(failure=report.failure)
                    if outcome.position is None:
                        raise outcome.error(tracked.log)
                    self.indexer.note_outcome(tracked, job, outcome)
                    if outcome.listing:
                        return spare
        except TimeoutError:
            raise StillIndexing(tracked.end.seq if tracked.end else -1, self.indexer.progress(tracked)) from None


def _with_cut(listing: Listing, rows: SessionRows) -> Listing:
    """Only the cache knows that a log was cut short, so the listing that its writer makes cannot say so."""
    return replace(listing, gaps=(*listing.gaps, rows.progress.cut)) if rows.progress.cut else listing
