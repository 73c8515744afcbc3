"""Slow and greedy clients get their whole answers, and hold nothing that another needs meanwhile."""

import asyncio
import json
import random
import tracemalloc
from contextlib import contextmanager
from socket import socketpair

import aiohttp
import pytest

from gateway.rpc import requests, session_methods
from gateway.sessions import budget, reads
from gateway.transport import pings
from gateway.transport.protocol import abort
from persistence import spool
from persistence.errors import InvalidParams
from persistence.schema.limits import MAX_REQUEST_BYTES
from projections.history import Page
from tests.persistence.disks import WatchedDisk
from tests.support import TOKEN, chunk, message, request, until

MIB = 2**20
TEXT, CLOSE, PONG, FINAL = 1, 8, 10, 0x80


class Client:
    """A connection that sends exactly what it is given, and reads only when it is asked to."""

    async def connect(self, host, line="GET /rpc", *headers):
        url = aiohttp.client.URL(host.url)
        self.reader, self.writer = await asyncio.open_connection(url.host, url.port)
        host._stack.callback(abort, self.writer.transport)
        lines = [f"{line} HTTP/1.0", "Host: localhost", f"Authorization: Bearer {TOKEN}", *headers]
        self.writer.write("\r\n".join([*lines, "", ""]).encode())
        return self

    async def socket(self, host):
        upgrade = "Upgrade: websocket", "Connection: Upgrade", "Sec-WebSocket-Version: 13"
        await self.connect(host, "GET /rpc", *upgrade, f"Sec-WebSocket-Key: {'A' * 22}==")
        await self.reader.readuntil(b"\r\n\r\n")
        return self

    async def post(self, host, body):
        await self.connect(host, "POST /rpc", f"Content-Length: {len(text := json.dumps(body))}")
        self.writer.write(text.encode())
        return self

    def send(self, body):
        self.writer.write(frame(FINAL | TEXT, json.dumps(body).encode()))

    async def frame(self):
        first, length = await self.reader.readexactly(2)
        if length >= 126:
            length = int.from_bytes(await self.reader.readexactly(2 if length == 126 else 8))
        return first, await self.reader.readexactly(length)

    async def receive(self):
        frames = [await self.frame()]
        while not frames[-1][0] & FINAL:
            frames.append(await self.frame())
        return json.loads(b"".join(payload for _, payload in frames))

    async def body(self):
        return (await self.reader.read()).partition(b"\r\n\r\n")[2]


def frame(first, payload):
    size = len(payload)
    return bytes([first]) + (bytes([0x80 | size]) if size < 126 else b"\xff" + size.to_bytes(8)) + bytes(4) + payload


def history(count, size=100_000):
    return [message(f"m{n}", "." * size + str(n)) for n in range(count)]


@contextmanager
def memory_under(mebibytes):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] / MIB < mebibytes
    finally:
        tracemalloc.stop()


@pytest.fixture
async def host(cold, monkeypatch):
    """The budget is scaled down, so that a few megabytes are too many."""
    monkeypatch.setattr(spool, "_MEMORY_BYTES", MIB)
    monkeypatch.setattr(spool, "_MEMORY_BYTES_EACH", MIB)
    monkeypatch.setattr(spool, "_REST_SECONDS_PER_BYTE", 0)
    monkeypatch.setattr(reads, "_LONG_BYTES", 2 * MIB)
    return await cold.start()


def waiting(host):
    return host.gateway.budget.spools.by_owner.total()


async def another_is_served(host):
    image = {"id": "image", "role": "user", "content": [{"type": "image", "url": "." * MIB}]}
    async with asyncio.timeout(30):
        assert [item["message"] for item in await host.history(await host.new("other", image))] == [image]


@pytest.mark.contract
async def test_unread_contexts_take_little_memory_and_arrive_whole(host):
    await host.new("s", *(messages := history(100)))
    await host.settle()
    call = request("history.context", 1, sessionId="s")
    with memory_under(16):
        socket = await Client().socket(host)
        for body in (call, [call, call]):
            socket.send(body)
        post, batch = await Client().post(host, call), await Client().post(host, [call])
        await until(lambda: host.gateway.metrics.calls["history.context", "ok"] == 5)
    await another_is_served(host)
    one, two = sorted([await socket.receive(), await socket.receive()], key=lambda reply: isinstance(reply, list))
    replies = [one, *two, json.loads(await post.body()), *json.loads(await batch.body())]
    assert [reply["result"]["messages"] == messages for reply in replies] == [True] * 5
    await until(lambda: not waiting(host))


