"""Listing the entries that a query may match."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Literal, NamedTuple

from persistence.queries import queries_beside
from persistence.schema.shapes import MAX_INT
from projections.listing import Listing
from projections.packing import Corrupt, unpack
from projections.packing import Key as MessageKey
from projections.search.entries import Entries, Entry, Key, Selection
from projections.search.query import Query
from projections.sqlite.expressions import any_of, expression_for
from projections.sqlite.facets import facets_for
from projections.sqlite.layout import decode_progress
from projections.sqlite.reader import Reader
from projections.sqlite.words import session_mark

SQL = queries_beside(__file__)

_LOOK_AHEAD = 300  # A filtered search looks at this many entries more than it needs before it goes session by session.
_FIRST_SESSIONS, _MOST_SESSIONS = 4, 64  # named in one expression


class _Row(NamedTuple):
    """What the query `search` gives."""

    doc: int
    sid: int
    name: str | None
    progress: bytes
    time: int
    size: int
    id: int | None  # in `messages`
    message_id: MessageKey
    body: bytes | None  # None if it is large

    @property
    def kind(self) -> Literal["message", "summary", "title"]:
        return "message" if self.id else "summary" if self.message_id else "title"


class SqliteEntries(Entries):
    def __init__(
        self, reader: Reader, query: Query, sid: int | None, listing_of: Callable[[str, str], Listing | None]
    ) -> None:
        """`sid` is that of `query.within`. `listing_of` takes a session's name and the identity of its log."""
        self._reader, self._query, self._sid, self._listing_of = reader, query, sid, listing_of
        self._expressions: dict[bool, str] = {}
        self._listings: dict[int, Listing | None] = {}
        facets = {f"facet{number}": facet for number, facet in enumerate(facets_for(query.filters))}
        self._has_facets = "".join(SQL.has_facet.format(facet=name) for name in facets)
        self._values = {"scope": query.scope, "earliest": query.earliest, "latest": query.latest, **facets}
        self._is_filtered = bool(facets) or query.has_times

    async def newest(self, selection: Selection, count: int, *, thorough: bool) -> Sequence[Entry]:
        if thorough not in self._expressions:
            self._expressions[thorough] = await expression_for(self._query, self._reader, thorough=thorough)
        bounds = {"below": _doc_from(selection.below), "floor": _doc_from(selection.floor)}
        values = self._values | bounds | {"expression": self._expressions[thorough], "count": count}
        values["skip"] = _listed(selection.skip)
        only = selection.only if self._sid is None else [self._sid]
        if only is not None:
            rows = await self._by_session(values, only)
        elif self._is_filtered:
            rows = await self._filtered(values)
        else:
            rows = await self._rows(values)
        return [Entry((row.doc, 0), row.kind, row.sid, self._listing(row), row.time, row.size, row) for row in rows]

    async def bodies(self, entries: Sequence[Entry]) -> list[bytes]:
        rows = [entry.row for entry in entries]
        large = iter(await self._reader.bodies([row.id for row in rows if not row.body]))
        return [unpack(row.body, row.message_id) if row.body else next(large) for row in rows]

    async def _filtered(self, values: dict[str, Any]) -> list[_Row]:
        """The sessions that pass may be old ones, beyond any number of matches in those that do not."""
        ahead = await self._reader.fetch(SQL.nth_newest, **values, offset=_LOOK_AHEAD + values["count"])
        if not ahead:
            return await self._rows(values)
        rows = await self._rows(values | {"floor": ahead[0][0]})
        if missing := values["count"] - len(rows):
            rows += await self._by_session(values | {"below": ahead[0][0], "count": missing}, None)
        return rows

    async def _by_session(self, values: dict[str, Any], only: Iterable[int] | None) -> list[_Row]:
        """Naming a few sessions lets the index skip the entries of all others. Those written last go first."""
        if only is not None:
            among = SQL.spans_of_some.format(only=_listed(only))
        else:
            among = SQL.spans_with_facet if self._has_facets else "spans"
        sql = SQL.spans.format(among=among, skip=values["skip"], has_facets=self._has_facets)
        spans = await self._reader.fetch(sql, **values)
        rows: list[_Row] = []
        size, count, floor = _FIRST_SESSIONS if only is None else _MOST_SESSIONS, values["count"], values["floor"]
        while spans and spans[0][1] >= floor:
            sessions = any_of([f'"{session_mark(sid)}"' for sid, _ in spans[:size]])
            rows += await self._rows(values | {"expression": f"{values['expression']} AND {sessions}", "floor": floor})
            rows = sorted(rows, key=lambda row: row.doc, reverse=True)[:count]
            floor = rows[-1].doc if len(rows) == count else floor
            spans, size = spans[size:], min(4 * size, _MOST_SESSIONS)
        return rows

    async def _rows(self, values: dict[str, Any]) -> list[_Row]:
        sql = SQL.search.format(skip=values["skip"], has_facets=self._has_facets)
        return list(map(_Row._make, await self._reader.fetch(sql, **values, only_messages=self._query.only_messages)))

    def _listing(self, row: _Row) -> Listing | None:
        if row.sid not in self._listings:
            if row.name is None:
                raise Corrupt("a search entry leads to a row that is not there")
            self._listings[row.sid] = self._listing_of(row.name, decode_progress(row.progress).identity)
        return self._listings[row.sid]


def _listed(sids: Iterable[int]) -> str:
    return ",".join(f"{sid:d}" for sid in sids)


def _doc_from(key: Key) -> int:
    """The lowest doc whose key is no less than this."""
    return min(key[0] + (key[1] > 0), MAX_INT)
