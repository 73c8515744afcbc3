"""The limits on a request. They are checked at the door, so that all that is accepted can be read back."""

from typing import Any

import orjson

from persistence.errors import InvalidParams

MAX_REQUEST_BYTES = 64 * 2**20
MAX_BATCH = 1000
MAX_NESTING = 100

_ORJSON_NESTING = 254
# orjson reserves many times a string's length, and ends the process if it cannot have that.
_ORJSON_BYTES = 8 * 2**20
_COUNTED_BYTES = 4096


def check_values(request: dict[str, Any], text: bytes) -> None:
    """Refuse deep nesting and integers over 64 bits. `text` is the JSON that holds the request."""
    if len(text) > _ORJSON_BYTES or not _is_writable(request, text):
        for key, value in request.items():
            _find_fault(value, "$" if key == "params" else key, 2)


def _is_writable(request: Any, text: bytes) -> bool:
    # orjson refuses to write either fault. Inside this many lists, its own limit on depth is exactly ours.
    if len(text) > _COUNTED_BYTES or text.count(b"{") + text.count(b"[") > MAX_NESTING:
        for _ in range(_ORJSON_NESTING - MAX_NESTING):
            request = [request]
    try:
        orjson.dumps(request)
    except TypeError:
        return False
    return True


def _find_fault(value: Any, path: str, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_NESTING:
            raise InvalidParams(f"nesting is deeper than {MAX_NESTING} levels - at `{path[:200]}`")
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _find_fault(inner, f"{path}.{key}" if isinstance(key, str) else f"{path}[{key}]", depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise InvalidParams(f"the integer does not fit in 64 bits - at `{path[:200]}`")
