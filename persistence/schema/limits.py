"""The limits on a request. They are checked before anything is stored, so that what is stored can be read back."""

from typing import Any

import orjson

from persistence.errors import InvalidParams

MAX_REQUEST_BYTES = 64 * 2**20
MAX_BATCH = 1000
MAX_NESTING = 100

_ORJSON_NESTING = 254
# orjson reserves many times a string's length, and crashes the process if that memory is not available.
_ORJSON_MAX_BYTES = 8 * 2**20
_COUNT_BRACKETS_UP_TO = 4096


def check_values(request: dict[str, Any], text: bytes) -> None:
    """Refuse deep nesting and integers over 64 bits. `text` is the JSON that holds the request."""
    if len(text) > _ORJSON_MAX_BYTES or not _passes_fast_check(request, text):
        for key, value in request.items():
            _check_recursively(value, "$" if key == "params" else key, 2)


def _passes_fast_check(request: Any, text: bytes) -> bool:
    # orjson refuses to encode a huge integer or deep nesting, and is much faster than a walk in Python. Its limit on
    # depth is higher than ours, so the request is wrapped in enough lists to make up the difference.
    if len(text) > _COUNT_BRACKETS_UP_TO or text.count(b"{") + text.count(b"[") > MAX_NESTING:
        for _ in range(_ORJSON_NESTING - MAX_NESTING):
            request = [request]
    try:
        orjson.dumps(request)
    except TypeError:
        return False
    return True


def _check_recursively(value: Any, path: str, depth: int) -> None:
    if isinstance(value, dict | list):
        if depth > MAX_NESTING:
            raise InvalidParams(f"nesting is deeper than {MAX_NESTING} levels - at `{path[:200]}`")
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            _check_recursively(inner, f"{path}.{key}" if isinstance(key, str) else f"{path}[{key}]", depth + 1)
    elif isinstance(value, int) and not -(2**63) <= value < 2**64:
        raise InvalidParams(f"the integer does not fit in 64 bits - at `{path[:200]}`")
