"""The readable copy of a Claude transcript entry. The SDK never loads it, so it is free to leave things out.

The gateway's Claude Code importer converts the same entries, and this package cannot import it. The table in
`tests/formats/test_claude_code_agreement.py` holds the two equal, so change all three together.
"""

import json
import math
import re
from datetime import UTC, datetime
from typing import Any

__all__: list[str] = []

Json = dict[str, Any]

# What Claude Code writes under the user's role, by the kind of source that it gets in the gateway.
_INJECTED = re.compile(
    r"(?P<interruption>\[Request interrupted by user[^\]]*\])"
    r"|\s*<(?P<command>command-name|command-message|local-command-\w+|bash-input|bash-stdout|bash-stderr)>"
    r"|\s*<(?P<context>(?:session-start-hook|tick|goal|task-notification)>"
    r"|(?P<tag>system-reminder|ide_opened_file|ide_selection)>(?:(?!</(?P=tag)>).)*</(?P=tag)>\s*\Z)",
    re.DOTALL,
)
_MAX_DEPTH = 90  # The gateway allows a request 100 levels of nesting, and a block begins at the eighth.


def clean(text: str) -> str:
    """The gateway refuses lone surrogates, which a JavaScript program makes when it cuts text short."""
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def written_at(entry: Json) -> int | None:
    """The entry's time in milliseconds. A time with no zone is UTC, so that every machine reads it alike."""
    try:
        moment = datetime.fromisoformat(entry["timestamp"])
    except (KeyError, TypeError, ValueError):
        return None
    return max(0, round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * 1000))


def messages_of(entry: Json, message_id: str, *, subagent: bool) -> list[Json]:
    entry = json.loads(_json(entry))  # This cleans every string in it.
    match entry:
        case {"type": "user" | "assistant" as role, "message": {"content": content} | (str() | list() as content)}:
            origin = entry
        case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": content}}:
            role, origin = "user", entry["attachment"]  # Typed while the model worked; no user line repeats it.
        case _:
            return []
    blocks = _blocks(content, _MAX_DEPTH)
    messages: list[Json] = []
    if entry["type"] == "user" and (results := [block for block in blocks if block["type"] == "tool-result"]):
        messages.append({"id": message_id, "role": "tool", "content": results})
        blocks = [block for block in blocks if block["type"] != "tool-result"]
        message_id += "-text"
    if blocks:
        message = {"id": message_id, "role": role, "content": blocks}
        if entry.get("isSidechain") and not subagent:
            message["source"] = {"kind": "subagent"}
        elif role == "user" and (kind := _injected(origin, blocks)):
            message["source"] = {"kind": kind}
        messages.append(message | _reply_fields(entry) if role == "assistant" else message)
    time = written_at(entry)
    return messages if time is None else [message | {"time": time} for message in messages]


def _reply_fields(entry: Json) -> Json:
    body = entry["message"] if isinstance(entry["message"], dict) else {}
    given = {"messageId": body.get("id"), "model": body.get("model")}
    meta = {key: value for key, value in given.items() if value and isinstance(value, str)}
    return ({"meta": meta} if meta else {}) | ({"interrupted": True} if entry.get("isAbortedMidStream") else {})


def _injected(origin: Json, blocks: list[Json]) -> str | None:
    if origin["type"] == "queued_command" and origin.get("commandMode", "prompt") != "prompt":
        return "context"
    if origin.get("isCompactSummary"):
        return "compaction"
    sender = origin["origin"].get("kind") if isinstance(origin.get("origin"), dict) else None
    if origin.get("isMeta") or sender not in (None, "human", "user", "cli"):
        return "context"
    found = [_INJECTED.match(block.get("text", "")) for block in blocks]
    return found[0].lastgroup if found[0] and all(found) else None


def _blocks(content: object, depth_left: int) -> list[Json]:
    if content is None or content == "":
        return []
    return [_block(part, depth_left) for part in (content if isinstance(content, list) else [content])]


def _block(part: object, depth_left: int) -> Json:
    match part:
        case {"type": "text", "text": str(text)} | str(text):
            return {"type": "text", "text": text}
        case {"type": "thinking", "thinking": str(text), **rest}:
            meta = {"meta": rest} if rest and _storable(rest, depth_left) else {}
            return {"type": "reasoning", "text": text, **meta}
        case {"type": "tool_use", "name": str(name), **rest} if name:
            arguments = _json(rest.get("input", {}))
            return {"type": "tool-call", "id": _call_id(rest.get("id")), "name": name, "arguments": arguments}
        case {"type": "tool_result", **rest} if depth_left >= 2:
            inner = _blocks(rest.get("content"), depth_left - 2)
            failed = {"isError": True} if rest.get("is_error") else {}
            return {"type": "tool-result", "callId": _call_id(rest.get("tool_use_id")), "content": inner, **failed}
        case {"type": "image", "source": {"media_type": str(kind), "data": str(data)}}:
            return {"type": "image", "url": f"data:{kind};base64,{data}"}
        case {"type": "image", "source": {"url": str(url)}}:
            return {"type": "image", "url": url}
        case {"type": "document", "source": {"type": "base64", "media_type": str(kind), "data": str(data)}, **rest}:
            named = {"name": rest["title"]} if rest.get("title") and isinstance(rest["title"], str) else {}
            return {"type": "file", "url": f"data:{kind};base64,{data}", "mediaType": kind, **named}
    # A value that the gateway would refuse is kept as JSON text, because a refusal would lose the whole batch.
    return {"type": "data", "value": part if _storable(part, depth_left) else _json(part)}


def _storable(value: object, depth_left: int) -> bool:
    """Whether a value is within the gateway's limits on nesting and on numbers."""
    if isinstance(value, dict | list):
        inner = value.values() if isinstance(value, dict) else value
        return depth_left > 0 and all(_storable(each, depth_left - 1) for each in inner)
    if isinstance(value, float):
        return math.isfinite(value)
    return not isinstance(value, int) or -(2**63) <= value < 2**64


def _call_id(value: object) -> str:
    return value[:200] if isinstance(value, str) and value else "unnamed"


def _json(value: object) -> str:
    return clean(json.dumps(value, ensure_ascii=False, separators=(",", ":")))
