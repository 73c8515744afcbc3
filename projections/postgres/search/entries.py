"""Listing the entries that a query may match.

The planner has no statistics of users' text, so it cannot tell a rare word from a common one. We tell them apart by
looking at the newest entries. A common word fills its page from those. For any other, the index gathers the entries
that have it, and they are checked from the newest until the page is full.
"""

from collections.abc import Sequence
from typing import Any

from persistence.postgres.database import Fetch
from projections.listing import Listing, decode_listing
from projections.postgres.queries import conditions_of
from projections.postgres.search import SQL
from projections.postgres.search.texts import like_pattern, stored_form, text_in
from projections.postgres.search.vocabulary import words_with
from projections.search.entries import Entries, Entry, Selection
from projections.search.parts import NARROW_PARTS
from projections.search.query import Query

_SAMPLE = 300  # of the newest entries
_REACH = 10_000  # The walk goes on this far if, by the sample, half of that would fill the page.
_LAST_SESSIONS = 12  # are looked in if the newest entries fail a filter
_FEW_SESSIONS = 500  # If no more pass a filter, they are named in the query.
_MOST_OPEN_WORDS = 4  # are looked up in the vocabulary


class PostgresEntries(Entries):
    def __init__(self, fetch: Fetch, query: Query, sid: int | None) -> None:
        """`sid` is that of `query.within`."""
        self._fetch, self._query, self._sid = fetch, query, sid
        self._conditions, self._values = conditions_of(query.filters)
        self._values |= {"scope": query.scope, "sid": sid, "earliest": query.earliest, "latest": query.latest}
        self._values["parts"] = list(query.parts)
        self._has_terms = self._check_of_terms()
        self._listings: dict[int, Listing] = {}
        self._comparisons: list[str] | None = None
        sessions = "scope = :scope" if sid is None else "sid = :sid"
        self._newest_entries = SQL.newest.format(narrowed=f"{SQL.in_bounds} AND {sessions}")
        self._is_filtered = sid is None and ("facets" in self._values or query.has_times)

    async def newest(self, selection: Selection, count: int, *, thorough: bool) -> Sequence[Entry]:
        """It is always thorough, because the database checks each entry's tokens far sooner than its text is read."""
        (time, id), (floor_time, floor_id) = selection.below, selection.floor
        bounds = {"time": time, "id": id, "floor_time": floor_time, "floor_id": floor_id}
        values = {**bounds, "skip": list(selection.skip), "count": count}
        if selection.only is None:
            rows = await self._among_newest(values)
        else:
            rows = await self._in_short_sessions(
                values | {"sids": list(set(selection.only).difference(selection.skip))}
            )
        if rows is None:
            rows = await self._gathered(values, selection)
        if unknown := {row["sid"] for row in rows} - self._listings.keys():
            found = await self._fetch(SQL.listings, sids=list(unknown))
            self._listings |= {sid: decode_listing(listing) for sid, listing in found}
        return [
            Entry((time, id), kind, sid, self._listings[sid], hit_time, size, id)
            for time, id, kind, sid, hit_time, size in rows
        ]

    async def bodies(self, entries: Sequence[Entry]) -> list[bytes]:
        found = dict(map(tuple, await self._fetch(SQL.bodies, ids=[entry.row for entry in entries])))
        return [found[entry.row] for entry in entries]

    async def _among_newest(self, values: dict[str, Any]) -> list[Any] | None:
        """None unless the newest entries settle the page."""
        rows = await self._sample(values)
        if len(rows) == values["count"]:
            return rows
        is_filtered_out = self._is_filtered and await self._few_of_the_newest_pass(values)
        return await self._in_last_sessions(values) if is_filtered_out else None

    async def _in_last_sessions(self, values: dict[str, Any]) -> list[Any] | None:
        """The sessions that pass may be old ones. None unless the last written of them settle the page."""
        sids = await self._sessions()
        sessions = "scope = :scope" if sids is None else "s.sid = ANY (:sids)"
        sql = SQL.last_sessions.format(in_bounds=SQL.in_bounds, sessions=sessions, conditions=self._conditions)
        found = await self._fetch(sql, **self._values | values | {"sids": sids, "count": _LAST_SESSIONS + 1})
        values = values | {"sids": [row["sid"] for row in found[:_LAST_SESSIONS]]}
        if len(found) <= _LAST_SESSIONS:
            return await self._in_short_sessions(values)
        # No other session that passes has an entry above the last one of the next session.
        rows = await self._in_short_sessions(values | {"floor_time": found[-1]["time"], "floor_id": found[-1]["id"]})
        return rows if rows and len(rows) == values["count"] else None

    async def _few_of_the_newest_pass(self, values: dict[str, Any]) -> bool:
        """Whether it is the filters that the newest entries fail, and not only the terms."""
        sql = SQL.matching.format(candidates=self._newest_entries, conditions=self._conditions, has_terms="true")
        enough = 1 + _SAMPLE // 10
        return len(await self._fetch(sql, **self._values | values | {"reach": _SAMPLE, "count": enough})) < enough

    async def _in_short_sessions(self, values: dict[str, Any]) -> list[Any] | None:
        """None if they have many entries. Checking a few is quicker than gathering all that have a common word."""
        entries, values = SQL.of_sessions.format(in_bounds=SQL.in_bounds), values | {"reach": _REACH}
        ((total,),) = await self._fetch(f"SELECT count(*) FROM ({entries}) counted", **values)
        return await self._matching(SQL.gathered.format(sources=entries), values) if total < _REACH else None

    async def _sample(self, values: dict[str, Any]) -> list[Any]:
        rows = await self._matching(self._newest_entries, values | {"reach": _SAMPLE})
        if len(rows) < values["count"] <= len(rows) / _SAMPLE * _REACH / 2:
            rows = await self._matching(self._newest_entries, values | {"reach": _REACH})
        return rows

    async def _gathered(self, values: dict[str, Any], selection: Selection) -> list[Any]:
        if self._comparisons is None:
            await self._fetch(SQL.plan_for_gathering)
            self._comparisons = await self._compare_words()
        sids = await self._sessions() if selection.only is None else list(selection.only)
        sessions = "scope = :scope" if sids is None else "sid = ANY (:sids)"
        narrowed = f"{SQL.in_bounds} AND {sessions} AND {self._kinds}"
        if self._query.has_times:
            narrowed += " AND coalesce(hit_time, time) BETWEEN :earliest AND :latest"
        return await self._matching(self._candidates(self._comparisons, narrowed), values | {"sids": sids})

    async def _matching(self, candidates: str, values: dict[str, Any]) -> list[Any]:
        sql = SQL.matching.format(candidates=candidates, conditions=self._conditions, has_terms=self._has_terms)
        return await self._fetch(sql, **self._values | values)

    async def _sessions(self) -> list[int] | None:
        """The only sessions that can pass, if they are few."""
        if self._sid is not None:
            return [self._sid]
        if "facets" in self._values:
            ((sids,),) = await self._fetch(SQL.with_rarest_facet, **self._values, count=_FEW_SESSIONS + 1)
            return sids if len(sids) <= _FEW_SESSIONS else None
        return None

    async def _compare_words(self) -> list[str]:
        """Comparisons that an index can make, and that the words of any matching entry pass."""
        words = {word for term in self._query.pattern.terms for word in term}
        comparisons = []
        if whole := [stored_form(word.text) for word in words if not word.is_open]:
            comparisons.append(f"@> {self._array('whole', whole)}")
        open_words = sorted((word for word in words if word.is_open), key=lambda word: (-len(word.text), word))
        for number, word in enumerate(open_words[:_MOST_OPEN_WORDS]):
            if (choices := await words_with(self._fetch, self._query.scope, word)) is not None:
                comparisons.append(f"&& {self._array(f'choices{number}', choices)}")
        return comparisons

    def _candidates(self, comparisons: list[str], narrowed: str) -> str:
        def with_words(column_has: str) -> str:
            has_words = " AND ".join(column_has.format(comparison=one) for one in comparisons)
            return str(SQL.with_words.format(has_words=has_words, narrowed=narrowed))

        if not comparisons:
            return str(SQL.every.format(narrowed=narrowed))
        sources = []
        if set(self._query.parts).intersection(NARROW_PARTS):
            sources.append(with_words(SQL.tokens_have))
        if not self._query.only_messages:
            sources.append(with_words(SQL.sections_have))
        if any(one.startswith("&&") for one in comparisons):  # The vocabulary lacks the words of queued entries.
            sources.append(SQL.queued.format(narrowed=narrowed))
        return str(SQL.gathered.format(sources=" UNION ".join(sources)))

    def _array(self, name: str, words: list[str]) -> str:
        """In a subquery it is hidden from the planner, which would take a long list for a reason to read every row."""
        self._values[name] = words
        return f"(SELECT :{name}::text[])::text[]"

    def _check_of_terms(self) -> str:
        terms = self._query.pattern.terms
        text = "tokens" if self._query.only_messages else text_in(self._query.parts)
        self._values["terms"] = list(map(like_pattern, terms))
        check = f"({text}) LIKE ALL (:terms)"
        if open_words := {word for term in terms for word in term if word.is_open}:
            self._values["open_words"] = [f"%{word.text}%" for word in open_words]
            check += " OR long_words LIKE ANY (:open_words)"
        return f"{self._kinds} AND ({check})"

    @property
    def _kinds(self) -> str:
        """A query may have no words, or lie inside a long one, so its terms alone do not choose the kinds of entry."""
        if self._query.only_messages:
            return "message_id IS NULL"
        if "title" not in self._query.parts:
            return "message_id IS DISTINCT FROM ''"
        return "message_id = ''" if set(self._query.parts) == {"title"} else "true"
