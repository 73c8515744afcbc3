"""The two exports that can be imported again. Their readers block, so the server calls them in a thread."""

import codecs
import re
from pathlib import Path
from typing import Literal

import msgspec
import zstandard

from persistence.schema.shapes import Object

_FIRST_BYTES = 64 * 1024
# A program that sorts the document's keys puts `damage` before `format`.
_DOCUMENT = re.compile(rb'\{\s*(?:"damage"\s*:\s*\{.*?\}\s*,\s*)?"format"\s*:\s*"sessiongate"', re.DOTALL)


def format_of(path: Path) -> Literal["events", "json"] | None:
    """Which export a file is, judged by its first bytes."""
    try:
        with path.open("rb") as file:
            compressed = file.peek(4).startswith(zstandard.FRAME_HEADER)
            start = (zstandard.ZstdDecompressor().stream_reader(file) if compressed else file).read(_FIRST_BYTES)
        start = start.removeprefix(codecs.BOM_UTF8).lstrip()
        if _DOCUMENT.match(start) and not compressed:
            return "json"
        first = msgspec.json.decode(start.partition(b"\n")[0], type=Object)
    except (OSError, zstandard.ZstdError, msgspec.DecodeError, ValueError, RecursionError):
        return None
    # DeepSeek Harness logs begin in the same way, but have no logId.
    return "events" if first.get("type") == "session" and "logId" in first else None
