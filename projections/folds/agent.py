"""The agent that a session has chosen, and the agent's own session for as long as that holds the same history."""

import msgspec

from persistence.schema.events import (
    AgentChoice,
    AgentSession,
    Event,
    HistoryReplace,
    LegacyImport,
    Retract,
    TurnRetry,
    Upsert,
)
from projections.folds.retry import RETRIED
from projections.registry import Unit


class SessionAgent(msgspec.Struct, frozen=True, array_like=True):
    chosen: str | None = None
    session: AgentSession | None = None
    turn: int = 0  # the last one that the agent's session has seen

    def session_for(self, turn: int, agent: str, cwd: str, log_id: str) -> str | None:
        """The id of the agent's session, if it can take this turn. A fork or a redacted log has another `log_id`."""
        session = self.session if self.turn == turn - 1 else None
        return session.id if session and (session.agent, session.cwd, session.log_id) == (agent, cwd, log_id) else None


def _fold(state: SessionAgent, event: Event) -> SessionAgent:
    data = event.data
    if isinstance(data, AgentChoice):
        return SessionAgent(data.agent, state.session, state.turn)
    if isinstance(data, AgentSession):
        return SessionAgent(state.chosen, data, event.turn or 0)
    # In its own turn the agent completes its calls, and its reply to a retry withdraws a reply that it never saw.
    is_expected = isinstance(data, Upsert) or (isinstance(data, Retract) and data.reason == RETRIED)
    return state if is_expected and event.turn == state.turn else SessionAgent(state.chosen)


_TYPES = {one.TYPE for one in (AgentChoice, AgentSession, Upsert, Retract, HistoryReplace, LegacyImport, TurnRetry)}
AGENT = Unit("sessionAgent", 1, SessionAgent(), _fold, SessionAgent, _TYPES, None)
