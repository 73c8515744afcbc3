"""Turning an agent's updates into the events of one turn."""

import asyncio
from typing import Any

from acp import schema
from msgspec import UNSET
from msgspec.structs import replace

from gateway.runners.agents.approvals import ask_for_approval
from gateway.runners.agents.blocks import content_block, id_from, plan_block, usage_from
from gateway.runners.agents.tool_calls import Call
from gateway.runners.turn import RunningTurn
from persistence.schema.events import AgentSession, AssistantMessage, ChunkKind, ToolMessage, ToolStart, Upsert
from persistence.schema.messages import Block, Message, Text, new_id
from persistence.schema.usage import reply_meta

_ARGUMENTS_SECONDS = 2  # for which an announced call waits for its arguments before it is stored


class Recorder:
    """Text streams into the current reply. A tool call, plan or attachment ends it, and later text starts another."""

    def __init__(self, turn: RunningTurn, session: AgentSession) -> None:
        self._turn = turn
        self._source = {"kind": "agent", "agent": session.agent}
        self._session: AgentSession | None = session  # until the agent shows that it has taken the prompt
        self._calls: dict[str, Call] = {}
        self._finished_calls: set[str] = set()
        self._announced: tuple[Call, asyncio.TimerHandle] | None = None
        self._streams: dict[ChunkKind, str | None] = {}  # the agent's id for each kind of text in the reply
        self._last: Message | None = None
        self._plan: Text | None = None
        self._closed = asyncio.Event()

    def record(self, update: Any) -> None:
        match update:
            case schema.AgentMessageChunk():
                self._add_content("text", update)
            case schema.AgentThoughtChunk():
                self._add_content("reasoning", update)
            case schema.ToolCallStart():
                self._finished_calls.discard(id_from(update.tool_call_id))  # Some models use one id for every call.
                self._update_call(update)
            case schema.ToolCallProgress() if id_from(update.tool_call_id) not in self._finished_calls:
                self._update_call(update)
            case schema.AgentPlanUpdate() if update.entries and (plan := plan_block(update.entries)) != self._plan:
                self._store_announced()
                self._finish_reply(plan)
                self._plan = plan

    async def ask(self, about: schema.ToolCallUpdate, options: list[schema.PermissionOption]) -> str | None:
        """The option that a person chose, or None if the turn ended first."""
        call = self._call(about.tool_call_id)
        if call.message is None or not call.input:  # Otherwise this is at best a shorter account of the same call.
            call.update(about)
        call.spell_out()
        call.may_start = False
        self._store(call)
        chosen = await ask_for_approval(self._turn, call.id, about.title or call.title, options, self._closed)
        if chosen and chosen.kind.startswith("allow") and call.id in self._calls:
            call.may_start = True
            self._store(call)
        return chosen.option_id if chosen else None

    def stop_waiting(self) -> None:
        """The agent's turn is over, however it ended."""
        self._store_announced()
        self._closed.set()

    def record_result(self, stop_reason: str, model: str | None, usage: object) -> None:
        self._note_session()
        self._turn.usage = usage_from(usage)
        meta = reply_meta(model, self._turn.usage) | (
            {} if stop_reason == "end_turn" else {"finishReason": stop_reason}
        )
        if not self._turn.reply.is_empty:
            self._finish_reply(meta=meta)
        elif self._last and meta:
            self._turn.add(Upsert(replace(self._last, meta=meta)))

    def _add_content(self, kind: ChunkKind, chunk: Any) -> None:
        self._store_announced()
        self._note_session()
        if not isinstance(chunk.content, schema.TextContentBlock):
            self._finish_reply(content_block(chunk.content))
        elif chunk.content.text:
            is_another = self._streams.get(kind, chunk.message_id) != chunk.message_id
            if is_another or (kind == "reasoning" and "text" in self._streams):
                self._finish_reply()
            self._streams[kind] = chunk.message_id
            self._turn.reply.add(kind, chunk.content.text)

    def _update_call(self, update: Any) -> None:
        """An agent announces a call while its model is still writing the arguments, so that is too soon to store it."""
        call = self._call(update.tool_call_id)
        call.update(update)
        is_start = isinstance(update, schema.ToolCallStart)
        if call.message or update.status not in (None, "pending") or (update.raw_input and not is_start):
            self._store(call)
        elif not self._announced:
            self._announced = call, asyncio.get_running_loop().call_later(_ARGUMENTS_SECONDS, self._store_announced)
        if update.status in ("completed", "failed"):
            self._turn.add(ToolMessage(Message(new_id(), "tool", [call.result(update)])))
            self._finished_calls.add(self._calls.pop(call.id).id)

    def _call(self, their_id: str) -> Call:
        id = id_from(their_id)
        if id not in self._calls:
            self._store_announced()
            self._calls[id] = Call(id)
        return self._calls[id]

    def _store_announced(self) -> None:
        if self._announced:
            self._store(self._announced[0])

    def _store(self, call: Call) -> None:
        """Not every agent says when a tool starts. So unless it is asking first, a call may already be running."""
        if self._announced and self._announced[0] is call:
            self._announced[1].cancel()
            self._announced = None
        block = call.as_block()
        if call.message is None:
            call.message = self._finish_reply(block)
        elif getattr(call.message.content[-1], "arguments", None) != block.arguments:
            call.message = replace(call.message, content=[*call.message.content[:-1], block])
            self._turn.add(Upsert(call.message))
            if self._last and self._last.id == call.message.id:
                self._last = call.message
        if call.may_start and not call.has_started:
            call.has_started = True
            self._turn.add(ToolStart(block.id))

    def _finish_reply(self, *blocks: Block, meta: dict[str, Any] | None = None) -> Message:
        self._note_session()
        reply, self._streams = self._turn.take_reply(), {}
        self._last = Message(reply.id, "assistant", [*reply.blocks(), *blocks], source=self._source, meta=meta or UNSET)
        self._turn.add(AssistantMessage(self._last))
        return self._last

    def _note_session(self) -> None:
        if self._session:
            self._turn.add(self._session)
            self._session = None
