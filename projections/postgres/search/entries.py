"""Listing the entries that a query may match.

The queue and the segments give **candidates**. They know nothing of edits or of the trash, so each candidate is then
looked up, and not shown unless it is still current and its session passes the filters.
"""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from persistence.postgres.database import Fetch
from projections.listing import Listing, decode_listing
from projections.postgres.queries import conditions_of
from projections.postgres.rows import body_in
from projections.postgres.search import SQL
from projections.postgres.search.candidates import Candidate, Candidates, current_rows
from projections.search.entries import Entries, Entry, Selection
from projections.search.query import Query

_MANY_ENDED = 500  # A segment in which one search meets this many entries that have ended is made again.
# If few sessions pass the filters, only their entries are walked. The longer a search goes on, the more count as few.
_FEW_SESSIONS, _MOST_SESSIONS = 500, 32_000


class PostgresEntries(Entries):
    def __init__(self, fetch: Fetch, query: Query, sid: int | None, make_again: Callable[[int], None]) -> None:
        """`sid` is that of `query.within`, and `make_again` is given the id of a segment."""
        self._make_again, self._ended = make_again, Counter[int]()
        self._fetch, self._query, self._candidates = fetch, query, Candidates(fetch, query)
        self._conditions, self._values = conditions_of(query.scope, query.filters)
        self._listings: dict[int, Listing] = {}
        self._failed: set[int] = set()  # the sessions that were found not to pass
        self._may_pass = None if sid is None else {sid}  # all the sessions that may, if they are known
        self._few = _FEW_SESSIONS

    async def newest(self, selection: Selection, count: int, *, thorough: bool) -> Sequence[Entry]:
        candidates = await self._candidates.newest(await self._narrowed(selection), count, thorough=thorough)
        await self._look_up_sessions({one.entry.sid for one in candidates})
        wanted = [one.entry for one in candidates if one.entry.sid in self._listings and not one.entry.is_title]
        rows = await current_rows(self._fetch, wanted)
        return [self._entry(one, rows.get(one.entry.id)) for one in candidates]

    async def bodies(self, entries: Sequence[Entry]) -> list[bytes]:
        ids = [entry.row for entry in entries if entry.kind != "title"]
        rows = await self._fetch(SQL.bodies, ids=ids) if ids else []
        found = {id: body_in(message_id, packed) for id, message_id, packed in rows}
        return [self._title(entry.session) if entry.kind == "title" else found[entry.row] for entry in entries]

    async def _narrowed(self, selection: Selection) -> Selection:
        if self._may_pass is None and "facets" in self._values and self._failed and self._few <= _MOST_SESSIONS:
            ((sids,),) = await self._fetch(SQL.with_rarest_facet, **self._values, count=self._few + 1)
            self._may_pass = set(sids) if len(sids) <= self._few else None
            self._few *= 8
        only = self._may_pass
        if selection.only is not None:
            only = set(selection.only) if only is None else only.intersection(selection.only)
        return selection._replace(only=only, skip=self._failed.union(selection.skip))

    def _entry(self, candidate: Candidate, row: Mapping[str, Any] | None) -> Entry:
        """One that is not to be shown is listed all the same, so that it counts towards the search's budget."""
        entry, query = candidate.entry, self._query
        key, sid, listing = (entry.time, entry.id), entry.sid, self._listings.get(entry.sid)
        if listing and entry.is_title:  # The index may have the words of an earlier title.
            return Entry(key, "title", sid, listing, entry.hit_time, len(self._title(sid)), None, is_exact=False)
        if row and (row["kind"] == "message" or not query.only_messages):
            time = entry.with_time_of(row).hit_time
            if query.earliest <= time <= query.latest:
                return Entry(key, row["kind"], sid, listing, time, row["size"], entry.id, candidate.is_exact)
        if listing and not row and candidate.segment:
            self._ended[candidate.segment] += 1
            if self._ended[candidate.segment] == _MANY_ENDED:
                self._make_again(candidate.segment)
        return Entry(key, "message", sid, None, entry.hit_time, 0, None)

    async def _look_up_sessions(self, sids: set[int]) -> None:
        if unknown := sids.difference(self._listings):
            sql = SQL.passing.format(conditions=self._conditions)
            rows = await self._fetch(sql, scope=self._query.scope, sids=list(unknown), **self._values)
            self._listings |= {sid: decode_listing(listing) for sid, listing in rows}
            self._failed |= unknown.difference(self._listings)

    def _title(self, sid: int) -> bytes:
        return (self._listings[sid].title or "").encode()
