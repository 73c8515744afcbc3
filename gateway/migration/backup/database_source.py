"""PostgreSQL as the source of a backup. All of it is read in one snapshot, so nothing ever moves."""

import re
from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Mapping
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any
from uuid import UUID
from zlib import crc32

from gateway.migration.backup.source import ENDING_BYTES, Item, Listed, Source
from persistence.blobs import UPLOAD_SECONDS
from persistence.errors import Damaged, StorageError
from persistence.files.blob_folder import UNUSED
from persistence.frames import make_frame
from persistence.layout import aside_path, log_path, trash_paths
from persistence.postgres.database import SQL as STORE_SQL
from persistence.postgres.database import Database, Fetch
from persistence.queries import queries_beside
from persistence.schema.header import Header, decode_header
from persistence.schema.messages import new_id
from persistence.store import START, Position

SQL = queries_beside(__file__)
_FRAMES_AT_ONCE, _TEXT_AT_ONCE, _PIECES_AT_ONCE = 1000, 4 * 2**20, 16
_FILE_NAME = re.compile(r"[\w%~@-]+", re.ASCII)


@asynccontextmanager
async def open_database(url: str) -> AsyncIterator[Source]:
    db = Database(url, f"backup-{new_id()}")
    async with db.opened(upgrade=False), db.snapshot() as fetch:
        await fetch(SQL.hold)
        ((name, oid),) = await fetch(SQL.place)
        yield _DatabaseSource(fetch, f"the database {name} (oid {oid})")


class _DatabaseSource(Source):
    def __init__(self, fetch: Fetch, place: str) -> None:
        self._fetch, self.place = fetch, place

    async def receipts(self) -> set[str]:
        return {row["digest"] for row in await self._fetch(STORE_SQL.receipts)}

    async def unfinished_redactions(self) -> set[str]:
        rows = await self._fetch(STORE_SQL.redactions) if await self._fetch(SQL.has_table, name="redactions") else []
        return {row["name"] for row in rows}

    async def list(self) -> Listed:
        items = [item for row in await self._fetch(SQL.logs) for item in self._files_of_log(row)]
        if await self._fetch(SQL.has_table, name="blobs"):
            items += [item for row in await self._fetch(SQL.attachments) for item in self._files_of_attachment(row)]
        return Listed(items, set())

    def _files_of_attachment(self, row: Mapping[str, Any]) -> Iterator[Item]:
        path = "blobs/" + _safe(row["scope"] + row["digest"])
        yield _Attachment(path, row["digest"], row["size"], fetch=self._fetch, id=row["id"])
        if not row["used"]:
            uploaded_at = row["kept_until"] - UPLOAD_SECONDS * 1000
            yield _Text(path + UNUSED, str(uploaded_at), 0, uploaded_at * 10**6, text=b"")

    def _files_of_log(self, row: Mapping[str, Any]) -> Iterator[Item]:
        name, sid, line = _safe(row["name"]), row["sid"], row["header"]
        path, modified_ns = log_path(name), None
        if row["state"] == "trashed":
            (path, listing_path), listing = trash_paths(name, row["deleted_at"]), row["listing"] or b""
            yield _Text(listing_path, str(crc32(listing)), len(listing), text=listing)
        elif row["state"] == "aside":  # Emptying the trash goes by this file's time.
            path, modified_ns = aside_path(name, sid), row["made_at"] * 10**6
        version, first = f"{sid}:{row['seq']}:{row['size']}:{crc32(line)}", make_frame(line + b"\n")
        size = len(first) + row["size"]
        yield _Log(path, version, size, modified_ns, row["seq"], fetch=self._fetch, sid=sid, line=line, first=first)


@dataclass(kw_only=True)
class _Text(Item):
    text: bytes

    async def read(self, after: Position = START) -> AsyncGenerator[bytes, None]:
        yield self.text


@dataclass(kw_only=True)
class _Attachment(Item):
    fetch: Fetch
    id: UUID

    async def read(self, after: Position = START) -> AsyncGenerator[bytes, None]:
        start = -1
        while rows := await self.fetch(SQL.pieces, id=self.id, after=start, count=_PIECES_AT_ONCE):
            yield b"".join(row["bytes"] for row in rows)
            start = rows[-1]["start"]


@dataclass(kw_only=True)
class _Log(Item):
    """The rows of a log hold the same frames as its file would, except for the first, which has the header."""

    fetch: Fetch
    sid: int
    line: bytes
    first: bytes

    async def read(self, after: Position = START) -> AsyncGenerator[bytes, None]:
        if after == START:
            yield self.first
        seq, limits = after.seq, {"count": _FRAMES_AT_ONCE, "budget": _TEXT_AT_ONCE}
        while seq != self.seq and (rows := await self.fetch(STORE_SQL.frames, sid=self.sid, after=seq, **limits)):
            yield b"".join(row["frame"] for row in rows)
            seq = rows[-1]["last_seq"]

    async def header(self) -> Header | None:
        with suppress(Damaged):
            return decode_header(self.line)
        return None

    async def ending_at(self, end: Position) -> bytes:
        rows = await self.fetch(SQL.ending, sid=self.sid, seq=end.seq, count=ENDING_BYTES)
        return rows[0][0] if rows else b""


def _safe(name: str) -> str:
    if not _FILE_NAME.fullmatch(name):
        raise StorageError(f"the database holds the name {name!r}, which no gateway would have given")
    return name
