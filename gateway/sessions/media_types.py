"""The media type of an upload, which the store does not keep."""

import re

import filetype

UNKNOWN_TYPE = "application/octet-stream"

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.ASCII)


def media_type_of(stated: str, start: bytes | bytearray) -> str:
    """What a block states, or else what the first bytes show. It is safe to put in a `data:` URL."""
    if well_formed := _MEDIA_TYPE.match(stated):
        return well_formed[0]
    return str(filetype.guess_mime(start) or UNKNOWN_TYPE)
