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
_BASE64_IN_JSON = re.compile(
    r"""(?: (?<=") | (?<=;base64,) )                        # a whole string, or the content of a data: URL
        (?: (?: [\w+/-]{76} | [\w+/-]{64} ) (?:\\r)? \\n )*+  # full lines, as MIME and PEM wrap them
        [\w+/-]*+ =*+ (?:\\r)? (?:\\n)? (?![ .\w])""",
    re.ASCII | re.VERBOSE,
)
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
    return _BASE64_IN_JSON.sub(_without_base64, encode(data.value).decode())


def _without_base64(found: re.Match[str]) -> str:
    text = found[0]
    # A long number, a path or a DNA sequence has the same characters, but not in both cases.
    is_base64 = len(text) >= _SHORTEST_BASE64 and text not in (text.lower(), text.upper())
    return f"[{len(text)} characters of Base64]" if is_base64 else text
