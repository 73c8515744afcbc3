"""A segment, which is an inverted index of some of one owner's entries. It is never changed. No I/O.

Its **directory** lists the entries, newest first. Its words are dealt into **pages** by their hashes, so that finding
one reads one page. For each of its words, a page has the **postings**: by part, the positions in the directory of the
entries that have the word there, each as its distance from the one before.
"""

import sys
from array import array
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import sub
from typing import Any, NamedTuple
from zlib import crc32

import msgspec
import zstandard

from persistence.errors import StorageError
from persistence.frames import make_frame
from projections.postgres.token_text import piece_of
from projections.search.entries import Key
from projections.search.parts import PARTS, Part
from projections.search.patterns import Word

TITLE_IDS = 2**62  # A title's id is this plus its session's sid. It is in the SQL function `title_entry` too.

_PAGE_BYTES = 4096
_WEIGHT_OF_AN_ENTRY = 512  # beyond the bytes of its tokens

_encode_postings = msgspec.msgpack.Encoder().encode
_decode_page = msgspec.msgpack.Decoder(list[msgspec.Raw]).decode
_decode_postings = msgspec.msgpack.Decoder(dict[int, list[int]]).decode


class Indexed(NamedTuple):
    """An entry, as the queue and a directory have it. It may have left its history since."""

    time: int
    id: int
    sid: int
    hit_time: int

    @property
    def is_title(self) -> bool:
        return self.id >= TITLE_IDS

    def with_time_of(self, message: Mapping[str, Any]) -> "Indexed":
        """An upgrade queues each message with the time of its event. Its row learns its own time later."""
        return self if message["time"] in (None, self.hit_time) else self._replace(hit_time=message["time"])


class Page(NamedTuple):
    """The SQL type `new_page`."""

    number: int
    words: str  # with a space on either side of each
    postings: bytes


class NewSegment(NamedTuple):
    """The SQL type `new_segment`."""

    oldest: int
    newest: int
    earliest_hit: int
    latest_hit: int
    weight: int
    unreadable: list[int]
    sids: list[int]
    directory: bytes
    pages: list[Page]


class Directory:
    """It is stored a column at a time, which compresses well and needs no decoding."""

    def __init__(self, stored: bytes) -> None:
        try:
            numbers = _little_endian(array("q", zstandard.decompress(stored)))
        except zstandard.ZstdError:
            raise StorageError("a part of the search index is damaged; gateway.reindex makes it again") from None
        length = len(numbers) // len(Indexed._fields)
        self._times, self._ids, self.sids, self.hit_times = (
            numbers[start : start + length] for start in range(0, len(numbers), length)
        )

    def __len__(self) -> int:
        return len(self._ids)

    def __getitem__(self, at: int) -> Indexed:
        return Indexed(self._times[at], self._ids[at], self.sids[at], self.hit_times[at])

    def by_id(self) -> dict[int, Indexed]:
        return dict(zip(self._ids, map(Indexed, self._times, self._ids, self.sids, self.hit_times), strict=True))

    def first_below(self, key: Key) -> int:
        """The position of the newest entry whose key is less than this."""
        return bisect_left(range(len(self)), True, key=lambda at: (self._times[at], self._ids[at]) < key)


def weight_of(size: int) -> int:
    """About what it costs to index an entry whose tokens are this long."""
    return size + _WEIGHT_OF_AN_ENTRY


def make_segment(tokens: dict[Indexed, str | None]) -> NewSegment:
    """None stands for the tokens of a message that could not be read. Every search then looks at the message itself."""
    entries = sorted(tokens, reverse=True)
    texts = [tokens[entry] for entry in entries]
    times, ids, sids, hit_times = zip(*entries, strict=True)
    return NewSegment(
        oldest=times[-1],
        newest=times[0],
        earliest_hit=min(hit_times),
        latest_hit=max(hit_times),
        weight=sum(weight_of(len(text or "")) for text in texts),
        unreadable=[at for at, text in enumerate(texts) if text is None],
        sids=sorted(set(sids)),
        directory=make_frame(_little_endian(array("q", times + ids + sids + hit_times)).tobytes()),
        pages=_pages(_postings(texts)),
    )


def hash_of_word(word: str) -> int:
    """Its remainder, by a segment's number of pages, is the word's page."""
    return crc32(word.encode())


def positions_with(word: Word, parts: Collection[Part], pages: Iterable[Page]) -> set[int]:
    """Of the entries that these pages list for the word, in any of these parts."""
    found = set[int]()
    for page in pages:
        postings = _decode_page(page.postings)
        for number in _words_with(piece_of((word,)), page.words):
            for part, distances in _decode_postings(postings[number]).items():
                if PARTS[part] in parts:
                    found.update(accumulate(distances))
    return found


def _words_with(piece: str, words: str) -> Iterator[int]:
    """The number of each word in which the piece lies. Spaces are counted, which is quicker than splitting the text."""
    number, counted_to = -1, 0
    while (at := words.find(piece, counted_to)) >= 0:
        end = words.index(" ", at + 1)
        number += words.count(" ", counted_to, end)
        counted_to = end
        yield number


def _postings(texts: Sequence[str | None]) -> dict[str, dict[int, list[int]]]:
    by_part = [defaultdict[str, list[int]](list) for _ in PARTS]
    for at, text in enumerate(texts):
        for positions, section in zip(by_part, (text or "").split("|"), strict=False):
            for word in set(section.split(" ")):
                positions[word].append(at)
    postings = defaultdict[str, dict[int, list[int]]](dict)
    for part, positions in enumerate(by_part):
        positions.pop("", None)
        for word, found in positions.items():
            postings[word][part] = list(map(sub, found, [0, *found]))
    return postings


def _pages(postings: dict[str, dict[int, list[int]]]) -> list[Page]:
    encoded = {word: msgspec.Raw(_encode_postings(by_part)) for word, by_part in postings.items()}
    count = 1 + (sum(map(len, encoded)) + sum(map(len, encoded.values()))) // _PAGE_BYTES
    pages = [list[str]() for _ in range(count)]
    for word in encoded:
        pages[hash_of_word(word) % count].append(word)
    return [
        Page(number, f" {' '.join(words)} ", _encode_postings([encoded[word] for word in words]))
        for number, words in enumerate(pages)
    ]


def _little_endian(numbers: "array[int]") -> "array[int]":
    if sys.byteorder == "big":
        numbers.byteswap()
    return numbers
