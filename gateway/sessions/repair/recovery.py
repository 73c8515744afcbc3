"""The events of a damaged log, with each bad stretch filled from the index, or else from what still decodes."""

import asyncio
from collections import deque
from collections.abc import AsyncIterator, Iterator

from msgspec import UNSET, field
from msgspec.structs import replace

from gateway.sessions.remembered import RememberedHistory
from gateway.sessions.repair.remains import Hole, Sides, read_remains
from persistence.schema.events import (
    HISTORY_EVENTS,
    Chunk,
    ContextReplace,
    Event,
    Payload,
    SessionUpdate,
    TurnEnd,
    TurnMessage,
    messages_written,
)
from persistence.schema.gaps import GAP_EVENT, Gap, total
from persistence.schema.shapes import MAX_INT, Shape
from persistence.store import Log
from projections.folds.labels import LABELS, Labels

_CUT_SHORT = "the log was cut short"
_KNOWN_TO_THE_INDEX = {*HISTORY_EVENTS, Chunk.TYPE} - {ContextReplace.TYPE}


class Loss(Shape):
    """A stretch of the original file that could not be read as it was."""

    offset: int
    bytes: int
    after_seq: int  # of the last sound event before it, as the original numbered it
    events: int | None  # how many it held; null if nothing follows to tell by
    cause: str
    messages: int | None = 0  # how many of its messages are lost; null if nothing tells
    recovered: int = 0  # how many were taken from the index, whose rows have checksums
    unchecked: list[str] = field(
        default_factory=list
    )  # the ids of those read from the bad bytes, and may hold wrong text


class Recovery:
    """Iterating gives the events, in no particular numbering, and counts what is kept and lost."""

    def __init__(self, log: Log, remembered: RememberedHistory | None) -> None:
        self.kept = 0
        self.lost: list[Loss] = []
        self._log, self._remembered = log, remembered
        self._last: Event | None = None  # the last sound event
        self._last_in_turn: Event | None = None
        self._time = remembered.listing.created_at if remembered else 0

    async def __aiter__(self) -> AsyncIterator[Event]:
        labels = LABELS.initial
        async for event in self._events():
            if isinstance(event.data, SessionUpdate):
                labels = LABELS.fold(labels, event)
            self._time = event.time = event.time or self._time
            self.kept += event.type != GAP_EVENT
            yield event
        for event in self._ending(labels):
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
                if self._remembered and self._remembered.parted_at == event.seq:
                    async for filled in self._fill(
                        Loss(stretch.offset, 0, self._last_seq, None, _CUT_SHORT), b"", None
                    ):
                        yield filled
                    self._remembered = None  # From here on, its seqs are those of other events.
                self._last, self._last_in_turn = event, event if event.turn else self._last_in_turn
                yield event
        if loss or (self._remembered and self._remembered.seq > self._last_seq):
            loss = loss or Loss(end, 0, self._last_seq, None, _CUT_SHORT)
            async for filled in self._fill(loss, b"\n".join(remains), None):
                yield filled

    async def _fill(self, loss: Loss, text: bytes, following: Event | None) -> AsyncIterator[Event]:
        self.lost.append(loss)
        after, remembered = self._last_seq, self._remembered
        known = min(remembered.seq, following.seq - 1 if following else MAX_INT) if remembered else -1
        if following or known > after:
            loss.events = max(0, (following.seq - 1 if following else known) - after)
        remains = await asyncio.to_thread(read_remains, text, Sides(self._last, self._last_in_turn, following))
        if remembered and known > after:
            knows_all = known == following.seq - 1 if following else remembered.size >= loss.offset + loss.bytes
            if knows_all:
                covered, remains = _events_in(remains), []
            else:
                covered, remains = _split(remains, known, following)
            async for event in self._merged(covered, remembered.changes(after, known)):
                loss.recovered += len(messages_written(event.data))
                yield event
        if not following and _events_in(remains):
            self._remembered = None  # The log went on further than the index had followed it.
        for event in self._with_gaps(loss, remains):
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
                yield self._event(data)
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

    def _ending(self, labels: Labels) -> Iterator[Event]:
        """If the index had followed the log to its end, it knows how the session's labels and last turn were left."""
        if not (remembered := self._remembered) or remembered.seq < self._last_seq or remembered.listing.fault:
            return
        listed = remembered.listing
        kept = labels.title or None, labels.pinned is True, labels.archived is True, tuple(labels.tags or ())
        if (*kept, labels.meta or None) != (listed.set_title, listed.pinned, listed.archived, listed.tags, listed.meta):
            update = SessionUpdate(listed.set_title, listed.cwd, listed.pinned, listed.archived, list(listed.tags))
            yield self._event(replace(update, meta=listed.meta or UNSET))
        if not listed.open_turn:
            yield self._event(TurnEnd("completed"))  # It is left out if no turn is open.

    def _event(self, data: Payload) -> Event:
        return Event(type=data.TYPE, seq=0, time=self._time, data=data)


def _split(remains: list[Event | Hole], known: int, following: Event | None) -> tuple[list[Event], list[Event | Hole]]:
    """The events through the last seq that the index knows, and all that is left after them."""
    for at, one in enumerate(remains):
        if isinstance(one, Event) and one.seq > known:
            return _events_in(remains[:at]), remains[at:]
    return _events_in(remains), [Hole(following.seq - known - 1 if following else None)]


def _events_in(remains: list[Event | Hole]) -> list[Event]:
    return [one for one in remains if isinstance(one, Event)]
