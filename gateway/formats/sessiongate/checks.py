"""An imported export gets the same checks as any other write."""

from collections.abc import Iterator
from contextlib import contextmanager

import msgspec

from gateway.formats.errors import SourceError
from gateway.formats.json_lines import Json
from persistence.errors import SessionError
from persistence.files.reader import MAX_LINE
from persistence.schema.events import encode
from persistence.schema.limits import check_values


def encode_within_limits(event: Json) -> bytes:
    text = encode(event)
    check_values(event, text)
    if len(text) >= MAX_LINE - 1024:  # This leaves room for the fields that an event adds around a message.
        raise ValueError("it is longer than any event that a log can hold")
    return text


@contextmanager
def errors_at(line: int | None, prefix: str = "") -> Iterator[None]:
    """Turn a failed parse or check into a SourceError that names the line."""
    try:
        yield
    except (SessionError, msgspec.DecodeError, ValueError, RecursionError) as error:
        raise SourceError(f"{prefix}{error}", line) from None
