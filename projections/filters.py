"""The filters of the list and of search. The parameters, the flags and both indexes are all made from this table."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any

from msgspec import Meta

from persistence.names import hash_of
from persistence.schema.shapes import MAX_INT, Object, Time
from projections.folds.meta_digests import digests_of
from projections.listing import Listing, Order
from projections.workspaces import workspace_of


@dataclass(frozen=True, eq=False)
class Filter:
    name: str
    type: Any
    help: str
    values: Callable[[Listing], Collection[object]]  # The filter finds a session when given one of these.
    default: bool | None = None  # None lets every session through.
    # Each of its values but False is a facet: both indexes keep the sessions that have it, in the list's order.
    faceted: bool = False
    sql: str | None = None  # PostgreSQL's condition for what the facets do not settle. `:name` is the value.
    in_search: bool = False
    breadth: int = 0  # Ranks filters by how many sessions tend to share a value. SQLite searches from the narrowest.
    # Turns what a caller gave into one of `values`, or into a frozenset of them that must all be there.
    key: Callable[[Any], object] = lambda given: given


def _unless_none(value: object) -> tuple[object, ...]:
    return () if value is None else (value,)


FILTERS = (
    CWD := Filter(
        "cwd",
        str,
        "Only sessions of this folder; . is here.",
        values=lambda listing: () if listing.cwd is None else (workspace_of(listing.cwd),),
        faceted=True,
        in_search=True,
        breadth=2,
        key=workspace_of,
    ),
    Filter(
        "no_cwd",
        bool,
        "Only sessions that have no folder.",
        values=lambda listing: (False, True) if listing.cwd is None else (False,),
        default=False,
        faceted=True,
    ),
    Filter(
        "hide_blank",
        bool,
        "Leave out sessions that have had no turn.",
        values=lambda listing: (False,) if listing.blank else (False, True),
        default=False,
        sql="NOT (blank AND :hide_blank)",
    ),
    TOP_LEVEL := Filter(
        "top_level",
        bool,
        "Leave out subagents.",
        values=lambda listing: (False,) if listing.relation == "subagent" else (False, True),
        default=False,
        faceted=True,
        sql="NOT (subagent AND :top_level)",
        in_search=True,
        breadth=5,
    ),
    SUBAGENTS := Filter(
        "subagents",
        bool,
        "Only subagents.",
        values=lambda listing: (False, True) if listing.relation == "subagent" else (False,),
        default=False,
        faceted=True,
    ),
    ARCHIVED := Filter(
        "archived",
        bool,
        "The archived sessions, instead of the others.",
        values=lambda listing: (listing.archived,),
        default=False,
        sql="archived = :archived",
    ),
    Filter(
        "pinned",
        bool,
        "Only pinned sessions, or only the others.",
        values=lambda listing: (listing.pinned,),
        faceted=True,
        sql="pinned = :pinned",
    ),
    Filter(
        "tag",
        str,
        "Only sessions with this tag.",
        values=lambda listing: listing.tags,
        faceted=True,
        in_search=True,
        breadth=1,
    ),
    Filter(
        "tool",
        str,
        "Only sessions from this tool, such as codex.",
        values=lambda listing: _unless_none(listing.tool),
        faceted=True,
        in_search=True,
        breadth=4,
    ),
    Filter(
        "model",
        str,
        "Only sessions whose latest reply is by this model.",
        values=lambda listing: _unless_none(listing.model),
        faceted=True,
        in_search=True,
        breadth=3,
    ),
    Filter(
        "parent_session_id",
        str,
        "Only the forks and subagents of this session.",
        values=lambda listing: _unless_none(listing.parent),
        faceted=True,
        in_search=True,
    ),
    Filter(
        "meta",
        Annotated[Object, Meta(max_length=64)],  # Each key adds a condition to a query.
        "Only sessions whose meta has these keys with these values.",
        values=lambda listing: listing.meta_digests,
        faceted=True,
        in_search=True,
        key=lambda meta: frozenset(digests_of(meta)),
    ),
    AFTER := Filter(
        "after",
        Time,
        "Only sessions last prompted at or after this time.",
        values=lambda listing: range(-MAX_INT, listing.updated_at + 1),
    ),
    BEFORE := Filter(
        "before",
        Time,
        "Only sessions last prompted before this time.",
        values=lambda listing: range(listing.updated_at + 1, MAX_INT + 1),
    ),
)
FACETED = tuple(filter for filter in FILTERS if filter.faceted)
SEARCH_FILTERS = tuple(filter for filter in FILTERS if filter.in_search)
# Archiving only tidies the list, so pruning takes both kinds of session unless it is told otherwise.
PRUNE_FILTERS = tuple(
    replace(filter, default=None, help="Only archived sessions, or only the others.") if filter is ARCHIVED else filter
    for filter in FILTERS
)
# Usage also covers both kinds. Its own `model`, `after` and `before` choose replies, and not sessions.
USAGE_FILTERS = tuple(one for one in PRUNE_FILTERS if one.name not in ("hide_blank", "model", "after", "before"))

# The filters that a call uses, each with the value that it was given.
Filters = dict[Filter, Any]
Facet = tuple[Filter, Any]


def filters_in(params: object, filters: Sequence[Filter] = FILTERS) -> Filters:
    given = {filter: getattr(params, filter.name, None) for filter in filters}
    return {filter: filter.key(value) for filter, value in given.items() if value is not None}


def matches(listing: Listing, filters: Filters) -> bool:
    for filter, value in filters.items():
        values = filter.values(listing)
        if not (value.issubset(values) if type(value) is frozenset else value in values):
            return False
    return True


def facets_of(listing: Listing, filters: Sequence[Filter] = FACETED) -> set[Facet]:
    """Most sessions have the value False, so keeping those together would save nothing."""
    return {(filter, value) for filter in filters for value in filter.values(listing) if value is not False}


def facet_name(filter: Filter, value: object) -> str:
    """PostgreSQL keeps a hash of this from one release to the next, so a filter's name cannot change."""
    return f"{filter.name}={hash_of(value) if isinstance(value, str) else value}"


def required_facets(filters: Filters) -> list[Facet]:
    return [
        (filter, value)
        for filter, given in filters.items()
        if filter.faceted and given is not False
        for value in (given if type(given) is frozenset else (given,))
    ]


def page_bounds(filters: Filters, after: Order | None) -> tuple[Order | None, int]:
    """The stretch of the list's order that a page lies in: after one place, and through one negated `updated_at`."""
    if BEFORE in filters:
        start = 1 - filters[BEFORE], ""  # No id is empty, so this comes before all sessions of that millisecond.
        after = max(after or start, start)
    return after, -filters.get(AFTER, -MAX_INT)
