"""All that each owner has in a database."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Collection, Mapping
from contextlib import suppress
from typing import Any

from persistence.errors import Damaged
from persistence.frames import PIECE_BYTES, make_frame
from persistence.names import scope_of_name, scope_of_owner
from persistence.owners import Holdings, Owners, StoredFile
from persistence.postgres.database import SQL, Database, Fetch
from persistence.postgres.log import PostgresLog
from persistence.schema.header import decode_header

_SUFFIX = ".jsonl.zstd"
_LOGS_AT_ONCE, _LOG_BYTES_AT_ONCE, _BLOBS_AT_ONCE = 200, 16 * 2**20, 50
_FRAMES_AT_ONCE, _HEADERS_AT_ONCE = 1000, 100
_CHANGES_READ_SECONDS = 2.0  # A replica reads the table `changes` when it is notified, and also once a second.


class PostgresOwners(Owners):
    def __init__(self, db: Database, log_of: Callable[[Mapping[str, Any]], PostgresLog]) -> None:
        self._db, self._log_of = db, log_of

    async def page(self, after: str, count: int) -> list[Holdings]:
        page: list[Holdings] = []
        while len(page) < count and (rows := await self._db.fetch(SQL.scopes, after=after, count=count - len(page))):
            page += [found for (scope,) in rows if (found := await self.holdings(scope))]
            after = rows[-1]["scope"]
        return page

    async def holdings(self, scope: str) -> Holdings | None:
        ((rows, header, *counts),) = await self._db.fetch(SQL.holdings, scope=scope)
        if not rows:
            return None
        return Holdings(scope, header and (_owner_in(header, scope) or await self._find_owner(scope)), *counts)

    async def names(self, scope: str) -> list[str]:
        return sorted(row["name"] for row in await self._db.fetch(SQL.names_of_owner, scope=scope))

    async def digests(self, scope: str) -> list[str]:
        return sorted(row["digest"] for row in await self._db.fetch(SQL.digests_of_owner, scope=scope))

    async def files_of(self, name: str) -> AsyncGenerator[StoredFile, None]:
        """One snapshot holds them, because another replica may move a log or merge its frames."""
        async with self._db.snapshot(scope := scope_of_name(name)) as fetch:
            for row in await fetch(SQL.stored_under, scope=scope, name=name):
                path, made_at = f"sessions/{name}{_SUFFIX}", row["made_at"]
                if row["state"] == "aside":
                    path = f"aside/{name}.{row['sid']:08x}.damaged"
                elif row["state"] == "trashed":
                    path = f"trash/{name}.{row['deleted_at']}{_SUFFIX}"
                    yield StoredFile(path.removesuffix(_SUFFIX) + ".json", made_at, _just(row["listing"] or b""))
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

    async def remove_rest(self, scope: str) -> None:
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
            if owner := next(filter(None, (_owner_in(row["header"], scope) for row in rows)), None):
                return owner
            after = rows[-1]["sid"]
        return None


def _owner_in(header: bytes, scope: str) -> str | None:
    with suppress(Damaged):
        if scope_of_owner(owner := decode_header(header).owner) == scope:
            return owner
    return None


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
