"""How an index holds a history: one row for each version of each message. Both indexes write and read it this way."""

from collections.abc import AsyncGenerator, Sequence
from typing import NamedTuple, Protocol

from persistence.schema.events import ContextReplace, Event, Retract, WholeHistory, messages_written
from persistence.schema.messages import Message
from persistence.schema.shapes import Object

OPS_KEPT = 1000
SLICE_BYTES = 2**20  # `RowReader.context` gives about this much at a time.
_PLACE_BITS = 24


class MessageRow(NamedTuple):
    """One version of a message, without its body."""

    id: int
    place: int  # orders the history
    version: int
    seq: int
    size: int


class RowWriter(Protocol):
    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        """Add the id's next version: in place if it is in the history, else at `place`. The context gets it too."""

    def retract(self, message_id: str, seq: int) -> None:
        """Take a message out of the history and the context, if it is in either."""

    def retract_all(self, seq: int) -> None: ...

    def set_context(self, seq: int, messages: list[Message]) -> None:
        """With a seq of -1, the context is the history again."""

    def keep_op(self, op: Object, seq: int) -> None: ...


class RowReader(Protocol):
    """One session's rows, inside one read transaction."""

    async def places(self, message_ids: Sequence[str], seq: int) -> dict[str, int]:
        """The place of each of these messages that was in the history at `seq`."""

    async def range(self, seq: int, start: int | None, count: int, *, older: bool) -> list[MessageRow]:
        """Rows of the history as it was at `seq`, nearest first, from the place `start` (included) or from its end."""

    async def versions(self, message_id: str, after: int, count: int) -> list[MessageRow]: ...

    async def bodies(self, ids: Sequence[int]) -> list[bytes]: ...

    def context(self) -> AsyncGenerator[list[bytes], None]:
        """The messages of the last context/replace and those that followed it, in slices."""


def place_at(seq: int, index: int = 0) -> int:
    """The place of a message that the event `seq` added. Every earlier one has a lower place."""
    return seq << _PLACE_BITS | index


def seq_of_place(place: int) -> int:
    return place >> _PLACE_BITS


def place_bounds(seq: int, replaced_at: int, start: int | None, *, older: bool) -> tuple[int, int]:
    """The lowest and highest place for `RowReader.range`, if the whole history was last replaced at `replaced_at`."""
    low, high = place_at(replaced_at), place_at(seq + 1) - 1
    if start is None:
        return low, high
    return (low, min(high, start)) if older else (max(low, start), high)


def write_rows(event: Event, rows: RowWriter) -> None:
    data = event.data
    if isinstance(data, WholeHistory):
        rows.retract_all(event.seq)
        rows.set_context(-1, [])
    elif isinstance(data, ContextReplace):
        rows.set_context(event.seq, data.messages)
    elif isinstance(data, Retract):
        for message_id in data.message_ids:
            rows.retract(message_id, event.seq)
    for index, message in enumerate(messages_written(data)):
        rows.put(message, event.seq, event.time, place_at(event.seq, index))
    if event.op:
        rows.keep_op(event.op, event.seq)
