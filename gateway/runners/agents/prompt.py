"""What an agent is sent: a prompt, and the conversation so far if its own session lacks that."""

import re
from urllib.parse import quote

from acp import schema

from gateway.runners.plain_text import as_text
from persistence.schema.messages import Block, File, Image, Message

PromptBlock = (
    schema.TextContentBlock
    | schema.ImageContentBlock
    | schema.AudioContentBlock
    | schema.ResourceContentBlock
    | schema.EmbeddedResourceContentBlock
)

_BEFORE = "You are taking over a conversation. This is a record of it{}. Its tool calls have already run."
_AFTER = "That is the end of the record. The user's next message follows."
_ROLE_TAG = re.compile(r"<(?=\s*/?\s*(user|assistant|system|tool)\s*>)", re.IGNORECASE)


def history_block(messages: list[Message], *, is_whole: bool) -> PromptBlock:
    """The protocol has no way to hand over a history, so it goes as text in front of the prompt."""
    # A web page that a tool fetched must not be able to close its tag and go on as the user.
    texts = ((message.role, _ROLE_TAG.sub("&lt;", as_text(message.content))) for message in messages)
    record = (f"<{role}>\n{text}\n</{role}>" for role, text in texts if text)
    before = _BEFORE.format("" if is_whole else ", with parts left out")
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
    address = f"({block.url})" if isinstance(block, Image | File) and not block.url.startswith("data:") else ""
    return schema.TextContentBlock(type="text", text=as_text([block]) + address)
