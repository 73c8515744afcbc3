"""The attachments of one database, as rows of pieces, with a table of the session names that use each."""

import asyncio
import hashlib
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator, Collection, Iterable
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import Any
from uuid import uuid4

import zstandard

from persistence.blobs import UPLOAD_SECONDS, BlobStore, Keep, in_even_pieces, no_such_blob
from persistence.errors import SessionError, StorageError
from persistence.frames import PIECE_BYTES
from persistence.names import scope_of_name
from persistence.postgres.database import SQL, Database
from persistence.schema.attachments import Payloads, digests_in

_LONGEST_WRITE_SECONDS = 24 * 3600  # A write or an upload that takes longer is taken to have died with its replica.
_LATE_COMMIT_SECONDS = 600  # A statement whose answer was lost may yet commit.


class PostgresBlobs(BlobStore):
    """A blob stays while it has a use. A use goes only once the logs with its name have been searched for the blob."""

    def __init__(self, db: Database) -> None:
        self._db = db

    async def upload(self, scope: str, pieces: AsyncIterable[bytes]) -> str:
        return await self._store(scope, pieces, UPLOAD_SECONDS)

    async def size(self, scope: str, digest: str) -> int | None:
        size: int | None = await self._db.value(SQL.blob_size, scope=scope, digest=digest)
        return size

    async def read(
        self, scope: str, digest: str, start: int = 0, end: int | None = None
    ) -> AsyncGenerator[bytes, None]:
        while True:
            count = PIECE_BYTES if end is None else max(0, min(PIECE_BYTES, end - start))
            if not (rows := await self._db.fetch(SQL.blob_piece, scope=scope, digest=digest, start=start, count=count)):
                raise no_such_blob(digest)
            if piece := rows[0]["bytes"]:
                yield piece
                start += len(piece)
            if not piece or start in (end, rows[0]["size"]):
                return

    @asynccontextmanager
    async def writing(self, name: str) -> AsyncIterator[Keep]:
        scope, kept = scope_of_name(name), set[str]()
        use = {"scope": scope, "name": name, "write": uuid4()}

        async def keep(payloads: Payloads, digests: Collection[str]) -> None:
            if not (wanted := {*payloads, *(set(digests) - kept)}):
                return
            kept.update(wanted)
            rows = await self._db.fetch(SQL.hold_blobs, digests=list(wanted), seconds=_LONGEST_WRITE_SECONDS, **use)
            sizes = {row["digest"]: row["size"] for row in rows}
            for digest, content in payloads.items():
                if sizes.get(digest) != len(content):
                    await self._store(scope, _just(content), 0)

        async def end(query: str, **values: object) -> None:
            if kept:
                with suppress(StorageError):  # The blobs are then held for longer, which must not fail a commit.
                    await self._db.fetch(query, digests=list(kept), **use, **values)

        try:
            yield keep
        except SessionError as error:
            await end(SQL.abandon_blob_uses, seconds=_LATE_COMMIT_SECONDS if isinstance(error, StorageError) else 0)
            raise
        await end(SQL.finish_blob_uses)

    @asynccontextmanager
    async def releasing(self, names: Collection[str]) -> AsyncIterator[None]:
        scope = scope_of_name(next(iter(names), ""))
        using = await self._db.fetch(SQL.doubt_blob_uses, scope=scope, names=list(names))
        yield
        for row in using:
            await self._check_uses(row["name"], confirmed_too=True)

    async def sweep(self) -> None:
        for row in await self._db.fetch(SQL.doubted_names):
            await self._check_uses(row["name"], confirmed_too=row["all"])
        for row in await self._db.fetch(SQL.unused_blobs):
            await self._remove_unused(row["scope"], row["digests"])
        for row in await self._db.fetch(SQL.abandoned_blobs):
            await self._delete(row["scope"], [row])

    async def unused(self, scope: str) -> list[str]:
        return [row["digest"] for row in await self._db.fetch(SQL.blobs_without_uses, scope=scope)]

    async def discard(self, scope: str, digests: Collection[str]) -> None:
        await self._db.fetch(SQL.expire_uploads, scope=scope, digests=list(digests))
        await self._remove_unused(scope, list(digests))

    async def unused_uploads(self) -> set[tuple[str, str]]:
        return {(row["scope"], row["digest"]) for row in await self._db.fetch(SQL.unused_uploads)}

    async def usage(self, scope: str) -> tuple[int, int]:
        ((count, size),) = await self._db.fetch(SQL.blob_usage, scope=scope)
        return count, size

    async def _store(self, scope: str, pieces: AsyncIterable[bytes], kept_seconds: int) -> str:
        """Each piece is a statement of its own, so no connection waits for the sender."""
        blob, digest, size = {"scope": scope, "id": uuid4()}, hashlib.sha256(), 0
        add_piece = partial(self._db.fetch, SQL.add_blob_piece, seconds=_LONGEST_WRITE_SECONDS, **blob)
        try:
            async for piece in in_even_pieces(pieces):
                await add_piece(start=size, bytes=piece)
                digest.update(piece)
                size += len(piece)
            whole = {"digest": digest.hexdigest(), "size": size, "seconds": kept_seconds}
            replaced = await self._db.fetch(SQL.publish_blob, **whole, **blob)
        except Exception:
            with suppress(StorageError):  # What cannot be deleted now is left to a sweep.
                await self._delete(scope, [blob])
            raise
        with suppress(StorageError):
            await self._delete(scope, replaced)
        return digest.hexdigest()

    async def _check_uses(self, name: str, *, confirmed_too: bool) -> None:
        """The uses are read before the logs, so the search sees whatever their writes stored."""
        of_name = {"scope": scope_of_name(name), "name": name}
        if uses := await self._db.fetch(SQL.finished_blob_uses, all=confirmed_too, **of_name):
            digests, writes = zip(*uses, strict=True)
            unnamed = list(await self._not_named(name, set(digests)))
            await self._db.fetch(SQL.settle_blob_uses, digests=digests, writes=writes, unnamed=unnamed, **of_name)
            await self._remove_unused(of_name["scope"], unnamed)

    async def _not_named(self, name: str, digests: set[str]) -> set[str]:
        """Those that are in no log with this name. If a log is replaced meanwhile, the new one is searched too."""
        scope, searched = scope_of_name(name), set[int]()
        while digests:
            logs = await self._db.fetch(SQL.logs_of_name, scope=scope, name=name)
            if not (sids := {log["sid"] for log in logs} - searched):
                break
            try:
                for sid in sids:
                    await self._take_out_named(scope, sid, digests)
            except zstandard.ZstdError:  # A repair may yet bring back what the bad frame named.
                return set()
            searched |= sids
        return digests

    async def _take_out_named(self, scope: str, sid: int, digests: set[str]) -> None:
        frames_after = partial(self._db.fetch, SQL.frames, scope=scope, sid=sid, count=256, budget=4 * PIECE_BYTES)
        after = -1
        while digests and (rows := await frames_after(after=after)):
            digests -= await asyncio.to_thread(_digests_in_frames, rows)
            after = rows[-1]["last_seq"]

    async def _remove_unused(self, scope: str, digests: list[str]) -> None:
        if digests:
            await self._delete(scope, await self._db.fetch(SQL.hide_unused_blobs, scope=scope, digests=digests))

    async def _delete(self, scope: str, hidden: Iterable[Any]) -> None:
        for blob in hidden:
            await self._db.fetch(SQL.delete_hidden_blob, scope=scope, id=blob["id"])


def _digests_in_frames(rows: list[Any]) -> set[str]:
    return {digest for row in rows for digest in digests_in(zstandard.decompress(row["frame"]))}


async def _just(content: bytes) -> AsyncIterator[bytes]:
    yield content
