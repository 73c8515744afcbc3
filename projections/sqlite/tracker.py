"""What this process knows of each log file: its listing, and how far the cache has followed it."""

from collections.abc import Iterator

from msgspec.structs import replace

from persistence.files.log import FileLog
from persistence.files.scan import Found
from persistence.schema.header import VERSION
from persistence.store import Log, Position
from projections.folds.history_marks import HISTORY_MARKS
from projections.listing import Fault, Listing, listing_from_header, listing_from_name, stale_listing
from projections.registry import Saved, States
from projections.sqlite.catalog import Catalog
from projections.sqlite.jobs import Compaction
from projections.sqlite.layout import IndexProgress
from projections.watchers import Watchers


class Tracked:
    """Only the Tracker changes these fields."""

    __slots__ = ("annotated", "compaction", "custom_states", "end", "has_writer", "indexed", "log", "states")

    def __init__(self, log: FileLog) -> None:
        self.log = log
        self.end: Position | None = None  # after the last good commit, once the listing is exact that far
        self.indexed: int | None = None  # seq through which the cache is known to hold this very log
        self.annotated = -1  # seq of the last annotation, if a writer has told of it. A listing does not have this.
        self.has_writer = False  # A writer keeps `end` and the listing exact.
        self.custom_states: Saved | None = None  # the states at `end` of projections that are not built in
        self.states: States | None = None  # its writer's at `end`, until the cache has got there
        self.compaction: Compaction | None = None  # one that the cache has yet to hear of


class Tracker:
    def __init__(self) -> None:
        self.catalog, self.watchers = Catalog(), Watchers()
        self._by_name: dict[str, Tracked] = {}

    def __iter__(self) -> Iterator[Tracked]:
        return iter(self._by_name.values())

    def __len__(self) -> int:
        return len(self._by_name)

    def get(self, name: str) -> Tracked | None:
        return self._by_name.get(name)

    def of(self, log: Log) -> Tracked:
        if log.gone:
            raise log.gone_error()
        return self._by_name[log.name]

    def listing(self, tracked: Tracked) -> Listing:
        if tracked.log.gone:
            raise tracked.log.gone_error()
        return self.catalog[tracked.log.name]

    def last_change(self, tracked: Tracked) -> int:
        """The seq of the last event that changed what a page shows."""
        return max(self.listing(tracked).history_seq, tracked.annotated)

    def load(self, logs: list[tuple[FileLog, Found]], cached: dict[str, tuple[IndexProgress, Listing]]) -> None:
        """Start from the cache, trusting each of its rows no further than the log's file bears it out."""
        listings = {}
        for log, found in logs:
            tracked = self._by_name[log.name] = Tracked(log)
            row = cached.get(log.name)
            listings[log.name] = _without_writer(_listing_at_start(found, row))
            if row and found.unchanged:
                tracked.indexed, tracked.end = row[0].position.seq, row[0].position if row[0].complete else None
        # Logs are indexed in this order, so the first page of the list is the first to get its titles.
        self._by_name = {name: self._by_name[name] for name in self.catalog.load(listings)}

    def add(self, log: FileLog, listing: Listing) -> Tracked:
        tracked = self._by_name[log.name] = Tracked(log)
        self._set_listing(tracked, listing)
        return tracked

    def remove(self, log: Log) -> tuple[Tracked, Listing]:
        tracked, listing = self._by_name.pop(log.name), self.catalog.remove(log.name)
        self.watchers.notify(log, listing)
        return tracked, listing

    def written(
        self, log: FileLog, end: Position, listing: Listing, states: States, custom_states: Saved | None
    ) -> Tracked:
        tracked = self._by_name.get(log.name) or self._by_name.setdefault(log.name, Tracked(log))
        tracked.has_writer, tracked.end, tracked.custom_states = True, end, custom_states
        tracked.annotated = HISTORY_MARKS.of(states).annotated
        tracked.states = None if tracked.indexed == end.seq else states
        self._set_listing(tracked, listing)
        return tracked

    def compacted(self, tracked: Tracked, old_end: Position) -> None:
        tracked.end, tracked.compaction = tracked.log.waypoints[-1], Compaction(old_end, tracked.log.waypoints)

    def released(self, tracked: Tracked, *, behind: bool) -> None:
        tracked.has_writer, tracked.custom_states = False, tracked.custom_states if behind else None
        self.catalog.put(tracked.log.name, _without_writer(self.listing(tracked)))

    def on_indexed(self, tracked: Tracked, end: Position, listing: Listing) -> None:
        """The cache's writer has read all of the log. The session's writer knows better, unless there is a fault."""
        tracked.states = None
        if tracked.compaction and end != tracked.compaction.old_end:
            tracked.compaction = None
        if not tracked.has_writer or listing.fault:
            tracked.end, tracked.custom_states, tracked.annotated = end, None, -1
            self._set_listing(tracked, _without_writer(listing))

    def set_indexed(self, tracked: Tracked, seq: int | None) -> None:
        tracked.indexed = seq

    def invalidate(self, tracked: Tracked) -> None:
        """The log may not be what it was, so nothing that was learnt from it counts until it has been checked."""
        tracked.indexed = tracked.states = None
        if not tracked.has_writer:
            tracked.end, tracked.custom_states, tracked.annotated = None, None, -1
            self._set_listing(tracked, stale_listing(self.listing(tracked)))

    def _set_listing(self, tracked: Tracked, listing: Listing) -> None:
        name = tracked.log.name
        if tracked.has_writer or listing != self.catalog.get(name):
            self.catalog.put(name, listing)
            self.watchers.notify(tracked.log, listing)


def _without_writer(listing: Listing) -> Listing:
    """A log only grows, so "not blank" stays true. "Blank" is certain only while its writer says so."""
    return replace(listing, blank=None) if listing.blank else listing


def _listing_at_start(found: Found, cached: tuple[IndexProgress, Listing] | None) -> Listing:
    if cached and found.unchanged:
        return cached[1] if cached[0].complete else stale_listing(cached[1])
    header = found.header
    if header is None:
        return listing_from_name(found.name, Fault(found.fault or "no header"))
    # Only a logId shows, without reading the whole log, that a changed file is the same log.
    if cached and header.version <= VERSION and header.log_id == cached[0].identity:
        return cached[1] if cached[0].position.offset == found.stamp.size else stale_listing(cached[1])
    return listing_from_header(header)
