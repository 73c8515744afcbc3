"""The limits on a request. They are checked at the door, so that all that is accepted can be read back."""

from typing import Any

import orjson

from persistence.errors import InvalidParams

MAX_REQUEST_BYTES = 64 * 2**20
MAX_BATCH = 1000
MAX_NESTING = 100

_ORJSON_NESTING = 254


def check_values(request: Any, *, shallow: bool) -> None:
    """Refuse deep nesting and integers over 64 bits. `shallow` says that the text has too few brackets to be deep."""
    # orjson refuses to write either. Inside this many lists, its own limit on depth is exactly ours.
    wrapped = request
    for _ in range(0 if shallow else _ORJSON_NESTING - MAX_NESTING):
        wrapped = [wrapped]
    try:
        orjson.dumps(wrapped)
    except TypeError:
        for key, value in request.items():
            _find_fault(value, "$" if key == "params" else key, 2)


def _find_fault(value: Any, path: str, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_NESTING:
            raise InvalidParams(f"nesting is deeper than {MAX_NESTING} levels - at `{path[:200]}`")
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _find_fault(inner, f"{path}.{key}" if isinstance(key, str) else f"{path}[{key}]", depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise InvalidParams(f"the integer does not fit in 64 bits - at `{path[:200]}`")
