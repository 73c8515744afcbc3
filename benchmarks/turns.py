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
        for of_side, figures in zip(samples, one_run(*sides, calls=calls), strict=True):
            for name, value in figures.items():
                of_side[name].append(value)
    return samples


def one_run(*sides: Side | None, calls: int) -> list[Figures]:
    """The medians of each side's figures, over that many alternating calls."""
    rounds = [[side() if side else {} for side in sides] for _ in range(calls)]
    return [{name: median(call[name] for call in side) for name in side[0]} for side in zip(*rounds, strict=True)]