@pytest.mark.contract
async def test_a_long_replaced_context_is_read_in_slices(host):
    await host.new("s", message("old"))
    replace = {"type": "context/replace", "data": {"messages": (messages := history(100)[::-1])}}
    await host.call("session.append", sessionId="s", events=[replace])
    await host.call("history.append", sessionId="s", messages=[message("new")])
    await host.settle()
    with memory_under(8):
        post = await Client().post(host, request("history.context", 1, sessionId="s"))
        await until(lambda: host.gateway.metrics.calls["history.context", "ok"])
    assert json.loads(await post.body())["result"]["messages"] == [*messages, message("new")]


@pytest.mark.contract
async def test_stalled_subscribers_share_one_notification_and_may_leave_in_the_middle_of_it(host):
    await host.new("s", message("a"))
    sockets = [await Client().socket(host) for _ in range(10)]
    for socket in sockets:
        socket.send(request("session.subscribe", 1, sessionId="s", afterSeq=2))
        await socket.receive()
    await host.call("history.replace", sessionId="s", messages=(messages := history(100)))
    await until(lambda: all(socket.reader._buffer for socket in sockets))
    assert 10**7 < waiting(host) < 1.1 * 10**7
    await another_is_served(host)
    sockets[0].send(request("session.unsubscribe", 2, sessionId="s"))
    for socket in sockets:
        assert (await socket.receive())["params"]["events"][0]["data"]["messages"] == messages
    assert (await sockets[0].receive())["result"] == {"subscribed": False}
    await until(lambda: not waiting(host))


async def test_unread_exports_take_little_memory_and_arrive_whole(host):
    await host.new("s", *(messages := history(100)))
    await host.settle()
    with memory_under(32):
        clients = [await Client().connect(host, "GET /export?sessionId=s&format=json") for _ in range(8)]
        await until(lambda: waiting(host) > 8 * 10**7)
    for client in clients:
        assert [item["message"] for item in json.loads(await client.body())["messages"]] == messages
    await until(lambda: not waiting(host))


async def test_with_no_room_on_disk_an_export_waits_for_its_client(host, tmp_path):
    await host.new("s", *(messages := history(200)))
    await host.settle()
    host.gateway.budget.spools.folder = tmp_path / "missing"
    client = await Client().connect(host, "GET /export?sessionId=s&format=json")
    text = bytearray()
    while piece := await client.reader.read(50_000):
        assert waiting(host) < 6 * MIB
        text += piece
        await asyncio.sleep(0.001)
    assert [item["message"] for item in json.loads(text.partition(b"\r\n\r\n")[2])["messages"]] == messages


async def test_opens_wait_for_their_reader(host):
    await host.call("session.prompt", sessionId=await host.new("s"), content="go")
    await host.call("session.append", sessionId="s", events=[chunk(draft := "." * 5 * MIB)])
    await host.settle()
    socket = await Client().socket(host)
    with memory_under(24):
        for id in range(20):
            socket.send(request("session.open", id, sessionId="s"))
        await until(lambda: waiting(host))
        await another_is_served(host)
    assert waiting(host) < 12 * len(draft)
    for _ in range(20):
        assert (await socket.receive())["result"]["drafts"][0]["text"] == draft


async def test_a_read_sees_the_marker_of_an_open_sent_ahead_of_it(host):
    await host.new("s", message("a"))
    await host.restart()
    post = await Client().post(host, [request(name, 1, sessionId="s") for name in ("session.open", "session.events")])
    assert json.loads(await post.body())[1]["result"]["events"][-1]["type"] == "session/end-seed"


async def test_slow_uploads_take_little_memory_and_hold_up_nobody(host):
    body = json.dumps(request("gateway.status", 1)).encode().ljust(3 * MIB)
    sockets = [await Client().socket(host) for _ in range(8)]
    posts = [await Client().connect(host, "POST /rpc", f"Content-Length: {len(body)}") for _ in range(8)]
    with memory_under(16):
        for client in sockets + posts:
            client.writer.write((frame(FINAL | TEXT, body) if client in sockets else body)[:-1])
            await client.writer.drain()
        await until(lambda: waiting(host) >= 16 * (len(body) - 1))
    await another_is_served(host)
    for client in sockets + posts:
        client.writer.write(b" ")
        assert "result" in (await client.receive() if client in sockets else json.loads(await client.body()))
    await until(lambda: not waiting(host))


