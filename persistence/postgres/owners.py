"""All that each owner has in a database."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from persistence.errors import Damaged
from persistence.frames import PIECE_BYTES, make_frame
from persistence.layout import aside_path, log_path, trash_paths
from persistence.names import scope_of_name
from persistence.owners import Holdings, Owners, StoredFile, owner_named_in
from persistence.postgres.database import SQL, Database, Fetch
from persistence.postgres.log import PostgresLog
from persistence.schema.header import Header, decode_header

_LOGS_AT_ONCE, _LOG_BYTES_AT_ONCE, _BLOBS_AT_ONCE = 200, 16 * 2**20, 50
_FRAMES_AT_ONCE, _HEADERS_AT_ONCE = 1000, 100
_CHANGES_READ_SECONDS = 2.0  # A replica reads the table `changes` when it is notified, and also once a second.


class PostgresOwners(Owners):
    def __init__(self, db: Database, log_of: Callable[[Mapping[str, Any]], PostgresLog]) -> None:
        self._db, self._log_of = db, log_of

    async def scopes_after(self, after: str, count: int) -> list[str]:
        return [row["scope"] for row in await self._db.fetch(SQL.scopes, after=after, count=count)]

    async def holdings(self, scope: str) -> Holdings | None:
        ((rows, header, sessions, trashed, logs, trash, aside, blobs, blob_bytes),) = await self._db.fetch(
            SQL.holdings, scope=scope
        )
        if not rows:
            return None
        owner = header and (owner_named_in(_decoded([header]), scope) or await self._find_owner(scope))
        return Holdings.of(scope, owner, (sessions, trashed, blobs), (logs, trash, aside, blob_bytes))

    async def names(self, scope: str) -> list[str]:
        return sorted(row["name"] for row in await self._db.fetch(SQL.names_of_owner, scope=scope))

    async def digests(self, scope: str) -> list[str]:
        return sorted(row["digest"] for row in await self._db.fetch(SQL.digests_of_owner, scope=scope))

    async def files_of(self, name: str) -> AsyncGenerator[StoredFile, None]:
        """One snapshot holds them, because another replica may move a log or merge its frames."""
        async with self._db.snapshot(scope := scope_of_name(name)) as fetch:
            for row in await fetch(SQL.stored_under, scope=scope, name=name):
                path, made_at = log_path(name), row["made_at"]
                if row["state"] == "aside":
                    path = aside_path(name, row["sid"])
                elif row["state"] == "trashed":
                    path, listing_path = trash_paths(name, row["deleted_at"])
                    yield StoredFile(listing_path, made_at, _just(row["listing"] or b""))
                yield StoredFile(path, made_at, _as_file(fetch, row))

    async def remove_logs(self, scope: str) -> Collection[str]:
        """A writer here is ready for its log to go at any moment, because another replica may purge it."""
        assert scope
        sizes = await self._db.fetch(SQL.sizes_of_owner, scope=scope)
        for sids in _in_batches(sizes):
            for row in await self._db.fetch(SQL.erase_logs, scope=scope, sids=sids, replica=self._db.runner_hash):
                if row["state"] == "present":
                    self._log_of(row).mark_gone()
        return ()

    async def remove_attachments_and_records(self, scope: str) -> None:
        assert scope
        while await self._db.fetch(SQL.erase_blobs, scope=scope, count=_BLOBS_AT_ONCE):
            pass
        # These rows have the sessions' ids, which the other replicas need in order to tell their subscribers.
        if await self._db.value(SQL.has_unread_changes, scope=scope, replica=self._db.runner_id):
            await asyncio.sleep(_CHANGES_READ_SECONDS)
        await self._db.fetch(SQL.erase_rest, scope=scope)

    async def _find_owner(self, scope: str) -> str | None:
        after = 0
        while rows := await self._db.fetch(SQL.headers_of_owner, scope=scope, after=after, count=_HEADERS_AT_ONCE):
            if owner := owner_named_in(_decoded(row["header"] for row in rows), scope):
                return owner
            after = rows[-1]["sid"]
        return None


def _decoded(headers: Iterable[bytes]) -> Iterator[Header]:
    for header in headers:
        with suppress(Damaged):
            yield decode_header(header)


def _in_batches(sizes: list[Any]) -> list[list[int]]:
    """Each batch is one statement, which should be short."""
    batches, room = list[list[int]](), 0
    for sid, size in sizes:
        if size > room or not batches or len(batches[-1]) == _LOGS_AT_ONCE:
            batches.append([])
            room = _LOG_BYTES_AT_ONCE
        batches[-1].append(sid)
        room -= size
    return batches


async def _as_file(fetch: Fetch, log: Mapping[str, Any]) -> AsyncGenerator[bytes, None]:
    """The rows hold the same frames as a file would, except for the first, which has the header."""
    yield make_frame(log["header"] + b"\n")
    seq, limits = -1, {"count": _FRAMES_AT_ONCE, "budget": 4 * PIECE_BYTES}
    while seq != log["seq"] and (rows := await fetch(SQL.frames, sid=log["sid"], after=seq, **limits)):
        yield b"".join(row["frame"] for row in rows)
        seq = rows[-1]["last_seq"]


async def _just(content: bytes) -> AsyncGenerator[bytes, None]:
    yield content
