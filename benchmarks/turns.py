"""Measuring several sides in turn, so that whatever else the machine is doing falls on them alike."""

from collections import defaultdict
from collections.abc import Callable, Mapping
from statistics import median

Figures = Mapping[str, float]
Side = Callable[[], Figures]
Samples = defaultdict[str, list[float]]  # Each figure's value in each run


def interleave(runs: int, *sides: Side | None, calls: int = 1) -> list[Samples]:
    """Call the sides in the order A B A B, and return the samples of each. A side that is None has none.

    A side must leave nothing at work when it returns, or the next one pays for that.
    Where one call is too short to time well, a run is the median of several `calls`, which also alternate.
    """
    samples = [Samples(list) for _ in sides]
    for _ in range(runs):
        rounds = [[side() if side else {} for side in sides] for _ in range(calls)]
        for of_side, figures in zip(samples, zip(*rounds, strict=True), strict=True):
            for name in figures[0]:
                of_side[name].append(median(call[name] for call in figures))
    return samples
