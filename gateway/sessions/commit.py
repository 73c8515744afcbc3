"""A commit being put together, and the state rules that each of its events must pass. No I/O."""

import secrets
from collections.abc import Collection
from dataclasses import dataclass, field

from msgspec import UNSET, UnsetType

from gateway.sessions.known_ids import KnownIds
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
)
from persistence.schema.messages import Block, Message, Reasoning, Text, missing_result, new_id
from projections.folds.turn import TURN, Turn
from projections.registry import Registry, States

# Closing a turn makes one line of each draft. Even with every character escaped, that stays under MAX_LINE.
MAX_DRAFT_CHARACTERS = 80 * 2**20
_AHEAD_KEPT = 4096
_GATEWAY_RUNNER = "sessiongate:"


@dataclass
class TurnPolicy:
    timeout_ms: int
    runner: str = field(default_factory=lambda: _GATEWAY_RUNNER + secrets.token_hex(8))  # this process
    _ahead: dict[int, int] = field(default_factory=dict, init=False, compare=False)  # future time -> when first seen
    dead: Collection[str] | None = None  # the gateways known to have died, where several share a store

    def is_orphaned(self, runner: str | None) -> bool:
        if self.dead is not None:
            return runner in self.dead
        # One process owns a data folder, so any other gateway that ran a turn in it has died.
        return runner is not None and runner.startswith(_GATEWAY_RUNNER) and runner != self.runner

    def is_over(self, active_at: int, timeout_ms: int | None, runner: str | None, now: int) -> bool:
        if active_at > now:  # The clock stepped back, so count the silence from when that was noticed.
            if len(self._ahead) > _AHEAD_KEPT:  # A replica whose clock is fast would add to it without end.
                del self._ahead[next(iter(self._ahead))]
            self._ahead[active_at] = min(now, self._ahead.get(active_at, now))
            active_at = self._ahead[active_at]
        return self.is_orphaned(runner) or now - active_at >= (timeout_ms or self.timeout_ms)


class Commit:
    """If a rule is broken the whole object is dropped, so nothing that it was made from is changed."""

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
            self.put(data.TYPE, data, turn)

    def add_sent(self, event: NewEvent) -> None:
        if isinstance(event.data, Payload):
            self.add(event.data, event.turn)
        else:
            self._check_turn(None, event.turn)
            self.put(event.type, event.data, event.turn, ignorable=True)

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
            # Results go first: a model wants them directly after the calls that they answer.
            unanswered = [call for call in turn.calls if call.answered_by is None]
            closing[:0] = [
                ToolMessage(Message(new_id(), "tool", [missing_result(c.id, started=c.started)])) for c in unanswered
            ]
        for said in closing:
            self.put(said.TYPE, said, number)
        results = [said.message.id for said in closing if isinstance(said, ToolMessage)]
        if discard is not None and (gone := [*discard, *results]):
            self.put(Retract.TYPE, Retract(gone, "discard"), number)
        self.put(end.TYPE, end, number)

    def close_if_over(self, policy: TurnPolicy) -> None:
        turn = self.turn.open
        if turn and policy.is_over(turn.active_at, turn.timeout_ms, turn.runner, self.now):
            self.close_turn(TurnEnd("interrupted"))

    def put(self, type: str, data: object, turn: int | UnsetType, ignorable: bool | UnsetType = UNSET) -> None:
        """Add an event without checking it."""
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
