"""The caller's side of the export and import routes."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

import aiohttp
import msgspec

from gateway.formats.steps import SourceError
from gateway.remote import Remote, Unreachable
from persistence.errors import BY_KIND, InvalidParams, SessionError


@asynccontextmanager
async def transfer(remote: Remote, method: str, route: str, **options: Any) -> AsyncIterator[aiohttp.ClientResponse]:
    """A response that succeeded. A refusal, or a body that breaks off, is raised as the commands' own errors."""
    try:
        async with remote.http.request(method, remote.url + route, **options) as response:
            if response.status != 200:
                raise _refusal(remote, response.status, await response.read(), of_file=method == "POST")
            yield response
    except aiohttp.ClientPayloadError:
        raise Unreachable("the transfer broke off: the session was deleted or rewritten, or the gateway quit") from None
    except aiohttp.ClientError as error:
        raise Unreachable(f"cannot reach the gateway at {remote.url}: {error}") from None


def _refusal(remote: Remote, status: int, body: bytes, *, of_file: bool) -> Exception:
    try:
        error = msgspec.json.decode(body)["error"]
        kind, message = error["kind"], error["message"]
    except (msgspec.DecodeError, ValueError, KeyError, TypeError):
        return Unreachable(f"{remote.url} answered {status}: {body[:200].decode(errors='replace').strip()}")
    if of_file and kind == InvalidParams.kind:
        return SourceError(message, error.get("line"))
    return BY_KIND.get(kind, SessionError)(message)
