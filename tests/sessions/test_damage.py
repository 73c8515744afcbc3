"""Damage costs only what it hit, and what it cost is reported."""

import asyncio
import json
import os
import shutil
import sqlite3
from contextlib import closing, nullcontext
from random import Random

import pytest
import zstandard

from persistence.errors import StorageError
from persistence.files.reader import LogReader
from persistence.frames import FRAME_BYTES
from tests.formats.importing import import_paths
from tests.support import busy_worker, event, message, turn
from tests.users.people import fetch


def said(number):
    return message(f"m{number}", Random(number).randbytes(60).hex(), ("user", "assistant")[number % 2])


def turns(first, last):
    return [one for n in range(first, last) for one in turn(n + 1, said(2 * n), said(2 * n + 1))]


def spoiled(data, old, new):
    """The frame with some of its text changed, and the checksum that it had."""
    text = zstandard.decompress(data)
    assert old in text
    return zstandard.ZstdCompressor(write_checksum=True).compress(text.replace(old, new, 1))[:-4] + data[-4:]


async def messages(host, session="s"):
    return [item["message"] for item in await host.history(session)]


async def gaps(host, limit):
    items = await host.history("s", limit=limit)
    found = {item["message"]["id"]: item["gapBefore"] for item in items if "gapBefore" in item}
    return found, (await host.page("s", limit=limit)).get("gapAtEnd")


def frame_sizes(path):
    with LogReader(path) as log:
        return [batch.text_size for batch in log.batches()][1:]


async def test_new_frames_are_small(host, tmp_path):
    many = [said(number) for number in range(1500)]
    (tmp_path / "chat.json").write_text(json.dumps([{"role": m["role"], "content": m["content"]} for m in many]))
    (imported,) = [outcome async for outcome in import_paths(host.remote, [tmp_path / "chat.json"])]
    await host.new("s")
    socket = await host.socket()
    sent = [
        await socket.send("history.append", sessionId="s", messages=many[at : at + 50]) for at in range(0, 1500, 50)
    ]
    await socket.reply(sent[-1])
    await host.call("session.fork", sessionId="s", newSessionId="fork")
    await host.call("session.fork", sessionId="s", newSessionId="compacted")
    await host.call("session.compact", sessionId="compacted")
    for name in (imported.session_id, "s", "fork", "compacted"):
        assert FRAME_BYTES / 2 < max(frame_sizes(host.path(name))) <= FRAME_BYTES, name


@pytest.mark.contract
@pytest.mark.parametrize("damage", ["junk", "wrong text", "wrong seq at the end"])
async def test_repair_takes_a_bad_frames_messages_from_the_index(cold, damage):
    edits = [event("message/upsert", message=message("m0", "edited")), event("message/retract", messageIds=["m1"])]
    frames = cold.seed("s", turns(0, 2), [*turns(2, 5), *edits, event("session/update", title="T")], turns(5, 6))
    await cold.start()
    expected = await messages(cold)
    if damage == "wrong seq at the end":
        await cold.overwrite_commit("s", 2, spoiled(frames[3], b'"seq": 25', b'"seq": 27'))
    else:
        wrong = spoiled(frames[2], said(5)["content"][0]["text"].encode(), b"wrong")
        await cold.overwrite_commit("s", 1, b"junk" if damage == "junk" else wrong)
    await cold.restart()
    await cold.settle()
    report = await cold.call("session.repair", sessionId="s")
    (loss,) = report["lost"]
    assert (report["lostMessages"], loss["unchecked"]) == (0, [])
    assert loss["recovered"] == (2 if damage == "wrong seq at the end" else 7)
    assert (report["session"]["title"], report["session"]["running"]) == ("T", False)
    assert await messages(cold) == expected
    assert await gaps(cold, 50) == ({}, None)
    assert (await cold.call("session.prompt", sessionId="s", content="on"))["turn"] == 7
    assert (await cold.call("session.verify", sessionId="s"))["problem"] is None


