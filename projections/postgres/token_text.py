"""An entry's tokens as one text. No I/O.

It has a section for each of the PARTS, with | between them. Each token has a space on either side, so that LIKE can
find a phrase.
"""

from collections.abc import Collection, Sequence

from projections.search.parts import PARTS, Part, Passage
from projections.search.patterns import Term
from projections.tokens import flatten, index_text


def tokens_of(passages: Sequence[Passage]) -> str | None:
    """None if there is no text. A text that has no tokens can still hold a substring, such as `->`."""
    texts: dict[Part, list[str]] = {}
    for part, text in passages:
        if text:
            texts.setdefault(part, []).append(text)
    sections = [""] * len(PARTS)
    for part, found in texts.items():
        sections[PARTS.index(part)] = f" {b' '.join(flatten(index_text(found)).split()).decode()} "
    return "|".join(sections).rstrip("|") or None


def piece_of(term: Term) -> str:
    """A text of tokens between spaces has the term if it has this piece."""
    start, end = "" if term[0].open_start else " ", "" if term[-1].open_end else " "
    return f"{start}{' '.join(word.text for word in term)}{end}"


def like_pattern(term: Term) -> str:
    """Tokens hold none of LIKE's special characters, so they need no escaping."""
    return f"%{piece_of(term)}%"


def text_in(parts: Collection[Part]) -> str:
    """SQL for a queued entry's tokens in these parts."""
    sections = [f"split_part(tokens, '|', {number})" for number, part in enumerate(PARTS, 1) if part in parts]
    return " || '|' || ".join(sections)
