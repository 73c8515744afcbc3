"""Turns one entry of a pi session into messages."""

import re
from typing import Any

import msgspec

from gateway.formats.attached import attached
from gateway.formats.json_lines import Json, mapping, time_of
from gateway.formats.messages import said, text_blocks, tool_call, tool_result
from persistence.schema.usage import reply_meta, token_count, token_usage

_SKILL = re.compile(r'(<skill name="([^"]+)" location="[^"]+">\n.*?\n</skill>)(?:\n\n(.+))?', re.DOTALL)
_FILES = re.compile(r'(?:<file name="[^"\n]*">.*?</file>\n)+', re.DOTALL)
# These kinds of entry hold the fields of a message themselves.
_OWN_ROLES = {"compaction": "compactionSummary", "branch_summary": "branchSummary", "custom_message": "custom"}
MESSAGE_KINDS = {"message", *_OWN_ROLES}


class _Body(msgspec.Struct, rename="camel"):
    role: str
    content: str | list[Any] | None = None
    model: str | None = None
    response_model: str | None = None
    usage: Any = None
    stop_reason: str | None = None
    tool_call_id: str = ""
    is_error: bool | None = None
    summary: str = ""
    command: str = ""
    output: str = ""
    exclude_from_context: bool | None = None


def messages_of(id: str, entry: Json) -> list[Json]:
    """Raises `msgspec.ValidationError` if the entry is a bad one."""
    role = _OWN_ROLES.get(entry["type"])
    body = msgspec.convert(entry | {"role": role} if role else entry.get("message"), _Body)
    content, time = _blocks(body.content), time_of(entry)
    match body.role:
        case "system":
            return []
        case "user":
            return _prompt(id, content, time) if content else []
        case "assistant":
            message = said(id, "assistant", content, time)
            if body.stop_reason == "aborted":
                message["interrupted"] = True
        case "toolResult":
            result = tool_result(body.tool_call_id or id, content, failed=bool(body.is_error))
            message = said(id, "tool", [result], time)
        case "bashExecution":
            typed = ("!!" if body.exclude_from_context else "!") + body.command
            message = said(id, "user", text_blocks(typed) + text_blocks(body.output), time, "command")
        case "compactionSummary":
            message = said(id, "user", text_blocks(body.summary), time, "compaction")
        case _:  # Extensions add roles of their own.
            message = said(id, "user", content + text_blocks(body.summary), time, "context")
    if meta := reply_meta(body.response_model or body.model, _usage(mapping(body.usage))):
        message["meta"] = meta
    return [message] if message["content"] or "usage" in meta else []


def _prompt(id: str, content: list[Json], time: int | None) -> list[Json]:
    """pi writes a skill's instructions, or the files named on its command line, in front of what was typed."""
    text = content[0].get("text", "")
    if skill := _SKILL.fullmatch(text):
        added, typed, source = skill[1], f"/skill:{skill[2]} {skill[3] or ''}".rstrip(), None if skill[3] else "command"
    elif (files := _FILES.match(text)) and text[files.end() :].strip():
        added, typed, source = files[0], text[files.end() :], None
    else:
        return [said(id, "user", content, time)]
    return [
        said(id, "user", text_blocks(typed) + content[1:], time, source),
        said(f"{id}~context", "user", text_blocks(added), time, "context"),
    ]


def _blocks(content: str | list[Any] | None) -> list[Json]:
    blocks: list[Json] = []
    for part in content if isinstance(content, list) else [content or ""]:
        match part:
            case str(text) | {"type": "text", "text": str(text)}:
                blocks += text_blocks(text)
            case {"type": "thinking", "thinking": str(text)}:
                blocks += text_blocks(text, "reasoning")
            case {"type": "toolCall", "id": str(id), "name": str(name)} if id and name:
                blocks.append(tool_call(id, name, part.get("arguments", {})))
            case _:
                blocks.append(attached(part) or {"type": "data", "value": part})
    return blocks


def _usage(figures: Json) -> Json | None:
    """pi leaves cached tokens out of its count of the input, and includes reasoning in the output."""
    read, written = figures.get("cacheRead"), figures.get("cacheWrite")
    all_input = token_count(figures.get("input"), read, written)
    return token_usage(
        all_input, figures.get("output"), cache_read=read, cache_write=written, reasoning=figures.get("reasoning")
    )
