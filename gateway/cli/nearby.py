"""Calling the gateway that is running on the data folder.

Importing aiohttp takes longer than all the rest of `list`, so a command's first short calls go through `http.client`.
"""

import asyncio
import http.client
import socket
from contextlib import closing, suppress
from urllib.parse import urlsplit

from gateway.remote import CONNECT_SECONDS, Remote

_MOST_CALLS = 100  # Each takes a connection, so a command that makes more is better off with aiohttp's pool.
_LONGEST_REQUEST = 64 * 1024


class Nearby(Remote):
    _calls = 0

    async def _exchange(self, body: bytes) -> tuple[int, bytes]:
        self._calls += 1
        if self._http or self._calls > _MOST_CALLS or len(body) > _LONGEST_REQUEST:
            return await super()._exchange(body)
        connection = http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=CONNECT_SECONDS)
        try:
            await asyncio.to_thread(connection.connect)  # As a step of its own, so that the socket is known below.
            return await asyncio.to_thread(self._exchange_on, connection, body)
        except (OSError, http.client.HTTPException) as error:
            raise self._unreachable(error) from None
        finally:
            if open_socket := connection.sock:  # After Ctrl-C, the exit would wait for the thread to get its answer.
                with suppress(OSError):
                    open_socket.shutdown(socket.SHUT_RDWR)

    def _exchange_on(self, connection: http.client.HTTPConnection, body: bytes) -> tuple[int, bytes]:
        headers = {"Authorization": f"Bearer {self._token}".encode(), "Content-Type": b"application/json"}
        with closing(connection):
            connection.request("POST", "/rpc", body, headers)
            connection.sock.settimeout(None)  # A call may take any time.
            with connection.getresponse() as response:
                return response.status, response.read()
