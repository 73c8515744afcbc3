"""The blocks of Anthropic's Messages API, which several tools store as they are."""

import msgspec

from gateway.formats.attached import file_block
from gateway.formats.json_lines import Json, mapping, string
from persistence.schema.usage import token_count, token_usage


def usage_of(figures: Json) -> Json | None:
    """Anthropic leaves cached tokens out of its count of the input."""
    read, written = figures.get("cache_read_input_tokens"), figures.get("cache_creation_input_tokens")
    all_input = token_count(figures.get("input_tokens"), read, written)
    thinking = mapping(figures.get("output_tokens_details")).get("thinking_tokens")
    return token_usage(
        all_input, figures.get("output_tokens"), cache_read=read, cache_write=written, reasoning=thinking
    )


def blocks(content: object) -> list[Json]:
    """A call or result that names no id gets an empty one, for the reader to fill."""
    if isinstance(content, list):
        return [_block(block) for block in content]
    return [] if content is None or content == "" else [_block(content)]


def _block(block: object) -> Json:
    if isinstance(block, str):
        return {"type": "text", "text": block}
    # Nearly every block is of these kinds, and `match` would take several times as long to tell them apart.
    fields = mapping(block)
    kind = fields.get("type")
    if kind == "text" and isinstance(text := fields.get("text"), str):
        return {"type": "text", "text": text}
    if kind == "tool_use" and (name := string(fields.get("name"))):
        arguments = msgspec.json.encode(fields.get("input", {})).decode()
        return {"type": "tool-call", "id": _call_id(fields.get("id")), "name": name, "arguments": arguments}
    if kind == "tool_result":
        call_id, content = _call_id(fields.get("tool_use_id")), blocks(fields.get("content"))
        result = {"type": "tool-result", "callId": call_id, "content": content}
        return result | {"isError": True} if fields.get("is_error") else result
    match block:
        case {"type": "thinking", "thinking": str(text), **rest}:
            return {"type": "reasoning", "text": text} | ({"meta": rest} if rest else {})
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}}:
            return {"type": "image", "url": f"data:{media_type};base64,{data}"}
        case {"type": "image", "source": {"url": str(url)}}:
            return {"type": "image", "url": url}
        case {"type": "document", "source": {"type": "base64", "media_type": str(kind), "data": str(data)}, **rest}:
            return file_block(kind, data, rest.get("title"))
    return {"type": "data", "value": block}


def _call_id(value: object) -> str:
    return value[:200] if isinstance(value, str) else ""  # The gateway takes no longer id.
