"""A real gateway process that can be killed and started again, and a relay that loses its answers."""

import asyncio
import json
import subprocess
from contextlib import asynccontextmanager

import aiohttp
import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from sessiongate_client import Client
from tests.support import COMMAND, TOKEN


class Process:
    def __init__(self, data):
        self.data = data

    async def start(self):
        command = [*COMMAND, "serve", "--data", str(self.data), "--port", "0", "--json", "--exit-with-stdin"]
        self.child = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        ready = json.loads(await asyncio.to_thread(self.child.stdout.readline))
        self.url, self.token = ready["url"], ready["token"]

    async def stop(self, how="kill"):
        getattr(self.child, how)()
        await asyncio.to_thread(self.child.communicate)

    async def restart(self, how="kill"):
        await self.stop(how)
        await self.start()


@pytest.fixture
async def process(tmp_path, monkeypatch):
    process = Process(tmp_path / "data")
    monkeypatch.delenv("SESSIONGATE_URL", raising=False)
    monkeypatch.setenv("SESSIONGATE_DATA", str(process.data))
    await process.start()
    yield process
    if process.child.returncode is None:
        await process.stop()


@asynccontextmanager
async def relayed(client, tamper, **options):
    """A client whose calls pass `await tamper(call, forward)`. That gives the reply, or None to hang up."""
    url, headers = client._link._locate(TOKEN)

    async def handle(request):
        call = await request.json()

        async def forward():
            async with http.post(f"{url}/rpc", json=call, headers=headers) as response:
                return await response.json()

        if (reply := await tamper(call, forward)) is None:
            request.transport.abort()
        return web.json_response(reply)

    app = web.Application()
    app.router.add_post("/rpc", handle)
    async with (
        aiohttp.ClientSession() as http,
        TestServer(app) as server,
        Client(str(server.make_url("")), "t", **options) as through,
    ):
        yield through


@pytest.fixture
async def client(host):
    token = host.remote.http.headers["Authorization"].removeprefix("Bearer ")
    async with Client(host.remote.url, token) as client:
        await client.session_create("s")
        yield client


def said(text):
    return {"role": "user", "content": text}


async def texts(client, **options):
    return [item["message"]["content"][0].get("text") async for item in client.history("s", **options)]
