"""Streams attachments to the gateway and back. Both are safe to repeat, because a link is the hash of its bytes."""

import asyncio
import hashlib
import io
import os
import re
import threading
from collections.abc import AsyncGenerator, AsyncIterable
from contextlib import aclosing
from typing import IO
from urllib.request import urlopen

from ._errors import TEMPORARY_ERRORS, Closed, Damaged, InvalidParams, Unreachable
from ._link import Backoff, Link

Source = bytes | bytearray | memoryview | str | os.PathLike[str] | IO[bytes] | AsyncIterable[bytes]

_LINK = re.compile("/blobs/([0-9a-f]{64})")
_PIECE = 2**20


def is_link(url: str) -> bool:
    return bool(_LINK.fullmatch(url))


def link_to(content: bytes) -> str:
    return f"/blobs/{hashlib.sha256(content).hexdigest()}"


async def upload(link: Link, source: Source) -> str:
    if isinstance(source, str | os.PathLike):
        with await asyncio.to_thread(open, source, "rb") as file:
            return await upload(link, file)
    body = _Body(io.BytesIO(source) if isinstance(source, bytes | bytearray | memoryview) else source)
    backoff = Backoff(link.retry_for)
    while True:
        try:
            return await link.upload(body.pieces, body.size, repeatable=body.can_seek)
        except TEMPORARY_ERRORS as error:
            if body.error:  # aiohttp reports a failure of the source as if the connection had failed.
                raise body.error from None
            if not body.can_start_again:
                raise
            await _pause_or_raise(link, backoff, error)


async def download(link: Link, url: str, start: int, end: int | None) -> AsyncGenerator[bytes, None]:
    if start < 0 or (end is not None and end < start):
        raise InvalidParams("`start` must be 0 or more, and `end` must not be before it")
    if url.startswith("data:"):
        yield _decode(url)[start:end]
        return
    # Anyone who can write a block chooses its URL, so nothing but a link may be requested with the token.
    if not (found := _LINK.fullmatch(url)):
        raise InvalidParams(f"{url[:100]!r} is not an attachment: expected /blobs/SHA256, or a data: URL")
    backoff, digest, at = Backoff(link.retry_for), hashlib.sha256(), start
    while at != end:
        try:
            async with aclosing(link.download(url, at, end)) as pieces:
                async for piece in pieces:
                    backoff.reset()
                    digest.update(piece)
                    at += len(piece)
                    yield piece
            break
        except TEMPORARY_ERRORS as error:
            await _pause_or_raise(link, backoff, error)
    if (start, end) == (0, None) and digest.hexdigest() != found[1]:
        raise Damaged(f"the attachment {url} is damaged: its bytes do not match its SHA-256")


class _Body:
    """What an upload sends. A file that can seek is read again for each attempt."""

    def __init__(self, source: IO[bytes] | AsyncIterable[bytes]) -> None:
        self.error: Exception | None = None
        self.size: int | None = None
        self.can_start_again = True
        self._source = source
        self._start: int | None = None
        # A cancelled attempt may leave a read running in its thread, and the next attempt must not seek under it.
        self._reading = threading.Lock()
        if isinstance(source, AsyncIterable):
            return
        if isinstance(source, io.TextIOBase) or not hasattr(source, "read"):
            raise TypeError("upload takes bytes, a path, a file opened in binary mode, or an async iterable of bytes")
        if hasattr(source, "seekable") and source.seekable():
            self._start = source.tell()
            # Given the size, the gateway can refuse too large a file at once. Devices claim to be empty.
            self.size = max(source.seek(0, os.SEEK_END) - self._start, 0) or None

    @property
    def can_seek(self) -> bool:
        return self._start is not None

    async def pieces(self) -> AsyncGenerator[bytes, None]:
        self.can_start_again = self.can_seek
        try:
            if isinstance(self._source, AsyncIterable):
                async for piece in self._source:
                    yield piece
                return
            sent = 0
            while sent != self.size and (piece := await asyncio.to_thread(self._read, self._source, sent)):
                sent += len(piece)
                yield piece
            if self.size and sent < self.size:
                raise OSError("the file was cut short while it was being uploaded")
        except Exception as error:
            self.error = error
            raise

    def _read(self, file: IO[bytes], sent: int) -> bytes:
        with self._reading:
            if self._start is not None:
                file.seek(self._start + sent)
            return file.read(min(_PIECE, self.size - sent) if self.size else _PIECE)


def _decode(data_url: str) -> bytes:
    try:
        with urlopen(data_url) as response:
            return bytes(response.read())
    except ValueError as error:
        raise InvalidParams(f"the data: URL cannot be decoded: {error}") from None


async def _pause_or_raise(link: Link, backoff: Backoff, error: Exception) -> None:
    if link.closed:
        raise Closed("the client was closed") from None
    if not await backoff.wait():
        raise (Unreachable(str(error)) if isinstance(error, Unreachable) else error) from None
