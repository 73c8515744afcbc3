"""The list, in memory. It does not depend on the cache on disk, which trails writes and may be missing or locked."""

import heapq
from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from persistence.names import scope_of_name
from projections.filters import (
    ARCHIVED,
    CWD,
    FACETED,
    Facet,
    Filter,
    Filters,
    facets_of,
    matches,
    page_bounds,
    required_facets,
)
from projections.listing import Listing, Order

_Member = tuple[int, str, str]  # a listing's order, then its name
_MOST_CHANGED = 256


class _Shelf:
    """The sessions of one scope that are archived, or those that are not. Every list here is kept sorted."""

    def __init__(self) -> None:
        self.all: list[_Member] = []
        self.latest_in_workspace: list[_Member] = []
        # Many values, such as an id in `meta`, belong to one session. That member is stored without a list around it.
        self._groups: dict[Filter, dict[object, list[_Member] | _Member]] = defaultdict(dict)

    def having(self, filter: Filter, value: object) -> list[_Member]:
        group = self._groups[filter].get(value, [])
        return group if isinstance(group, list) else [group]

    def add(self, member: _Member, facets: Iterable[Facet]) -> None:
        _insert(self.all, member)
        for filter, value in facets:
            _insert(group := self.having(filter, value), member)
            self._keep(filter, value, group)
            if filter is CWD and group[0] is member:
                if len(group) > 1:
                    _delete(self.latest_in_workspace, group[1])
                _insert(self.latest_in_workspace, member)

    def remove(self, member: _Member, facets: Iterable[Facet]) -> None:
        _delete(self.all, member)
        for filter, value in facets:
            group = self.having(filter, value)
            if filter is CWD and group[0] == member:
                _delete(self.latest_in_workspace, member)
                if len(group) > 1:
                    _insert(self.latest_in_workspace, group[1])
            _delete(group, member)
            self._keep(filter, value, group)

    def _keep(self, filter: Filter, value: object, group: list[_Member]) -> None:
        if group:
            self._groups[filter][value] = group if len(group) > 1 else group[0]
        else:
            del self._groups[filter][value]


class Catalog:
    """A page is a binary search in the shortest sorted list that applies, and a walk from there."""

    def __init__(self) -> None:
        self._listings: dict[str, Listing] = {}
        # Nearly every call filters on `archived`, and either value may be the common one, so it splits every list.
        self._shelves: dict[tuple[str, bool], _Shelf] = {}
        # A busy session changes many times between two pages, so it is moved only when a page needs that.
        self._changed: dict[str, Listing] = {}  # the listing by which each such session is still shelved

    def get(self, name: str) -> Listing | None:
        return self._listings.get(name)

    def __getitem__(self, name: str) -> Listing:
        return self._listings[name]

    def count(self, scope: str) -> int:
        return sum(len(shelf.all) for shelf in self._shelves_of(scope, None))

    def page(self, scope: str, filters: Filters, after: Order | None, count: int) -> list[Listing]:
        self._move_changed()
        others = dict(filters)
        walks = [self._walk(shelf, others, after) for shelf in self._shelves_of(scope, others.pop(ARCHIVED, None))]
        return list(islice(heapq.merge(*walks, key=lambda listing: listing.order), count))

    def workspaces(self, scope: str, archived: bool, after: Order | None, count: int) -> list[tuple[Listing, int]]:
        self._move_changed()
        found = []
        for shelf in self._shelves_of(scope, archived):
            start = _index_after(shelf.latest_in_workspace, after)
            for _, _, name in shelf.latest_in_workspace[start : start + count]:
                (workspace,) = CWD.values(self._listings[name])
                found.append((self._listings[name], len(shelf.having(CWD, workspace))))
        return found

    def load(self, listings: Mapping[str, Listing]) -> Iterable[str]:
        """Fill an empty catalog, which is quicker than adding one at a time. Returns the names, newest first."""
        for member in sorted((*listing.order, name) for name, listing in listings.items()):
            self._add(member, listings[member[2]])
        return self._listings

    def put(self, name: str, listing: Listing) -> None:
        if old := self._listings.get(name):
            self._changed.setdefault(name, old)
            self._listings[name] = listing
            if len(self._changed) > _MOST_CHANGED:
                self._move_changed()
        else:
            self._add((*listing.order, name), listing)

    def remove(self, name: str) -> Listing:
        listing = self._listings.pop(name)
        self._unshelve(name, self._changed.pop(name, listing))
        return listing

    def _move_changed(self) -> None:
        while self._changed:
            name, old = self._changed.popitem()
            if _shelving(old) != _shelving(listing := self._listings[name]):
                self._unshelve(name, old)
                self._add((*listing.order, name), listing)

    def _unshelve(self, name: str, listing: Listing) -> None:
        shelf = self._shelves[key := (scope_of_name(name), listing.archived)]
        shelf.remove((*listing.order, name), facets_of(listing))
        if not shelf.all:
            del self._shelves[key]

    def _add(self, member: _Member, listing: Listing) -> None:
        self._listings[member[2]] = listing
        if (key := (scope_of_name(member[2]), listing.archived)) not in self._shelves:
            self._shelves[key] = _Shelf()
        self._shelves[key].add(member, facets_of(listing))

    def _shelves_of(self, scope: str, archived: bool | None) -> list[_Shelf]:
        keys = [(scope, one) for one in (False, True) if archived in (one, None)]
        return [self._shelves[key] for key in keys if key in self._shelves]

    def _walk(self, shelf: _Shelf, filters: Filters, after: Order | None) -> Iterator[Listing]:
        members = min([shelf.all, *(shelf.having(*facet) for facet in required_facets(filters))], key=len)
        after, through = page_bounds(filters, after)
        for at in range(_index_after(members, after), bisect_left(members, (through + 1,))):
            if matches(listing := self._listings[members[at][2]], filters):
                yield listing


def _shelving(listing: Listing) -> list[object]:
    """All that decides where a session is kept. Most writes leave it as it was."""
    return [listing.order, listing.archived, *(filter.values(listing) for filter in FACETED)]


def _index_after(members: Sequence[_Member], after: Order | None) -> int:
    return 0 if after is None else bisect_left(members, (after[0], after[1] + "\0"))


def _insert(members: list[_Member], member: _Member) -> None:
    if members and member < members[-1]:
        insort(members, member)
    else:  # `load` adds them in order.
        members.append(member)


def _delete(members: list[_Member], member: _Member) -> None:
    del members[bisect_left(members, member)]
