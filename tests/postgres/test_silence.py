"""A server or a network that stops answering, and closes no connection."""

import asyncio
from contextlib import suppress

import pytest

from persistence.errors import StorageError
from tests.monitoring.test_readiness import status, until_readyz
from tests.postgres.test_failures import connected
from tests.support import message

pytestmark = pytest.mark.usefixtures("impatient")


async def persist(host, method, **params):
    """Call as a client that retries does."""
    async with asyncio.timeout(30):
        while True:
            with suppress(StorageError):
                return await host.call(method, **params)
            await asyncio.sleep(0.02)


def append(host, id, text=None, session="s"):
    return persist(host, "history.append", sessionId=session, messages=[message(id, text)], opId=id)


async def test_every_call_fails_and_the_replica_recovers(relay, start):
    host = await start(f"{relay.url}?connect_timeout=1")
    socket = await host.socket()
    await host.new("s", message("a"))
    relay.go_silent()
    writes = [await socket.send("history.append", sessionId="s", messages=[message(f"m{n}")]) for n in range(300)]
    reads = [await socket.send("history.page", sessionId="s") for _ in range(100)]
    more_than_the_pool = [host.call("session.create", sessionId=f"n{n}") for n in range(40)]
    async with asyncio.timeout(20):
        assert {type(one) for one in await asyncio.gather(*more_than_the_pool, return_exceptions=True)} == {
            StorageError
        }
        assert {(await socket.reply(id))["error"]["data"]["kind"] for id in writes + reads} == {"storage"}
    assert await status(host.remote, f"{host.url}/readyz") == 503
    relay.silent = False
    await until_readyz(host.remote, host.url, 200)
    await append(host, "b")
    assert await host.ids("s") == ["a", "b"]


async def test_stopping_waits_for_no_silent_server(relay, start):
    host = await start(relay.url)
    socket = await host.socket()
    await host.new("s")
    relay.go_silent()
    await socket.send("session.search", query="a")
    await socket.send("history.append", sessionId="s", messages=[message("a")])
    await socket.call("rpc.discover")
    await asyncio.wait_for(host.stop(), 20)


@pytest.mark.parametrize("first_dead", [0, 1], ids=["the watch's too", "only the pool's"])
async def test_dead_connections_are_replaced_while_new_ones_work(relay, start, first_dead):
    host = await start(relay.url)
    await asyncio.gather(*(host.new(f"s{n}") for n in range(16)))
    relay.cut(relay.links[first_dead:])
    with pytest.raises(StorageError, match="has not answered"):
        await asyncio.wait_for(host.call("history.append", sessionId="s0", messages=[message("a")]), 20)
    await host.call("history.append", sessionId="s0", messages=[message("a")])


async def test_a_silent_host_is_passed_over(relay, database, start):
    both = relay.url.replace(f":{relay.port}/", f":{relay.port},127.0.0.1:{relay.target}/") + "?connect_timeout=1"
    host = await start(both)
    await host.new("s")
    relay.go_silent()
    await append(host, "a")
    assert await (await start(both)).ids("s") == ["a"]


async def test_a_long_statement_outlasts_the_limit_and_the_watchs_own_connection(relay, database, start):
    host = await start(relay.url)
    await host.new("s")
    async with connected(database) as db, db.transaction():
        await db.execute("SELECT FROM sessions FOR UPDATE")
        writing = asyncio.create_task(host.call("history.append", sessionId="s", messages=[message("a")]))
        await asyncio.sleep(0.2)
        await db.execute(
            "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
            "WHERE datname = current_database() AND query LIKE '%wait_event IS DISTINCT%' AND pid <> pg_backend_pid()"
        )
        await asyncio.sleep(1.5)
    assert await writing


async def test_a_slow_upload_is_not_taken_for_silence(relay, start):
    host = await start(relay.url)
    await host.new("s", message("a"))
    relay.upload_pause = 0.015  # This makes the statement arrive over about two seconds.
    await host.call("history.append", sessionId="s", messages=[message("b", " " * 8 * 2**20)])
