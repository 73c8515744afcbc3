"""Converts between the Agents SDK's items and the gateway's messages.

One item is one message. What a person would read moves into blocks, and the rest stays in `meta` as JSON text, with
the path that each block field came from. Reading puts the fields back, so an edit to a block reaches the item.
"""

import json
import math
import mimetypes
import re
from collections.abc import Iterator
from itertools import groupby
from typing import Any

__all__: list[str] = []

Json = dict[str, Any]
Path = tuple[str | int, ...]

_META = "openaiAgents"
_ROLES = {"user": "user", "assistant": "assistant", "system": "system", "developer": "system"}
_FIELDS = {
    "text": ("text",),
    "reasoning": ("text",),
    "image": ("url",),
    "file": ("url",),
    "data": ("value",),
    "tool-call": ("id", "name", "arguments"),
    "tool-result": ("callId",),
}
_SURROGATE = re.compile("[\ud800-\udfff]")
_MEDIA_TYPE = re.compile(r"[\w.+-]{1,80}/[\w.+-]{1,100}", re.ASCII)
_MAX_ID = 200
_MAX_DEPTH = 80  # The gateway takes 100 levels, the request around the value included.


def to_message(item: object) -> Json:
    if not isinstance(item, dict):
        raise TypeError(f"A session item must be a dict, not {type(item).__name__}")
    root = json.loads(json.dumps({"item": item}))
    role, blocks = _layout(root["item"])
    paths: list[Path | None] = []
    for block, field in _fields(blocks):
        if not isinstance(block[field], tuple):
            paths.append(None)
            continue
        holder, key = _locate(root, block[field])
        paths.append(None if holder[key] is None else block[field])  # A null at a saved path then always means "moved".
        value = _storable_form(field, holder[key])
        block[field] = prefix + value if (prefix := _added_prefix(block)) else value
        if value == holder[key]:  # If the block holds only an approximation, the original must stay.
            holder[key] = None
    saved = {"rest": json.dumps(root["item"], separators=(",", ":")), "paths": paths, "shape": _shape(role, blocks)}
    return {"role": role, "content": blocks, "meta": {_META: saved}}


def to_items(message: Json) -> list[Json]:
    """One item for a message from `to_message`; any number for a message from elsewhere."""
    if saved := _saved_meta(message):
        return [_restore(saved, message["content"])]
    items = [_convert(message["role"], group) for group in _block_groups(message)]
    if (saved := message.get("meta", {}).get(_META)) and len(items) == 1 and "role" in items[0]:
        # An edit merged the parts. The id must stay: the API ties a reasoning item to the message after it.
        rest = json.loads(saved["rest"])
        if rest.get("role") == "assistant" == message["role"] and "id" in rest:
            return [rest | {"content": [{"type": "output_text", "text": items[0]["content"], "annotations": []}]}]
    return items


def without_last_item(message: Json) -> Json | None:
    """What is left of the message, if it stands for several items."""
    if _saved_meta(message) or len(groups := _block_groups(message)) < 2:
        return None
    content = [block for block in message["content"] if not any(block is last for last in groups[-1])]
    left: Json = message | {"content": content}
    if "meta" in left:
        left["meta"] = {key: value for key, value in left["meta"].items() if key != _META}
    return left


def data_url_prefix(media_type: str) -> str:
    return f"data:{_plain_type(media_type)};base64,"


def _layout(item: Json) -> tuple[str, list[Json]]:
    """The role and blocks for an item. A field that comes from the item holds its path, as a tuple."""
    kind, role = str(item.get("type") or "message"), _ROLES.get(str(item.get("role")))
    if kind == "message" and role and "content" in item:
        return role, _parts(item["content"], ("content",))
    if kind == "reasoning":
        parts = [part for key in ("summary", "content") for part in _parts(item.get(key), (key,))]
        texts = [part["text"] for part in parts if part["type"] == "text"]
        return "assistant", [{"type": "reasoning", "text": text} for text in texts or [""]]
    if "call_id" in item and kind.endswith("_call"):
        name = ("name",) if "name" in item else _storable_form("name", kind)
        given = next(((key,) for key in ("arguments", "input", "action", "actions", "operation") if key in item), "")
        return "assistant", [{"type": "tool-call", "id": ("call_id",), "name": name, "arguments": given}]
    if "call_id" in item and kind.endswith("_call_output"):
        content = _parts(item.get("output"), ("output",))
        return "tool", [{"type": "tool-result", "callId": ("call_id",), "content": content}]
    if kind == "image_generation_call" and _has_text(item, "result"):
        image = _bare_base64(("result",), f"image/{item.get('output_format') or 'png'}")
        return "assistant", [{"type": "image", **image}]
    return "assistant", [{"type": "data", "value": ()}]


def _parts(value: Any, path: Path) -> list[Json]:
    if isinstance(value, list):
        return [block for at, part in enumerate(value) for block in _part(part, (*path, at))]
    return [] if value is None else _part(value, path)


def _part(part: Any, path: Path) -> list[Json]:
    if isinstance(part, str):
        return [{"type": "text", "text": path}]
    if isinstance(part, dict):
        if keys := [key for key in ("text", "refusal", "stdout", "stderr") if isinstance(part.get(key), str)]:
            return [{"type": "text", "text": (*path, key)} for key in keys]
        if _has_text(part, "image_url"):
            return [{"type": "image", "url": (*path, "image_url")}]
        if _has_text(part, "file_data"):
            return [_file(part, (*path, "file_data"))]
        if _has_text(audio := part.get("input_audio", {}), "data"):
            media_type = _plain_type(f"audio/{audio.get('format')}")
            return [
                {"type": "file", "mediaType": media_type, **_bare_base64((*path, "input_audio", "data"), media_type)}
            ]
    return [{"type": "data", "value": path}]


