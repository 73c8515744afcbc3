"""`POST /blobs` and `GET /blobs/DIGEST`: attachments, streamed at the client's pace."""

import logging
import re
from collections.abc import AsyncIterator
from contextlib import suppress

from aiohttp import web

from gateway.sessions.media_types import SNIFFED_BYTES, UNKNOWN_TYPE, media_type_of
from gateway.transport.guards import CALLER
from gateway.transport.protocol import abort
from gateway.transport.refusals import refusal
from persistence.blobs import MAX_UPLOAD_BYTES, BlobStore
from persistence.errors import Damaged, InvalidParams, NotFound, SessionError
from persistence.schema.attachments import digest_in_link, link_to

logger = logging.getLogger(__name__)

# An attachment may be a web page or an SVG from anywhere. If a browser ran one, it could read the page's token.
_NEVER_RUN = {"Content-Security-Policy": "sandbox; default-src 'none'", "Content-Disposition": "attachment"}
_RASTER = {f"image/{kind}" for kind in ("apng", "avif", "bmp", "gif", "heic", "jpeg", "png", "tiff", "webp", "x-icon")}
_ONE_RANGE = re.compile(r"bytes=(?:([0-9]{1,30})-([0-9]{0,30})|-([0-9]{1,30}))", re.IGNORECASE)


class _TooLarge(InvalidParams):
    def __init__(self) -> None:
        super().__init__(f"an attachment may have at most {MAX_UPLOAD_BYTES:,} bytes")


async def upload(blobs: BlobStore, request: web.Request) -> web.Response:
    size = 0

    async def body() -> AsyncIterator[bytes]:
        nonlocal size
        async for piece in request.content.iter_any():
            if (size := size + len(piece)) > MAX_UPLOAD_BYTES:
                raise _TooLarge
            yield piece

    try:
        if (request.content_length or 0) > MAX_UPLOAD_BYTES:
            raise _TooLarge
        if request.content_type == "multipart/form-data":  # The form's boundaries would be stored as part of the file.
            raise InvalidParams("send the file's bytes as the body, and not as a form")
        digest = await blobs.upload(request[CALLER].scope, body())
    except SessionError as error:
        return refusal(error, 413 if isinstance(error, _TooLarge) else None)
    except (ConnectionError, web.RequestPayloadError):
        return refusal(InvalidParams("the body was cut short, or is not in the encoding that its headers name"))
    return web.json_response({"url": link_to(digest), "size": size})


async def download(blobs: BlobStore, request: web.Request) -> web.StreamResponse:
    scope, digest = request[CALLER].scope, digest_in_link(request.path)
    try:
        if not digest or (size := await blobs.size(scope, digest)) is None:
            raise NotFound("no such attachment")
        start = b"".join([piece async for piece in blobs.read(scope, digest, 0, SNIFFED_BYTES)])
    except SessionError as error:
        return refusal(error)
    # A browser must ask before it uses its copy, because by then it may have another user's token.
    headers = {"ETag": f'"{digest}"', "Cache-Control": "private, no-cache", "Accept-Ranges": "bytes", **_NEVER_RUN}
    if any(tag.value in (digest, "*") for tag in request.if_none_match or ()):
        return web.Response(status=304, headers=headers)
    response, wanted = web.StreamResponse(headers=headers), _range_of(request, headers["ETag"], size)
    if wanted is None:
        wanted = range(size)
    elif wanted:
        response.set_status(206)
        response.headers["Content-Range"] = f"bytes {wanted.start}-{wanted.stop - 1}/{size}"
    else:
        response = refusal(InvalidParams(f"the range is outside the attachment, which has {size:,} bytes"), 416)
        response.headers["Content-Range"] = f"bytes */{size}"
        return response
    response.content_type = shown if (shown := media_type_of("", start)) in _RASTER else UNKNOWN_TYPE
    response.content_length = len(wanted)
    try:
        with suppress(ConnectionError):  # Players drop a connection whenever they seek.
            await response.prepare(request)
            if request.method != "HEAD":
                await _send(blobs.read(scope, digest, wanted.start, wanted.stop), response)
    except SessionError as error:
        logger.warning("The download of an attachment was cut short: %s", error)
        if request.transport:  # The client would otherwise wait for the rest.
            abort(request.transport)
    return response


async def _send(pieces: AsyncIterator[bytes], response: web.StreamResponse) -> None:
    sent = 0
    async for piece in pieces:
        await response.write(piece)
        sent += len(piece)
    if sent != response.content_length:
        raise Damaged("it is shorter than it was")


def _range_of(request: web.Request, etag: str, size: int) -> range | None:
    """The bytes that are asked for, or None for all of them. HTTP lets a server ignore a range that it cannot parse.

    aiohttp's own `http_range` takes `bytes=-0`, which asks for nothing, to mean everything.
    """
    found = _ONE_RANGE.fullmatch(request.headers.get("Range", ""))
    if not found or request.headers.get("If-Range", etag) != etag:
        return None
    first, last, suffix = found.groups()
    if suffix:
        return range(max(0, size - int(suffix)), size)
    return range(int(first), min(int(last) + 1, size) if last else size)
