"""Calling the gateway that is running on the data folder.

Importing aiohttp takes longer than all the rest of `list`, so a command's first reads go over a bare connection.
"""

import asyncio
import re
from contextlib import closing, suppress
from typing import Any
from urllib.parse import urlsplit

from gateway.remote import Remote, encode_request

# What `list`, `workspaces`, `search` and `show` call. Sending one of these twice does no harm.
READS = {
    "gateway.status",
    "history.page",
    "history.window",
    "session.ids",
    "session.list",
    "session.peek",
    "session.search",
    "workspace.list",
}
_CONNECT_SECONDS = 0.5
_MOST_BARE_CALLS = 100  # Each takes a connection, so a command that makes more is better off with aiohttp's pool.
_LENGTH = re.compile(rb"(?im)^content-length: (\d+)\r$")


class Nearby(Remote):
    """A read that does not simply succeed is sent again in the usual way, so only `Remote` ever reports a failure."""

    _bare_calls = 0

    async def _send(self, request: dict[str, Any]) -> bytes:
        if request["method"] in READS and not self._http and self._bare_calls < _MOST_BARE_CALLS:
            self._bare_calls += 1
            with suppress(OSError, ValueError, EOFError, asyncio.LimitOverrunError):
                if reply := await self._post_bare(encode_request(request)):
                    return reply
        return await super()._send(request)

    async def _post_bare(self, body: bytes) -> bytes | None:
        address = urlsplit(self.url)
        if self.url != f"http://{address.netloc}":
            return None
        request = (
            f"POST /rpc HTTP/1.1\r\nHost: {address.netloc}\r\nAuthorization: Bearer {self._token}\r\n"
            f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n"
        )
        async with asyncio.timeout(_CONNECT_SECONDS):
            reader, writer = await asyncio.open_connection(address.hostname, address.port)
        with closing(writer):
            writer.write(request.encode() + body)
            if not (await reader.readline()).startswith(b"HTTP/1.1 200 "):
                return None
            length = _LENGTH.search(await reader.readuntil(b"\r\n\r\n"))
            return await reader.readexactly(int(length[1])) if length else None
