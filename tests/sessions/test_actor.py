import asyncio

import pytest

from gateway.fiber import Fiber
from gateway.sessions.writes import Write
from persistence.errors import Conflict, NotFound, Overloaded, SessionError, StorageError
from persistence.schema.events import SessionUpdate
from tests.persistence.disks import WatchedDisk
from tests.support import chunk, event, message, turn, until


@pytest.fixture
def disk():
    return WatchedDisk()


@pytest.fixture(params=["live", "restarted", "without cache"])
def carry_on(request):
    async def carry_on(host):
        if request.param != "live":
            await host.settle()
            await (host.rebuild if request.param == "without cache" else host.restart)(catch_up=False)

    return carry_on


def rename(host, title):
    return host.gateway.actors.post("s", Write(lambda commit: commit.add(SessionUpdate(title=title))))


async def titles(host):
    return [one["data"]["title"] for one in await host.events("s")]


async def say(host, *ids, **params):
    return await host.call("history.append", sessionId="s", messages=[message(id) for id in ids], **params)


async def test_writes_that_queue_during_a_sync_share_the_next_and_none_is_seen_before_it(cold, disk):
    host = await cold.start(disk=disk)
    await host.new("s")
    await host.settle()
    disk.steps.clear()
    disk.syncing.clear()
    replies = [rename(host, "0")]
    await until(lambda: "sync" in disk.steps)
    replies += [rename(host, str(number)) for number in range(1, 100)]
    assert (await host.rows())["s"]["title"] is None
    assert await host.events("s") == []
    assert not any(reply.done() for reply in replies)
    disk.syncing.set()
    await asyncio.gather(*replies)
    assert disk.steps.count("write") == 2
    assert await titles(host) == [str(number) for number in range(100)]


async def test_a_refusal_leaves_the_rest_of_its_group_alone(host):
    def refuse(commit):
        commit.add(SessionUpdate(title="half"))
        raise Conflict("no")

    await host.new("s")
    replies = [rename(host, "a"), host.gateway.actors.post("s", Write(refuse)), rename(host, "b")]
    assert isinstance((await asyncio.gather(*replies, return_exceptions=True))[1], Conflict)
    assert await titles(host) == ["a", "b"]


async def test_writes_too_large_for_one_group_keep_their_order(host):
    await host.new("s")
    writes = [SessionUpdate(title=str(number), meta={"pad": "x" * 400_000}) for number in range(8)]
    await asyncio.gather(*(host.gateway.actors.post("s", Write(lambda c, data=data: c.add(data))) for data in writes))
    assert await titles(host) == list("01234567")


async def test_a_full_mailbox_refuses_and_then_recovers(cold):
    host = await cold.start(mailbox_size=3)
    await host.new("s")
    replies = [rename(host, title) for title in "abc"]
    with pytest.raises(Overloaded):
        rename(host, "refused")
    await asyncio.gather(*replies)
    await rename(host, "d")
    assert await titles(host) == list("abcd")


async def test_shutdown_finishes_accepted_writes(host):
    await host.new("s")
    replies = [rename(host, title) for title in "abc"]
    await host.restart()
    await asyncio.gather(*replies)
    assert await titles(host) == list("abc")


@pytest.mark.parametrize("step", ["write", "sync"])
@pytest.mark.parametrize("rollback_fails", [False, True])
async def test_a_failed_write_is_stored_once_by_its_retry(cold, disk, carry_on, step, rollback_fails):
    host = await cold.start(disk=disk)
    await host.new("s", message("a"))
    await host.settle()
    disk.failures.update({step: 1, "truncate": int(rollback_fails)})
    with pytest.raises(StorageError, match="No space"):
        await say(host, "b", opId="op")
    assert await host.ids("s") == ["a"]
    await carry_on(host)
    assert (await say(host, "b", opId="op"))["seq"] == 5
    assert await host.ids("s") == ["a", "b"]


async def test_writes_queued_behind_a_failed_one_fail_too(cold, disk):
    host = await cold.start(disk=disk)
    await host.new("s")
    await host.settle()
    disk.failures["write"] = 1
    outcomes = await asyncio.gather(*(rename(host, "lost") for _ in range(300)), return_exceptions=True)
    assert {type(outcome) for outcome in outcomes} == {StorageError}
    assert await titles(host) == []


@pytest.mark.parametrize(("settings", "left"), [({"idle_seconds": 0}, 0), ({"max_live": 1}, 1)])
async def test_idle_actors_are_evicted_and_come_back(cold, disk, settings, left):
    host = await cold.start(disk=disk, **settings)
    for id in "stu":
        await host.new(id, message("a"))
    await until(lambda: len(host.gateway.actors) == left == len(disk.handles))
    with pytest.raises(Conflict):
        await say(host, "a")
    await say(host, "b")
    assert await host.ids("s") == ["a", "b"]


