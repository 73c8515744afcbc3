"""An imported export gets the same checks as any other write."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import msgspec

from gateway.formats.errors import SourceError
from persistence.errors import SessionError
from persistence.schema.limits import check_values
from persistence.schema.sizes import check_size


def decode_within_limits(text: bytes, what: str) -> Any:
    """msgspec keeps an integer of any size exact, so that `check_data` can refuse it. orjson would round it."""
    check_size(text, what)
    return msgspec.json.decode(text)


def check_data(data: object, text: bytes) -> None:
    """Check a value as if it were an event's data. `text` is the JSON that holds it."""
    check_values({"data": data}, text)


@contextmanager
def errors_at(line: int | None, prefix: str = "", suffix: str = "") -> Iterator[None]:
    """Turn a failed parse or check into a SourceError that names the line."""
    try:
        yield
    except (SessionError, msgspec.DecodeError, ValueError, RecursionError) as error:
        raise SourceError(f"{prefix}{error}{suffix}", line) from None
