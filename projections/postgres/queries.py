"""The index's named queries, and the filters as SQL."""

from persistence.queries import queries_beside
from projections.filters import Filters, facet_name, required_facets

SQL = queries_beside(__file__)


def conditions_of(filters: Filters) -> tuple[str, dict[str, object]]:
    """A condition on `sessions s`, and its parameters. No value ever becomes part of the SQL.

    It leaves out `after` and `before`, which say where a page starts and ends.
    """
    conditions = [filter.sql for filter in filters if filter.sql]
    values: dict[str, object] = {filter.name: value for filter, value in filters.items() if filter.sql}
    if facets := required_facets(filters):
        conditions.append(SQL.has_facets)
        values["facets"] = [facet_name(*facet) for facet in facets]
    return " AND ".join(conditions) or "true", values
