"""Every query on the cache. Each costs what it returns."""

from collections.abc import AsyncIterator, Sequence, Sized
from dataclasses import dataclass
from typing import Any

import aiosqlite
import msgspec

from persistence.schema.shapes import MAX_INT, Object
from persistence.store import START, Position
from projections.history_rows import MessageRow, place_at, place_bounds
from projections.listing import Listing, decode_listing
from projections.registry import Saved
from projections.search import Query
from projections.sqlite.layout import (
    CACHE_VERSION,
    Corrupt,
    Key,
    Progress,
    decode_progress,
    facet_of,
    key_of,
    owner_token,
    row_checksum,
    session_token,
    unpack,
)

_VARIABLES = 500
_FEW_SESSIONS = 64
_SMALL_BYTES = 4096


class Reader:
    def __init__(self, db: aiosqlite.Connection) -> None:
        self.db = db
        self._found: dict[int, tuple[bytes, Key]] = {}  # small bodies that came with a search's rows

    async def epoch(self) -> str:
        for (epoch,) in await self.all("SELECT epoch FROM meta WHERE version = ?", CACHE_VERSION):
            return str(epoch)
        raise Corrupt("it is of another version")

    async def commits(self) -> int:
        return max((int(count) for (count,) in await self.all("SELECT commits FROM meta")), default=0)

    async def listings(self) -> dict[str, tuple[Progress, Listing]]:
        found = {}
        async with self.db.execute("SELECT name, progress, listing, checksum FROM sessions") as cursor:
            while rows := await cursor.fetchmany(2000):
                for name, progress, listing, checksum in rows:
                    if row_checksum(progress, listing) != checksum:
                        raise Corrupt("a list row fails its checksum")
                    found[name] = decode_progress(progress), decode_listing(listing)
        return found

    async def session(self, name: str, identity: str) -> "SessionRows | None":
        """None if the cache has no rows for this name, or has those of another log."""
        rows = await self.all("SELECT sid, progress FROM sessions WHERE name = ?", name)
        found = SessionRows(self, rows[0][0], decode_progress(rows[0][1])) if rows else None
        return found if found and found.progress.identity == identity else None

    async def checkpoint(self, name: str) -> tuple[Progress, Saved] | None:
        await self.epoch()  # This checks the cache's version.
        rows = await self.all("SELECT progress, states FROM sessions WHERE name = ?", name)
        return (decode_progress(rows[0][0]), msgspec.json.decode(unpack(rows[0][1]), type=Saved)) if rows else None

    async def bodies(self, ids: Sequence[int]) -> list[bytes]:
        found = dict(self._found)
        missing = [id for id in ids if id not in found]
        for start in range(0, len(missing), _VARIABLES):
            some = missing[start : start + _VARIABLES]
            rows = await self.all(f"SELECT id, body, message_id FROM messages WHERE id IN ({_marks(some)})", *some)
            found.update({id: (body, key) for id, body, key in rows})
        if any(id not in found for id in missing):
            raise Corrupt("an index leads to a row that is not there")
        return [unpack(*found[id]) for id in ids]

    async def search(self, query: Query) -> list[tuple[int, str, str, int, int]]:
        """The newest entries that hold every phrase: their doc, session name, log identity, row and size."""
        facets = [facet_of(filter, value) for filter, value in query.filters.items()]
        # Tokens hold only letters and digits, so quoting them leaves no way to write index syntax.
        match = " AND ".join(f'"{" ".join(phrase)}"' for phrase in [*query.phrases, [owner_token(query.scope)]])
        if query.within or facets:
            # If only a few sessions can match, naming them lets the index skip the entries of all others.
            source = "sessions WHERE name" if query.within else "facets WHERE facet"
            value = query.within.name if query.within else facets[0]
            sids = await self.all(f"SELECT sid FROM {source} = ? LIMIT ?", value, _FEW_SESSIONS + 1)
            if not sids:
                return []
            if len(sids) <= _FEW_SESSIONS:
                match += " AND (" + " OR ".join(f'"{session_token(sid)}"' for (sid,) in sids) + ")"
        filtered = " AND (name IS NULL OR EXISTS (SELECT 1 FROM facets WHERE sid = messages.sid AND facet = ?))"
        rows = await self.all(
            "SELECT words.rowid, name, progress, messages.id, size, message_id,"
            f" CASE WHEN size <= {_SMALL_BYTES} THEN body END FROM words"
            " LEFT JOIN messages ON doc = words.rowid LEFT JOIN sessions USING (sid)"
            f" WHERE words MATCH ? AND words.rowid < ?{filtered * len(facets)} ORDER BY words.rowid DESC LIMIT ?",
            *(match, query.before[0] if query.before else MAX_INT, *facets, query.limit + 1),
        )
        if any(row[1] is None for row in rows):  # An inner join would pass over the loss in silence.
            raise Corrupt("a search entry leads to a row that is not there")
        self._found = {row: (body, key) for _, _, _, row, _, key, body in rows if body}
        return [(doc, name, decode_progress(at).identity, row, size) for doc, name, at, row, size, _, _ in rows]

    async def all(self, query: str, *values: object) -> list[Any]:
        return list(await self.db.execute_fetchall(query, values))


