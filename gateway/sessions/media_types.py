"""The media type of an upload, which the store does not keep."""

import re

import filetype

from persistence.schema.messages import Block, File

UNKNOWN_TYPE = "application/octet-stream"

_MEDIA_TYPE = re.compile(r"[\w.+-]{1,100}/[\w.+-]{1,100}", re.ASCII)


def media_type_of(block: Block | None, start: bytes | bytearray) -> str:
    """What the block says, or else what the first bytes show. It is safe to put in a `data:` URL."""
    if isinstance(block, File) and (stated := _MEDIA_TYPE.match(block.media_type)):
        return stated[0]
    return str(filetype.guess_mime(start) or UNKNOWN_TYPE)
