"""Moving queued entries into segments, in the background. Any replica does this for any owner.

A new segment takes in each older one that is not much larger than itself. So an owner has few small segments, and an
entry is indexed again only a few times. Merging reads the messages again, and drops the entries that have ended.
"""

import asyncio
import logging
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import partial
from typing import Any

from persistence.errors import StorageError, Unsupported
from persistence.postgres.database import Database
from persistence.schema.messages import decode_message
from projections.listing import decode_listing
from projections.paging import count_fitting
from projections.postgres.rows import body_in
from projections.postgres.search import SQL
from projections.postgres.search.candidates import current_rows
from projections.postgres.search.segments import Directory, Indexed, make_segment, weight_of
from projections.postgres.token_text import tokens_of
from projections.search.parts import passages, summary_passages, title_passages

_POLL_SECONDS = 2.0
# An owner's queue is indexed once it weighs this much, or has waited this long. Until then each search reads all of it.
_QUEUE_WEIGHT, _QUEUE_SECONDS = 512 * 1024, 30
_SEGMENT_WEIGHT = 8 * 2**20
_TRIES = 5  # to store a segment whose sessions are being purged
_ENTRIES_AT_ONCE, _BYTES_AT_ONCE = 1000, 2**20

Tokens = dict[Indexed, str | None]

logger = logging.getLogger(__name__)


class Indexer:
    def __init__(self, db: Database) -> None:
        self._db = db
        self._stale: dict[str, set[int]] = {}  # the ids of segments, by owner

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        task = asyncio.create_task(self._run())
        try:
            yield
        finally:
            task.cancel()
            await asyncio.wait([task])

    def make_again(self, scope: str, segment: int) -> None:
        """Hear from a search that many of a segment's entries have ended."""
        self._stale.setdefault(scope, set()).add(segment)

    async def catch_up(self, waited_seconds: float) -> None:
        """Index each queue that is heavy or has waited this long. Owners take turns, a segment at a time."""
        due, has_more = {"weight": _QUEUE_WEIGHT, "of_an_entry": weight_of(0), "seconds": waited_seconds}, True
        while has_more:
            scopes = [scope for (scope,) in await self._db.fetch(SQL.owners_due, **due)]
            has_more = any([await self._take_turn(scope) for scope in dict.fromkeys([*scopes, *self._stale])])

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            try:
                await self.catch_up(_QUEUE_SECONDS)
            except Exception as error:
                if not isinstance(error, StorageError):  # `Replicas` reports an outage.
                    logger.exception("Indexing for search failed")

    async def _take_turn(self, scope: str) -> bool:
        """True if the owner may have enough left for another segment."""
        claim = {"scope": scope, "replica": self._db.runner_hash}
        if not await self._db.value(SQL.claim, **claim):
            return False
        try:
            has_more = await self._make_segment(scope)
        except Exception as error:  # It must not keep the other owners from their turns.
            logger.warning("An owner's entries were not indexed for search: %s", error)
            has_more = False
        await self._db.fetch(SQL.release, **claim)
        return has_more

    async def _make_segment(self, scope: str) -> bool:
        segments, stale = await self._db.fetch(SQL.segments_by_weight, scope=scope), self._stale.pop(scope, set())
        to_renew = [segment for segment in segments if segment["is_emptied"] or segment["id"] in stale]
        replaced, queued = to_renew[:1], []
        for segment in to_renew[1:]:
            self.make_again(scope, segment["id"])
        if not replaced:
            limits = {"weight": _SEGMENT_WEIGHT, "of_an_entry": weight_of(0)}
            queued = await self._db.fetch(SQL.oldest_queued, scope=scope, **limits)
        weight = sum(segment["weight"] for segment in replaced) + sum(weight_of(row["size"]) for row in queued)
        has_more = bool(to_renew) or weight >= _SEGMENT_WEIGHT
        for segment in segments:
            if segment not in replaced and segment["weight"] <= min(2 * weight, _SEGMENT_WEIGHT - weight):
                replaced.append(segment)
                weight += segment["weight"]
        ids = [segment["id"] for segment in replaced]
        await self._store(scope, await self._tokens(scope, queued, ids), queued, ids)
        return has_more

    async def _store(self, scope: str, tokens: Tokens, queued: list[Any], replaced: list[int]) -> None:
        taken = [(row["time"], row["id"], row["sid"], row["queued_at"]) for row in queued]
        for _ in range(_TRIES):
            made = await asyncio.to_thread(make_segment, tokens) if tokens else None
            values = {"scope": scope, "made": made, "taken": taken, "replaced": replaced}
            if not (purged := set(await self._db.value(SQL.store_segment, **values) or ())):
                return
            tokens = {entry: text for entry, text in tokens.items() if entry.sid not in purged}

    async def _tokens(self, scope: str, queued: list[Any], replaced: list[int]) -> Tokens:
        """Of the entries in these rows of the queue and in these segments, unless they have ended."""
        entries = {row["id"]: Indexed(*row[:4]) for row in queued}
        for id in replaced:
            for (stored,) in await self._db.fetch(SQL.directory, scope=scope, segment=id):
                entries = await asyncio.to_thread(Directory(stored).by_id) | entries
        titles = {entry.sid: entry for entry in entries.values() if entry.is_title}
        messages = {id: entry for id, entry in entries.items() if not entry.is_title}
        known = {row["id"]: row["tokens"] for row in queued if row["tokens"] is not None}
        return await self._of_titles(scope, titles) | await self._of_messages(scope, messages, known)

    async def _of_titles(self, scope: str, titles: dict[int, Indexed]) -> Tokens:
        """A title is queued each time it changes, so the listing has to say which is the present one."""

        def tokenise(rows: Iterable[Any]) -> Tokens:
            found = ((sid, tokens_of(title_passages(decode_listing(listing).title or ""))) for sid, listing in rows)
            return {titles[sid]: text for sid, text in found if text}

        tokens, sids = Tokens(), list(titles)
        for start in range(0, len(sids), _ENTRIES_AT_ONCE):
            listings = await self._db.fetch(SQL.listings, scope=scope, sids=sids[start : start + _ENTRIES_AT_ONCE])
            tokens |= await asyncio.to_thread(tokenise, listings)
        return tokens

    async def _of_messages(self, scope: str, entries: dict[int, Indexed], known: dict[int, str]) -> Tokens:
        """Only those whose tokens are not `known` are read."""

        def current(id: int) -> Indexed:
            return entries[id].with_time_of(rows[id])

        def tokenise(bodies: Iterable[Any]) -> Tokens:
            return {current(id): _tokens_in(rows[id]["kind"], message_id, packed) for id, message_id, packed in bodies}

        rows = await current_rows(partial(self._db.fetch, scope=scope), entries.values())
        tokens: Tokens = {current(id): known[id] for id in rows if id in known}
        to_read = [id for id in rows if id not in known]
        while count := count_fitting((rows[id]["size"] for id in to_read), _ENTRIES_AT_ONCE, _BYTES_AT_ONCE):
            tokens |= await asyncio.to_thread(
                tokenise, await self._db.fetch(SQL.bodies, scope=scope, ids=to_read[:count])
            )
            del to_read[:count]
        return tokens


def _tokens_in(kind: str, message_id: bytes, packed: bytes) -> str | None:
    try:
        message = decode_message(body_in(message_id, packed))
    except (Unsupported, StorageError):  # One such message must not keep all the others in the queue.
        return None
    return tokens_of(passages(message) if kind == "message" else summary_passages(message)) or ""
