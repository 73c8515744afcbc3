"""The attachments of one data folder, and when each may be removed."""

import hashlib
import logging
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Callable, Collection, Iterator
from contextlib import ExitStack, asynccontextmanager, contextmanager, suppress
from itertools import groupby
from pathlib import Path
from typing import Any, TypeVar

from persistence.blobs import BlobStore, Keep, in_even_pieces, no_such_blob
from persistence.errors import Damaged, StorageError
from persistence.files.blob_folder import DOUBTED, UNUSED, BlobFolder
from persistence.files.mentions import named_by_owner, named_by_sessions
from persistence.files.pools import Pools
from persistence.frames import PIECE_BYTES
from persistence.lanes import Lane
from persistence.names import scope_of_name
from persistence.schema.attachments import Payloads

T = TypeVar("T")

# Syncing a large upload only at its end would hold up the syncs of every log on the same disk.
_SYNC_EVERY_BYTES = 64 * PIECE_BYTES

logger = logging.getLogger(__name__)


class FileBlobs(BlobStore):
    """A blob goes only after a search of its owner's logs, and only if nothing has pinned it since that began."""

    def __init__(self, pools: Pools, files: BlobFolder | None = None) -> None:
        self._pools, self._folder, self._files = pools, pools.folder, files or BlobFolder(pools.folder)
        self._pins: Counter[str] = Counter()  # by key
        self._suspects: dict[str, set[str]] = {}  # by scope, the keys that a running search may remove
        self._writers: dict[str, set[str]] = {}  # by scope, the logs that have named a blob since the last sweep
        self._up_to_date: set[str] = set()  # the scopes that no crash or failure has left with half a release
        # These lanes leave most of the threads to the logs.
        self._writes, self._reads, self._searches = Lane(8, per_owner=4), Lane(3, per_owner=2), Lane(2, per_owner=1)

    async def upload(self, scope: str, pieces: AsyncIterable[bytes]) -> str:
        def write(piece: bytes) -> None:
            digest.update(piece)
            staged.write(piece)
            if staged.size % _SYNC_EVERY_BYTES == 0:
                staged.sync()

        digest, staged = hashlib.sha256(), await self._write(scope, self._files.begin)
        try:
            async for piece in in_even_pieces(pieces):
                await self._write(scope, write, piece)
            await self._write(scope, self._files.finish_upload, scope + digest.hexdigest(), staged)
        finally:
            await self._pools.write(staged.discard)
        return digest.hexdigest()

    async def size(self, scope: str, digest: str) -> int | None:
        return await self._read(scope, self._files.size, scope + digest)

    async def read(
        self, scope: str, digest: str, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        while True:
            count = PIECE_BYTES if end is None else max(0, min(PIECE_BYTES, end - start))
            if (piece := await self._read(scope, self._files.read, scope + digest, start, count)) is None:
                raise no_such_blob(digest)
            if piece:
                yield piece
            if len(piece) < PIECE_BYTES:
                return
            start += PIECE_BYTES

    @asynccontextmanager
    async def writing(self, name: str) -> AsyncIterator[Keep]:
        scope, kept = scope_of_name(name), set[str]()

        async def keep(payloads: Payloads, digests: Collection[str]) -> None:
            keys = {scope + digest for digest in (*payloads, *digests)}
            pins.enter_context(self._pinned(keys - kept))
            kept.update(keys)
            await self._write(scope, self._files.keep, keys, {scope + one: payloads[one] for one in payloads})

        with ExitStack() as pins:
            yield keep
            self._writers.setdefault(scope, set()).add(name)
            with suppress(StorageError):  # The commit is durable. An upload that seems unused only stays for longer.
                await self._write(scope, self._files.mark_used, kept)

    @asynccontextmanager
    async def releasing(self, names: Collection[str]) -> AsyncIterator[None]:
        scope, keys = scope_of_name(next(iter(names), "")), set[str]()
        if self._files.path.is_dir():
            async with self._searches.slot(scope):
                keys = await self._pools.upkeep(self._named_by, scope, set(names))
                if scope not in self._up_to_date:  # This may be a second attempt, whose logs have already gone.
                    keys |= await self._pools.upkeep(self._files.keys_of, scope, DOUBTED)
        try:
            # Without pins, another search could find these blobs in a log that is about to go, and clear their marks.
            with self._pinned(keys):
                if keys:
                    with suppress(StorageError):  # The marks only matter after a failure, and a full disk needs purges.
                        await self._write(scope, self._files.mark_doubted, keys)
                self._up_to_date.add(scope)
                yield
            await self._remove_unnamed(scope, keys)
        except BaseException:
            self._up_to_date.discard(scope)
            raise

    async def sweep(self) -> None:
        marked = await self._pools.upkeep(lambda: self._files.keys(DOUBTED) | self._files.keys(UNUSED))
        writers, self._writers = self._writers, {}
        for scope, keys in groupby(sorted(marked, key=scope_of_name), scope_of_name):
            await self._remove_unnamed(scope, set(keys), writers.get(scope, ()))

    async def unused(self, scope: str) -> list[str]:
        def find() -> list[str]:
            unnamed = {key.removeprefix(scope) for key in self._files.keys_of(scope)}
            with suppress(Damaged):
                for digests in named_by_owner(self._folder, scope) if unnamed else ():
                    unnamed -= digests
            return sorted(unnamed)

        async with self._searches.slot(scope):
            return await self._pools.upkeep(find)

    async def discard(self, scope: str, digests: Collection[str]) -> None:
        await self._write(scope, self._files.mark_used, keys := {scope + digest for digest in digests})
        await self._remove_unnamed(scope, keys)

    async def unused_uploads(self) -> set[tuple[str, str]]:
        keys = await self._pools.read(lambda: set(filter(self._files.is_fresh, self._files.keys(UNUSED))))
        return {(scope_of_name(key), key[-64:]) for key in keys}

    async def usage(self, scope: str) -> tuple[int, int]:
        return await self._read(scope, self._files.usage, scope)

    @contextmanager
    def _pinned(self, keys: set[str]) -> Iterator[None]:
        self._pins.update(keys)
        for suspects in self._suspects.values():
            suspects -= keys
        try:
            yield
        finally:
            for key in keys:
                self._pins[key] -= 1
                if not self._pins[key]:
                    del self._pins[key]

    async def _remove_unnamed(self, scope: str, keys: set[str], likely: Collection[str] = ()) -> None:
        """A blob that is pinned keeps its marks, so a later sweep looks at it again."""
        if not keys:
            return
        async with self._searches.slot(scope):
            self._suspects[scope] = suspects = {key for key in keys if key not in self._pins}
            try:
                await self._pools.upkeep(_reporting, "removed", self._search, scope, suspects, likely)
            finally:
                self._suspects.pop(scope).clear()  # If this was cancelled, the thread stops and removes no more.

    def _named_by(self, scope: str, names: set[str]) -> set[str]:
        """The keys of the blobs that these logs name. A log that cannot be read may name any."""
        try:
            keys = {scope + digest for digests in named_by_sessions(self._folder, names) for digest in digests}
        except Damaged:
            return self._files.keys_of(scope)
        return {key for key in keys if self._files.size(key) is not None}

    def _search(self, scope: str, suspects: set[str], likely: Collection[str]) -> None:
        """The event loop takes keys out of `suspects` while this runs."""
        if not (unnamed := {key for key in list(suspects) if not self._files.is_fresh(key)}):
            return
        try:
            for digests in named_by_owner(self._folder, scope, likely):
                for key in unnamed.intersection(scope + digest for digest in digests):
                    unnamed.remove(key)
                    self._files.settle(key, suspects, is_named=True)
                if not (unnamed and suspects):
                    return
        except Damaged as fault:
            logger.warning("Keeping %d attachments that may be unused, because %s", len(unnamed), fault)
            return
        # A log that has gone, but not yet durably, would come back from a power cut without its attachments.
        for part in filter(Path.is_dir, [self._folder.sessions, self._folder.data / "trash", self._folder.aside]):
            self._folder.syncs.sync(part)
        for key in unnamed:
            self._files.settle(key, suspects, is_named=False)

    async def _write(self, scope: str, work: Callable[..., T], *args: Any) -> T:
        async with self._writes.slot(scope):
            return await self._pools.write(_reporting, "written", work, *args)

    async def _read(self, scope: str, work: Callable[..., T], *args: Any) -> T:
        async with self._reads.slot(scope):
            return await self._pools.read(_reporting, "read", work, *args)


def _reporting(action: str, work: Callable[..., T], *args: Any) -> T:
    """The pools would blame a log for the error."""
    try:
        return work(*args)
    except OSError as error:
        raise StorageError(f"an attachment could not be {action}: {error.strerror or error}") from None
