"""What each event does to a history's rows. Every back end's index is driven by this one function."""

from typing import Protocol

from persistence.schema.events import ContextReplace, Event, Retract, WholeHistory, written
from persistence.schema.messages import Message
from persistence.schema.shapes import Object
from projections.views import place_at


class Rows(Protocol):
    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        """The id's next version: in place if it is in the history, else at `place`. The context follows suit."""

    def remove(self, message_id: str, seq: int) -> None:
        """From the history and the context, if it is in either."""

    def remove_all(self, seq: int) -> None: ...

    def set_context(self, seq: int, messages: list[Message]) -> None:
        """With a seq of -1, the context is the history again."""

    def keep_op(self, op: Object, seq: int) -> None: ...


def apply(event: Event, rows: Rows) -> None:
    data = event.data
    if isinstance(data, WholeHistory):
        rows.remove_all(event.seq)
        rows.set_context(-1, [])
    elif isinstance(data, ContextReplace):
        rows.set_context(event.seq, data.messages)
    elif isinstance(data, Retract):
        for message_id in data.message_ids:
            rows.remove(message_id, event.seq)
    for index, message in enumerate(written(data)):
        rows.put(message, event.seq, event.time, place_at(event.seq, index))
    if event.op:
        rows.keep_op(event.op, event.seq)
