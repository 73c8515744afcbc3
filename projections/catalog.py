"""The index that the list is paged from: one small entry for each session, kept sorted for each filter."""

import sys
from bisect import bisect_left, bisect_right, insort
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from operator import attrgetter

from persistence.log import Position, Stamp
from persistence.names import scope_in
from projections.listing import Listing
from projections.registry import Saved

Order = tuple[int, str]  # newest first, then by id
_Shelf = tuple[str, bool, str, str | None]  # scope, archived, filter, value

_order_of = attrgetter("order")


class Entry:
    """What this process knows of one log. A deleted or replaced log gets a new entry."""

    __slots__ = (
        "__weakref__",
        "end",
        "extra_states",
        "gone",
        "indexed",
        "listing",
        "live",
        "name",
        "order",
        "probed",
        "scope",
        "size",
        "stamp",
    )

    def __init__(self, name: str, listing: Listing, stamp: Stamp | None, size: int) -> None:
        self.name = name
        self.scope = sys.intern(scope_in(name))
        self.gone = False
        self.listing = listing
        self.order: Order = (-listing.updated_at, listing.id)
        self.stamp = stamp  # of the file, when it was last seen cold
        self.size = size  # bytes that readers may look at; an append in progress lies beyond
        self.end: Position | None = None  # after the last good commit, once the log has been read that far
        self.indexed: int | None = None  # seq through which the cache is known to hold this very log
        self.live = False  # Its actor keeps `listing`, `size` and `end` exact.
        self.extra_states: Callable[[], Saved] | None = None  # of the units that only its actor folds
        self.probed: tuple[Stamp, bool] | None = None  # a probe's verdict, and the file that it was reached on


@dataclass(frozen=True)
class Filters:
    scope: str = ""
    archived: bool = False
    cwd: str | None = None
    pinned: bool | None = None
    tag: str | None = None

    def admit(self, listing: Listing) -> bool:
        return (
            listing.archived == self.archived
            and (self.cwd is None or listing.cwd == self.cwd)
            and (self.pinned is None or listing.pinned == self.pinned)
            and (self.tag is None or self.tag in listing.tags)
        )


class Catalog:
    def __init__(self, announce: Callable[[Entry], None]) -> None:
        self._entries: dict[str, Entry] = {}
        self._shelves: dict[_Shelf, list[Entry]] = {}
        self._announce = announce  # told of each entry that is added, changed or removed

    def __len__(self) -> int:
        return len(self._entries)

    def __iter__(self) -> Iterator[Entry]:
        return iter(self._entries.values())

    def get(self, name: str) -> Entry | None:
        return self._entries.get(name)

    def within(self, scope: str) -> list[Entry]:
        return [entry for archived in (False, True) for entry in self._shelves.get((scope, archived, "all", None), ())]

    def count(self, scope: str) -> int:
        return sum(len(self._shelves.get((scope, archived, "all", None), ())) for archived in (False, True))

    def load(self, entries: Iterable[Entry]) -> None:
        """Fill an empty catalog."""
        for entry in sorted(entries, key=_order_of):
            self._entries[entry.name] = entry
            for shelf in _shelves_of(entry):
                self._shelves.setdefault(shelf, []).append(entry)

    def add(self, entry: Entry) -> None:
        self._entries[entry.name] = entry
        self._shelve(entry)
        self._announce(entry)

    def remove(self, entry: Entry) -> None:
        if not entry.gone:
            entry.gone = True
            self._unshelve(entry)
            del self._entries[entry.name]
            self._announce(entry)

    def update(self, entry: Entry, listing: Listing) -> None:
        old = entry.listing
        if listing == old or entry.gone:
            return
        order = (-listing.updated_at, listing.id)
        moves = order != entry.order or _placing(listing) != _placing(old)
        if moves:
            self._unshelve(entry)
        entry.listing, entry.order = listing, order
        if moves:
            self._shelve(entry)
        self._announce(entry)

    def after(self, filters: Filters, order: Order | None, count: int) -> list[Entry]:
        """The next `count` entries of the shortest shelf that holds every match. The caller applies the filters."""
        wanted: list[_Shelf] = [(filters.scope, filters.archived, "all", None)]
        if filters.cwd is not None:
            wanted.append((filters.scope, filters.archived, "cwd", filters.cwd))
        if filters.tag is not None:
            wanted.append((filters.scope, filters.archived, "tag", filters.tag))
        if filters.pinned:
            wanted.append((filters.scope, filters.archived, "pinned", None))
        entries = min((self._shelves.get(shelf, []) for shelf in wanted), key=len)
        start = 0 if order is None else bisect_right(entries, order, key=_order_of)
        return entries[start : start + count]

    def _shelve(self, entry: Entry) -> None:
        for shelf in _shelves_of(entry):
            insort(self._shelves.setdefault(shelf, []), entry, key=_order_of)

    def _unshelve(self, entry: Entry) -> None:
        for shelf in _shelves_of(entry):
            entries = self._shelves[shelf]
            del entries[entries.index(entry, bisect_left(entries, entry.order, key=_order_of))]
            if not entries:
                del self._shelves[shelf]


def _placing(listing: Listing) -> tuple[object, ...]:
    return listing.archived, listing.cwd, listing.pinned, listing.tags


def _shelves_of(entry: Entry) -> list[_Shelf]:
    listing = entry.listing
    shelves: list[_Shelf] = [(entry.scope, listing.archived, "all", None)]
    if listing.cwd is not None:
        shelves.append((entry.scope, listing.archived, "cwd", listing.cwd))
    if listing.pinned:
        shelves.append((entry.scope, listing.archived, "pinned", None))
    if listing.tags:
        shelves += [(entry.scope, listing.archived, "tag", tag) for tag in set(listing.tags)]
    return shelves
