"""Calling a gateway over HTTP, for the commands. aiohttp is slow to import, so that waits for the first request."""

from __future__ import annotations

import io
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Self

import msgspec

from gateway.formats.errors import SourceError
from persistence.errors import BY_KIND, InvalidParams, SessionError

if TYPE_CHECKING:
    import aiohttp

CONNECT_SECONDS = 10
_BROKE_OFF = "the transfer broke off: what it was reading was deleted or rewritten, or the gateway quit"


class Unreachable(Exception):
    """No answer came, so a write may or may not have been stored."""


class Measured(list[Any]):
    """A parameter that holds only plain JSON values, which nobody will change, and that takes about `size` bytes.

    A gateway in this process takes it as it is, which saves encoding and decoding it.
    """

    def __init__(self, values: Iterable[Any], size: int) -> None:
        super().__init__(values)
        self.size = size


class _Error(msgspec.Struct):
    message: str
    data: dict[str, Any] = {}


class _Reply(msgspec.Struct):
    jsonrpc: str
    result: Any = None
    error: _Error | None = None


class Remote:
    def __init__(self, url: str, token: str) -> None:
        self.url, self._token = url.rstrip("/"), token
        self._http: aiohttp.ClientSession | None = None

    @property
    def http(self) -> aiohttp.ClientSession:
        import aiohttp

        self._http = self._http or aiohttp.ClientSession(
            headers={"Authorization": f"Bearer {self._token}"},
            timeout=aiohttp.ClientTimeout(sock_connect=CONNECT_SECONDS),
        )
        return self._http

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        if self._http:
            await self._http.close()

    async def call(self, method: str, /, **params: Any) -> Any:
        text = await self._send({"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        try:
            reply = msgspec.json.decode(text, type=_Reply)
        except msgspec.DecodeError:
            raise Unreachable(f"{self.url} is not a sessiongate: it did not answer in JSON-RPC") from None
        if reply.error:
            raise BY_KIND.get(reply.error.data.get("kind", ""), SessionError)(reply.error.message)
        return reply.result

    @asynccontextmanager
    async def transfer(self, method: str, route: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
        """A successful response of a route other than `/rpc`. A failure raises the same errors as `call`."""
        import aiohttp

        try:
            async with self.http.request(method, self.url + route, **options) as response:
                if response.status != 200:
                    raise self._refusal(response.status, await response.read(), importing=route == "/import")
                yield response
        except aiohttp.ClientPayloadError:
            raise Unreachable(_BROKE_OFF) from None
        except aiohttp.ClientError as error:
            raise self._unreachable(error) from None

    async def _send(self, request: dict[str, Any]) -> bytes:
        try:
            body = msgspec.json.encode(request)
        except UnicodeEncodeError:
            raise InvalidParams("the text is not valid Unicode") from None
        return await self._post(body)

    async def _post(self, body: bytes) -> bytes:
        status, text = await self._exchange(body)
        if status != 200:
            refusal = InvalidParams if status == 413 else Unreachable
            raise refusal(f"{self.url} answered {status}: {text[:200].decode(errors='replace').strip()}")
        return text

    async def _exchange(self, body: bytes) -> tuple[int, bytes]:
        """The status and the body of the response."""
        import aiohttp

        try:
            payload = aiohttp.BytesIOPayload(io.BytesIO(body), content_type="application/json")
            async with self.http.post(f"{self.url}/rpc", data=payload) as response:
                return response.status, await response.read()
        except aiohttp.ClientError as error:
            raise self._unreachable(error) from None

    def _unreachable(self, cause: Exception) -> Exception:
        return Unreachable(f"cannot reach the gateway at {self.url}: {cause}")

    def _refusal(self, status: int, body: bytes, *, importing: bool) -> Exception:
        try:
            error = msgspec.json.decode(body)["error"]
            kind, message = error["kind"], error["message"]
        except (msgspec.DecodeError, ValueError, KeyError, TypeError):
            return Unreachable(f"{self.url} answered {status}: {body[:200].decode(errors='replace').strip()}")
        if importing and kind == InvalidParams.kind:
            return SourceError(message, error.get("line"))
        return BY_KIND.get(kind, SessionError)(message)
