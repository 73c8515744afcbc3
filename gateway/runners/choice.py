"""Which agent, if any, answers a session's prompts."""

from msgspec import UNSET, UnsetType

from gateway.sessions.commit import Commit
from gateway.settings import Agent, Settings
from persistence.errors import InvalidParams
from persistence.schema.events import AgentChoice, TurnStart
from projections.folds.agent import AGENT


def agents_for(settings: Settings, scope: str) -> list[Agent]:
    """An agent runs commands as the server's user, so a user with a JWT gets only those that the operator shares."""
    return [agent for agent in settings.agents if agent.shared or not scope]


def choose_agent(settings: Settings, scope: str, chosen: str | None) -> Agent | None:
    """A session that has chosen none gets the model, or if there is no model the first agent."""
    agents = {agent.name: agent for agent in agents_for(settings, scope)}
    if chosen is None:
        return None if settings.model else next(iter(agents.values()), None)
    if chosen not in agents:
        others = f"one of {', '.join(agents)}, or " if agents else ""
        raise InvalidParams(f"the agent {chosen!r} is not offered here; as `agent`, pass {others}null for the default")
    return agents[chosen]


def start_turn(settings: Settings, runner_id: str, scope: str, agent: str | UnsetType | None, commit: Commit) -> int:
    """Record a new choice of agent, and start a turn. That is this gateway's to run if it has anyone to answer."""
    if agent is not UNSET and agent != AGENT.of(commit.states).chosen:
        commit.add(AgentChoice(agent))
    is_answered = choose_agent(settings, scope, AGENT.of(commit.states).chosen) or settings.model
    return commit.start_turn(TurnStart(runner_id) if is_answered else TurnStart())
