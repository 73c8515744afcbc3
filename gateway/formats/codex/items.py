"""Turns the items of a Codex transcript into messages. The reader adds their ids and times."""

import re
from typing import Any

import msgspec

from gateway.formats.attached import attached
from gateway.formats.json_lines import Json

_ID_LENGTH = 200
# Codex writes these under the user's role, though no person typed them. Only their markers tell them from prompts.
_INJECTED = re.compile(
    r"""<(environment_context|user_instructions|skill|user_shell_command|turn_aborted|subagent_notification
        |hook_prompt|user_action|goal_context|codex_internal_context|recommended_plugins)[\s>].*</\1>
        |\#\ AGENTS\.md\ instructions.*</INSTRUCTIONS>""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call", "tool_call")
_HOSTED_CALLS = ("web_search_call", "image_generation_call")  # The provider runs these; no output item follows.
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output", "tool_result")
_NO_TEXT = ("compaction", "compaction_summary", "context_compaction", "ghost_snapshot", "token_count", "other")


def convert_item(item: Json, spare_call_id: str) -> list[Json] | None:
    """Returns None for an unknown kind. A call or an output with no id of its own gets `spare_call_id`."""
    kind = item.get("type", "message" if "role" in item else None)
    call_id = usable_id(item.get("call_id")) or spare_call_id
    if kind == "message":
        return _message(item)
    if kind == "agent_message":
        source = {"kind": "agent", "author": item.get("author")}
        content = blocks(item.get("content"))
        return [{"role": "user", "content": content, "source": source}] if content else []
    if kind == "reasoning":
        parts = [*blocks(item.get("summary")), *blocks(item.get("content"))]
        content = [part | {"type": "reasoning"} for part in parts if part["type"] == "text"]
        return [{"role": "assistant", "content": content}] if content else []
    if kind in _CALLS:
        return [_call(item, call_id)]
    if kind in _HOSTED_CALLS:
        image = item.get("result")
        content = [{"type": "image", "url": f"data:image/png;base64,{image}"}] if image else []
        return [_call(item, call_id), _result(call_id, content, failed=item.get("status") == "failed")]
    if kind in _OUTPUTS:
        return [_output(item, call_id)]
    return [] if kind in _NO_TEXT else None


def usable_id(value: object) -> str | None:
    return value if isinstance(value, str) and 0 < len(value) <= _ID_LENGTH else None


def is_prompt(message: Json) -> bool:
    return message["role"] == "user" and "source" not in message


def text_of(message: Json) -> str:
    return "".join(block.get("text", "") for block in message["content"])


def blocks(content: object) -> list[Json]:
    match content:
        case None | "" | {"text": ""} | {"type": "encrypted_content"} | {"type": "input_image", "image_url": None}:
            return []
        case list():
            return [block for part in content for block in blocks(part)]
        case str(text) | {"text": str(text)}:
            return [{"type": "text", "text": text}]
        case {"image_url": str(url)}:
            return [{"type": "image", "url": url}]
    return [attached(content) or {"type": "data", "value": content}]


def _message(item: Json) -> list[Json]:
    content = blocks(item.get("content"))
    role = msgspec.convert(item.get("role"), str)
    if not content:
        return []
    message: Json = {"role": role if role in ("user", "assistant") else "system", "content": content}
    if role == "user" and all(_INJECTED.fullmatch(block.get("text", "").strip()) for block in content):
        message["source"] = {"kind": "context"}
    return [message]


def _call(item: Json, call_id: str) -> Json:
    match item:
        case {"name": str(name)} | {"function": {"name": str(name)}}:
            pass
        case _:
            name = item["type"].removesuffix("_call")
    given = (item.get(key) for key in ("arguments", "input", "action", "revised_prompt"))
    arguments: object = next((value for value in given if value is not None), {})
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    block: Json = {"type": "tool-call", "id": call_id, "name": name, "arguments": arguments}
    if namespace := item.get("namespace"):
        block["meta"] = {"namespace": namespace}
    return {"role": "assistant", "content": [block]}


def _output(item: Json, call_id: str) -> Json:
    output: Any = next((item[key] for key in ("output", "tools", "result") if key in item), None)
    match output:
        case {"content": str() | list() as content}:
            return _result(call_id, blocks(content), failed=output.get("success") is False)
        case {"stdout": str(text)}:
            return _result(call_id, blocks([text, output.get("stderr")]), failed=bool(output.get("exitCode")))
    return _result(call_id, blocks(output), failed=False)


def _result(call_id: str, content: list[Json], *, failed: bool) -> Json:
    block: Json = {"type": "tool-result", "callId": call_id, "content": content}
    return {"role": "tool", "content": [block | {"isError": True} if failed else block]}
