"""The text that a model is sent for a file or a `data` block."""

import base64
import re
from urllib.parse import unquote_to_bytes

import webencodings

from persistence.schema.events import encode
from persistence.schema.messages import Data, File

# A PDF or a recording can happen to be valid text. Other types prove little: browsers call a `.ts` file a video.
_NEVER_TEXT = re.compile(r"application/pdf|audio/|image/(?!svg)")
_SIGN_OF_BINARY = re.compile(r"[\x00-\x06\x0e-\x19\ufffd]|^%PDF-")
# In JSON text: a whole string or the end of a `data:` URL, which may be wrapped in lines.
_BASE64 = re.compile(r'(?:(?<=")|(?<=;base64,))[\w+/-]{60,}+(?:(?:\\r)?\\n[\w+/-]*+)*+=*+(?![ .])', re.ASCII)
_SHORTEST_BASE64 = 200  # Anything shorter may be a hash or an id, and costs little.


def text_in_file(file: File) -> str | None:
    """None unless its bytes are in its URL, and are text."""
    media_type = file.media_type.lower()
    if not file.url.startswith("data:") or _NEVER_TEXT.match(media_type):
        return None
    prefix, _, content = file.url.partition(",")
    try:
        raw = base64.b64decode(content) if prefix.endswith(";base64") else unquote_to_bytes(content)
    except ValueError:
        return None
    text: str = webencodings.decode(raw, "utf-8")[0]
    is_binary = "\0" in text if media_type.startswith("text/") else _SIGN_OF_BINARY.search(text)
    return None if is_binary else text.replace("\r\n", "\n")


def text_of_data(data: Data) -> str:
    """Its JSON, without Base64, which means nothing to a model and would fill its window."""
    return _BASE64.sub(_without_base64, encode(data.value).decode())


def _without_base64(found: re.Match[str]) -> str:
    length = len(found[0])
    return found[0] if length < _SHORTEST_BASE64 else f"[{length} characters of Base64]"
