"""A commit being put together, and the state rules that each of its events must pass. No I/O."""

from collections import ChainMap
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import UNSET, UnsetType

from gateway.sessions.known_ids import KnownIds
from gateway.sessions.turn_policy import TurnPolicy
from persistence.errors import Conflict, InvalidParams, SessionError, TurnClosed, TurnOpen
from persistence.schema.events import (
    AssistantMessage,
    Chunk,
    Edit,
    Event,
    NewEvent,
    Payload,
    Replacement,
    Retract,
    ToolMessage,
    TurnEnd,
    TurnMessage,
    TurnStart,
    Upsert,
    encode_lines,
)
from persistence.schema.messages import Block, Message, Reasoning, Text, missing_result, new_id
from persistence.schema.shapes import Object
from projections.folds.history_marks import HISTORY_MARKS
from projections.folds.turn import TURN, Turn
from projections.listing import turn_activity
from projections.registry import Registry, States

# Closing a turn makes one line of each draft. Even with every character escaped, that stays under MAX_LINE.
MAX_DRAFT_CHARACTERS = 80 * 2**20
_GROUP_BYTES = 2**20


class Op(NamedTuple):
    id: str
    digest: str  # of the request, to tell a retry from another use of the same opId


@dataclass(slots=True)
class Write:
    """A request to change a session. `decide` adds events to a commit, and returns the caller's result."""

    decide: Callable[["Commit"], Any]
    ids: Sequence[str] = ()  # the message ids that `decide` will check for being unused
    op: Op | None = None
    base_seq: int | None = None


class Commit:
    """It works on copies of the state, so a write that breaks a rule is undone by dropping its Commit."""

    __slots__ = ("_registry", "events", "ids", "now", "seq", "states")

    def __init__(self, registry: Registry, states: States, ids: KnownIds, seq: int, now: int) -> None:
        self._registry = registry
        self.states = dict(states)
        self.ids = KnownIds(ids)
        self.seq = seq
        self.now = now
        self.events: list[Event] = []

    @property
    def turn(self) -> Turn:
        return TURN.of(self.states)

    def branch(self) -> "Commit":
        """A commit that follows this one, and can be dropped without harm to it."""
        return Commit(self._registry, self.states, self.ids, self.seq, self.now)

    def absorb(self, branch: "Commit") -> None:
        branch.ids.merge_into(self.ids)
        self.states, self.seq = branch.states, branch.seq
        self.events += branch.events

    def add(self, data: Payload, turn: int | UnsetType = UNSET) -> None:
        self._check_turn(data, turn)
        if isinstance(data, TurnMessage):
            self._check_unused(data.message.id)
        elif isinstance(data, Chunk):
            self._check_chunk(data)
        elif isinstance(data, Edit) and not self.turn.number and _puts_messages(data):
            raise TurnClosed(f"{data.TYPE} cannot put messages in a session that has had no turn; start one first")
        if isinstance(data, TurnEnd):
            self.close_turn(data)
        else:
            self.add_unchecked(data.TYPE, data, turn)

    def add_sent(self, event: NewEvent) -> None:
        if isinstance(event.data, Payload):
            self.add(event.data, event.turn)
        else:
            self._check_turn(None, event.turn)
            self.add_unchecked(event.type, event.data, event.turn, ignorable=True)

    def edit(self, data: Edit) -> None:
        """An edit of an idle session, in a turn of its own if the session would otherwise look blank."""
        if self.turn.number or not _puts_messages(data):
            self.add(data)
        else:
            turn = self.start_turn(TurnStart())
            self.add(data, turn)
            self.add(TurnEnd("completed"), turn)

    def start_turn(self, start: TurnStart) -> int:
        self.add(start, self.turn.number + 1)
        return self.turn.number

    def close_turn(self, end: TurnEnd, discard: Collection[str] | None = None) -> None:
        """The one way that a turn ends. It checks nothing, so it cannot be refused.

        With `discard`, those ids are retracted, and so are the tool results that closing itself adds.
        """
        number, turn = self.turn.number, self.turn.open
        assert turn is not None
        cut_short = end.status != "completed"
        drafted: dict[str, list[Block]] = {}
        for draft in turn.drafts:
            drafted.setdefault(draft.message_id, []).append((Text if draft.kind == "text" else Reasoning)(draft.text))
        closing: list[TurnMessage] = [
            AssistantMessage(Message(id, "assistant", blocks, interrupted=cut_short or UNSET))
            for id, blocks in drafted.items()
        ]
        if cut_short:
            # Results go first, because a model wants them directly after the calls that they answer.
            unanswered = [call for call in turn.calls if call.answered_by is None]
            closing[:0] = [
                ToolMessage(Message(new_id(), "tool", [missing_result(c.id, started=c.started)])) for c in unanswered
            ]
        for data in closing:
            self.add_unchecked(data.TYPE, data, number)
        results = [data.message.id for data in closing if isinstance(data, ToolMessage)]
        if discard is not None and (gone := [*discard, *results]):
            self.add_unchecked(Retract.TYPE, Retract(gone, "discard"), number)
        self.add_unchecked(end.TYPE, end, number)

    def close_if_over(self, policy: TurnPolicy) -> None:
        if (turn := turn_activity(self.states)) and policy.is_over(turn):
            self.close_turn(TurnEnd("interrupted"))

    def add_unchecked(
        self, type: str, data: object, turn: int | UnsetType, ignorable: bool | UnsetType = UNSET
    ) -> None:
        self.seq += 1
        event = Event(type=type, seq=self.seq, time=self.now, turn=turn, data=data, ignorable=ignorable)
        self.events.append(event)
        self._registry.apply(self.states, event)
        self.ids.apply(event)

    def _check_turn(self, data: Payload | None, number: int | UnsetType) -> None:
        turn = self.turn
        if isinstance(data, TurnStart) or (number is UNSET and isinstance(data, Edit)):
            if turn.open:
                raise TurnOpen(f"turn {turn.number} is still open; wait for it to end, or stop it")
            if number is not UNSET and number != turn.number + 1:
                raise Conflict(f"the next turn is {turn.number + 1}, not {number}")
        elif number is not UNSET and not (turn.open and number == turn.number):
            raise TurnClosed(f"turn {number} is not open")

    def _check_unused(self, message_id: str) -> None:
        if self.ids.holds(message_id):
            raise Conflict(f"the message id {message_id!r} is already in the history")

    def _check_chunk(self, chunk: Chunk) -> None:
        self._check_unused(chunk.message_id)
        assert self.turn.open is not None
        size = len(chunk.text)
        for draft in self.turn.open.drafts:
            if draft.message_id == chunk.message_id:
                size += sum(map(len, draft.parts))
        if size > MAX_DRAFT_CHARACTERS:
            raise InvalidParams(f"the draft {chunk.message_id!r} would pass {MAX_DRAFT_CHARACTERS} characters")


