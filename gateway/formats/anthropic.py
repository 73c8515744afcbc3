"""The blocks of Anthropic's Messages API, which several tools store as they are."""

import msgspec

from gateway.formats.attached import file_block
from gateway.formats.json_lines import Json, string
from persistence.schema.usage import token_count, token_usage


def usage_of(figures: Json) -> Json | None:
    """Anthropic leaves cached tokens out of its count of the input."""
    read, written = figures.get("cache_read_input_tokens"), figures.get("cache_creation_input_tokens")
    all_input = token_count(figures.get("input_tokens"), read, written)
    return token_usage(all_input, figures.get("output_tokens"), cache_read=read, cache_write=written)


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
