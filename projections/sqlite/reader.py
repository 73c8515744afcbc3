"""Reading the cache, inside one read transaction."""

from collections.abc import AsyncGenerator, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import aiosqlite
import msgspec

from persistence.queries import queries_beside
from persistence.schema.deltas import Source, place_at
from persistence.schema.shapes import MAX_INT, Object
from persistence.store import START, Position
from projections.history_rows import (
    SLICE_BYTES,
    BranchRow,
    LastReplacement,
    MessageRow,
    PromptRow,
    RowReader,
    place_bounds,
    slice_lengths,
)
from projections.index import Extent, Remembered
from projections.listing import Listing, decode_listing
from projections.mark_rows import Kind, Mark, decode_mark
from projections.packing import Corrupt, id_of_key, key_of, unpack
from projections.paging import count_fitting
from projections.registry import Saved
from projections.sqlite import layout
from projections.sqlite.layout import IndexProgress, decode_progress
from projections.sqlite.recent_rows import Version
from projections.type_rows import Stretch

SQL = queries_beside(__file__)

_IDS_A_QUERY = 500


class Reader:
    def __init__(self, db: aiosqlite.Connection) -> None:
        self.db = db

    async def fetch(self, query: str, *listed: object, **named: object) -> list[Any]:
        return list(await self.db.execute_fetchall(query, listed or named))

    async def fetch_for_each(self, query: str, ids: Sequence[object], *others: object) -> list[Any]:
        slices = (ids[start : start + _IDS_A_QUERY] for start in range(0, len(ids), _IDS_A_QUERY))
        marked = ((query.format(marks=",".join("?" * len(some))), some) for some in slices)
        return [row for sql, some in marked for row in await self.fetch(sql, *others, *some)]

    async def epoch(self) -> str:
        for (epoch,) in await self.fetch(SQL.epoch, version=layout.CACHE_VERSION):
            return str(epoch)
        raise Corrupt("it is of another version")

    async def commits(self) -> int:
        return int((await self.fetch(SQL.commits))[0][0])

    async def listings(self) -> dict[str, tuple[IndexProgress, Listing]]:
        found = {}
        async with self.db.execute(SQL.listings) as cursor:
            while rows := await cursor.fetchmany(2000):
                for name, progress, listing, checksum in rows:
                    if layout.row_checksum(progress, listing) != checksum:
                        raise Corrupt("a list row fails its checksum")
                    found[name] = decode_progress(progress), decode_listing(listing)
        return found

    async def other_names(self) -> list[str]:
        """The names that have earlier rows, or dropped ones that are not yet swept."""
        return [name for (name,) in await self.fetch(SQL.other_names)]

    async def remembered(self, name: str, identity: str) -> Remembered | None:
        """Of the current and the earlier rows, those that say most about this log. An empty identity fits any."""
        found: dict[str, tuple[SessionRows, bytes]] = {}
        for sid, state, text, listing in await self.fetch(SQL.current_and_earlier, name=name):
            if identity in ("", (progress := decode_progress(text)).identity):
                found[state] = SessionRows(self, sid, progress), listing
        if not found:
            return None
        parted_at = await self._parted_at(found["current"][0], found["earlier"][0]) if len(found) == 2 else None
        furthest = max(found.values(), key=lambda one: one[0].progress.position.seq)
        rows, listing = furthest if parted_at is None else found["earlier"]
        end = rows.progress.position
        extent = Extent(end.seq, end.offset, rows.progress.context_seq, parted_at)
        return Remembered(decode_listing(listing), extent, rows, rows.ops)

    async def _parted_at(self, current: "SessionRows", earlier: "SessionRows") -> int | None:
        ((missing,),) = await self.fetch(SQL.first_missing, sid=current.sid, earlier=earlier.sid)
        return missing if missing is not None and missing <= current.progress.position.seq else None

    async def session(self, name: str, identity: str) -> "SessionRows | None":
        """None if the cache has no rows for this name, or has those of another log."""
        for sid, text in await self.fetch(SQL.session, name=name):
            if (progress := decode_progress(text)).identity == identity:
                return SessionRows(self, sid, progress)
        return None

    async def checkpoint(self, name: str) -> tuple[IndexProgress, Saved] | None:
        await self.epoch()  # This checks the cache's version.
        for progress, states in await self.fetch(SQL.checkpoint, name=name):
            return decode_progress(progress), msgspec.json.decode(unpack(states), type=Saved)
        return None

    async def bodies(self, ids: Sequence[int]) -> list[bytes]:
        found = {id: (body, key) for id, body, key in await self.fetch_for_each(SQL.bodies, ids)}
        if any(id not in found for id in ids):
            raise Corrupt("an index leads to a row that is not there")
        return [unpack(*found[id]) for id in ids]


