"""The HTTP server: routes, listening, and an orderly stop."""

import asyncio
import logging
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4

from gateway import data_folder
from gateway.core import Gateway
from gateway.data_folder import Address, CannotServe
from gateway.rendering.renderer import RENDERER
from gateway.rpc import methods  # noqa: F401 (importing it fills the table of methods)
from gateway.transport.blobs import download, upload
from gateway.transport.guards import CALLER, Guards
from gateway.transport.owner_export import export_owner
from gateway.transport.page import add_page_routes
from gateway.transport.post import answer_post
from gateway.transport.protocol import HttpProtocol
from gateway.transport.socket import Connection
from gateway.transport.transfer import Transfers

logger = logging.getLogger(__name__)


class _Routes:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self.connections: set[Connection] = set()

    async def connect(self, request: web.Request) -> web.StreamResponse:
        connection = Connection(self._gateway, request[CALLER])
        self.connections.add(connection)
        try:
            return await connection.serve(request)
        finally:
            self.connections.discard(connection)

    async def health(self, request: web.Request) -> web.Response:
        return web.Response(text="ok\n")

    async def ready(self, request: web.Request) -> web.Response:
        if self._gateway.leaving:
            return web.Response(text="stopping\n", status=503)
        if not await self._gateway.storage.is_ready():
            return web.Response(text="the store cannot be reached\n", status=503)
        return web.Response(text="ok\n")

    async def metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=self._gateway.metrics.scrape(), headers={"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})

    async def stop(self, app: web.Application) -> None:
        self._gateway.leaving = True
        await self._gateway.drain()
        await asyncio.gather(*(connection.close() for connection in self.connections))


def make_app(gateway: Gateway, token: str) -> web.Application:
    """Each route needs its line in `ROUTES`, which says who may use it."""
    guards, routes = Guards(gateway.settings, token), _Routes(gateway)
    app = web.Application(middlewares=[guards.check])
    app.router.add_post("/rpc", partial(answer_post, gateway))
    app.router.add_get("/rpc", routes.connect)
    transfers = Transfers(gateway)
    app.router.add_get("/export", transfers.export, allow_head=False)
    app.router.add_post("/import", transfers.receive)
    app.router.add_get("/owners/export", partial(export_owner, gateway), allow_head=False)
    app.router.add_post("/blobs", partial(upload, gateway.store.blobs))
    app.router.add_get("/blobs/{name}", partial(download, gateway.store.blobs))
    app.router.add_get("/healthz", routes.health)
    app.router.add_get("/readyz", routes.ready)
    app.router.add_get("/metrics", routes.metrics)
    add_page_routes(app.router)
    app.on_response_prepare.append(guards.add_headers)
    app.on_shutdown.append(routes.stop)
    return app


@asynccontextmanager
async def listen(gateway: Gateway, *, announce: bool = True) -> AsyncIterator[Address]:
    """Serve a started gateway. On the way out, accepted writes are finished and answered."""
    settings, folder = gateway.settings, gateway.storage.folder
    token = settings.token or (data_folder.kept_token(folder) if folder else secrets.token_urlsafe())
    # aiohttp would log the subprotocols that a client offered, and one of them is the token.
    logging.getLogger("aiohttp.websocket").setLevel(logging.ERROR)
    runner = web.AppRunner(make_app(gateway, token), shutdown_timeout=2)
    await runner.setup()
    assert runner.server
    loop, listener = asyncio.get_running_loop(), None
    try:
        try:
            protocol = partial(HttpProtocol, runner.server)
            listener = await loop.create_server(protocol, settings.host, settings.port, backlog=1024)
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno and error.errno > 0 else str(error)
            raise CannotServe(f"cannot listen on {settings.host} port {settings.port}: {cause}") from None
        address = Address(_url(*listener.sockets[0].getsockname()[:2]), token, os.getpid())
        if announce and folder:
            try:
                data_folder.announce(folder, address)
            except OSError as error:
                logger.warning("Local commands will need --url to find this gateway: %s", error)
        yield address
    finally:
        if listener:
            await _stop_listening(listener)
        await runner.cleanup()
        await RENDERER.stop()


async def _stop_listening(listener: asyncio.Server) -> None:
    """asyncio's own loop would neither serve nor close a connection that it has accepted but not yet set up."""
    try:
        if isinstance(loop := listener.get_loop(), asyncio.SelectorEventLoop):
            for socket in listener.sockets:
                loop.remove_reader(socket.fileno())
            await asyncio.sleep(0)  # Such a connection is set up in the loop's next round.
    finally:
        listener.close()


def _url(host: str, port: int) -> str:
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
