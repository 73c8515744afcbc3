"""The list, in memory. It does not depend on the cache on disk, which trails writes and may be missing or locked."""

import heapq
from bisect import bisect_left, insort
from collections.abc import Iterable, Iterator, Mapping
from itertools import islice

from persistence.names import scope_of_name
from projections.filters import FILTERS, Filter, Filters, matches
from projections.listing import Listing, Order

# A group is the sessions of one scope that are archived or not, and perhaps have one value of one filter.
_Group = tuple[str, bool, Filter | None, object]
_Member = tuple[int, str, str]  # a listing's order, then its name

_RARE = [filter for filter in FILTERS if filter.rare]
_ARCHIVED = next(filter for filter in FILTERS if filter.name == "archived")


class Catalog:
    """Groups are kept sorted, so a page is a binary search in the shortest one that applies, and a walk from there."""

    def __init__(self) -> None:
        self._listings: dict[str, Listing] = {}
        self._groups: dict[_Group, list[_Member]] = {}

    def get(self, name: str) -> Listing | None:
        return self._listings.get(name)

    def __getitem__(self, name: str) -> Listing:
        return self._listings[name]

    def count(self, scope: str) -> int:
        return sum(len(self._groups.get((scope, archived, None, None), ())) for archived in (False, True))

    def page(self, scope: str, filters: Filters, after: Order | None, count: int) -> list[Listing]:
        # Nearly every call filters on `archived`, and either value may be the common one, so it splits every group.
        others = dict(filters)
        if (archived := others.pop(_ARCHIVED, None)) is not None:
            return list(islice(self._walk(scope, archived, others, after), count))
        walks = [self._walk(scope, archived, others, after) for archived in (False, True)]
        return list(islice(heapq.merge(*walks, key=lambda listing: listing.order), count))

    def _walk(self, scope: str, archived: bool, filters: Filters, after: Order | None) -> Iterator[Listing]:
        groups: list[_Group] = [(scope, archived, None, None)]
        groups += [(scope, archived, one, filters[one]) for one in _RARE if filters.get(one, False) is not False]
        members = min((self._groups.get(group, []) for group in groups), key=len)
        start = 0 if after is None else bisect_left(members, (after[0], after[1] + "\0"))
        for at in range(start, len(members)):
            if matches(listing := self._listings[members[at][2]], filters):
                yield listing

    def load(self, listings: Mapping[str, Listing]) -> Iterable[str]:
        """Fill an empty catalog, which is quicker than adding one at a time. Returns the names, newest first."""
        for member in sorted((*listing.order, name) for name, listing in listings.items()):
            listing = self._listings[member[2]] = listings[member[2]]
            for group in _groups_of(member[2], listing):
                self._groups.setdefault(group, []).append(member)
        return self._listings

    def put(self, name: str, listing: Listing) -> None:
        old = self._listings.get(name)
        if not (old and old.order == listing.order and _groups_of(name, old) == _groups_of(name, listing)):
            if old:
                self.remove(name)
            member = (*listing.order, name)
            for group in _groups_of(name, listing):
                insort(self._groups.setdefault(group, []), member)
        self._listings[name] = listing

    def remove(self, name: str) -> Listing:
        listing = self._listings.pop(name)
        for group in _groups_of(name, listing):
            members = self._groups[group]
            del members[bisect_left(members, (*listing.order, name))]
            if not members:
                del self._groups[group]
        return listing


def _groups_of(name: str, listing: Listing) -> set[_Group]:
    scope = scope_of_name(name)
    groups: set[_Group] = {(scope, listing.archived, None, None)}
    for filter in _RARE:
        for value in filter.values(listing):
            if value is not False:  # Most sessions have this value, so a group of them would save nothing.
                groups.add((scope, listing.archived, filter, value))
    return groups
