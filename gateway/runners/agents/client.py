"""An agent's own session, which carries one of ours. This is the client's side of the Agent Client Protocol."""

import asyncio
from contextlib import suppress
from typing import Any

import acp
from acp import schema

from gateway.runners.agents.blocks import model_in
from gateway.runners.agents.process import AgentError, AgentProcess
from gateway.runners.agents.prompt import PromptBlock
from gateway.runners.agents.recorder import Recorder
from gateway.runners.turn import TurnFailure
from gateway.runners.well_formed import well_formed
from gateway.settings import Agent
from gateway.version import VERSION

_GREETING_SECONDS = 60  # A program that does not speak the protocol never answers, so this wait is kept short.
_CANCEL_SECONDS = 5


class AgentClient:
    """`start` it, `load` or `create` the agent's session, and then `prompt` it for each turn."""

    def __init__(self, agent: Agent, cwd: str, silence_seconds: float) -> None:
        self.agent, self.cwd = agent, cwd
        self.session_id = ""
        self.turn = 0  # the last of our turns that the agent has seen
        self.capabilities = schema.AgentCapabilities()
        self._silence_seconds = silence_seconds
        self._model: str | None = None
        self._process: AgentProcess | None = None
        self._prompt: asyncio.Future[schema.PromptResponse] | None = None
        self._recorder: Recorder | None = None  # Outside a turn there is none, so a loaded history is not stored again.

    @property
    def process(self) -> AgentProcess:
        assert self._process
        return self._process

    async def start(self, env: dict[str, str]) -> None:
        self._process = await AgentProcess.start(self.agent.name, self.agent.command, self.cwd, env, self)
        us = schema.Implementation(name="sessiongate", version=VERSION)
        request = self.process.connection.initialize(acp.PROTOCOL_VERSION, client_info=us)
        greeting = await self.process.result_of(request, min(_GREETING_SECONDS, self._silence_seconds))
        if greeting.protocol_version != acp.PROTOCOL_VERSION:
            raise TurnFailure(f"The agent {self.agent.name!r} needs protocol version {greeting.protocol_version}")
        self.capabilities = greeting.agent_capabilities or self.capabilities

    async def load(self, session_id: str) -> bool:
        """False if the agent cannot, or no longer has that session."""
        can, connection = self.capabilities, self.process.connection
        resumes = can.session_capabilities and can.session_capabilities.resume  # That skips replaying the history.
        if not (resumes or can.load_session):
            return False
        load = connection.resume_session if resumes else connection.load_session
        try:
            request = load(session_id=session_id, cwd=self.cwd, mcp_servers=[])
            self._note_model((await self.process.result_of(request, self._silence_seconds)).config_options)
        except AgentError:
            return False
        self.session_id = session_id
        return True

    async def create(self) -> None:
        request = self.process.connection.new_session(cwd=self.cwd, mcp_servers=[])
        created = await self.process.result_of(request, self._silence_seconds)
        self.session_id = created.session_id
        self._note_model(created.config_options)

    async def prompt(self, blocks: list[PromptBlock], recorder: Recorder) -> None:
        """If this is cancelled, the agent works on until `settle` is called."""
        self._recorder = recorder
        self._prompt = asyncio.ensure_future(self.process.connection.prompt(self.session_id, blocks))
        try:
            answer = await self.process.result_of(asyncio.shield(self._prompt), self._silence_seconds)
        finally:
            self._recorder = None
            recorder.stop_waiting()
        match answer.stop_reason:
            case "refusal":
                raise AgentError(f"The agent {self.agent.name!r} refused to go on")
            case "cancelled":
                raise AgentError(f"The agent {self.agent.name!r} cancelled the turn")
        result = self.process.last_result
        recorder.record_result(answer.stop_reason, model_in(result) or self._model, result.get("usage"))

    async def settle(self) -> bool:
        """Cancel any work that the agent is still doing. True if it can then take another prompt."""
        if self._prompt is None:
            return False
        if not self._prompt.done():
            with suppress(TimeoutError, ConnectionError):
                async with asyncio.timeout(_CANCEL_SECONDS):
                    await self.process.connection.cancel(self.session_id)
                    await asyncio.wait([self._prompt])
        return self._prompt.done() and not self._prompt.exception()

    async def end(self) -> None:
        if self._process:
            await self._process.end()
        if self._prompt:
            await asyncio.gather(self._prompt, return_exceptions=True)

    def _note_model(self, options: list[Any] | None) -> None:
        for option in options or ():
            if option.category == "model" and option.current_value != "default":
                self._model = well_formed(str(option.current_value))

    # The agent calls these two.

    async def session_update(self, session_id: str, update: Any, **_: object) -> None:
        if session_id == self.session_id and self._recorder:
            self._recorder.record(update)

    async def request_permission(
        self, session_id: str, tool_call: schema.ToolCallUpdate, options: list[schema.PermissionOption], **_: object
    ) -> schema.RequestPermissionResponse:
        with self.process.asking():
            chosen = await self._recorder.ask(tool_call, options) if self._recorder else None
        if chosen is None:
            return schema.RequestPermissionResponse(outcome=schema.DeniedOutcome(outcome="cancelled"))
        return schema.RequestPermissionResponse(outcome=schema.AllowedOutcome(outcome="selected", option_id=chosen))
