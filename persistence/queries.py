"""SQL that is kept in a file of its own, with a name for each query and for each parameter."""

import re
from pathlib import Path
from types import SimpleNamespace
from typing import Any


def queries_beside(module_file: str) -> Any:
    """Each query of the `queries.sql` in a module's folder, as an attribute named by the `-- name:` line above it."""
    text = Path(module_file).with_name("queries.sql").read_text("utf-8")
    _, *parts = re.split(r"^-- name: (\w+)$", text, flags=re.MULTILINE)
    return SimpleNamespace(**{name: re.sub("--.*", "", sql) for name, sql in zip(parts[::2], parts[1::2], strict=True)})
