import asyncio

import pytest

from gateway.sessions import subscriptions
from gateway.settings import Model
from persistence.errors import Conflict, NotFound, TurnClosed
from persistence.postgres.database import SQL
from projections.postgres.queries import SQL as INDEX_SQL
from tests.runners.stand_in import StandIn, delta
from tests.support import Host, chunk, message, until


@pytest.fixture
async def pair(tmp_path, database):
    """Two replicas that started together, on a database with no schema yet."""
    hosts = [Host(tmp_path / "unused", database) for _ in range(2)]
    await asyncio.gather(*(host.start() for host in hosts))
    yield hosts
    for host in hosts:
        await host.stop()
    assert not (tmp_path / "unused").exists()


async def test_writers_on_both_replicas_make_one_order(pair):
    await asyncio.gather(*(host.call("session.create", sessionId="s") for host in pair))
    sockets = [await host.socket() for host in pair]
    for socket in sockets:
        await socket.call("session.subscribe", sessionId="s", afterSeq=-1)

    async def write(host):  # Both send the same requests, so each must be stored once.
        calls = ({"messages": [message(f"m{n}")], "opId": f"op{n}"} for n in range(40))
        return [await host.call("history.append", sessionId="s", **params) for params in calls]

    first, second = await asyncio.gather(*map(write, pair))
    assert first == second and await pair[0].ids("s") == [f"m{n}" for n in range(40)]
    for socket in sockets:
        events = []
        while len(events) < 120:
            events += (await socket.note())["params"]["events"]
        assert events == await pair[1].events("s")


async def test_emptying_the_trash_spares_a_session_that_another_replica_makes_meanwhile(pair, monkeypatch):
    one, other = pair
    await one.new("s", message("old"))
    await one.call("session.delete", sessionId="s")
    purge = one.gateway.store.trash.purge

    async def purge_late(*args, **options):
        await other.new("s", message("new"))
        await purge(*args, **options)

    monkeypatch.setattr(one.gateway.store.trash, "purge", purge_late)
    assert await one.call("trash.empty") == {"purged": 1}
    assert await one.ids("s") == ["new"]


async def test_a_write_is_acknowledged_though_its_session_is_deleted_before_the_answer_arrives(pair, monkeypatch):
    one, other = pair
    log = await one.gateway.store.find(await one.new("s", message("a")))
    store = one.gateway.store.db.commits.store

    async def answer_late(*args):
        size = await store(*args)
        await other.call("session.delete", sessionId="s")
        await until(lambda: log.gone)
        return size

    monkeypatch.setattr(one.gateway.store.db.commits, "store", answer_late)
    await one.call("history.append", sessionId="s", messages=[message("b")])
    await other.call("session.restore", sessionId="s")
    assert await one.ids("s") == ["a", "b"]


async def test_a_stale_actor_refuses_and_accepts_by_the_present_state(pair):
    one, other = pair
    await one.new("s", message("a"))
    await other.call("session.prompt", sessionId="s", content="go", messageId="b")
    await one.call("session.append", sessionId="s", events=[chunk("x", 2)])
    assert (await other.call("session.stop", sessionId="s"))["stopped"]
    with pytest.raises(TurnClosed):
        await one.call("session.append", sessionId="s", events=[chunk("y", 2)])
    with pytest.raises(Conflict):
        await one.call("history.append", sessionId="s", messages=[message("b")])
    await other.call("session.delete", sessionId="s")
    with pytest.raises(NotFound):
        await one.call("history.append", sessionId="s", messages=[message("c")])


@pytest.mark.parametrize("notified", [True, False])
async def test_the_list_feed_and_stop_cross_replicas_even_with_no_notification(pair, monkeypatch, notified):
    if not notified:
        monkeypatch.setattr("projections.postgres.replicas._SIDS_A_NOTICE", 0)
    async with StandIn() as model:
        runs, stops = await pair[0].restart(model=Model(model.url, "tiny")), pair[1]
        model.scripts.append([delta(content="Half"), "hang"])
        socket = await stops.socket()
        await socket.call("list.subscribe")
        await runs.call("session.prompt", sessionId=await runs.new("s"), content="go")
        while not (await socket.note())["params"]["session"]["running"]:
            pass
        await until(lambda: model.requests)
        await stops.call("session.stop", sessionId="s")
        await until(model.hung_up.is_set)
        await runs.call("session.delete", sessionId="s", purge=True)
        while (await socket.note())["method"] != "list.removed":
            pass


