"""Walking a query's matches from the newest, reading no more entries than are needed."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from persistence.errors import Unsupported
from projections.paging import count_fitting
from projections.search.entries import Entries, Entry, Key, Selection
from projections.search.query import Query
from projections.search.relevance import score

# These are amounts of `Query.work`.
INLINE_WORK = 32 * 1024  # More than this is done in a thread, so that other calls go on.
BUDGET = 64 * 2**20  # A walk of all sessions gives up after this much, and the next page goes on from there.
_FOLLOW_UP_BUDGET = 64 * 2**20  # A walk of some sessions, which only adds to what is known of them, stops after this.
_PATIENCE = 2**20  # After this much on entries that do not match, the index is asked to be thorough.
_PATIENCE_FOR_A_MATCH = 32 * 1024  # Each match adds this to the patience.
_WORK_OF_AN_ENTRY = 2000  # beyond that of its text

_SLICE_ENTRIES = 250
_SLICE_BYTES = 2**20
_MOST_LISTED = 2000


class Match(NamedTuple):
    entry: Entry
    score: int = 0  # 0 until its text has been read


class Finder:
    def __init__(self, query: Query, entries: Entries) -> None:
        self.query, self._entries = query, entries
        self.gave_up_at: Key | None = None  # where the walk of all sessions used up its budget
        self._thorough = False

    async def matches(self, selection: Selection, expected: int) -> AsyncIterator[Match]:
        """`expected` is about how many the caller will take. It may add to `selection.skip` as it goes."""
        found = spent = wasted = 0
        while True:
            listed = await self._entries.newest(selection, expected, thorough=self._thorough)
            is_all = len(listed) < expected
            for entries in _slices(listed):
                for entry, match in zip(entries, await self._checked(entries), strict=True):
                    work = 0 if match and not match.score else self.query.work(entry.size) + _WORK_OF_AN_ENTRY
                    spent += work
                    if not match:
                        wasted += work
                    elif entry.session not in selection.skip:
                        found += 1
                        yield match
                selection = selection._replace(below=entries[-1].key)
                if selection.only is None and spent > BUDGET:
                    self.gave_up_at = selection.below
                    return
                if selection.only is not None and spent > _FOLLOW_UP_BUDGET:
                    return
                if not self._thorough and wasted > _PATIENCE + found * _PATIENCE_FOR_A_MATCH:
                    self._thorough, is_all = True, False
                    break
            if is_all:
                return
            expected = min(4 * expected, _MOST_LISTED)

    async def scored(self, matches: Sequence[Match]) -> list[Match]:
        scored = [match for match in matches if match.score]
        for entries in _slices([match.entry for match in matches if not match.score]):
            scored += await self._read(entries)
        return scored

    async def _checked(self, entries: Sequence[Entry]) -> list[Match | None]:
        is_exact = self.query.pattern.is_exact
        unsure = [entry for entry in entries if entry.listing and not (is_exact and entry.is_exact)]
        scores = {match.entry.key: match.score for match in await self._read(unsure)} if unsure else {}
        return [
            Match(entry, scores.get(entry.key, 0)) if entry.listing and scores.get(entry.key) != 0 else None
            for entry in entries
        ]

    async def _read(self, entries: Sequence[Entry]) -> list[Match]:
        def score_all() -> list[Match]:
            return [Match(entry, self._score(entry, body)) for entry, body in zip(entries, bodies, strict=True)]

        bodies = await self._entries.bodies(entries)
        is_quick = self.query.work(sum(map(len, bodies))) < INLINE_WORK
        return score_all() if is_quick else await asyncio.to_thread(score_all)

    def _score(self, entry: Entry, body: bytes) -> int:
        with suppress(Unsupported):  # One message from a later release must not fail the whole search.
            return score(self.query.read(entry, body)[1], self.query.pattern)
        return 0


def _slices(entries: Sequence[Entry]) -> Iterator[Sequence[Entry]]:
    while count := count_fitting((entry.size for entry in entries), _SLICE_ENTRIES, _SLICE_BYTES):
        yield entries[:count]
        entries = entries[count:]