@dataclass
class SessionRows(RowReader):
    reader: Reader
    sid: int
    progress: IndexProgress
    context_seq: int = field(init=False)
    is_annotated: bool = field(init=False)
    types_end: Position = field(init=False)

    def __post_init__(self) -> None:
        self.context_seq, self.types_end = self.progress.context_seq, self.progress.position
        self.is_annotated = self.progress.is_annotated

    async def ops(self) -> list[Object]:
        return [msgspec.json.decode(op, type=Object) for (op,) in await self.reader.fetch(SQL.ops, sid=self.sid)]

    async def position_before(self, seq: int) -> Position:
        if self.progress.position.seq < seq:
            return self.progress.position
        rows = await self.reader.fetch(SQL.waypoint, sid=self.sid, seq=seq)
        return Position(*rows[0]) if rows else START

    async def sources(self, message_ids: Sequence[str], seq: int) -> dict[str, Source]:
        ids = {key_of(id): id for id in message_ids}
        rows = await self.reader.fetch_for_each(SQL.sources, [*ids], self.sid, seq)
        return {ids[key]: Source(*source) for key, *source in rows}

    async def last_replacement(self, seq: int) -> LastReplacement:
        rows = await self.reader.fetch(SQL.last_replacement, sid=self.sid, seq=seq)
        return LastReplacement(*rows[0]) if rows else LastReplacement()

    async def last_versions(self, message_ids: Iterable[str]) -> dict[str, Version]:
        ids = {key_of(id): id for id in message_ids}
        rows = await self.reader.fetch_for_each(SQL.last_versions, [*ids], self.sid, MAX_INT)
        return {
            ids[key]: Version(row := MessageRow(*fields), row.seq, until or MAX_INT) for key, until, *fields in rows
        }

    async def range(self, seq: int, start: int | None, count: int, *, older: bool) -> list[MessageRow]:
        return list(map(MessageRow._make, await self._nearest(SQL.rows, SQL.past_rows, seq, start, count, older)))

    async def prompts(self, seq: int, start: int | None, count: int, *, older: bool) -> list[PromptRow]:
        return list(map(PromptRow._make, await self._nearest(SQL.prompts, SQL.past_prompts, seq, start, count, older)))

    async def _nearest(
        self, current: str, past: str, seq: int, start: int | None, count: int, older: bool
    ) -> list[Any]:
        was_edited = self.progress.edited_seq > seq
        replaced = await self.last_replacement(seq) if was_edited or self.progress.deltas else LastReplacement()
        low, high = place_bounds(seq, replaced, start, older=older)
        query = current.format(past_rows=past * was_edited, direction="DESC" if older else "ASC")
        values = {"deltas": replaced.deltas, "replaced_at": replaced.seq, "low": low, "high": high}
        return await self.reader.fetch(query, sid=self.sid, seq=seq, count=count, **values)

    async def versions(self, message_id: str, after: int, count: int) -> list[MessageRow]:
        key = key_of(message_id)
        rows = await self.reader.fetch(SQL.versions, sid=self.sid, message_id=key, after=after, count=count)
        return list(map(MessageRow._make, rows))

    async def bodies(self, ids: Sequence[int]) -> list[bytes]:
        return await self.reader.bodies(ids)

    async def message_ids(self, ids: Sequence[int]) -> list[str]:
        keys = dict(await self.reader.fetch_for_each(SQL.message_ids, ids))
        if any(id not in keys for id in ids):
            raise Corrupt("an index leads to a row that is not there")
        return [id_of_key(keys[id]) for id in ids]

    async def first_place_changed(self, seq: int) -> int:
        ((place,),) = await self.reader.fetch(SQL.first_place_changed, sid=self.sid, seq=seq)
        return MAX_INT if place is None else int(place)

    async def branches(self, before: int, count: int) -> list[BranchRow]:
        rows = await self.reader.fetch(SQL.branches, sid=self.sid, before=before, count=count)
        return list(map(BranchRow._make, rows))

    async def marks(self, message_ids: Sequence[str], seq: int) -> dict[str, list[Mark]]:
        query, found = SQL.marks.format(values=",".join(["(?)"] * len(message_ids))), dict[str, list[Mark]]()
        kinds = msgspec.json.encode(list(Kind)).decode()
        for key, body, summary in await self.reader.fetch(query, self.sid, seq, kinds, *map(key_of, message_ids)):
            found.setdefault(id_of_key(key), []).append(decode_mark(unpack(body), unpack(summary)))
        return found

    async def annotations(self, message_ids: Sequence[str], seq: int) -> dict[str, bytes]:
        query = SQL.annotations.format(values=",".join(["(?)"] * len(message_ids)))
        rows = await self.reader.fetch(query, self.sid, seq, *map(key_of, message_ids))
        return {id_of_key(key): unpack(body) for key, body in rows}

    async def annotated_ids(self, after: int, through: int) -> list[str]:
        rows = await self.reader.fetch(SQL.annotated_ids, sid=self.sid, after=after, through=through)
        return [id_of_key(key) for (key,) in rows]

    async def stretches(self, type: bytes, low: int, high: int, count: int, *, newest: bool) -> list[Stretch]:
        query = SQL.stretches.format(direction="DESC" if newest else "ASC")
        rows = await self.reader.fetch(query, sid=self.sid, type=type, low=low, high=high, count=count)
        return [
            Stretch(START if start[0] is None else Position(*start), self.types_end.seq if last is None else last)
            for *start, last in rows
        ]

    async def in_replaced_context(self, message_ids: Iterable[str]) -> set[str]:
        ids = {key_of(id): id for id in message_ids} if self.context_seq >= 0 else {}
        return {ids[key] for (key,) in await self.reader.fetch_for_each(SQL.in_replaced_context, [*ids], self.sid)}

    async def context(
        self, *, newest_first: bool = False, only_system: bool = False
    ) -> AsyncGenerator[list[bytes], None]:
        direction, lengths = "DESC" if newest_first else "ASC", slice_lengths(newest_first=newest_first)
        index, condition = ("system", "AND is_system") if only_system else ("current", "")
        values = {"sid": self.sid, "start": place_at(self.context_seq + 1)}

        async def replaced_bodies(ids: Sequence[int]) -> list[bytes]:
            rows = await self.reader.fetch_for_each(SQL.context_bodies.format(direction=direction), ids)
            return [unpack(body, key) for body, key in rows]

        parts = [(SQL.replaced_context, replaced_bodies)] if self.context_seq >= 0 else []
        parts.append((SQL.following_context, self.bodies))
        for template, bodies in reversed(parts) if newest_first else parts:
            query = template.format(index=index, condition=condition, direction=direction)
            async with self.reader.db.execute(query, values) as cursor:
                while rows := list(await cursor.fetchmany(next(lengths))):
                    while count := count_fitting((size for _, size in rows), len(rows), SLICE_BYTES):
                        yield await bodies([id for id, _ in rows[:count]])
                        del rows[:count]
