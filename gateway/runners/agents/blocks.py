"""An agent's content, tool calls and plans as our blocks. Whatever it sends, the result can be stored and read."""

import hashlib
import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from acp import schema
from msgspec import UNSET

from gateway.runners.reply import well_formed
from persistence.schema.messages import Block, Data, File, Image, Text, ToolCall, ToolResult
from persistence.schema.shapes import Object
from persistence.schema.usage import token_count, token_usage

_ID_LENGTH = 200
_PLAN_MARKS = {"pending": "[ ]", "in_progress": "[~]", "completed": "[x]"}


@dataclass
class Call:
    """What the agent has said so far of one tool call. Each of its updates holds only the fields that change."""

    id: str
    name: str = ""
    title: str = ""
    input: object = None
    progress: Sequence[Any] = ()  # the content that it showed while it ran

    def update(self, update: Any) -> None:
        # Few agents name the tool. Most use its name as the first title, and then replace that with a description.
        word = update.title if re.fullmatch(r"[\w.-]+", update.title or "") else None
        self.name = update.name or self.name or word or update.kind or "tool"
        self.title = update.title or self.title
        self.input = update.raw_input or self.input
        self.progress = update.content or self.progress

    @property
    def arguments(self) -> str:
        return _json(self.input or ({"title": self.title} if self.title not in ("", self.name) else {}))

    def as_block(self) -> ToolCall:
        return ToolCall(self.id, well_formed(self.name), self.arguments, meta={"title": well_formed(self.title)})

    def result(self, last: Any) -> ToolResult:
        """What it showed while it ran may be only a description of the call, so its raw output comes before that."""
        output = last.raw_output
        if last.content or (self.progress and not isinstance(output, str)):
            content = [block for one in self.progress if (block := _result_block(one))]
        else:
            content = (
                [] if output is None else [Text(well_formed(output) if isinstance(output, str) else _json(output))]
            )
        return ToolResult(self.id, content, is_error=last.status == "failed" or UNSET)


def id_from(theirs: str) -> str:
    is_valid = 0 < len(theirs) <= _ID_LENGTH and theirs == well_formed(theirs)
    return theirs if is_valid else hashlib.sha256(ascii(theirs).encode()).hexdigest()


def content_block(content: Any) -> Block:
    match content:
        case schema.ImageContentBlock():
            return Image(well_formed(f"data:{content.mime_type};base64,{content.data}"))
        case schema.AudioContentBlock():
            return _file(content.mime_type, content.data)
        case schema.ResourceContentBlock():
            return Text(well_formed(f"[{content.name}]({content.uri})"))
        case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
            return _file(resource.mime_type or "application/octet-stream", resource.blob)
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
            return Text(well_formed(f"{resource.uri}\n{resource.text}"))
    return Text(well_formed(content.text))


def plan_block(entries: list[schema.PlanEntry]) -> Text:
    """A list in Markdown, so that it reads well in the page, in exports and in search."""
    steps = [{"content": well_formed(one.content), "status": one.status, "priority": one.priority} for one in entries]
    lines = (f"- {_PLAN_MARKS[step['status']]} {step['content']}" for step in steps)
    return Text("\n".join(["Plan:", *lines]), meta={"plan": steps})


def usage_from(figures: object) -> Object | None:
    """Agents differ on whether the input includes cached tokens, and the output reasoning. Their total tells."""
    if not isinstance(figures, dict):
        return None
    names = "inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens", "thoughtTokens", "totalTokens"
    input, output, read, written, thought, total = (token_count(figures.get(name)) for name in names)
    if total > input + output:
        input += read + written
        output = max(output, total - input)
    return token_usage(input, output, cache_read=read, cache_write=written, reasoning=thought)


def _result_block(content: Any) -> Block | None:
    if isinstance(content, schema.FileEditToolCallContent):
        texts = {"path": content.path, "oldText": content.old_text or "", "newText": content.new_text}
        return Data({"type": "diff"} | {name: well_formed(text) for name, text in texts.items()})
    return content_block(content.content) if isinstance(content, schema.ContentToolCallContent) else None


def _file(media_type: str, base64: str) -> File:
    return File(well_formed(f"data:{media_type};base64,{base64}"), well_formed(media_type))


def _json(value: object) -> str:
    return well_formed(json.dumps(value, ensure_ascii=False))
