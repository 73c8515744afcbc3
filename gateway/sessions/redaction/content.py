"""Redacting the bytes of an attachment, a piece at a time. No I/O."""

import codecs

from gateway.sessions.media_types import SNIFFED_BYTES, binary_type_of
from gateway.sessions.redaction.target import Target, with_marks

_BY_MARK = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


def encoding_of(start: bytes) -> str | None:
    """How a file that begins so is encoded, or None if it is binary. The type that its sender gave it may be wrong."""
    start = start[:SNIFFED_BYTES]
    return _BY_MARK.get(start[:2]) or (None if b"\0" in start or binary_type_of(start) else "utf-8")


class Content:
    """Every byte outside a match comes out as it went in, even if it is not valid text."""

    def __init__(self, target: Target, start: bytes) -> None:
        encoding = encoding_of(start)
        self.is_text = encoding is not None
        self.matches = 0
        self._target, self._encoding, self._held = target, encoding or "utf-8", ""
        self._errors = "surrogateescape" if self._encoding == "utf-8" else "surrogatepass"
        self._decoder = codecs.getincrementaldecoder(self._encoding)(self._errors)

    def redact(self, piece: bytes, *, last: bool = False) -> bytes:
        text = self._held + self._decoder.decode(piece)
        spans, settled = self._target.settle(text, last=last)
        self._held, self.matches = text[settled:], self.matches + len(spans)
        unfinished = self._decoder.getstate()[0] if last else b""
        return with_marks(text[:settled], spans).encode(self._encoding, self._errors) + unfinished
