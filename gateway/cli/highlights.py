"""Shows where a query lies in a text."""

from collections.abc import Iterable, Sequence

from projections.search.patterns import Mode, Range, pattern_for

_STRICTEST_FIRST: tuple[Mode, ...] = "substring", "words", "prefix"


def find_ranges(lines: Sequence[str], query: str) -> list[list[Range]]:
    """The places of the query in each line, by the strictest way of matching that finds any."""
    for mode in _STRICTEST_FIRST:
        if not (pattern := pattern_for(query, mode)).is_empty:
            ranges = [sorted(pattern.ranges(line, len(line))) for line in lines]
            if any(ranges):
                return ranges
    return [[] for _ in lines]


def highlighted(text: str, ranges: Iterable[Sequence[int]], style: str = "") -> list[tuple[str, str]]:
    """Parts for `echo`. The ranges must be in order, and may overlap."""
    parts, at = [], 0
    for start, end in ranges:
        parts += [(text[at:start], style), (text[max(at, start) : end], "bold reverse")]
        at = max(at, end)
    return [*parts, (text[at:], style)]
