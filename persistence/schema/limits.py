"""The limits on a request. They are checked before anything is stored, so that what is stored can be read back."""

from collections.abc import Iterator
from typing import Any

import orjson

from persistence.errors import InvalidParams

MAX_REQUEST_BYTES = 64 * 2**20
MAX_BATCH = 1000
MAX_ITEMS = 500_000  # in all the lists that are parameters, such as `messages`
MAX_NESTING = 100
MAX_WEIGHT = 16_000_000  # It takes up to 500 MB once decoded. 64 MiB of short messages weigh about 10 million.

_ORJSON_NESTING = 254
# orjson reserves many times a string's length, and crashes the process if that memory is not available.
_ORJSON_MAX_BYTES = 8 * 2**20
_COUNT_BRACKETS_UP_TO = 4096
_VALUES_A_STEP = 20_000
_BYTES_A_STEP = 128 * 1024
_CONTAINER_WEIGHT = 4
_NEW_KEY_WEIGHT = 14
_COLON = ord(":")  # Looking for a number in bytes is several times as fast as looking for bytes.


def check_values(request: dict[str, Any], text: bytes | None) -> None:
    """Refuse deep nesting and integers over 64 bits. `text` is the request's JSON, which a small one may go without."""
    if (text and len(text) > _ORJSON_MAX_BYTES) or not _passes_fast_check(request, text):
        for _ in check_values_in_steps(request):
            pass


def check_values_in_steps(request: dict[str, Any]) -> Iterator[None]:
    """The same check, for a caller that has other things to do between steps."""
    path: list[str | int] = []
    unfinished: list[Iterator[tuple[Any, Any]]] = [iter(request.items())]
    steps = 0
    while unfinished:
        for key, value in unfinished[-1]:
            if (steps := steps + 1) % _VALUES_A_STEP == 0:
                yield
            kind = type(value)
            if kind is dict or kind is list:
                path.append(key)
                if len(unfinished) == MAX_NESTING:
                    raise InvalidParams(f"nesting is deeper than {MAX_NESTING} levels - at `{_spell(path)}`")
                unfinished.append(iter(value.items()) if kind is dict else enumerate(value))
                break
            if kind is int and not -(2**63) <= value < 2**64:
                raise InvalidParams(f"the integer does not fit in 64 bits - at `{_spell([*path, key])}`")
        else:
            unfinished.pop()
            del path[-1:]


def weigh_in_steps(text: bytes) -> Iterator[int]:
    """The weight of each slice of a JSON text: a measure of the memory and time that decoding it would take.

    Size alone does not tell, because `{},` takes 24 times its size. A comma and a string each weigh one. An object or
    array weighs more, and so does a key that is not a repeat, because it cannot be shared and has to be hashed.
    """
    in_string, escape = False, b""
    for at in range(0, len(text), _BYTES_A_STEP):
        piece = escape + text[at : at + _BYTES_A_STEP]
        if b"\\" in piece:
            piece = piece.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        escape = b"\\" if piece.endswith(b"\\") else b""
        parts = ([b""] if in_string else []) + piece.split(b'"')
        strings, between = parts[1::2], parts[::2]
        in_string = len(strings) == len(between)
        keys = {string for string, after in zip(strings, between[1:], strict=False) if _COLON in after}
        strings_ended = len(between) - 1
        yield weigh_roughly(b"".join(between)) + strings_ended + _NEW_KEY_WEIGHT * len(keys)


def weigh_roughly(text: bytes) -> int:
    """This is quick, but leaves out strings and keys, and takes what is inside a string for structure."""
    return text.count(b",") + _CONTAINER_WEIGHT * (text.count(b"{") + text.count(b"["))


def _passes_fast_check(request: Any, text: bytes | None) -> bool:
    # orjson refuses to encode a huge integer or deep nesting, and is much faster than a walk in Python. Its limit on
    # depth is higher than ours, so the request is wrapped in enough lists to make up the difference.
    if not text or len(text) > _COUNT_BRACKETS_UP_TO or text.count(b"{") + text.count(b"[") > MAX_NESTING:
        for _ in range(_ORJSON_NESTING - MAX_NESTING):
            request = [request]
    try:
        orjson.dumps(request)
    except TypeError:
        return False
    return True


def _spell(path: list[str | int]) -> str:
    first, *rest = path
    steps = (f".{step[:200]}" if isinstance(step, str) else f"[{step}]" for step in rest)
    return "".join(["$" if first == "params" else str(first)[:200], *steps])[:200]
