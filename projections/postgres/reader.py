"""Queries on history and search rows. Each costs what it returns."""

from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass

import msgspec

from persistence.postgres import Connection
from persistence.schema.shapes import MAX_INT
from projections.listing import Listing
from projections.postgres.rows import key_of, spaced
from projections.search import Hits, Match, Query
from projections.views import Row, place_at

_SLICE = 500

_MATCHES = "string_to_array(tokens, ' ') @> $2 AND tokens LIKE ALL ($3)"
_NEWEST = (
    "(SELECT id, sid, time FROM (SELECT * FROM words WHERE scope = $1 AND (time, id) < ($6, $7)"
    f" ORDER BY time DESC, id DESC LIMIT 25 * $8::bigint) newest WHERE {_MATCHES})"
)
_OF_SESSION = f"(SELECT id, sid, time FROM words WHERE sid = $4 AND {_MATCHES})"
_BY_TOKEN = f"MATERIALIZED (SELECT id, sid, time FROM words WHERE {_MATCHES})"
_SEARCH = (
    "WITH w AS {} SELECT w.time, w.id, s.listing, (SELECT size FROM messages WHERE id = w.id) FROM w"
    " JOIN sessions s ON s.sid = w.sid AND s.state = 'present' AND s.scope = $1"
    " WHERE ($4::bigint IS NULL OR w.sid = $4) AND ($5::text IS NULL OR s.cwd = $5) AND (w.time, w.id) < ($6, $7)"
    " ORDER BY w.time DESC, w.id DESC LIMIT $8"
)


@dataclass
class Session:
    """Implements View."""

    db: Connection
    sid: int
    seq: int = -1
    edited: int = -1
    context_seq: int = -1

    @classmethod
    async def find(cls, db: Connection, sid: int) -> "Session | None":
        row = await db.fetchrow("SELECT seq, edited, context FROM sessions WHERE sid = $1 AND state = 'present'", sid)
        return cls(db, sid, *row) if row else None

    async def places(self, message_ids: Sequence[str], seq: int) -> dict[str, int]:
        rows = await self.db.fetch(
            "SELECT wanted, place FROM unnest($2::bytea[]) wanted, LATERAL (SELECT place, until FROM messages"
            " WHERE sid = $1 AND message_id = wanted AND seq <= $3 ORDER BY version DESC LIMIT 1) latest"
            " WHERE until IS NULL OR until > $3",
            *(self.sid, [id.encode() for id in message_ids], seq),
        )
        return {id.decode(): place for id, place in rows}

    async def rows(self, seq: int, start: int | None, count: int, *, older: bool) -> list[Row]:
        low, high = 0, place_at(seq + 1) - 1
        if self.edited > seq:
            query = "SELECT coalesce(max(seq), 0) FROM replacements WHERE sid = $1 AND seq <= $2"
            low = place_at(await self.db.fetchval(query, self.sid, seq))
        if start is not None:
            low, high = (low, min(high, start)) if older else (max(low, start), high)
        order = f"ORDER BY place {'DESC' if older else 'ASC'} LIMIT $5"
        select = (
            "(SELECT id, place, version, seq, size FROM messages"
            f" WHERE sid = $1 AND place BETWEEN $2 AND $3 AND seq <= $4 AND {{}} {order})"
        )
        query = select.format("until IS NULL")
        if self.edited > seq:
            query += f" UNION ALL {select.format('until IS NOT NULL AND until > $4')} {order}"
        return list(map(Row._make, await self.db.fetch(query, self.sid, low, high, seq, count)))

    async def versions(self, message_id: str, after: int, count: int) -> list[Row]:
        rows = await self.db.fetch(
            "SELECT id, place, version, seq, size FROM messages WHERE sid = $1 AND message_id = $2"
            " AND version > $3::bigint ORDER BY version LIMIT $4",
            *(self.sid, message_id.encode(), after, count),
        )
        return list(map(Row._make, rows))

    async def bodies(self, ids: Sequence[int]) -> list[bytes]:
        found = dict(await self.db.fetch("SELECT id, body FROM messages WHERE id = ANY ($1)", ids))
        return [found[id] for id in ids]

    async def context(self) -> AsyncIterator[list[bytes]]:
        if self.context_seq >= 0:
            yield [
                body
                for (body,) in await self.db.fetch("SELECT body FROM context WHERE sid = $1 ORDER BY place", self.sid)
            ]
        followed = (
            "SELECT place, body FROM messages m WHERE sid = $1 AND until IS NULL AND place >= $2"
            " AND NOT EXISTS (SELECT FROM context WHERE sid = $1 AND message_id = m.message_id) ORDER BY place LIMIT $3"
        )
        start = place_at(self.context_seq + 1)
        while rows := await self.db.fetch(followed, self.sid, start, _SLICE):
            yield [body for _, body in rows]
            start = rows[-1][0] + 1


async def search(db: Connection, query: Query, sid: int | None) -> Hits:
    phrases = list(filter(None, (spaced(" ".join(phrase)) for phrase in query.phrases)))
    if not phrases:
        return Hits([], None, 0)
    await db.execute("SET LOCAL plan_cache_mode = force_custom_plan")
    values = (
        query.scope,
        list({token for phrase in phrases for token in phrase.split(" ") if token}),
        [f"%{phrase}%" for phrase in phrases if phrase.count(" ") > 2],  # Tokens hold none of LIKE's own characters.
        sid,
        None if query.cwd is None else key_of(query.cwd),
        *(query.before or (MAX_INT, MAX_INT)),
        query.limit + 1,
    )
    # The planner cannot tell a rare word from a common one, and walks the whole table for it. So first look among
    # the newest entries, where a common word fills its page, and only then collect all matches by their tokens.
    rows = await db.fetch(_SEARCH.format(_NEWEST if sid is None else _OF_SESSION), *values)
    if sid is None and len(rows) <= query.limit:
        rows = await db.fetch(_SEARCH.format(_BY_TOKEN), *values)
    found = [
        Match((time, id), msgspec.json.decode(listing, type=Listing), id, size) for time, id, listing, size in rows
    ]
    return await query.page(found, Session(db, 0).bodies)
