"""`GET /export` and `POST /import`: whole sessions, streamed."""

import asyncio
import logging
import re
import tempfile
from collections.abc import AsyncIterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import cast
from urllib.parse import quote

from aiohttp import web

from gateway.core import Gateway
from gateway.formats.exports import EXPORTS
from gateway.formats.sessiongate.merge import open_export
from gateway.sessions.imports import import_events
from gateway.sessions.snapshot import take_snapshot
from gateway.transport.guards import CALLER
from gateway.transport.post import write_pieces
from gateway.transport.protocol import HttpProtocol, abort
from gateway.transport.refusals import refusal
from persistence.errors import InvalidParams, SessionError, StorageError
from persistence.files.staged import UNPUBLISHED
from persistence.names import Loggable
from persistence.schema.events import encode
from persistence.schema.shapes import Id, parse
from persistence.spool import Spool, pieces

logger = logging.getLogger(__name__)

_PIECE = 2**20


class Transfers:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def export(self, request: web.Request) -> web.StreamResponse:
        try:
            _allow_only(request, "sessionId", "format")
            if "sessionId" not in request.query:
                raise InvalidParams("`sessionId` is missing")
            session_id = parse(request.query["sessionId"], Id, "sessionId")
            format = EXPORTS.get(request.query.get("format", "markdown"))
            if format is None:
                raise InvalidParams(f"`format` must be one of {', '.join(EXPORTS)}")
            snapshot = await self._gateway.actors.post(session_id, take_snapshot, request[CALLER].scope)
        except SessionError as error:
            return refusal(error)
        response = web.StreamResponse(
            headers={
                "Content-Type": format.content_type,
                "Content-Disposition": _attachment(session_id, format.suffixes[0]),
                "Cache-Control": "no-store",
            }
        )
        try:
            await response.prepare(request)
            await self._send(format.write(snapshot), request, response, session_id)
            await response.write_eof()
        except (SessionError, ConnectionError) as error:
            logger.warning("The export of session %r was cut short: %s", Loggable(session_id), error)
            # With no last chunk, every HTTP client knows that it does not have the whole file.
            if request.transport:
                abort(request.transport)
        return response

    async def _send(
        self, export: AsyncIterator[bytes], request: web.Request, response: web.StreamResponse, key: str
    ) -> None:
        """The export is made at the gateway's pace, and a spool holds what the client has yet to take."""
        scope, lost = request[CALLER].scope, cast(HttpProtocol, request.protocol).lost
        budget, grown, all_sent = self._gateway.budget, asyncio.Event(), asyncio.Event()
        spool, sent = Spool(budget.spools, scope), 0

        async def make() -> None:
            nonlocal spool, sent
            async with budget.exports.slot(scope, key):
                async for text in export:
                    spool.write(text)
                    spool.check_room()
                    grown.set()
                    if spool.has_overflowed:  # A full disk is a good reason to export, so go at the client's pace.
                        all_sent.clear()
                        await all_sent.wait()
                        spool, sent = Spool(budget.spools, scope), 0
                    await budget.spools.rest(scope)

        making = asyncio.create_task(make())
        # A client that has cancelled must not keep its slot until the export next has something to write.
        leaving = asyncio.create_task(lost.wait())
        for task in (making, leaving):
            task.add_done_callback(lambda _: grown.set())
        try:
            while sent < len(spool) or not making.done():
                await grown.wait()
                grown.clear()
                if lost.is_set():
                    raise ConnectionResetError("the client has gone")
                while sent < len(spool):
                    sent += await write_pieces(response, pieces(spool, sent))
                all_sent.set()
            making.result()
        finally:
            making.cancel()
            leaving.cancel()
            del making  # Its error refers to this frame, and the cycle would keep the spool.

    async def receive(self, request: web.Request) -> web.Response:
        try:
            _allow_only(request, "again")
            caller, again = request[CALLER], request.query.get("again", "false")
            if again not in ("true", "false"):
                raise InvalidParams("`again` must be true or false")
            # Among the logs there is room for a large upload, and the next start clears away what a crash leaves.
            spool_in = (folder := self._gateway.storage.folder) and folder / "sessions"
            handle, name = await asyncio.to_thread(tempfile.mkstemp, UNPUBLISHED, None, spool_in)
            try:
                with open(handle, "wb") as spool:
                    async for piece in request.content.iter_chunked(_PIECE):
                        await asyncio.to_thread(spool.write, piece)
                    await asyncio.to_thread(spool.flush)
                blobs = self._gateway.store.blobs
                header, new_events = await asyncio.to_thread(open_export, Path(name), blobs, caller.scope)
                store = partial(import_events, header.replace(owner=caller.owner), new_events, again=again == "true")
                stored = await self._gateway.actors.post(header.id, store, caller.scope)
            finally:
                with suppress(OSError):
                    await asyncio.to_thread(Path(name).unlink)
        except SessionError as error:
            return refusal(error)
        except OSError as error:
            return refusal(StorageError(f"the file could not be received: {error}"))
        return web.Response(body=encode(stored), content_type="application/json")


def _allow_only(request: web.Request, *names: str) -> None:
    if unknown := request.query.keys() - {*names, "owner"}:  # The guards have dealt with `owner`.
        raise InvalidParams(f"unknown parameter {min(unknown)[:100]!r}; use {' and '.join(names)}")


def _attachment(session_id: str, suffix: str) -> str:
    name = re.sub(r"[^\w-]+", "_", session_id)[:60] + suffix
    plain = re.sub(r"[^\w.-]", "_", name, flags=re.ASCII)
    return f"attachment; filename=\"{plain}\"; filename*=UTF-8''{quote(name)}"
