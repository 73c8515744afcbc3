"""The last points at which the history changed. Enough to judge a `baseSeq` without the transcript."""

import msgspec

from persistence.schema.events import HISTORY_EVENTS, EndSeed, Event, WholeHistory, messages_written
from projections.registry import Unit


class HistoryMarks(msgspec.Struct, frozen=True, array_like=True):
    changed: int = -1  # seq of the last event that changed the history or the context
    filled: bool = False  # A message was written, and the history has not since been replaced by none.
    end_seed_seq: int = -1  # seq of the last session/end-seed


def _fold(state: HistoryMarks, event: Event) -> HistoryMarks:
    data = event.data
    if isinstance(data, EndSeed):
        return HistoryMarks(state.changed, state.filled, event.seq)
    kept = state.filled and not isinstance(data, WholeHistory)
    return HistoryMarks(event.seq, kept or bool(messages_written(data)), state.end_seed_seq)


HISTORY_MARKS = Unit("historyMarks", 1, HistoryMarks(), _fold, HistoryMarks, {*HISTORY_EVENTS, EndSeed.TYPE}, None)
