import asyncio
import errno
import io
import json

import pytest

from gateway.caller import SHARED
from gateway.rpc.dispatch import Dispatcher
from persistence.errors import InvalidParams, SessionError
from persistence.files.disk import Disk
from persistence.schema.limits import MAX_REQUEST_BYTES
from tests.support import chunk, event, message, request


async def post(host, body):
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    async with host.remote.http.post(f"{host.url}/rpc", data=io.BytesIO(body)) as response:
        return await response.json() if response.status == 200 else response.status


async def test_malformed_requests(host):
    expected = [
        (b"", -32700),
        (b'"\xff"', -32700),
        (b'["\\udc00"]', -32700),
        (b"[" * 100_000, -32700),
        (b"1", -32600),
        ([request("gateway.status", 1)] * 1001, -32600),
        ({"id": 1, "method": "session.list"}, -32600),
        (request("session.list", True), -32600),
        (request("session.list", 1) | {"params": 3}, -32600),
        (request("session.list", 1) | {"params": [50]}, -32602),
        (request("nothing", 1), -32601),
        (request("list.subscribe", 1), -32600),
    ]
    for body, code in expected:
        assert (await post(host, body))["error"]["code"] == code, str(body)[:80]


async def test_a_notification_takes_effect_and_gets_no_answer(host):
    assert await post(host, {"jsonrpc": "2.0", "method": "session.create", "params": {"sessionId": "s"}}) == 204
    assert list(await host.rows()) == ["s"]


@pytest.mark.parametrize(
    ("method", "params", "named"),
    [
        ("history.page", {"limit": 0}, "$.limit"),
        ("history.page", {"colour": 1}, "colour"),
        ("history.page", {"cursor": "é!"}, "$.cursor"),
        ("session.update", {"title": "x" * 501}, "$.title"),
        ("history.append", {"messages": [message("a"), message("b", role="cat")]}, "$.messages[1].role"),
        ("history.append", {"messages": [message("a", source={})]}, "$.messages[0]"),
        ("history.append", {"messages": [message("a", meta={"n": 2**64})]}, "$.messages[0].meta.n"),
        ("history.retract", {"messageIds": ["a", "a"]}, "messageIds[1]"),
        ("session.append", {"events": [event("turn/start")]}, "$.events[0].turn"),
        ("session.append", {"events": [event("session/end-seed")]}, "$.events[0].type"),
        ("session.append", {"events": [event("user/message", 1, message=message(""))]}, "$.events[0].data.message.id"),
    ],
)
async def test_bad_input_names_the_field_and_writes_nothing(host, method, params, named):
    before = host.path(await host.new("s")).read_bytes()
    with pytest.raises(InvalidParams) as refusal:
        await host.call(method, sessionId="s", **params)
    assert named in str(refusal.value)
    assert host.path("s").read_bytes() == before


async def test_nesting_stops_at_exactly_one_hundred_levels(host):
    def meta(levels):  # The request, its params and `meta` are three.
        return {"v": json.loads("[" * (levels - 3) + "]" * (levels - 3))}

    assert (await host.call("session.create", meta=meta(100)))["session"]["meta"] == meta(100)
    with pytest.raises(InvalidParams, match="deeper than 100"):
        await host.call("session.create", meta=meta(101))


async def test_the_size_limit_is_inclusive(host):
    body = json.dumps(request("gateway.status", 1)).encode().ljust(MAX_REQUEST_BYTES)
    assert "result" in await post(host, body)
    assert await post(host, body + b" ") == 413
    socket = await host.socket()
    await socket.link.send_str(body.decode())
    assert "result" in await socket.reply(1)


async def test_a_batch_takes_effect_in_order(host):
    calls = [request("session.create", 0, sessionId="s")]
    calls += [request("history.append", n, sessionId="s", messages=[message(f"m{n}")]) for n in range(1, 999)]
    *_, page = await post(host, [*calls, request("history.page", 999, sessionId="s", limit=1000)])
    assert [item["message"]["id"] for item in page["result"]["items"]] == [f"m{n}" for n in range(1, 999)]


class FailsOnce(Disk):
    armed = False

    def write(self, fd, data):
        if self.armed:
            self.armed = False
            raise OSError(errno.ENOSPC, "No space left on device")
        return super().write(fd, data)


async def test_writes_pipelined_behind_a_failure_fail_too_and_a_retry_works(cold):
    disk = FailsOnce()
    host = await cold.start(disk=disk)
    await host.call("session.prompt", sessionId=await host.new("s"), content="go")
    socket = await host.socket()
    disk.armed = True
    sent = [await socket.send("session.append", sessionId="s", events=[chunk(f"{n},")]) for n in range(1500)]
    assert {(await socket.reply(id))["error"]["data"]["kind"] for id in sent} == {"storage"}
    await socket.call("session.append", sessionId="s", events=[chunk("again")])
    assert [draft["text"] for draft in (await host.call("session.open", sessionId="s"))["drafts"]] == ["again"]


async def test_a_write_that_arrives_before_a_failure_is_answered_fails_too(cold):
    disk = FailsOnce()
    host = await cold.start(disk=disk)
    await host.call("session.prompt", sessionId=await host.new("s"), content="go")
    dispatcher = Dispatcher(host.gateway, SHARED)

    def send(text):
        body = request("session.append", 1, sessionId="s", events=[chunk(text)])
        return dispatcher.dispatch(json.dumps(body).encode())

    disk.armed = True
    first = send("first")
    await asyncio.wait([first.outcome])
    replies = [await send("second"), await first]
    assert [json.loads(reply)["error"]["data"]["kind"] for reply in replies] == ["storage"] * 2
    assert (await host.call("session.open", sessionId="s"))["drafts"] == []


async def test_a_bug_in_one_call_is_an_internal_error_and_the_server_goes_on(host, monkeypatch):
    monkeypatch.setattr(host.gateway.cold_list, "page", lambda *args, **options: 1 / 0)
    with pytest.raises(SessionError, match="internal error"):
        await host.call("session.list")
    assert (await host.call("gateway.status"))["sessions"] == 0
