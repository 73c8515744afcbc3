"""Learning what other replicas do: which logs they change, and whether they are still alive."""

import asyncio
import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from itertools import count, islice
from time import monotonic
from typing import Any
from weakref import WeakKeyDictionary

from persistence.errors import StorageError
from persistence.names import hash_of
from persistence.postgres.database import SQL as STORE_SQL
from persistence.postgres.log import PostgresLog
from persistence.postgres.store import PostgresStore
from persistence.store import Log
from projections.listing import WAITING, Listing
from projections.postgres.listings import listing_in
from projections.postgres.queries import SQL
from projections.watchers import Watchers
from projections.workers import Workers

_CHANNEL = "sessiongate"
# A notice may say that a prompt is waiting, or that a worker has asked for one.
_PROMPT, _WORKER = "prompt", "worker"
_POLL_SECONDS = 1.0  # This is also the longest that a lost notification delays anything.
_NOTIFY_SECONDS = 0.005
_SIDS_A_NOTICE = 350  # A payload must stay under 8,000 bytes.
_POLLS_BETWEEN_CLEANUPS = 300
_OUTAGE_SECONDS = 4
_RETURN_SECONDS = 10
_UNKNOWN_SEQ = -2

logger = logging.getLogger(__name__)


class Replicas:
    """Tells this replica's watchers of every change to a log in use here, whichever replica made it."""

    def __init__(self, store: PostgresStore) -> None:
        self._store, self._db = store, store.db
        self.watchers = Watchers()
        self.workers = Workers(lambda: self._send_word(_WORKER))
        self.dead: set[str] = set()
        self._notified: WeakKeyDictionary[Log, tuple[int, Listing]] = WeakKeyDictionary()  # the last seq and listing
        self._changed_here: set[int] = set()  # sids that the other replicas have yet to hear of
        self._trash_changed_here: set[str] = set()  # scopes, likewise
        self._words_to_send: set[str] = set()
        self._changed_elsewhere: set[int] = set()
        self._must_send, self._must_fetch = asyncio.Event(), asyncio.Event()
        self._snapshot: str | None = None  # in which the list's changes were last read
        self._polls = count(1)
        self._beat_at: float | None = None
        self._judge_from = 0.0
        store.on_change, self._db.listeners[_CHANNEL] = self._on_change, self._on_notice
        self.watchers.tell_replicas_of_trash = self._trash_changed_here.add
        self.watchers.drop_news_of_trash = self._trash_changed_here.discard

    @asynccontextmanager
    async def joined(self) -> AsyncIterator[None]:
        await self._read_list_changes()
        await self._heartbeat()
        steps = self._send_changes, self._fetch_changes, self._poll
        tasks = [asyncio.create_task(self._repeat(step)) for step in steps]
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            with suppress(StorageError, TimeoutError):
                async with asyncio.timeout(2):
                    await self._announce_trash()
                    await self._db.fetch(SQL.leave, runner=self._db.runner_id)

    async def waiting(self, count: int) -> list[tuple[Log, Listing]]:
        """The sessions whose prompts have waited longest, whichever replica stored them."""
        rows = await self._db.fetch(STORE_SQL.oldest_run_by, runner=hash_of(WAITING), count=count)
        return [(self._store.log_of(row), listing_in(row)) for row in rows]

    def listing_at(self, log: Log, seq: int) -> Listing | None:
        """None unless that is the last seq of which we have heard."""
        last_seq, listing = self._notified.get(log, (_UNKNOWN_SEQ, None))
        return listing if last_seq == seq else None

    def notify(self, log: Log, seq: int, listing: Listing) -> None:
        """Answers from the database can arrive out of order, so an older listing than the last one is ignored."""
        if log not in self._notified or seq >= self._notified[log][0]:
            self._notified[log] = seq, listing
            self.watchers.notify(log, listing)
            if listing.is_waiting:
                self._send_word(_PROMPT)

    def _send_word(self, word: str) -> None:
        self._words_to_send.add(word)
        self._must_send.set()

    def _on_change(self, log: PostgresLog) -> None:
        self._changed_here.add(log.sid)
        asyncio.get_running_loop().call_soon(self._must_send.set)  # This lets our own subscribers be served first.
        if log.gone:
            self.watchers.notify(log, Listing(log.session_id))

    async def _repeat(self, step: Callable[[], Awaitable[None]]) -> None:
        failing = False
        while True:
            try:
                await step()
                failing = False
            except Exception as error:
                if not isinstance(error, StorageError):
                    logger.exception("Watching the other replicas failed")
                elif not failing and step == self._poll:
                    logger.warning("Lost touch with the other replicas, and will keep trying: %s", error)
                failing = True
                await asyncio.sleep(_POLL_SECONDS / 2)

    def _on_notice(self, payload: str) -> None:
        sender, *sids = payload.split(" ")
        if sender != self._db.runner_id:
            self._changed_elsewhere.update(int(sid) for sid in sids if sid.isdecimal())
            self._must_fetch.set()
            if _PROMPT in sids:
                self.watchers.notify_prompt()
            if _WORKER in sids:
                self.workers.seen_elsewhere()

    async def _send_changes(self) -> None:
        await self._must_send.wait()
        self._must_send.clear()
        words = iter([*map(str, self._changed_here), *self._words_to_send])
        self._changed_here, self._words_to_send = set(), set()
        while some := list(islice(words, _SIDS_A_NOTICE)):
            await self._db.fetch(SQL.notify, channel=_CHANNEL, payload=" ".join([self._db.runner_id, *some]))
        await asyncio.sleep(_NOTIFY_SECONDS)

    async def _fetch_changes(self) -> None:
        await self._must_fetch.wait()
        self._must_fetch.clear()
        sids, self._changed_elsewhere = self._changed_elsewhere, set()
        if logs := {sid: log for sid in sids if (log := self._store.in_use.get(sid))}:
            seqs = [self._notified[log][0] if log in self._notified else _UNKNOWN_SEQ for log in logs.values()]
            for row in await self._db.fetch(SQL.moved, sids=list(logs), seqs=seqs):
                log = logs[row["sid"]]
                if row["listing"] is None:
                    log.mark_gone()
                elif not log.gone:
                    log.advance(row["seq"], row["size"])
                    self.notify(log, row["seq"], listing_in(row))
        if self.watchers.of_scope:
            await self._read_list_changes()

    async def _poll(self) -> None:
        await asyncio.sleep(_POLL_SECONDS)
        self._changed_elsewhere.update(self._store.in_use)
        self._must_fetch.set()
        if not self.watchers.of_scope:  # This keeps the snapshot recent, so a first subscriber hears nothing old.
            await self._read_list_changes()
        await self._heartbeat()
        await self._announce_trash()
        hashes = [hash_of(runner) for runner in self.dead]
        if hashes:  # A watcher closes the turns that these replicas left open.
            self._notify_rows(await self._db.fetch(SQL.run_by, runners=hashes))
        if next(self._polls) % _POLLS_BETWEEN_CLEANUPS == 0:
            await self._db.fetch(SQL.forget_changes)
            await self._db.fetch(SQL.forget_replicas, runners=list(self.dead), hashes=hashes)
            await self._db.fetch(SQL.forget_staged_logs)
            await self._db.fetch(SQL.forget_originals)

    async def _announce_trash(self) -> None:
        if scopes := list(self._trash_changed_here):
            self._trash_changed_here.clear()
            try:
                await self._db.fetch(SQL.announce_trash, scopes=scopes, replica=self._db.runner_hash)
            except BaseException:
                self._trash_changed_here.update(scopes)
                raise

    async def _heartbeat(self) -> None:
        others = await self._db.fetch(SQL.heartbeat, runner=self._db.runner_id)
        silent = {row["runner"] for row in others if row["silent"]}
        # An outage that stopped our heartbeats stopped the others' too, so they get time to come back.
        now = monotonic()
        if self._beat_at is not None and now - self._beat_at > _OUTAGE_SECONDS:
            self._judge_from = now + _RETURN_SECONDS
        self._beat_at, self.dead = now, silent if now >= self._judge_from else silent & self.dead

    async def _read_list_changes(self) -> None:
        scopes = list(self.watchers.of_scope)
        rows = await self._db.fetch(
            SQL.list_changes, snapshot=self._snapshot, scopes=scopes, replica=self._db.runner_hash
        )
        self._snapshot = rows[0]["snapshot"]
        self._notify_rows(row for row in rows if row["sid"])
        for row in rows:
            if row["name"] == "":
                self.watchers.notify_trash_only_here(row["scope"])
            elif row["name"] and not row["sid"]:
                self.watchers.notify_removed(row["name"], row["session_id"].decode())

    def _notify_rows(self, rows: Iterable[Any]) -> None:
        for row in rows:
            self.notify(self._store.log_of(row), row["seq"], listing_in(row))
