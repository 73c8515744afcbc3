"""Shows where a query lies in a text, and how often it was found."""

from collections.abc import Iterable, Iterator, Sequence

from gateway.cli.output import count
from projections.search.patterns import Mode, Pattern, Range, pattern_for
from projections.search.windows import MOST_COUNTED

_STRICTEST_FIRST: tuple[Mode, ...] = "substring", "words", "prefix"


def find_ranges(lines: Sequence[str], query: str) -> list[list[Range]]:
    """The places of the query in each line, by the strictest way of matching that finds any."""
    for pattern in _patterns(query, _STRICTEST_FIRST):
        ranges = [sorted(pattern.ranges(line, len(line))) for line in lines]
        if any(ranges):
            return ranges
    return [[] for _ in lines]


def first_match(text: str, query: str, modes: Sequence[Mode] = _STRICTEST_FIRST) -> int | None:
    """Where the first match starts, by the first way of matching that finds all of the query."""
    for pattern in _patterns(query, modes):
        if all(pattern.counts(text)) and (found := next(pattern.ranges(text, 0), None)):
            return found[0]
    return None


def _patterns(query: str, modes: Sequence[Mode]) -> Iterator[Pattern]:
    return (pattern for mode in modes if not (pattern := pattern_for(query, mode)).is_empty)


def hit_count(hits: int) -> str:
    return count(hits, "hit") + (" or more" if hits >= MOST_COUNTED else "")


def highlighted(text: str, ranges: Iterable[Sequence[int]], style: str = "") -> list[tuple[str, str]]:
    """Parts for `echo`. The ranges must be in order, and may overlap."""
    parts, at = [], 0
    for start, end in ranges:
        parts += [(text[at:start], style), (text[max(at, start) : end], "bold reverse")]
        at = max(at, end)
    return [*parts, (text[at:], style)]
