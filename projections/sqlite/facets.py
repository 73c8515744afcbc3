"""The filters of a search, as rows of the table `facets`."""

import sqlite3

from projections.filters import SEARCH_FILTERS, Filter, Filters
from projections.listing import Listing


def facets_for(filters: Filters) -> list[str]:
    """The facets that a session must all have to pass these filters. The one likely to be rarest comes first."""
    return [_facet(filter, value) for filter, value in filters.items()]


def set_facets(db: sqlite3.Connection, sid: int, listing: Listing) -> None:
    facets = {(sid, _facet(filter, value)) for filter in SEARCH_FILTERS for value in filter.values(listing)}
    if facets != set(db.execute("SELECT sid, facet FROM facets WHERE sid = ?", (sid,))):
        db.execute("DELETE FROM facets WHERE sid = ?", (sid,))
        db.executemany("INSERT INTO facets VALUES (?, ?)", facets)


def _facet(filter: Filter, value: object) -> str:
    return f"{filter.name}={value}"
