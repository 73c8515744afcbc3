"""Which sessions descend from one."""

from collections import defaultdict
from contextlib import suppress

from persistence.errors import Gone, Unreadable
from persistence.names import name_of, scope_of_name
from persistence.store import Log, LogStore
from projections.index import SessionIndex

_LISTINGS_AT_ONCE = 1000


async def with_forks(store: LogStore, index: SessionIndex, name: str) -> list[str]:
    """The name, and those of its forks and their forks, in the trash or not. Parents come first."""
    scope, children = scope_of_name(name), defaultdict(list)
    for log in await store.logs(scope):
        with suppress(Gone):
            if parent := await _parent_of(log, index):
                children[name_of(parent, scope)].append(log.name)
    after = None
    while page := await index.list(
        scope, {}, after, _LISTINGS_AT_ONCE
    ):  # An import may name a parent after the header.
        for listing in page:
            if listing.parent:
                children[name_of(listing.parent, scope)].append(name_of(listing.id, scope))
        after = page[-1].order
    family = [name]
    for member in family:
        family += children.pop(member, ())
    return list(dict.fromkeys(family))


async def _parent_of(log: Log, index: SessionIndex) -> str | None:
    try:
        return (await log.header()).parent_session
    except Unreadable:
        listing = await index.listing(log.name)
        return listing.parent if listing else None
