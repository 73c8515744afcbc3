"""Shows where a query lies in a text."""

import re
from collections.abc import Iterable, Sequence

from projections.tokens import tokens

Range = tuple[int, int]  # of code points


def find_ranges(lines: Sequence[str], query: str) -> list[list[Range]]:
    """The places of the query in each line: as it was typed if any line has it so, or else each word of it."""
    if not (typed := query.strip(' "')):
        return [[] for _ in lines]
    whole = re.compile(re.escape(typed), re.IGNORECASE)
    ranges = [[found.span() for found in whole.finditer(line)] for line in lines]
    if any(ranges):
        return ranges
    words = tuple(word for word, _, _ in tokens(query) if word[0].isalnum())
    return [[(start, end) for token, start, end in tokens(line) if token.startswith(words)] for line in lines]


def highlighted(text: str, ranges: Iterable[Sequence[int]], style: str = "") -> list[tuple[str, str]]:
    """Parts for `echo`. The ranges must be in order, and not overlap."""
    parts, at = [], 0
    for start, end in ranges:
        parts += [(text[at:start], style), (text[start:end], "bold reverse")]
        at = end
    return [*parts, (text[at:], style)]
