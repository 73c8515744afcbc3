"""The piece of a message that shows why it matched."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import pairwise, starmap

from projections.tokens import Phrase, Scan, Token

_BEFORE = 60
_LENGTH = 200
_LONGEST_MATCH = 1000  # Any amount of punctuation may lie between the words of a phrase.


def snippet(blocks: Iterable[str], phrases: list[Phrase]) -> tuple[str, list[tuple[int, int]]]:
    """Text around the first match, and the code-point range of each match in it."""
    first = ""
    for text in blocks:
        first = first or text[:_LENGTH]
        matches = _matches(text, phrases)
        if match := next(matches, None):
            return _around(text, match, matches)
    return first, []


def _around(text: str, first: tuple[int, int], later: Iterator[tuple[int, int]]) -> tuple[str, list[tuple[int, int]]]:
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
    merged: list[tuple[int, int]] = []
    for low, high in sorted(ranges):
        if merged and low + shift < merged[-1][1]:
            merged[-1] = (merged[-1][0], max(merged[-1][1], high + shift))
        else:
            merged.append((low + shift, high + shift))
    return lead + text[start:end] + ("…" if end < len(text) else ""), merged


def _matches(text: str, phrases: list[Phrase]) -> Iterator[tuple[int, int]]:
    """Ranges in order of their ends. Stops a snippet's length after the first, however long the text."""
    by_last: dict[str, list[Phrase]] = {}
    for phrase in phrases:
        by_last.setdefault(phrase[-1], []).append(phrase)
    recent: deque[Token] = deque(maxlen=max(map(len, phrases)))
    scan, stop = Scan(text), len(text)
    for token in scan.tokens_with({word for phrase in phrases for word in phrase}):
        if token[1] > stop:
            return
        recent.append(token)
        for phrase in by_last.get(token[0], ()):
            tail = list(recent)[-len(phrase) :]
            if tuple(word for word, _, _ in tail) == phrase and not any(starmap(scan.skips_a_word, pairwise(tail))):
                stop = min(stop, token[2] + _LENGTH)
                yield tail[0][1], token[2]
