"""The index in PostgreSQL. Its rows commit with their events, so there is never anything to wait for."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Sequence
from contextlib import AbstractAsyncContextManager, nullcontext, suppress
from functools import partial
from typing import TypeVar

import msgspec
from msgspec.structs import replace

from persistence.errors import Conflict, Gone, Unreadable
from persistence.frames import PIECE_BYTES
from persistence.names import Loggable
from persistence.postgres.log import IndexRows, PostgresLog
from persistence.postgres.store import PostgresStore
from persistence.schema.attachments import may_hold_detached
from persistence.schema.events import encode
from persistence.schema.header import Header
from persistence.schema.shapes import MAX_INT, Object
from persistence.store import START, Log, NewBatch, Position
from persistence.streams import commits_of, in_batches
from projections.filters import ARCHIVED, Filters, page_bounds
from projections.folds import BUILT_IN_KEYS
from projections.folds.history_counts import WholeLog
from projections.folds.origin import ORIGIN
from projections.index import Checkpoint, Extent, Remembered, SessionIndex, View
from projections.listing import Listing, Order, decode_listing, listing_from_states
from projections.mark_rows import MarkFinder
from projections.postgres.branches import branch_arguments, fill_branches
from projections.postgres.event_rows import LacksEventRows, event_row_arguments, fill_event_rows
from projections.postgres.history import SessionRows
from projections.postgres.marks import LacksMarks, fill_marks
from projections.postgres.outdated import OutdatedListings
from projections.postgres.queries import SQL, conditions_of
from projections.postgres.replicas import Replicas
from projections.postgres.rows import RowChanges, columns_outside_listed, list_columns
from projections.postgres.search.entries import PostgresEntries
from projections.postgres.search.vocabulary import WordLists
from projections.postgres.usage import sum_usage, usage_arguments
from projections.registry import Registry, Saved, States
from projections.search.hits import Found, Hits, Search
from projections.search.query import Query
from projections.usage import UsageQuery, UsageSums
from projections.usage_rows import UsageChanges

T = TypeVar("T")

_EVENTS_BETWEEN_CHECKPOINTS = 256

logger = logging.getLogger(__name__)


class PostgresIndex(SessionIndex):
    def __init__(self, store: PostgresStore, registry: Registry) -> None:
        self._store, self._db, self._registry = store, store.db, registry
        self.replicas = Replicas(store)
        self.watchers = self.replicas.watchers
        self.word_lists = WordLists(self._db)
        self.outdated = OutdatedListings(store, self.replicas)

    async def list(self, scope: str, filters: Filters, after: Order | None, count: int) -> Sequence[Listing]:
        conditions, values = conditions_of(filters)
        after, through = page_bounds(filters, after)
        if after and after[0] > through:
            return []
        archived = "archived = :archived" if ARCHIVED in filters else "true"
        sql = (SQL.list_by_facet if "facets" in values else SQL.list).format(conditions=conditions, archived=archived)
        rows = await self._db.fetch(sql, scope=scope, through=through, count=count, **_place(after), **values)
        return [decode_listing(row["listing"]) for row in rows]

    async def workspaces(
        self, scope: str, archived: bool, after: Order | None, count: int
    ) -> Sequence[tuple[Listing, int]]:
        rows = await self._db.fetch(SQL.workspaces, scope=scope, archived=archived, count=count, **_place(after))
        return [(decode_listing(row["listing"]), row["sessions"]) for row in rows]

    async def not_blank(self, names: Collection[str]) -> Collection[str]:
        return {row["name"] for row in await self._db.fetch(SQL.not_blank, names=list(names))}

    async def listing(self, name: str) -> Listing | None:
        text = await self._db.value(SQL.listing, name=name)
        return decode_listing(text) if text else None

    async def read(self, log: Log, use_view: Callable[[View], Awaitable[T]], timeout: float | None = None) -> T:
        assert isinstance(log, PostgresLog)
        # Each is tried once, or a replica of an earlier release that kept writing would keep this from ever ending.
        untried_backfills = {LacksMarks: fill_marks, LacksEventRows: fill_event_rows}
        while True:
            async with self._db.snapshot(log.scope) as fetch:
                if not (found := await fetch(SQL.session, sid=log.sid)):
                    raise log.gone_error()
                row, rows = found[0], SessionRows.of(fetch, log.sid, found[0], untried_backfills)
                try:
                    return await use_view(View(decode_listing(row["listing"]), row["seq"], rows))
                except (LacksMarks, LacksEventRows) as lack:
                    fill = untried_backfills.pop(type(lack))
            await fill(self._db, log, timeout)

    async def complete_branches(self, log: Log) -> None:
        assert isinstance(log, PostgresLog)
        await fill_branches(self._db, log)

    async def search(self, query: Query) -> Hits:
        search, pending = Search(query), self.pending(query.scope)
        self.word_lists.active_scopes.add(query.scope)

        async def find() -> Found:
            async with self._db.snapshot(query.scope) as fetch:
                return await search.find(PostgresEntries(fetch, query, _sid(query.within) if query.within else None))

        return replace(await search.run(find), pending=pending)

    async def usage(self, query: UsageQuery) -> UsageSums:
        pending = self.pending(query.scope)
        async with self._db.snapshot(query.scope) as fetch:
            return (await sum_usage(fetch, query))._replace(pending=pending)

    async def position_before(self, log: Log, seq: int) -> Position:
        return START  # The store finds a frame by its seq.

    def pending(self, scope: str | None, *, listings: bool = False) -> int:
        return self.outdated.by_scope.total() if scope is None else self.outdated.by_scope[scope]

    @property
    def log_version(self) -> int:
        return self.replicas.log_version

    async def checkpoint(self, log: Log, header: Header) -> Checkpoint | None:
        assert isinstance(log, PostgresLog)
        for row in await self._db.fetch(SQL.checkpoint, scope=log.scope, sid=log.sid):
            log.advance(row["seq"], row["size"])
            return Checkpoint(Position(0, row["states_seq"], 0), msgspec.json.decode(row["states"], type=Saved))
        return None

    async def look_up(
        self, log: Log, seq: int, message_ids: Sequence[str], *, ops: bool
    ) -> tuple[Collection[str], Sequence[Object]]:
        rows = SessionRows(partial(self._db.fetch, scope=log.scope), _sid(log))
        return await rows.places(message_ids, seq) if message_ids else {}, await rows.ops(seq) if ops else []

    async def prepare(self, log: Log | None, batch: NewBatch, listing: Listing, before: States, states: States) -> None:
        # A checkpoint holds the drafts, so saving one with each chunk would cost the square of a reply's length.
        due = any(event.seq % _EVENTS_BETWEEN_CHECKPOINTS == 0 for event in batch.events)
        save = log is None or listing.open_turn is None or due
        listed = log and self.replicas.last_listing(log)
        announce = not listed or _as_listed(listed) != _as_listed(listing)
        batch.index_rows = await self._rows(
            log, batch, listing, states, MarkFinder(before), save=save, announce=announce
        )

    async def prepare_all(self, header: Header, batches: AsyncIterator[NewBatch]) -> AsyncIterator[NewBatch]:
        whole = WholeLog(self._registry)
        finder = MarkFinder(whole.states)
        batch: NewBatch | None = NewBatch([], b"")  # The store makes the session's row from the first batch.
        while batch:
            if may_hold_detached(batch.lines):  # An application's projections are left to the actor, which reads blobs.
                whole.states = {key: whole.states[key] for key in BUILT_IN_KEYS}
            for event in batch.events:
                whole.apply(event)
            listing = listing_from_states(header, whole.states)
            batch.index_rows = await self._rows(None, batch, listing, whole.states, finder, save=True, announce=False)
            yield batch
            batch = await anext(batches, None)

    def update(self, log: Log, end: Position, listing: Listing, states: States) -> int:
        self.replicas.notify(log, end.seq, listing)
        self.word_lists.active_scopes.add(log.scope)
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

    async def _rows(
        self,
        log: Log | None,
        batch: NewBatch,
        listing: Listing,
        states: States,
        finder: MarkFinder,
        *,
        save: bool,
        announce: bool,
    ) -> IndexRows:
        small = len(batch.lines) <= PIECE_BYTES
        rows = RowChanges(batch.events) if small else await asyncio.to_thread(RowChanges, batch.events)
        usage = UsageChanges(batch.events) if small else await asyncio.to_thread(UsageChanges, batch.events)
        marks = finder.find(batch.events) if small else await asyncio.to_thread(finder.find, batch.events)
        rows.set_title(listing, ORIGIN.of(states).began_at)
        checkpoint = encode(self._registry.save(states)) if save else None
        others = columns_outside_listed(listing) | usage_arguments(usage) | branch_arguments(batch.events)
        others |= event_row_arguments(log, batch)
        others["marks"] = marks or None  # Most commits have none, and a null saves them the call.
        return IndexRows(rows.changes, rows.entry_texts, list_columns(listing), checkpoint, announce, **others)


def _sid(log: Log) -> int:
    assert isinstance(log, PostgresLog)
    return log.sid


def _place(after: Order | None) -> dict[str, object]:
    age, session_id = after or (-MAX_INT, "")
    return {"age": age, "session_id": session_id.encode()}


def _as_listed(listing: Listing) -> tuple[Listing, bool]:
    """The listing without what changes at every chunk. `history_seq` stays, because a search goes stale with it."""
    return replace(listing, open_turn=None), listing.open_turn is None
