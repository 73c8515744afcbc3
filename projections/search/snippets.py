"""The piece of a message that shows why it matched."""

from collections.abc import Iterator, Sequence
from itertools import chain

from projections.search.parts import Part, Passage
from projections.search.patterns import Pattern, Range

_BEFORE = 60
_LENGTH = 200
_LONGEST_MATCH = 1000  # Any amount of punctuation may lie between the words of a phrase.


def snippet(passages: Sequence[Passage], pattern: Pattern) -> tuple[Part, str, list[Range]]:
    """Where the match to show lies, the text around it, and the range of each match in that text."""
    for part, text, start in chain(_places_of_phrase(passages, pattern), ((*passage, 0) for passage in passages)):
        matches = ((low + start, high + start) for low, high in pattern.ranges(text[start:], _LENGTH))
        if match := next(matches, None):
            return part, *_around(text, match, matches)
    return passages[0][0], passages[0][1][:_LENGTH], []


def _places_of_phrase(passages: Sequence[Passage], pattern: Pattern) -> Iterator[tuple[Part, str, int]]:
    """The passages that have all the terms in a row, and where to begin in each so that the snippet shows that."""
    for part, text in passages:
        if pattern.as_phrase and (found := next(pattern.as_phrase.ranges(text, 0), None)):
            yield part, text, found[0] if found[1] > _LENGTH - _BEFORE else 0


def _around(text: str, first: Range, later: Iterator[Range]) -> tuple[str, list[Range]]:
    first = first[0], min(first[1], first[0] + _LONGEST_MATCH)
    start = max(0, first[0] - _BEFORE)
    if start:
        start = text.find(" ", start, first[0]) + 1 or start
    end = max(first[1], start + _LENGTH)
    if end < len(text) and (space := text.rfind(" ", max(first[1], end - 20), end)) > 0:
        end = space
    ranges = [first]
    for match in later:
        if match[0] >= end:
            break
        if match[0] >= start and match[1] <= end:
            ranges.append(match)
    lead = "…" if start else ""
    shift = len(lead) - start
    merged: list[Range] = []
    for low, high in sorted(ranges):
        if merged and low + shift < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], high + shift))
        else:
            merged.append((low + shift, high + shift))
    return lead + text[start:end] + ("…" if end < len(text) else ""), merged
