"""Answering a turn with an agent, in its own session where that is up to date, and else in a new one."""

import os

from acp import schema

from gateway.runners.agents.client import AgentClient
from gateway.runners.agents.environment import agent_environment
from gateway.runners.agents.pool import Pool
from gateway.runners.agents.prompt import history_block, prompt_blocks
from gateway.runners.agents.recorder import Recorder
from gateway.runners.context import read_before, read_prompt
from gateway.runners.turn import RunningTurn, TurnFailure
from gateway.settings import Agent, Settings
from persistence.blobs import BlobStore
from persistence.schema.events import AgentSession
from projections.folds.agent import AgentState
from projections.index import SessionIndex


class AgentAnswerer:
    def __init__(self, settings: Settings, index: SessionIndex, blobs: BlobStore) -> None:
        self._settings, self._index, self._blobs = settings, index, blobs
        self.pool = Pool(settings.max_agents, settings.agent_idle_seconds)

    async def answer(self, agent: Agent, state: AgentState, turn: RunningTurn) -> None:
        cwd, log_id = _folder(turn.listing.cwd), turn.listing.identity
        own_id = state.session_for(turn.number, agent.name, cwd, log_id)
        prompt = await read_prompt(self._index, self._blobs, turn)

        def is_current(idle: AgentClient) -> bool:
            return (idle.session_id, idle.turn) == (own_id, turn.number - 1) and not idle.process.has_ended

        def make() -> AgentClient:
            return AgentClient(agent, cwd, self._settings.turn_timeout)

        async with self.pool.use(turn.log, is_current, make) as client:
            blocks = []
            if not client.session_id:
                await client.start(agent_environment(self._settings))
                if not (own_id and await client.load(own_id)):
                    await client.create()
                    budget = self._settings.agent_history_tokens
                    if (earlier := await read_before(self._index, self._blobs, turn, prompt, budget)).messages:
                        blocks.append(history_block(earlier.messages, is_whole=not earlier.left_out))
            blocks += prompt_blocks(prompt, client.capabilities.prompt_capabilities or schema.PromptCapabilities())
            client.turn = turn.number
            session = AgentSession(agent.name, client.session_id, cwd, log_id)
            await client.prompt(blocks, Recorder(turn, session))


def _folder(cwd: str | None) -> str:
    """A session with no `cwd` works where the gateway was started."""
    folder = os.path.abspath(os.path.expanduser(cwd or "."))
    if not os.path.isdir(folder):
        raise TurnFailure(f"This server has no folder {cwd}. Give the session another `cwd` with session.update.")
    return folder
