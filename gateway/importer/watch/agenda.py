"""Decides which files are imported next: the newest, and in lanes, so that a new line never waits for a backlog."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from heapq import heappop, heappush
from pathlib import Path

from gateway.importer.sources import Source

_FRESH_NS = 60 * 10**9
_LARGE_BYTES = 2 * 2**20
_REST_SECONDS = 0.25  # After its turn a file waits this long, so one that never stops growing is read in batches.


@dataclass
class _Lane:
    free: int
    heap: list["Job"] = field(default_factory=list)


@dataclass(order=True)
class Job:
    age: int
    source: Source = field(compare=False)
    lane: _Lane = field(compare=False)


class Agenda:
    """A file has one turn at a time. If it changes meanwhile, it gets another. `wake` is told when one may begin."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._small, self._large, self._backlog = self._lanes = _Lane(4), _Lane(2), _Lane(2)
        self._waiting: dict[Path, Job] = {}
        self._running: set[Path] = set()
        self._resting: set[Path] = set()
        self._imported_bytes: dict[Path, int] = {}

    def __len__(self) -> int:
        return len(self._waiting) + len(self._running - self._waiting.keys())

    def __contains__(self, path: Path) -> bool:
        return path in self._waiting or path in self._running

    def add(self, source: Source, changed_at: int) -> None:
        path, now = source.path, time.time_ns()
        changed_at = min(changed_at, now)  # A file from a clock that ran ahead must not always be first.
        if earlier := self._waiting.get(path):
            changed_at = max(changed_at, -earlier.age)
        if now - changed_at > _FRESH_NS:
            lane = self._backlog
        else:
            lane = self._large if source.size - self._imported_bytes.get(path, 0) > _LARGE_BYTES else self._small
        self._waiting[path] = Job(-changed_at, source, lane)
        self._line_up(path)

    def is_waiting(self, path: Path) -> bool:
        return path in self._waiting

    def has_next(self) -> bool:
        return self._next_lane() is not None

    def take(self) -> Job | None:
        """The next job that has room in its lane. Give it to `finish` afterwards."""
        if not (lane := self._next_lane()):
            return None
        job = heappop(lane.heap)
        lane.free -= 1
        del self._waiting[job.source.path]
        self._running.add(job.source.path)
        return job

    def finish(self, job: Job, *, whole: bool) -> None:
        """A job that did not get through the whole file is put back."""
        path = job.source.path
        job.lane.free += 1
        self._running.remove(path)
        self._resting.add(path)
        asyncio.get_running_loop().call_later(_REST_SECONDS, self._end_rest, path)
        if whole:
            self._imported_bytes[path] = job.source.size
        if again := self._waiting.get(path, None if whole else job):
            self.add(again.source, -again.age)  # It may now belong in another lane.
        self._wake()

    def _end_rest(self, path: Path) -> None:
        self._resting.remove(path)
        self._line_up(path)

    def _line_up(self, path: Path) -> None:
        if (job := self._waiting.get(path)) and path not in self._running and path not in self._resting:
            heappush(job.lane.heap, job)
            self._wake()

    def _next_lane(self) -> _Lane | None:
        for lane in self._lanes:
            # A job that a later one has replaced stays in its heap until it comes to the top.
            while lane.heap and self._waiting.get(lane.heap[0].source.path) is not lane.heap[0]:
                heappop(lane.heap)
            if lane.heap and lane.free:
                return lane
        return None