async def test_with_no_cache_repair_keeps_what_decodes_and_says_that_it_is_unchecked(cold):
    frames = cold.seed("s", turns(0, 2), turns(2, 5), turns(5, 6))
    await cold.overwrite_commit("s", 1, spoiled(frames[2], b'"id": "m6", ', b'"id": "m6"! '))
    await cold.start()
    report = await cold.call("session.repair", sessionId="s")
    assert (report["lostMessages"], report["lost"][0]["unchecked"]) == (1, ["m4", "m5", "m7", "m8", "m9"])
    expected = {"m4": {"messages": 0, "unchecked": 2}, "m7": {"messages": 1, "unchecked": 3}}
    for host in (cold, await cold.rebuild()):
        assert await messages(host) == [said(n) for n in range(12) if n != 6]
        assert await gaps(host, 1) == await gaps(host, 4) == (expected, None)
    assert (await cold.call("history.context", sessionId="s"))["messages"] == await messages(cold)


async def test_one_bad_message_does_not_cost_the_others_in_its_event(cold):
    imported = event("legacy/import", 1, source={}, messages=[said(n) for n in range(27)])
    frames = cold.seed("s", [event("turn/start", 1), imported, event("turn/end", 1, status="completed")])
    await cold.overwrite_commit("s", 0, spoiled(frames[1], b'"id": "m9", ', b'"id": "m9"\xff '))
    await cold.start()
    assert (await cold.call("session.repair", sessionId="s"))["lostMessages"] == 1
    assert await messages(cold) == [said(n) for n in range(27) if n != 9]


async def test_gaps_are_marked_in_pages_and_exports_and_add_no_message(cold):
    calls = {
        "id": "asks",
        "role": "assistant",
        "content": [{"type": "tool-call", "id": "c", "name": "n", "arguments": ""}],
    }
    cold.seed("s", turn(1, message("a"), calls)[:-1], [*turn(1)[1:], *turns(1, 3)], turns(3, 4), turns(4, 5))
    await cold.overwrite_commit("s", 1, b"junk")
    await cold.overwrite_commit("s", 3, b"junk")
    await cold.start()
    report = await cold.call("session.repair", sessionId="s")
    assert ([loss["messages"] for loss in report["lost"]], report["lostMessages"]) == ([4, None], None)
    assert await cold.ids("s") == ["a", "asks", "m6", "m7"]
    middle, end = {"messages": 4, "unchecked": 0}, {"messages": None, "unchecked": 0}
    assert await gaps(cold, 1) == await gaps(cold, 50) == ({"m6": middle}, end)
    for format in ("markdown", "html"):
        _, text = await fetch(cold, f"/export?sessionId=s&format={format}")
        order = ["About 4 messages were lost here", said(6)["content"][0]["text"], "An unknown number of messages"]
        assert sorted(order, key=text.index) == order
    exports = {format: (await fetch(cold, f"/export?sessionId=s&format={format}"))[1] for format in ("json", "events")}
    assert json.loads(exports["json"])["gapAtEnd"] == end
    await cold.call("history.append", sessionId="s", messages=[message("on")])
    assert await gaps(cold, 50) == ({"m6": middle, "on": end}, None)
    for text in exports.values():
        await cold.call("session.delete", sessionId="s", purge=True)
        async with cold.remote.http.post(f"{cold.url}/import?again=true", data=text) as response:
            assert response.status == 200
        assert (await gaps(cold, 50))[0] == {"m6": middle}


@pytest.mark.parametrize("cache", [True, False])
async def test_any_flipped_byte_costs_at_most_its_frame_and_the_report_is_true(cold, cache):
    names = [f"s{number}" for number in range(30)]
    frames = {name: cold.seed(name, turns(0, 2), turns(2, 12), turns(12, 14), logId=name) for name in names}
    await cold.start()
    await cold.settle()
    await cold.stop()
    for number, name in enumerate(names):
        bad = bytearray(frames[name][2])
        bad[number if number < 12 else Random(number).randrange(len(bad))] ^= 1 << number % 8
        await cold.overwrite_commit(name, 1, bytes(bad))
    if not cache:
        shutil.rmtree(cold.data / "cache")
    await cold.start()
    whole = [said(number) for number in range(28)]
    for name, report in zip(
        names, await asyncio.gather(*(cold.call("session.repair", sessionId=n) for n in names)), strict=True
    ):
        kept, unchecked = await messages(cold, name), [id for loss in report["lost"] for id in loss["unchecked"]]
        assert kept[:4] + kept[-4:] == whole[:4] + whole[-4:]
        assert all(one in whole or one["id"] in unchecked for one in kept)
        assert report["lostMessages"] == len(whole) - len(kept)
        assert kept == whole or not cache


