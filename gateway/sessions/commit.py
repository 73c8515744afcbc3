"""A commit being put together, and the state rules that each of its events must pass. No I/O."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterable, Iterator
from io import BytesIO
from typing import cast

from msgspec import UNSET, UnsetType

from gateway.sessions.approvals import check_answer, check_request
from gateway.sessions.labels import check_labels
from persistence.errors import Conflict, InvalidParams, TurnClosed, TurnOpen
from persistence.schema.attachments import refuse_detached, refuse_detached_in
from persistence.schema.events import (
    TURN_MESSAGES,
    ApprovalAnswer,
    ApprovalRequest,
    AssistantMessage,
    Chunk,
    Edit,
    Event,
    NewEvent,
    OneMessage,
    Payload,
    Replacement,
    Retract,
    SessionUpdate,
    ToolMessage,
    TurnEnd,
    TurnMessage,
    TurnStart,
    Upsert,
    WholeHistory,
    encode,
)
from persistence.schema.messages import Block, Message, Reasoning, Text, missing_result, new_id
from persistence.schema.sizes import MAX_EVENT_BYTES, check_size
from projections.folds.approvals import APPROVALS
from projections.folds.history_counts import fold_event
from projections.folds.retry import RETRIED, RETRY, UNFINISHED_RETRY, is_finished_reply
from projections.folds.turn import TURN, Turn
from projections.mark_rows import DISCARDED
from projections.registry import Registry, States

MAX_DRAFT_CHARACTERS = 80 * 2**20
# Closing a turn makes one event of each draft, with a few fields around its text.
MAX_DRAFT_BYTES = MAX_EVENT_BYTES - 2**20
_LONGEST_ESCAPE = len(r"\u0000")


class TooManySteps(Exception):
    """Deciding this commit would keep the event loop for too long."""


class KnownIds:
    """Which message ids are in the history. It holds recent changes, and leaves the rest to `below` or to the index.

    Each write gets a layer of its own, which is merged into the one below only if the write is accepted.
    """

    __slots__ = ("below", "cleared", "marks")

    def __init__(self, below: KnownIds | None = None, cleared: int | None = None) -> None:
        self.below = below
        self.cleared = cleared  # the seq at which the history was emptied, after which nothing below counts
        self.marks: dict[str, tuple[bool, int]] = {}  # id -> is it in the history, and since which seq

    def holds(self, message_id: str) -> bool:
        """An id that only the index could know of must have been looked up and noted first."""
        layer = self
        while message_id not in layer.marks:
            if layer.cleared is not None or layer.below is None:
                return False
            layer = layer.below
        return layer.marks[message_id][0]

    def unknown(self, message_ids: Iterable[str]) -> list[str]:
        return [id for id in message_ids if id not in self.marks] if self.cleared is None else []

    def apply(self, event: Event) -> int:
        """Returns how many of the history's messages the event overwrites or retracts by their ids."""
        data, ended = event.data, 0
        if isinstance(data, OneMessage):
            ended = self.holds(data.message.id)
            self.marks[data.message.id] = True, event.seq
        elif isinstance(data, WholeHistory):
            self.marks, self.cleared = {message.id: (True, event.seq) for message in data.messages}, event.seq
        elif isinstance(data, Retract):
            ended = sum(map(self.holds, data.message_ids))
            self.marks.update(dict.fromkeys(data.message_ids, (False, event.seq)))
        return ended

    def merge_into(self, below: KnownIds) -> None:
        if self.cleared is None:
            below.marks.update(self.marks)
        else:
            below.marks, below.cleared = self.marks, self.cleared

    def forget_through(self, seq: int) -> bool:
        """Forget what the index now holds. False if the index has not yet reached the last clearing of the history."""
        if self.cleared is not None and self.cleared > seq:
            return False
        self.marks, self.cleared = {id: mark for id, mark in self.marks.items() if mark[1] > seq}, None
        return True