@dataclass
class SessionRows:
    """Implements RowReader."""

    reader: Reader
    sid: int
    progress: Progress

    async def bodies(self, ids: Sequence[int]) -> list[bytes]:
        return await self.reader.bodies(ids)

    async def ops(self) -> list[Object]:
        rows = await self.reader.all("SELECT op FROM ops WHERE sid = ? ORDER BY number", self.sid)
        return [msgspec.json.decode(op, type=Object) for (op,) in rows]

    async def position_before(self, before_seq: int) -> Position:
        if self.progress.position.seq < before_seq:
            return self.progress.position
        query = "SELECT offset, seq, crc FROM waypoints WHERE sid = ? AND seq < ? ORDER BY seq DESC LIMIT 1"
        rows = await self.reader.all(query, self.sid, before_seq)
        return Position(*rows[0]) if rows else START

    async def places(self, message_ids: Sequence[str], seq: int) -> dict[str, int]:
        found: dict[str, int] = {}
        for start in range(0, len(message_ids), _VARIABLES):
            ids = {key_of(id): id for id in message_ids[start : start + _VARIABLES]}
            rows = await self.reader.all(
                "SELECT message_id, place FROM messages INDEXED BY messages_by_id WHERE sid = ?1"
                f" AND seq <= ?2 AND (until IS NULL OR until > ?2) AND message_id IN ({_marks(ids)})",
                *(self.sid, seq, *ids),
            )
            found.update({ids[key]: place for key, place in rows})
        return found

    async def range(self, seq: int, start: int | None, count: int, *, older: bool) -> list[MessageRow]:
        edited, replaced_at = self.progress.edited > seq, 0
        if edited:
            query = "SELECT coalesce(max(seq), 0) FROM replacements WHERE sid = ? AND seq <= ?"
            ((replaced_at,),) = await self.reader.all(query, self.sid, seq)
        low, high = place_bounds(seq, replaced_at, start, older=older)
        select = (
            "SELECT id, place, version, seq, size FROM messages INDEXED BY {}"
            " WHERE sid = ?1 AND place BETWEEN ?2 AND ?3 AND seq <= ?4 AND {}"
        )
        query = select.format("messages_current", "until IS NULL")
        if edited:
            query += " UNION ALL " + select.format("messages_past", "until > ?4")
        query += f" ORDER BY place {'DESC' if older else 'ASC'} LIMIT ?5"
        return list(map(MessageRow._make, await self.reader.all(query, self.sid, low, high, seq, count)))

    async def versions(self, message_id: str, after: int, count: int) -> list[MessageRow]:
        query = (
            "SELECT id, place, version, seq, size FROM messages WHERE sid = ? AND message_id = ? AND version > ?"
            " ORDER BY version LIMIT ?"
        )
        return list(map(MessageRow._make, await self.reader.all(query, self.sid, key_of(message_id), after, count)))

    async def context(self) -> AsyncIterator[list[bytes]]:
        replaced = "SELECT body, message_id FROM context WHERE sid = ?1 AND ?2 ORDER BY id"
        followed = (
            "SELECT body, message_id FROM messages AS m INDEXED BY messages_current WHERE sid = ?1 AND until IS NULL"
            " AND place >= ?2 AND NOT EXISTS (SELECT 1 FROM context WHERE sid = ?1 AND message_id = m.message_id)"
            " ORDER BY place"
        )
        for query in (replaced, followed):
            async with self.reader.db.execute(query, (self.sid, place_at(self.progress.context + 1))) as cursor:
                while rows := await cursor.fetchmany(500):
                    yield [unpack(body, key) for body, key in rows]


def _marks(values: Sized) -> str:
    return ",".join("?" * len(values))
