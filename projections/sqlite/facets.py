"""The filters of a search, as rows of the table `facets`."""

import sqlite3

from projections.filters import SEARCH_FILTERS, Filters, facet_name, facets_of, required_facets
from projections.listing import Listing


def facets_for(filters: Filters) -> list[str]:
    """The facets that a session must all have to pass these filters. The one likely to be rarest comes first."""
    facets = sorted(required_facets(filters), key=lambda facet: facet[0].breadth)
    return [facet_name(*facet) for facet in facets]


def set_facets(db: sqlite3.Connection, sid: int, listing: Listing) -> None:
    facets = {(sid, facet_name(*facet)) for facet in facets_of(listing, SEARCH_FILTERS)}
    if facets != set(db.execute("SELECT sid, facet FROM facets WHERE sid = ?", (sid,))):
        db.execute("DELETE FROM facets WHERE sid = ?", (sid,))
        db.executemany("INSERT INTO facets VALUES (?, ?)", facets)
