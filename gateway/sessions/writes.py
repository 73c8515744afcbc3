"""Writes: what each kind adds to a commit and tells its caller, and deciding several as one group. No I/O."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import Any, NamedTuple, TypedDict

from gateway.sessions.approvals import check_answer
from gateway.sessions.commit import Commit
from persistence.errors import Conflict, SessionError, TurnOpen
from persistence.frames import FRAME_BYTES
from persistence.schema.events import (
    MESSAGE_EVENT_BY_ROLE,
    TURN_MESSAGES,
    ApprovalAnswer,
    Edit,
    NewEvent,
    TurnEnd,
    TurnStart,
    UserMessage,
    encode_lines,
)
from persistence.schema.messages import Message
from persistence.schema.shapes import Object
from projections.folds.approvals import APPROVALS
from projections.folds.history_marks import HISTORY_MARKS
from projections.folds.imports import IMPORT_RUNNER

StartTurn = Callable[[Commit], int]  # It returns the turn's number.

CLAIM_PREFIX = "claim-turn-"  # With a turn's number, this is the opId by which one answerer shuts out the others.


class Op(NamedTuple):
    id: str
    digest: str  # of the request, to tell a retry from another use of the same opId


@dataclass(slots=True)
class Write:
    """A request to change a session. `decide` adds events to a commit, and returns the caller's result."""

    decide: Callable[[Commit], Any]
    ids: Sequence[str] = ()  # the message ids that `decide` will check for being unused
    op: Op | None = None
    base_seq: int | None = None


# These results are plain dicts because a write with an opId stores its result in the log.
class Written(TypedDict):
    seq: int


class Appended(TypedDict):
    seq: int
    messageIds: list[str]


class Prompted(TypedDict):
    seq: int
    turn: int
    messageId: str


def append_events(events: list[NewEvent], commit: Commit) -> Written:
    for turn, run in groupby(events, lambda event: type(event.data) in TURN_MESSAGES and event.turn):
        if turn:
            commit.add_messages((event.data for event in run), turn)
        else:
            for event in run:
                commit.add_sent(event)
    return {"seq": commit.seq}


def append_messages(messages: list[Message], commit: Commit) -> Appended:
    starts = [at for at, message in enumerate(messages) if not at or message.is_prompt]
    for start, end in pairwise([*starts, len(messages)]):
        turn = commit.start_turn(TurnStart())
        commit.add_messages((MESSAGE_EVENT_BY_ROLE[message.role](message) for message in messages[start:end]), turn)
        commit.add(TurnEnd("completed"), turn)
    return {"seq": commit.seq, "messageIds": [message.id for message in messages]}


def edit(data: Edit, commit: Commit) -> Written:
    commit.edit(data)
    return {"seq": commit.seq}


def prompt(start_turn: StartTurn, message: Message, commit: Commit) -> Prompted:
    turn = start_turn(commit)
    commit.add(UserMessage(message), turn)
    return {"seq": commit.seq, "turn": turn, "messageId": message.id}


def approve(answer: ApprovalAnswer, commit: Commit) -> Written:
    check_answer(APPROVALS.of(commit.states), answer)  # Once the turn has ended, this says more than `turn_closed`.
    commit.add(answer, commit.turn.number)
    return {"seq": commit.seq}


def decide_group(
    group: Commit, writes: list[Write], stored_ops: dict[str, Object], *, turn_is_over: bool
) -> tuple[bytes, list[Any]]:
    """Add as many writes to the group as fit a frame. Returns its lines, and a result or a refusal for each one."""
    if turn_is_over:
        group.close_turn(TurnEnd("interrupted"))
    elif len(writes) == 1:
        return _decide_alone(group, writes[0], stored_ops)
    lines, size = [encode_lines(group.events)], 0
    new_ops, outcomes = dict[str, Object](), []
    for write in writes:
        try:
            outcomes.append(_decide(write, commit := group.child(), stored_ops, new_ops))
        except SessionError as refusal:
            outcomes.append(refusal)
            continue
        text = encode_lines(commit.events)
        if size and size + len(text) > FRAME_BYTES:
            outcomes.pop()  # This write is decided again, as the first of the next group.
            break
        group.absorb(commit)
        lines.append(text)
        if (size := size + len(text)) >= FRAME_BYTES:
            break
    return b"".join(lines), outcomes


def _decide_alone(group: Commit, write: Write, stored_ops: dict[str, Object]) -> tuple[bytes, list[Any]]:
    """With nothing else in the group to protect, the write needs no commit of its own."""
    try:
        outcome = _decide(write, group, stored_ops, {})
    except SessionError as refusal:
        group.events.clear()  # A group with no events is dropped.
        return b"", [refusal]
    return encode_lines(group.events), [outcome]


def _decide(write: Write, commit: Commit, stored_ops: dict[str, Object], new_ops: dict[str, Object]) -> Any:
    op = write.op
    if op and (first := new_ops.get(op.id) or stored_ops.get(op.id)):
        if first.get("digest") == op.digest:
            return first.get("result")
        # A turn that is still waiting has not been claimed, whatever else was sent with the opId of its claim.
        if not (commit.turn.is_waiting and op.id == f"{CLAIM_PREFIX}{commit.turn.number}"):
            raise Conflict(f"the opId {op.id!r} was already used for another request")
    if write.base_seq is not None:
        if write.base_seq > commit.seq:
            raise Conflict(f"baseSeq is {write.base_seq}, but the log ends at {commit.seq}")
        if (changed := HISTORY_MARKS.of(commit.states).changed) > write.base_seq:
            raise Conflict(f"the history changed at seq {changed}, after baseSeq {write.base_seq}")
    if (turn := commit.turn.open) and turn.runner == IMPORT_RUNNER and _needs_idle_session(write, commit):
        commit.close_turn(TurnEnd("interrupted"))
    result = write.decide(commit)
    if op and commit.events:
        # The record that a retry needs goes into the commit itself, so it is exactly as durable as the write.
        commit.events[-1].op = new_ops[op.id] = {"id": op.id, "digest": op.digest, "result": result}
    return result


def _needs_idle_session(write: Write, commit: Commit) -> bool:
    try:
        write.decide(commit.child())
    except TurnOpen:
        return True
    return False
