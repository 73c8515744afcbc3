"""The readable copy of a Claude transcript entry. The SDK never loads it, so it is free to leave things out."""

import json
import re
from datetime import datetime
from typing import Any

__all__: list[str] = []

Json = dict[str, Any]

# What Claude Code writes under the user's role, by the kind of source that it gets in the gateway.
_INJECTED = re.compile(
    r"(?P<interruption>\[Request interrupted by user)"
    r"|\s*<(?P<command>command-name|command-message|local-command-\w+|bash-input|bash-stdout|bash-stderr)>"
    r"|\s*<(?P<context>(?:session-start-hook|tick|goal|task-notification)>"
    r"|(?P<tag>system-reminder|ide_opened_file|ide_selection)>(?:(?!</(?P=tag)>).)*</(?P=tag)>\s*\Z)",
    re.DOTALL,
)


def clean(text: str) -> str:
    """The gateway refuses lone surrogates, which a JavaScript program makes when it cuts text short."""
    return text.encode(errors="replace").decode()


def written_at(entry: Json) -> int | None:
    try:
        return max(0, round(datetime.fromisoformat(entry["timestamp"].replace("Z", "+00:00")).timestamp() * 1000))
    except (AttributeError, KeyError, OSError, OverflowError, ValueError):
        return None


def messages_of(entry: Json, message_id: str, *, subagent: bool) -> list[Json]:
    match entry:
        case {"type": "user" | "assistant" as role, "message": {"content": content}}:
            origin = entry
        case {"type": "attachment", "attachment": {"type": "queued_command", "prompt": content}}:
            role, origin = "user", entry["attachment"]  # Typed while the model worked; no user line repeats it.
        case _:
            return []
    blocks = _blocks(content)
    results = [block for block in blocks if block["type"] == "tool-result"]
    said = [block for block in blocks if block["type"] != "tool-result"]
    messages: list[Json] = []
    if results:
        messages.append({"id": f"{message_id}:results" if said else message_id, "role": "tool", "content": results})
    if said:
        messages.append({"id": message_id, "role": role, "content": said})
        if entry.get("isSidechain") and not subagent:
            messages[-1]["source"] = {"kind": "subagent"}
        elif role == "user" and (kind := _injected(origin, said)):
            messages[-1]["source"] = {"kind": kind}
        if entry.get("isAbortedMidStream"):
            messages[-1]["interrupted"] = True
    time = written_at(entry)
    return messages if time is None else [message | {"time": time} for message in messages]


def _injected(origin: Json, blocks: list[Json]) -> str | None:
    if origin.get("isCompactSummary"):
        return "compaction"
    sender = origin["origin"].get("kind") if isinstance(origin.get("origin"), dict) else None
    typed = sender in (None, "human", "user", "cli") and origin.get("commandMode", "prompt") == "prompt"
    if origin.get("isMeta") or not typed:
        return "context"
    found = [_INJECTED.match(block.get("text", "")) for block in blocks]
    return found[0].lastgroup if found[0] and all(found) else None


def _blocks(content: object, *, nested: bool = False) -> list[Json]:
    parts = content if isinstance(content, list) else [content]
    return [_block(part, nested) for part in parts if part]


def _block(part: object, nested: bool) -> Json:
    match part:
        case {"type": "text", "text": str(text)} | str(text):
            return {"type": "text", "text": clean(text)}
        case {"type": "thinking", "thinking": str(text)}:
            return {"type": "reasoning", "text": clean(text)}
        case {"type": "tool_use" | "server_tool_use", "id": str(call), "name": str(name), "input": given} if not nested:
            return {"type": "tool-call", "id": _name(call), "name": _name(name), "arguments": _json(given)}
        case {"tool_use_id": str(call), **fields} if not nested:
            inner = _blocks(fields.get("content"), nested=True)
            failed = {"isError": True} if fields.get("is_error") else {}
            return {"type": "tool-result", "callId": _name(call), "content": inner, **failed}
        case {"type": "image", "source": {"type": "base64", "media_type": str(kind), "data": str(data)}}:
            return {"type": "image", "url": clean(f"data:{kind};base64,{data}")}
        case {"type": "image", "source": {"type": "url", "url": str(url)}} if url:
            return {"type": "image", "url": clean(url)}
    # As text, because the gateway limits the depth and the integers of JSON values.
    return {"type": "data", "value": _json(part)}


def _name(text: str) -> str:
    return clean(text)[:200] or "unnamed"


def _json(value: object) -> str:
    return clean(json.dumps(value, ensure_ascii=False))
