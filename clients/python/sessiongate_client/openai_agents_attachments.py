"""Puts the bytes of uploads into a message, because a model's provider cannot fetch a link from the gateway."""

import base64
import re
from contextlib import aclosing

from sessiongate_client import Client, Damaged, NotFound
from sessiongate_client._attachments import is_link
from sessiongate_client.openai_agents_items import Json, data_url_prefix

__all__: list[str] = []

_MOST_BYTES = 32 * 2**20
# An image block has no media type, so it is told from the first bytes. These are the types that the API takes.
_IMAGE = re.compile(rb"(?P<png>\x89PNG)|(?P<jpeg>\xff\xd8\xff)|(?P<gif>GIF8)|(?P<webp>RIFF.{4}WEBP)", re.DOTALL)


async def with_bytes(client: Client, holder: Json) -> Json:
    """A copy of a message or a tool result, with a `data:` URL for each link, or else a text that says why not."""
    return holder | {"content": [await _block_with_bytes(client, block) for block in holder["content"]]}


async def _block_with_bytes(client: Client, block: Json) -> Json:
    if block["type"] == "tool-result":
        return await with_bytes(client, block)
    if not is_link(block.get("url", "")):
        return block
    content = bytearray()
    try:
        async with aclosing(client.download(block["url"])) as pieces:
            async for piece in pieces:
                content += piece
                if len(content) > _MOST_BYTES:
                    return {"type": "text", "text": "[attachment too large to send]"}
    except (NotFound, Damaged):
        return {"type": "text", "text": "[missing attachment]"}
    if block["type"] == "file":
        media_type = block["mediaType"]
    elif found := _IMAGE.match(content):
        media_type = f"image/{found.lastgroup}"
    else:
        return {"type": "text", "text": "[image of an unknown type]"}
    return block | {"url": data_url_prefix(media_type) + base64.b64encode(content).decode()}
