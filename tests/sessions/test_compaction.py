"""Compaction shrinks a log and changes nothing else, whoever is reading or writing it."""

import asyncio
import os
from contextlib import aclosing
from random import Random

import pytest

from gateway.sessions import compact
from persistence.errors import Conflict, Damaged
from persistence.schema.events import Chunk, Event, TurnHeartbeat
from persistence.schema.lines import decode_lines, encode_joined
from tests.support import busy_worker, chunk, event, message, stored_text, turn, until


async def stream_reply(host, number=1, chunks=60):
    await host.call("session.prompt", sessionId="s", content="go", messageId=f"ask{number}", opId=f"ask{number}")
    for n in range(chunks):
        await host.call("session.append", sessionId="s", events=[chunk(f"word{n} ", number, f"reply{number}")])
    await host.call("session.append", sessionId="s", events=[event("turn/end", number, status="completed")])


async def until_smaller(host, size):
    async with asyncio.timeout(30):
        while len(await host.stored_commits("s")) >= size:
            await asyncio.sleep(0.02)


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(compact, "IDLE_SECONDS", 0.1)


@pytest.mark.contract
async def test_it_keeps_events_cursors_and_op_ids(host):
    await host.new("s", message("a"))
    await stream_reply(host, 2)
    asked = await host.call("session.prompt", sessionId="s", content="more", opId="more")
    assert (await host.call("session.compact", sessionId="s"))["skipped"] == "a turn is open"
    await host.call("session.stop", sessionId="s")
    events, cursor = await host.events("s"), (await host.page("s", limit=3))["olderCursor"]

    done = await host.call("session.compact", sessionId="s")
    assert (await host.call("gateway.stats"))["logBytes"] == done["bytesAfter"] < done["bytesBefore"] / 5
    assert (await stored_text(host)).count(b"assistant/chunk") == 1
    assert (await host.call("session.compact", sessionId="s"))["skipped"] == "it is compact already"
    for again in (host.restart, host.rebuild, host.settle):
        assert await host.events("s") == events
        assert (await host.call("session.events", sessionId="s", afterSeq=20, limit=3))["events"] == events[21:24]
        assert [item["message"]["id"] for item in (await host.page("s", cursor=cursor))["items"]] == ["a"]
        assert await host.call("session.prompt", sessionId="s", content="more", opId="more") == asked
        await again()


@pytest.mark.contract
async def test_an_idle_log_compacts_itself_and_its_followers_notice_nothing(impatient, host):
    await host.new("s", title="kept")
    follower, lister = await host.socket(), await host.socket()
    await follower.call("session.subscribe", sessionId="s", afterSeq=-1)
    await lister.call("list.subscribe")
    for number in (1, 2):
        await stream_reply(host, number)
        await until_smaller(host, 2000)
    await host.call("history.append", sessionId="s", messages=[message("large", "x" * 300_000)])
    events, followed = await host.events("s"), []
    while len(followed) < len(events):
        followed += (await follower.note())["params"]["events"]
    assert followed == events
    await lister.call("list.unsubscribe")
    assert {(note["method"], note["params"]["session"]["title"]) for note in lister.notes} == {("list.changed", "kept")}


@pytest.mark.contract
async def test_a_log_that_was_left_loose_is_compacted_after_the_next_start(host, monkeypatch):
    await host.new("s")
    await stream_reply(host)
    await host.settle()
    await host.stop()
    monkeypatch.setattr(compact, "IDLE_SECONDS", 0.1)
    await until_smaller(await host.start(), 1000)


@pytest.mark.contract
async def test_a_read_that_is_under_way_goes_on(host):
    await host.new("s")
    for number in range(40):
        await host.call("history.append", sessionId="s", messages=[message(f"m{number}", "word " * 2000)])
    log, seqs = await host.gateway.store.find("s"), []
    async with aclosing(log.read()) as batches:
        async for batch in batches:
            seqs += [one.seq for one in batch.events]
            if len(seqs) == 6:
                assert (await host.call("session.compact", sessionId="s"))["skipped"] is None
    assert seqs == list(range(120))


@pytest.mark.contract
async def test_a_write_neither_waits_for_it_nor_is_lost_to_it(impatient, host, monkeypatch):
    store, copied, go_on = host.gateway.store, asyncio.Event(), asyncio.Event()
    compacting = store.compacting

    class Held:
        def __init__(self, *args):
            self.inner = compacting(*args)

        async def __aenter__(self):
            switch = await self.inner.__aenter__()
            copied.set()
            await go_on.wait()
            return switch

        async def __aexit__(self, *error):
            await self.inner.__aexit__(*error)

    monkeypatch.setattr(store, "compacting", Held)
    await host.new("s")
    await stream_reply(host)
    await copied.wait()
    await host.call("history.append", sessionId="s", messages=[message("meanwhile")])
    go_on.set()
    await until_smaller(host, 1000)
    assert await (await host.rebuild()).ids("s") == ["ask1", "reply1", "meanwhile"]


