"""Talking to the examples and their gateways from outside."""

import asyncio
import json
from pathlib import Path

import aiohttp

EXAMPLES = Path(__file__).parents[2] / "examples"


async def first_line(process):
    line = await asyncio.wait_for(process.stdout.readline(), 60)
    assert line, (await process.stderr.read()).decode()
    return line.decode()


async def finish(process, typed=b""):
    """The exit status and stderr. Children inherit stderr, so this returns only when they too have ended."""
    _, errors = await asyncio.wait_for(process.communicate(typed), 60)
    return process.returncode, errors.decode()


async def serve(spawn, data):
    gateway = await spawn("-m", "gateway", "serve", "--data", data, "--port", 0, "--exit-with-stdin")
    await first_line(gateway)
    return gateway


def address(data):
    return json.loads((data / "gateway.json").read_text())


async def call(data, method, **params):
    found = address(data)
    request = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
    headers = {"Authorization": f"Bearer {found['token']}"}
    async with aiohttp.request("POST", f"{found['url']}/rpc", json=request, headers=headers) as response:
        reply = await response.json()
    assert "error" not in reply, reply
    return reply["result"]
