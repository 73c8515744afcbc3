"""One message as it is sent to a model, in the style of OpenAI's Chat Completions or of Anthropic's Messages API.

Plain text looks the same in both, so a conversation may show its style only late. Every message may be in either.
"""

from collections.abc import Callable, Iterator
from typing import Any

import msgspec

from gateway.formats import anthropic
from gateway.formats.attached import attached
from gateway.formats.json_lines import Json, mapping, string
from gateway.formats.messages import fitted, tool_call
from persistence.schema.usage import chat_completions_usage, reply_meta

ROLES = {"developer": "system", "function": "tool"} | {role: role for role in ("system", "user", "assistant", "tool")}


class _Function(msgspec.Struct):
    name: str = ""
    arguments: Any = ""
    input: str | None = None  # A custom tool has this instead.


class _Call(_Function):
    """Some programs put the function's name and arguments in the call itself."""

    id: str | None = None
    function: _Function | None = None
    custom: _Function | None = None


class _Row(msgspec.Struct):
    role: str
    id: Any = None
    content: str | list[Json | str] | Json | None = None
    reasoning_content: str | None = None
    refusal: str | None = None
    tool_calls: list[_Call] | None = None
    tool_call_id: str | None = None
    function_call: _Function | None = None


def message_of(value: Json, fallback_id: str, unnamed_calls: list[str]) -> Json:
    """Fields that neither API has go into `meta`. Raises `msgspec.ValidationError` for a bad message.

    `unnamed_calls` carries the calls that had no id from one message to the next, as their results follow in order.
    """
    row = msgspec.convert(value, _Row)
    if not (role := ROLES.get(row.role)):
        raise msgspec.ValidationError(f"the role {row.role!r} is unknown")
    parts = row.content if isinstance(row.content, list) else [row.content]
    blocks = [block_of(part) for part in (*parts, row.refusal) if part]
    if role == "tool" and not any(block["type"] == "tool-result" for block in blocks):
        blocks = [{"type": "tool-result", "callId": row.tool_call_id, "content": blocks}]
    if row.reasoning_content:
        blocks.insert(0, {"type": "reasoning", "text": row.reasoning_content})
    blocks += map(_call, [*(row.tool_calls or []), *([_Call(function=row.function_call)] if row.function_call else [])])
    name_calls(blocks, fallback_id, unnamed_calls)
    message: Json = {"id": fitted(string(row.id) or fallback_id), "role": role, "content": blocks}
    meta = {key: item for key, item in value.items() if key not in _Row.__struct_fields__ and item is not None}
    if "usage" in meta:
        meta |= reply_meta(None, _usage(mapping(meta.pop("usage"))))
    return message | {"meta": meta} if meta else message


def by_speaker(message: Json, is_injected: Callable[[str], bool]) -> Iterator[Json]:
    """Anthropic's format has the user say everything but replies: tools' results, the prompt, and what a program adds.

    Each of those becomes a message, and the first keeps the id.
    """
    if message["role"] != "user" or not message["content"]:
        yield message
        return
    speakers: dict[str, list[Json]] = {"tool": [], "prompt": [], "context": []}
    for block in message["content"]:
        injected = block["type"] == "text" and is_injected(block["text"])
        speakers["tool" if block["type"] == "tool-result" else "context" if injected else "prompt"].append(block)
    marks: dict[str, Json] = {"tool": {"role": "tool"}, "prompt": {}, "context": {"source": {"kind": "context"}}}
    for at, speaker in enumerate(filter(speakers.get, speakers)):
        own_id = fitted(f"{message['id']}~{speaker}") if at else message["id"]
        yield message | marks[speaker] | {"id": own_id, "content": speakers[speaker]}


def block_of(part: object) -> Json:
    match part:
        case {"type": "input_text" | "output_text", "text": str(text)} | {"refusal": str(text)}:
            return {"type": "text", "text": text}
        case {"image_url": {"url": str(url)} | str(url)}:
            return {"type": "image", "url": url}
    return attached(part) or anthropic.blocks([part])[0]


def _call(call: _Call) -> Json:
    function = call.function or call.custom or call
    if not function.name:
        raise msgspec.ValidationError("a tool call names no `function`")
    given = function.arguments if function.input is None else function.input
    return tool_call(call.id or "", function.name, given)


def name_calls(blocks: list[Json], fallback_id: str, unnamed_calls: list[str]) -> None:
    results = [block for block in blocks if block["type"] == "tool-result"]
    for result in results:
        result["callId"] = fitted(result["callId"] or (unnamed_calls.pop(0) if unnamed_calls else fallback_id))
    if not results:
        unnamed_calls.clear()
    for index, call in enumerate(block for block in blocks if block["type"] == "tool-call"):
        if not call["id"]:
            call["id"] = f"{fallback_id}-{index}"
            unnamed_calls.append(call["id"])
        call["id"] = fitted(call["id"])


def _usage(figures: Json) -> Json | None:
    return chat_completions_usage(figures) if "prompt_tokens" in figures else anthropic.usage_of(figures)
