"""What a row of `words` holds: tokens with a space either side of each, so that LIKE can find a phrase. No I/O."""

import hashlib
from collections.abc import Collection, Sequence
from typing import NamedTuple

from projections.search.parts import NARROW_PARTS, PARTS, Part, Passage
from projections.search.patterns import Term
from projections.tokens import flatten, index_text

LONGEST_TOKEN = 100  # bytes. PostgreSQL cannot index a very long one, so it gets a hash instead.


class EntryText(NamedTuple):
    """The SQL type `entry_text`. Migration 0008 describes these columns."""

    hit_time: int
    part: Part | None
    sections: str
    long_words: str | None


def texts_of(passages: Sequence[Passage], hit_time: int, *, in_history: bool) -> tuple[str | None, EntryText | None]:
    """The column `tokens`, which replicas of an earlier release search too, and the rest, if there is any text."""
    long_words: list[bytes] = []

    def spaced(parts: Collection[Part]) -> str:
        found = flatten(index_text([text for part, text in passages if part in parts])).split()
        if max(map(len, found), default=0) > LONGEST_TOKEN:
            long_words.extend(token for token in found if len(token) > LONGEST_TOKEN)
            found = list(map(_shortened, found))
        return _between_spaces(found)

    parts = {part for part, text in passages if text}
    narrow = parts.intersection(NARROW_PARTS if in_history else ())
    tokens = spaced(NARROW_PARTS) if narrow else None
    only = narrow.pop() if len(narrow) == 1 else None
    sections = "|".join(spaced([part]) if part in parts and part != only else "" for part in PARTS).rstrip("|")
    text = EntryText(hit_time, only, sections, _between_spaces(list(dict.fromkeys(long_words))) or None)
    return tokens or None, text if parts else None


def stored_form(word: str) -> str:
    return _shortened(word.encode()).decode()


def like_pattern(term: Term) -> str:
    """Tokens hold none of LIKE's special characters, so they need no escaping."""
    start, end = "" if term[0].open_start else " ", "" if term[-1].open_end else " "
    return f"%{start}{' '.join(stored_form(word.text) for word in term)}{end}%"


def text_in(parts: Collection[Part]) -> str:
    """SQL for a row's tokens in these parts."""
    if set(parts) == set(PARTS):
        return "tokens || '|' || sections"
    numbers = [number for number, part in enumerate(PARTS, 1) if part in parts]
    pieces = ["CASE WHEN part = ANY (:parts) THEN tokens END", *(f"split_part(sections, '|', {n})" for n in numbers)]
    return f"concat_ws('|', {', '.join(pieces)})"


def _shortened(token: bytes) -> bytes:
    return token if len(token) <= LONGEST_TOKEN else hashlib.sha256(token).hexdigest().encode()


def _between_spaces(tokens: list[bytes]) -> str:
    return f" {b' '.join(tokens).decode()} " if tokens else ""
