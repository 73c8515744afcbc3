"""How an index holds marks: a row for each turn that did not complete, and for each compaction. No I/O.

A row names the message that was last in the history when its event was written. Only the index knows which that was.
"""

from collections.abc import Iterable
from enum import IntEnum
from typing import Literal, NamedTuple

import msgspec
from msgspec import UNSET, UnsetType

from persistence.schema.events import ContextReplace, Event, Retract, TurnEnd, TurnRetry, TurnStart, encode
from persistence.schema.shapes import Shape
from projections.folds.imports import IMPORT_RUNNER, MERGED, PROGRESS_EVENT
from projections.folds.retry import RETRY
from projections.folds.turn import TURN
from projections.registry import States
from projections.search.parts import may_be_summaries, summary_passages

# Reasons that the gateway gives its own edits. They are in stored logs.
DISCARDED, RESTORED, REPAIRED = "discard", "restore", "repair"

_LONGEST_REASON, _LONGEST_ERROR, _LONGEST_SUMMARY = 200, 1000, 4000
SUMMARY_BYTES = 4 * (_LONGEST_SUMMARY + 2)  # An index that has gathered this much has enough, in any script.


class TurnEndMark(Shape, tag_field="type", tag="turn-end"):
    seq: int
    time: int
    status: Literal["failed", "interrupted", "cancelled"]
    error: str | UnsetType = UNSET
    retry: bool | UnsetType = UNSET  # The turn was to replace the reply that it marks, and did not.


class CompactionMark(Shape, tag_field="type", tag="compaction"):
    seq: int
    time: int
    reason: str | UnsetType = UNSET
    summary: str | UnsetType = UNSET


Mark = TurnEndMark | CompactionMark


class Kind(IntEnum):
    """A message shows only its latest mark of each kind. The numbers are stored."""

    OWN_TURN = 0
    EMPTY_TURN = 1  # a later one, which wrote no message
    RETRY = 2
    COMPACTION = 3


class NewMark(NamedTuple):
    """What an index is to store, unless the history was empty.

    If the last message was written after `turn_start`, the row has `kind`. If not, and the turn wrote no message that
    it then removed, the row has `kind_if_empty`. Otherwise, or if that is None, there is no row.
    """

    seq: int
    body: bytes  # the JSON of the mark, without its summary
    kind: Kind
    turn_start: int = -1
    kind_if_empty: Kind | None = None
    # The summary is made by joining those of these texts whose ids were not in the history.
    summary_ids: tuple[bytes, ...] = ()
    summary_texts: tuple[bytes, ...] = ()


class MarkFinder:
    """Follows a log's events from the point at which it had these states."""

    def __init__(self, states: States) -> None:
        turn = TURN.of(states).open
        self.turn_start = turn.start_seq if turn else None
        self._runner = turn.runner if turn else None
        self._retry = RETRY.of(states)
        self._discarded_at: int | None = None

    def find(self, events: Iterable[Event]) -> list[NewMark]:
        """The events should be whole commits."""
        found: list[NewMark] = []
        unexplained: Event | None = None  # the end of the last turn, if it was interrupted and does not say why
        for event in events:
            data = event.data
            if type(data) is TurnStart:
                self.turn_start, self._runner, unexplained = event.seq, data.runner or None, None
            elif type(data) is TurnEnd:
                if makes_mark(event) and self._discarded_at != event.seq - 1:
                    found.append(self._turn_end(event))
                self.turn_start = None
                unexplained = event if data.status == "interrupted" and not data.error else None
            elif unexplained and event.type == PROGRESS_EVENT and event.time == unexplained.time:
                # An import ends so when its transcript stops inside a turn, which the other tool may yet finish.
                found = [mark for mark in found if mark.seq != unexplained.seq]
            elif type(data) is Retract and data.reason == DISCARDED:
                self._discarded_at = event.seq
            elif type(data) is ContextReplace and makes_mark(event):
                found.append(_compaction(event))
            if self._retry or type(data) is TurnRetry:
                self._retry = RETRY.fold(self._retry, event)
        return found

    def _turn_end(self, event: Event) -> NewMark:
        end = event.data
        mark = TurnEndMark(event.seq, event.time, end.status, _clip(end.error, _LONGEST_ERROR))
        if self._retry:
            mark.retry = True
            return NewMark(event.seq, encode(mark), Kind.RETRY)
        # A turn that was stopped before it wrote anything may have been discarded, and has nothing to tell.
        # But an import writes such a turn for a stop that came after it had closed the real one.
        is_telling = end.error or end.status != "cancelled" or self._runner == IMPORT_RUNNER
        kind_if_empty = Kind.EMPTY_TURN if is_telling else None
        start = event.seq if self.turn_start is None else self.turn_start
        return NewMark(event.seq, encode(mark), Kind.OWN_TURN, start, kind_if_empty)


def makes_mark(event: Event) -> bool:
    """Whether it may. A restore, a repair and a second import only write again the context that was in force."""
    data = event.data
    if type(data) is TurnEnd:
        return data.status != "completed"
    return type(data) is ContextReplace and data.reason not in (RESTORED, REPAIRED, MERGED)


_decode = msgspec.json.Decoder(Mark).decode


def decode_mark(body: bytes, summary: bytes) -> Mark:
    mark: Mark = _decode(body)
    if isinstance(mark, CompactionMark):
        mark.summary = _clip(summary.decode().rstrip(), _LONGEST_SUMMARY)
    return mark


def _compaction(event: Event) -> NewMark:
    texts = {}
    for message in may_be_summaries(event.data.messages):
        if text := "\n\n".join(text for _, text in summary_passages(message)).strip():
            texts[message.id.encode()] = f"{_clip(text, _LONGEST_SUMMARY)}\n\n".encode()
    mark = CompactionMark(event.seq, event.time, _clip(event.data.reason, _LONGEST_REASON))
    return NewMark(event.seq, encode(mark), Kind.COMPACTION, summary_ids=(*texts,), summary_texts=(*texts.values(),))


def _clip(text: str | UnsetType, length: int) -> str | UnsetType:
    if not text:
        return UNSET
    return text if len(text) <= length else text[: length - 1] + "…"
