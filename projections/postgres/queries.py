"""The index's named queries, and the filters as SQL."""

from persistence.queries import queries_beside
from projections.filters import Filters, required_facets
from projections.postgres.listings import facet_key, has_rows

SQL = queries_beside(__file__)


def conditions_of(scope: str, filters: Filters) -> tuple[str, dict[str, object]]:
    """A condition on `sessions s`, and its parameters. No value ever becomes part of the SQL.

    It leaves out `after` and `before`, which say where a page starts and ends.
    """
    conditions = [filter.sql for filter in filters if filter.sql]
    values: dict[str, object] = {filter.name: value for filter, value in filters.items() if filter.sql}
    if facets := [facet for facet in required_facets(filters) if has_rows(facet)]:
        conditions.append("s.facets @> :facets::bigint[]")
        values["facets"] = [facet_key(scope, facet) for facet in facets]
    return " AND ".join(conditions) or "true", values
