"""Calls that race, over real sockets. Each test ends with nothing logged as an error."""

import asyncio
import gc
import logging
import random
from contextlib import asynccontextmanager

import pytest

from gateway.settings import Model
from tests.persistence.disks import WatchedDisk
from tests.runners.stand_in import StandIn, delta
from tests.support import T0, chunk, event, message, set_clock, until
from tests.torture.invariants import check_against_rebuild
from tests.torture.scale import sized

ROUNDS = sized(10, 40)
YEAR = 365 * 86_400_000


@pytest.fixture
def disk():
    return WatchedDisk()


@pytest.fixture
async def host(cold, disk, caplog):
    yield await cold.start(disk=disk)
    disk.syncing.set()
    await cold.stop()
    gc.collect()  # An exception that nobody retrieved is logged only now.
    records = [*caplog.get_records("call"), *caplog.records]
    assert [(r.getMessage(), r.exc_info) for r in records if r.levelno >= logging.ERROR] == []


@pytest.fixture
async def race(host, disk, tally):
    """Sends calls on separate sockets, in a seeded order and spacing, and half the time with syncs held."""
    sockets, rng, races = [await host.socket() for _ in range(4)], random.Random(5), []

    async def send(socket, method, params):
        await asyncio.sleep(rng.choice([0, 0, rng.random() / 250]))
        return await socket.send(method, **params)

    async def run(session_id, *calls):
        races.append(calls)
        lanes = rng.sample(list(enumerate(calls)), len(calls))
        if rng.random() < 0.5:
            disk.syncing.clear()
        sends = [send(sockets[at], method, {"sessionId": session_id, **params}) for at, (method, params) in lanes]
        sent = sorted(zip([at for at, _ in lanes], await asyncio.gather(*sends), strict=True))
        await asyncio.sleep(rng.random() / 500)
        disk.syncing.set()
        return [outcome(await sockets[at].reply(id)) for at, id in sent]

    yield run
    tally("races between calls", len(races))


def outcome(reply):
    return reply["result"] if "result" in reply else reply["error"]["data"]["kind"]


def ends(events):
    return [(one["turn"], one["data"]["status"]) for one in events if one["type"] == "turn/end"]


async def streaming(host, session_id):
    await host.new(session_id)
    await host.call("session.prompt", sessionId=session_id, content="ask", messageId="ask")
    await host.call("session.append", sessionId=session_id, events=[chunk("half")])
    return session_id


@asynccontextmanager
async def mid_commit(host, disk, socket, session_id):
    """The message `held` is written and not yet synced. All that was sent inside is queued behind it."""
    disk.syncing.clear()
    disk.steps.clear()
    await socket.send("history.append", sessionId=session_id, messages=[message("held")])
    await until(lambda: "sync" in disk.steps)
    yield
    if not socket.link.closed:
        await socket.call("list.unsubscribe")
    disk.syncing.set()


async def test_stop_against_completion(host, race):
    done = [event("assistant/message", 1, message=message("reply", "whole", "assistant"))]
    done.append(event("turn/end", 1, status="completed"))
    for n in range(ROUNDS):
        id = await streaming(host, f"s{n}")
        stop, finish = await race(id, ("session.stop", {"discard": n % 2 == 1}), ("session.append", {"events": done}))
        texts = [item["message"]["content"][0]["text"] for item in await host.history(id)]
        assert stop["stopped"] == (finish == "turn_closed")
        assert ends(await host.events(id)) == [(1, "cancelled" if stop["stopped"] else "completed")]
        assert texts == (([] if n % 2 else ["ask", "half"]) if stop["stopped"] else ["ask", "whole"])


async def test_stop_against_stop_and_a_new_prompt(host, race):
    for n in range(ROUNDS):
        id = await streaming(host, f"s{n}")
        stop = ("session.stop", {"turn": 1})
        *stops, prompt = await race(id, stop, stop, ("session.prompt", {"content": "next", "messageId": "next"}))
        assert sorted(one["stopped"] for one in stops) == [False, True]
        assert ends(await host.events(id)) == [(1, "cancelled")]
        assert await host.ids(id) == ["ask", "reply"] + ([] if prompt == "turn_open" else ["next"])
        assert (await host.rows())[id]["running"] == (prompt != "turn_open")


async def test_replace_against_replace(host, race):
    await host.new("s", message("first"))
    for n in range(ROUNDS):
        guard = {"baseSeq": (await host.page("s"))["seq"]} if n % 2 else {}
        calls = [("history.replace", {"messages": [message(f"{who}{n}"), message(who)], **guard}) for who in "abc"]
        results = await race("s", *calls)
        won = [(result["seq"], who) for result, who in zip(results, "abc", strict=True) if result != "conflict"]
        assert len(won) == (1 if guard else 3)
        assert await host.ids("s") == [f"{max(won)[1]}{n}", max(won)[1]]
    await check_against_rebuild(host)


