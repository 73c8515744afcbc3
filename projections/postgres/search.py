"""Search on the table `words`, which holds each current message's tokens between spaces."""

from collections.abc import Sequence

from persistence.postgres.database import Fetch
from projections.listing import decode_listing
from projections.postgres.history import read_bodies
from projections.postgres.queries import SQL, conditions_of
from projections.search.entries import Entries, Entry, Selection
from projections.search.query import Query
from projections.tokens import spaced_tokens


class PostgresEntries(Entries):
    def __init__(self, fetch: Fetch, query: Query, sid: int | None) -> None:
        self._fetch, self._query, self._sid = fetch, query, sid

    async def newest(self, selection: Selection, count: int, *, thorough: bool) -> Sequence[Entry]:
        fetch, query, sid = self._fetch, self._query, self._sid
        terms = query.pattern.terms if query.pattern.is_exact else []
        phrases = list(filter(None, (spaced_tokens(" ".join(word.text for word in term)) for term in terms)))
        conditions, values = conditions_of(query.filters)
        conditions += " AND (w.time, w.id) >= (:floor_time, :floor_id) AND w.sid <> ALL (:skip::bigint[])"
        conditions += " AND (:only::bigint[] IS NULL OR w.sid = ANY (:only))"
        (values["time"], values["id"]), (values["floor_time"], values["floor_id"]) = selection.below, selection.floor
        values["skip"], values["only"] = list(selection.skip), None if selection.only is None else list(selection.only)
        values["tokens"] = list({token for phrase in phrases for token in phrase.split(" ") if token})
        # Tokens hold none of LIKE's special characters, so they need no escaping.
        values["phrases"] = [f"%{phrase}%" for phrase in phrases if phrase.count(" ") > 2]

        async def find(candidates: str) -> list[Entry]:
            sql = SQL.search.format(candidates=candidates, conditions=conditions).replace("w.id, s.", "w.id, w.sid, s.")
            rows = await fetch(sql, scope=query.scope, sid=sid, count=count, **values)
            return [Entry((at, id), "message", of, decode_listing(row), at, size, id) for at, id, of, row, size in rows]

        await fetch("SET LOCAL plan_cache_mode = force_custom_plan")
        # The planner cannot tell a rare word from a common one, and walks the whole table for it. So we look first at
        # the newest messages, where a common word fills its page, and only then collect all matches by their tokens.
        found = await find(SQL.among_newest.format(within="scope = :scope" if sid is None else "sid = :sid"))
        return found if len(found) == count else await find(SQL.by_token if sid is None else SQL.in_session)

    async def bodies(self, entries: Sequence[Entry]) -> list[bytes]:
        return await read_bodies(self._fetch, [entry.row for entry in entries])