def _file(part: Json, path: Path) -> Json:
    named = {"name": _storable_form("name", part["filename"])} if _has_text(part, "filename") else {}
    if part["file_data"].startswith("data:"):
        return {"type": "file", "url": path, "mediaType": _plain_type(part["file_data"][5:200]), **named}
    media_type = _plain_type(mimetypes.guess_type(f"./{named.get('name')}")[0] or "")
    return {"type": "file", "mediaType": media_type, **named, **_bare_base64(path, media_type)}


def _bare_base64(path: Path, media_type: str) -> Json:
    """The fields of a block for Base64 that is not a URL. The gateway stores it apart only if we make it one."""
    return {"url": path, "meta": {_META: {"addedPrefix": data_url_prefix(media_type)}}}


def _added_prefix(block: Json) -> str:
    return str(block.get("meta", {}).get(_META, {}).get("addedPrefix", ""))


def _plain_type(media_type: str) -> str:
    return found[0] if (found := _MEDIA_TYPE.match(media_type)) else "application/octet-stream"


def _has_text(value: Any, key: str) -> bool:
    return isinstance(value, dict) and isinstance(value.get(key), str) and bool(value[key])


def _fields(blocks: list[Json]) -> Iterator[tuple[Json, str]]:
    for block in blocks:
        yield from ((block, field) for field in _FIELDS.get(block["type"], ()))
        yield from _fields(block.get("content", []))


def _shape(role: str, blocks: list[Json]) -> str:
    return " ".join([role, *(block["type"] for block, _ in _fields(blocks))])


def _locate(root: Json, path: Path) -> tuple[Any, str | int]:
    holder: Any = root
    key: str | int = "item"
    for step in path:
        holder, key = holder[key], step
    return holder, key


def _storable_form(field: str, value: Any) -> Any:
    """The nearest thing to the value that the gateway accepts in this field."""
    if field == "value" and _storable(value, _MAX_DEPTH):
        return value
    text = _SURROGATE.sub("\ufffd", value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
    return (text[:_MAX_ID] or "?") if field in ("id", "callId", "name") else text


def _storable(value: Any, depth: int) -> bool:
    if isinstance(value, dict):
        value = [*value, *value.values()]
    if isinstance(value, list):
        return depth > 0 and all(_storable(inner, depth - 1) for inner in value)
    if isinstance(value, str):
        return not _SURROGATE.search(value)
    if isinstance(value, float):
        return math.isfinite(value)
    return value is None or -(2**63) <= value < 2**64


def _saved_meta(message: Json) -> Json | None:
    """What `to_message` put in `meta`, unless blocks have since been added or removed."""
    saved: Json | None = message.get("meta", {}).get(_META)
    return saved if saved and saved["shape"] == _shape(message["role"], message["content"]) else None


def _restore(saved: Json, blocks: list[Json]) -> Json:
    root: dict[str, Json] = {"item": json.loads(saved["rest"])}
    for (block, field), path in zip(_fields(blocks), saved["paths"], strict=True):
        if path is not None:
            holder, key = _locate(root, path)
            value = block[field].partition(",")[2] if _added_prefix(block) else block[field]
            if holder[key] is None or value != _storable_form(field, holder[key]):
                holder[key] = value
    return root["item"]


def _block_groups(message: Json) -> list[list[Json]]:
    """The blocks of each item. Reasoning from elsewhere is left out, as the API takes only its own."""
    groups: list[list[Json]] = []
    blocks = (block for block in message["content"] if block["type"] != "reasoning")
    for of_tool, members in groupby(blocks, lambda block: block["type"] in ("tool-call", "tool-result")):
        group = list(members)
        groups += [[block] for block in group] if of_tool else [group]
    return groups


def _convert(role: str, group: list[Json]) -> Json:
    first = group[0]
    if first["type"] == "tool-call":
        return {"type": "function_call", "call_id": first["id"], "name": first["name"], "arguments": first["arguments"]}
    if first["type"] == "tool-result":
        return {"type": "function_call_output", "call_id": first["callId"], "output": _content(first["content"])}
    if role == "user":
        return {"role": role, "content": _content(group)}
    return {"role": "user" if role == "tool" else role, "content": "\n\n".join(map(_text, group))}


def _content(blocks: list[Json]) -> str | list[Json]:
    parts = [_input_part(block) for block in blocks]
    return "\n\n".join(map(_text, blocks)) if all(part["type"] == "input_text" for part in parts) else parts


def _input_part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "input_image", "image_url": block["url"], "detail": "auto"}
    if block["type"] == "file" and block["url"].startswith("data:"):
        return {"type": "input_file", "file_data": block["url"], "filename": block.get("name") or "attachment"}
    if block["type"] == "file":
        return {"type": "input_file", "file_url": block["url"]}
    value = block.get("value")
    if isinstance(value, dict) and value.get("type") in ("input_file", "input_image", "input_audio"):
        return value
    return {"type": "input_text", "text": _text(block)}


def _text(block: Json) -> str:
    if block["type"] == "image":
        return "[image]"
    if block["type"] == "file":
        return f"[file: {block.get('name') or block['mediaType']}]"
    return str(block["text"]) if "text" in block else json.dumps(block.get("value", block), ensure_ascii=False)
