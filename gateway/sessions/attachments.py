"""Giving attachments back. Logs and indexes hold detached URLs, and everything that leaves them passes through here.

These methods read blobs, which takes a database connection. So they must not be called from inside an index's view,
which holds one already: enough such reads at once would use up the pool and wait for each other.
"""

from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import Literal, get_args

from persistence.blobs import BlobStore, read_checked
from persistence.errors import Damaged, NotFound
from persistence.schema.attachments import (
    Detached,
    detached_length,
    event_with_urls,
    link_to,
    may_hold_detached,
    message_with_urls,
    messages_in,
    urls_in,
)
from persistence.schema.events import Event, decode_event, encode
from persistence.schema.messages import Message, decode_message
from persistence.store import Log

Form = Literal["inline", "links"]
FORMS: tuple[Form, ...] = get_args(Form)

_BYTES_A_CHARACTER = 4  # at most, in UTF-8


@dataclass(frozen=True, slots=True)
class Attachments:
    """One log's attachments, in the form that a caller asked for. One that is missing or corrupt reads as its link."""

    blobs: BlobStore
    log: Log
    form: Form = "inline"

    def size_of(self, stored: bytes) -> int:
        """About how long some stored JSON will be once its attachments are in it."""
        return len(stored) + detached_length(stored, only_unlinkable=self.form == "links")

    async def in_event(self, event: Event) -> Event:
        urls = await self._urls_for(messages_in(event.data))
        return event_with_urls(event, lambda url: urls.get(url, url)) if urls else event

    async def in_message(self, message: Message) -> Message:
        urls = await self._urls_for([message])
        return message_with_urls(message, lambda url: urls.get(url, url)) if urls else message

    async def in_event_json(self, line: bytes) -> bytes:
        return encode(await self.in_event(decode_event(line))) if may_hold_detached(line) else line

    async def in_message_json(self, body: bytes) -> bytes:
        return encode(await self.in_message(decode_message(body))) if may_hold_detached(body) else body

    async def url_for(self, stored: str) -> str:
        if not (detached := Detached.parse(stored)):
            return stored
        if self.form == "inline" or not detached.prefix:  # With no prefix, its link would serve the text of a URL.
            content = await self.content(detached.digest, detached.length * _BYTES_A_CHARACTER)
            if content is not None:
                return detached.data_url(content)
        return link_to(detached.digest)

    async def content(self, digest: str, most: int) -> bytearray | None:
        """None if it is missing or corrupt, or has more than so many bytes."""
        content = bytearray()
        with suppress(Damaged):
            async for piece in self.pieces(digest):
                content += piece
                if len(content) > most:
                    return None
            return content
        return None

    async def pieces(self, digest: str) -> AsyncIterator[bytes]:
        """Stream an attachment. It ends in Damaged if that is missing or corrupt."""
        try:
            async for piece in read_checked(self.blobs, self.log.scope, digest):
                yield piece
        except NotFound as error:
            # A redaction or a purge may have taken the attachment along with the log.
            raise self.log.gone_error() if self.log.gone else Damaged(str(error)) from None

    async def _urls_for(self, messages: Iterable[Message]) -> dict[str, str]:
        stored = {url for message in messages for url in urls_in(message.content) if Detached.parse(url)}
        return {url: await self.url_for(url) for url in stored}
