"""The session list. It may show an empty session too many, but it never hides a conversation.

An index cannot always be sure that a session with no actor is blank. If its log is small, a probe reads it to see.
"""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing
from typing import Literal
from weakref import WeakKeyDictionary

from msgspec.structs import replace

from gateway.monitoring.metrics import Metrics
from gateway.sessions.labels import unbounded_size, with_meta
from gateway.sessions.summary import Summary, summarise
from gateway.sessions.turn_policy import TurnPolicy
from persistence.names import Loggable, name_of, scope_of_name
from persistence.schema.shapes import Shape, Time
from persistence.store import Log, LogStore, Stamp
from persistence.streams import events_of
from projections.filters import Filters, matches
from projections.folds import BUILT_IN
from projections.index import SessionIndex
from projections.listing import Listing, is_blank
from projections.paging import count_fitting, make_cursor, read_cursor

PROBES_AT_ONCE = 8
_LOOK_AHEAD = 256

_Cursor = tuple[Literal["list"], Time, str]
_ProbeResults = dict[tuple[str, str], bool]  # whether each probed session is blank, by its id and its log's identity

logger = logging.getLogger(__name__)


class SessionList(Shape):
    items: list[Summary]
    next_cursor: str | None
    pending: int


class ColdList:
    def __init__(
        self, store: LogStore, index: SessionIndex, policy: TurnPolicy, metrics: Metrics, max_bytes: int
    ) -> None:
        self._store, self._index, self._policy, self._metrics = store, index, policy, metrics
        self._probe_max_bytes = max_bytes
        self._probe_slots = asyncio.Semaphore(PROBES_AT_ONCE)
        # A result holds for as long as the log's file is untouched.
        self._probed: WeakKeyDictionary[Log, tuple[Stamp, bool]] = WeakKeyDictionary()

    async def page(self, scope: str, filters: Filters, limit: int, cursor: str | None) -> SessionList:
        start = None if cursor is None else read_cursor(cursor, _Cursor)[1:]
        pending, results = self._index.pending(scope), _ProbeResults()
        # Sessions can change while probes run. So after any probe, the page is taken from the index again.
        while True:
            shown, after, skipped = list[Listing](), start, False
            while len(shown) <= limit:  # Those that proved blank may be filtered out, so one fetch may not fill it.
                found = await self._index.list(scope, filters, after, limit + 1)
                probed = (_with_result(listing, results) for listing in found)
                kept = [listing for listing in probed if matches(listing, filters)] if results else found
                shown, skipped = [*shown, *kept], skipped or len(kept) < len(found)
                if len(found) <= limit:
                    break
                after = found[-1].order
            if not (unknown := [listing for listing in shown if listing.blank is None]):
                break
            if skipped:  # Many are proving blank, so probing further ahead keeps the passes few.
                ahead = await self._index.list(scope, filters, after, max(_LOOK_AHEAD, len(results)))
                unknown += [listing for listing in ahead if _with_result(listing, results).blank is None]
            results |= await self._probe_all(scope, unknown)
        taken = shown[: count_fitting(map(unbounded_size, shown), limit)]
        more = make_cursor("list", *taken[-1].order) if len(shown) > len(taken) else None
        return SessionList([await self._summarise(scope, listing) for listing in taken], more, pending)

    async def summary(self, name: str) -> Summary | None:
        results = _ProbeResults()
        while listing := await self._index.listing(name):
            if (listing := _with_result(listing, results)).blank is not None:
                return await self._summarise(scope_of_name(name), listing)
            results |= await self._probe_all(scope_of_name(name), [listing])
        return None

    async def _summarise(self, scope: str, listing: Listing) -> Summary:
        if listing.large_meta and (log := await self._store.find(name_of(listing.id, scope))):
            listing = await with_meta(listing, log, self._index)
        return summarise(listing, self._policy)

    async def _probe_all(self, scope: str, listings: Sequence[Listing]) -> _ProbeResults:
        """A session counts as not blank unless a probe proves that it is."""
        results = {(listing.id, listing.identity): False for listing in listings}
        names = {name_of(key[0], scope): key for key in results}
        try:
            stamps = await self._store.locate(list(names)) if self._probe_max_bytes else []
        except Exception as error:
            logger.debug("The logs could not be located, so they stay listed: %s", error)
            return results
        queue = zip(names, stamps, strict=False)

        async def probe_each() -> None:
            for name, stamp in queue:
                try:
                    if stamp and stamp.size <= self._probe_max_bytes and (log := await self._store.find(name)):
                        results[names[name]] = await self._probe(log, stamp)
                except Exception as error:  # Whatever the store raises, one log must not fail the list.
                    logger.debug("The probe of %s failed, so it stays listed: %s", Loggable(name), error)

        await asyncio.gather(*(probe_each() for _ in stamps[:PROBES_AT_ONCE]))
        return results

    async def _probe(self, log: Log, stamp: Stamp) -> bool:
        if log not in self._probed or self._probed[log][0] != stamp:
            self._metrics.probes += 1
            states = BUILT_IN.initial()
            async with self._probe_slots, aclosing(events_of(log.read())) as events:
                async for event in events:
                    BUILT_IN.apply(states, event)
                    if not is_blank(states):
                        break
            self._probed[log] = stamp, is_blank(states)
        return self._probed[log][1]


def _with_result(listing: Listing, results: _ProbeResults) -> Listing:
    """A result applies only while the index is unsure. A session that gained an actor meanwhile answers for itself."""
    if listing.blank is None and (listing.id, listing.identity) in results:
        return replace(listing, blank=results[listing.id, listing.identity])
    return listing
