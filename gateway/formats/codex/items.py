"""Turns the items of a Codex transcript into messages. The reader adds their ids and times."""

import re
from typing import Any

import msgspec

from gateway.formats.attached import attached
from gateway.formats.json_lines import Json, mapping, string
from persistence.schema.shapes import ID_LENGTH

# Codex writes these under the user's role, though no person typed them. Only their markers tell them from prompts.
_INJECTED = re.compile(
    r"""<(environment_context|user_instructions|skill|user_shell_command|turn_aborted|subagent_notification
        |hook_prompt|user_action|goal_context|codex_internal_context|recommended_plugins|external_\w+
        |agent_message_board_notification)[\s>].*</\1>
        |\#\ AGENTS\.md\ instructions.*</INSTRUCTIONS>
        |Warning:\ (The\ maximum\ number\ of\ unified\ exec|apply_patch\ was\ requested
        |Your\ account\ was\ flagged).*""",
    re.VERBOSE | re.DOTALL | re.IGNORECASE,
)
_SOURCE_KINDS = {"user_shell_command": "command", "subagent_notification": "agent"}
_IMAGE_TAG = re.compile(r"</?image\b[^<>]*>")
# An editor or the desktop app puts the open files before what the person typed.
_EDITOR_CONTEXT = re.compile(r"\s*# .*\n## My request(?: for Codex)?:\s*(?=\S)", re.DOTALL)
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "tool_search_call", "tool_call")
_HOSTED_CALLS = ("web_search_call", "image_generation_call")  # The provider runs these; no output item follows.
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "tool_search_output", "tool_result")
_NO_TEXT = (
    "compaction", "compaction_summary", "compaction_trigger", "context_compaction", "additional_tools",
    "configuration_update", "ghost_snapshot", "token_count", "other",
)  # fmt: skip


class Said(msgspec.Struct, gc=False):
    """A message, and where it was read."""

    message: Json
    row_id: str  # Its id, if the one that it has is taken.
    line: int
    ordinal: int
    inherited: bool


def convert_item(item: Json, spare_call_id: str) -> list[Json] | None:
    """Returns None for an unknown kind. A call or an output with no id of its own gets `spare_call_id`."""
    kind = item.get("type", "message" if "role" in item else None)
    if kind == "message":
        return _message(item)
    call_id = usable_id(item.get("call_id")) or spare_call_id
    if kind == "agent_message":
        return _agent_message(item)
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
    return value if isinstance(value, str) and 0 < len(value) <= ID_LENGTH else None


def is_prompt(message: Json) -> bool:
    return message["role"] == "user" and "source" not in message


def starts_turn(message: Json) -> bool:
    return is_prompt(message) or "author" in message.get("source", ())


def text_of(message: Json) -> str:
    return "".join([block.get("text", "") for block in message["content"]])


def split_context(prompt: Json, context_id: str) -> Json | None:
    """Take the text that was put before a person's words out of their prompt, and return it as a message."""
    content, context = list(prompt["content"]), []
    while len(content) > 1 and _INJECTED.fullmatch(content[0].get("text", "").strip()):
        context.append(content.pop(0))
    for at, block in enumerate(content):
        if found := _EDITOR_CONTEXT.match(block.get("text", "")):
            context.append({"type": "text", "text": found[0]})
            content[at] = {"type": "text", "text": block["text"][found.end() :]}
            break
    if not context:
        return None
    prompt["content"] = content
    return prompt | {"id": context_id, "content": context, "source": {"kind": "context"}}


def blocks(content: object) -> list[Json]:
    if isinstance(content, list):
        return blocks(content[0]) if len(content) == 1 else [block for part in content for block in blocks(part)]
    text = content.get("text") if isinstance(content, dict) else content
    if isinstance(text, str):
        return [{"type": "text", "text": text}] if text else []
    match content:
        case None | {"type": "encrypted_content"} | {"type": "input_image", "image_url": None}:
            return []
        case {"image_url": str(url)}:
            return [{"type": "image", "url": url}]
    return [attached(content) or {"type": "data", "value": content}]


def _message(item: Json) -> list[Json]:
    content = blocks(item.get("content"))
    role = msgspec.convert(item.get("role"), str)
    if not content:
        return []
    message: Json = {"role": role if role in ("user", "assistant") else "system", "content": content}
    if role == "user":
        if source_kind := _injected_as(item, content):
            message["source"] = {"kind": source_kind}
        elif any(block["type"] == "image" for block in content):  # Codex wraps each image in tags for the model.
            message["content"] = [block for block in content if not _IMAGE_TAG.fullmatch(block.get("text", ""))]
    return [message]


def _injected_as(item: Json, content: list[Json]) -> str | None:
    marks = [_INJECTED.fullmatch(block.get("text", "").strip()) for block in content]
    if marks[0] and all(marks):
        return _SOURCE_KINDS.get(marks[0][1], "context")
    # Newer releases say what each part is.
    match mapping(item.get("internal_chat_message_metadata_passthrough")).get("content_item_kinds"):
        case [_, *_] as kinds if not any(str(kind).startswith(("user.", "unknown")) for kind in kinds):
            return "context"
    return None


def _agent_message(item: Json) -> list[Json]:
    if not (content := blocks(item.get("content"))):
        return []
    message: Json = {"role": "user", "content": content}
    author = string(item.get("author"))
    # Agents are named by paths, such as /root/helper. A task from an agent above is a subagent's prompt.
    is_task = item.get("trigger_turn") is True or text_of(message).startswith("Message Type: NEW_TASK")
    if not (is_task and str(item.get("recipient")).startswith(f"{author}/")):
        message["source"] = {"kind": "agent", "author": author}
    return [message]


def _call(item: Json, call_id: str) -> Json:
    name = string(item.get("name")) or string(mapping(item.get("function")).get("name"))
    name = name or item["type"].removesuffix("_call")
    arguments = _first_of(item, ("arguments", "input", "action", "revised_prompt"), {})
    if not isinstance(arguments, str):
        arguments = msgspec.json.encode(arguments).decode()
    block: Json = {"type": "tool-call", "id": call_id, "name": name, "arguments": arguments}
    if namespace := item.get("namespace"):
        block["meta"] = {"namespace": namespace}
    return {"role": "assistant", "content": [block]}


def _output(item: Json, call_id: str) -> Json:
    output = _first_of(item, ("output", "tools", "result"), None)
    match output:
        case {"content": str() | list() as content}:
            return _result(call_id, blocks(content), failed=output.get("success") is False)
        case {"stdout": str(text)}:
            return _result(call_id, blocks([text, output.get("stderr")]), failed=bool(output.get("exitCode")))
    return _result(call_id, blocks(output), failed=False)


def _first_of(item: Json, keys: tuple[str, ...], default: object) -> Any:
    for key in keys:
        if (value := item.get(key)) is not None:
            return value
    return default


def _result(call_id: str, content: list[Json], *, failed: bool) -> Json:
    block: Json = {"type": "tool-result", "callId": call_id, "content": content}
    return {"role": "tool", "content": [block | {"isError": True} if failed else block]}
