"""Turning events into changes to the rows of messages, and a row back into its message. No I/O."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import zstandard

from persistence.errors import StorageError
from persistence.schema.deltas import Source
from persistence.schema.events import Event, encode
from persistence.schema.messages import Message
from persistence.schema.shapes import MAX_INT, Object
from projections.history_rows import OPS_KEPT, write_rows
from projections.listing import Listing
from projections.mark_rows import NewMark
from projections.packing import Corrupt, Key, id_of_key, key_of, pack, unpack
from projections.postgres.token_text import tokens_of
from projections.search.entries import time_of
from projections.search.parts import Passage, may_be_summaries, passages, summary_passages, title_passages

_UUID_MARK = b"\xff"  # UTF-8 never has this byte.


class RowChange(NamedTuple):
    """The SQL type `row_change`."""

    kind: str
    seq: int
    time: int = 0
    place: int = 0
    message_id: bytes = b""
    size: int = 0
    is_prompt: bool = False
    is_system: bool = False
    packed: bytes = b""
    hit_time: int = 0
    tokens: str | None = None  # None if there is nothing to find
    kept: list[int] | None = None  # the places of the messages that a delta keeps


class RowChanges:
    """Implements RowWriter, by listing what the database is to do."""

    def __init__(self, events: Iterable[Event]) -> None:
        self.changes: list[RowChange] = []
        self.replaces = False  # Applying it costs what the session does, however short the events are.
        self._ops: list[tuple[int, bytes]] = []
        for event in events:
            write_rows(event, self)

    def columns(self) -> dict[str, Any]:
        """As fields of IndexRows."""
        others = [change for change in self.changes if change.kind != "title"]
        only_adds = len({change.message_id for change in others if change.kind == "put"}) == len(others)
        return {"changes": self.changes or None, "only_adds": only_adds, "ops": self._ops[-OPS_KEPT:] or None}

    def put(self, message: Message, seq: int, time: int, place: int) -> None:
        self._add_message("put", message, seq, time, place, passages(message))

    def retract(self, message_id: str, seq: int) -> None:
        self.changes.append(RowChange("remove", seq, message_id=stored_id(message_id)))

    def replace_all(self, seq: int, kept: Mapping[str, Source], first_place: int) -> None:
        places = [source.place for source in kept.values()]
        self.changes.append(RowChange("remove all", seq, place=first_place, kept=places or None))

    def set_context(self, seq: int, time: int, messages: list[Message]) -> None:
        self.replaces = True  # Replacing the history sets the context too.
        self.changes.append(RowChange("set context", seq))
        summaries = {message.id for message in may_be_summaries(messages)}
        for place, message in enumerate(messages):
            found = summary_passages(message) if message.id in summaries else []
            self._add_message("add context", message, seq, time, place, found)

    def keep_op(self, op: Object, seq: int) -> None:
        self._ops.append((seq, encode(op)))

    def set_title(self, listing: Listing, began_at: int | None) -> None:
        """A title counts as written just before the session's first event."""
        time = max((listing.created_at if began_at is None else began_at) - 1, -MAX_INT)
        if tokens := tokens_of(title_passages(listing.title or "")):
            self.changes.append(RowChange("title", -1, time, hit_time=listing.created_at, tokens=tokens))

    def _add_message(self, kind: str, message: Message, seq: int, time: int, place: int, found: list[Passage]) -> None:
        body = encode(message)
        packed = pack(body, key_of(message.id))
        row = stored_id(message.id), len(body), message.is_prompt, message.role == "system", packed
        self.changes.append(RowChange(kind, seq, time, place, *row, time_of(message, time), tokens_of(found)))


def stored_id(message_id: str) -> bytes:
    """As the tables `messages`, `context` and `marks` have it. Most ids are UUIDs, which fit in 16 bytes."""
    return _UUID_MARK + key if isinstance(key := key_of(message_id), bytes) else key.encode()


def id_of_stored(stored: bytes) -> str:
    return id_of_key(_key_in(stored))


def mark_arguments(marks: Iterable[NewMark]) -> list[NewMark] | None:
    """For the SQL function `add_marks`. Most commits have none, and a null saves them the call."""
    return [
        mark._replace(summary_ids=tuple(stored_id(id.decode()) for id in mark.summary_ids)) for mark in marks
    ] or None


def body_in(message_id: bytes, packed: bytes) -> bytes:
    """A message's JSON. An earlier release stored that as it is, and no packed message begins as it does."""
    if packed.startswith(b'{"id":'):
        return packed
    try:
        return unpack(packed, _key_in(message_id))
    except (Corrupt, zstandard.ZstdError):
        raise StorageError("a message in the index is damaged; gateway.reindex makes it again") from None


def _key_in(stored: bytes) -> Key:
    return stored[1:] if stored.startswith(_UUID_MARK) else stored.decode()
