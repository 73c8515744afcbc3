"""The filters of the list and of search. The parameters, the flags and both indexes are all made from this table."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from projections.listing import Listing
from projections.workspaces import windows_workspace, workspace_of


@dataclass(frozen=True, eq=False)
class Filter:
    name: str
    type: type
    help: str
    values: Callable[[Listing], Collection[object]]  # The filter finds a session when given one of these.
    sql: Callable[[Any], str]  # PostgreSQL's condition for a value. In it, `:name` is the hash of a text value.
    default: bool | None = None  # None lets every session through.
    rare: bool = False  # Few sessions may match, so the file back end keeps a sorted list of them for each value.
    in_search: bool = False
    key: Callable[[Any], object] = lambda given: given  # turns what a caller gave into one of `values`


FILTERS = (
    Filter(
        "cwd",
        str,
        "Only sessions of this folder; . is here.",
        values=lambda listing: () if listing.cwd is None else (workspace_of(listing.cwd),),
        sql=lambda cwd: "windows_workspace = :cwd" if windows_workspace(cwd) else "cwd = :cwd",
        rare=True,
        in_search=True,
        key=workspace_of,
    ),
    Filter(
        "hide_blank",
        bool,
        "Leave out sessions that have had no turn.",
        values=lambda listing: (False,) if listing.blank else (False, True),
        sql=lambda hide: "NOT blank" if hide else "true",
        default=False,
    ),
    Filter(
        "top_level",
        bool,
        "Leave out subagents.",
        values=lambda listing: (False,) if listing.relation == "subagent" else (False, True),
        sql=lambda top_level: "NOT subagent" if top_level else "true",
        default=False,
        rare=True,
    ),
    Filter(
        "archived",
        bool,
        "The archived sessions, instead of the others.",
        values=lambda listing: (listing.archived,),
        sql=lambda _: "archived = :archived",
        default=False,
    ),
    Filter(
        "pinned",
        bool,
        "Only pinned sessions, or only the others.",
        values=lambda listing: (listing.pinned,),
        sql=lambda pinned: "pinned" if pinned else "NOT pinned",
        rare=True,
    ),
    Filter(
        "tag",
        str,
        "Only sessions with this tag.",
        values=lambda listing: listing.tags,
        sql=lambda _: "tags <> '{}' AND tags @> ARRAY[:tag]",
        rare=True,
    ),
)
SEARCH_FILTERS = tuple(filter for filter in FILTERS if filter.in_search)
# Archiving only tidies the list, so pruning takes both kinds of session unless it is told otherwise.
PRUNE_FILTERS = tuple(
    replace(filter, default=None, help="Only archived sessions, or only the others.")
    if filter.name == "archived"
    else filter
    for filter in FILTERS
)

# The filters that a call uses, each with the value that it was given.
Filters = dict[Filter, Any]


def filters_in(params: object, filters: Sequence[Filter] = FILTERS) -> Filters:
    given = {filter: getattr(params, filter.name, None) for filter in filters}
    return {filter: filter.key(value) for filter, value in given.items() if value is not None}


def matches(listing: Listing, filters: Filters) -> bool:
    for filter, value in filters.items():  # noqa: SIM110 (all() takes twice as long, and this runs for each row)
        if value not in filter.values(listing):
            return False
    return True
