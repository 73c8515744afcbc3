"""LangChain's standard content blocks as the gateway's blocks, and back. No I/O."""

import json
from contextlib import suppress
from typing import Any

from ._layout import ID_LENGTH, Json

_ATTACHMENTS = "image", "audio", "video", "file"


def to_block(part: Any) -> Json | None:
    """None for a part that has nothing to show, such as reasoning that the provider has encrypted."""
    match part:
        case {"type": "text" | "text-plain", "text": str(text)}:
            return {"type": "text", "text": text} if text else None
        case {"type": "reasoning"}:
            return {"type": "reasoning", "text": str(part["reasoning"])} if part.get("reasoning") else None
        case {"type": "tool_call" | "invalid_tool_call"}:
            given = part.get("args")
            arguments = given if isinstance(given, str) else _as_text(given)
            name = str(part.get("name") or "")
            return {"type": "tool-call", "id": call_id(part.get("id")), "name": name, "arguments": arguments}
        case {"type": kind} if kind in _ATTACHMENTS and (part.get("url") or part.get("base64")):
            return _attachment(part)
    return {"type": "data", "value": _as_text(part)}


def to_part(block: Json) -> Json:
    if block["type"] == "text":
        return {"type": "text", "text": block["text"]}
    if block["type"] not in ("image", "file"):
        return {"type": "text", "text": json.dumps(block.get("value", block), ensure_ascii=False)}
    header, found, encoded = block["url"].partition(";base64,")
    if found and header.startswith("data:"):
        return {"type": block["type"], "base64": encoded, "mime_type": header.removeprefix("data:")}
    return {"type": block["type"], "url": block["url"]}


def to_tool_call(block: Json) -> Json:
    call = {"name": block["name"], "args": block["arguments"], "id": block["id"]}
    with suppress(ValueError, RecursionError):
        if isinstance(arguments := json.loads(block["arguments"] or "{}"), dict):
            return call | {"args": arguments, "type": "tool_call"}
    return call | {"error": None, "type": "invalid_tool_call"}


def call_id(given: object) -> str:
    return str(given or "unknown")[:ID_LENGTH]


def _attachment(part: Json) -> Json:
    media_type = str(part.get("mime_type") or "application/octet-stream")
    url = str(part.get("url") or f"data:{media_type};base64,{part['base64']}")
    if part["type"] == "image":
        return {"type": "image", "url": url}
    name = part.get("filename") or part.get("extras", {}).get("filename")
    return {"type": "file", "url": url, "mediaType": media_type} | ({"name": str(name)} if name else {})


def _as_text(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, skipkeys=True, default=str)
