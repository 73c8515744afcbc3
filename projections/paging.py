"""What all paged answers share: a bound in bytes, and opaque cursors."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Iterable
from typing import Any

import msgspec

from persistence.errors import InvalidParams

PAGE_BYTES = 4 * 2**20


def count_fitting(sizes: Iterable[int], limit: int, budget: int = PAGE_BYTES) -> int:
    """How many of the leading items fit in a page. The first always does, however large."""
    count = 0
    for size in sizes:
        budget -= size
        if count == limit or (count and budget < 0):
            break
        count += 1
    return count


def make_cursor(*fields: object) -> str:
    return urlsafe_b64encode(msgspec.json.encode(fields)).decode().rstrip("=")


def read_cursor(cursor: str, fields: Any) -> Any:
    try:
        return msgspec.json.decode(urlsafe_b64decode(cursor + "=="), type=fields)
    except (ValueError, msgspec.DecodeError):
        raise InvalidParams("this is not a cursor that this method gave out - at `$.cursor`") from None