async def test_open_against_eviction(host, race):
    await host.new("s")
    for n in range(ROUNDS):
        # The sweep would do this only four times a second.
        for actor in host.gateway.actors._actors.values():
            asyncio.get_running_loop().call_later(n % 5 / 2000, actor.retire)
        opened, _ = await race("s", ("session.open", {"limit": 1}), ("history.append", {"messages": [message(f"{n}")]}))
        assert opened["history"]["seq"] == opened["seq"]
        assert opened["history"]["items"] == (await host.page("s", limit=1, asOfSeq=opened["seq"]))["items"]
    assert await host.ids("s") == [f"{n}" for n in range(ROUNDS)]


async def test_open_against_compaction(host, disk):
    socket = await host.socket()
    for n in range(ROUNDS):
        id = await host.new(f"s{n}", message("first"))
        async with mid_commit(host, disk, socket, id):
            sent = [await socket.send(method, sessionId=id) for method in ("session.open", "session.compact")]
        opened, compacted = [outcome(await socket.reply(one)) for one in sent]
        assert compacted["skipped"] is None
        assert opened != "not_found"
        assert [item["message"]["id"] for item in opened["history"]["items"]] == ["first", "held"]


async def test_delete_against_append_subscribe_and_indexing(host, race):
    for n in range(ROUNDS):
        id, follower = await host.new(f"s{n}", message("first", "needle")), await host.socket()
        await follower.send("session.subscribe", sessionId=id, afterSeq=-1)
        append = ("history.append", {"messages": [message("late", "needle")]})
        _, appended, page = await race(id, ("session.delete", {"purge": n % 2 == 1}), append, ("history.page", {}))
        assert (page["items"][0]["message"]["id"] if isinstance(page, dict) else page) in ("first", "not_found")
        seqs = []
        if outcome(await follower.reply(1)) != "not_found":
            while (note := await follower.note())["method"] != "session.closed":
                seqs += [one["seq"] for one in note["params"]["events"]]
        await follower.link.close()
        assert seqs == list(range(len(seqs)))
        assert await host.search("needle") == []
        if n % 2 == 0:
            await host.call("session.restore", sessionId=id)
            assert await host.ids(id) == ["first"] + ([] if appended == "not_found" else ["late"])
            await host.call("session.delete", sessionId=id)
    await check_against_rebuild(host, ["needle"])


@pytest.mark.parametrize("fails", [False, True])
async def test_a_client_vanishes_in_mid_commit(host, disk, fails):
    await host.new("s", message("first"))
    await host.new("taken")
    socket = await host.socket()
    async with mid_commit(host, disk, socket, "s"):
        await socket.send("session.fork", sessionId="s", newSessionId="copy")
        await socket.send("session.fork", sessionId="s", newSessionId="taken")
        await socket.send("session.open", sessionId="s")
        await socket.call("list.unsubscribe")
        await socket.link.close()
        await host.call("gateway.status")
        disk.failures["write"] = fails  # The fork's copy is the next thing written.
    await host.call("history.append", sessionId="s", messages=[message("after")])
    assert await host.ids("s") == ["first", "held", "after"]
    if fails:
        assert "copy" not in await host.rows()
    else:
        assert await host.ids("copy") == ["first", "held"]
    await check_against_rebuild(host)


async def test_a_fork_whose_target_is_overloaded_frees_its_source(host, disk):
    await host.restart(disk=disk, mailbox_size=1)
    await host.new("busy")
    await host.new("s")
    socket, other = await host.socket(), await host.socket()
    async with mid_commit(host, disk, socket, "busy"):
        await socket.send("session.peek", sessionId="busy")
        await socket.call("list.unsubscribe")
        for source in ("s", "missing"):
            sent = await other.send("session.fork", sessionId=source, newSessionId="busy")
            assert outcome(await other.reply(sent)) == "overloaded"
    await host.call("history.append", sessionId="s", messages=[message("after")])
    assert await host.ids("s") == ["after"]


async def test_a_late_reply_stays_out_of_a_new_session_with_the_same_id(host, disk):
    async with StandIn() as model:
        model.scripts += [[delta(content="stale"), "hang"], ["hang"]]
        await host.restart(disk=disk, model=Model(model.url, "tiny", "Be brief.", "key"))
        socket = await host.socket()
        await host.new("s")
        await socket.call("session.prompt", sessionId="s", content="old")
        disk.syncing.clear()
        await socket.send("session.update", sessionId="s", title="held")
        await socket.send("session.delete", sessionId="s")
        await socket.send("session.create", sessionId="s")
        last = await socket.send("session.prompt", sessionId="s", content="new", messageId="new")
        await until(lambda: len(host.gateway.actors._actors["s"]._mailbox) == 4)  # with the model's first chunk
        disk.syncing.set()
        await socket.reply(last)
        await host.call("session.stop", sessionId="s")
        assert await host.ids("s") == ["new"]


