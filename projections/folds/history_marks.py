"""Where the history last changed, and where it has gaps. Enough to judge a `baseSeq` without the transcript.

Despite the name, which is stored, these are not the marks that pages show. Those are in projections/marks.py.
"""

import msgspec
from msgspec.structs import replace

from persistence.schema.events import HISTORY_EVENTS, Annotate, EndSeed, Event, TurnEnd, WholeHistory, messages_written
from persistence.schema.gaps import GAP_EVENT, Gap, joined
from projections.registry import BulkUnit

_GAPS_KEPT = 256  # The state must stay small, so any further gaps are counted into the last of these.

Gaps = tuple[tuple[int, Gap], ...]  # each with the seq of its event


class HistoryMarks(msgspec.Struct, frozen=True, array_like=True):
    changed: int = -1  # seq of the last event that changed the history or the context
    filled: bool = False  # A message was written, and the history has not since been replaced by none.
    end_seed_seq: int = -1  # seq of the last session/end-seed
    gaps: Gaps = ()  # what repairs could not save, since the history was last replaced
    cut_short: int = -1  # seq of the last turn/end that was not `completed`. It is -1 if an earlier release folded it.
    annotated: int = -1  # seq of the last message/annotate, with the same exception


def _fold(state: HistoryMarks, event: Event) -> HistoryMarks:
    data = event.data
    if type(data) is TurnEnd:
        return state if data.status == "completed" else replace(state, cut_short=event.seq)
    if isinstance(data, EndSeed):
        return replace(state, end_seed_seq=event.seq)
    if isinstance(data, Annotate):
        return replace(state, annotated=event.seq)
    if event.type == GAP_EVENT:
        return _with_gap(state, event)
    if isinstance(data, WholeHistory):
        return HistoryMarks(event.seq, bool(data.messages), state.end_seed_seq, (), state.cut_short, state.annotated)
    filled = state.filled or bool(messages_written(data))
    return HistoryMarks(event.seq, filled, state.end_seed_seq, state.gaps, state.cut_short, state.annotated)


def _with_gap(state: HistoryMarks, event: Event) -> HistoryMarks:
    try:
        gaps = (*state.gaps, (event.seq, msgspec.convert(event.data, Gap)))
    except msgspec.ValidationError:  # Any application can write an event of this type.
        return state
    if len(gaps) > _GAPS_KEPT:
        gaps = (*gaps[:-2], (gaps[-2][0], joined([gap for _, gap in gaps[-2:]])))
    return replace(state, filled=True, gaps=gaps)  # What was lost may have been all of a conversation.


_TYPES = {*HISTORY_EVENTS, EndSeed.TYPE, TurnEnd.TYPE, Annotate.TYPE, GAP_EVENT}
HISTORY_MARKS = BulkUnit(
    "historyMarks",
    1,
    HistoryMarks(),
    _fold,
    HistoryMarks,
    _TYPES,
    None,
    fold_new_messages=lambda state, events: _fold(state, events[-1]),
)
