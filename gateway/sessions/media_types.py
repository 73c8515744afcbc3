"""The media type of an upload, which the store does not keep."""

import re

import filetype

UNKNOWN_TYPE = "application/octet-stream"
SNIFFED_BYTES = 8192  # This is as much as `filetype` looks at.

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.ASCII)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")


def binary_type_of(start: bytes | bytearray) -> str | None:
    """Some signatures are just letters, such as `BM`, so a text can begin with one. A PDF may look like text too."""
    media_type: str | None = filetype.guess_mime(start)
    return media_type if media_type == "application/pdf" or _CONTROL.search(start, 0, SNIFFED_BYTES) else None


def media_type_of(stated: str, start: bytes | bytearray) -> str:
    """What a block states, or else what the first bytes show. It is safe to put in a `data:` URL."""
    if well_formed := _MEDIA_TYPE.match(stated):
        return well_formed[0]
    return binary_type_of(start) or UNKNOWN_TYPE
