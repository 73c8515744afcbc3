"""The index's named queries, and the filters as SQL."""

from persistence.names import hash_of
from persistence.queries import queries_beside
from projections.filters import Filters

SQL = queries_beside(__file__)


def conditions_of(filters: Filters) -> tuple[str, dict[str, object]]:
    """A condition on the table `sessions`, and its parameters. No value ever becomes part of the SQL."""
    values = {filter.name: hash_of(value) if isinstance(value, str) else value for filter, value in filters.items()}
    return " AND ".join(filter.sql(value) for filter, value in filters.items()) or "true", values