@pytest.mark.parametrize("cut", ["half", "between frames", "all events", "into the header"])
@pytest.mark.parametrize("running", [False, True])
async def test_a_log_that_was_cut_short_is_noticed_and_made_whole(host, cut, running):
    await host.new("s", *map(said, range(8)), cwd="/w", title="T")
    first = host.path("s").stat().st_size
    await host.call("history.append", sessionId="s", messages=[said(8)])
    expected = await messages(host)
    await (host.restart() if running else host.stop())
    data = host.path("s").read_bytes()
    header = data.index(data[:4], 4)
    size = {"half": len(data) // 2, "between frames": first, "all events": header, "into the header": 9}[cut]
    host.path("s").write_bytes(data[:size])
    for _ in range(2):
        if not running:
            await host.restart()
        assert list(await host.rows(hideBlank=True)) == ["s"]
        assert (await host.call("session.peek", sessionId="s"))["session"]["blank"] is False
        assert (await host.call("session.verify", sessionId="s"))["problem"]["kind"] == "damaged"
        running = False
    report = await host.call("session.repair", sessionId="s")
    assert (report["lostMessages"], report["session"]["cwd"], report["session"]["title"]) == (0, "/w", "T")
    assert await messages(host) == expected
    assert (await host.call("session.verify", sessionId="s"))["problem"] is None


@pytest.mark.parametrize("count", [1, 20])
async def test_writing_to_a_log_that_was_cut_short_does_not_hide_the_cut(host, count):
    await host.new("s", said(0), said(1))
    size = host.path("s").stat().st_size
    await host.call("history.append", sessionId="s", messages=[said(2), said(3), said(4)])
    await host.stop()
    host.path("s").write_bytes(host.path("s").read_bytes()[:size])
    await host.start()
    await host.call("session.open", sessionId="s")
    await host.call("history.append", sessionId="s", messages=[said(n) for n in range(6, 6 + count)])
    await host.settle()
    assert await gaps(host, 3) == ({"m6": {"messages": 3, "unchecked": 0, "repairable": True}}, None)
    assert "cut short" in (await host.call("session.verify", sessionId="s"))["problem"]["cause"]
    await host.call("session.repair", sessionId="s")
    assert await messages(host) == [said(n) for n in range(6 + count) if n != 5]


async def test_rows_that_were_set_aside_go_when_the_log_is_put_back_or_purged(host):
    for name in ("restored", "purged"):
        await host.new(name, message("m", f"walrus{name}"))
    await host.stop()
    logs = {name: host.path(name).read_bytes() for name in ("restored", "purged")}
    for name, data in logs.items():
        host.path(name).write_bytes(data[:-20])
    await host.start()
    assert await host.search("walrusrestored") == []
    host.path("restored").write_bytes(logs["restored"])
    assert (await host.call("session.verify", sessionId="restored"))["problem"] is None
    await host.call("session.delete", sessionId="purged", purge=True)
    async with host.gateway.index.cache.read() as reader:
        assert await reader.fetch("SELECT name, state FROM sessions") == [("restored", "current")]
        assert await reader.fetch("SELECT count(*) FROM messages") == [(1,)]


@pytest.mark.contract
@pytest.mark.parametrize(
    "lost",
    [
        event("history/replace", messages=[message("c")]),
        event("context/replace", messages=[message("second summary")]),
        event("session/update", meta={}, cwd="/moved"),
        event("message/retract", messageIds=["a", "b"]),
    ],
    ids=lambda lost: lost["type"],
)
async def test_repair_puts_back_what_else_the_lost_events_did(host, lost):
    async def state():
        session = (await host.call("session.peek", sessionId="s"))["session"]
        context = await host.call("history.context", sessionId="s")
        return session["meta"], session["cwd"], context["messages"], await messages(host)

    retried = {"sessionId": "s", "messages": [{"role": "assistant", "content": "once"}], "opId": "op"}
    await host.new("s", message("a"), message("b"), meta={"old": 1})
    await host.call("session.append", sessionId="s", events=[event("context/replace", messages=[message("summary")])])
    sound = len(await host.events("s")), len(await host.stored_commits("s"))
    await host.call("session.append", sessionId="s", events=[lost])
    first = await host.call("history.append", **retried)
    expected, size = await state(), len(await host.stored_commits("s"))
    await host.stop()
    if host.database:
        await host.sql("UPDATE frames SET frame = 'junk' WHERE last_seq >= $1", sound[0])
    else:
        host.path("s").write_bytes(host.path("s").read_bytes()[: sound[1] - size])
    await host.start()
    assert (await host.call("session.repair", sessionId="s"))["lostMessages"] == 0
    assert await host.call("history.append", **retried) == first
    assert await state() == expected


async def test_repair_waits_for_a_locked_cache_that_holds_the_only_copy(host):
    await host.new("s", message("a"))
    await host.stop()
    host.path("s").write_bytes(host.path("s").read_bytes()[:-9] + b"123456789")
    with closing(sqlite3.connect(host.data / "cache" / "index.sqlite", isolation_level=None)) as db:
        db.executescript("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE")
        await host.start()
        assert (await host.call("session.verify", sessionId="s"))["problem"]
        with pytest.raises(StorageError, match="nothing was changed"):
            await host.call("session.repair", sessionId="s")
    assert (await host.call("session.repair", sessionId="s"))["lost"][0]["recovered"] == 1


@pytest.mark.parametrize("indexed", [True, False])
async def test_a_log_that_is_cut_under_its_writer_is_noticed(host, monkeypatch, indexed):
    await host.new("s", said(0), said(1))
    size = host.path("s").stat().st_size
    await host.call("history.append", sessionId="s", messages=[said(2)])
    await host.settle()
    with nullcontext() if indexed else busy_worker(host, monkeypatch):
        await host.call("session.update", sessionId="s", pinned=True)
        await (host.settle() if indexed else asyncio.sleep(0))
        os.truncate(host.path("s"), size + 9)
    async with asyncio.timeout(30):
        await host.settle()
        assert (await host.page("s"))["status"] == ("ready" if indexed else "damaged")
        assert "cut short" in (await host.call("session.verify", sessionId="s"))["problem"]["cause"]
        await host.call("session.repair", sessionId="s")
    assert await host.ids("s") == ["m0", "m1", "m2"]


@pytest.mark.parametrize("purge", [False, True])
async def test_what_a_cut_log_lost_outlasts_the_trash_but_not_a_purge(host, monkeypatch, purge):
    await host.new("s", said(0))
    size = host.path("s").stat().st_size
    await host.call("history.append", sessionId="s", messages=[said(1)])
    await host.stop()
    os.truncate(host.path("s"), size)
    await host.start(catch_up=False)
    await host.call("session.delete", sessionId="s")
    await host.restart()
    if purge:
        await host.new("s")
        await host.call("trash.empty")
        async with host.gateway.index.cache.read() as reader:
            assert await reader.fetch("SELECT count(*) FROM messages") == [(0,)]
        return
    monkeypatch.setattr("projections.history.PREPARING_AFTER_SECONDS", 0.05)
    with busy_worker(host, monkeypatch):
        await host.call("session.restore", sessionId="s")
        assert (await host.call("history.page", sessionId="s"))["status"] == "preparing"
    assert await gaps(host, 50) == ({}, {"messages": 1, "unchecked": 0, "repairable": True})
    assert "The log was cut short here" in (await fetch(host))[1]
    await host.call("session.repair", sessionId="s")
    assert (await host.ids("s"), await gaps(host, 50)) == (["m0", "m1"], ({}, None))


async def test_an_empty_file_has_lost_an_unknown_number_of_messages(cold):
    cold.seed("s")
    cold.path("s").write_bytes(b"")
    assert (await (await cold.start()).call("session.repair", sessionId="s"))["lostMessages"] is None


async def test_a_damaged_approval_does_not_count_as_a_lost_message(cold):
    request = event("approval/request", 1, id="a", title="Deploy?", options=[{"id": "go", "name": "Go"}])
    asking = [event("turn/start", 1), event("user/message", 1, message=said(0)), request]
    frames = cold.seed("s", asking, [event("turn/end", 1, status="completed")])
    await cold.overwrite_commit("s", 0, spoiled(frames[1], b"Deploy", b"De\xffloy"))
    await cold.start()
    assert (await cold.call("session.repair", sessionId="s"))["lostMessages"] == 0
    assert await messages(cold) == [said(0)]
