"""The filters of a search, as rows of the table `facets`."""

import sqlite3

from projections.filters import SEARCH_FILTERS, Filter, Filters, facets_of, required_facets
from projections.listing import Listing

_RAREST_FIRST = ["parent_session_id", "meta", "tag", "cwd", "model", "tool", "top_level"]


def facets_for(filters: Filters) -> list[str]:
    """The facets that a session must all have to pass these filters. The one likely to be rarest comes first."""
    facets = sorted(required_facets(filters), key=lambda facet: _RAREST_FIRST.index(facet[0].name))
    return [_facet(*facet) for facet in facets]


def set_facets(db: sqlite3.Connection, sid: int, listing: Listing) -> None:
    facets = {(sid, _facet(*facet)) for facet in facets_of(listing, SEARCH_FILTERS)}
    if facets != set(db.execute("SELECT sid, facet FROM facets WHERE sid = ?", (sid,))):
        db.execute("DELETE FROM facets WHERE sid = ?", (sid,))
        db.executemany("INSERT INTO facets VALUES (?, ?)", facets)


def _facet(filter: Filter, value: object) -> str:
    return f"{filter.name}={value}"
