"""Statements on logs and the list. Each that writes is one statement, so a frozen replica never holds a lock."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import zstandard

from persistence.errors import Damaged
from persistence.names import scope_in
from persistence.postgres import Database
from persistence.schema.events import encode
from persistence.schema.header import Header, decode_header
from persistence.schema.shapes import Object
from persistence.trash import Trashed
from projections.catalog import Filters, Order
from projections.listing import Listing
from projections.postgres.rows import Prepared, key_of, listed
from projections.registry import Saved

MIGRATIONS = Path(__file__).with_name("migrations")

_HEAD = "sid, name, seq, size, listing"
_FRAMES_AT_ONCE = 256
_decode_listing = msgspec.json.Decoder(Listing).decode


class Head(NamedTuple):
    sid: int
    name: str
    seq: int
    size: int
    listing: Listing

    @classmethod
    def of(cls, row: Any) -> "Head":
        return cls(row[0], row[1], row[2], row[3], _decode_listing(row[4]))


class Frame(NamedTuple):
    sid: int
    last_seq: int
    packed: bytes

    def text(self) -> bytes:
        try:
            return zstandard.decompress(self.packed)
        except zstandard.ZstdError as error:
            raise Damaged(f"bad frame ending at event {self.last_seq}: {error}") from None


class Sessions:
    def __init__(self, db: Database, replica: str) -> None:
        self.db, self._replica = db, key_of(replica)

    async def head(self, name: str) -> Head | None:
        rows = await self.db.fetch(f"SELECT {_HEAD} FROM sessions WHERE name = $1 AND state = 'present'", name)
        return Head.of(rows[0]) if rows else None

    async def moved(self, known: dict[int, int]) -> dict[int, Head | None]:
        """Of these logs and their last known seqs, those that have gone on, or gone."""
        rows = await self.db.fetch(
            "SELECT known.sid, name, s.seq, size, listing FROM unnest($1::bigint[], $2::bigint[]) known (sid, seq)"
            " LEFT JOIN sessions s ON s.sid = known.sid AND state = 'present' WHERE s.seq IS DISTINCT FROM known.seq",
            *(list(known), list(known.values())),
        )
        return {row[0]: Head.of(row) if row[1] else None for row in rows}

    async def checkpoint(self, name: str) -> tuple[Head, Header, int, Saved] | None:
        query = f"SELECT {_HEAD}, header, states_seq, states FROM sessions WHERE name = $1 AND state = 'present'"
        for row in await self.db.fetch(query, name):
            return Head.of(row), decode_header(row[5]), row[6], msgspec.json.decode(row[7], type=Saved)
        return None

    async def header(self, sid: int) -> Header | None:
        text = await self.db.value("SELECT header FROM sessions WHERE sid = $1", sid)
        return decode_header(text) if text else None

    async def create(
        self, header: Header, state: str, commit: Prepared, listing: Listing, states: Saved
    ) -> tuple[int, int] | None:
        """The new log's sid and size. None if the name is taken."""
        rows = await self.db.fetch(
            "WITH made AS (INSERT INTO sessions (name, scope, session_id, header, state) VALUES ($1, $2, $3, $4, $5)"
            " ON CONFLICT DO NOTHING RETURNING sid)"
            " SELECT sid, append(sid, $5, -1, $6, $7, $8, $9, $10, $11) FROM made",
            *(header.name, scope_in(header.name), header.id.encode(), encode(header), state),
            *(commit.frames, commit.changes, listed(listing), encode(states)),
            *(self._replica, state == "present"),
        )
        return (rows[0][0], rows[0][1]) if rows else None

    async def append(
        self, sid: int, state: str, seq: int, commit: Prepared, listing: Listing, states: Saved | None, *, shown: bool
    ) -> int | None:
        """The log's new size. None if its head is no longer at `seq`. `shown`: the list has a change to show."""
        size: int | None = await self.db.value(
            "SELECT append($1, $2, $3, $4, $5, $6, $7, $8, $9)",
            *(sid, state, seq, commit.frames, commit.changes, listed(listing)),
            *(None if states is None else encode(states), self._replica, shown),
        )
        return size

    async def claim(self, sid: int) -> bool:
        """Have other replicas' appends lose for a quarter of a second, or until ours. False if another has claimed."""
        query = (
            "UPDATE sessions SET claimed_by = $2, claimed_until = now() + interval '250 ms'"
            " WHERE sid = $1 AND (claimed_by IS NULL OR claimed_by = $2 OR claimed_until < now()) RETURNING true"
        )
        return bool(await self.db.value(query, sid, self._replica))

    async def frames(self, after: dict[int, int], budget: int, most: int = _FRAMES_AT_ONCE) -> list[Frame]:
        """For each log, the frames that hold the events after a seq: the first, and more while they fit the budget."""
        rows = await self.db.fetch(
            "SELECT known.sid, last_seq, frame FROM unnest($1::bigint[], $2::bigint[]) known (sid, seq), LATERAL ("
            " SELECT last_seq, frame,"
            " sum(text_size) OVER (ORDER BY last_seq ROWS UNBOUNDED PRECEDING) - text_size AS ahead"
            " FROM frames WHERE sid = known.sid AND last_seq > known.seq ORDER BY last_seq LIMIT $4"
            ") next WHERE ahead < $3::bigint",
            *(list(after), list(after.values()), budget, min(most, _FRAMES_AT_ONCE)),
        )
        return sorted(map(Frame._make, rows))

    async def ops(self, sid: int, through: int) -> list[Object]:
        rows = await self.db.fetch("SELECT op FROM ops WHERE sid = $1 AND seq <= $2 ORDER BY number", sid, through)
        return [msgspec.json.decode(op, type=Object) for (op,) in rows]

    async def move(
        self, sid: int, old: str, new: str, deleted_at: int | None = None, replaced: tuple[int, int] | None = None
    ) -> bool:
        """False if it was not in the old state, if its name is taken, or if the replaced sid has left that seq."""
        values = sid, old, new, deleted_at, *(replaced or (None, None)), self._replica
        return bool(await self.db.value("SELECT move_log($1, $2, $3, $4, $5, $6, $7)", *values))

    async def drop(self, sid: int) -> None:
        await self.db.fetch("SELECT drop_logs($1)", [sid])

    async def purge(self, name: str, *, keep_present: bool) -> None:
        await self.db.fetch(
            "WITH doomed AS (SELECT sid, state, session_id FROM sessions"
            " WHERE name = $1 AND state = 'present' AND NOT $3"
            " UNION ALL SELECT sid, state, session_id FROM sessions WHERE scope = $2 AND name = $1"
            " AND state <> 'present' AND (state = 'trashed' OR NOT $3)),"
            " told AS (INSERT INTO changes (replica, scope, name, session_id)"
            " SELECT $4, $2, $1, session_id FROM doomed WHERE state = 'present')"
            " SELECT drop_logs(array_agg(sid)) FROM doomed",
            *(name, scope_in(name), keep_present, self._replica),
        )

    async def trashed(self, scope: str | None, name: str | None = None) -> dict[Trashed, int]:
        """Each one's sid, most recently deleted first. A scope of None is every scope."""
        rows = await self.db.fetch(
            "SELECT deleted_at, name, sid FROM sessions WHERE state <> 'present' AND state = 'trashed'"
            " AND ($1::text IS NULL OR scope = $1) AND ($2::text IS NULL OR name = $2)",
            *(scope, name),
        )
        return dict(sorted(((Trashed(row[0], row[1]), row[2]) for row in rows), reverse=True))

    async def heads(self, sids: Sequence[int]) -> dict[int, Head]:
        rows = await self.db.fetch(f"SELECT {_HEAD} FROM sessions WHERE sid = ANY ($1)", sids)
        return {row[0]: Head.of(row) for row in rows}

    async def names(self, scope: str | None) -> list[str]:
        query = "SELECT name FROM sessions WHERE state = 'present' AND ($1::text IS NULL OR scope = $1) ORDER BY name"
        return [name for (name,) in await self.db.fetch(query, scope)]

    async def page(self, filters: Filters, after: Order | None, count: int, *, hide_blank: bool) -> list[Listing]:
        # Only the conditions in use are written out, so that each combination gets the plan that suits it.
        values: list[object] = [count, filters.scope, filters.archived]
        where = ["state = 'present' AND scope = $2 AND archived = $3"]

        def bind(value: object) -> str:
            values.append(value)
            return f"${len(values)}"

        if after:
            where.append(f"(age, session_id) > ({bind(after[0])}, {bind(after[1].encode())})")
        if filters.cwd is not None:
            where.append(f"cwd = {bind(key_of(filters.cwd))}")
        if filters.tag is not None:
            where.append(f"tags <> '{{}}' AND tags @> {bind([key_of(filters.tag)])}")
        if filters.pinned is not None:
            where.append("pinned" if filters.pinned else "NOT pinned")
        if hide_blank:
            where.append("NOT blank")
        query = f"SELECT listing FROM sessions WHERE {' AND '.join(where)} ORDER BY age, session_id LIMIT $1"
        return [_decode_listing(listing) for (listing,) in await self.db.fetch(query, *values)]

    async def count(self, scope: str) -> int:
        return int(await self.db.value("SELECT count(*) FROM sessions WHERE state = 'present' AND scope = $1", scope))

    async def sizes(self, scope: str) -> dict[str, int]:
        """Bytes of logs by state."""
        rows = await self.db.fetch("SELECT state, sum(size) FROM sessions WHERE scope = $1 GROUP BY state", scope)
        return {state: int(size) for state, size in rows}

    async def index_size(self) -> int:
        tables = ["messages", "words", "context", "replacements", "ops"]
        return int(await self.db.value("SELECT sum(pg_total_relation_size(t)) FROM unnest($1::text[]) t", tables))

    async def largest(self, scope: str, count: int) -> list[Head]:
        query = f"SELECT {_HEAD} FROM sessions WHERE state = 'present' AND scope = $1 ORDER BY size DESC LIMIT $2"
        return list(map(Head.of, await self.db.fetch(query, scope, count)))

    async def has_receipt(self, digest: str) -> bool:
        return bool(await self.db.value("SELECT true FROM receipts WHERE digest = $1", digest))

    async def add_receipts(self, digests: Collection[str]) -> None:
        await self.db.fetch("INSERT INTO receipts SELECT unnest($1::text[]) ON CONFLICT DO NOTHING", list(digests))

    async def receipts(self) -> list[str]:
        return [digest for (digest,) in await self.db.fetch("SELECT digest FROM receipts")]
