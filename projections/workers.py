"""Knowing whether there are workers to answer prompts."""

import math
from collections.abc import Callable
from time import monotonic


class Workers:
    def __init__(self, tell_replicas: Callable[[], None] = lambda: None) -> None:
        self.seen_at = -math.inf  # when a worker last asked any replica for prompts, by the monotonic clock
        self._tell_replicas = tell_replicas

    def seen_here(self) -> None:
        if monotonic() - self.seen_at > 1:  # A busy worker asks many times a second.
            self.seen_at = monotonic()
            self._tell_replicas()

    def seen_elsewhere(self) -> None:
        self.seen_at = monotonic()
