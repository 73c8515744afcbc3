"""All that one owner has, as a tar archive: the files of a data folder, and each conversation as Markdown.

The archive is a series of **parts**: one for each session name, one for each attachment, and its end. The first entry
of a part has a cursor as its comment. Cursors sort in the order of the parts, so an archive can be begun at any part.
"""

import hashlib
import tarfile
from collections.abc import AsyncGenerator, AsyncIterable, AsyncIterator
from contextlib import aclosing, suppress
from dataclasses import dataclass
from typing import NamedTuple

from gateway.formats.markdown import write_markdown
from gateway.sessions.actors import Actors
from gateway.sessions.budget import Budget
from gateway.sessions.snapshot import Snapshot, take_snapshot
from gateway.sessions.writer import Writer
from persistence.errors import Conflict, Damaged, InvalidParams, NotFound, Unreadable
from persistence.names import id_of, without_scope
from persistence.owners import Holdings
from persistence.schema.events import encode
from persistence.spool import Spool, pieces
from persistence.store import LogStore

LAST_ENTRY = "complete.json"
# For entries that have no time of their own. It must not change, or a download could not resume inside one.
_NO_TIME = 946_684_800


class _Entry(NamedTuple):
    path: str
    modified_at: int
    content: Spool


@dataclass
class OwnerArchive:
    store: LogStore
    actors: Actors
    budget: Budget
    holdings: Holdings

    async def starting_at(self, start: str) -> AsyncGenerator[bytes, None]:
        """The parts from the one with this cursor on, or all of them if it is empty."""
        scope, owners = self.holdings.scope, self.store.owners
        if start and not start.partition("/")[2].startswith(scope):
            raise InvalidParams("`cursor` is not from an archive of this owner")
        for name in await owners.names(scope):
            if (cursor := f"session/{name}") >= start:
                async for piece in self._session(cursor, name):
                    yield piece
        # An attachment is stored before the commit that names it, so it must be looked for after the logs are read.
        for digest in await owners.digests(scope):
            if (cursor := f"upload/{scope}{digest}") >= start:
                async for piece in self._attachment(cursor, scope, digest):
                    yield piece
        yield self._end(f"whole/{scope}")

    async def _session(self, cursor: str, name: str) -> AsyncIterator[bytes]:
        """Its files are spooled at the gateway's pace, so nothing is held while the client takes them."""

        async def copy_files(writer: Writer) -> Snapshot | None:
            async with aclosing(self.store.owners.files_of(name)) as files:
                async for file in files:
                    entries.append(_Entry(f"data/{file.path}", file.modified_at, await self._spooled(file.pieces)))
            with suppress(NotFound, Unreadable):
                return await take_snapshot(writer)
            return None

        entries: list[_Entry] = []
        async with self.budget.exports.slot(self.holdings.scope, name):
            if snapshot := await self.actors.post_by_name(name, id_of(name) or name, copy_files):
                with suppress(NotFound, Unreadable):  # The log itself is in the archive, whatever it holds.
                    text = await self._spooled(write_markdown(snapshot))
                    entries.append(_Entry(f"conversations/{without_scope(name)}.md", _NO_TIME, text))
        for entry in entries:
            yield _header(entry.path, len(entry.content), entry.modified_at, cursor if entry is entries[0] else None)
            for piece in pieces(entry.content):
                yield piece
            yield _padding(len(entry.content))

    async def _attachment(self, cursor: str, scope: str, digest: str) -> AsyncIterator[bytes]:
        if (size := await self.store.blobs.size(scope, digest)) is None:
            return
        yield _header(f"data/blobs/{scope}{digest}", size, _NO_TIME, cursor)
        sent = 0
        async for piece in self.store.blobs.read(scope, digest, 0, size):
            yield piece
            sent += len(piece)
        if sent != size:
            raise Damaged(f"the attachment {digest} is shorter than it was")
        yield _padding(size)

    def _end(self, cursor: str) -> bytes:
        """The folder makes `data` a data folder even if the owner has only trash."""
        text = encode({"owner": self.holdings.owner, "ownerHash": self.holdings.owner_hash}) + b"\n"
        last = _header(LAST_ENTRY, len(text), _NO_TIME) + text + _padding(len(text))
        return _header("data/sessions/", 0, _NO_TIME, cursor) + last + bytes(2 * tarfile.BLOCKSIZE)

    async def _spooled(self, content: AsyncIterable[bytes]) -> Spool:
        spool = Spool(self.budget.spools, "")
        async for piece in content:
            spool.write(piece)
            spool.check_room()
        return spool


async def after_received(archive: AsyncIterator[bytes], count: int, sha256: str) -> AsyncIterator[bytes]:
    """All but the first bytes, which the client has. Raises Conflict if they are no longer the same."""
    digest, rest = hashlib.sha256(), b""
    while count and (piece := await anext(archive, None)) is not None:
        digest.update(skipped := piece[:count])
        count, rest = count - len(skipped), piece[count:]
    if digest.hexdigest() != sha256:
        raise Conflict("that part of the archive has changed; drop it, and ask again with only `cursor`")
    yield rest
    async for piece in archive:
        yield piece


def _header(path: str, size: int, modified_at: int, cursor: str | None = None) -> bytes:
    entry = tarfile.TarInfo(path)
    entry.size, entry.mtime, entry.pax_headers = size, modified_at, {"comment": cursor} if cursor else {}
    entry.type, entry.mode = (tarfile.DIRTYPE, 0o700) if path.endswith("/") else (tarfile.REGTYPE, 0o600)
    return entry.tobuf(tarfile.PAX_FORMAT)


def _padding(size: int) -> bytes:
    return bytes(-size % tarfile.BLOCKSIZE)
