"""Reading history rows. Each query costs what it returns."""

from collections.abc import AsyncGenerator, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import msgspec

from persistence.postgres.database import Fetch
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
from projections.mark_rows import Kind, Mark, decode_mark
from projections.postgres.event_rows import LacksEventRows
from projections.postgres.marks import LacksMarks
from projections.postgres.queries import SQL
from projections.postgres.rows import body_in, id_of_stored, stored_id
from projections.type_rows import Stretch

# Until its statistics know of a long session, the planner would read all of it and sort that.
_WALK_AN_INDEX = "SET LOCAL enable_sort = off"


@dataclass
class SessionRows(RowReader):
    fetch: Fetch
    sid: int
    edited_seq: int = -1  # of the last event that ended a row
    context_seq: int = -1  # of the context/replace in force
    deltas: int = 0
    lacks_marks: bool = False
    types_end: Position = START
    lacks_types: bool = False
    is_annotated: bool = False
    lacks_annotations: bool = False

    @classmethod
    def of(cls, fetch: Fetch, sid: int, row: Mapping[str, Any], untried_backfills: Collection[type]) -> Self:
        """`row` is from the query `session`. Missing rows raise only if their backfill has not been tried."""
        rows, filled_seq = cls(fetch, sid, row["edited"], row["context"], row["deltas"]), row["event_rows_seq"]
        rows.types_end = Position(0, row["seq"] if filled_seq is None else filled_seq, 0)
        rows.lacks_marks = row["marks_seq"] is not None and LacksMarks in untried_backfills
        rows.lacks_types = filled_seq is not None and LacksEventRows in untried_backfills
        rows.is_annotated = row["is_annotated"] or row["lacks_annotations"]
        rows.lacks_annotations = row["lacks_annotations"] and LacksEventRows in untried_backfills
        return rows

    async def ops(self, seq: int) -> list[Object]:
        return [msgspec.json.decode(row["op"], type=Object) for row in await self.fetch(SQL.ops, sid=self.sid, seq=seq)]

    async def sources(self, message_ids: Sequence[str], seq: int) -> dict[str, Source]:
        rows = await self.fetch(SQL.sources, sid=self.sid, message_ids=list(map(stored_id, message_ids)), seq=seq)
        return {id_of_stored(row["message_id"]): Source(row["seq"], row["place"]) for row in rows}

    async def last_replacement(self, seq: int) -> LastReplacement:
        rows = await self.fetch(SQL.last_replacement, sid=self.sid, seq=seq)
        return LastReplacement(*rows[0]) if rows else LastReplacement()

    async def range(self, seq: int, start: int | None, count: int, *, older: bool) -> list[MessageRow]:
        rows = await self._nearest(SQL.current_rows, SQL.and_past_rows, seq, start, count, older)
        return list(map(MessageRow._make, rows))

    async def prompts(self, seq: int, start: int | None, count: int, *, older: bool) -> list[PromptRow]:
        await self.fetch(_WALK_AN_INDEX)
        rows = await self._nearest(SQL.current_prompts, SQL.and_past_prompts, seq, start, count, older)
        return list(map(PromptRow._make, rows))

    async def _nearest(
        self, current: str, past: str, seq: int, start: int | None, count: int, older: bool
    ) -> list[Any]:
        was_edited = self.edited_seq > seq
        replaced = await self.last_replacement(seq) if was_edited or self.deltas else LastReplacement()
        low, high = place_bounds(seq, replaced, start, older=older)
        query = (current + past * was_edited).format(direction="DESC" if older else "ASC")
        values = {"deltas": replaced.deltas, "replaced_at": replaced.seq, "low": low, "high": high}
        return await self.fetch(query, sid=self.sid, seq=seq, count=count, **values)

    async def versions(self, message_id: str, after: int, count: int) -> list[MessageRow]:
        rows = await self.fetch(SQL.versions, sid=self.sid, message_id=stored_id(message_id), after=after, count=count)
        return list(map(MessageRow._make, rows))

    async def bodies(self, ids: Sequence[int]) -> list[bytes]:
        found = {id: body_in(message_id, packed) for id, message_id, packed in await self.fetch(SQL.bodies, ids=ids)}
        return [found[id] for id in ids]

    async def message_ids(self, ids: Sequence[int]) -> list[str]:
        found = {row["id"]: id_of_stored(row["message_id"]) for row in await self.fetch(SQL.message_ids, ids=ids)}
        return [found[id] for id in ids]

    async def first_place_changed(self, seq: int) -> int:
        ((place,),) = await self.fetch(SQL.first_place_changed, sid=self.sid, seq=seq)
        return MAX_INT if place is None else int(place)

    async def branches(self, before: int, count: int) -> list[BranchRow]:
        return list(map(BranchRow._make, await self.fetch(SQL.branches, sid=self.sid, before=before, count=count)))

    async def marks(self, message_ids: Sequence[str], seq: int) -> dict[str, list[Mark]]:
        if self.lacks_marks:
            raise LacksMarks
        ids, found = list(map(stored_id, message_ids)), dict[str, list[Mark]]()
        for id, body, summary in await self.fetch(SQL.marks, sid=self.sid, message_ids=ids, kinds=list(Kind), seq=seq):
            found.setdefault(id_of_stored(id), []).append(decode_mark(body, summary))
        return found

    async def annotations(self, message_ids: Sequence[str], seq: int) -> dict[str, bytes]:
        if self.lacks_annotations:
            raise LacksEventRows
        await self.fetch(_WALK_AN_INDEX)
        rows = await self.fetch(SQL.annotations, sid=self.sid, message_ids=[id.encode() for id in message_ids], seq=seq)
        return {id.decode(): body for id, body in rows}

    async def annotated_ids(self, after: int, through: int) -> list[str]:
        return [
            id.decode() for (id,) in await self.fetch(SQL.annotated_ids, sid=self.sid, after=after, through=through)
        ]

    async def stretches(self, type: bytes, low: int, high: int, count: int, *, newest: bool) -> list[Stretch]:
        if self.lacks_types:
            raise LacksEventRows
        await self.fetch(_WALK_AN_INDEX)
        query, end = SQL.stretches.format(direction="DESC" if newest else "ASC"), self.types_end.seq
        rows = await self.fetch(query, sid=self.sid, type=type, low=low, high=min(high, end), count=count)
        found = [Stretch(Position(0, start, 0), end if last is None else min(last, end)) for start, last in rows]
        # The events before the first stretch have no rows, so they may be of any type. Most logs never reach it.
        begins = await self.fetch(SQL.first_stretch, sid=self.sid)
        if low <= (last := min(begins[0]["seq"] - 1, end) if begins else end):
            found.insert(len(found) if newest else 0, Stretch(START, last))
        return found[:count]

    async def context(
        self, *, newest_first: bool = False, only_system: bool = False
    ) -> AsyncGenerator[list[bytes], None]:
        await self.fetch(_WALK_AN_INDEX)
        direction, lengths = "DESC" if newest_first else "ASC", slice_lengths(newest_first=newest_first)
        condition = "AND is_system" if only_system else ""
        parts = [(SQL.replaced_context, 0)] if self.context_seq >= 0 else []
        parts.append((SQL.following_context, place_at(self.context_seq + 1)))
        for part, low in reversed(parts) if newest_first else parts:
            query, high = SQL.context_slice.format(rows=part, condition=condition, direction=direction), MAX_INT
            bounds = {"sid": self.sid, "bytes": SLICE_BYTES}
            while rows := await self.fetch(query, low=low, high=high, count=next(lengths), **bounds):
                yield [body_in(row["message_id"], row["packed"]) for row in rows]
                low, high = (low, rows[-1]["place"] - 1) if newest_first else (rows[-1]["place"] + 1, high)
