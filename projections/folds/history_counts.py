"""How many messages the history has, and which model wrote its latest reply.

An event does not say whether the ids that it writes or retracts were in the history, and a state is too small to know.
Whoever folds a log does know, from its own record of ids or from the index's rows, and says so through `fold_event`.
"""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from persistence.schema.events import HISTORY_EVENTS, Event, OneMessage, Retract, WholeHistory, messages_written
from persistence.schema.messages import Message
from projections.registry import BulkUnit, Registry, States

_RUNS_KEPT = 4  # The state must stay small, so retractions can bring back only this many changes of model.
_LONGEST_MODEL = 200


class Run(NamedTuple):
    """Replies in a row by one model. It is forgotten when both of its ends have been retracted."""

    model: str
    first_id: str | None
    last_id: str | None


class HistoryCounts(msgspec.Struct, frozen=True, array_like=True, gc=False):
    messages: int = 0
    runs: tuple[Run, ...] = ()
    last_reply_id: str | None = None  # It may name no model, and so be in no run.

    @property
    def model(self) -> str | None:
        return self.runs[-1].model if self.runs else None


def fold_event(registry: Registry, states: States, event: Event, ended: int) -> None:
    """`Registry.apply`, for an event that overwrites or retracts `ended` of the history's messages."""
    before = states.get(HISTORY_COUNTS.key)
    registry.apply(states, event)
    if ended and before:
        states[HISTORY_COUNTS.key] = _fold(before, event, ended)


class WholeLog:
    """Folds a log from its first event."""

    def __init__(self, registry: Registry) -> None:
        self.states = registry.initial()
        self._registry, self._ids = registry, set[str]()

    def apply(self, event: Event) -> None:
        if isinstance(event.data, WholeHistory):
            self._ids.clear()
        written = [message.id for message in messages_written(event.data)]
        ended = self._ids.intersection(event.data.message_ids if isinstance(event.data, Retract) else written)
        self._ids -= ended
        self._ids.update(written)
        fold_event(self._registry, self.states, event, len(ended))


def _fold(state: HistoryCounts, event: Event, ended: int = 0) -> HistoryCounts:
    data = event.data
    if isinstance(data, OneMessage):
        return _with_edit(state, data.message) if ended else _with_new(state, [data.message])
    if isinstance(data, Retract):
        runs = _without(state.runs, data.message_ids)
        return HistoryCounts(state.messages - ended, runs, state.last_reply_id)
    if isinstance(data, WholeHistory):
        return _with_new(HistoryCounts(), data.messages)
    return state


def _fold_new_messages(state: HistoryCounts, events: Sequence[Event]) -> HistoryCounts:
    return _with_new(state, [event.data.message for event in events])


def _with_new(state: HistoryCounts, messages: Sequence[Message]) -> HistoryCounts:
    replies = [message for message in messages if message.role == "assistant"]
    if not replies:
        return HistoryCounts(state.messages + len(messages), state.runs, state.last_reply_id)
    return HistoryCounts(state.messages + len(messages), _with_replies(state.runs, replies), replies[-1].id)


def _with_edit(state: HistoryCounts, message: Message) -> HistoryCounts:
    """An edit keeps its place, so that of an earlier reply counts only while no model is known."""
    if message.id == state.last_reply_id or not state.runs:
        runs = _without(state.runs, [message.id])
        return replace(state, runs=_with_replies(runs, [message]) if message.role == "assistant" else runs)
    return state


def _with_replies(runs: tuple[Run, ...], replies: list[Message]) -> tuple[Run, ...]:
    for model, group in groupby(replies, _model_of):
        if model:
            ids = [reply.id for reply in group]
            if runs and runs[-1].model == model:
                runs = (*runs[:-1], Run(model, runs[-1].first_id or runs[-1].last_id, ids[-1]))
            else:
                runs = (*runs[1 - _RUNS_KEPT :], Run(model, ids[0], ids[-1]))
    return runs


def _without(runs: tuple[Run, ...], ids: Collection[str]) -> tuple[Run, ...]:
    left = (Run(model, *(None if id in ids else id for id in ends)) for model, *ends in runs)
    return tuple(run for run in left if run.first_id or run.last_id)


def _model_of(message: Message) -> str | None:
    for named_in in (message.meta, message.source):
        if named_in and isinstance(model := named_in.get("model"), str) and 0 < len(model) <= _LONGEST_MODEL:
            return model
    return None


HISTORY_COUNTS = BulkUnit(
    "historyTally", 1, HistoryCounts(), _fold, HistoryCounts, HISTORY_EVENTS, None, fold_new_messages=_fold_new_messages
)
