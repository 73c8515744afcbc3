"""What a query looks for in a text: whole words, the beginnings of words, or substrings."""

import re
from collections import deque
from collections.abc import Iterator
from functools import cached_property
from heapq import merge
from itertools import chain, pairwise, starmap
from typing import Literal, NamedTuple, Protocol

from projections.search.folded_text import fold_text, unfold_ranges
from projections.tokens import SEPARATOR, Phrase, Scan, Token, flatten, index_text, parse_query, tokens

Mode = Literal["words", "prefix", "substring", "fragments"]
Range = tuple[int, int]  # of code points

_FRAGMENT = re.compile(r'"([^"]*)"?|(\S+)')  # An open quote runs to the end, as it does while it is being typed.


class Word(NamedTuple):
    """A token of the query. Where it is open, the token in the text may go on."""

    text: str
    open_start: bool = False
    open_end: bool = False

    @property
    def is_open(self) -> bool:
        return self.open_start or self.open_end


Term = tuple[Word, ...]  # words that follow one another in one passage


class Pattern(Protocol):
    terms: list[Term]  # An entry that matches has all of these, so an index need list no other.
    is_exact: bool  # Every entry that has the terms matches.
    is_empty: bool  # Nothing matches.
    as_phrase: "Pattern | None" = None  # Its terms in a row, if it has several: `get_event_loop` is best found whole.

    def counts(self, text: str) -> list[int]:
        """How often the text holds each of the things that an entry must hold."""

    def ranges(self, text: str, reach: int) -> Iterator[Range]:
        """The matches in order of their ends, as far as `reach` characters after the first, however long the text."""


def pattern_for(query: str, mode: Mode) -> Pattern:
    if mode == "fragments":
        return Fragments(query)
    return Substring(query) if mode == "substring" else Words(parse_query(query), prefix=mode == "prefix")


class Words(Pattern):
    """Words and phrases. With `prefix`, each may end in the middle of a word."""

    def __init__(self, phrases: list[Phrase], *, prefix: bool = False) -> None:
        self._phrases, self._prefix = phrases, prefix
        self.terms = [(*map(Word, phrase[:-1]), Word(phrase[-1], open_end=prefix)) for phrase in phrases]
        self.is_exact, self.is_empty = not prefix, not phrases
        self._words = {word for phrase in phrases for word in phrase}
        self._by_last_word: dict[str, list[Phrase]] = {}
        for phrase in phrases:
            self._by_last_word.setdefault(phrase[-1], []).append(phrase)
        if len(phrases) > 1:
            self.as_phrase = Words([tuple(chain.from_iterable(phrases))], prefix=prefix)

    def counts(self, text: str) -> list[int]:
        flat = b" %b " % flatten(index_text([text]))
        return [len(expression.findall(flat)) for expression in self._expressions]

    def ranges(self, text: str, reach: int) -> Iterator[Range]:
        recent: deque[Token] = deque(maxlen=max(map(len, self._phrases)))
        scan, stop = Scan(text), len(text)
        for token in scan.tokens_with(self._words, prefix=self._prefix):
            if token[1] > stop:
                return
            recent.append(token)
            for phrase in self._ending_with(token[0]):
                tail = list(recent)[-len(phrase) :]
                leading = tuple(word for word, _, _ in tail[:-1])
                if leading == phrase[:-1] and not any(starmap(scan.skips_a_word, pairwise(tail))):
                    stop = min(stop, token[2] + reach)
                    yield tail[0][1], token[2]

    def _ending_with(self, token: str) -> list[Phrase]:
        if self._prefix:
            return [phrase for phrase in self._phrases if token.startswith(phrase[-1])]
        return self._by_last_word.get(token, [])

    @cached_property
    def _expressions(self) -> list[re.Pattern[bytes]]:
        """Most searches never count, and compiling these would double their time."""
        end = "" if self._prefix else "(?= )"
        return [re.compile(f" {' +'.join(phrase)}{end}".encode()) for phrase in self._phrases]


class Substring(Pattern):
    """The whole query, with its spaces and punctuation. Only case and accents are ignored."""

    is_exact = False

    def __init__(self, query: str) -> None:
        self.folded = fold_text(query)
        self.is_empty = not self.folded.strip()
        self.terms = []
        if found := list(tokens(query)):
            term = [Word(token) for token, _, _ in found]
            # Only a separator shows that the text's word begins or ends where the query's does.
            term[0] = term[0]._replace(open_start=not SEPARATOR.search(query, 0, found[0][1]))
            term[-1] = term[-1]._replace(open_end=not SEPARATOR.search(query, found[-1][2]))
            self.terms.append(tuple(term))

    def counts(self, text: str) -> list[int]:
        return [fold_text(text).count(self.folded)]

    def ranges(self, text: str, reach: int) -> Iterator[Range]:
        folded, length, found = fold_text(text), len(self.folded), []
        at = first = folded.find(self.folded)
        while at >= 0:
            found.append((at, at + length))
            at = folded.find(self.folded, at + length, first + length + reach)
        return iter(unfold_ranges(text, found))


class Fragments(Pattern):
    """Substrings in any order. Spaces separate them, except between quotes."""

    is_exact = False

    def __init__(self, query: str) -> None:
        texts = dict.fromkeys(quoted or bare for quoted, bare in _FRAGMENT.findall(query))
        self._fragments = [fragment for fragment in map(Substring, texts) if not fragment.is_empty]
        self.is_empty = not self._fragments
        self.terms = [term for fragment in self._fragments for term in fragment.terms]
        if len(self._fragments) > 1:
            self.as_phrase = Substring(" ".join(texts))

    def counts(self, text: str) -> list[int]:
        folded = fold_text(text)
        return [folded.count(fragment.folded) for fragment in self._fragments]

    def ranges(self, text: str, reach: int) -> Iterator[Range]:
        return merge(*(fragment.ranges(text, reach) for fragment in self._fragments), key=lambda found: found[1])
