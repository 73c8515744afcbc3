"""The open turn: all that is needed to close it, whoever ends it.

A fold may not change its state in place, and copying every draft and call for each event would cost the square of
their number. So an event only joins a backlog. That is worked in once it is as long as what it would change, and
whenever someone asks for the result.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, get_args

import msgspec
from msgspec.structs import replace

from persistence.schema.events import (
    Chunk,
    ChunkKind,
    Event,
    Retract,
    ToolStart,
    TurnEnd,
    TurnMessage,
    TurnRetry,
    TurnStart,
    Upsert,
    UserMessage,
    WholeHistory,
    messages_written,
)
from persistence.schema.messages import Message
from projections.folds.tool_calls import Call, Outline, ToolCalls, outline_of
from projections.registry import BulkUnit

_SHORT_BACKLOG = 64
_KINDS: tuple[ChunkKind, ...] = get_args(ChunkKind)


class Draft(msgspec.Struct, frozen=True, array_like=True):
    """The chunks of one kind for a message that has not arrived."""

    message_id: str
    kind: ChunkKind
    parts: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.parts)


class _Written(msgspec.Struct, frozen=True, gc=False):
    how: type  # the class of the event's data
    messages: list[Outline]


_Change = Chunk | ToolStart | Retract | _Written


class _Backlog(msgspec.Struct, frozen=True):
    last: _Change
    earlier: Any  # a _Backlog, or None
    length: int  # in events, messages, tool blocks and ids
    characters: int  # in the drafts before the backlog, and in its chunks


class OpenTurn(msgspec.Struct, frozen=True, array_like=True):
    start_seq: int
    active_at: int
    runner: str | None
    timeout_ms: int | None
    settled_drafts: tuple[Draft, ...] = ()
    settled_calls: tuple[Call, ...] = ()
    early: tuple[str, ...] = ()  # as in ToolCalls
    backlog: Any = None  # a _Backlog. It is empty in a saved state, and earlier releases ignore it.
    # A turn that names no runner is empty at first, and then waiting for as long as it holds only a prompt or a retry.
    stage: Literal["empty", "waiting", "taken"] = "taken"

    @property
    def drafts(self) -> tuple[Draft, ...]:
        return _drafts_after(self.settled_drafts, self._changes())

    @property
    def calls(self) -> tuple[Call, ...]:
        return self.settled().settled_calls

    @property
    def size(self) -> int:
        """About how many steps it takes to work out the drafts and the calls."""
        return len(self.settled_drafts) + len(self.settled_calls) + (self.backlog.length if self.backlog else 0)

    @property
    def most_characters(self) -> int:
        """The drafts together are no longer than this."""
        if self.backlog:
            return int(self.backlog.characters)
        return sum(len(part) for draft in self.settled_drafts for part in draft.parts)

    def settled(self) -> OpenTurn:
        """The same turn, with no backlog."""
        changes = self._changes()
        calls, early = _calls_after(self.settled_calls, self.early, changes)
        drafts = _drafts_after(self.settled_drafts, changes)
        return replace(self, settled_drafts=drafts, settled_calls=calls, early=early, backlog=None)

    def _changes(self) -> list[_Change]:
        changes, backlog = [], self.backlog
        while backlog:
            changes.append(backlog.last)
            backlog = backlog.earlier
        return changes[::-1]


class Turn(msgspec.Struct, frozen=True, array_like=True):
    number: int = 0  # of the last turn
    open: OpenTurn | None = None

    @property
    def is_waiting(self) -> bool:
        return self.open is not None and self.open.stage == "waiting"


def _fold(state: Turn, event: Event) -> Turn:
    data, turn = event.data, state.open
    if type(data) is TurnStart:
        started = OpenTurn(event.seq, event.time, data.runner or None, data.timeout_ms or None)
        return Turn(event.turn or 0, started if data.runner else replace(started, stage="empty"))
    if turn is None:
        return state
    if type(data) is TurnEnd:
        return Turn(state.number)
    if event.turn == state.number and event.time != turn.active_at:
        turn = replace(turn, active_at=event.time)
    if event.turn == state.number:
        turn = _still_waiting(turn, [event])
    if type(data) is Chunk:
        turn = _with_change(turn, data, 1, len(data.text))
    elif (messages := messages_written(data)) or isinstance(data, WholeHistory):
        turn = _with_messages(turn, type(data), messages)
    elif isinstance(data, ToolStart):
        turn = _with_change(turn, data, 1)
    elif isinstance(data, Retract):
        turn = _with_change(turn, data, len(data.message_ids))
    return Turn(state.number, turn)


def _fold_new_messages(state: Turn, events: Sequence[Event]) -> Turn:
    assert state.open
    turn = _still_waiting(replace(state.open, active_at=events[-1].time), events)
    return Turn(state.number, _with_messages(turn, TurnMessage, [event.data.message for event in events]))


def _still_waiting(turn: OpenTurn, events: Sequence[Event]) -> OpenTurn:
    """Any event of the turn that does not ask for an answer shows that somebody has taken it."""
    if turn.stage == "taken":
        return turn
    only_asks = all(type(event.data) in (UserMessage, TurnRetry) for event in events)
    return replace(turn, stage="waiting" if only_asks else "taken")


def _with_messages(turn: OpenTurn, how: type, messages: Sequence[Message]) -> OpenTurn:
    outlines, tools = [], 0
    for message in messages:
        outlines.append(outline := outline_of(message))
        tools += len(outline.tools)
    return _with_change(turn, _Written(how, outlines), 1 + len(outlines) + tools) if tools or turn.size else turn


def _with_change(turn: OpenTurn, change: _Change, length: int, characters: int = 0) -> OpenTurn:
    if earlier := turn.backlog:
        backlog = _Backlog(change, earlier, earlier.length + length, earlier.characters + characters)
    else:
        backlog = _Backlog(change, None, length, turn.most_characters + characters)
    turn = replace(turn, backlog=backlog)
    is_long = backlog.length > _SHORT_BACKLOG and backlog.length > turn.size - backlog.length
    return turn.settled() if is_long else turn


def _drafts_after(drafts: tuple[Draft, ...], changes: Sequence[_Change]) -> tuple[Draft, ...]:
    if not changes:
        return drafts
    by_key = {(draft.message_id, draft.kind): draft.parts for draft in drafts}
    for change in changes:
        if isinstance(change, Chunk):
            # Joining like a binary counter keeps the parts few, without copying the whole text for each chunk.
            parts, text = by_key.get(key := (change.message_id, change.kind), ()), change.text
            while parts and len(parts[-1]) <= 2 * len(text):
                parts, text = parts[:-1], parts[-1] + text
            by_key[key] = (*parts, text)
        elif by_key and not isinstance(change, ToolStart):
            for id in change.message_ids if isinstance(change, Retract) else (one.id for one in change.messages):
                for kind in _KINDS:
                    by_key.pop((id, kind), None)
    return tuple(Draft(id, kind, parts) for (id, kind), parts in by_key.items())


def _calls_after(
    calls: tuple[Call, ...], early: tuple[str, ...], changes: Sequence[_Change]
) -> tuple[tuple[Call, ...], tuple[str, ...]]:
    if all(isinstance(change, Chunk) for change in changes):
        return calls, early
    tools = ToolCalls(calls, early)
    for change in changes:
        if isinstance(change, ToolStart):
            tools.start(change.call_id)
        elif isinstance(change, Retract):
            tools.retract(change.message_ids)
        elif isinstance(change, _Written):
            if issubclass(change.how, WholeHistory):
                tools.replace_all(change.messages)
            else:
                for message in change.messages:
                    (tools.edit if change.how is Upsert else tools.append)(message)
    return tuple(tools.calls.values()), tuple(tools.early)


def _settled(state: Turn) -> Turn:
    return Turn(state.number, state.open and state.open.settled())


TURN = BulkUnit("turn", 1, Turn(), _fold, Turn, view=None, to_save=_settled, fold_new_messages=_fold_new_messages)
