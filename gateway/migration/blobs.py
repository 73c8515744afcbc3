"""Copying attachments. As with logs, the target itself shows what is left to do."""

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, suppress

from gateway.sessions.named_attachments import NamedAttachments
from persistence.blobs import BlobStore, check_blob, no_such_blob, read_checked
from persistence.errors import Damaged, NotFound, SessionError, StorageError
from persistence.names import scope_of_name


class BlobCopier:
    def __init__(self, source: BlobStore | None, target: BlobStore) -> None:
        """There is no source if it is a database from before attachments."""
        self._source, self._target = source, target
        self.copied = 0

    @asynccontextmanager
    async def copying(self, name: str, named: NamedAttachments) -> AsyncIterator[list[SessionError]]:
        """Copy the attachments of a log, which is to be published inside the block.

        One that is missing or damaged in the source harms only its block, so its error is yielded and not raised.
        """
        faults: list[SessionError] = []
        if not named.digests:
            yield faults
            return
        async with self._target.writing(name) as keep:
            await keep({}, named.digests)
            for digest in sorted(named.digests):
                try:
                    if not await self._has(scope_of_name(name), digest):
                        await self._copy(scope_of_name(name), digest)
                except (NotFound, Damaged) as fault:
                    if digest in named.needed or isinstance(fault, Damaged):
                        faults.append(fault)
            yield faults

    async def copy_unused_uploads(self) -> None:
        """Each then has another day in which to be used."""
        if self._source:
            waiting = await self._target.unused_uploads()
            for scope, digest in sorted(await self._source.unused_uploads()):
                if (scope, digest) not in waiting or not await self._has(scope, digest):
                    with suppress(NotFound, Damaged):  # A session that comes to name it will have it reported.
                        await self._copy(scope, digest)

    async def copy_missing(self, scope: str, digests: Iterable[str]) -> None:
        """Those that no copied log has named arrive as uploads, so each has a day in which to be used."""
        for digest in digests:
            if not await self._has(scope, digest):
                with suppress(NotFound, Damaged):  # It is reported with any session that names it.
                    await self._copy(scope, digest)

    async def _has(self, scope: str, digest: str) -> bool:
        """A copy of another size than the source's is read, as either of the two may be the bad one."""
        if (size := await self._target.size(scope, digest)) is None:
            return False
        if self._source and await self._source.size(scope, digest) == size:
            return True
        return await check_blob(self._target, scope, digest) is None

    async def _copy(self, scope: str, digest: str) -> None:
        if not self._source or await self._source.size(scope, digest) is None:
            raise no_such_blob(digest)
        await self._target.upload(scope, read_checked(self._source, scope, digest))
        if await check_blob(self._target, scope, digest):
            raise StorageError("the copy of an attachment did not read back the same")
        self.copied += 1