class Commit:
    """It works on copies of the state, so a write that breaks a rule is undone by dropping its Commit."""

    __slots__ = ("_closing", "_draft_sizes", "_registry", "events", "ids", "now", "seq", "states", "steps_left")

    def __init__(self, registry: Registry, states: States, ids: KnownIds, seq: int, now: int) -> None:
        self._registry = registry
        self.states = dict(states)
        self.ids = KnownIds(ids)
        self.seq = seq
        self.now = now
        self.events: list[Event] = []
        self.steps_left = math.inf  # A step is the work for one event, message or block.
        self._closing: set[int] = set()  # the seqs of the events that closing a turn added before its end
        self._draft_sizes: dict[str, tuple[int, int]] = {}  # characters and bytes, by message id

    @property
    def turn(self) -> Turn:
        turn: Turn = self.states[TURN.key]
        return turn

    def child(self) -> Commit:
        """A commit that follows this one, and can be dropped without harm to it."""
        child = Commit(self._registry, self.states, self.ids, self.seq, self.now)
        child.steps_left = self.steps_left
        return child

    def absorb(self, child: Commit) -> None:
        child.ids.merge_into(self.ids)
        self.states, self.seq, self.steps_left = child.states, child.seq, child.steps_left
        self.events += child.events
        self._closing |= child._closing

    def check_sizes(self, lines: bytes) -> None:
        """Refuse an event that could not be imported again. `lines` is the JSON of all of them."""
        for event, line in zip(self.events, BytesIO(lines), strict=True):
            if event.seq not in self._closing:
                check_size(line, f"as it would be stored, the {event.type}")

    def add(self, data: Payload, turn: int | UnsetType = UNSET) -> None:
        if type(data) in TURN_MESSAGES:
            return self.add_messages([cast(TurnMessage, data)], turn)
        self._check_turn(data, turn)
        if isinstance(data, Chunk):
            self._check_chunk(data)
        elif isinstance(data, SessionUpdate):
            check_labels(data)
        elif isinstance(data, ApprovalRequest):
            check_request(APPROVALS.of(self.states), data)
        elif isinstance(data, ApprovalAnswer):
            check_answer(APPROVALS.of(self.states), data)
        elif isinstance(data, Edit):
            refuse_detached(data)
            if not self.turn.number and _puts_messages(data):
                raise TurnClosed(f"{data.TYPE} cannot put messages in a session that has had no turn; start one first")
            if isinstance(data, Upsert) and self._is_new_in_retry(data.message.id):
                self._retract_old_reply_for([data.message])
        if type(data) is TurnEnd:
            self.close_turn(data)
        else:
            self.add_unchecked(data.TYPE, data, turn, data.IGNORABLE or UNSET)

    def add_messages(self, run: Iterable[TurnMessage], turn: int | UnsetType) -> None:
        """Add one or more new messages to the open turn. They are folded together, which costs much less."""
        self._check_turn(None, turn)
        if RETRY.of(self.states):
            run = list(run)
            self._retract_old_reply_for(data.message for data in run)
        events = []
        for data in run:
            message = data.message
            self._spend(2 + len(message.content))
            refuse_detached_in(message.content, message.id)
            self._check_unused(message.id)
            self.seq += 1
            self.ids.marks[message.id] = True, self.seq
            events.append(Event(type=data.TYPE, seq=self.seq, time=self.now, turn=turn, data=data))
        self.events += events
        self._registry.apply_new_messages(self.states, events)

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

        With `discard`, those ids are retracted, and so are the tool results that closing itself adds. A retry that
        ends with no new reply keeps the old one, and retracts its own output.
        """
        number, turn = self.turn.number, self.turn.open
        assert turn is not None
        self._spend(turn.size)
        cut_short, first_seq = end.status != "completed", self.seq + 1
        drafted: dict[str, list[Block]] = {}
        for draft in turn.drafts:
            drafted.setdefault(draft.message_id, []).append((Text if draft.kind == "text" else Reasoning)(draft.text))
        closing: list[TurnMessage] = [
            AssistantMessage(Message(id, "assistant", blocks, interrupted=cut_short or UNSET))
            for id, blocks in drafted.items()
        ]
        self._retract_old_reply_for(data.message for data in closing)
        if cut_short:
            # Results go first, because a model wants them directly after the calls that they answer.
            unanswered = [call for call in turn.calls if call.answered_by is None]
            closing[:0] = [
                ToolMessage(Message(new_id(), "tool", [missing_result(c.id, started=c.started)])) for c in unanswered
            ]
        for data in closing:
            self.add_unchecked(data.TYPE, data, number)
        results = [data.message.id for data in closing if isinstance(data, ToolMessage)]
        if retry := RETRY.of(self.states):
            if gone := list(dict.fromkeys([*retry.added, *(discard or ())])):
                self.add_unchecked(Retract.TYPE, Retract(gone, UNFINISHED_RETRY), number)
        elif discard is not None and (gone := [*discard, *results]):
            self.add_unchecked(Retract.TYPE, Retract(gone, DISCARDED), number)
        self._closing.update(range(first_seq, self.seq + 1))
        self.add_unchecked(end.TYPE, end, number)

    def add_unchecked(
        self, type: str, data: object, turn: int | UnsetType, ignorable: bool | UnsetType = UNSET
    ) -> None:
        self._spend(self._steps_for(data))
        self.seq += 1
        event = Event(type=type, seq=self.seq, time=self.now, turn=turn, data=data, ignorable=ignorable)
        self.events.append(event)
        fold_event(self._registry, self.states, event, self.ids.apply(event))

    def check_idle(self) -> None:
        if self.turn.open:
            raise TurnOpen(f"turn {self.turn.number} is still open; wait for it to end, or stop it")

    def _is_new_in_retry(self, message_id: str) -> bool:
        """An agent may add an empty message first, and fill it in later."""
        retry = RETRY.of(self.states)
        return retry is not None and (message_id in retry.added or not self.ids.holds(message_id))

    def _retract_old_reply_for(self, messages: Iterable[Message]) -> None:
        """In a retry, the old reply goes in the commit that stores the first finished message of the new one."""
        if (retry := RETRY.of(self.states)) and any(map(is_finished_reply, messages)):
            self.add_unchecked(Retract.TYPE, Retract(list(retry.old_reply), RETRIED), self.turn.number)

    def _steps_for(self, data: object) -> int:
        if isinstance(data, OneMessage):
            return 2 + len(data.message.content)
        steps = 1 + len(data.message_ids) if isinstance(data, Retract) else 1
        for message in data.messages if isinstance(data, Replacement) else ():
            if (steps := steps + 1 + len(message.content)) > self.steps_left:
                break
        return steps

    def _spend(self, steps: int) -> None:
        self.steps_left -= steps
        if self.steps_left < 0:
            raise TooManySteps

    def _check_turn(self, data: Payload | None, number: int | UnsetType) -> None:
        turn = self.turn
        if type(data) is TurnStart or (number is UNSET and isinstance(data, Edit)):
            self.check_idle()
            if number is not UNSET and number != turn.number + 1:
                raise Conflict(f"the next turn is {turn.number + 1}, not {number}")
        elif number is not UNSET and not (turn.open and number == turn.number):
            raise TurnClosed(f"turn {number} is not open")

    def _check_unused(self, message_id: str) -> None:
        if self.ids.holds(message_id):
            raise Conflict(f"the message id {message_id!r} is already in the history")

    def _check_chunk(self, chunk: Chunk) -> None:
        self._check_unused(chunk.message_id)
        turn, id = self.turn.open, chunk.message_id
        assert turn is not None
        if (turn.most_characters + len(chunk.text)) * _LONGEST_ESCAPE <= MAX_DRAFT_BYTES and not self._draft_sizes:
            return
        self._spend(turn.most_characters // 1000)
        # The drafts are measured once for the commit, and again before a refusal in case this one was since retracted.
        if not self._draft_sizes or not _draft_fits(*_longer(self._draft_sizes.get(id), chunk.text)):
            self._draft_sizes = {}
            for draft in turn.drafts:
                for part in draft.parts:
                    self._draft_sizes[draft.message_id] = _longer(self._draft_sizes.get(draft.message_id), part)
        size = self._draft_sizes[id] = _longer(self._draft_sizes.get(id), chunk.text)
        if not _draft_fits(*size):
            limits = f"{MAX_DRAFT_CHARACTERS} characters, or {MAX_DRAFT_BYTES >> 20} MiB as JSON"
            raise InvalidParams(f"the draft {id!r} would pass {limits}")


def ids_edited(events: Iterable[Event]) -> Iterator[str]:
    """The ids that these events name, and that may or may not have been in the history."""
    for event in events:
        if isinstance(event.data, Upsert):
            yield event.data.message.id
        elif isinstance(event.data, Retract):
            yield from event.data.message_ids


def _longer(size: tuple[int, int] | None, text: str) -> tuple[int, int]:
    characters, json_bytes = size or (0, 0)
    return characters + len(text), json_bytes + len(encode(text)) - len('""')


def _draft_fits(characters: int, json_bytes: int) -> bool:
    return characters <= MAX_DRAFT_CHARACTERS and json_bytes <= MAX_DRAFT_BYTES


def _puts_messages(data: Edit) -> bool:
    return bool(data.messages) if isinstance(data, Replacement) else isinstance(data, Upsert)
