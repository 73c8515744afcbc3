"""The session list. It may show an empty session too many; it never hides a conversation."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import aclosing

from gateway.backends.files.parts import Parts
from gateway.sessions.summary import ListCursor, SessionList, Summary, listed_size, summarise
from persistence.log import Stamp
from projections.catalog import Entry, Filters
from projections.listing import is_blank
from projections.paging import fitting, make_cursor, read_cursor

PROBES_AT_ONCE = 8
_STRIDE = 256


logger = logging.getLogger(__name__)


class ColdList:
    def __init__(self, parts: Parts, probe_max_bytes: int) -> None:
        self._parts, self._services = parts, parts.services
        self._probe_max_bytes = probe_max_bytes
        self._probe_slots = asyncio.Semaphore(PROBES_AT_ONCE)

    async def page(self, filters: Filters, limit: int, cursor: str | None, *, hide_blank: bool) -> SessionList:
        catalog = self._parts.catalog
        start = None if cursor is None else read_cursor(cursor, ListCursor)[1:]
        pending = self._parts.indexer.pending_in(filters.scope)
        verdicts: dict[Entry, bool] = {}
        # Rows may move while probes run. So the page is cut in one pass with no await, and that pass is
        # made again whenever it comes to rows that still need a probe.
        while True:
            rows: list[Entry] = []
            doubtful: list[Entry] = []
            order, stride = start, max(_STRIDE, len(verdicts))
            while len(rows) <= limit and (entries := catalog.after(filters, order, limit + 1)):
                order = entries[-1].order
                for entry in entries:
                    if filters.admit(entry.listing):
                        if _needs_probe(entry) and entry not in verdicts:
                            doubtful.append(entry)
                        if not (hide_blank and _blank(entry, verdicts)):
                            rows.append(entry)
            if not doubtful:
                break
            if hide_blank and verdicts:  # Many are proving blank: look further ahead, to keep the passes few.
                doubtful += [e for e in catalog.after(filters, order, stride) if _needs_probe(e) and e not in verdicts]
            verdicts |= await self._judge(doubtful)
        taken = rows[: fitting((listed_size(entry.listing) for entry in rows), limit)]
        items = [summarise(entry.listing, self._services, blank=_blank(entry, verdicts)) for entry in taken]
        return SessionList(items, make_cursor("list", *taken[-1].order) if len(rows) > len(taken) else None, pending)

    async def summary(self, entry: Entry) -> Summary:
        verdicts = await self._judge([entry]) if _needs_probe(entry) else {}
        return summarise(entry.listing, self._services, blank=_blank(entry, verdicts))

    async def _judge(self, entries: Sequence[Entry]) -> dict[Entry, bool]:
        verdicts = dict.fromkeys(entries, False)
        if not self._probe_max_bytes:
            return verdicts
        try:
            stamps = await self._parts.store.locate([entry.name for entry in entries])
        except Exception as error:
            logger.debug("The logs could not be located, so they stay listed: %s", error)
            return verdicts
        unjudged = []
        for entry, stamp in zip(entries, stamps, strict=True):
            if stamp and entry.probed and entry.probed[0] == stamp:
                verdicts[entry] = entry.probed[1]
            elif stamp and stamp.size <= self._probe_max_bytes:
                unjudged.append((entry, stamp))
        queue = iter(unjudged)

        async def probe_each() -> None:
            for entry, stamp in queue:
                async with self._probe_slots:
                    verdicts[entry] = await self._probe(entry, stamp)

        await asyncio.gather(*(probe_each() for _ in unjudged[:PROBES_AT_ONCE]))
        return verdicts

    async def _probe(self, entry: Entry, stamp: Stamp) -> bool:
        self._services.meters.probes += 1
        registry = self._services.registry
        states = registry.initial()
        try:
            async with aclosing(self._parts.store.read_from(entry.name, 0)) as batches:
                async for batch in batches:
                    for event in batch.events:
                        registry.apply(states, event)
                    if not is_blank(states):
                        break
        except Exception as error:  # Whatever the back end raises, one log must not fail the list.
            logger.debug("The probe of %s failed, so it stays listed: %s", entry.name, error)
            return False
        entry.probed = stamp, is_blank(states)
        return entry.probed[1]


def _needs_probe(entry: Entry) -> bool:
    return not entry.live and entry.listing.blank is not False


def _blank(entry: Entry, verdicts: dict[Entry, bool]) -> bool:
    """The actor's word outranks a probe's, also when the session went live while it was probed."""
    return verdicts.get(entry, False) if _needs_probe(entry) else entry.listing.blank is True
