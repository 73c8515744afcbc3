"""Finding the newest entries that have a query's words, in an owner's queue and segments."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
from itertools import islice
from typing import Any, NamedTuple

from persistence.postgres.database import Fetch
from projections.postgres.search import SQL
from projections.postgres.search.segments import Directory, Indexed, Page, hash_of_word, positions_with
from projections.postgres.token_text import like_pattern, piece_of, text_in
from projections.search.entries import Selection
from projections.search.patterns import Word
from projections.search.query import Query

_MOST_WORDS = 8  # of a query are looked up. The others are checked in each candidate's text.
_SHORTEST_PIECE = 2  # A shorter part of a word is probably in most entries, so reading those is quicker.
_FIRST_SEGMENTS, _MOST_SEGMENTS = 2, 64  # are looked in at a time
_INLINE_PAGES = 32  # More are decoded in a thread.

_Segment = Mapping[str, Any]
_Pages = dict[Word, list[Page]]


class Candidate(NamedTuple):
    entry: Indexed
    is_exact: bool  # It is known to have the query's terms.
    segment: int = 0  # It is 0 for the queue.


class Candidates:
    def __init__(self, fetch: Fetch, query: Query) -> None:
        self._fetch, self._query = fetch, query
        self._bounds = {"scope": query.scope, "earliest": query.earliest, "latest": query.latest}
        terms = query.pattern.terms
        # Whole words are the cheapest to look up, and long ones are likely to leave the fewest segments for the next.
        words = sorted({word for term in terms for word in term}, key=lambda one: (one.is_open, -len(one.text), one))
        self._words = words[:_MOST_WORDS]
        # A segment does not say where in an entry each word stands, so it cannot tell whether they make a phrase.
        self._segments_are_exact = len(words) <= _MOST_WORDS and all(len(term) == 1 for term in terms)
        self._titles, self._only_titles = "title" in query.parts, set(query.parts) == {"title"}
        self._listed: dict[frozenset[int] | None, list[_Segment]] = {}

    async def newest(self, selection: Selection, count: int, *, thorough: bool) -> list[Candidate]:
        words = [word for word in self._words if thorough or not word.is_open or len(word.text) >= _SHORTEST_PIECE]
        best = await self._queued(selection, count)

        def is_beaten(segment: _Segment) -> bool:
            return len(best) == count and segment["newest"] < best[-1].entry.time

        segments, step = await self._segments(selection), _FIRST_SEGMENTS
        while segments and not is_beaten(segments[0]):
            async for segment, pages in self._having(words, segments[:step]):
                if not is_beaten(segment):
                    found = [*best, *await self._in_segment(segment, pages, selection, count)]
                    # An entry may be in the index twice, as a title is after a rename.
                    best = sorted({one.entry.id: one for one in found}.values(), reverse=True)[:count]
            segments, step = segments[step:], min(4 * step, _MOST_SEGMENTS)
        return best

    async def _queued(self, selection: Selection, count: int) -> list[Candidate]:
        (time, id), (floor_time, floor_id), query = selection.below, selection.floor, self._query
        rows = await self._fetch(
            SQL.queued.format(text=text_in(query.parts)),
            **self._bounds,
            **{"time": time, "id": id, "floor_time": floor_time, "floor_id": floor_id},
            only=None if selection.only is None else list(selection.only),
            skip=list(selection.skip),
            titles=self._titles,
            only_titles=self._only_titles,
            terms=list(map(like_pattern, query.pattern.terms)),
            count=count,
        )
        return [Candidate(Indexed(*row[:4]), row["has_tokens"]) for row in rows]

    async def _segments(self, selection: Selection) -> list[_Segment]:
        """Those that may have an entry of the selection, newest first."""
        if (sids := None if selection.only is None else frozenset(selection.only)) not in self._listed:
            self._listed[sids] = await self._fetch(SQL.segments, sids=sids, **self._bounds)
        top, floor = selection.below[0], selection.floor[0]
        return [one for one in self._listed[sids] if one["oldest"] <= top and one["newest"] >= floor]

    async def _having(self, words: list[Word], segments: list[_Segment]) -> AsyncIterator[tuple[_Segment, _Pages]]:
        """Each of the segments that may have all of the words, with the pages that list them."""
        ids, pages = [one["id"] for one in segments if not one["is_emptied"]], defaultdict[int, _Pages](dict)
        for word in words:
            if ids:
                sql = SQL.pages_with_piece if word.is_open else SQL.page_with_word
                rows = await self._fetch(sql, ids=ids, piece=piece_of((word,)), hash=hash_of_word(word.text))
                for id, *page in rows:
                    pages[id].setdefault(word, []).append(Page(*page))
                ids = list({row["segment"] for row in rows})
        for segment in segments:
            if segment["id"] in ids or segment["unreadable"] or segment["is_emptied"]:
                yield segment, {word: pages[segment["id"]].get(word, []) for word in words}

    async def _in_segment(self, segment: _Segment, pages: _Pages, selection: Selection, count: int) -> list[Candidate]:
        def having_all() -> set[int]:
            return set.intersection(*(positions_with(word, self._query.parts, some) for word, some in pages.items()))

        positions = None  # With no word to go by, every entry is a candidate.
        if pages and not segment["is_emptied"]:
            is_quick = sum(map(len, pages.values())) <= _INLINE_PAGES
            positions = (having_all() if is_quick else await asyncio.to_thread(having_all)).union(segment["unreadable"])
            if not positions:
                return []
        ((stored,),) = await self._fetch(SQL.directory, segment=segment["id"])
        is_exact = self._segments_are_exact and positions is not None and not segment["unreadable"]
        entries = islice(self._selected(Directory(stored), positions, selection), count)
        return [Candidate(entry, is_exact, segment["id"]) for entry in entries]

    def _selected(
        self, directory: Directory, positions: Collection[int] | None, selection: Selection
    ) -> Iterator[Indexed]:
        within = range(directory.first_below(selection.below), directory.first_below(selection.floor))
        only, skip, earliest, latest = selection.only, selection.skip, self._query.earliest, self._query.latest
        sids, hit_times = directory.sids, directory.hit_times  # Reading these is far quicker than making each entry.
        for at in within if positions is None else filter(within.__contains__, sorted(positions)):
            if earliest <= hit_times[at] <= latest and sids[at] not in skip and (only is None or sids[at] in only):
                entry = directory[at]
                if self._titles if entry.is_title else not self._only_titles:
                    yield entry


async def current_rows(fetch: Fetch, entries: Collection[Indexed]) -> dict[int, Mapping[str, Any]]:
    """By id, the `kind`, `size` and `time` of each message or summary that has not ended."""
    if not entries:
        return {}
    rows = await fetch(SQL.current, ids=[entry.id for entry in entries], sids=[entry.sid for entry in entries])
    return {row["id"]: row for row in rows}
