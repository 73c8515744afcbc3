"""Making a listing again when an earlier release made it, and adding the rows which that release left out."""

import asyncio
import logging
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from time import monotonic
from typing import Any

from msgspec.structs import replace

from persistence.errors import Gone, StorageError, Unreadable
from persistence.postgres.log import PostgresLog
from persistence.postgres.store import PostgresStore
from persistence.schema.events import encode
from projections.folds import BUILT_IN
from projections.folds.meta_digests import digests_of
from projections.folds.origin import ORIGIN
from projections.postgres.backfill import fill_entries
from projections.postgres.event_rows import fill_event_rows
from projections.postgres.listings import facet_columns, listing_in
from projections.postgres.marks import fill_marks
from projections.postgres.queries import SQL
from projections.postgres.replicas import Replicas
from projections.postgres.usage import usage_arguments
from projections.renewal import renewed
from projections.usage_rows import UsageChanges

_POLL_SECONDS = 1.0
_START_SECONDS = 1.0  # Starting waits this long, so that a small database is right from its first call.
_LOGS_AT_ONCE = 500
_REST = 10  # After losing to a replica that wrote meanwhile, wait this many times as long as was wasted.

logger = logging.getLogger(__name__)


class OutdatedListings:
    """Every replica does this work, each in an order of its own. Only rows of the index change."""

    def __init__(self, store: PostgresStore, replicas: Replicas) -> None:
        self._store, self._db, self._replicas = store, store.db, replicas
        self.by_scope = Counter[str]()
        self._tried = asyncio.Event()

    @asynccontextmanager
    async def being_renewed(self) -> AsyncIterator[None]:
        await self._count()
        task = asyncio.create_task(self._run())
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._tried.wait(), _START_SECONDS)
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    async def _run(self) -> None:
        while True:
            try:
                wasted = await self._renew_some() if self.by_scope else 0
                self._tried.set()
                await self._count()
                await asyncio.sleep(_REST * wasted if self.by_scope else _POLL_SECONDS)
            except Exception as error:
                if not isinstance(error, StorageError):  # `Replicas` reports an outage.
                    logger.exception("Renewing the listings of an earlier release failed")
                await asyncio.sleep(_POLL_SECONDS)

    async def _count(self) -> None:
        self.by_scope = Counter({row["scope"]: row["count"] for row in await self._db.fetch(SQL.count_outdated)})

    async def _renew_some(self) -> float:
        """Returns the seconds spent on logs that changed while they were read."""
        wasted = 0.0
        for (sid,) in await self._db.fetch(SQL.some_outdated, count=_LOGS_AT_ONCE):
            for row in await self._db.fetch(SQL.outdated, sid=sid):  # Another replica may have seen to it by now.
                began = monotonic()
                with suppress(Gone):
                    if await self._renew(row):
                        self.by_scope -= Counter([row["scope"]])
                    else:
                        wasted += monotonic() - began
        return wasted

    async def _renew(self, row: Any) -> bool:
        # This object is not shared with the log's users, so it goes on ending at the row's seq.
        log, stored = PostgresLog(self._db, row, lambda log: None), listing_in(row)
        await fill_marks(self._db, self._store.log_of(row))
        await fill_event_rows(self._db, self._store.log_of(row))
        usage = UsageChanges()
        try:
            listing, folded = await renewed(stored, log, usage.add)
            states, began_at = encode(BUILT_IN.save(folded)), ORIGIN.of(folded).began_at
        except Unreadable:  # The history is read from the index's rows, which are sound.
            count, digests = await self._db.value(SQL.count_messages, sid=log.sid), digests_of(stored.meta or {})
            listing = replace(stored, message_count=count, meta_digests=stored.meta_digests or digests)
            states, began_at = None, None
        await fill_entries(self._db, log, listing, began_at)
        values = {"listing": encode(listing), "states": states, **facet_columns(log.scope, listing)}
        usage.removed.update(usage.rows)  # A row that is there may have been made from an edit of its reply.
        values |= usage_arguments(usage)
        if not await self._db.value(SQL.renew, sid=log.sid, seq=row["seq"], replica=self._db.runner_hash, **values):
            return False
        self._replicas.notify(self._store.log_of(row), row["seq"], listing)
        return True
