"""The forms in which model APIs and MCP put a file into a message.

Only an `image` or a `file` block has its bytes stored once, so these are not left to become `data` blocks.
"""

import mimetypes

from gateway.formats.json_lines import Json
from gateway.sessions.media_types import UNKNOWN_TYPE

_TYPES = mimetypes.MimeTypes()  # Unlike the module's functions, this answers alike on every machine.


def attached(part: object) -> Json | None:
    """The block for a part of a message that holds a file's bytes, or None for any other part."""
    match part:
        case {"type": "image", "source": {"media_type": str(media_type), "data": str(data)}} | {
            "type": "image",
            "mimeType": str(media_type),
            "data": str(data),
        }:
            return {"type": "image", "url": f"data:{media_type};base64,{data}"}
        case {"type": "document", "source": {"type": "base64", "media_type": str(kind), "data": str(data)}, **rest}:
            return file_block(kind, data, rest.get("title"))
        case {"type": "audio", "mimeType": str(media_type), "data": str(data)}:
            return file_block(media_type, data)
        case {"type": "resource", "resource": {"blob": str(data), "mimeType": str(media_type), **rest}}:
            return file_block(media_type, data, rest.get("uri"))
        case {"type": "input_audio", "input_audio": {"data": str(data), "format": "wav" | "mp3" as format}}:
            return file_block("audio/wav" if format == "wav" else "audio/mpeg", data)
        case {"file": {"file_data": str(data), **rest}} | {"file_data": str(data), **rest}:
            return _openai_file(data, rest.get("filename"))
    return None


def file_block(media_type: str, base64: str, name: object = None) -> Json:
    block = {"type": "file", "url": f"data:{media_type};base64,{base64}", "mediaType": media_type}
    return block | {"name": name} if name and isinstance(name, str) else block


def media_block(media_type: str, base64: str, name: object = None) -> Json:
    """An `image` block for a picture, and a `file` block for anything else."""
    block = file_block(media_type, base64, name)
    return {"type": "image", "url": block["url"]} if media_type.startswith("image/") else block


def type_of_name(name: str) -> str:
    return _TYPES.guess_type(name)[0] or UNKNOWN_TYPE


def _openai_file(data: str, name: object) -> Json | None:
    """Its data may be a `data:` URL, or Base64 alone."""
    if not data.startswith("data:"):
        return file_block(type_of_name(str(name)), data, name)
    media_type, found, base64 = data.removeprefix("data:").partition(";base64,")
    return file_block(media_type, base64, name) if found else None
