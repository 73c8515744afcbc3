"""Promoting a real standby."""

import asyncio
from contextlib import ExitStack
from itertools import count
from types import SimpleNamespace

import pytest

from persistence.errors import StorageError
from tests.postgres.cluster import running_cluster
from tests.postgres.test_failures import connected, eventually
from tests.postgres.test_silence import append, persist
from tests.support import message, until

pytestmark = pytest.mark.usefixtures("impatient")


@pytest.fixture
def servers():
    with ExitStack() as stack:
        primary = stack.enter_context(running_cluster())
        url = primary.new_database()
        yield SimpleNamespace(primary=primary, standby=stack.enter_context(running_cluster(primary)), url=url)


@pytest.fixture
def database(servers):
    return servers.url


async def test_with_synchronous_replication_nothing_is_lost_or_doubled(servers, relay, start, tally):
    await asyncio.to_thread(servers.primary.make_synchronous)
    both = relay.url.replace(f":{relay.port}/", f":{relay.port},127.0.0.1:{servers.standby.port}/")
    hosts = [await start(f"{both}?connect_timeout=1") for _ in range(2)]
    socket = await hosts[0].socket()
    await socket.call("session.subscribe", sessionId=await hosts[0].new("s"), afterSeq=-1)
    acknowledged, writing = {}, True

    async def write(host, name):
        for n in count():
            acknowledged[f"{name}{n}"] = (await append(host, f"{name}{n}"))["seq"]
            if not writing:
                return

    writers = asyncio.gather(*(write(hosts[at % 2], name) for at, name in enumerate("wxyz")))
    await until(lambda: len(acknowledged) > 20)
    relay.go_silent()
    await asyncio.to_thread(servers.standby.promote)
    before = len(acknowledged)
    await until(lambda: len(acknowledged) > before + 20)
    writing = False
    await writers

    log, heard = await hosts[1].events("s"), []
    stored = [(one["data"]["message"]["id"], one["seq"] + 1) for one in log if one["type"] == "user/message"]
    assert sorted(stored) == sorted(acknowledged.items())
    while len(heard) < len(log):
        heard += (await socket.note())["params"]["events"]
    assert heard == log
    tally("writes checked across a failover", len(stored))


async def test_a_retry_is_not_answered_from_a_commit_that_the_standby_lacks(servers, start):
    await asyncio.to_thread(servers.primary.make_synchronous)
    host = await start(servers.url)
    write = {"sessionId": await host.new("s"), "messages": [message("a")], "opId": "a"}
    await asyncio.to_thread(servers.standby.stop)
    with pytest.raises(StorageError, match="standby has not confirmed"):
        await asyncio.wait_for(host.call("history.append", **write), 20)

    # A restart makes the waiting commit visible.
    await asyncio.to_thread(servers.primary.stop)
    await asyncio.to_thread(servers.primary.start)
    assert await host.sql("SELECT FROM messages")
    await persist(host, "session.list")
    with pytest.raises(StorageError, match="standby has not confirmed"):
        await asyncio.wait_for(host.call("history.append", **write), 20)

    await asyncio.to_thread(servers.standby.start)
    await append(host, "a")
    assert await host.ids("s") == ["a"]


async def test_a_replica_forgets_what_an_asynchronous_standby_never_got(servers, relay, start):
    ahead = await start(f"{relay.url}?connect_timeout=1")
    for session in ("shorter", "rewritten", "intact"):
        await ahead.new(session, message("a"))
    socket = await ahead.socket()
    await socket.call("session.subscribe", sessionId="shorter", afterSeq=2)
    promoted = servers.url.replace(f":{servers.primary.port}/", f":{servers.standby.port}/")
    async with connected(promoted) as db:
        # The standby may not have the tables yet either.
        await eventually(lambda: db.fetchval("SELECT to_regclass('sessiongate.messages')"))
        await eventually(lambda: db.fetchval("SELECT count(*) = 3 FROM sessiongate.messages"))
    await asyncio.to_thread(servers.standby.stop)
    for session in ("shorter", "rewritten"):
        await append(ahead, "b", session=session)
    await ahead.new("lost", message("a"))
    kept = await ahead.gateway.store.find("intact")

    relay.go_silent()
    await asyncio.to_thread(servers.primary.stop)
    await asyncio.to_thread(servers.standby.start)
    await asyncio.to_thread(servers.standby.promote)
    other = await start(promoted)
    await append(other, "c", session="rewritten")  # The log now ends at the seq that the first replica remembers.
    await other.sql("SELECT setval(pg_get_serial_sequence('sessions', 'sid'), 3)")
    await other.new("takes the lost sid", message("z"))
    relay.target, relay.silent = servers.standby.port, False

    for session in ("shorter", "rewritten", "intact"):
        await append(ahead, "b", session=session)
    await persist(ahead, "session.create", sessionId="lost")
    histories = {session: await ahead.ids(session) for session in await ahead.rows()}
    assert histories == {
        "shorter": ["a", "b"],
        "rewritten": ["a", "c", "b"],
        "intact": ["a", "b"],
        "lost": [],
        "takes the lost sid": ["z"],
    }
    assert not kept.gone
    assert [(await socket.note())["method"] for _ in range(2)] == ["session.committed", "session.closed"]