async def test_a_replica_that_always_comes_second_still_gets_its_turn(pair, monkeypatch):
    busy, slow = pair
    await busy.call("session.prompt", sessionId=await busy.new("s"), content="go")
    prepare, rivals = slow.gateway.index.prepare, []

    async def after_a_rival(*args):
        rivals.append(asyncio.ensure_future(busy.call("session.append", sessionId="s", events=[chunk("x")])))
        await asyncio.wait(rivals, timeout=0.1)
        assert len(rivals) < 50
        return await prepare(*args)

    monkeypatch.setattr(slow.gateway.index, "prepare", after_a_rival)
    assert (await slow.call("session.update", sessionId="s", title="mine"))["session"]["title"] == "mine"
    await asyncio.gather(*rivals)
    assert (await busy.call("session.open", sessionId="s"))["drafts"][0]["text"] == "x" * len(rivals)


def fail_once(monkeypatch, host, query):
    """Make PostgreSQL drop the connection on which this replica next sends the query. Returns a check that it has."""
    db, fetch = host.gateway.store.db, host.gateway.store.db.fetch

    async def drop(sent, /, **values):
        if sent != query:
            return await fetch(sent, **values)
        monkeypatch.setattr(db, "fetch", fetch)
        return await fetch("SELECT pg_terminate_backend(pg_backend_pid())")

    monkeypatch.setattr(db, "fetch", drop)
    return lambda: db.fetch is fetch


async def test_a_subscriber_gets_another_replicas_events_though_reading_them_fails_at_first(pair, monkeypatch):
    one, other = pair
    socket = await one.socket()
    await socket.call("session.subscribe", sessionId=await other.new("s"), afterSeq=-1)
    has_failed = fail_once(monkeypatch, one, SQL.frames)
    await other.call("history.append", sessionId="s", messages=[message("a")])
    note = await socket.note()
    assert has_failed()
    assert note["params"] == {"sessionId": "s", "events": await other.events("s")}


async def test_a_subscription_is_closed_if_the_events_stored_before_it_cannot_be_read(pair, monkeypatch):
    one, other = pair
    await other.new("s", message("a"))
    socket = await one.socket()
    fail_once(monkeypatch, one, SQL.frames)
    await socket.call("session.subscribe", sessionId="s", afterSeq=-1)
    note = await socket.note()
    assert (note["method"], note["params"]["kind"]) == ("session.closed", "storage")


async def test_a_list_subscriber_gets_a_change_though_reading_it_fails_at_first(pair, monkeypatch):
    one, other = pair
    socket = await one.socket()
    await socket.call("list.subscribe")
    has_failed = fail_once(monkeypatch, one, INDEX_SQL.listing)
    await other.new("s")
    assert (await socket.note())["params"]["session"]["sessionId"] == "s"
    assert has_failed()


async def test_a_subscription_is_closed_if_a_new_event_stays_unreadable(pair, monkeypatch):
    one, other = pair
    monkeypatch.setattr(subscriptions, "_RETRY_SECONDS", 0.5)
    socket = await one.socket()
    await socket.call("session.subscribe", sessionId=await other.new("s"), afterSeq=-1)
    monkeypatch.setattr(SQL, "frames", "SELECT 1 / 0")
    await other.call("history.append", sessionId="s", messages=[message("a")])
    note = await socket.note()
    assert (note["method"], note["params"]["kind"]) == ("session.closed", "storage")


@pytest.mark.parametrize("through", [0, 1])
async def test_a_reindex_does_not_cut_off_the_models_reply(pair, through):
    async with StandIn() as model:
        runs = await pair[0].restart(model=Model(model.url, "tiny"))
        go_on = asyncio.Event()
        model.scripts.append([delta(content="Half"), go_on, delta(content=" and the rest"), delta("stop")])
        socket = await runs.socket()
        await socket.call("session.subscribe", sessionId=await runs.new("s"), afterSeq=-1)
        await runs.call("session.prompt", sessionId="s", content="go")

        async def wait_for(type):
            while (await socket.note())["params"]["events"][-1]["type"] != type:
                pass

        await wait_for("assistant/chunk")
        await pair[through].call("gateway.reindex")
        go_on.set()
        await wait_for("turn/end")
        said = [item["message"]["content"][0]["text"] for item in await runs.history("s")]
        assert said == ["go", "Half and the rest"]
        assert len(model.requests) == 1


@pytest.mark.parametrize("notes", ["small", "x" * 20_000])
async def test_merges_into_meta_on_both_replicas_lose_no_key(pair, notes):
    await pair[0].new("s", meta={"notes": notes})
    await asyncio.gather(*(pair[n % 2].call("session.update", sessionId="s", mergeMeta={str(n): n}) for n in range(30)))
    meta = (await pair[1].call("session.peek", sessionId="s"))["session"]["meta"]
    assert meta == {"notes": notes} | {str(n): n for n in range(30)}
