"""`GET /owners/export`: all that one owner has, streamed at the client's pace."""

import logging
from collections.abc import AsyncIterator
from contextlib import aclosing, suppress
from typing import Annotated

import msgspec
from aiohttp import web

from gateway.core import Gateway
from gateway.formats.owner_archive import OwnerArchive, after_received
from gateway.rpc.owner_methods import OneOwner
from gateway.transport.protocol import abort
from gateway.transport.refusals import refusal
from persistence.errors import InvalidParams, NotFound, SessionError
from persistence.schema.shapes import Natural

logger = logging.getLogger(__name__)


class _Query(OneOwner):
    cursor: str = ""
    received: Natural = 0  # bytes that the client has, counted from the part at the cursor
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")] | None = None  # of those bytes


async def export_owner(gateway: Gateway, request: web.Request) -> web.StreamResponse:
    try:
        query = _read_query(request)
        if not (holdings := await gateway.store.owners.holdings(query.scope())):
            raise NotFound("nothing is stored for that owner")
        archive = OwnerArchive(gateway.store, gateway.actors, gateway.budget, holdings)
        async with aclosing(archive.starting_at(query.cursor)) as parts:
            wanted = after_received(parts, query.received, query.sha256) if query.sha256 else parts
            return await _send(_one_byte_behind(wanted), f"{holdings.owner_hash}.tar", request)
    except SessionError as error:
        return refusal(error)


def _read_query(request: web.Request) -> _Query:
    try:
        query = msgspec.convert(dict(request.query), _Query, strict=False)
    except msgspec.ValidationError as error:
        raise InvalidParams(str(error)) from None
    if query.received and not query.sha256:
        raise InvalidParams("`received` needs `sha256`")
    return query


async def _send(archive: AsyncIterator[bytes], file_name: str, request: web.Request) -> web.StreamResponse:
    first = await anext(archive, b"")  # A failure up to here can still be given its status and cause.
    headers = {"Content-Disposition": f'attachment; filename="{file_name}"', "Cache-Control": "no-store"}
    response = web.StreamResponse(headers={"Content-Type": "application/x-tar", **headers})
    try:
        with suppress(ConnectionError):
            await response.prepare(request)
            await response.write(first)
            async for piece in archive:
                await response.write(piece)
            await response.write_eof()
    except SessionError as error:
        logger.warning("The export of an owner was cut short: %s", error)
        if request.transport:  # With no last chunk, every HTTP client knows that it does not have the whole file.
            abort(request.transport)
    return response


async def _one_byte_behind(archive: AsyncIterator[bytes]) -> AsyncIterator[bytes]:
    """`tar` does not notice a cut between two entries. This way, a failure between two leaves the first one short."""
    held = b""
    async for piece in archive:
        if len(held := held + piece) > 1:
            yield held[:-1]
            held = held[-1:]
    if held:
        yield held
