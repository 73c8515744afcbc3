"""Reads the conversation of one agent out of a log."""

import re
from collections.abc import Iterator
from typing import Annotated, Any

import msgspec

from gateway.formats.attached import media_block
from gateway.formats.copilot_cli.outline import Agent, Outline, lines_from, tasks_in
from gateway.formats.json_lines import Json, mapping, string, time_of
from gateway.formats.messages import said, text_blocks, tool_call, tool_result
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Compaction, Step, Title, digest_of
from gateway.formats.turns import Turns
from persistence.schema.usage import reply_meta, token_usage

# There are about a hundred kinds of event in these families, and most releases add some.
_FAMILIES = re.compile(
    r"(assistant|external_tool|hook|human_response|mcp|model|permission|session|skill|subagent|system|tool|tool_search)"
    r"\..+"
)
_CallId = Annotated[str, msgspec.Meta(min_length=1)]
_SOURCES = {"user": None, "agent": "agent", "command": "command"}


class _Prompt(msgspec.Struct, rename="camel"):
    content: str
    attachments: list[Json] | None = None
    source: str | None = None
    is_autopilot_continuation: bool | None = None


class _Request(msgspec.Struct, rename="camel"):
    tool_call_id: _CallId
    name: str
    arguments: Any = {}


class _Reply(msgspec.Struct, rename="camel"):
    content: str | None
    reasoning_text: str | None = None
    tool_requests: list[_Request] | None = None
    model: str | None = None
    api_call_id: str | None = None
    output_tokens: Any = None


class _Output(msgspec.Struct, rename="camel"):
    content: str | None = None
    binary_results_for_llm: list[Json] | None = None


class _Result(msgspec.Struct, rename="camel"):
    tool_call_id: _CallId
    success: bool = True
    result: _Output | None = None
    error: Any = None
    is_user_requested: bool | None = None


def subagent_id(session_id: str, call_id: str) -> str:
    """A subagent's own id is written only once it has started, and its call should link to it before that."""
    return f"{session_id}-agent-{call_id if len(call_id) <= 64 else digest_of(call_id)}"


