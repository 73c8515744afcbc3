"""A command finds the gateway on its folder, and gets from it the answers and errors that `--url` would give."""

import asyncio
import socket

import pytest

from gateway import data_folder
from gateway.cli.nearby import Nearby
from gateway.remote import Remote, Unreachable
from persistence.errors import SessionError
from tests.cli.running import run_json
from tests.support import TOKEN, message

ANSWER = b'{"jsonrpc":"2.0","id":1,"result":7}'
OK = b"HTTP/1.1 200 OK\r\n"
REPLIES = {
    "nothing": b"",
    "not HTTP": b"SSH-2.0\r\n",
    "half of the headers": OK + b"Content-Le",
    "endless headers": OK + b"X: y\r\n" * 20_000,
    "half of the body": OK + b"Content-Length: 100\r\n\r\n" + ANSWER,
    "no length": OK + b"\r\n" + ANSWER,
    "chunks": OK + b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%b\r\n0\r\n\r\n" % (len(ANSWER), ANSWER),
    "a page": OK + b"Content-Length: 6\r\n\r\n<html>",
    "a failure": b"HTTP/1.1 503 Service Unavailable\r\nContent-Length: 4\r\n\r\nbusy",
}


async def outcome(remote, method="session.list", **params):
    async with remote:
        try:
            return await remote.call(method, **params)
        except (SessionError, Unreachable) as error:
            return type(error), str(error)


async def same_outcome(url, token=TOKEN, **call):
    nearby = await outcome(Nearby(url, token), **call)
    assert nearby == await outcome(Remote(url, token), **call)
    return nearby


async def stand_in(reply, requests):
    async def answer(reader, writer):
        requests.append(await reader.readuntil(b"}}"))
        writer.write(reply)
        writer.close()

    server = await asyncio.start_server(answer, "127.0.0.1", 0)
    return server, f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"


async def test_a_gateway_s_answers_and_refusals_are_the_same(host):
    await host.new("s", message("a", "é" * 2_000_000))
    page = await same_outcome(host.url, method="history.page", sessionId="s")
    assert len(page["items"][0]["message"]["content"][0]["text"]) == 2_000_000
    assert "limit" in (await same_outcome(host.url, limit=0))[1]
    assert "not valid Unicode" in (await same_outcome(host.url, tag="\ud800"))[1]
    assert "answered 401" in (await same_outcome(host.url, "wrong"))[1]


@pytest.mark.parametrize("reply", REPLIES.values(), ids=REPLIES)
async def test_an_unusual_reply_has_the_same_outcome(reply):
    server, url = await stand_in(reply, [])
    async with server:
        nearby, remote = await outcome(Nearby(url, TOKEN)), await outcome(Remote(url, TOKEN))
    assert nearby == remote == 7 or nearby[0] is remote[0] is Unreachable  # Each library has its own words for a cause.


async def test_a_cancelled_call_leaves_no_thread_waiting():
    asked, hung_up = asyncio.Event(), asyncio.Event()

    async def never_answer(reader, writer):
        await reader.readline()
        asked.set()
        await reader.read()
        hung_up.set()
        writer.close()

    async with await asyncio.start_server(never_answer, "127.0.0.1", 0) as server:
        call = asyncio.create_task(outcome(Nearby(f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}", TOKEN)))
        await asked.wait()
        call.cancel()
        await asyncio.wait_for(hung_up.wait(), 30)


async def test_a_gateway_that_is_not_listening_is_unreachable():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        assert "cannot reach" in (await outcome(Nearby(f"http://127.0.0.1:{unused.getsockname()[1]}", TOKEN)))[1]


async def test_a_write_that_gets_no_answer_is_not_sent_again():
    server, url = await stand_in(b"", requests := [])
    async with server:
        assert (await outcome(Nearby(url, TOKEN), "session.create"))[0] is Unreachable
    assert len(requests) == 1


async def test_a_command_that_makes_many_calls_comes_to_share_a_connection(host):
    async with Nearby(host.url, TOKEN) as gateway:
        await gateway.call("session.list")
        assert not gateway._http
        for _ in range(100):
            await gateway.call("session.list")
        assert gateway._http


async def test_the_note_of_a_killed_gateway_is_not_followed(host):
    await host.new("s", message("a"))
    await host.stop()
    server, url = await stand_in(b"", requests := [])
    async with server:
        data_folder.announce(host.data, data_folder.Address(url, TOKEN, 1))
        assert [row["sessionId"] for row in (await run_json(host.data, "list"))["items"]] == ["s"]
    assert not requests and not data_folder.announced(host.data)


async def test_a_token_is_sent_as_utf_8():
    server, url = await stand_in(OK + b"\r\n" + ANSWER, requests := [])
    async with server:
        assert await same_outcome(url, "пароль") == 7
    assert ["Bearer пароль".encode() in request for request in requests] == [True, True]
