"""What an agent is sent: a prompt, and the conversation so far if its own session lacks that."""

from collections.abc import Iterator
from urllib.parse import quote

from acp import schema

from persistence.schema.messages import Block, Data, File, Image, Message, Text, ToolCall, ToolResult
from projections.block_text import text_of_data
from projections.context import placeholder

PromptBlock = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)

_BEFORE = "You are taking over a conversation. This is a record of it{}. Its tool calls have already run."
_AFTER = "That is the end of the record. The user's next message follows."


def history_block(messages: list[Message], *, is_whole: bool) -> PromptBlock:
    """The protocol has no way to hand over a history, so it goes as text in front of the prompt."""
    record = (f"<{one.role}>\n{text}\n</{one.role}>" for one in messages if (text := "\n".join(_lines(one.content))))
    before = _BEFORE.format("" if is_whole else ", without its earlier part")
    return schema.TextContentBlock(type="text", text="\n\n".join([before, *record, _AFTER, ""]))


def prompt_blocks(prompt: Message, takes: schema.PromptCapabilities) -> list[PromptBlock]:
    return [_prompt_block(block, takes) for block in prompt.content]


def _prompt_block(block: Block, takes: schema.PromptCapabilities) -> PromptBlock:
    if isinstance(block, Image | File) and block.url.startswith("data:") and ";base64," in block.url:
        prefix, _, base64 = block.url.partition(";base64,")
        media_type = block.media_type if isinstance(block, File) else prefix.removeprefix("data:")
        if media_type.startswith("image/"):
            if takes.image:
                return schema.ImageContentBlock(type="image", mime_type=media_type, data=base64)
        elif takes.embedded_context and isinstance(block, File):
            uri = "attachment:" + quote(block.name or "file")
            resource = schema.BlobResourceContents(uri=uri, mime_type=media_type, blob=base64)
            return schema.EmbeddedResourceContentBlock(type="resource", resource=resource)
    return schema.TextContentBlock(type="text", text="\n".join(_lines([block])))


def _lines(blocks: list[Block]) -> Iterator[str]:
    for block in blocks:
        if isinstance(block, ToolCall):
            yield f"Called {block.name} with {block.arguments}"
        elif isinstance(block, ToolResult):
            yield "The tool failed:" if block.is_error else "The tool returned:"
            yield from _lines(block.content)
        elif isinstance(block, Text):
            yield block.text
        elif isinstance(block, Data):
            yield text_of_data(block)
        elif isinstance(block, Image | File):
            yield placeholder(block).text + ("" if block.url.startswith("data:") else f"({block.url})")
