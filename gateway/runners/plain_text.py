"""A message's blocks as one text, for a request that has no place for tool calls or attachments."""

from collections.abc import Iterable

from persistence.schema.messages import Block, Data, File, Text, ToolCall, ToolResult, WithUrl
from projections.block_text import text_in_file, text_of_data
from projections.context import placeholder


def as_text(blocks: Iterable[Block]) -> str:
    """Without reasoning, and with only the name of an attachment that is not text."""
    return "\n".join(filter(None, map(_text_of, blocks)))


def text_of_content(block: Block) -> str | None:
    """Of a `data` block, or of a file that holds text. None for any other."""
    if isinstance(block, File) and (text := text_in_file(block)) is not None:
        return f"{placeholder(block).text}\n{text}"
    return text_of_data(block) if isinstance(block, Data) else None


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
