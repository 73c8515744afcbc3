"""The agent that a session has chosen, and the agent's own session for as long as that holds the same history."""

from collections.abc import Sequence

import msgspec

from persistence.schema.events import (
    AgentChoice,
    AgentSession,
    ContextReplace,
    Event,
    HistoryReplace,
    LegacyImport,
    Retract,
    TurnRetry,
    Upsert,
    UserMessage,
)
from projections.folds.retry import RETRIED
from projections.registry import BulkUnit


class AgentState(msgspec.Struct, frozen=True, array_like=True):
    chosen: str | None = None
    session: AgentSession | None = None
    turn: int = 0  # the last one that the agent's session has seen

    def session_for(self, turn: int, agent: str, cwd: str, log_id: str) -> str | None:
        """The id of the agent's session, if it can take this turn. A fork or a redacted log has another `log_id`."""
        session = self.session if self.turn == turn - 1 else None
        return session.id if session and (session.agent, session.cwd, session.log_id) == (agent, cwd, log_id) else None


def _fold(state: AgentState, event: Event) -> AgentState:
    data = event.data
    if isinstance(data, AgentChoice):
        return AgentState(data.agent, state.session, state.turn)
    if isinstance(data, AgentSession):
        return AgentState(state.chosen, data, event.turn or 0)
    if isinstance(data, UserMessage):
        return _fold_new_messages(state, [event])
    # Two edits in the agent's own turn leave its session valid: filling in a call's arguments, and removing the reply
    # that a retry replaces.
    is_expected = isinstance(data, Upsert) or (isinstance(data, Retract) and data.reason == RETRIED)
    return state if is_expected and event.turn == state.turn else AgentState(state.chosen)


def _fold_new_messages(state: AgentState, events: Sequence[Event]) -> AgentState:
    """A message that someone adds to the agent's turn, once that is under way, never reaches the agent."""
    is_missed = events[0].turn == state.turn and any(isinstance(event.data, UserMessage) for event in events)
    return AgentState(state.chosen) if is_missed else state


_EDITS = Upsert, Retract, HistoryReplace, LegacyImport, ContextReplace, TurnRetry
_TYPES = {one.TYPE for one in (AgentChoice, AgentSession, UserMessage, *_EDITS)}
AGENT = BulkUnit("sessionAgent", 1, AgentState(), _fold, AgentState, _TYPES, None, fold_new_messages=_fold_new_messages)
