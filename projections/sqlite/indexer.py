"""The queue of logs that the cache is behind on. Nothing here can fail a write; at worst, reads take longer."""

import asyncio
import logging
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice, zip_longest

from msgspec.structs import replace

from persistence.names import Loggable
from persistence.store import Position
from projections.folds import BUILT_IN
from projections.folds.turn import TURN
from projections.listing import Fault, is_blank
from projections.registry import States
from projections.sqlite.cache import DiskCache
from projections.sqlite.jobs import Job, Outcome
from projections.sqlite.tracker import Tracked, Tracker

_GATHER_SECONDS = 0.2  # Writes that nobody is waiting to read are indexed together.
# A job costs as much as ten small commits do. So while sessions are written again and again, gathering goes on.
_BUSY_WRITES_A_SECOND = 500
_BUSY_CHECK_SECONDS = 0.05
_LONGEST_GATHER_SECONDS = 2
_MOST_GATHERED_EVENTS = 10_000
_WORKER_IDLE_SECONDS = 60
_RETRY_SECONDS = (0.02, 0.1, 0.5, 1.0)
_JOBS_AT_ONCE = 256
_EVENTS_WORTH_STATES = 20

logger = logging.getLogger(__name__)


class Indexer:
    """Works in steps. Each step is one transaction of the cache, on as many logs as fit into it."""

    def __init__(self, cache: DiskCache, tracker: Tracker, check_file: Callable[[str], None], catch_up: bool) -> None:
        self._cache, self._tracker, self._check_file, self._catch_up = cache, tracker, check_file, catch_up
        # Dicts of None are ordered sets. Each log that is behind waits in one of the first two.
        self._in_use: dict[Tracked, None] = {}
        self._backlog: dict[Tracked, None] = {}  # Nobody has asked for these, so they go last, or never.
        self._to_drop: dict[str, Position | None] = {}
        self._dropping: dict[str, Position | None] = {}
        self._awaited: dict[Tracked, None] = {}  # Readers ask again after each step, for as long as they wait.
        self._failed: dict[Tracked, Outcome] = {}
        self._offsets: dict[Tracked, int] = {}  # how far each unfinished job has got
        self._to_recheck: set[Tracked] = set()
        self._went_first = ""  # the scope that was first in the last step
        self._scrubs: list[asyncio.Future[bool]] = []
        self._finishing = self._served_readers = False
        self._left_jobs = False  # The last step ran out of time, so the next need not wait for more work.
        self._requeued = 0  # how often a log that was already in the queue has been queued again
        self._put_off = 0.0  # the seconds by which the last gathering outlasted the usual one
        self._has_work, self._skip_delay, self._stepped = asyncio.Event(), asyncio.Event(), asyncio.Event()
        cache.on_rebuild_request = self._wake

    def pending(self, scope: str | None, *, listings: bool = False) -> int:
        if scope is None or self._tracker.catalog.count(scope) == len(self._tracker):
            in_use = sum(one.end is None for one in self._in_use) if listings else len(self._in_use)
            return len(self._backlog) + in_use
        behind = (one for one in chain(self._backlog, self._in_use) if one.log.scope == scope)
        return sum(one.end is None or not listings for one in behind)

    def is_queued(self, tracked: Tracked) -> bool:
        return tracked in self._in_use

    def is_dropping(self, name: str) -> bool:
        return name in self._to_drop or name in self._dropping

    def is_rechecking(self, tracked: Tracked) -> bool:
        return tracked in self._to_recheck

    def progress(self, tracked: Tracked) -> float:
        return min(1.0, self._offsets.get(tracked, 0) / max(1, tracked.log.size))

    def queue(self, tracked: Tracked) -> None:
        """Note that a session is in use and that its rows may be behind."""
        if not tracked.log.gone:  # A read can outlast its session.
            self._backlog.pop(tracked, None)
            self._requeued += tracked in self._in_use
            self._in_use[tracked] = None
            self._has_work.set()

    def queue_later(self, logs: Iterable[Tracked]) -> None:
        self._backlog |= {tracked: None for tracked in logs if tracked not in self._in_use}
        self._has_work.set()

    def unqueue(self, tracked: Tracked) -> None:
        for waiting in (self._backlog, self._in_use, self._offsets, self._failed):
            waiting.pop(tracked, None)
        self._to_recheck.discard(tracked)

    def recheck(self, tracked: Tracked) -> None:
        """Have a session's rows checked against every byte of its log that they were made from."""
        self._to_recheck.add(tracked)

    def drop(self, names: Iterable[str], end: Position | None = None) -> None:
        """Have these sessions' rows removed, ahead of any other work on them.

        If a log was only moved, `end` is where it ends. Rows that go further are kept, for a repair if it comes back.
        """
        for name in names:
            self._to_drop[name] = self._to_drop.get(name, end) and end
        self._wake()

    async def scrub(self) -> bool:
        """Leave no trace of dropped rows in the cache's files. False if that failed."""
        self._scrubs.append(done := asyncio.get_running_loop().create_future())
        self._wake()
        return bool(await done)

    async def flush(self, scope: str, seconds: float) -> None:
        """Give an owner's recent writes a moment to be indexed, and as much longer as indexing them was put off."""
        recent = [(one, one.end if _behind(one) else None) for one in self._in_use if one.log.scope == scope]

        def is_waiting() -> bool:  # Later writes keep a log in the queue, and are not waited for.
            return any(
                one in self._in_use and (end is None or one.indexed is None or one.indexed < end.seq)
                for one, end in recent
            )

        with suppress(TimeoutError):
            async with asyncio.timeout(seconds + self._put_off):
                while not self._cache.failures and (self._cache.needs_rebuild or is_waiting()):
                    await self._next_step()

    async def wait_for(self, tracked: Tracked) -> bool:
        """Wait until the cache has every change to a history so far. False if it cannot get that far just now."""
        needed = self._tracker.last_change(tracked) if tracked.end else None

        def is_ready() -> bool:
            latest = self._tracker.last_change(tracked)
            if self._cache.needs_rebuild or tracked.indexed is None or tracked.end is None:
                return False
            return tracked.indexed >= (latest if needed is None else min(needed, latest))

        self._failed.pop(tracked, None)
        while not is_ready():
            if tracked in self._failed:
                raise self._failed[tracked].error(tracked.log)
            if self._cache.failures > 1 or self._finishing:
                return False
            self.queue(tracked)
            self._awaited[tracked] = None
            await self._next_step()
        return True

    async def is_ready_within(self, tracked: Tracked, seconds: float) -> bool:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                return await self.wait_for(tracked)
        return False

    def note_outcome(self, tracked: Tracked, job: Job, outcome: Outcome) -> bool:
        """Take note of how far a job got in reading its log. True if that is the present end of the log."""
        assert outcome.position
        if not outcome.listing:
            self._offsets[tracked] = outcome.position.offset
            return False
        self._offsets.pop(tracked, None)
        if is_current := job.size == tracked.log.size and not tracked.log.gone:
            listing = outcome.listing
            if job.end and outcome.position.seq < job.end.seq and not listing.fault:
                listing = replace(listing, blank=False, fault=Fault("the log was cut short by another program"))
            self._tracker.on_indexed(tracked, outcome.position, listing)
        return is_current

    async def run(self) -> None:
        """Work until `finish` is called and what was written meanwhile is indexed."""
        while not self._finishing or ((self._in_use or self._to_drop) and not self._cache.failures):
            try:
                if await self._wait_for_work():
                    await self._step()
            except Exception:
                logger.exception("A step of indexing failed")
                self._cache.failures += 1
                self._to_drop = self._dropping | self._to_drop
                await self._cache.stop_worker()
                self._end_step()

    def finish(self) -> None:
        self._finishing, self._catch_up = True, False
        self._wake()

    def _wake(self) -> None:
        self._has_work.set()
        self._skip_delay.set()

    async def _next_step(self) -> None:
        self._wake()
        await self._stepped.wait()

    def _end_step(self) -> None:
        self._stepped.set()
        self._stepped = asyncio.Event()

    async def _wait_for_work(self) -> bool:
        urgent = self._finishing or self._cache.needs_rebuild or self._to_drop or self._scrubs or self._cache.unswept
        if self._cache.failures:
            await asyncio.sleep(_RETRY_SECONDS[min(self._cache.failures, len(_RETRY_SECONDS)) - 1])
        elif urgent or (self._catch_up and self._backlog):
            pass
        elif not self._in_use:
            self._put_off = 0
            self._has_work.clear()
            self._skip_delay.clear()
            self._end_step()
            if not await _is_set_within(self._has_work, _WORKER_IDLE_SECONDS):
                await self._cache.close_readers()  # The last connection to close removes the write-ahead log.
                await self._cache.stop_worker()
            return False
        elif not (self._offsets or self._left_jobs):
            await self._gather()
        return True

    async def _gather(self) -> None:
        """Let writes gather, until a reader wants them."""
        usual_end, seconds, requeued = time.monotonic() + _GATHER_SECONDS, _GATHER_SECONDS, self._requeued
        self._put_off = 0
        while not await _is_set_within(self._skip_delay, seconds):
            is_busy = self._requeued - requeued >= _BUSY_WRITES_A_SECOND * seconds
            if not is_busy or sum(map(_behind, self._in_use)) >= _MOST_GATHERED_EVENTS:
                return
            self._put_off, seconds, requeued = time.monotonic() - usual_end, _BUSY_CHECK_SECONDS, self._requeued
            if self._put_off >= _LONGEST_GATHER_SECONDS - _GATHER_SECONDS:
                return

    async def _step(self) -> None:
        self._cache.check_exists()
        self._skip_delay.clear()
        if self._scrubs and (self._cache.failures or not (self._to_drop or self._cache.unswept)):
            await self._scrub()
        if self._cache.needs_rebuild:
            await self._start_afresh()
        awaited, self._awaited = [tracked for tracked in self._awaited if tracked in self._in_use], {}
        # Sessions that readers wait for go alone, to be answered soon. They do so only every other step, or readers
        # could starve the rest.
        self._served_readers = bool(awaited) and not self._served_readers
        queued = self._by_turns(awaited if self._served_readers else self._in_use)
        if self._catch_up and not self._served_readers:
            queued = chain(queued, self._backlog)
        jobs = {tracked: _job(tracked, tracked in self._to_recheck) for tracked in islice(queued, _JOBS_AT_ONCE)}
        dropped = self._dropping = {
            name: self._to_drop.pop(name) for name in list(islice(self._to_drop, _JOBS_AT_ONCE))
        }
        outcomes = await self._cache.write([*(Job(name, None, end) for name, end in dropped.items()), *jobs.values()])
        self._dropping, self._left_jobs = {}, len(outcomes) < len(dropped) + len(jobs)
        self._to_drop = dict(islice(dropped.items(), len(outcomes), None)) | self._to_drop
        for (tracked, job), outcome in zip(jobs.items(), outcomes[len(dropped) :], strict=False):
            if not tracked.log.gone:
                self._record(tracked, job, outcome)
        self._end_step()

    def _by_turns(self, queued: Iterable[Tracked]) -> Iterator[Tracked]:
        """One log of each owner, then a second, and so on. The first may fill the step, so owners take turns at it."""
        by_owner: dict[str, list[Tracked]] = {}
        for tracked in queued:
            by_owner.setdefault(tracked.log.scope, []).append(tracked)
        owners = sorted(by_owner, key=lambda scope: (scope <= self._went_first, scope))
        self._went_first = owners[0] if owners else self._went_first
        return filter(None, chain.from_iterable(zip_longest(*(by_owner[scope] for scope in owners))))

    async def _scrub(self) -> None:
        waiting, self._scrubs = self._scrubs, []
        clean = not (self._to_drop or self._cache.unswept or (await self._cache.run([], scrub=True)).failure)
        if not clean:
            self._cache.request_rebuild("it could not be cleared of purged text in place")
            await self._start_afresh()
        for done in waiting:
            if not done.done():
                done.set_result(clean or not self._cache.exists())

    async def _start_afresh(self) -> None:
        for tracked in self._tracker:
            self._tracker.set_indexed(tracked, None)
        self.queue_later(self._tracker)
        await self._cache.delete()

    def _record(self, tracked: Tracked, job: Job, outcome: Outcome) -> None:
        if outcome.position is None:
            self._tracker.set_indexed(tracked, None)
            self.unqueue(tracked)
            if outcome.missing:
                self._check_file(job.name)
            if not tracked.log.gone:
                logger.warning("The log %s could not be indexed: %s", Loggable(job.name), outcome.failure)
                self._failed[tracked] = outcome
        elif self._came_under_suspicion(tracked, job):
            pass  # It stays in the queue.
        else:
            self._to_recheck.discard(tracked)
            self._tracker.set_indexed(tracked, outcome.position.seq)
            if self.note_outcome(tracked, job, outcome):
                self.unqueue(tracked)
            elif tracked in self._in_use:  # It goes to the back of the queue, so that a busy session starves no other.
                self._in_use[tracked] = self._in_use.pop(tracked)

    def _came_under_suspicion(self, tracked: Tracked, job: Job) -> bool:
        """Whether a session's rows were put in doubt while its job ran."""
        unchecked = tracked in self._to_recheck and not job.recheck
        return unchecked or (job.trusted and tracked.indexed is None) or job.name in self._to_drop


def _behind(tracked: Tracked) -> int:
    """How many events the cache is known to lack."""
    return tracked.end.seq - (-1 if tracked.indexed is None else tracked.indexed) if tracked.end else 0


def _job(tracked: Tracked, recheck: bool) -> Job:
    log, trusted = tracked.log, tracked.indexed is not None
    job = Job(log.name, log.size, tracked.end, trusted, tracked.custom_states or {}, recheck, tracked.compaction)
    if tracked.states and _saves_folding(tracked.states, _behind(tracked)):
        job.built_in_states = BUILT_IN.save(tracked.states)
    return job


def _saves_folding(states: States, events: int) -> bool:
    """Whether a job should bring its writer's states, so that the worker need not fold these many events."""
    if turn := TURN.of(states).open:
        return not turn.size and events >= _EVENTS_WORTH_STATES  # Its drafts and calls may be large.
    return not is_blank(states)  # The cache may know that a log which looks blank once held a conversation.


async def _is_set_within(event: asyncio.Event, seconds: float) -> bool:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await event.wait()
    return event.is_set()
