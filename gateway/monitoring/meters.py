"""One gateway's running totals. Only the event loop touches them, so they are plain numbers with no locks."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Awaitable
from time import perf_counter
from typing import TypeVar

T = TypeVar("T")

BOUNDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 10.0)
UNKNOWN_METHOD = "unknown"  # Whatever a client makes up has this one label.


class Durations:
    def __init__(self) -> None:
        self.counts = [0] * (len(BOUNDS) + 1)  # The last is for what is over every bound.
        self.seconds = 0.0

    def add(self, seconds: float) -> None:
        self.counts[bisect_left(BOUNDS, seconds)] += 1
        self.seconds += seconds

    async def time(self, work: Awaitable[T]) -> T:
        began = perf_counter()
        try:
            return await work
        finally:
            self.add(perf_counter() - began)


class Meters:
    def __init__(self) -> None:
        self.calls: Counter[tuple[str, str]] = Counter()
        self.latency: defaultdict[str, Durations] = defaultdict(Durations)
        self.syncs = Durations()

    def called(self, method: str, outcome: str, began: float) -> None:
        self.calls[method, outcome] += 1
        self.latency[method].add(perf_counter() - began)
