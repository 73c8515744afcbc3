"""Text without its case and accents, in which a substring is looked for, and the way back to the text as written."""

import unicodedata

import regex

from projections.tokens import JOINED, SEPARATOR, fold_word

_CHARACTER = regex.compile(rf"[^\x00-\x7f]{JOINED}*", regex.V1)  # one that is not ASCII, with the marks that join it


class _Folded(dict[int, str]):
    """A table for `str.translate`, which is filled as characters are met."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if unicodedata.category(character) == "Zs":  # A no-break space looks like any other.
            self[code] = " "
        else:
            self[code] = character if SEPARATOR.match(character) else fold_word(character)
        return self[code]


_FOLDED = _Folded()


def fold_text(text: str) -> str:
    """Words are folded as their tokens are, so that the index can narrow the search. What lies between them stays."""
    return text.lower() if text.isascii() else unicodedata.normalize("NFC", text.translate(_FOLDED))


def unfold_ranges(text: str, ranges: list[tuple[int, int]]) -> list[tuple[int, int]]:
    """Where some ranges of `fold_text(text)` lie in the text, widened to whole characters. They must be in order."""
    if text.isascii():
        return ranges
    edges = [edge for start, end in ranges for edge in (start, end)]
    unfolded: list[int] = []
    shift = 0  # how much longer the text is than its folded form, so far
    for character in _CHARACTER.finditer(text):
        if len(unfolded) == len(edges):
            break
        start, length = character.start() - shift, len(fold_text(character[0]))
        # An edge just before an accent that folds to nothing is left for the next round, which puts it after that.
        while len(unfolded) < len(edges) and (edge := edges[len(unfolded)]) < start + length:
            is_end = len(unfolded) % 2
            unfolded.append(edge + shift if edge <= start else character.span()[is_end])
        shift += len(character[0]) - length
    unfolded += [edge + shift for edge in edges[len(unfolded) :]]
    return list(zip(unfolded[::2], unfolded[1::2], strict=True))