async def test_writes_of_any_size_and_framing_keep_their_order(host):
    rng, socket, sent = random.Random(0), await Client().socket(host), b""
    await host.new("s")
    for number in range(40):
        one = message(f"m{number}", "." * rng.choice([1, 1, 65_400, 70_000, 600_000]))
        text = json.dumps(request("history.append", number, sessionId="s", messages=[one])).encode()
        cut = rng.randrange(len(text))
        fragments = frame(TEXT, text[:cut]) + frame(FINAL | PONG, b"") + frame(0, b"") + frame(FINAL, text[cut:])
        sent += rng.choice([frame(FINAL | TEXT, text), fragments])
    while sent:
        size = rng.choice([1, 3, 7, 500, 200_000])
        socket.writer.write(sent[:size])
        sent = sent[size:]
        await asyncio.sleep(0)
    assert ["result" in await socket.receive() for _ in range(40)] == [True] * 40
    assert await host.ids("s") == [f"m{number}" for number in range(40)]


async def test_fragments_that_add_up_to_too_much_close_the_socket(host):
    socket = await Client().socket(host)
    socket.writer.write(frame(TEXT, b"[") + b"\x80\xff" + MAX_REQUEST_BYTES.to_bytes(8) + bytes(4))
    assert await socket.frame() == (FINAL | CLOSE, (1009).to_bytes(2))


async def test_an_owner_with_too_much_waiting_is_refused_only_what_is_large(host, monkeypatch):
    monkeypatch.setattr(spool, "_OWNER_BYTES", MIB)
    body = b" " * 2 * MIB
    unfinished = await Client().socket(host)  # Its connection would be closed if nothing referred to it.
    unfinished.writer.write(frame(TEXT, body))
    await until(lambda: waiting(host) > len(body))
    refused = await Client().post(host, request("session.create", 1, meta={"v": body.decode()}))
    assert json.loads(await refused.body())["error"]["data"]["kind"] == "overloaded"
    (socket := await Client().socket(host)).writer.write(frame(FINAL | TEXT, body))
    assert (await socket.frame())[1][:2] == (1013).to_bytes(2)
    await host.new("s", *history(5))


async def test_small_requests_are_counted_too(host, monkeypatch):
    monkeypatch.setattr(budget, "_SMALL_REQUESTS_BYTES_PER_OWNER", MIB)
    release = asyncio.Event()
    await host.new("s")
    host.gateway.actors.post("s", lambda _: release.wait(), "")
    sockets = [await Client().socket(host) for _ in range(4)]
    for socket in sockets * 50:
        socket.send(request("history.upsert", 1, sessionId="s", message=message("m", "." * 50_000)))
    await until(lambda: host.gateway.budget.is_crowded(""))
    await another_is_served(host)
    assert host.gateway.budget._small_requests < 1.5 * MIB
    release.set()
    assert all(["result" in await socket.receive() for socket in sockets * 50])


async def test_the_items_of_a_request_are_limited(host, monkeypatch):
    monkeypatch.setattr(requests, "MAX_ITEMS", 3)
    await host.new("s", *history(3))
    with pytest.raises(InvalidParams, match="at most 3 messages"):
        await host.call("history.replace", sessionId="s", messages=history(4))


@pytest.mark.contract
@pytest.mark.parametrize("method", ["history.context", "history.page"])
async def test_long_reads_leave_a_connection_for_a_short_one(host, monkeypatch, method):
    await host.new("s", *history(30))
    await host.settle()
    await host.new("short", message("a"))
    read, release, held = host.gateway.index.read, asyncio.Event(), []

    async def read_slowly(log, use_view, timeout=None):
        async def keep_connection(view):
            result = await use_view(view)
            if log.name == "s" and isinstance(result, Page | tuple):  # It has read a whole page or context.
                held.append(log)
                await release.wait()
            return result

        return await read(log, keep_connection, timeout)

    monkeypatch.setattr(host.gateway.index, "read", read_slowly)
    calls = asyncio.gather(*(host.call(method, sessionId="s") for _ in range(17)))
    await until(lambda: held)
    async with asyncio.timeout(20):
        for _ in range(20):
            assert await host.ids("short") == ["a"]
            assert (await host.call("history.context", sessionId="short"))["messages"] == [message("a")]
    assert len(held) == 1
    release.set()
    await calls


