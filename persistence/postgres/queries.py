"""SQL with named parameters, which asyncpg lacks."""

import re
from functools import cache
from pathlib import Path
from types import SimpleNamespace
from typing import Any

_PARAMETER = re.compile(r"(?<!:):(\w+)")


def load_queries(path: Path) -> Any:
    """Each query of a file, as an attribute named by the `-- name:` line above it."""
    _, *parts = re.split(r"^-- name: (\w+)$", path.read_text("utf-8"), flags=re.MULTILINE)
    return SimpleNamespace(**{name: re.sub("--.*", "", sql) for name, sql in zip(parts[::2], parts[1::2], strict=True)})


@cache
def numbered(query: str) -> tuple[str, list[str]]:
    """The query with `$1` and so on in place of each `:name`, and those names in order."""
    names = list(dict.fromkeys(_PARAMETER.findall(query)))
    return _PARAMETER.sub(lambda found: f"${names.index(found[1]) + 1}", query), names


SQL = load_queries(Path(__file__).with_name("queries.sql"))
