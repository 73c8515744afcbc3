"""JSON-RPC by `POST /rpc`."""

import asyncio
from collections.abc import Iterable
from contextlib import AsyncExitStack, suppress

from aiohttp import web

from gateway.core import Gateway
from gateway.rpc.admission import admit
from gateway.rpc.dispatch import Dispatcher
from gateway.rpc.errors import error_reply
from gateway.transport.guards import CALLER
from persistence.errors import Overloaded
from persistence.schema.limits import MAX_REQUEST_BYTES
from persistence.spool import SMALL_BYTES, Spool, Spooled, Spools, pieces, whole


async def answer_post(gateway: Gateway, request: web.Request) -> web.StreamResponse:
    try:
        reply = await _reply(gateway, request)
    except Overloaded as error:
        reply = error_reply(None, error)
    if not reply:
        return web.Response(status=204)
    if isinstance(reply, bytes):
        return web.Response(body=reply, content_type="application/json")
    response = web.StreamResponse(headers={"Content-Type": "application/json", "Content-Length": str(len(reply))})
    with suppress(ConnectionError):
        await response.prepare(request)
        await write_pieces(response, pieces(reply))
    return response


async def write_pieces(response: web.StreamResponse, texts: Iterable[bytes]) -> int:
    """Write at the client's pace, and return the number of bytes."""
    size = 0
    for text in texts:
        await response.write(text)
        await asyncio.sleep(0)  # Writing to a client that keeps up never waits.
        size += len(text)
    return size


async def _reply(gateway: Gateway, request: web.Request) -> Spooled | None:
    caller = request[CALLER]
    dispatcher, body = Dispatcher(gateway, caller), await _read_body(request, gateway.budget.spools, caller.scope)
    if len(body) <= SMALL_BYTES:
        return await dispatcher.dispatch(whole(body))

    async def load() -> bytes:
        nonlocal body
        text, body = whole(body), b""
        return text

    async with AsyncExitStack() as held:
        connection = str(id(request.protocol))
        return await dispatcher.start(await admit(gateway.budget, caller.scope, connection, len(body), load, held))


async def _read_body(request: web.Request, spools: Spools, scope: str) -> Spooled:
    if (request.content_length or 0) > MAX_REQUEST_BYTES:
        raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, request.content_length or 0)
    piece = await request.content.readany()
    if request.content.at_eof():
        return spools.hold(scope, piece)
    body = Spool(spools, scope)
    try:
        while piece:
            body.write(piece)
            if len(body) > MAX_REQUEST_BYTES:
                raise web.HTTPRequestEntityTooLarge(MAX_REQUEST_BYTES, len(body))
            body.check_room()
            piece = await request.content.readany()
        return body
    except Overloaded:
        await request.release()  # A client that is still sending might see a reset, and not the refusal.
        raise
    finally:
        del body  # aiohttp keeps an error's traceback for as long as the connection.
