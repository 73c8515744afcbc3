"""What the index still holds of a stretch that a log has lost. Its rows have checksums of their own."""

from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import TypeVar

import msgspec

from persistence.errors import Damaged, StorageError
from persistence.schema.deltas import place_at, seq_of_place
from persistence.schema.events import MESSAGE_EVENT_BY_ROLE, Annotate, HistoryReplace, Payload, Retract, Upsert
from persistence.schema.messages import Message, decode_message
from persistence.schema.shapes import Object
from persistence.store import Log
from projections.annotations import IDS_AT_ONCE
from projections.history_rows import MessageRow
from projections.index import Extent, Remembered, SessionIndex
from projections.listing import Listing
from projections.paging import count_fitting

T = TypeVar("T")

_ROWS_AT_ONCE = 2000


@dataclass
class RememberedHistory:
    index: SessionIndex
    log: Log
    listing: Listing
    extent: Extent

    @classmethod
    async def find(cls, index: SessionIndex, log: Log) -> "RememberedHistory | None":
        async def describe(found: Remembered) -> RememberedHistory:
            return cls(index, log, found.listing, found.extent)

        return await index.remember(log, describe)

    async def changes(self, after: int, through: int) -> AsyncIterator[tuple[int, Payload]]:
        """What turns the history as it was at one seq into that at another, each with the seq that it belongs at."""
        if (replaced_at := (await self._read(lambda found: found.rows.last_replacement(through))).seq) > after:
            yield after + 1, HistoryReplace([], "repair")
            async for place, message in self._messages(through, [row.place async for row in self._rows(through)]):
                yield max(replaced_at, seq_of_place(place)), MESSAGE_EVENT_BY_ROLE[message.role](message)
            return
        kept = {row.place async for row in self._rows(through)}
        removed = [row.place async for row in self._rows(after) if row.place not in kept]
        if ids := [message.id async for _, message in self._messages(after, removed)]:
            yield after + 1, Retract(ids, "repair")
        written = [row.place async for row in self._rows(through) if row.seq > after]
        async for place, message in self._messages(through, written):
            if place < place_at(after + 1):
                yield after + 1, Upsert(message, "repair")
            else:
                yield seq_of_place(place), MESSAGE_EVENT_BY_ROLE[message.role](message)

    async def history(self, seq: int) -> list[Message]:
        return [message async for _, message in self._messages(seq, [row.place async for row in self._rows(seq)])]

    async def context(self) -> list[Message]:
        async def read(found: Remembered) -> list[Message]:
            return [decode_message(body) async for bodies in found.rows.context() for body in bodies]

        return await self._read(read)

    async def annotations(self, after: int, through: int) -> AsyncIterator[Annotate]:
        """Those of each message that was last annotated between two seqs."""

        async def read(found: Remembered) -> dict[str, bytes]:
            return await found.rows.annotations(some, through)

        ids = await self._read(lambda found: found.rows.annotated_ids(after, through))
        for start in range(0, len(ids), IDS_AT_ONCE):
            some = ids[start : start + IDS_AT_ONCE]
            for id, body in (await self._read(read)).items():
                yield Annotate(id, msgspec.json.decode(body))

    async def ops(self) -> Sequence[Object]:
        return await self._read(lambda found: found.ops())

    async def _rows(self, seq: int) -> AsyncIterator[MessageRow]:
        async def read(found: Remembered) -> list[MessageRow]:
            return await found.rows.range(seq, start, _ROWS_AT_ONCE, older=False)

        start = 0
        while rows := await self._read(read):
            start = rows[-1].place + 1
            for row in rows:
                yield row

    async def _messages(self, seq: int, places: Sequence[int]) -> AsyncIterator[tuple[int, Message]]:
        async def read(found: Remembered) -> list[tuple[MessageRow, bytes]]:
            rows = await found.rows.range(seq, places[done], _ROWS_AT_ONCE, older=False)
            rows = [row for row in rows if row.place in wanted]
            del rows[count_fitting((row.size for row in rows), len(rows)) :]
            return list(zip(rows, await found.rows.bodies([row.id for row in rows]), strict=True))

        wanted, done = set(places), 0
        while done < len(places):
            for row, body in await self._read(read):
                done += 1
                yield row.place, decode_message(body)

    async def _read(self, read: Callable[[Remembered], Awaitable[T]]) -> T:
        """Each read is a short one of its own, so that no connection is held while the new log is written."""

        async def use(found: Remembered) -> T | None:
            return await read(found) if found.extent.seq == self.extent.seq else None

        if (result := await self.index.remember(self.log, use)) is None:
            raise StorageError("the index changed or failed during the repair; nothing was changed, so try again")
        return result


async def find_cut(index: SessionIndex, log: Log, last_seq: int) -> Damaged | None:
    """A log that was cut short is sound in itself, and only the index shows that it once went beyond `last_seq`.

    The index then has the only copy of the lost messages, and drops it if the log is given a new `logId`.
    """
    if not (remembered := await RememberedHistory.find(index, log)):
        return None
    if (extent := remembered.extent).seq > last_seq:
        await log.refresh()  # It may have been written to since it was read.
    if extent.parted_at is not None:
        cause = f"the log was cut short and then written to: events {extent.parted_at} to {extent.seq} were"
    elif extent.seq > max(last_seq, log.seq or -1):
        cause = f"the log was cut short: events {last_seq + 1} to {extent.seq} were"
    else:
        return None
    return Damaged(f"{cause} acknowledged, and are missing")
