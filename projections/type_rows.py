"""How an index finds events by their type. No I/O.

A log is cut into stretches of about 32 KiB. A row says where a type first occurs in a stretch, so most commits add
none. Each stretch also has a row of `ANY_TYPE` at its first event, which shows where the one before it ends.

An index must add rows only at the end of those that it has. Where stretches begin depends on how the events were
batched, so two passes over the same events disagree, and a mixture of their rows would hide events.
"""

from collections.abc import Sequence
from typing import NamedTuple

from persistence.names import hash_of
from persistence.schema.events import Event
from persistence.store import Position

ANY_TYPE = b""

_STRETCH_BYTES = 32 * 1024
_LEAST_EVENT_BYTES = 128  # Compaction stores a chunk in a few bytes, but decoding it costs as much as ever.
_GOLDEN_RATIO = 0.6180339887498949


class TypeRow(NamedTuple):
    """An index stores it unless its stretch has a row of this type already. One of `ANY_TYPE` is always stored."""

    type: bytes
    seq: int


class Stretch(NamedTuple):
    """A part of a log that is worth reading."""

    start: Position  # The events that are wanted come after this.
    last_seq: int


class TypeRows:
    """Gathers the rows of events that follow one another."""

    def __init__(self, previous_type: str | None = None) -> None:
        """The type of the event just before them is known to have its row."""
        self.rows: list[TypeRow] = []
        self._seen = {previous_type}

    def add(self, events: Sequence[Event], size: int) -> None:
        """`size` is the length of their JSON."""
        if not events:
            return
        share = max(size / len(events), _LEAST_EVENT_BYTES) / _STRETCH_BYTES
        is_long = size >= _STRETCH_BYTES
        for event in events:
            # Multiples of the golden ratio are spread evenly, so this picks that share of the seqs, at even intervals.
            # A writer therefore need not know how long the last stretch is. A long commit always begins a new one.
            if event.seq * _GOLDEN_RATIO % 1 < share or (is_long and event is events[0]):
                self.rows.append(TypeRow(ANY_TYPE, event.seq))
                self._seen.clear()
            if event.type not in self._seen:
                self.rows.append(TypeRow(key_of_type(event.type), event.seq))
                self._seen.add(event.type)


def key_of_type(type: str) -> bytes:
    """A type is a user's text of any length, so only its hash is stored."""
    return bytes.fromhex(hash_of(type))
