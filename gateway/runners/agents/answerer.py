"""Answering a turn with an agent, in its own session where that is up to date, and else in a new one."""

import os

from acp import schema

from gateway.runners.agents.conversation import Conversation
from gateway.runners.agents.environment import agent_environment
from gateway.runners.agents.pool import Pool
from gateway.runners.agents.prompt import history_block, prompt_blocks
from gateway.runners.agents.recorder import Recorder
from gateway.runners.context import read_for_turn, read_prompt
from gateway.runners.turn import RunningTurn, TurnFailure
from gateway.settings import Agent, Settings
from persistence.blobs import BlobStore
from persistence.schema.events import AgentSession
from projections.folds.agent import AGENT
from projections.index import SessionIndex


class AgentAnswerer:
    def __init__(self, settings: Settings, index: SessionIndex, blobs: BlobStore) -> None:
        self._settings, self._index, self._blobs = settings, index, blobs
        self.pool = Pool(settings.max_agents, settings.agent_idle_seconds)

    async def answer(self, agent: Agent, turn: RunningTurn) -> None:
        cwd, log_id = _folder(turn.listing.cwd), turn.listing.identity
        own_id = AGENT.of(await turn.states()).session_for(turn.number, agent.name, cwd, log_id)
        prompt = await read_prompt(self._index, self._blobs, turn)

        def is_current(idle: Conversation) -> bool:
            return (idle.session_id, idle.turn) == (own_id, turn.number - 1) and not idle.process.has_ended

        def make() -> Conversation:
            return Conversation(agent, cwd, self._settings.turn_timeout)

        async with self.pool.use(turn.log, is_current, make) as conversation:
            blocks = []
            if not conversation.session_id:
                await conversation.start(agent_environment(self._settings))
                if not (own_id and await conversation.load(own_id)):
                    await conversation.create()
                    fitted = await read_for_turn(self._index, self._blobs, turn, self._settings.agent_history_tokens)
                    if earlier := [message for message in fitted.messages if message.id != prompt.id]:
                        blocks.append(history_block(earlier, is_whole=not fitted.left_out))
            blocks += prompt_blocks(
                prompt, conversation.capabilities.prompt_capabilities or schema.PromptCapabilities()
            )
            conversation.turn = turn.number
            session = AgentSession(agent.name, conversation.session_id, cwd, log_id)
            await conversation.prompt(blocks, Recorder(turn, session))


def _folder(cwd: str | None) -> str:
    """A session with no `cwd` works where the gateway was started."""
    folder = os.path.abspath(os.path.expanduser(cwd or "."))
    if not os.path.isdir(folder):
        raise TurnFailure(f"The session's folder {cwd} is not on this server. Set another `cwd` with session.update.")
    return folder
