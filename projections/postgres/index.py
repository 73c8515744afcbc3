"""The index in PostgreSQL. Its rows commit with their events, so there is never anything to wait for."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from persistence.errors import Conflict, Gone, Unreadable
from persistence.names import Loggable, scope_of_name
from persistence.postgres.log import PostgresLog
from persistence.postgres.store import PostgresStore
from persistence.schema.header import Header
from persistence.schema.shapes import MAX_INT, Object
from persistence.store import START, Log, NewBatch, Position
from persistence.streams import commits_of, in_batches
from projections.filters import ARCHIVED, TOP_LEVEL, Filters, page_bounds
from projections.index import Checkpoint, Extent, Remembered, SessionIndex, View
from projections.listing import Listing, Order
from projections.postgres.branches import fill_branches
from projections.postgres.event_rows import LacksEventRows, fill_event_rows
from projections.postgres.history import SessionRows
from projections.postgres.listings import listing_in
from projections.postgres.marks import LacksMarks, fill_marks
from projections.postgres.outdated import OutdatedListings
from projections.postgres.preparing import Before, prepare, prepare_all
from projections.postgres.queries import SQL, conditions_of
from projections.postgres.replicas import Replicas
from projections.postgres.search.entries import PostgresEntries
from projections.postgres.search.indexer import Indexer
from projections.postgres.usage import sum_usage
from projections.registry import Registry, Saved, States
from projections.search.hits import Found, Hits, Search
from projections.search.query import Query
from projections.usage import UsageQuery, UsageSums

T = TypeVar("T")

logger = logging.getLogger(__name__)


class PostgresIndex(SessionIndex):
    def __init__(self, store: PostgresStore, registry: Registry) -> None:
        self._store, self._db, self._registry = store, store.db, registry
        self.replicas = Replicas(store)
        self.watchers = self.replicas.watchers
        self.indexer = Indexer(self._db)
        self.outdated = OutdatedListings(store, self.replicas)

    async def list(self, scope: str, filters: Filters, after: Order | None, count: int) -> Sequence[Listing]:
        conditions, values = conditions_of(scope, filters)
        after, through = page_bounds(filters, after)
        if after and after[0] > through:
            return []
        archived = "archived = :archived" if ARCHIVED in filters else "true"
        sql = (SQL.list_by_facet if "facets" in values else SQL.list).format(conditions=conditions, archived=archived)
        values["kinds"] = [False] if filters.get(TOP_LEVEL) else [False, True]
        rows = await self._db.fetch(sql, scope=scope, through=through, count=count, **_place(after), **values)
        return [listing_in(row) for row in rows]

    async def workspaces(
        self, scope: str, archived: bool, after: Order | None, count: int
    ) -> Sequence[tuple[Listing, int]]:
        rows = await self._db.fetch(SQL.workspaces, scope=scope, archived=archived, count=count, **_place(after))
        return [(listing_in(row), row["sessions"]) for row in rows]

    async def not_blank(self, names: Collection[str]) -> Collection[str]:
        return {row["name"] for row in await self._db.fetch(SQL.not_blank, names=list(names))}

    async def listing(self, name: str) -> Listing | None:
        rows = await self._db.fetch(SQL.listing, name=name)
        return listing_in(rows[0]) if rows else None

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T:
        assert isinstance(log, PostgresLog)
        # Each is tried once, because it may never get past a damaged frame.
        untried_backfills = {LacksMarks: fill_marks, LacksEventRows: fill_event_rows}
        while True:
            async with self._db.snapshot(log.scope) as fetch:
                if not (found := await fetch(SQL.session, sid=log.sid)):
                    raise log.gone_error()
                row, rows = found[0], SessionRows.of(fetch, log.sid, found[0], untried_backfills)
                try:
                    return await use_view(View(listing_in(row), row["seq"], rows))
                except (LacksMarks, LacksEventRows) as lack:
                    fill = untried_backfills.pop(type(lack))
            await fill(self._db, log, timeout)

    async def complete_branches(self, log: Log) -> None:
        assert isinstance(log, PostgresLog)
        await fill_branches(self._db, log)

    async def search(self, query: Query) -> Hits:
        search, pending = Search(query), self.pending(query.scope)
        sid, make_again = _sid(query.within) if query.within else None, partial(self.indexer.make_again, query.scope)

        async def find() -> Found:
            async with self._db.snapshot(query.scope) as fetch:
                return await search.find(PostgresEntries(fetch, query, sid, make_again))

        return replace(await search.run(find), pending=pending)

    async def usage(self, query: UsageQuery) -> UsageSums:
        pending = self.pending(query.scope)
        async with self._db.snapshot(query.scope) as fetch:
            return (await sum_usage(fetch, query))._replace(pending=pending)

    async def position_before(self, log: Log, seq: int) -> Position:
        return START  # The store finds a frame by its seq.

    def pending(self, scope: str | None, *, listings: bool = False) -> int:
        return self.outdated.by_scope.total() if scope is None else self.outdated.by_scope[scope]

    async def checkpoint(self, log: Log, header: Header) -> Checkpoint | None:
        assert isinstance(log, PostgresLog)
        for row in await self._db.fetch(SQL.checkpoint, scope=log.scope, sid=log.sid):
            log.advance(row["seq"], row["size"])
            if saved := msgspec.json.decode(row["states"], type=Saved):
                return Checkpoint(Position(0, row["states_seq"], 0), saved)
        return None

    async def look_up(
        self, log: Log, seq: int, message_ids: Sequence[str], *, ops: bool
    ) -> tuple[Collection[str], Sequence[Object]]:
        rows = SessionRows(partial(self._db.fetch, scope=log.scope), _sid(log))
        return await rows.places(message_ids, seq) if message_ids else {}, await rows.ops(seq) if ops else []

    async def prepare(
        self, log: Log | Header, batch: NewBatch, listing: Listing, before: States, states: States
    ) -> None:
        if isinstance(log, PostgresLog):
            known = Before.of(log, before, self.replicas.listing_at(log, batch.events[0].seq - 1))
        else:
            known = Before(scope_of_name(log.name), before)
        await prepare(self._registry, known, batch, listing, states)

    def prepare_all(self, header: Header, batches: AsyncIterator[NewBatch]) -> AsyncIterator[NewBatch]:
        return prepare_all(self._registry, header, batches)

    def update(self, log: Log, end: Position, listing: Listing, states: States) -> int:
        self.replicas.notify(log, end.seq, listing)
        return end.seq

    def release(self, log: Log) -> None:
        """A listing here is exact whether or not the log has a writer."""

    async def count(self, scope: str) -> int:
        return int(await self._db.value(SQL.count, scope=scope))

    async def size(self, scope: str) -> int:
        return 0 if scope else int(await self._db.value(SQL.size))

    def recheck(self, log: Log, *, from_scratch: bool = False) -> None:
        """The rows were made from events as they were written, so later damage to a frame does not make them wrong."""

    async def remember(self, log: Log, use: Callable[[Remembered], Awaitable[T]]) -> T | None:
        async def use_view(view: View) -> T:
            rows = view.rows
            assert isinstance(rows, SessionRows)
            extent = Extent(view.seq, MAX_INT, rows.context_seq)  # The rows commit with the events, so they cover all.
            return await use(Remembered(view.listing, extent, rows, partial(rows.ops, view.seq)))

        return await self.read(log, use_view)

    async def rebuild(self, scope: str) -> None:
        """Store each log again, which ends subscriptions to it. One that is written to meanwhile is left alone."""
        for row in await self._db.fetch(SQL.names, scope=scope):
            try:
                with suppress(Conflict, Gone):
                    if log := await self._store.find(row["name"]):
                        await self._store_again(log)
            except Unreadable as error:
                logger.warning("The log %s was not indexed again: %s", Loggable(row["name"]), error)

    def purging(self, names: Collection[str]) -> AbstractAsyncContextManager[None]:
        return nullcontext()  # The store drops a log's rows in the same statement as its frames.

    async def _store_again(self, log: PostgresLog) -> None:
        header, end, listing = await log.header(), log.end, await self.listing(log.name)
        if listing and listing.open_turn and listing.open_turn.runner:
            return  # Replacing the log would cut off the reply that a model is writing to it.
        batches = self.prepare_all(header, in_batches(commits_of(log.read()), join_chunks=header.version > 1))
        async with self._store.stage(header, batches) as staged:
            await self._store.publish(staged, (log, end))


def _sid(log: Log) -> int:
    assert isinstance(log, PostgresLog)
    return log.sid


def _place(after: Order | None) -> dict[str, object]:
    age, session_id = after or (-MAX_INT, "")
    return {"age": age, "session_id": session_id.encode()}
