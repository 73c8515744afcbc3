"""The open turn: all that is needed to close it, whoever ends it."""

from collections.abc import Iterable

import msgspec
from msgspec.structs import replace

from persistence.schema.events import (
    Chunk,
    ChunkKind,
    Event,
    Retract,
    ToolStart,
    TurnEnd,
    TurnStart,
    Upsert,
    WholeHistory,
    messages_written,
)
from persistence.schema.messages import Message, ToolCall, ToolResult
from projections.registry import Unit

# Answered calls are remembered so that editing their messages does not reopen them, but not without end.
_ANSWERED_KEPT = 64
_EARLY_KEPT = 256


class Draft(msgspec.Struct, frozen=True, array_like=True):
    """The chunks of one kind for a message that has not arrived."""

    message_id: str
    kind: ChunkKind
    parts: tuple[str, ...]

    @property
    def text(self) -> str:
        return "".join(self.parts)


class Call(msgspec.Struct, frozen=True, array_like=True):
    id: str
    message_id: str
    started: bool = False
    answered_by: str | None = None


class OpenTurn(msgspec.Struct, frozen=True, array_like=True):
    start_seq: int
    active_at: int
    runner: str | None
    timeout_ms: int | None
    drafts: tuple[Draft, ...] = ()
    calls: tuple[Call, ...] = ()
    early: tuple[str, ...] = ()  # ids of tools started before the message that calls them has arrived


class Turn(msgspec.Struct, frozen=True, array_like=True):
    number: int = 0  # of the last turn
    open: OpenTurn | None = None


def _fold(state: Turn, event: Event) -> Turn:
    data, turn = event.data, state.open
    if isinstance(data, TurnStart):
        return Turn(event.turn or 0, OpenTurn(event.seq, event.time, data.runner or None, data.timeout_ms or None))
    if turn is None:
        return state
    if isinstance(data, TurnEnd):
        return Turn(state.number)
    drafts, calls, early = turn.drafts, turn.calls, turn.early
    if isinstance(data, Chunk):
        drafts = _with_chunk(drafts, data)
    elif isinstance(data, ToolStart):
        early = (*early, data.call_id)
    elif isinstance(data, Retract):
        gone = set(data.message_ids)
        drafts = tuple(draft for draft in drafts if draft.message_id not in gone)
        calls = tuple(_unanswered(call, gone) for call in calls if call.message_id not in gone)
    elif isinstance(data, WholeHistory):
        started = {call.id for call in calls if call.started}
        calls = tuple(replace(call, started=call.id in started) for call in _with_messages((), data.messages))
    elif isinstance(data, Upsert):
        calls = _with_edit(calls, data.message)
    else:
        calls = _with_messages(calls, messages_written(data))
    if drafts and (messages := messages_written(data)):
        arrived = {message.id for message in messages}
        drafts = tuple(draft for draft in drafts if draft.message_id not in arrived)
    if early and (begun := {call.id for call in calls if call.answered_by is None}.intersection(early)):
        calls = tuple(replace(call, started=True) if call.id in begun else call for call in calls)
        early = tuple(id for id in early if id not in begun)
    active_at = event.time if event.turn == state.number else turn.active_at
    turn = OpenTurn(turn.start_seq, active_at, turn.runner, turn.timeout_ms, drafts, calls, early[-_EARLY_KEPT:])
    return Turn(state.number, turn)


def _with_chunk(drafts: tuple[Draft, ...], chunk: Chunk) -> tuple[Draft, ...]:
    for at, draft in enumerate(drafts):
        if draft.message_id == chunk.message_id and draft.kind == chunk.kind:
            # Joining like a binary counter keeps the parts few, without copying the whole text for each chunk.
            parts, text = draft.parts, chunk.text
            while parts and len(parts[-1]) <= 2 * len(text):
                parts, text = parts[:-1], parts[-1] + text
            return (*drafts[:at], Draft(draft.message_id, draft.kind, (*parts, text)), *drafts[at + 1 :])
    return (*drafts, Draft(chunk.message_id, chunk.kind, (chunk.text,)))


def _with_messages(calls: tuple[Call, ...], messages: Iterable[Message]) -> tuple[Call, ...]:
    for message in messages:
        for block in message.content:
            if isinstance(block, ToolCall):
                calls = (*calls, Call(block.id, message.id))
            elif isinstance(block, ToolResult):
                calls = _with_answer(calls, block.call_id, message.id)
    return calls


def _with_answer(calls: tuple[Call, ...], call_id: str, message_id: str) -> tuple[Call, ...]:
    answered = [at for at, call in enumerate(calls) if call.answered_by is not None]
    if len(answered) > _ANSWERED_KEPT:
        calls = calls[: answered[0]] + calls[answered[0] + 1 :]
    # Some models use one id again and again, so the latest open call is the one that is meant.
    for at in reversed(range(len(calls))):
        if calls[at].id == call_id and calls[at].answered_by is None:
            return (*calls[:at], replace(calls[at], answered_by=message_id), *calls[at + 1 :])
    return calls


def _with_edit(calls: tuple[Call, ...], message: Message) -> tuple[Call, ...]:
    made = {block.id for block in message.content if isinstance(block, ToolCall)}
    known = {call.id for call in calls if call.message_id == message.id}
    calls = tuple(_unanswered(call, {message.id}) for call in calls if call.message_id != message.id or call.id in made)
    fresh = [block for block in message.content if not (isinstance(block, ToolCall) and block.id in known)]
    return _with_messages(calls, [replace(message, content=fresh)])


def _unanswered(call: Call, gone: set[str]) -> Call:
    return replace(call, answered_by=None) if call.answered_by in gone else call


TURN = Unit("turn", 1, Turn(), _fold, Turn, view=None)
