"""Finding the gateway, and making one attempt to reach it."""

import asyncio
import copy
import io
import json
import os
import random
import re
import time
from collections.abc import AsyncGenerator, AsyncIterable, Callable, Iterator
from contextlib import contextmanager, suppress
from operator import itemgetter
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlencode

import aiohttp
import platformdirs

from ._errors import Closed, GatewayError, InvalidParams, OutcomeUnknown, Unauthorized, Unreachable, error_of, result_of
from ._tokens import Token, Tokens

_MAX_BYTES = 64 * 2**20
_EXPIRED = "the token has expired"


def encode(method: str, params: dict[str, Any]) -> bytes:
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    try:
        text = json.dumps(request, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
    except (TypeError, ValueError, RecursionError) as error:
        raise InvalidParams(f"the parameters of {method} are not JSON: {error}") from None
    # The gateway refuses a lone surrogate. This joins those that pair up, and turns the rest into U+FFFD.
    body = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace").encode()
    if len(body) > _MAX_BYTES:
        raise InvalidParams(f"the request is {len(body)} bytes, and the limit is 64 MiB")
    return body


class Backoff:
    """Paces the attempts that follow a failure, and says when to give up."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self.reset()

    def reset(self) -> None:
        self._since: float | None = None
        self._pause = 0.05

    async def wait(self) -> bool:
        """Pause before the next attempt. Returns False if it is time to give up."""
        self._since = self._since or time.monotonic()
        left = self._since + self._seconds - time.monotonic()
        if left > 0:
            await asyncio.sleep(min(left, self._pause * random.uniform(0.5, 1)))
            self._pause = min(self._pause * 2, 1)
        return left > 0


class _Http:
    """The connections of a client, which those that it makes with `as_owner` share."""

    def __init__(self, connect_seconds: float) -> None:
        self.closed = False
        self._timeout = aiohttp.ClientTimeout(sock_connect=connect_seconds)
        self._session: aiohttp.ClientSession | None = None

    def session(self) -> aiohttp.ClientSession:
        if self.closed:
            raise Closed("the client was closed")
        # Each subscription holds a connection, so a limit on them would starve the calls.
        self._session = self._session or aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0), timeout=self._timeout
        )
        return self._session

    async def close(self) -> None:
        self.closed = True
        if self._session:
            await self._session.close()


class Link:
    def __init__(self, url: str | None, token: Token | None, retry_for: float) -> None:
        self.retry_for = retry_for
        self.owner: str | None = None
        self._probe_seconds = min(max(retry_for / 2, 1), 10)
        self.http = _Http(self._probe_seconds)
        self._url = url or os.environ.get("SESSIONGATE_URL")
        token = token or (os.environ.get("SESSIONGATE_TOKEN") if self._url else None)
        data = os.environ.get("SESSIONGATE_DATA") or platformdirs.user_data_path("sessiongate", appauthor=False)
        self._address_file = Path(data).absolute() / "gateway.json"
        if self._url and not re.fullmatch(r"(?i)https?://[^\s/@?#]+(/[^\s?#]*)?", self._url):
            raise ValueError("the url must be an address such as http://127.0.0.1:8765, with the token given apart")
        if self._url and not token:
            raise ValueError("a url needs a token, or SESSIONGATE_TOKEN in the environment")
        self._tokens = Tokens(token)

    @property
    def closed(self) -> bool:
        return self.http.closed

    def as_owner(self, owner: str | None) -> Self:
        link = copy.copy(self)
        link.owner = owner
        return link

    def with_own_connections(self) -> Self:
        link = copy.copy(self)
        link.http, link._tokens = _Http(self._probe_seconds), Tokens(self._tokens.given)
        return link

    async def close(self) -> None:
        await self.http.close()

    async def post(self, body: bytes) -> Any:
        """Raises `OutcomeUnknown` if the request may have arrived, and a plain `Unreachable` if it did not."""

        async def attempt(token: str | None) -> Any:
            payload = aiohttp.BytesIOPayload(io.BytesIO(body), content_type="application/json")
            return await self._post(token, "/rpc", payload, {}, result_of)

        return await self._tokens.use(attempt)

    async def upload(self, pieces: Callable[[], AsyncIterable[bytes]], size: int | None, *, repeatable: bool) -> str:
        async def attempt(token: str | None) -> str:
            headers = {"Content-Length": str(size)} if size else {}
            return str(await self._post(token, "/blobs", pieces(), headers, itemgetter("url")))

        return await (self._tokens.use if repeatable else self._tokens.use_once)(attempt)

    async def download(self, route: str, start: int, end: int | None) -> AsyncGenerator[bytes, None]:
        ranged = (start, end) != (0, None)
        timeout = aiohttp.ClientTimeout(sock_connect=self._probe_seconds, sock_read=3 * self._probe_seconds)

        async def attempt(token: str | None) -> tuple[str, aiohttp.ClientResponse]:
            url, headers = self._locate(token)
            if ranged:
                headers["Range"] = f"bytes={start}-{'' if end is None else end - 1}"
            with _network_errors(url):
                response = await self.http.session().get(self._url_of(url, route), headers=headers, timeout=timeout)
                if response.status not in (206 if ranged else 200, 416):
                    raise _refusal(url, response.status, await response.read())
            return url, response

        url, response = await self._tokens.use(attempt)
        with _network_errors(url):
            async with response:
                if response.status != 416:  # That range starts past the end, so it is empty, as a slice would be.
                    async for piece in response.content.iter_any():
                        yield piece

    async def socket(self) -> aiohttp.ClientWebSocketResponse:
        return await self._tokens.use(self._open_socket)

    async def _open_socket(self, token: str | None) -> aiohttp.ClientWebSocketResponse:
        url, headers = self._locate(token)
        try:
            async with asyncio.timeout(2 * self._probe_seconds):
                return await self.http.session().ws_connect(
                    self._url_of(url, "/rpc"),
                    headers=headers,
                    max_msg_size=0,
                    heartbeat=2 * self._probe_seconds,
                    timeout=aiohttp.ClientWSTimeout(ws_close=1),
                )
        except aiohttp.WSServerHandshakeError as error:
            raise _http_error(url, error.status, error.message) from None
        except (aiohttp.ClientError, OSError) as error:
            raise Unreachable(f"cannot reach the gateway at {url}: {error!r}") from None

    async def _post(
        self, token: str | None, route: str, body: object, headers: dict[str, str], unpack: Callable[[Any], Any]
    ) -> Any:
        url, authorization = self._locate(token)
        request = asyncio.create_task(self._exchange(url, route, authorization | headers, body))
        try:
            # A call may take any time, so it has no timeout. But a lost route or a frozen gateway does not close the
            # connection, so while we wait we check that the gateway still answers.
            while not (await asyncio.wait([request], timeout=self._probe_seconds))[0]:
                if not await self._alive(url) and not request.done():
                    raise OutcomeUnknown(f"the gateway at {url} has stopped answering")
            text = request.result()
        finally:
            request.cancel()
            request.add_done_callback(lambda done: done.cancelled() or done.exception())
        try:
            return unpack(json.loads(text))
        except (ValueError, KeyError, AttributeError, TypeError):
            raise GatewayError(f"{url} is not a sessiongate: it did not answer in JSON-RPC") from None

    async def _exchange(self, url: str, route: str, headers: dict[str, str], body: object) -> bytes:
        with _network_errors(url):
            async with self.http.session().post(self._url_of(url, route), data=body, headers=headers) as response:
                text = await response.read()
        if response.status != 200:
            raise _refusal(url, response.status, text)
        return text

    async def _alive(self, url: str) -> bool:
        try:
            async with self.http.session().get(f"{url}/healthz", timeout=aiohttp.ClientTimeout(self._probe_seconds)):
                return True
        except (aiohttp.ClientError, OSError):
            return False

    def _locate(self, token: str | None) -> tuple[str, dict[str, str]]:
        """The address file is read each time, since a gateway that restarts may take another port and token."""
        url = self._url
        if not url:
            try:
                address = json.loads(self._address_file.read_bytes())
                url, token = address["url"], token or address["token"]
            except (OSError, ValueError, KeyError, TypeError):
                raise Unreachable(
                    f"no gateway is running on {self._address_file.parent}: start `sessiongate serve`, "
                    "or set SESSIONGATE_DATA or SESSIONGATE_URL"
                ) from None
        return url.rstrip("/").removesuffix("/rpc"), {"Authorization": f"Bearer {token}"}

    def _url_of(self, url: str, route: str) -> str:
        return url + route + ("" if self.owner is None else "?" + urlencode({"owner": self.owner}))


@contextmanager
def _network_errors(url: str) -> Iterator[None]:
    try:
        yield
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        raise Unreachable(f"cannot reach the gateway at {url}: {error}") from None
    except aiohttp.InvalidURL:
        raise ValueError(f"{url} is not a valid address") from None
    except (aiohttp.ClientError, OSError) as error:
        raise OutcomeUnknown(f"lost the connection to the gateway at {url}: {error}") from None


def _refusal(url: str, status: int, body: bytes) -> GatewayError:
    """The routes for attachments and the check of scopes name the kind of an error. The others give only a status."""
    if status != 401:
        with suppress(ValueError, KeyError, TypeError):
            error = json.loads(body)["error"]
            return error_of(error["kind"], error["message"])
    return _http_error(url, status, body[:200].decode(errors="replace").strip())


def _http_error(url: str, status: int, text: str) -> GatewayError:
    if status == 401:
        return Unauthorized(f"the gateway at {url} refused the token" + (f": {text}" if text == _EXPIRED else ""))
    # A proxy answers 5xx while the gateway behind it is down, possibly after it has passed the request on.
    kind = OutcomeUnknown if status >= 500 else {403: Unauthorized, 413: InvalidParams}.get(status, GatewayError)
    return kind(f"{url} answered {status}: {text}")
