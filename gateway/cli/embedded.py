"""Calling a gateway that runs in this process. A request goes straight to its methods, with no HTTP in between."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, Self

from gateway import data_folder
from gateway.caller import SHARED
from gateway.core import Gateway
from gateway.remote import Measured, Remote
from gateway.rendering.renderer import RENDERER
from gateway.rpc import history_methods, lifecycle_methods, session_methods, upkeep_methods  # noqa: F401 (see _send)
from gateway.rpc.admission import admit
from gateway.rpc.dispatch import Dispatcher
from gateway.rpc.requests import check_call
from gateway.rpc.table import METHODS
from persistence.errors import InvalidParams
from persistence.schema.limits import MAX_REQUEST_BYTES
from persistence.schema.sizes import ALWAYS_FITS
from persistence.spool import whole

if TYPE_CHECKING:
    import aiohttp

_GUEST_POLL_SECONDS = 0.5


class Embedded(Remote):
    """The gateway listens only once that is needed: for an upload or a download, or for a guest."""

    def __init__(self, gateway: Gateway) -> None:
        super().__init__("", "")
        self._gateway = gateway
        self._server, self._starting = AsyncExitStack(), asyncio.Lock()
        self._address: data_folder.Address | None = None

    async def __aenter__(self) -> Self:
        self._hosting = asyncio.create_task(self._host_guests())
        return self

    async def __aexit__(self, *_: object) -> None:
        self._hosting.cancel()
        await asyncio.wait([self._hosting])
        await super().__aexit__()
        await self._server.aclose()
        await RENDERER.stop()

    @asynccontextmanager
    async def transfer(self, method: str, route: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        await self._listen()
        async with super().transfer(method, route, **options) as response:
            yield response

    async def _listen(self) -> data_folder.Address:
        from gateway.transport.server import listen

        async with self._starting:
            if not self._address:
                self._address = await self._server.enter_async_context(listen(self._gateway, announce=False))
                self.url, self._token = self._address.url, self._address.token
        return self._address

    async def _host_guests(self) -> None:
        """Without this, a long import would keep every agent from its sessions until it ends."""
        data = self._gateway.settings.data
        with suppress(OSError, data_folder.CannotServe):  # The guest then waits for the folder, as a command does.
            await asyncio.sleep(_GUEST_POLL_SECONDS)
            while not (data / data_folder.GUEST_NOTE).exists():
                await asyncio.sleep(_GUEST_POLL_SECONDS)
            data_folder.announce(data, await self._listen(), data_folder.GUEST_NOTE)

    async def _send(self, request: dict[str, Any]) -> bytes:
        if request["method"] not in METHODS:  # Only the handlers that most commands need are imported above.
            import_module("gateway.rpc.methods")
        events = request["params"].get("events")
        if isinstance(events, Measured) and events.size <= ALWAYS_FITS:
            request["params"]["events"] = list(events)  # The checks look only into plain lists.
            return whole(await Dispatcher(self._gateway, SHARED).start(check_call(request)) or b"")
        return await super()._send(request)

    async def _post(self, body: bytes) -> bytes:
        async def load() -> bytes:
            return body

        if len(body) > MAX_REQUEST_BYTES:
            raise InvalidParams(f"a request holds at most {MAX_REQUEST_BYTES >> 20} MiB")
        dispatcher = Dispatcher(self._gateway, SHARED)
        # Nobody else is waiting for this gateway, so a request is weighed only if it might be refused for its weight.
        if len(body) <= ALWAYS_FITS:
            return whole(await dispatcher.dispatch(body) or b"")
        async with AsyncExitStack() as held:
            request = await admit(self._gateway.budget, SHARED.scope, "", len(body), load, held)
            return whole(await dispatcher.start(request) or b"")
