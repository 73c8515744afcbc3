"""A session's rows in an index that is behind, with the events after them applied in memory.

This keeps a read from waiting while the index is busy with someone else's long work.
"""

from collections.abc import AsyncGenerator, Collection, Iterable, Mapping, Sequence
from contextlib import aclosing
from dataclasses import dataclass

from persistence.schema.deltas import Source, place_at
from persistence.schema.events import Event, encode
from persistence.schema.messages import Message
from persistence.schema.shapes import MAX_INT, Object
from persistence.store import START
from projections.history_rows import (
    AnnotationRow,
    BranchRow,
    LastReplacement,
    MessageRow,
    PromptRow,
    RowReader,
    RowWriter,
    annotation_rows,
    id_in,
    is_system,
    place_bounds,
    removal_by,
    write_rows,
)
from projections.mark_rows import Mark, makes_mark
from projections.search.entries import time_of
from projections.type_rows import Stretch


@dataclass
class Version:
    row: MessageRow
    source_seq: int  # of the event that holds its text
    until: int = MAX_INT  # the seq that took it out of the history


class TooFarBehind(Exception):
    """The answer cannot be worked out in memory, or not cheaply, so the read must wait for the cache."""


class RecentRows(RowReader, RowWriter):
    """Bodies that are only in memory have negative ids."""

    def __init__(self, indexed: RowReader | None, indexed_seq: int, context_seq: int) -> None:
        self._indexed, self._indexed_seq, self.context_seq = indexed, indexed_seq, context_seq
        self.types_end = indexed.types_end if indexed else START
        self._versions: dict[str, list[Version]] = {}  # of each id that the events name, from its last indexed one on
        self._bodies: list[bytes] = []
        self._prompt_times: dict[int, int] = {}  # by the id of the row
        self._replacements: list[LastReplacement] = []
        self._context: dict[str, bytes] | None = None  # None while the indexed context holds
        self._context_edits: dict[str, bytes | None] = {}
        self._in_indexed_context: Collection[str] = ()
        self.is_annotated = bool(indexed and indexed.is_annotated)
        self._annotations: list[AnnotationRow] = []
        self._events: Sequence[Event] = ()

    def apply(self, events: Sequence[Event], last_versions: Mapping[str, Version], replaced: Collection[str]) -> None:
        """`last_versions` has the last indexed version of each message that the events write or retract.

        `replaced` has those of their ids that are in the indexed context/replace.
        """
        self._versions, self._in_indexed_context = {id: [version] for id, version in last_versions.items()}, replaced
        for event in events:
            write_rows(event, self)
        self._events, self._annotations = events, annotation_rows(events)
        self.is_annotated |= bool(self._annotations)

    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        versions, body = self._versions.setdefault(message.id, []), encode(message)
        if versions and versions[-1].until == MAX_INT:
            versions[-1].until, place = seq, versions[-1].row.place
        self._bodies.append(body)
        if message.is_prompt:
            self._prompt_times[-len(self._bodies)] = time_of(message, time)
        number = versions[-1].row.version + 1 if versions else 1
        versions.append(Version(MessageRow(-len(self._bodies), place, number, seq, len(body)), seq))
        if self._context_edits.get(message.id, body):  # What was retracted does not come back in its old place.
            self._context_edits[message.id] = body

    def retract(self, message_id: str, seq: int) -> None:
        for last in self._versions.get(message_id, [])[-1:]:
            last.until = min(last.until, seq)
        self._context_edits[message_id] = None

    def replace_all(self, seq: int, kept: Mapping[str, Source], first_place: int) -> None:
        self._replacements.append(LastReplacement(seq))  # Each version here has its own row, so nothing counts deltas.
        for id, versions in self._versions.items():
            last = versions[-1]
            if id in kept and last.until == MAX_INT:
                versions.append(Version(last.row._replace(version=last.row.version + 1, seq=seq), last.source_seq))
            last.until = min(last.until, seq)

    def set_context(self, seq: int, time: int, messages: list[Message]) -> None:
        self.context_seq, self._context_edits = seq, {}
        self._context = {message.id: encode(message) for message in messages}

    def keep_op(self, op: Object, seq: int) -> None:
        """Only a session's writer needs these, and it has them."""

    async def sources(self, message_ids: Sequence[str], seq: int) -> dict[str, Source]:
        indexed = self._indexed_at(seq)
        others = [id for id in message_ids if seq <= self._indexed_seq or id not in self._versions]
        sources = await indexed.sources(others, min(seq, self._indexed_seq)) if indexed else {}
        for id in message_ids:
            for one in self._versions.get(id, ()):
                if one.row.seq <= seq < one.until:
                    sources[id] = Source(one.source_seq, one.row.place)
        return sources

    async def last_replacement(self, seq: int) -> LastReplacement:
        if indexed := self._indexed_at(seq):
            return await indexed.last_replacement(min(seq, self._indexed_seq))
        return max((one for one in self._replacements if one.seq <= seq), default=LastReplacement())

    async def range(self, seq: int, start: int | None, count: int, *, older: bool) -> list[MessageRow]:
        rows, ended = self._changes(seq, start, older)
        if indexed := self._indexed_at(seq):
            found = await indexed.range(min(seq, self._indexed_seq), start, count + len(ended), older=older)
            rows += [row for row in found if row.id not in ended]
        return sorted(rows, key=lambda row: row.place, reverse=older)[:count]

    async def prompts(self, seq: int, start: int | None, count: int, *, older: bool) -> list[PromptRow]:
        if not (indexed := self._indexed_at(seq)) and self._indexed:
            raise TooFarBehind  # Only the index knows which of the messages that a delta kept are prompts.
        times, (recent, ended) = self._prompt_times, self._changes(seq, start, older)
        rows = [PromptRow(row.id, row.place, row.size, times[row.id]) for row in recent if row.id in times]
        if indexed:
            found = await indexed.prompts(min(seq, self._indexed_seq), start, count + len(ended), older=older)
            rows += [row for row in found if row.id not in ended]
        return sorted(rows, key=lambda row: row.place, reverse=older)[:count]

    def _changes(self, seq: int, start: int | None, older: bool) -> tuple[list[MessageRow], set[int]]:
        """The rows of a range that the index lacks, and the ids of its rows that have ended since it wrote them."""
        known = [version for versions in self._versions.values() for version in versions]
        low, high = place_bounds(seq, LastReplacement(), start, older=older)
        rows = [one.row for one in known if self._indexed_seq < one.row.seq <= seq < one.until]
        ended = {one.row.id for one in known if one.row.seq <= self._indexed_seq and one.until <= seq}
        return [row for row in rows if low <= row.place <= high], ended

    async def versions(self, message_id: str, after: int, count: int) -> list[MessageRow]:
        rows = await self._indexed.versions(message_id, after, count) if self._indexed else []
        recent = (one.row for one in self._versions.get(message_id, ()) if one.row.seq > self._indexed_seq)
        return [*rows, *(row for row in recent if row.version > after)][:count]

    async def bodies(self, ids: Sequence[int]) -> list[bytes]:
        indexed = iter(await self._indexed.bodies([id for id in ids if id > 0]) if self._indexed else ())
        return [next(indexed) if id > 0 else self._bodies[-id - 1] for id in ids]

    async def message_ids(self, ids: Sequence[int]) -> list[str]:
        indexed = iter(await self._indexed.message_ids([id for id in ids if id > 0]) if self._indexed else ())
        return [next(indexed) if id > 0 else id_in(self._bodies[-id - 1]) for id in ids]

    async def first_place_changed(self, seq: int) -> int:
        if self._replacements and self._replacements[-1].seq > seq:
            return 0  # It may have ended rows that are not known here.
        places = [
            one.row.place for versions in self._versions.values() for one in versions if seq < one.until < MAX_INT
        ]
        return min([*places, await self._indexed.first_place_changed(seq) if self._indexed else MAX_INT])

    async def branches(self, before: int, count: int) -> list[BranchRow]:
        if any(event.seq < before and removal_by(event) for event in self._events):
            raise TooFarBehind
        return await self._indexed.branches(before, count) if self._indexed else []

    async def marks(self, message_ids: Sequence[str], seq: int) -> dict[str, list[Mark]]:
        if any(event.seq <= seq and makes_mark(event) for event in self._events):
            raise TooFarBehind
        return await self._indexed.marks(message_ids, seq) if self._indexed else {}

    async def annotations(self, message_ids: Sequence[str], seq: int) -> dict[str, bytes]:
        found, wanted = await self._indexed.annotations(message_ids, seq) if self._indexed else {}, set(message_ids)
        return found | {id: body for id, at, body in self._annotations if at <= seq and id in wanted}

    async def annotated_ids(self, after: int, through: int) -> list[str]:
        raise TooFarBehind

    async def stretches(self, type: bytes, low: int, high: int, count: int, *, newest: bool) -> list[Stretch]:
        return await self._indexed.stretches(type, low, high, count, newest=newest) if self._indexed else []

    async def context(
        self, *, newest_first: bool = False, only_system: bool = False
    ) -> AsyncGenerator[list[bytes], None]:
        def wanted(bodies: Iterable[bytes | None]) -> list[bytes]:
            return [body for body in bodies if body and (not only_system or is_system(body))]

        added = self._added_to_context()
        in_place = (body for id, body in self._context_edits.items() if id not in added)
        if only_system and self._context is None and wanted(in_place):
            raise TooFarBehind  # An edited message may only now be a system message, which the index would not give.
        last = wanted(await self.bodies([row.id for row in sorted(added.values(), key=lambda row: row.place)]))
        if newest_first:
            yield last[::-1]
        if self._context is not None:
            edited = wanted(self._context_edits.get(id, body) for id, body in self._context.items())
            yield edited[::-1] if newest_first else edited
        elif self._indexed:
            async with aclosing(self._indexed.context(newest_first=newest_first, only_system=only_system)) as slices:
                async for bodies in slices:
                    yield wanted(self._context_edits.get(id_in(body), body) for body in bodies)
        if not newest_first:
            yield last

    def _added_to_context(self) -> dict[str, MessageRow]:
        start = place_at((self._indexed_seq if self._context is None else self.context_seq) + 1)
        replaced = self._in_indexed_context if self._context is None else self._context
        return {
            id: last.row
            for id, (*_, last) in self._versions.items()
            if last.until == MAX_INT and last.row.place >= start
            if not (id in replaced and self._context_edits.get(id, True))
        }

    def _indexed_at(self, seq: int) -> RowReader | None:
        """None if no indexed row is in the history at that seq."""
        return None if self._replacements and self._replacements[0].seq <= seq else self._indexed
