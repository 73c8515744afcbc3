import gc
import random
import weakref

import pytest

from gateway.sessions.subscriptions import _Followed
from tests.support import chunk, message, turn, until


async def received(socket, count):
    events = []
    while len(events) < count:
        events += (await socket.note())["params"]["events"]
    return events


@pytest.mark.contract
async def test_stored_events_come_first_then_live_ones_and_subscribing_writes_nothing(cold):
    before = b"".join(cold.seed("s", *(turn(n, message(f"m{n}")) for n in range(1, 801))))
    host = await cold.start()
    socket = await host.socket()
    await socket.call("session.subscribe", sessionId="s", afterSeq=9)
    assert socket.notes == []
    events = await received(socket, 2390)
    assert host.path("s").read_bytes() == before
    await host.call("history.append", sessionId="s", messages=[message("live")])
    assert events + await received(socket, 3) == (await host.events("s"))[10:]


@pytest.mark.contract
async def test_a_subscriber_that_does_not_read_holds_up_no_writer_and_misses_nothing(host):
    await host.call("session.prompt", sessionId=await host.new("s"), content="go")
    socket = await host.socket()
    await socket.call("session.subscribe", sessionId="s", afterSeq=1)
    texts = [random.Random(n).randbytes(50_000).hex() for n in range(200)]
    for text in texts:
        await host.call("session.append", sessionId="s", events=[chunk(text)])
    assert [event["data"]["text"] for event in await received(socket, len(texts))] == texts


@pytest.mark.contract
async def test_unsubscribing_ends_the_notifications(host):
    socket = await host.socket()
    await socket.call("session.subscribe", sessionId=await host.new("s"), afterSeq=-1)
    await socket.call("list.subscribe")
    await socket.call("session.unsubscribe", sessionId="s")
    await socket.call("list.unsubscribe")
    await socket.call("history.append", sessionId="s", messages=[message("a")])
    await socket.call("history.page", sessionId="s")
    assert socket.notes == []


async def test_a_closed_socket_frees_its_notifications_without_the_cycle_collector(host):
    socket = await host.socket()
    await socket.call("session.subscribe", sessionId=await host.new("s"), afterSeq=-1)
    await host.call("history.append", sessionId="s", messages=[message("a")])
    await received(socket, 3)
    [followed] = [weakref.ref(one) for one in gc.get_objects() if type(one) is _Followed and one.wakers]
    gc.disable()
    try:
        await socket.link.close()
        await until(lambda: followed() is None, 5)
    finally:
        gc.enable()


async def test_a_subscriber_is_told_where_damage_begins(cold):
    frames = cold.seed("s", turn(1, message("a")), turn(2, message("b")))
    cold.path("s").write_bytes(b"".join([*frames[:2], b"junk", frames[2]]))
    socket = await (await cold.start()).socket()
    await socket.call("session.subscribe", sessionId="s", afterSeq=-1)
    assert len(await received(socket, 3)) == 3
    note = await socket.note()
    assert (note["method"], note["params"]["kind"]) == ("session.closed", "damaged")


@pytest.mark.contract
async def test_the_list_feed_tells_what_the_list_shows_and_not_each_chunk(host):
    socket = await host.socket()
    await socket.call("list.subscribe")

    async def next_row(*fields):
        row = (await socket.note())["params"]["session"]
        return [row[field] for field in fields]

    await host.new("s")
    assert await next_row("sessionId", "blank") == ["s", True]
    await host.call("session.prompt", sessionId="s", content="hello")
    assert await next_row("blank", "running", "title") == [False, True, "hello"]
    await host.call("session.append", sessionId="s", events=[chunk("hi")])
    await host.call("session.stop", sessionId="s")
    assert await next_row("running") == [False]
