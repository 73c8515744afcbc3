"""A message's blocks as one text, for a request that has no place for tool calls or attachments."""

from collections.abc import Iterable

from persistence.schema.messages import Block, Text, ToolCall, ToolResult, WithUrl
from projections.context import placeholder, text_of_content


def as_text(blocks: Iterable[Block]) -> str:
    """Without reasoning, and with only the name of an attachment that is not text."""
    return "\n".join(filter(None, map(_text_of, blocks)))


def _text_of(block: Block) -> str:
    if isinstance(block, ToolCall):
        return f"[call of {block.name}] {block.arguments}"
    if isinstance(block, ToolResult):
        return f"[{'error' if block.is_error else 'result'}] {as_text(block.content)}"
    if (text := text_of_content(block)) is not None:
        return text
    if isinstance(block, WithUrl):
        return placeholder(block).text
    return block.text if isinstance(block, Text) else ""
