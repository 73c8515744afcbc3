"""An agent's content, plans and usage in our shapes. Whatever it sends, the result can be stored and read."""

import hashlib
from typing import Any

from acp import schema

from gateway.runners.well_formed import well_formed
from persistence.schema.messages import Block, File, Image, Text
from persistence.schema.shapes import ID_LENGTH, Object
from persistence.schema.usage import token_count, token_usage

_PLAN_MARKS = {"pending": "[ ]", "in_progress": "[~]", "completed": "[x]"}


def id_from(theirs: str) -> str:
    """An id that our schema would refuse is replaced by its hash."""
    is_valid = 0 < len(theirs) <= ID_LENGTH and theirs == well_formed(theirs)
    return theirs if is_valid else hashlib.sha256(ascii(theirs).encode()).hexdigest()


def content_block(content: Any) -> Block:
    match content:
        case schema.ImageContentBlock():
            return Image(well_formed(f"data:{content.mime_type};base64,{content.data}"))
        case schema.AudioContentBlock():
            return _file(content.mime_type, content.data)
        case schema.ResourceContentBlock():
            return Text(well_formed(f"[{content.name}]({content.uri})"))
        case schema.EmbeddedResourceContentBlock(resource=schema.BlobResourceContents() as resource):
            return _file(resource.mime_type or "application/octet-stream", resource.blob)
        case schema.EmbeddedResourceContentBlock(resource=schema.TextResourceContents() as resource):
            return Text(well_formed(f"{resource.uri}\n{resource.text}"))
    return Text(well_formed(content.text))


def plan_block(entries: list[schema.PlanEntry]) -> Text:
    """A list in Markdown, so that it reads well in the page, in exports and in search."""
    steps = [{"content": well_formed(one.content), "status": one.status, "priority": one.priority} for one in entries]
    lines = (f"- {_PLAN_MARKS[step['status']]} {step['content']}" for step in steps)
    return Text("\n".join(["Plan:", *lines]), meta={"plan": steps})


def usage_from(figures: object) -> Object | None:
    """If the total exceeds input plus output, this agent leaves cached and reasoning tokens out of those two."""
    if not isinstance(figures, dict):
        return None
    names = "inputTokens", "outputTokens", "cachedReadTokens", "cachedWriteTokens", "thoughtTokens", "totalTokens"
    input, output, read, written, thought, total = (token_count(figures.get(name)) for name in names)
    if total > input + output:
        input += read + written
        output = max(output, total - input)
    return token_usage(input, output, cache_read=read, cache_write=written, reasoning=thought)


def model_in(result: Object) -> str | None:
    """The protocol has no place for it in the answer to a prompt, but Claude Code's adapter adds one."""
    match result:
        case {"_meta": {"quota": {"model_usage": [{"model": str(model)}, *_]}}}:
            return well_formed(model)
    return None


def _file(media_type: str, base64: str) -> File:
    return File(well_formed(f"data:{media_type};base64,{base64}"), well_formed(media_type))
