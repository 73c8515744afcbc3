"""The interface of a store of attachments. Each is a **blob**: bytes that one owner has, named by their SHA-256.

Owners share no blobs, because that would tell one what another has stored. Every method reports a failure of the disk
or the database as StorageError.
"""

from collections.abc import AsyncGenerator, AsyncIterable, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager
from typing import Protocol

from persistence.schema.attachments import Payloads

UPLOAD_SECONDS = 24 * 3600  # An upload that no log has named is kept for this long.

# Given new payloads, and every digest that some lines name, this makes it safe to store those lines.
Keep = Callable[[Payloads, Collection[str]], Awaitable[None]]


class BlobStore(Protocol):
    async def upload(self, scope: str, pieces: AsyncIterable[bytes]) -> str:
        """Store the bytes durably, and return their digest. If `pieces` raises, nothing is kept."""

    async def size(self, scope: str, digest: str) -> int | None:
        """None if the owner has no such blob."""

    def read(self, scope: str, digest: str, start: int = 0, end: int | None = None) -> AsyncGenerator[bytes, None]:
        """Stream a blob, or a range of it, without checking its digest. Raises NotFound if it is not there."""

    def writing(self, name: str) -> AbstractAsyncContextManager[Keep]:
        """Around storing lines that name blobs, in a log with this name. No blob that was kept is removed meanwhile."""

    def releasing(self, names: Collection[str]) -> AbstractAsyncContextManager[None]:
        """Around purging or rewriting logs of one owner. At its end, the blobs that only they named are removed."""

    async def sweep(self) -> None:
        """Remove the uploads that were never used, and the blobs that a crash or a failed write left with no log."""

    async def usage(self, scope: str) -> tuple[int, int]:
        """How many blobs the owner has, and their bytes."""
