"""Every query on the cache. Each costs what it returns."""

from collections.abc import AsyncIterator, Sequence
from typing import Any, NamedTuple

import aiosqlite
import msgspec

from persistence.log import START, Position
from persistence.shapes import MAX_INT, Object
from projections.listing import Listing
from projections.registry import Saved
from projections.sqlite.layout import CACHE_VERSION, Progress, Ruined, decode_progress, place_at, scope_token, unpack
from projections.tokens import Phrase

_VARIABLES = 500
_SCOPES = 64

_decode_listing = msgspec.json.Decoder(Listing).decode


class Indexed(NamedTuple):
    sid: int
    progress: Progress


class Row(NamedTuple):
    """One version of a message, without its body."""

    id: int
    place: int
    version: int
    seq: int
    size: int


class Match(NamedTuple):
    doc: int
    name: str
    identity: str
    row: int
    size: int


class Reader:
    def __init__(self, db: aiosqlite.Connection) -> None:
        self._db = db

    async def epoch(self) -> str:
        for (epoch,) in await self._all("SELECT epoch FROM meta WHERE version = ?", CACHE_VERSION):
            return str(epoch)
        raise Ruined("it is of another version")

    async def listings(self) -> dict[str, tuple[Progress, Listing]]:
        found = {}
        async with self._db.execute("SELECT name, progress, listing FROM sessions") as cursor:
            while rows := await cursor.fetchmany(2000):
                for name, progress, listing in rows:
                    found[name] = decode_progress(progress), _decode_listing(listing)
        return found

    async def session(self, name: str) -> Indexed | None:
        rows = await self._all("SELECT sid, progress FROM sessions WHERE name = ?", name)
        return Indexed(rows[0][0], decode_progress(rows[0][1])) if rows else None

    async def checkpoint(self, name: str) -> tuple[Progress, Saved] | None:
        rows = await self._all("SELECT progress, states FROM sessions WHERE name = ?", name)
        return (decode_progress(rows[0][0]), msgspec.json.decode(unpack(rows[0][1]), type=Saved)) if rows else None

    async def ops(self, session: Indexed) -> list[Object]:
        rows = await self._all("SELECT op FROM ops WHERE sid = ? ORDER BY number", session.sid)
        return [msgspec.json.decode(op, type=Object) for (op,) in rows]

    async def waypoint(self, session: Indexed, before_seq: int) -> Position:
        if session.progress.position.seq < before_seq:
            return session.progress.position
        query = "SELECT offset, seq, crc FROM waypoints WHERE sid = ? AND seq < ? ORDER BY seq DESC LIMIT 1"
        rows = await self._all(query, session.sid, before_seq)
        return Position(*rows[0]) if rows else START

    async def places(self, session: Indexed, message_ids: Sequence[str], seq: int) -> dict[str, int]:
        """The place of each of these messages that was in the history at `seq`."""
        found: dict[str, int] = {}
        for start in range(0, len(message_ids), _VARIABLES):
            ids = message_ids[start : start + _VARIABLES]
            found.update(
                await self._all(
                    "SELECT message_id, place FROM messages INDEXED BY messages_by_id WHERE sid = ?1"
                    f" AND seq <= ?2 AND (until IS NULL OR until > ?2) AND message_id IN ({_marks(ids)})",
                    *(session.sid, seq, *ids),
                )
            )
        return found

    async def rows(self, session: Indexed, seq: int, start: int | None, count: int, *, older: bool) -> list[Row]:
        """Rows of the history as it was at `seq`, nearest first, from the place `start` (included) or from its end."""
        low, high = 0, place_at(seq + 1) - 1
        edited = session.progress.edited > seq
        if edited:
            query = "SELECT seq FROM replacements WHERE sid = ? AND seq <= ? ORDER BY seq DESC LIMIT 1"
            low = max((place_at(at) for (at,) in await self._all(query, session.sid, seq)), default=0)
        if start is not None:
            low, high = (low, min(high, start)) if older else (max(low, start), high)
        select = (
            "SELECT id, place, version, seq, size FROM messages INDEXED BY {}"
            " WHERE sid = ?1 AND place BETWEEN ?2 AND ?3 AND seq <= ?4 AND {}"
        )
        query = select.format("messages_current", "until IS NULL")
        if edited:
            query += " UNION ALL " + select.format("messages_past", "until > ?4")
        query += f" ORDER BY place {'DESC' if older else 'ASC'} LIMIT ?5"
        return list(map(Row._make, await self._all(query, session.sid, low, high, seq, count)))

    async def versions(self, session: Indexed, message_id: str, after: int, count: int) -> list[Row]:
        query = (
            "SELECT id, place, version, seq, size FROM messages WHERE sid = ? AND message_id = ? AND version > ?"
            " ORDER BY version LIMIT ?"
        )
        return list(map(Row._make, await self._all(query, session.sid, message_id, after, count)))

    async def bodies(self, ids: Sequence[int]) -> list[bytes]:
        found: dict[int, bytes] = {}
        for start in range(0, len(ids), _VARIABLES):
            some = ids[start : start + _VARIABLES]
            found.update(await self._all(f"SELECT id, body FROM messages WHERE id IN ({_marks(some)})", *some))
        if len(found) < len(ids):
            raise Ruined("an index leads to a row that is not there")
        return [unpack(found[id]) for id in ids]

    async def context(self, session: Indexed) -> AsyncIterator[list[bytes]]:
        """The last context/replace and what followed it, in slices."""
        replaced = "SELECT body FROM context WHERE sid = ?1 AND ?2 ORDER BY id"
        followed = (
            "SELECT body FROM messages AS m INDEXED BY messages_current WHERE sid = ?1 AND until IS NULL"
            " AND place >= ?2 AND NOT EXISTS (SELECT 1 FROM context WHERE sid = ?1 AND message_id = m.message_id)"
            " ORDER BY place"
        )
        for query in (replaced, followed):
            async with self._db.execute(query, (session.sid, place_at(session.progress.context + 1))) as cursor:
                while rows := await cursor.fetchmany(500):
                    yield [unpack(body) for (body,) in rows]

    async def search(
        self, phrases: list[Phrase], name: str | None, cwd: str | None, before: int | None, count: int
    ) -> list[Match]:
        """The newest entries that hold every phrase."""
        # Tokens hold only letters and digits, so quoting them leaves no way to write index syntax.
        match = " AND ".join(f'"{" ".join(phrase)}"' for phrase in phrases)
        if name is not None or cwd is not None:
            column, value = ("cwd", cwd) if name is None else ("name", name)
            sids = await self._all(f"SELECT sid FROM sessions WHERE {column} = ? LIMIT ?", value, _SCOPES + 1)
            if not sids:
                return []
            if len(sids) <= _SCOPES:
                match += " AND (" + " OR ".join(f'"{scope_token(sid)}"' for (sid,) in sids) + ")"
        rows = await self._all(
            "SELECT words.rowid, name, progress, messages.id, size FROM words"
            " CROSS JOIN messages ON doc = words.rowid CROSS JOIN sessions USING (sid)"
            " WHERE words MATCH ?1 AND words.rowid < ?2 AND (?3 IS NULL OR cwd = ?3)"
            " ORDER BY words.rowid DESC LIMIT ?4",
            *(match, MAX_INT if before is None else before, cwd, count),
        )
        return [Match(doc, name, decode_progress(at).identity, row, size) for doc, name, at, row, size in rows]

    async def _all(self, query: str, *values: object) -> list[Any]:
        return list(await self._db.execute_fetchall(query, values))


def _marks(values: Sequence[object]) -> str:
    return ",".join("?" * len(values))
