"""The optional dependencies, and the error for one that is not installed."""

from importlib.util import find_spec

from gateway.data_folder import CannotServe

_MODULES = {
    "agents": ["acp", "psutil"],
    "jwt": ["jwt", "cryptography"],
    "mcp": ["mcp"],
    "postgres": ["asyncpg"],
    "secrets": ["betterleaks"],
}


def require_extra(extra: str, needed_by: str) -> None:
    if not all(map(find_spec, _MODULES[extra])):
        raise CannotServe(f"{needed_by} needs the `{extra}` extra: in the checkout, run pip install '.[{extra}]'")
