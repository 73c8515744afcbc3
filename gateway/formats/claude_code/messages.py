"""Turns the parts of one Claude Code line into the gateway's blocks and sources.

The client's Claude Agent SDK adapter does the same. `tests/formats/test_claude_code_agreement.py` holds the two equal.
"""

import re

import msgspec

from gateway.formats.attached import file_block
from gateway.formats.json_lines import Json

# Claude Code writes these under the user's role, though no person typed them. The key becomes the message's source.
_INJECTED = {
    "interruption": re.compile(r"\[Request interrupted by user[^\]]*\]"),
    "command": re.compile(r"\s*<(command-(name|message)|local-command-\w+|bash-(input|stdout|stderr))>"),
    "context": re.compile(
        r"\s*<(session-start-hook|tick|goal|task-notification)>"
        r"|\s*<(system-reminder|ide_opened_file|ide_selection)>(?:(?!</\2>).)*+</\2>\s*\Z",
        re.DOTALL,
    ),
}


def string(value: object) -> str | None:
    return value if isinstance(value, str) and value else None


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def injected_kind(row: Json, content: list[Json]) -> str | None:
    """The kind of source that a `user` line gets, or None if it is a person's prompt."""
    if row.get("isCompactSummary"):
        return "compaction"
    if row.get("isMeta") or mapping(row.get("origin")).get("kind") not in (None, "human", "user", "cli"):
        return "context"
    kinds = [
        next((kind for kind, pattern in _INJECTED.items() if pattern.match(block.get("text", ""))), None)
        for block in content
    ]
    return kinds[0] if kinds and all(kinds) else None


def blocks(content: object) -> list[Json]:
    """A call or result that names no id gets an empty one, for the reader to fill."""
    if content is None or content == "":
        return []
    return [_block(block) for block in (content if isinstance(content, list) else [content])]


def _block(block: object) -> Json:
    match block:
        case str(text) | {"type": "text", "text": str(text)}:
            return {"type": "text", "text": text}
        case {"type": "thinking", "thinking": str(text), **rest}:
            return {"type": "reasoning", "text": text} | ({"meta": rest} if rest else {})
        case {"type": "tool_use", "name": str(name), **rest} if name:
            arguments = msgspec.json.encode(rest.get("input", {})).decode()
            return {"type": "tool-call", "id": string(rest.get("id")) or "", "name": name, "arguments": arguments}
        case {"type": "tool_result", **rest}:
            call_id = string(rest.get("tool_use_id")) or ""
            result = {"type": "tool-result", "callId": call_id, "content": blocks(rest.get("content"))}
            return result | ({"isError": True} if rest.get("is_error") else {})
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}}:
            return {"type": "image", "url": f"data:{media_type};base64,{data}"}
        case {"type": "image", "source": {"url": str(url)}}:
            return {"type": "image", "url": url}
        case {"type": "document", "source": {"type": "base64", "media_type": str(kind), "data": str(data)}, **rest}:
            return file_block(kind, data, rest.get("title"))
    return {"type": "data", "value": block}
