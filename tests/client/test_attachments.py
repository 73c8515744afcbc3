"""Uploads, downloads, links, and following a session through a redaction."""

import asyncio
import base64
import hashlib
import io
import random
import tracemalloc
from contextlib import aclosing, asynccontextmanager

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

import sessiongate_client as sg
from sessiongate_client import Client
from tests.client import gateways
from tests.client.gateways import said, texts
from tests.support import TOKEN, stream

client = gateways.client

BYTES = random.Random(0).randbytes(3_000_000)
LINK = f"/blobs/{hashlib.sha256(BYTES).hexdigest()}"
DATA_URL = f"data:image/png;base64,{base64.b64encode(BYTES).decode()}"


async def read(client, url, **part):
    return b"".join([piece async for piece in client.download(url, **part)])


@asynccontextmanager
async def stand_in(handle, **options):
    app = web.Application(client_max_size=2**30)
    app.router.add_route("*", "/{route:.*}", handle)
    async with TestServer(app) as server, Client(str(server.make_url("")), "t", **options) as client:
        yield client


async def test_every_kind_of_source_is_uploaded(client, tmp_path):
    (path := tmp_path / "photo").write_bytes(BYTES)
    (partly_read := io.BytesIO(b"skipped" + BYTES)).read(7)
    for source in (BYTES, bytearray(BYTES), path, str(path), partly_read, stream([BYTES[:5], b"", BYTES[5:]])):
        assert await client.upload(source) == LINK
    assert await read(client, LINK) == BYTES
    assert await read(client, await client.upload(b"")) == b""


async def test_a_range_is_a_slice(client):
    await client.upload(BYTES)
    for start, end in [(0, 1), (5, 5), (7, None), (2_999_990, 4_000_000), (3_000_000, None), (4_000_000, 5_000_000)]:
        for url in (LINK, DATA_URL):
            assert await read(client, url, start=start, end=end) == BYTES[start:end]
    with pytest.raises(sg.InvalidParams, match="start"):
        await read(client, LINK, start=-1)


async def test_errors_name_their_cause(client, host, tmp_path):
    async def failing():
        yield b"half"
        raise KeyError("the source's own")

    with pytest.raises(KeyError, match="own"):
        await client.upload(failing())
    with pytest.raises(FileNotFoundError):
        await client.upload(tmp_path / "absent")
    with pytest.raises(TypeError, match="binary mode"):
        await client.upload(io.StringIO("text"))
    with pytest.raises(sg.NotFound):
        await read(client, LINK)
    async with Client(host.url, "wrong") as stranger:
        for attempt in (stranger.upload(BYTES), read(stranger, LINK)):
            with pytest.raises(sg.Unauthorized):
                await attempt
    await client.close()
    with pytest.raises(sg.Closed):
        await client.upload(BYTES)


async def test_nothing_but_a_link_is_requested():
    asked = []

    async def handle(request):
        asked.append(request.path)
        return web.Response()

    async with stand_in(handle) as client:
        base, _ = client._link._locate(None)
        for url in (base + LINK, base.removeprefix("http:") + LINK, f"{LINK}/../../export", f"{LINK}\n", "/rpc", ""):
            with pytest.raises(sg.InvalidParams, match="not an attachment"):
                await read(client, url)
    assert asked == []


async def test_a_broken_download_goes_on_where_it_stopped_and_is_checked():
    content, starts = BYTES, []

    async def handle(request):
        starts.append(start := request.http_range.start or 0)
        response = web.StreamResponse(status=206 if start else 200)
        await response.prepare(request)
        await response.write(content[start : start + 2_000_000])
        if len(starts) == 1:
            request.transport.close()
        return response

    async with stand_in(handle) as client:
        assert await read(client, LINK) == BYTES
        assert len(starts) == 2 and starts[1] > 0
        content = b"something else"
        with pytest.raises(sg.Damaged, match="SHA-256"):
            await read(client, LINK)


async def test_an_upload_is_sent_again_only_if_it_can_be_whole():
    bodies = []

    async def handle(request):
        bodies.append(await request.read())
        return web.Response(status=502) if len(bodies) % 2 else web.json_response({"url": LINK})

    async with stand_in(handle) as client:
        assert await client.upload(io.BytesIO(BYTES)) == LINK
        with pytest.raises(sg.Unreachable):
            await client.upload(stream([BYTES]))
    assert bodies == [BYTES] * 3


async def test_a_large_file_is_never_held_in_memory(client, tmp_path):
    with (path := tmp_path / "film").open("wb") as file:
        file.truncate(96 * 2**20)
    tracemalloc.start()
    try:
        size = sum([len(piece) async for piece in client.download(await client.upload(path))])
        assert (size, tracemalloc.get_traced_memory()[1] < 32 * 2**20) == (96 * 2**20, True)
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("options", "url"), [({}, DATA_URL), ({"attachments": "links"}, LINK)], ids=["inline", "links"]
)
async def test_the_iterators_take_attachments(client, options, url):
    await client.history_append("s", [said([{"type": "image", "url": DATA_URL}])])
    assert [item["message"]["content"][0]["url"] async for item in client.history("s", **options)] == [url]
    for iterate in (client.events, client.subscribe):
        async with aclosing(iterate("s", **options)) as events:
            while "message" not in (event := await anext(events))["data"]:
                pass
        assert event["data"]["message"]["content"][0]["url"] == url


@pytest.mark.parametrize("when", ["following", "disconnected", "before following"])
async def test_a_follower_learns_of_a_redaction_and_reloads(host, when):
    await host.new("s", said("key hunter2"))
    port = int(host.url.rpartition(":")[2])
    async with Client(host.url, TOKEN) as client:
        opened = await client.session_open("s")
        log_id = opened["logId"] if when == "before following" else None
        async with aclosing(client.subscribe("s", opened["seq"] - 1, log_id=log_id)) as events:
            if when != "before following":
                await anext(events)
            if when == "disconnected":
                await host.restart(port=port)
            await host.call("session.redact", sessionId="s", text="hunter2")
            with pytest.raises(sg.NotFound, match="replaced"):
                await asyncio.wait_for(anext(events), 20)
        assert await texts(client) == ["key [redacted]"]
