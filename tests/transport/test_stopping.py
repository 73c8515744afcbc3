import asyncio
import socket
from contextlib import suppress
from urllib.parse import urlsplit

import pytest

from gateway.core import Gateway
from gateway.settings import Settings
from gateway.transport.server import listen


@pytest.mark.parametrize("rounds", range(6))
async def test_a_client_that_connects_as_the_gateway_stops_is_not_left_waiting(tmp_path, rounds):
    async with Gateway(Settings(data=tmp_path, port=0)) as gateway, listen(gateway) as address:
        url = urlsplit(address.url)
        client = socket.create_connection((url.hostname, url.port))
        client.sendall(f"GET /healthz HTTP/1.1\r\nHost: {url.netloc}\r\n\r\n".encode())
        for _ in range(rounds):  # Accepting a connection takes several rounds of the loop.
            await asyncio.sleep(0)
    with client, suppress(ConnectionResetError):
        client.setblocking(False)
        answer = await asyncio.wait_for(asyncio.get_running_loop().sock_recv(client, 100), 5)
        assert answer == b"" or answer.startswith(b"HTTP/1.1 200")
