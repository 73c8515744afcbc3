"""The interface of a store of attachments. Each is a **blob**: bytes that one owner has, named by their SHA-256.

Owners share no blobs, because that would tell one what another has stored. Every method reports a failure of the disk
or the database as StorageError.
"""

import hashlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from persistence.errors import Damaged, NotFound
from persistence.frames import PIECE_BYTES
from persistence.schema.attachments import Payloads, link_to

MAX_UPLOAD_BYTES = 2**30
UPLOAD_SECONDS = 24 * 3600  # An upload that no log has named is kept for this long.

# Given new payloads, and every digest that some lines name, this makes it safe to store those lines.
Keep = Callable[[Payloads, Collection[str]], Awaitable[None]]


class BlobStore(Protocol):
    async def upload(self, scope: str, pieces: AsyncIterable[bytes]) -> str:
        """Store the bytes durably, and return their digest. If `pieces` raises, nothing is kept.

        They take the place of any blob with that digest, which heals one that has decayed.
        """

    async def size(self, scope: str, digest: str) -> int | None:
        """None if the owner has no such blob."""

    def read(self, scope: str, digest: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes, None]:
        """Stream a blob, or a range of it, without checking its digest. Raises NotFound if it is not there.

        Nothing is held between pieces, so the caller may be as slow as it likes.
        """

    def writing(self, name: str) -> AbstractAsyncContextManager[Keep]:
        """Around storing lines that name blobs, in a log with this name. No blob that was kept is removed meanwhile."""

    def releasing(self, names: Collection[str]) -> AbstractAsyncContextManager[None]:
        """Around purging or rewriting logs of one owner. At its end, the blobs that only they named are removed."""

    async def sweep(self) -> None:
        """Remove the uploads that were never used, and the blobs that a crash or a failed write left with no log."""

    async def unused(self, scope: str) -> list[str]:
        """The digests of the owner's blobs that no log names, however new they are."""

    async def discard(self, scope: str, digests: Collection[str]) -> None:
        """Remove these blobs now, even if they are new uploads, except those that a log or a write names."""

    async def unused_uploads(self) -> set[tuple[str, str]]:
        """The scope and digest of each upload that is still waiting to be used."""

    async def usage(self, scope: str) -> tuple[int, int]:
        """How many blobs the owner has, and their bytes."""


def no_such_blob(digest: str) -> NotFound:
    return NotFound(f"no attachment {link_to(digest)}")


async def read_checked(blobs: BlobStore, scope: str, digest: str) -> AsyncIterator[bytes]:
    """Stream a whole blob. This ends in Damaged if its bytes do not have its digest."""
    found = hashlib.sha256()
    async for piece in blobs.read(scope, digest):
        found.update(piece)
        yield piece
    if found.hexdigest() != digest:
        raise Damaged(f"the attachment {link_to(digest)} does not have the bytes that were stored")


async def check_blob(blobs: BlobStore, scope: str, digest: str) -> NotFound | Damaged | None:
    """What is wrong with a blob, if anything."""
    try:
        async for _ in read_checked(blobs, scope, digest):
            pass
    except (NotFound, Damaged) as fault:
        return fault
    return None


async def in_even_pieces(pieces: AsyncIterable[bytes]) -> AsyncIterator[bytes]:
    """The same bytes in pieces of PIECE_BYTES, and then the rest, which may be empty."""
    held = bytearray()
    async for piece in pieces:
        for start in range(0, len(piece), PIECE_BYTES):
            held += piece[start : start + PIECE_BYTES]
            if len(held) >= PIECE_BYTES:
                yield bytes(held[:PIECE_BYTES])
                del held[:PIECE_BYTES]
    yield bytes(held)
