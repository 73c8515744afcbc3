"""The events of a damaged log, with each bad stretch filled from the index, or else from what still decodes."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator

from msgspec import field
from msgspec.structs import replace

from gateway.sessions.remembered import RememberedHistory
from gateway.sessions.repair.deltas import DeltaMender
from gateway.sessions.repair.remains import Hole, Sides, read_remains
from gateway.sessions.repair.restore import Restorer
from persistence.schema.events import (
    HISTORY_EVENTS,
    Annotate,
    Chunk,
    ContextReplace,
    Event,
    Payload,
    TurnMessage,
    messages_written,
)
from persistence.schema.gaps import GAP_EVENT, Gap, total
from persistence.schema.header import Header
from persistence.schema.shapes import Shape
from persistence.store import Log

_CUT_SHORT = "the log was cut short"
_KNOWN_TO_THE_INDEX = {*HISTORY_EVENTS, Chunk.TYPE, Annotate.TYPE} - {ContextReplace.TYPE}


class Loss(Shape):
    """A stretch of the original file that could not be read as it was."""

    offset: int
    bytes: int
    after_seq: int  # of the last sound event before it, as the original numbered it
    events: int | None  # how many it held; null if nothing follows to tell by
    cause: str
    messages: int | None = 0  # how many of its messages are lost; null if nothing tells
    recovered: int = 0  # how many were taken from the index, whose rows have checksums
    # The ids of the messages that were read from the bad bytes, and may hold wrong text.
    unchecked: list[str] = field(default_factory=list)


class Recovery:
    """Iterating gives the events, in no particular numbering, and counts what is kept and lost."""

    def __init__(self, log: Log, header: Header, remembered: RememberedHistory | None) -> None:
        self.kept = 0
        self.lost: list[Loss] = []
        self._log = log
        self._remembered = remembered  # None once the events have passed all that the index knows
        self._restorer = Restorer(header.cwd)
        self._deltas = DeltaMender()
        self._last: Event | None = None  # the last sound event
        self._last_in_turn: Event | None = None
        self._time = header.created_at

    async def __aiter__(self) -> AsyncIterator[Event]:
        async for event in self._events():
            self._restorer.note(event)
            self._time = event.time = event.time or self._time
            self.kept += event.type != GAP_EVENT
            yield event

    @property
    def _last_seq(self) -> int:
        return self._last.seq if self._last else -1

    async def _events(self) -> AsyncIterator[Event]:
        loss, remains, end = None, list[bytes](), 0
        async for stretch in self._log.salvage():
            end = stretch.offset + stretch.size
            if stretch.fault:
                loss = loss or Loss(stretch.offset, 0, self._last_seq, None, stretch.fault)
                loss.bytes = end - loss.offset
                remains += filter(None, [stretch.remains])
            for event in stretch.events:
                if loss or event.seq > self._last_seq + 1:
                    loss = loss or Loss(stretch.offset, 0, self._last_seq, None, "gap in seq")
                    async for filled in self._fill(loss, b"\n".join(remains), event):
                        yield filled
                    loss, remains = None, []
                if self._remembered and self._remembered.extent.parted_at == event.seq:
                    async for filled in self._fill(Loss(stretch.offset, 0, self._last_seq, None, _CUT_SHORT)):
                        yield filled
                self._last, self._last_in_turn = event, event if event.turn else self._last_in_turn
                for mended in await self._deltas.mend(event, self._remembered):
                    yield mended
                if self._remembered and self._remembered.extent.seq == event.seq:
                    async for restored in self._leave_index():
                        yield restored
        if loss or (self._remembered and self._remembered.extent.seq > self._last_seq):
            loss = loss or Loss(end, 0, self._last_seq, None, _CUT_SHORT)
            async for filled in self._fill(loss, b"\n".join(remains)):
                yield filled

    async def _fill(self, loss: Loss, text: bytes = b"", following: Event | None = None) -> AsyncIterator[Event]:
        self.lost.append(loss)
        after, remembered = self._last_seq, self._remembered
        loss.events = max(0, following.seq - 1 - after) if following else None
        remains = await asyncio.to_thread(read_remains, text, Sides(self._last, self._last_in_turn, following))
        if remembered and remembered.extent.seq > after:
            through = min(remembered.extent.seq, following.seq - 1) if following else remembered.extent.seq
            if loss.cause == _CUT_SHORT or _covers(remembered, loss, following):
                loss.events, decoded, remains = max(0, through - after), _events_in(remains), []
            else:
                decoded, remains = _split(remains, through, following)
            self._restorer.lost_seqs.append(range(after + 1, through + 1))
            async for event in self._merged(decoded, remembered.changes(after, through)):
                loss.recovered += len(messages_written(event.data))
                self._deltas.note(after, event)
                yield event
            if through == remembered.extent.seq:
                async for event in self._leave_index():
                    yield event
        for event in self._with_gaps(loss, remains):
            self._deltas.note(after, event)
            yield event
        self._deltas.unchecked.update(loss.unchecked)

    async def _leave_index(self) -> AsyncIterator[Event]:
        """The events have now reached the last seq that the index knows, so the two should be in the same state."""
        remembered, self._remembered = self._remembered, None
        assert remembered
        async for event in self._restorer.events(remembered, self._time):
            yield event

    async def _merged(self, decoded: list[Event], changes: AsyncIterator[tuple[int, Payload]]) -> AsyncIterator[Event]:
        """The messages come from the index. It holds no times, turns or usage, so those come from the bad bytes."""
        others = deque(event for event in decoded if event.type not in _KNOWN_TO_THE_INDEX)
        by_seq = {event.seq: event for event in decoded}
        async for seq, data in changes:
            while others and others[0].seq < seq:
                yield others.popleft()
            original = by_seq.get(seq)
            if original and original.type == data.TYPE and isinstance(data, TurnMessage):
                yield replace(original, data=replace(original.data, message=data.message))
            else:
                yield Event(type=data.TYPE, seq=0, time=self._time, data=data)
        for event in others:
            yield event

    def _with_gaps(self, loss: Loss, remains: list[Event | Hole]) -> Iterator[Event]:
        """Each run of events follows a Gap, which says what is lost before it and how much of it is unchecked."""
        runs: list[tuple[Gap, list[Event]]] = [(Gap(0), [])]
        for one in remains:
            if isinstance(one, Event):
                ids = [message.id for message in messages_written(one.data)]
                loss.unchecked += ids
                runs[-1][0].unchecked += len(ids)
                runs[-1][1].append(one)
            elif one.messages != 0:
                if runs[-1][1]:
                    runs.append((Gap(0), []))
                runs[-1][0].messages = total([runs[-1][0].messages, one.messages])
        loss.messages = total(gap.messages for gap, _ in runs)
        for gap, events in runs:
            if gap != Gap(0):
                yield gap.event(self._time)
            yield from events


def _covers(remembered: RememberedHistory, loss: Loss, following: Event | None) -> bool:
    """Whether the index knows all of a stretch. At the end of a log only the size tells, as a seq may be wrong."""
    return (
        remembered.extent.seq >= following.seq - 1 if following else remembered.extent.size >= loss.offset + loss.bytes
    )


def _split(remains: list[Event | Hole], seq: int, following: Event | None) -> tuple[list[Event], list[Event | Hole]]:
    """The events through a seq, and all that is left after them."""
    for at, one in enumerate(remains):
        if isinstance(one, Event) and one.seq > seq:
            return _events_in(remains[:at]), remains[at:]
    return _events_in(remains), [Hole(following.seq - seq - 1 if following else None)]


def _events_in(remains: list[Event | Hole]) -> list[Event]:
    return [one for one in remains if isinstance(one, Event)]
