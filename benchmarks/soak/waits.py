"""How long writes and subscribers waited, in calm and around each disturbance."""

import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

UPGRADE, FAILOVER, CALM = "Around the upgrade", "Around the failover", "At other times"
WRITE, SUBSCRIBER = "A write, with all its attempts", "A subscriber, for an event (sampled)"


class Waits:
    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()  # by who waited
        self.longest: defaultdict[tuple[str, str], float] = defaultdict(float)  # seconds, by who and when
        self._ends: dict[str, float] = {}  # of the disturbances that have begun

    @contextmanager
    def disturbance(self, name: str) -> Iterator[None]:
        self._ends[name] = math.inf
        yield
        self._ends[name] = time.monotonic()

    @contextmanager
    def timing(self, who: str) -> Iterator[None]:
        """A wait counts towards each disturbance that it overlaps."""
        start = time.monotonic()
        yield
        self.counts[who] += 1
        for when in [name for name, end in self._ends.items() if start < end] or [CALM]:
            self.longest[who, when] = max(self.longest[who, when], time.monotonic() - start)
