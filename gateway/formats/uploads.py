"""Putting uploads into an export. One may be far larger than memory, so each is streamed, and written only once."""

import binascii
from collections.abc import AsyncIterator

from gateway.sessions.attachments import Attachments
from gateway.sessions.media_types import SNIFFED_BYTES
from persistence.errors import Damaged

_PIECE_BYTES = 3 * 2**18  # A multiple of three needs no padding in Base64, so the pieces' texts can be joined.


class Uploads:
    def __init__(self, attachments: Attachments) -> None:
        self._attachments = attachments
        self._is_sound: dict[str, bool] = {}

    def was_written(self, digest: str) -> bool:
        return self._is_sound.get(digest, False)

    async def begin(self, digest: str) -> bytes | None:
        """The first bytes of an upload that is now to be written. None if it was already, or is missing or corrupt.

        It is read to its end for this, because what has been written of an export cannot be taken back.
        """
        if digest in self._is_sound:
            return None
        start = b""
        try:
            async for piece in self._attachments.pieces(digest):
                start += piece[: SNIFFED_BYTES - len(start)]
        except Damaged:
            self._is_sound[digest] = False
            return None
        self._is_sound[digest] = True
        return start

    async def in_base64(self, digest: str) -> AsyncIterator[bytes]:
        """At least one piece. Each can be decoded alone."""
        held = bytearray()
        async for piece in self._attachments.pieces(digest):
            held += piece
            while len(held) > _PIECE_BYTES:
                yield binascii.b2a_base64(held[:_PIECE_BYTES], newline=False)
                del held[:_PIECE_BYTES]
        yield binascii.b2a_base64(held, newline=False)
