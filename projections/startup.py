"""Matching the cache's rows with the logs that are really there."""

from persistence.log import Found
from persistence.names import id_of
from persistence.schema.header import VERSION
from projections.catalog import Entry
from projections.listing import Fault, Listing, bare_listing, stale_listing
from projections.sqlite.layout import Progress


def entry_for(found: Found, cached: tuple[Progress, Listing] | None) -> Entry:
    """An entry that trusts the cached row no further than the log bears it out. `end` is set if it is exact."""
    entry = Entry(found.name, _listing(found, cached), found.stamp, found.stamp.size)
    if cached and found.unchanged:
        entry.indexed = cached[0].position.seq
        entry.end = cached[0].position if cached[0].complete else None
    return entry


def _listing(found: Found, cached: tuple[Progress, Listing] | None) -> Listing:
    if cached and found.unchanged:
        return cached[1] if cached[0].complete else stale_listing(cached[1])
    header = found.header
    if header is None:
        return Listing(id_of(found.name) or found.name, blank=False, fault=Fault(found.fault or "no header"))
    # Only a logId shows, without reading the whole log, that a changed file is the same log.
    if cached and header.version == VERSION and header.log_id == cached[0].identity:
        offset = cached[0].position.offset
        if offset == found.stamp.size:
            return cached[1]
        if offset < found.stamp.size:
            return stale_listing(cached[1])
    return bare_listing(header)