async def test_the_cache_keeps_its_rows_and_serves_them_meanwhile(host, monkeypatch):
    await host.new("s")
    await stream_reply(host)
    await host.settle()

    async def row_ids():
        async with host.gateway.index.cache.read() as reader:
            return await reader.fetch("SELECT sid, state FROM sessions UNION ALL SELECT id, sid FROM messages")

    await host.new("later", message("m"))  # Rows that were made again would get higher ids than these.
    await host.settle()
    before = await row_ids()
    with busy_worker(host, monkeypatch):
        await host.call("session.compact", sessionId="s")
        assert await host.ids("s") == ["ask1", "reply1"]
        assert (await host.call("session.events", sessionId="s", afterSeq=60))["events"][0]["seq"] == 61
    await host.settle()
    assert await row_ids() == before


@pytest.mark.contract
async def test_a_damaged_log_is_left_as_it_is(cold):
    cold.seed("s", *(turn(n, message(f"m{n}")) for n in range(1, 60)))
    host = await cold.start()
    await host.call("session.peek", sessionId="s")
    await host.overwrite_commit("s", 30, b"\x28\xb5\x2f\xfd junk")
    before = await host.stored_commits("s")
    with pytest.raises(Damaged):
        await host.call("session.compact", sessionId="s")
    assert await host.stored_commits("s") == before


@pytest.mark.contract
async def test_a_log_of_version_1_stays_in_that_format_until_it_is_upgraded(cold):
    history = [message(f"m{n}", Random(n).randbytes(1000).hex()) for n in range(40)]
    history[0]["content"].append({"type": "image", "url": "data:image/png;base64," + "AAAA" * 5000})
    replaces = [[event("history/replace", messages=history[:n])] for n in range(10, 41)]
    cold.seed("s", turn(1)[:1], *([chunk("a")] for _ in range(40)), turn(1)[1:], *replaces)
    host = await cold.start()
    events, items, cursor = (
        await host.events("s"),
        await host.history("s"),
        (await host.page("s", limit=1))["olderCursor"],
    )
    await host.call("session.compact", sessionId="s")
    assert b'"v2:' not in await stored_text(host)

    done = await host.call("session.compact", sessionId="s", upgrade=True)
    assert done["bytesAfter"] < done["bytesBefore"] / 10 and b"AAAAAAAA" not in await stored_text(host)
    assert (await host.events("s"), await host.history("s")) == (events, items)
    with pytest.raises(Conflict):
        await host.page("s", cursor=cursor)


async def test_an_upgrade_keeps_what_the_cache_remembers_of_a_log_that_was_cut_short(cold):
    frames = cold.seed("s", *(turn(n, message(f"m{n}")) for n in range(1, 5)), logId="log")
    await (await cold.start()).settle()
    await cold.stop()
    cold.path("s").write_bytes(b"".join(frames[:3]))
    with pytest.raises(Damaged, match="cut short"):
        await (await cold.start()).call("session.compact", sessionId="s", upgrade=True)
    await cold.call("session.repair", sessionId="s")
    assert await cold.ids("s") == ["m1", "m2", "m3", "m4"]


async def test_a_position_from_before_it_still_works_once_the_files_status_has_changed(host):
    await host.new("s")
    await stream_reply(host)
    log = await host.gateway.store.find("s")
    *_, before = [batch.end async for batch in log.read()]
    await host.call("session.compact", sessionId="s")
    host.gateway.actors._actors["s"].retire()
    await until(lambda: not host.gateway.actors)
    os.utime(host.path("s"), (1, 1))
    await host.call("history.append", sessionId="s", messages=[message("next")])
    assert len([one async for batch in log.read(before.seq, before) for one in batch.events]) == 3


@pytest.mark.contract
async def test_a_fork_a_redaction_and_a_reindex_keep_chunks_joined(host):
    await host.new("s")
    await stream_reply(host)
    await host.call("session.fork", sessionId="s", newSessionId="fork")
    await host.call("session.redact", sessionId="s", text="word7 word8")
    await host.call("gateway.reindex")
    for name in ("s", "fork"):
        assert (await stored_text(host, name)).count(b"assistant/chunk") == 1
        assert len(await host.events(name)) == 64


async def test_a_repair_does_not_take_joined_chunks_for_lost_messages(host):
    await host.new("s")
    await stream_reply(host)
    size = (await host.call("session.compact", sessionId="s"))["bytesAfter"]
    await host.call("history.append", sessionId="s", messages=[message("next")])
    data = bytearray(host.path("s").read_bytes())
    data[size - 2] ^= 1
    host.path("s").write_bytes(data)
    assert (await (await host.rebuild()).call("session.repair", sessionId="s"))["lostMessages"] == 0
    assert await host.ids("s") == ["ask1", "reply1", "next"]


@pytest.mark.parametrize("seed", range(5))
def test_joined_chunks_read_back_as_they_were(seed):
    rng, events = Random(seed), []
    for seq in range(300):
        data = Chunk(
            rng.choice("aaaab"), rng.choice(["text"] * 9 + ["reasoning"]), rng.choice(["", "é", '"\n', "👩‍👧 x"])
        )
        data = data if rng.random() < 0.95 else TurnHeartbeat()
        time = rng.choices([1000 + seq, 5, 2**63 - 1, 1 - 2**63], [50, 2, 1, 1])[0]
        events.append(Event(type=data.TYPE, seq=seq, time=time, turn=1 + seq // 100, data=data))
        if rng.random() < 0.05:
            events[-1].op = {"id": "op"}
    assert decode_lines(text := encode_joined(events)) == events
    assert text.count(b"\n") < 250
