"""Attachments as a model is sent them. It cannot fetch a link to this gateway, so uploads become `data:` URLs too."""

import binascii

from msgspec.structs import replace

from gateway.sessions.attachments import Attachments
from gateway.sessions.media_types import media_type_of
from persistence.schema.attachments import digest_in_link
from persistence.schema.messages import Block, File, Message, WithUrl
from projections.context import placeholder, shows_attachments

UPLOAD_BYTES = 20 * 2**20
# A link is a few bytes, so without this bound a short context could stand for any amount of memory.
UPLOAD_BYTES_IN_ALL = 48 * 2**20


class ModelAttachments:
    """For one context: `note` each message, then `measure`, and then pass each, in order, through `in_message`.

    What a model would only be shown a placeholder for is not read.
    """

    def __init__(self, attachments: Attachments) -> None:
        self._attachments = attachments
        self._uploads: list[str] = []
        self._sizes: dict[str, int] = {}  # of the uploads that are there, and are small enough
        self._excess = 0  # The oldest uploads are left out until they add up to this.

    def note(self, message: Message) -> None:
        if shows_attachments(message):
            urls = (block.url for block in message.content if isinstance(block, WithUrl))
            self._uploads += filter(None, map(digest_in_link, urls))

    async def measure(self) -> int:
        """How many bytes of uploads the context will hold, at most."""
        for digest in set(self._uploads):
            size = await self._attachments.blobs.size(self._attachments.log.scope, digest)
            if size is not None and size <= UPLOAD_BYTES:
                self._sizes[digest] = size
        total = sum(self._sizes.get(digest, 0) for digest in self._uploads)
        self._excess = total - UPLOAD_BYTES_IN_ALL
        return min(total, UPLOAD_BYTES_IN_ALL)

    async def in_message(self, message: Message) -> Message:
        if not shows_attachments(message):
            return message
        content = [await self._in_block(block) if isinstance(block, WithUrl) else block for block in message.content]
        return replace(message, content=content)

    async def _in_block(self, block: WithUrl) -> Block:
        digest = digest_in_link(block.url)
        url = await self._upload(block, digest) if digest else await self._attachments.url_for(block.url)
        return placeholder(block) if digest_in_link(url) else replace(block, url=url)

    async def _upload(self, block: WithUrl, digest: str) -> str:
        if digest not in self._sizes:
            return block.url
        if self._excess > 0:
            self._excess -= self._sizes[digest]
            return block.url
        if (content := await self._attachments.content(digest, UPLOAD_BYTES)) is None:
            return block.url
        media_type = media_type_of(block.media_type if isinstance(block, File) else "", content)
        return f"data:{media_type};base64,{binascii.b2a_base64(content, newline=False).decode()}"
