"""A real gateway process, under caps on memory and time, given more than it can take."""

import asyncio
import io
import json
import random
import sys
from collections import Counter
from contextlib import AsyncExitStack

import aiohttp
import pytest
import zstandard

from gateway.remote import Remote
from persistence.errors import InvalidParams
from persistence.schema.limits import MAX_BATCH, MAX_REQUEST_BYTES
from tests.support import Socket, message, request, serving, stream
from tests.torture.scale import sized

MIB = 2**20
MEMORY_CAP = 1024 * MIB
PAGE = request("session.events", 1, sessionId="big")


@pytest.fixture
async def capped(tmp_path):
    with serving(tmp_path / "data") as process:
        if sys.platform == "linux":
            import resource

            resource.prlimit(process.pid, resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
        watchdog = asyncio.get_running_loop().call_later(120, process.kill)
        async with Remote(process.ready["url"], process.ready["token"]) as remote:
            remote.base = process.ready["url"]
            yield remote
            await remote.call("session.create", sessionId="still-served")
        watchdog.cancel()


def padded(size):
    return json.dumps(request("gateway.status", 1)).encode().ljust(size)


async def post(remote, body):
    # aiohttp copies a BytesIO whole. Forty such copies in a row stop this loop until its connections time out.
    slices = stream(memoryview(body)[at : at + MIB] for at in range(0, len(body), MIB))
    async with remote.http.post(
        f"{remote.base}/rpc", data=slices, headers={"Content-Length": str(len(body))}
    ) as response:
        return await response.json() if response.status == 200 else response.status


def outcome(reply):
    return reply["error"]["data"]["kind"] if "error" in reply else "ok"


async def fill(remote):
    await remote.call("session.create", sessionId="big")
    await remote.call("history.append", sessionId="big", messages=[message("m", "." * 3 * MIB)])


async def test_each_side_of_the_limits(capped):
    assert outcome(await post(capped, padded(MAX_REQUEST_BYTES))) == "ok"
    assert await post(capped, padded(MAX_REQUEST_BYTES + 1)) == 413
    calls = [request("gateway.status", id) for id in range(MAX_BATCH + 1)]
    assert [outcome(reply) for reply in await post(capped, json.dumps(calls[1:]).encode())] == ["ok"] * MAX_BATCH
    assert outcome(await post(capped, json.dumps(calls).encode())) == "invalid_request"


async def test_each_side_of_the_limits_on_values(capped):
    def nested(levels):  # The request, its params and `meta` are three.
        return {"v": json.loads("[" * (levels - 3) + "]" * (levels - 3))}

    for field, fits, over in [
        ("sessionId", "é" * 200, "é" * 201),
        ("sessionId", "x", ""),
        ("title", "😀" * 500, "😀" * 501),
        ("meta", nested(100), nested(101)),
        ("meta", {"n": 2**64 - 1}, {"n": 2**64}),
        ("meta", {"n": -(2**63)}, {"n": -(2**63) - 1}),
    ]:
        assert (await capped.call("session.create", **{field: fits}))["session"][field] == fits
        with pytest.raises(InvalidParams, match=field):
            await capped.call("session.create", **{field: over})


async def test_the_largest_message_survives_rebuild_export_and_import(capped, tally):
    def upsert(text):
        return json.dumps(request("history.upsert", 1, sessionId="big", message=message("m", text))).encode()

    room = sized(3 * MIB, MAX_REQUEST_BYTES) - len(upsert(""))
    text = "walrus " + random.Random(0).randbytes(room // 2).hex()[: room - 7]

    async def stored():
        while (page := await capped.call("history.page", sessionId="big"))["status"] == "preparing":
            pass
        return [item["message"] for item in page["items"]] == [message("m", text)]

    await capped.call("session.create", sessionId="big")
    assert outcome(await post(capped, upsert(text))) == "ok"
    await capped.call("gateway.reindex")
    assert await stored()
    for format in ("events", "json"):
        async with capped.http.get(f"{capped.base}/export", params={"sessionId": "big", "format": format}) as response:
            exported = await response.read()
        await capped.call("session.delete", sessionId="big", purge=True)
        async with capped.http.post(f"{capped.base}/import?again=true", data=io.BytesIO(exported)) as response:
            assert response.status == 200
        assert await stored()
    tally("MiB in one message rebuilt, exported and imported", len(upsert(text)) // MIB)


async def test_many_large_posts(capped, tally):
    body, count = padded(MAX_REQUEST_BYTES), sized(6, 40)
    replies = asyncio.gather(*(post(capped, body) for _ in range(count)))
    await capped.call("session.create", sessionId="small")
    assert [outcome(reply) for reply in await replies] == ["ok"] * count
    tally("64 MiB requests at once", count)


async def test_many_large_messages(capped, tally):
    body, count = padded(MAX_REQUEST_BYTES), sized(4, 20)
    # By hand, with a mask of zeros, so that the test holds one copy of the body.
    head = b"\x81\xff" + len(body).to_bytes(8) + bytes(4)

    async def send(link):
        transport = link._writer.transport
        transport.write(head)
        for at in range(0, len(body), MIB):
            transport.write(body[at : at + MIB])
            await link._writer.protocol._drain_helper()
        return outcome(await link.receive_json())

    async with AsyncExitStack() as stack:
        links = [await stack.enter_async_context(capped.http.ws_connect(f"{capped.base}/rpc")) for _ in range(count)]
        assert await asyncio.gather(*map(send, links)) == ["ok"] * count
    tally("64 MiB requests at once", count)


@pytest.mark.parametrize("item", [b"{},", b"0,", b"[[[]]],"])
async def test_a_request_that_would_explode_is_refused_before_it_is_decoded(capped, item):
    body = json.dumps(request("session.create", 1, meta={"v": [None]})).encode()
    reply = await post(capped, body.replace(b"null", item * (63 * MIB // len(item)) + b"0"))
    assert outcome(reply) == "invalid_request" and "too many values" in reply["error"]["message"]


async def test_a_batch_of_large_reads(capped):
    await fill(capped)
    write = request("session.create", 2, sessionId="last")
    replies = await post(capped, json.dumps([PAGE] * (MAX_BATCH - 1) + [write]).encode())
    assert Counter(map(outcome, replies)).keys() == {"ok", "overloaded"}
    assert [outcome(replies[0]), outcome(replies[-1]), len(replies)] == ["ok", "ok", MAX_BATCH]


async def test_a_client_that_does_not_read(capped, tally):
    count = sized(48, 512)
    await fill(capped)
    async with capped.http.ws_connect(f"{capped.base}/rpc", max_msg_size=0, decode_text=False) as link:
        await Socket(link).call("session.subscribe", sessionId="big", afterSeq=-1)
        for _ in range(count):
            await link.send_json(PAGE)
        for _ in range(sized(10, 200)):
            await capped.call("session.events", sessionId="big")
        answered = 0
        while answered < count:
            reply = await link.receive_json()
            assert "error" not in reply
            answered += "id" in reply
    tally("pipelined reads left unread", answered)


async def test_idle_connections(capped, tally):
    url, count = aiohttp.client.URL(capped.base), sized(200, 5000)
    if count > 200 and sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, 2 * count), hard))
    writers = [(await asyncio.open_connection(url.host, url.port))[1] for _ in range(count)]
    assert outcome(await post(capped, padded(0))) == "ok"
    for writer in writers:
        writer.close()
    tally("idle connections", count)


async def test_an_import_that_decompresses_enormously(capped):
    header = {"type": "session", "version": 1, "id": "bomb", "createdAt": 1, "logId": "log"}
    piece = b"a" * 64 * MIB
    body = zstandard.compress(json.dumps(header).encode() + b"\n{") + zstandard.compress(piece) * 64
    async with capped.http.post(f"{capped.base}/import", data=body) as response:
        error = (await response.json())["error"]
    assert (response.status, error["line"]) == (400, 2)
    assert "longer than" in error["message"]