class Conversation:
    def __init__(
        self, file: SourceFile, outline: Outline, session_id: str, agent: Agent | None, state: Json | None
    ) -> None:
        self._file, self._outline, self._session_id, self._agent = file, outline, session_id, agent
        if state:
            self._lines = (SourceFile(file.path) if agent else file).lines(state["place"])
        else:
            self._lines = lines_from(file, agent.first) if agent else file.lines()
        self._turns = Turns()
        self._ids: set[str] = set()
        self._model: str | None = state["model"] if state else None
        self._usage: dict[str | None, Json | None] = {}  # By model call. It is written just before the reply.
        self._task: str | None = None  # A subagent's task, until the subagent's own copy of it has been passed.
        self._since_compaction_began: list[Json] | None = None

    def steps(self) -> Iterator[Step]:
        agent = self._agent
        # The file may have grown since it was outlined, and its new lines have to wait for the next outline.
        _, last_line, last_row, _ = (agent.last if agent else self._outline.end) or (0, 1, 0, 0)
        for line, event in self._lines:
            if self._lines.row > last_row:
                break
            if self._outline.owner(event) == (agent.call_id if agent else None):
                try:
                    yield from self._event(line, event)
                except msgspec.ValidationError as error:
                    self._file.skip(line, f"bad {event['type']}: {error}")
            elif agent and self._lines.row == agent.first[2]:
                yield from self._give_task(line, event, agent)
        yield from self._turns.end_of_file(last_line)

    def _event(self, line: int, event: Json) -> Iterator[Step]:
        kind, data, turns = str(event.get("type")), mapping(event.get("data")), self._turns
        id, time = string(event.get("id")) or f"copilot-{self._lines.row}", time_of(event)
        if id in self._ids:
            return
        self._ids.add(id)
        match kind, data:
            case "user.message", _:
                prompt = msgspec.convert(data, _Prompt)
                task, self._task = self._task, None
                if prompt.content != task:
                    yield from self._bookmark(line)
                    content = text_blocks(prompt.content) + self._attachments(line, prompt.attachments)
                    yield from self._add(line, said(id, "user", content, time, self._source(prompt)))
            case "assistant.turn_start", _:  # What Copilot calls a turn is one call of the model, with its tools.
                self._task = None
                yield from self._bookmark(line)
            case "session.usage_record", {"usage": dict(figures)}:
                self._usage[string(figures.get("apiCallId"))] = _usage(figures)
            case "assistant.message", _:
                yield from self._add(line, self._reply(id, time, msgspec.convert(data, _Reply)))
            case "tool.execution_complete", _:
                yield from self._add(line, self._result(line, id, time, msgspec.convert(data, _Result)))
            case "tool.user_requested", {"arguments": {"command": str(command)}}:
                yield from self._add(line, said(id, "user", text_blocks(f"!{command}"), time, "command"))
            case "system.notification" | "skill.context_delivered", {"content": str(text)}:
                source = "agent" if "agentId" in mapping(data.get("kind")) else "context"
                yield from self._add(line, said(id, "user", text_blocks(text), time, source))
            case "session.compaction_start", _:
                self._since_compaction_began = []
            case "session.compaction_complete", _:
                # It runs in the background, and does not sum up what was said meanwhile.
                kept, self._since_compaction_began = self._since_compaction_began or [], None
                if data.get("success") and (gist := string(data.get("summaryContent"))):
                    summary = said(id, "user", text_blocks(gist), time, "compaction")
                    figures = mapping(data.get("compactionTokensUsed"))
                    summary["meta"] = reply_meta(figures.get("model"), _usage(figures))
                    yield Compaction(line, None, [summary, *kept])
            case ("session.model_change", {"newModel": str(model)}) | ("session.start", {"selectedModel": str(model)}):
                self._model = model
            case "subagent.started", {"agentDescription": str(title), "executionMode": _}:
                yield Title(line, title)  # Before there was a mode, this described the kind of agent and not its task.
            case "abort", _:
                yield turns.end(line, "cancelled")
            case "session.error", _ if not turns.open_calls:
                yield turns.end(line, "failed", string(data.get("message")))
            case "subagent.failed", _:
                yield turns.end(line, "failed", string(data.get("error")))
            case "session.resume" | "session.shutdown" | "subagent.completed", _:
                self._since_compaction_began = None
                yield turns.end(line)
            case _ if not _FAMILIES.fullmatch(kind):
                self._file.unknown_kinds[kind] += 1

    def _give_task(self, line: int, event: Json, agent: Agent) -> Iterator[Step]:
        """The task is taken from the call, because a subagent that fails to start never repeats it."""
        self._task = dict(tasks_in(mapping(event.get("data")))).get(agent.call_id)
        yield from self._add(line, said("task", "user", text_blocks(self._task), time_of(event)))

    def _bookmark(self, line: int) -> Iterator[Step]:
        self._usage.clear()
        if not self._turns.open_calls and self._since_compaction_began is None:
            yield Bookmark(line, {"place": self._lines.place, "model": self._model})

    def _add(self, line: int, message: Json) -> Iterator[Step]:
        if message["content"] or "usage" in message.get("meta", ()):
            if self._since_compaction_began is not None:
                self._since_compaction_began.append(message)
            yield from self._turns.add(line, message)

    def _source(self, prompt: _Prompt) -> str | None:
        if prompt.is_autopilot_continuation or prompt.content.startswith("<skill-context"):
            return "context"
        kind = _SOURCES.get((prompt.source or "user").partition("-")[0], "context")
        return None if self._agent and kind == "agent" else kind

    def _reply(self, id: str, time: int | None, reply: _Reply) -> Json:
        content = text_blocks(reply.reasoning_text, "reasoning") + text_blocks(reply.content)
        for request in reply.tool_requests or ():
            content.append(tool_call(call_id := request.tool_call_id, request.name, request.arguments))
            if call_id in self._outline.agents or call_id in self._outline.awaited:
                content[-1]["meta"] = {"subagentSessionId": subagent_id(self._session_id, call_id)}
        if reply.api_call_id in self._usage:  # One call may be split into several messages, and counts on the first.
            usage, self._usage[reply.api_call_id] = self._usage[reply.api_call_id], None
        else:  # Earlier versions counted a call's input only in the totals of the session.
            usage = token_usage(output=reply.output_tokens)
        return said(id, "assistant", content, time) | {"meta": reply_meta(reply.model or self._model, usage)}

    def _result(self, line: int, id: str, time: int | None, result: _Result) -> Json:
        output, error = result.result or _Output(), string(result.error) or string(mapping(result.error).get("message"))
        content = text_blocks(output.content or error) + self._attachments(line, output.binary_results_for_llm)
        if result.is_user_requested:
            return said(id, "user", content, time, "command")
        return said(id, "tool", [tool_result(result.tool_call_id, content, failed=not result.success)], time)

    def _attachments(self, line: int, parts: list[Json] | None) -> list[Json]:
        return [_block(part | self._asset(line, part)) for part in parts or ()]

    def _asset(self, line: int, part: Json) -> Json:
        if not (asset_id := string(part.get("assetId"))):
            return {}
        for _, event in lines_from(self._file, place) if (place := self._outline.assets.get(asset_id)) else ():
            if event.get("type") == "session.binary_asset" and mapping(event.get("data")).get("assetId") == asset_id:
                return mapping(event["data"])
        self._file.skip(line, "the content of an attachment is missing; the rest of the line is kept")
        return {}


def _block(attachment: Json) -> Json:
    match attachment:
        case {"mimeType": str(media_type), "data": str(data)}:
            return media_block(media_type, data, attachment.get("displayName"))
    return {"type": "data", "value": attachment}


def _usage(figures: Json) -> Json | None:
    """Copilot's input includes cached tokens, and its output includes reasoning."""
    return token_usage(
        figures.get("inputTokens"),
        figures.get("outputTokens"),
        cache_read=figures.get("cacheReadTokens"),
        cache_write=figures.get("cacheWriteTokens"),
        reasoning=figures.get("reasoningTokens"),
    )
