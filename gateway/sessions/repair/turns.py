"""Giving recovered events whole turns and new numbers."""

from collections.abc import AsyncIterable, AsyncIterator

from msgspec import UNSET
from msgspec.structs import replace

from gateway.sessions.commit import Commit, KnownIds
from persistence.schema.events import Event, ToolMessage, TurnEnd, TurnMessage, TurnStart
from projections.folds.retry import RETRY
from projections.folds.turn import TURN
from projections.registry import Registry

# Pages and exports show this as a mark, so it must say that the status is only a guess.
_LOST_END = TurnEnd("interrupted", "A repair closed this turn, because its real end was lost")


async def with_whole_turns(events: AsyncIterable[Event]) -> AsyncIterator[Event]:
    """The events numbered anew, with any start or end of a turn that was lost put back."""
    turns, seq = _Turns(), -1
    async for event in events:
        for mended in turns.place(event):
            yield replace(mended, seq=(seq := seq + 1))


class _Turns:
    """A message that was recovered without its event has no turn. As in `history.append`, a prompt then starts one."""

    def __init__(self) -> None:
        self._registry = Registry([TURN, RETRY])
        self._states = self._registry.initial()
        self._original: int | None = None  # what the damaged log called the open turn, if that is known
        self._has_messages = False

    def place(self, event: Event) -> list[Event]:
        """The event in its turn, after whatever has to come before it."""
        commit, data = Commit(self._registry, self._states, KnownIds(), -1, event.time), event.data
        if self._starts_turn(event, is_open=commit.turn.open is not None):
            if commit.turn.open:
                _close(commit, TurnEnd("completed") if event.turn is UNSET else _LOST_END)
            start = data if isinstance(data, TurnStart) else TurnStart()
            commit.add_unchecked(start.TYPE, start, max(event.turn or 0, commit.turn.number + 1))
            self._original, self._has_messages = None, False
        self._original = event.turn or self._original
        self._has_messages |= isinstance(data, TurnMessage)
        if isinstance(data, TurnEnd) and commit.turn.open:
            _close(commit, data)
        elif not isinstance(data, TurnStart | TurnEnd):
            in_turn = event.turn is not UNSET or isinstance(data, TurnMessage)
            commit.add_unchecked(event.type, data, commit.turn.number if in_turn else UNSET, event.ignorable)
        if commit.events:
            commit.events[-1].op = event.op  # Without it, a retry of this write would be stored a second time.
        self._states = commit.states
        return commit.events

    def _starts_turn(self, event: Event, *, is_open: bool) -> bool:
        if event.turn is not UNSET:
            return isinstance(event.data, TurnStart) or not is_open or self._original not in (None, event.turn)
        if isinstance(event.data, TurnMessage):
            return not is_open or (event.data.message.is_prompt and self._has_messages)
        return False


def _close(commit: Commit, end: TurnEnd) -> None:
    """This keeps a draft whose message was lost. It makes up no tool results, as the real ones may have been lost."""
    commit.close_turn(end)
    commit.events[:] = [event for event in commit.events if not isinstance(event.data, ToolMessage)]