async def test_shutdown_under_load(host, tally):
    rng, kept, rounds = random.Random(5), {f"s{n}": [] for n in range(4)}, sized(3, 10)

    async def write(socket, id):
        while True:
            sent = {}
            for _ in range(8):
                one = f"m{rng.getrandbits(60)}"
                sent[one] = await socket.send("history.append", sessionId=id, messages=[message(one)])
            results = {one: outcome(await socket.reply(call)) for one, call in sent.items()}
            kept[id] += [one for one, result in results.items() if result != "overloaded"]
            if "overloaded" in results.values():
                return

    for id in kept:
        await host.new(id)
    for _ in range(rounds):
        writers = [asyncio.create_task(write(await host.socket(), id)) for id in kept]
        await asyncio.sleep(0.01 + rng.random() / 25)
        await host.gateway.drain()
        await asyncio.gather(*writers)
        await host.restart()
        assert {id: await host.ids(id) for id in kept} == kept
    assert all(kept.values())
    tally("shutdowns under load", rounds)
    await check_against_rebuild(host)


async def test_a_clock_that_steps_back_ends_a_dead_turn_and_spares_a_live_one(host, monkeypatch):
    now = T0 + YEAR
    set_clock(monkeypatch, lambda: now)
    await streaming(host, "dead")
    await streaming(host, "alive")
    now = T0
    assert all(row["running"] for row in (await host.rows()).values())
    for _ in range(2):
        await host.call("session.append", sessionId="alive", events=[chunk("more")])
        now += 400_000
    assert {id: row["running"] for id, row in (await host.rows()).items()} == {"dead": False, "alive": True}
    await host.call("session.prompt", sessionId="dead", content="again")
    assert ends(await host.events("dead")) == [(1, "interrupted")]
    assert (await host.rows())["dead"]["updatedAt"] == T0 + YEAR


async def test_a_clock_that_steps_back_keeps_the_trash_in_order(host, monkeypatch):
    for name, now in [("older", T0 + YEAR), ("newer", T0)]:
        set_clock(monkeypatch, lambda now=now: now)
        await host.new("s", message(name))
        await host.call("session.delete", sessionId="s")
    await host.call("session.restore", sessionId="s")
    assert await host.ids("s") == ["newer"]


def any_call(rng):
    id, other = rng.choices("abc", k=2)
    said, turn = message(f"m{rng.randrange(40)}", "needle"), rng.randint(1, 3)
    plain = "session.create session.create session.open session.peek session.events session.restore session.verify "
    plain += "session.repair session.compact session.unsubscribe history.page history.context trash.empty"
    about = [(method, {}) for method in plain.split()] + [
        ("session.import", {"source": {}, "messages": [said]}),
        ("session.update", {"title": said["id"], "archived": rng.random() < 0.3}),
        ("session.fork", {"newSessionId": other}),
        ("session.delete", {"purge": rng.random() < 0.3}),
        ("session.prompt", {"content": "needle"}),
        ("session.append", {"events": [chunk("needle ", turn, f"reply{turn}")]}),
        ("session.stop", {"discard": rng.random() < 0.5}),
        ("session.stop", {}),
        ("session.subscribe", {"afterSeq": -1}),
        ("history.window", {"messageId": said["id"]}),
        ("history.versions", {"messageId": said["id"]}),
        ("history.append", {"messages": [said], "opId": said["id"]}),
        ("history.replace", {"messages": [said]}),
        ("history.upsert", {"message": said}),
        ("history.retract", {"messageIds": [said["id"]]}),
    ]
    wide = "session.list trash.list trash.empty gateway.status gateway.stats list.subscribe list.unsubscribe"
    calls = [(method, {"sessionId": id, **params}) for method, params in about]
    calls += [(method, {}) for method in wide.split()] + [("session.search", {"query": "needle"})]
    return ("gateway.reindex", {}) if rng.random() < 0.005 else rng.choice(calls)


@pytest.mark.parametrize("seed", range(sized(2, 3)))
async def test_a_free_for_all(host, disk, seed, tally):
    await host.restart(disk=disk, max_live=1)
    bursts, clients = sized(20, 60), 5

    async def client(rng):
        socket, answered = await host.socket(), 0
        for _ in range(bursts):
            sent = [(call, await socket.send(call[0], **call[1])) for call in [any_call(rng) for _ in range(4)]]
            await asyncio.sleep(rng.random() / 500)
            if rng.random() < 0.1:
                await socket.link.close()
                socket = await host.socket()
                continue
            for call, id in sent:
                reply = await asyncio.wait_for(socket.reply(id), 15)
                assert "result" in reply or outcome(reply) in ("not_found", "conflict", "turn_open", "turn_closed"), (
                    call,
                    reply,
                )
                answered += 1
        return answered

    counts = await asyncio.gather(*(client(random.Random(seed * 10 + n)) for n in range(clients)))
    tally("calls in a free-for-all", sum(counts))
    await until(lambda: all(actor.idle for actor in host.gateway.actors._actors.values()))
    await check_against_rebuild(host, ["needle"])
