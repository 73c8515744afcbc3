"""Making redacted copies of one owner's stored attachments. An attachment is named by its bytes, so none can change."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import aclosing, suppress

from gateway.sessions.redaction.content import Content
from gateway.sessions.redaction.redactor import Copy, Redactor
from gateway.sessions.redaction.target import Target
from persistence.blobs import BlobStore
from persistence.errors import NotFound
from persistence.schema.limits import MAX_REQUEST_BYTES


class Attachments:
    """Each is read once, however many sessions name it."""

    def __init__(self, blobs: BlobStore, scope: str, target: Target) -> None:
        self.copies: dict[str, Copy] = {}  # by the digest of the attachment that holds the text
        self.binary: set[str] = set()  # those that hold the text, and that a mark would corrupt
        self._blobs, self._scope, self._target = blobs, scope, target
        self._seen: set[str] = set()

    async def examine(self, digests: Iterable[str]) -> None:
        """Store a copy of each of these that is text, and that holds the text."""
        for digest in set(digests) - self._seen:
            with suppress(NotFound):  # A link can name an attachment that is missing.
                if await self._is_data_url(digest):
                    await self._copy_data_url(digest)
                elif await self.holds(digest):
                    await self._copy(digest)
            self._seen.add(digest)

    async def holds(self, digest: str) -> bool:
        """Whether it is text that holds the text."""
        content = Content(self._target, await self._start(digest))
        async for _ in self._redacted(digest, content):
            pass
        if content.matches and not content.is_text:
            self.binary.add(digest)
        return content.matches > 0 and content.is_text

    async def _copy(self, digest: str) -> None:
        content = Content(self._target, await self._start(digest))
        await self._store(digest, self._redacted(digest, content), None)

    async def _is_data_url(self, digest: str) -> bool:
        """A `data:` URL that is not plain Base64 is stored as it was spelt."""
        fits = (await self._blobs.size(self._scope, digest) or 0) <= MAX_REQUEST_BYTES
        return fits and (await self._start(digest)).startswith(b"data:")

    async def _copy_data_url(self, digest: str) -> None:
        async def pieces() -> AsyncIterator[bytes]:
            yield url.encode(errors="surrogateescape")

        redactor = Redactor(self._target)
        stored = b"".join([piece async for piece in self._blobs.read(self._scope, digest)])
        url = await asyncio.to_thread(redactor.url, stored.decode(errors="surrogateescape"))
        if redactor.replacements:
            await self._store(digest, pieces(), len(url))
        if redactor.in_binary:
            self.binary.add(digest)

    async def _store(self, digest: str, pieces: AsyncIterator[bytes], characters: int | None) -> None:
        copy = await self._blobs.upload(self._scope, pieces)
        self.copies[digest] = Copy(copy, await self._blobs.size(self._scope, copy) or 0, characters)

    async def _start(self, digest: str) -> bytes:
        async with aclosing(self._blobs.read(self._scope, digest)) as pieces:
            return await anext(pieces, b"")

    async def _redacted(self, digest: str, content: Content) -> AsyncIterator[bytes]:
        async with aclosing(self._blobs.read(self._scope, digest)) as pieces:
            async for piece in pieces:
                yield await asyncio.to_thread(content.redact, piece)
        yield await asyncio.to_thread(content.redact, b"", last=True)