async def test_a_damaged_session_in_a_turn_is_evicted_too(cold):
    cold.seed("s", [event("turn/start", 1)], [event("history/replace")])
    host = await cold.start(idle_seconds=0)
    await host.call("session.open", sessionId="s")
    await until(lambda: not len(host.gateway.actors), 5)


async def test_an_unknown_session_keeps_no_actor(host):
    with pytest.raises(NotFound):
        await say(host, "a")
    await until(lambda: not len(host.gateway.actors))


async def test_a_crash_answers_every_caller_and_the_session_comes_back(host):
    await host.new("s")
    await rename(host, "before")
    replies = [rename(host, "lost"), host.gateway.actors.post("s", Write(lambda commit: 1 / 0)), rename(host, "lost")]
    assert {type(outcome) for outcome in await asyncio.gather(*replies, return_exceptions=True)} == {SessionError}
    await rename(host, "after")
    assert await titles(host) == ["before", "after"]


@pytest.mark.contract
async def test_a_repeated_op_id_returns_the_first_result_and_writes_nothing(host, carry_on):
    await host.new("s")
    request = {"sessionId": "s", "content": "hello", "opId": "op", "baseSeq": -1}
    first = await host.call("session.prompt", **request)
    await carry_on(host)
    assert await host.call("session.prompt", **request) == first
    with pytest.raises(Conflict, match="opId"):
        await host.call("session.prompt", **request | {"content": "other"})
    assert len(await host.events("s")) == 2


@pytest.mark.contract
async def test_the_last_thousand_op_ids_are_kept(host, carry_on):
    async def send(numbers):
        socket = await host.socket()
        calls = [{"sessionId": "s", "events": [event("x-note")], "opId": str(number)} for number in numbers]
        sent = [await socket.send("session.append", **call) for call in calls]
        return [(await socket.reply(id))["result"]["seq"] for id in sent]

    await host.new("s")
    assert await send([0, 0, *range(1, 1100)]) == [0, *range(1100)]
    await carry_on(host)
    assert await send([1100, *range(101, 1101)]) == [1100, *range(101, 1101)]


@pytest.mark.contract
async def test_base_seq_sees_changes_to_the_history_and_the_context_only(host, carry_on):
    await host.new("s")
    seq = (await say(host, "a"))["seq"]
    await host.call("session.update", sessionId="s", title="renamed")
    await carry_on(host)
    await host.call("session.open", sessionId="s")
    for stale in (-1, 0, 99):
        with pytest.raises(Conflict, match="baseSeq"):
            await say(host, "b", baseSeq=stale)
    seq = (await say(host, "b", baseSeq=seq))["seq"]
    await host.call("session.append", sessionId="s", events=[event("context/replace", messages=[])])
    await carry_on(host)
    with pytest.raises(Conflict, match="baseSeq"):
        await say(host, "c", baseSeq=seq)


@pytest.mark.contract
async def test_an_id_is_taken_only_while_it_is_in_the_history(host, carry_on):
    await host.new("s", message("replaced"))
    await host.call("history.replace", sessionId="s", messages=[message("kept"), message("retracted")])
    await host.call("history.retract", sessionId="s", messageIds=["retracted"])
    await carry_on(host)
    for events in (turn(2, message("kept")), [event("turn/start", 2), chunk("x", 2, "kept")]):
        with pytest.raises(Conflict, match="kept"):
            await host.call("session.append", sessionId="s", events=events)
    with pytest.raises(Conflict, match="twice"):
        await say(host, "twice", "twice")
    await say(host, "replaced", "retracted", "twice")
    assert await host.ids("s") == ["kept", "replaced", "retracted", "twice"]


async def test_ids_that_were_left_to_the_index_are_still_taken(host, monkeypatch):
    monkeypatch.setattr("gateway.sessions.state._IDS_HELD", 2)
    await host.new("s")
    for id in "abcdefgh":
        await say(host, id)
        await host.settle()
    for id in "abcdefgh":
        with pytest.raises(Conflict):
            await say(host, id)


async def test_a_fiber_undoes_its_effects_newest_first_and_outlives_a_failed_task(caplog):
    async def fail():
        raise ValueError("a bug")

    undone = []
    async with Fiber("the test") as fiber:
        waiting = fiber.spawn(asyncio.Event().wait())
        fiber.effect(lambda: undone.append(waiting.done()))
        fiber.effect(lambda: undone.append("newest"))
        await asyncio.wait([fiber.spawn(fail())])
    await fiber.dispose()
    assert undone == ["newest", False]
    assert waiting.cancelled()
    assert "a bug" in caplog.text