async def test_one_session_takes_one_reader_of_logs(host, monkeypatch):
    read, release, held = session_methods.read_events, asyncio.Event(), []

    async def read_slowly(index, log, *args):
        if log.name == "s":
            held.append(log)
            await release.wait()
        return await read(index, log, *args)

    monkeypatch.setattr(session_methods, "read_events", read_slowly)
    await host.new("s")
    calls = asyncio.gather(*(host.events("s") for _ in range(8)))
    await until(lambda: held)
    assert len(await host.events(await host.new("short", message("a")))) == 3
    assert len(held) == 1
    release.set()
    await calls


async def failing_once(cold):
    """A gateway whose next write fails, and a connection to it that answers no ping by itself."""
    host = await cold.start(disk=(disk := WatchedDisk()))
    for name in ("s", "slow"):
        await host.new(name)
    disk.failures["write"] = 1
    client = await Client().socket(host)
    client.send(request("history.append", 1, sessionId="s", messages=[message("first")]))
    return client


async def hold(host, name):
    """Keeps a session's actor busy until the event that this returns is set."""
    free = asyncio.Event()
    host.gateway.actors.post(name, lambda writer: free.wait())
    host._stack.callback(free.set)
    return free


async def test_a_write_behind_a_failed_one_fails_however_long_its_reading_was_put_off(cold, monkeypatch):
    monkeypatch.setattr(pings, "_PONG_SECONDS", 0.2)
    monkeypatch.setattr("gateway.transport.socket._CALLS_AT_ONCE", 2)
    client = await failing_once(cold)
    free = await hold(cold, "slow")
    for id in (2, 3):
        client.send(request("session.peek", id, sessionId="slow"))
    client.send(request("history.append", 4, sessionId="s", messages=[message("second")]))
    await client.frame()
    assert "error" in await client.receive()
    await asyncio.sleep(0.4)
    free.set()
    while (first := await client.frame())[0] != FINAL | TEXT or json.loads(first[1])["id"] != 4:
        pass
    assert await cold.ids("s") == []


async def test_a_pong_between_fragments_does_not_let_their_write_through(cold):
    client = await failing_once(cold)
    text = json.dumps(request("history.append", 2, sessionId="s", messages=[message("second")])).encode()
    client.writer.write(frame(TEXT, text[:10]))
    _, ping = await client.frame()
    assert "error" in await client.receive()
    client.writer.write(frame(FINAL | PONG, ping) + frame(FINAL, text[10:]))
    assert "an earlier write" in (await client.receive())["error"]["message"]
    client.send(request("history.append", 3, sessionId="s", messages=[message("first")]))
    assert "result" in await client.receive()


async def test_a_large_write_keeps_its_slot_after_its_client_has_left(host):
    await host.new("s")
    free, actor = await hold(host, "s"), host.gateway.actors._actors["s"]
    for number in range(2):
        client = await Client().socket(host)
        client.send(request("history.append", 1, sessionId="s", messages=[message(f"m{number}", "." * 9 * MIB)]))
        await until(lambda: len(actor._mailbox) == 1 and (not number or host.gateway.budget.spools.by_owner))  # noqa: B023
        client.writer.close()
        await asyncio.sleep(0.5)
    assert len(actor._mailbox) == 1
    free.set()


async def test_a_socket_that_finds_no_room_is_closed_though_a_call_is_slow(host, monkeypatch):
    monkeypatch.setattr(spool, "_OWNER_BYTES", -1)
    await host.new("s")
    await hold(host, "s")
    client = await Client().socket(host)
    client.send(request("session.peek", 1, sessionId="s"))
    client.send(request("history.append", 2, sessionId="s", messages=[message("m", "." * 9 * MIB)]))
    await until(lambda: host.gateway.budget.spools.by_owner)
    await until(lambda: not host.gateway.budget.spools.by_owner)


async def test_a_connection_that_closed_with_data_still_to_send_can_be_aborted():
    ours, theirs = socketpair()
    _, writer = await asyncio.open_connection(sock=ours)
    reader, other_writer = await asyncio.open_connection(sock=theirs)
    writer.write(bytes(4 * MIB))
    writer.close()
    assert len(await reader.read()) == 4 * MIB
    abort(writer.transport)
    other_writer.close()
