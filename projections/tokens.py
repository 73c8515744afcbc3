"""The one tokeniser, for stored text and for queries.

A token is a word with case and accents folded away or, in a script written without spaces, one character.
A substring of such a script is then a phrase, and the index stays as small as for words.
"""

import heapq
import re
import unicodedata
from collections.abc import Collection, Iterable, Iterator
from functools import lru_cache
from itertools import groupby
from operator import itemgetter

import regex

# Tokens change with the Unicode tables, and an index entry can only be removed by giving its tokens again.
TOKENS_VERSION = f"2/{unicodedata.unidata_version}/{regex.__version__}"  # type: ignore[attr-defined,unused-ignore]

# Stand-ins that no text can yield as tokens. They keep a phrase from matching across what they stand for.
_GAP = "·"  # anything between two characters of an unspaced script
_BREAK = "¶"  # the end of a block

_UNSPACED = (
    r"[[\p{L}\p{N}]&&[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Bopomofo}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}ーｰ〆]]"
)
JOINED = r"[\p{M}ﾞﾟ\u1160-\u11ff]"  # marks, half-width voicing, and the rest of a decomposed Hangul syllable
_WORD = rf"[[\p{{L}}\p{{N}}]--{_UNSPACED}]"
_TOKEN = regex.compile(rf"({_UNSPACED}{JOINED}*)|({_WORD}[{_WORD}\p{{M}}]*)", regex.V1)
# Accents, Hebrew and Arabic vowel points, variation selectors; and punctuation that decomposition brings out,
# but for the fraction slash: ½ is not 12.
_DROPPED = regex.compile(
    r"[\u0300-\u036f\u1ab0-\u1aff\u1dc0-\u1dff\u20d0-\u20ff\u0591-\u05c7\u064b-\u065f\u0670\ufe00-\ufe0f"
    r"\U000e0100-\U000e01ef[^\p{L}\p{N}\p{M}\u2044]]",
    regex.V1,
)
_TO_SPACES = bytes(byte if bytes([byte]).isalnum() or byte > 127 else ord(" ") for byte in range(256)).lower()
_UNDECOMPOSED = str.maketrans("øłđħı", "oldhi")

_ASCII = bytes(range(128))
SEPARATOR = regex.compile(r"[^\p{L}\p{N}\p{M}]")
_FEW_SEPARATORS = 32
# These three work on a `Scan._flat`.
_FLATTEN = bytes(byte if bytes([byte]).isalnum() or byte == ord("?") else ord(" ") for byte in range(256)).lower()
_STRETCH = re.compile(rb"(?: *+[a-z0-9]*+\?[^ ]*+)++")
_ASCII_WORD = re.compile(rb"[a-z0-9]")

Phrase = tuple[str, ...]
Token = tuple[str, int, int]  # with its range of code points in the text


def tokens(text: str, begin: int = 0, stop: int | None = None) -> Iterator[Token]:
    unspaced_end = -1
    for match in _TOKEN.finditer(text, begin, stop):
        start, end = match.span()
        word = match[0]
        if match.lastindex == 1:
            if 0 <= unspaced_end < start:
                yield _GAP, unspaced_end, start
            unspaced_end = end
        else:
            unspaced_end = -1
        if token := word.lower() if word.isascii() else fold_word(word):
            yield token, start, end


class Scan:
    """A long text, ready to be searched. `tokens` takes a microsecond a word, so it is kept for where it is needed.

    That is in each **stretch**: a run of words that are not ASCII. The words between stretches are found as bytes.
    """

    def __init__(self, text: str) -> None:
        if not text.isascii():
            # Marks such as ✓ and │ only separate words, as a space does, and are often all that is not ASCII.
            others = set(text.encode().translate(None, _ASCII).decode())
            for separator in SEPARATOR.findall("".join(others))[:_FEW_SEPARATORS]:
                text = text.replace(separator, " ")
        self._text = text
        # This has a byte for each character: a small letter or a digit, `?` if it is not ASCII, or else a space.
        self._flat = text.replace("?", " ").encode("ascii", "replace").translate(_FLATTEN)

    def for_index(self) -> str:
        pieces, done = list[str](), 0
        for start, end in self._stretches():
            pieces += self._text[done:start], " ".join([token for token, _, _ in tokens(self._text, start, end)])
            done = end
        return "".join([*pieces, self._text[done:]])

    def tokens_with(self, wanted: Collection[str], *, prefix: bool = False) -> Iterator[Token]:
        """The tokens in order, without the ASCII words that are not wanted, or that begin with no wanted prefix."""
        spaced = b" %b " % self._flat
        in_stretches = (token for stretch in self._stretches() for token in tokens(self._text, *stretch))
        plain = [_occurrences(f" {word}" if prefix else f" {word} ", spaced) for word in wanted if word.isascii()]
        # A word is found once for each of its prefixes.
        return (token for token, _ in groupby(heapq.merge(in_stretches, *plain, key=itemgetter(1))))

    def skips_a_word(self, one: Token, later: Token) -> bool:
        """Whether `tokens_with` left anything out between two of its neighbours."""
        return _ASCII_WORD.search(self._flat, one[2], later[1]) is not None

    def _stretches(self) -> Iterator[tuple[int, int]]:
        end = 0
        while (at := self._flat.find(b"?", end)) >= 0:
            stretch = _STRETCH.match(self._flat, self._flat.rfind(b" ", 0, at) + 1)
            assert stretch
            yield stretch.span()
            end = stretch.end()


def _occurrences(needle: str, spaced: bytes) -> Iterator[Token]:
    at = -1
    while (at := spaced.find(needle.encode(), at + 1)) >= 0:
        word = spaced[at + 1 : spaced.index(b" ", at + 1)].decode()
        if "?" not in word:
            yield word, at, at + len(word)


def index_text(blocks: Iterable[str]) -> str:
    """Text that splits into our tokens when ASCII letters are lowered and ASCII punctuation separates."""
    return f" {_BREAK} ".join([text if text.isascii() else Scan(text).for_index() for text in blocks])


def flatten(text: str) -> bytes:
    """The tokens of an `index_text`, with one or more spaces between them."""
    return text.encode().translate(_TO_SPACES)


def parse_query(query: str) -> list[Phrase]:
    """The phrases that must all match. Quotes group words; nothing else is syntax."""
    parts = regex.split('["“”]', query)
    phrases: list[Phrase] = []
    for at, part in enumerate(parts):
        if at % 2 and at < len(parts) - 1:
            phrases.append(tuple(token for token, _, _ in tokens(part)))
        else:
            phrases += _terms(part)
    return list(dict.fromkeys(filter(None, phrases)))


def _terms(text: str) -> Iterator[Phrase]:
    """Each word alone; characters of an unspaced script that touch stay together."""
    term: list[str] = []
    last_end = -1
    for token, start, end in tokens(text):
        if token == _GAP:
            continue
        if start != last_end:
            yield tuple(term)
            term = []
        term.append(token)
        last_end = end
    yield tuple(term)


def fold_word(word: str) -> str:
    return _fold_short(word) if len(word) < 40 else _fold_short.__wrapped__(word)


@lru_cache(maxsize=16384)
def _fold_short(word: str) -> str:
    plain = unicodedata.normalize("NFKD", unicodedata.normalize("NFKD", word).casefold())
    return unicodedata.normalize("NFC", _DROPPED.sub("", plain).translate(_UNDECOMPOSED))