def decide_group(group: Commit, writes: list[Write], stored_ops: dict[str, Object]) -> tuple[bytes, list[Any]]:
    """Add writes to the group until it fills a frame. Returns its lines, and a result or a refusal for each one."""
    lines, size = [encode_lines(group.events)], 0
    ops, outcomes = ChainMap[str, Object]({}, stored_ops), list[Any]()
    for write in writes:
        try:
            outcomes.append(_decide(write, commit := group.branch(), ops))
        except SessionError as refusal:
            outcomes.append(refusal)
            continue
        group.absorb(commit)
        lines.append(encode_lines(commit.events))
        if (size := size + len(lines[-1])) > _GROUP_BYTES:
            break
    return b"".join(lines), outcomes


def _decide(write: Write, commit: Commit, ops: ChainMap[str, Object]) -> Any:
    op = write.op
    if op and (first := ops.get(op.id)):
        if first.get("digest") != op.digest:
            raise Conflict(f"the opId {op.id!r} was already used for another request")
        return first.get("result")
    if write.base_seq is not None:
        if write.base_seq > commit.seq:
            raise Conflict(f"baseSeq is {write.base_seq}, but the log ends at {commit.seq}")
        if (changed := HISTORY_MARKS.of(commit.states).changed) > write.base_seq:
            raise Conflict(f"the history changed at seq {changed}, after baseSeq {write.base_seq}")
    result = write.decide(commit)
    if op and commit.events:
        # The record that a retry needs goes into the commit itself, so it is exactly as durable as the write.
        commit.events[-1].op = ops[op.id] = {"id": op.id, "digest": op.digest, "result": result}
    return result


def _puts_messages(data: Edit) -> bool:
    return bool(data.messages) if isinstance(data, Replacement) else isinstance(data, Upsert)
