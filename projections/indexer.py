"""Keeping the cache up with the logs. Nothing here can fail a write; at worst, reads take longer."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import chain, islice
from pathlib import Path
from typing import TypeVar

from persistence.errors import Gone, SessionError, StorageError
from persistence.log import START, LogStore, Position, Stamp
from projections.catalog import Catalog, Entry
from projections.jobs import Job, Outcome, Report
from projections.listing import stale_listing
from projections.purge_mark import PurgeMark
from projections.registry import Saved
from projections.sqlite.cache import Cache, DiskCache, SpareCache, Unavailable
from projections.sqlite.reader import Reader
from projections.startup import entry_for
from projections.views import View

T = TypeVar("T")

_GATHER_SECONDS = 0.2  # Writes that nobody is waiting to read are indexed together.
_WORKER_IDLE_SECONDS = 60
_RETRY_SECONDS = (0.02, 0.1, 0.5, 1.0)
_JOBS_AT_ONCE = 256
_OLDER = "an older copy has taken its place"

logger = logging.getLogger(__name__)


class Indexer:
    """Implements Index."""

    def __init__(self, data: Path, store: LogStore, catalog: Catalog, *, catch_up: bool) -> None:
        self.cache = DiskCache(data)
        self._data, self._store, self._catalog, self._catch_up = data, store, catalog, catch_up
        self._spare: SpareCache | None = None
        # Dicts as ordered sets. Each entry that is behind waits in `_stored` or in `_used`.
        self._stored: dict[Entry, None] = {}
        self._used: dict[Entry, None] = {}
        self._awaited: dict[Entry, int] = {}
        self._dropped: dict[str, None] = {}
        self._unreadable: dict[Entry, Outcome] = {}
        self._offsets: dict[Entry, int] = {}  # how far an unfinished job has got
        self._extras: dict[Entry, tuple[Position | None, Saved]] = {}  # kept, as the actor may go before the job runs
        self._scrubs: list[asyncio.Future[bool]] = []
        self._purges = PurgeMark(data)
        self._epoch: str | None = None
        self._commits = 0  # A cache that has made fewer is an older copy.
        self._failures = 0
        self._ruined = False
        self._closing = False
        self._favoured = False
        self._has_work = asyncio.Event()
        self._hurry = asyncio.Event()
        self._stepped = asyncio.Event()

    @property
    def pending(self) -> int:
        return len(self._stored) + len(self._used)

    def pending_in(self, scope: str) -> int:
        if self._catalog.count(scope) == len(self._catalog):
            return self.pending
        return sum(entry.scope == scope for entry in chain(self._stored, self._used))

    def unread_in(self, scope: str) -> int:
        """How many of the pending sessions may have a list row that is not exact."""
        if self._catalog.count(scope) == len(self._catalog):
            return len(self._stored) + sum(entry.end is None for entry in self._used)
        return sum(entry.scope == scope and entry.end is None for entry in chain(self._stored, self._used))

    async def load(self) -> None:
        """Fill the catalog from the cache and the store."""
        cached = {}
        if self._purges.left_by_a_crash():
            await self.cache.wipe()
            self._purges.clear()
        try:
            async with self.cache.read() as reader:
                self._epoch, self._commits = await reader.epoch(), await reader.commits()
                cached = await reader.listings()
        except Unavailable as error:
            self.complain(error)
        found = await self._store.list({name: row[0].stamp for name, row in cached.items() if row[0].stamp})
        self._catalog.load(entry_for(log, cached.pop(log.name, None)) for log in found)
        self._stored = {entry: None for entry in self._catalog if entry.end is None}
        self._dropped = dict.fromkeys(cached)
        self._has_work.set()

    async def run(self) -> None:
        """Work until `finish` is called and what was written meanwhile is indexed."""
        while not self._closing or ((self._used or self._dropped) and not self._failures):
            if await self._wait_for_work():
                await self._step()

    async def close(self) -> None:
        if self._spare:
            await self._spare.close()
        await self.cache.close()

    def finish(self) -> None:
        self._closing = True
        self._catch_up = False
        self._wake()

    def touch(self, entry: Entry) -> None:
        """Note that a session is in use and that its rows may be behind."""
        if entry.gone:  # A read can outlast its session.
            return
        self._stored.pop(entry, None)
        self._used[entry] = None
        if entry.extra_states and (extra := entry.extra_states()):
            self._extras[entry] = entry.end, extra
        self._has_work.set()

    def distrust(self, entry: Entry, stamp: Stamp | None) -> None:
        """Have the rows checked against a log that changed behind our back."""
        entry.indexed = None
        self._extras.pop(entry, None)
        if not entry.live:
            entry.stamp, entry.size, entry.end = stamp, stamp.size if stamp else entry.size, None
            self._catalog.update(entry, stale_listing(entry.listing))
        self.touch(entry)

    def remove(self, entry: Entry) -> None:
        """Take a session whose log is gone out of the list and the cache."""
        self._catalog.remove(entry)
        self._settle(entry)
        self._dropped[entry.name] = None
        self._wake()

    def reindex(self, scope: str) -> None:
        """One owner may have only their own rows made again, so as not to slow everyone."""
        if not scope:
            self._rebuild("it was asked for")
        for entry in self._catalog.within(scope) if scope else self._catalog:
            if scope:
                self._dropped[entry.name], entry.indexed = None, None
            if self._catch_up and entry not in self._used:
                self._stored[entry] = None
            else:
                self.touch(entry)
        self._wake()

    @asynccontextmanager
    async def purging(self, names: Iterable[str]) -> AsyncIterator[None]:
        """Around the removal of logs. When the block has ended, no file of the cache holds their text."""
        await self._purges.begin()
        yield
        self._dropped |= {name: None for name in names if not self._catalog.get(name)}
        self._scrubs.append(scrubbed := asyncio.get_running_loop().create_future())
        self._wake()
        if not await scrubbed:
            raise StorageError("the logs are gone, but the cache folder could not be cleared of their text")
        self._purges.end()

    def complain(self, error: Unavailable) -> None:
        if error.ruined:
            self._rebuild(str(error))
        else:
            self._notice_deletion()

    @asynccontextmanager
    async def read_current(self) -> AsyncIterator[Reader]:
        """A view of the cache on disk that holds all that has been indexed."""
        commits = self._commits
        async with self.cache.read() as reader:
            if await reader.commits() < commits:
                raise Unavailable(_OLDER, ruined=commits <= self._commits)  # Unless a rebuild has begun meanwhile.
            yield reader

    def progress(self, entry: Entry) -> float:
        return min(1.0, self._offsets.get(entry, 0) / max(1, entry.size))

    async def flush(self, seconds: float) -> None:
        """Give recent writes a moment to be indexed."""
        recent = list(self._used)
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while not self._failures and (self._ruined or any(entry in self._used for entry in recent)):
                    await self._next_step()

    async def waypoint(self, entry: Entry, seq: int) -> Position:
        """Somewhere before the event `seq` to start reading the log. It does not wait for indexing."""
        if entry.indexed is not None:
            with suppress(Unavailable):
                async with self.cache.read() as reader:
                    session = await reader.session(entry.name)
                    if session and session.progress.identity == entry.listing.identity:
                        return await session.waypoint(seq)
        return START

    async def notice_changes(self, entry: Entry) -> None:
        """Check that nothing else has touched the log of a cold session."""
        if not entry.live:
            (stamp,) = await self._store.locate([entry.name])
            if stamp != entry.stamp and not entry.live:
                self.distrust(entry, stamp)

    async def read(self, entry: Entry, look: Callable[[View | None, int], Awaitable[T]]) -> T:
        await self.notice_changes(entry)
        for attempt in range(6):
            before = entry.listing.changed if entry.end else None
            spare = attempt >= 3 or not await self._wait_until_indexed(entry)
            cache = await self._fill_spare(entry) if spare else self.cache
            if entry.gone:
                raise Gone(f"no session {entry.listing.id!r}")
            # Events after the last change to the history need not be indexed for its rows to be current.
            head, changed = entry.end.seq if entry.end else -1, entry.listing.changed
            needed = min(changed, (entry.indexed or -1) if before is None else before)
            try:
                async with self.read_current() if attempt and not spare else cache.read() as reader:
                    session = await reader.session(entry.name)
                    if session and session.progress.identity == entry.listing.identity:
                        at = session.progress.position.seq
                        if at >= needed:
                            return await look(session, max(head, at) if at >= changed else at)
                    elif not entry.listing.identity:
                        return await look(None, -1)
                await self.cache.close_readers()  # They may be looking at a file that has been replaced.
                self.distrust(entry, entry.stamp)
            except Unavailable as error:
                if not spare:
                    self.complain(error)
        raise StorageError(f"session {entry.listing.id!r} could not be indexed")

    def _notice_deletion(self) -> None:
        # The worker would go on writing to the deleted file, which no new reader can open.
        if self._epoch and not self.cache.exists():
            self._rebuild("it was deleted")

    def _rebuild(self, cause: str) -> None:
        if not self._ruined:
            logger.warning("Rebuilding the cache from the logs: %s", cause)
            self._ruined = True
            self._wake()

    async def _wait_until_indexed(self, entry: Entry) -> bool:
        """False if the cache on disk cannot be brought that far just now."""
        needed = entry.listing.changed if entry.end else None

        def ready() -> bool:
            if self._ruined or entry.indexed is None or entry.end is None:
                return False
            return entry.indexed >= (entry.listing.changed if needed is None else min(needed, entry.listing.changed))

        if ready():
            return True
        self._unreadable.pop(entry, None)
        self._awaited[entry] = self._awaited.get(entry, 0) + 1
        try:
            while not entry.gone and not ready():
                if entry in self._unreadable:
                    raise _failure(entry, self._unreadable[entry])
                if self._failures > 1 or self._closing:
                    return False
                self.touch(entry)
                await self._next_step()
            return True
        finally:
            if waiting := self._awaited.pop(entry) - 1:
                self._awaited[entry] = waiting

    async def _fill_spare(self, entry: Entry) -> Cache:
        spare = self._spare = self._spare or SpareCache(self._data)
        job = Job(entry.name, entry.size, entry.end)
        while True:
            report = await spare.run([job])
            outcome = report.outcomes[0] if report.outcomes else Outcome(failure=report.failure)
            if outcome.position is None:
                raise _failure(entry, outcome)
            self._offsets[entry] = outcome.position.offset
            if outcome.listing:
                self._learn(entry, job, outcome)
                return spare

    async def _next_step(self) -> None:
        self._wake()
        await self._stepped.wait()

    def _wake(self) -> None:
        self._has_work.set()
        self._hurry.set()

    async def _wait_for_work(self) -> bool:
        if self._failures:
            await asyncio.sleep(_RETRY_SECONDS[min(self._failures, len(_RETRY_SECONDS)) - 1])
        elif self._closing or self._ruined or self._dropped or self._scrubs or (self._catch_up and self._stored):
            pass
        elif not self._used:
            self._has_work.clear()
            self._hurry.clear()
            self._announce_step()
            if not await _happens(self._has_work, _WORKER_IDLE_SECONDS):
                await self.cache.stop_worker()
            return False
        elif not self._offsets:
            await _happens(self._hurry, _GATHER_SECONDS)
        return True

    async def _step(self) -> None:
        self._notice_deletion()
        self._hurry.clear()
        if self._scrubs and (self._failures or not self._dropped):
            await self._scrub()
        if self._ruined:
            await self._wipe()
        awaited = [entry for entry in self._awaited if entry in self._used]
        # A reader's session goes alone, to be answered soon; but not twice running, or readers would starve the rest.
        self._favoured = bool(awaited) and not self._favoured
        queued = awaited if self._favoured else chain(self._used, self._stored if self._catch_up else ())
        entries = list(islice(queued, _JOBS_AT_ONCE))
        dropped = list(islice(self._dropped, _JOBS_AT_ONCE))
        jobs = [Job(name, None) for name in dropped]
        jobs += [self._job(entry) for entry in entries]
        for name in dropped:
            del self._dropped[name]
        report = await self.cache.run(jobs)
        self._dropped |= dict.fromkeys(dropped[len(report.outcomes) :])
        if await self._accept(report):
            for entry, job, outcome in zip(
                entries, jobs[len(dropped) :], report.outcomes[len(dropped) :], strict=False
            ):
                if not entry.gone:
                    self._record(entry, job, outcome)
        self._announce_step()

    async def _scrub(self) -> None:
        waiting, self._scrubs = self._scrubs, []
        clean = not self._dropped and not (await self.cache.run([], scrub=True)).failure
        if not clean:
            self._rebuild("it could not be cleared of purged text in place")
            await self._wipe()
        for scrubbed in waiting:
            if not scrubbed.done():
                scrubbed.set_result(clean or not self.cache.exists())

    async def _wipe(self) -> None:
        self._forget_all()
        await self.cache.wipe()
        self._ruined, self._epoch, self._commits = False, None, 0

    def _job(self, entry: Entry) -> Job:
        end, kept = self._extras.get(entry, (None, {}))
        extra = entry.extra_states() if entry.extra_states else kept if end == entry.end else {}
        return Job(entry.name, entry.size, entry.end, entry.indexed is not None, extra)

    async def _accept(self, report: Report) -> bool:
        if report.failure:
            if report.ruined:
                self._rebuild(report.failure)
            elif not self._failures:
                logger.warning("The cache could not be written, and will be tried again: %s", report.failure)
            self._failures += 1
            return False
        self._failures = 0
        if self._spare:
            spare, self._spare = self._spare, None
            await spare.close()
        if report.epoch == self._epoch and report.commits <= self._commits:
            self._rebuild(_OLDER)
            return False
        self._commits = report.commits
        replaced, self._epoch = self._epoch not in (None, report.epoch), report.epoch
        if replaced:
            await self.cache.close_readers()
            self._forget_all()
        return not replaced

    def _record(self, entry: Entry, job: Job, outcome: Outcome) -> None:
        if outcome.position is None:
            entry.indexed = None
            self._settle(entry)
            if outcome.missing and not entry.live:
                self.remove(entry)
            else:
                logger.warning("The log %s could not be indexed: %s", entry.name, outcome.failure)
                self._unreadable[entry] = outcome
            return
        if job.trusted and entry.indexed is None:
            return  # It came under suspicion while the job ran.
        entry.indexed = outcome.position.seq
        self._learn(entry, job, outcome)
        if outcome.listing and job.size == entry.size:
            self._settle(entry)
            return
        if not outcome.listing:
            self._offsets[entry] = outcome.position.offset
        if entry in self._used:  # To the back of the queue, so that a busy session starves no other.
            self._used[entry] = self._used.pop(entry)

    def _learn(self, entry: Entry, job: Job, outcome: Outcome) -> None:
        if not outcome.listing:
            return
        self._offsets.pop(entry, None)
        if job.size == entry.size and (not entry.live or outcome.listing.fault):
            entry.end = outcome.position
            self._catalog.update(entry, outcome.listing)

    def _settle(self, entry: Entry) -> None:
        for waiting in (self._stored, self._used, self._offsets, self._unreadable, self._extras):
            waiting.pop(entry, None)

    def _forget_all(self) -> None:
        for entry in self._catalog:
            entry.indexed = None
            if entry not in self._used:
                self._stored[entry] = None

    def _announce_step(self) -> None:
        self._stepped.set()
        self._stepped = asyncio.Event()


def _failure(entry: Entry, outcome: Outcome) -> SessionError:
    if outcome.missing:  # Its actor may have deleted it a moment ago.
        return Gone(f"no session {entry.listing.id!r}")
    return StorageError(f"the log could not be read: {outcome.failure}")


async def _happens(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
