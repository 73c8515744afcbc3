"""The PostgreSQL back end, put together."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext, suppress
from pathlib import Path
from typing import TypeVar

from gateway.backends.base import Events, InTrash, Usage
from gateway.backends.postgres.copying import download, stage
from gateway.backends.postgres.entries import Entries, Row
from gateway.backends.postgres.ledger import PostgresLedger, read_log
from gateway.data_folder import CannotServe
from gateway.fiber import Fiber
from gateway.sessions.commit import Commit
from gateway.sessions.ledger import Ledger
from gateway.sessions.services import Services
from gateway.sessions.summary import ListCursor, SessionList, Summary, listed_size, summarise_live
from persistence.errors import Conflict, Gone, SessionError, StorageError, Unreadable
from persistence.folder import Folder
from persistence.log import START, Position
from persistence.postgres import Database
from persistence.receipts import digest_of
from persistence.schema.events import encode
from persistence.schema.header import Header
from persistence.trash import Trashed
from projections.catalog import Entry, Filters
from projections.listing import Fault, Listing
from projections.paging import PAGE_BYTES, fitting, make_cursor, read_cursor
from projections.postgres import reader
from projections.postgres.sessions import MIGRATIONS, Sessions
from projections.search import Hits, Query
from projections.views import View

T = TypeVar("T")


class PostgresBackend:
    """Implements Backend, and Index too: rows commit with their events, so there is never anything to wait for."""

    spool: Path | None = None

    def __init__(self, url: str, services: Services) -> None:
        self._services, self._db = services, Database(url)
        self.sessions = Sessions(self._db, services.policy.runner)
        self._entries = Entries(self.sessions, services)
        self.index = self

    async def start(self, fiber: Fiber) -> None:
        fiber.effect(self._db.close)
        try:
            await self._db.open(MIGRATIONS)
            steps = await self._entries.join()
        except (SessionError, ValueError) as error:
            raise CannotServe(f"cannot use the database: {error}") from None
        fiber.effect(self._entries.leave)
        watching = Fiber("the watch on other replicas")
        fiber.effect(watching.dispose)
        for step in steps:
            watching.spawn(self._entries.repeat(step))

    async def is_ready(self) -> bool:
        with suppress(SessionError, TimeoutError):
            return not await asyncio.wait_for(self._db.value("SELECT pg_is_in_recovery()"), 2)
        return False

    async def find(self, name: str) -> Row | None:
        head = await self.sessions.head(name)
        return self._entries.hold(head) if head else None

    async def attach(self, name: str) -> Ledger | None:
        return await PostgresLedger.attach(name, self.sessions, self._entries, self._services)

    async def create(self, name: str, header: Header, decide: Callable[[Commit], object]) -> Ledger | None:
        ledger = PostgresLedger(header, self.sessions, self._entries, self._services)
        return ledger if await ledger.create(decide) else None

    async def rewrite(self, name: str, source: Ledger | None, work: Callable[[Folder, int | None], T]) -> T:
        old = _row(source.entry) if source else None
        replaced = (old.sid, source.seq) if old and source and old.name == name else None
        async with self._workshop(old, source.seq if source else -1) as (folder, size):
            before = folder.stamp(name)
            result = await asyncio.to_thread(work, folder, size)
            if folder.stamp(name) != before:
                await self._publish(folder.path(name), replaced)
                await self._entries.refresh([old] if old else [])
        return result

    async def inspect(self, ledger: Ledger, work: Callable[[Folder], T], is_sound: Callable[[T], bool]) -> T:
        async with self._workshop(_row(ledger.entry), ledger.seq) as (folder, _):
            return await asyncio.to_thread(work, folder)

    async def read(self, entry: Entry, look: Callable[[View | None, int], Awaitable[T]]) -> T:
        async with self._db.snapshot() as db:
            if session := await reader.Session.find(db, _row(entry).sid):
                return await look(session, session.seq)
        raise Gone(f"no session {entry.listing.id!r}")

    def progress(self, entry: Entry) -> float:
        return 1.0

    async def read_events(
        self, entry: Entry, after: int, limit: int, near: Position | None = None, budget: int = PAGE_BYTES
    ) -> Events:
        row, lines = _row(entry), list[bytes]()
        head = row.seq
        try:
            async for events in read_log(self.sessions, row.sid, after, min(head, after + limit)):
                for line in map(encode, events):
                    if (budget := budget - len(line)) < 0 and lines:
                        return Events(lines, True, START)
                    lines.append(line)
        except Unreadable as error:
            return Events(lines, False, START, Fault.of(error, None))
        return Events(lines, after + len(lines) < head, START)

    async def page(self, filters: Filters, limit: int, cursor: str | None, *, hide_blank: bool) -> SessionList:
        after = None if cursor is None else read_cursor(cursor, ListCursor)[1:]
        found = await self.sessions.page(filters, after, limit + 1, hide_blank=hide_blank)
        taken = found[: fitting(map(listed_size, found), limit)]
        more = make_cursor("list", -taken[-1].updated_at, taken[-1].id) if len(found) > len(taken) else None
        return SessionList([summarise_live(listing, self._services) for listing in taken], more, 0)

    async def summary(self, entry: Entry) -> Summary:
        return summarise_live(entry.listing, self._services)

    async def search(self, query: Query) -> Hits:
        async with self._db.snapshot() as db:
            return await reader.search(db, query, _row(query.within).sid if query.within else None)

    async def counts(self, scope: str) -> tuple[int, int, int]:
        return await self.sessions.count(scope), 0, 0

    async def usage(self, scope: str, largest: int) -> tuple[Usage, list[tuple[Listing, int]]]:
        sizes, index = await self.sessions.sizes(scope), 0 if scope else await self.sessions.index_size()
        usage = Usage(await self.sessions.count(scope), sizes.get("present", 0), index, sizes.get("trashed", 0), 0)
        return usage, [(head.listing, head.size) for head in await self.sessions.largest(scope, largest)]

    async def reindex(self, scope: str) -> None:
        """Store each log again. One that is written to meanwhile is left as it is; subscriptions to the rest end."""
        for name in await self.sessions.names(scope):
            with suppress(Conflict, Gone):
                if entry := await self.find(name):
                    seq = entry.seq
                    async with self._workshop(entry, seq) as (folder, _):
                        await self._publish(folder.path(entry.name), (entry.sid, seq))
                    self._entries.advance(entry, None)

    async def compact(self, ledger: Ledger) -> str | None:
        return "logs in PostgreSQL are not repacked"

    async def put_in_trash(self, entry: Entry, now: int) -> None:
        at = max([now, *(earlier.deleted_at + 1 for earlier in await self.trashed(entry.scope, entry.name))])
        moved = await self.sessions.move(_row(entry).sid, "present", "trashed", at)
        self._entries.advance(_row(entry), None)
        self._entries.tell(_row(entry).sid)
        if not moved:
            raise Gone(f"no session {entry.listing.id!r}")

    async def trashed(self, scope: str, name: str | None = None) -> list[Trashed]:
        return list(await self.sessions.trashed(scope, name))

    async def describe(self, items: list[Trashed]) -> list[InTrash]:
        sids = await self.sessions.trashed(items[0].scope) if items else {}
        heads = await self.sessions.heads([sids[item] for item in items if item in sids])
        return [InTrash(item, head.listing, head.size) for item in items if (head := heads.get(sids.get(item, 0)))]

    async def take_back(self, item: Trashed) -> None:
        sid = (await self.sessions.trashed(item.scope, item.name)).get(item)
        if not (sid and await self.sessions.move(sid, "trashed", "present")):
            raise Conflict("the id came into use, or the session left the trash, just now")
        await self._announce(sid)

    def purging(self, names: Collection[str]) -> AbstractAsyncContextManager[None]:
        return nullcontext()

    async def purge(self, name: str, *, keep_present: bool) -> None:
        entry = await self.find(name)
        await self.sessions.purge(name, keep_present=keep_present)
        if entry and not keep_present:
            self._entries.advance(entry, None)
            self._entries.tell(entry.sid)

    async def has_receipt(self, name: str, key: str) -> bool:
        return await self.sessions.has_receipt(digest_of(name, key))

    async def add_receipt(self, name: str, key: str) -> None:
        await self.sessions.add_receipts([digest_of(name, key)])

    @asynccontextmanager
    async def _workshop(self, source: Row | None, through: int) -> AsyncIterator[tuple[Folder, int | None]]:
        """A temporary folder with a copy of a log, so that forks and imports are made by the same code as for files."""
        try:
            with tempfile.TemporaryDirectory(prefix="sessiongate-") as path:
                folder = Folder(Path(path))
                folder.sessions.mkdir()
                yield (
                    folder,
                    await download(self.sessions, source.sid, through, folder.path(source.name)) if source else None,
                )
        except OSError as error:
            raise StorageError(f"the temporary folder could not be used: {error.strerror or error}") from error

    async def _publish(self, path: Path, replaced: tuple[int, int] | None) -> None:
        sid = await stage(self.sessions, self._services.registry, path)
        if not await self.sessions.move(sid, "staged", "present", replaced=replaced):
            await self.sessions.drop(sid)
            raise Conflict("another replica wrote to that session just now; nothing was changed")
        if replaced:
            self._entries.tell(replaced[0])
        await self._announce(sid)

    async def _announce(self, sid: int) -> None:
        self._entries.tell(sid)
        for head in (await self.sessions.heads([sid])).values():
            self._services.changed(self._entries.hold(head))


def _row(entry: Entry) -> Row:
    assert isinstance(entry, Row)
    return entry
