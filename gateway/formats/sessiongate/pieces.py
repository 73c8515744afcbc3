"""How uploads travel in the `json` and `events` exports: in pieces, because one may be larger than any event."""

import hashlib
from collections.abc import AsyncIterator, Iterable

import msgspec

from gateway.formats.errors import SourceError
from gateway.formats.uploads import Uploads
from persistence.blobs import MAX_UPLOAD_BYTES, BlobStore


class Piece(msgspec.Struct):
    """The pieces of one upload follow each other, in order."""

    digest: str
    content: bytes = msgspec.field(name="base64")


async def pieces_of(uploads: Uploads, digests: Iterable[str]) -> AsyncIterator[dict[str, str]]:
    """The JSON of each piece of these uploads. Those that were written already, or are missing, are left out."""
    for digest in sorted(digests):
        if await uploads.begin(digest) is not None:
            async for text in uploads.in_base64(digest):
                yield {"digest": digest, "base64": text.decode()}


async def store_pieces(pieces: AsyncIterator[Piece], blobs: BlobStore, scope: str) -> None:
    piece = await anext(pieces, None)

    async def content(digest: str) -> AsyncIterator[bytes]:
        nonlocal piece
        found, size = hashlib.sha256(), 0
        while piece and piece.digest == digest:
            if (size := size + len(piece.content)) > MAX_UPLOAD_BYTES:
                raise SourceError(f"the attachment {digest[:64]} is larger than {MAX_UPLOAD_BYTES >> 30} GiB")
            found.update(piece.content)
            yield piece.content
            piece = await anext(pieces, None)
        if found.hexdigest() != digest:
            raise SourceError(f"the attachment {digest[:64]} is incomplete, or has been changed; export it again")

    while piece:
        await blobs.upload(scope, content(piece.digest))
