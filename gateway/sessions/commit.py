"""A commit being put together, and the state rules that each of its events must pass. No I/O."""

from __future__ import annotations

from collections.abc import Collection, Iterable

from msgspec import UNSET, UnsetType

from gateway.sessions.turn_policy import TurnPolicy
from persistence.errors import Conflict, InvalidParams, TurnClosed, TurnOpen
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
    WholeHistory,
    messages_written,
)
from persistence.schema.messages import Block, Message, Reasoning, Text, missing_result, new_id
from projections.folds.turn import TURN, Turn
from projections.listing import turn_activity
from projections.registry import Registry, States

# Closing a turn makes one line of each draft. Even with every character escaped, that stays under MAX_LINE.
MAX_DRAFT_CHARACTERS = 80 * 2**20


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
        if mark := self.marks.get(message_id):
            return mark[0]
        return self.cleared is None and self.below is not None and self.below.holds(message_id)

    def unknown(self, message_ids: Iterable[str]) -> list[str]:
        return [id for id in message_ids if id not in self.marks] if self.cleared is None else []

    def apply(self, event: Event) -> None:
        data = event.data
        if isinstance(data, WholeHistory):
            self.marks, self.cleared = {}, event.seq
        elif isinstance(data, Retract):
            self.marks.update(dict.fromkeys(data.message_ids, (False, event.seq)))
        for message in messages_written(data):
            self.marks[message.id] = True, event.seq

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

    def branch(self) -> Commit:
        """A commit that follows this one, and can be dropped without harm to it."""
        return Commit(self._registry, self.states, self.ids, self.seq, self.now)

    def absorb(self, branch: Commit) -> None:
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


def _puts_messages(data: Edit) -> bool:
    return bool(data.messages) if isinstance(data, Replacement) else isinstance(data, Upsert)
