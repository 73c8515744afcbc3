import errno
import os
import sqlite3
from contextlib import closing

import pytest

from persistence.errors import Conflict, NotFound, StorageError, TurnOpen
from persistence.files.disk import Disk
from tests.persistence.disks import WatchedDisk
from tests.support import chunk, message, turn


def files_holding(host, text):
    return [path.name for path in host.data.rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.contract
async def test_a_fork_takes_whole_turns_and_no_pin_or_op(host):
    await host.new("s", message("a"), message("b", role="assistant"), cwd="/w", title="Plans")
    await host.call("session.update", sessionId="s", pinned=True, archived=True)
    await host.call("history.append", sessionId="s", messages=[message("c")], opId="once")
    running = await host.call("session.prompt", sessionId="s", content="go")

    fork = (await host.call("session.fork", sessionId="s"))["session"]
    assert [fork[key] for key in ("title", "cwd", "parentSessionId")] == ["Plans", "/w", "s"]
    assert not (fork["pinned"] or fork["archived"] or fork["running"] or fork["blank"])
    await host.call("history.append", sessionId=fork["sessionId"], messages=[message("d")], opId="once")
    assert await host.ids(fork["sessionId"]) == ["a", "b", "c", "d"]

    await host.call("session.fork", sessionId="s", atSeq=(await host.history("s"))[0]["seq"], newSessionId="early")
    assert await host.ids("early") == ["a", "b"]
    for params, error in [
        ({"atSeq": running["seq"]}, TurnOpen),
        ({"atSeq": 999}, Conflict),
        ({"newSessionId": "early"}, Conflict),
        ({"newSessionId": "s"}, Conflict),
        ({"sessionId": "nobody"}, NotFound),
    ]:
        with pytest.raises(error):
            await host.call("session.fork", **{"sessionId": "s"} | params)
    assert len(await host.rows()) == 2


@pytest.mark.contract
async def test_calls_pipelined_behind_a_fork_find_it(host):
    await host.new("s", message("a"))
    socket = await host.socket()
    await socket.send("session.fork", sessionId="s", newSessionId="f")
    await socket.send("session.fork", sessionId="f", newSessionId="s")
    await socket.call("history.append", sessionId="f", messages=[message("b")])
    assert await host.ids("f") == ["a", "b"]


@pytest.mark.contract
async def test_the_trash_keeps_each_deletion_of_an_id(host):
    for text in ("first", "second"):
        await host.call("session.delete", sessionId=await host.new("S/1", message(text)))
    await host.restart()
    assert (await host.rows(), await host.search("first")) == ({}, [])
    page = await host.call("trash.list", limit=1)
    (older,) = (await host.call("trash.list", cursor=page["nextCursor"]))["items"]
    assert [item["session"]["title"] for item in (*page["items"], older)] == ["second", "first"]

    await host.call("session.restore", sessionId="S/1", deletedAt=older["deletedAt"])
    assert await host.search("first") == ["first"]
    with pytest.raises(Conflict):
        await host.call("session.restore", sessionId="S/1")
    assert await host.call("trash.empty", sessionId="another") == {"purged": 0}
    assert await host.call("trash.empty", sessionId="S/1") == {"purged": 1}
    assert files_holding(host, "second") == []
    assert await host.ids("S/1") == ["first"]


@pytest.mark.contract
async def test_deleting_stops_the_turn_and_tells_subscribers(host):
    await host.call("session.prompt", sessionId=await host.new("s"), content="go", messageId="ask")
    seq = (await host.call("session.append", sessionId="s", events=[chunk("half")]))["seq"]
    socket = await host.socket()
    await socket.call("session.subscribe", sessionId="s", afterSeq=seq)
    await socket.call("list.subscribe")
    await host.call("session.delete", sessionId="s")
    waiting = {"session.closed", "list.removed"}
    while waiting:
        waiting.discard((await socket.note())["method"])
    assert (await host.call("session.restore", sessionId="s"))["session"]["running"] is False
    assert await host.ids("s") == ["ask", "reply"]


@pytest.mark.parametrize("first", ["nothing", "trash", "lock"])
async def test_a_purge_leaves_the_text_in_no_file(cold, first):
    secret = "zq" + "xylophonic"
    frames = cold.seed("s", turn(1, message(secret, f"{secret} plans")))
    cold.path("s").write_bytes(b"".join(frames) + frames[1][:-2])
    cold.path("s copy").write_bytes(b"".join(frames))
    host = await cold.start()
    await host.new("other", *(message(f"m{n}", f"walrus {n}") for n in range(300)))
    await host.call("history.upsert", sessionId="s", message=message(secret, f"{secret} edited"))
    await host.call("session.update", sessionId="s", title=secret, cwd=secret)
    assert await host.search(secret) == [secret] and files_holding(host, "xylophonic")

    if first == "trash":
        await host.call("session.delete", sessionId="s")
    with closing(sqlite3.connect(host.data / "cache" / "index.sqlite")) as rival:
        if first == "lock":
            rival.execute("BEGIN IMMEDIATE")
        await host.call("session.delete", sessionId="s", purge=True)
        assert files_holding(host, "xylophonic") == []
    kept = [path.name for folder in ("sessions", "trash", "aside") for path in (host.data / folder).glob("*")]
    assert kept == ["other.jsonl.zstd"]
    assert await host.search("walrus 7") == ["m7"]
    with pytest.raises(NotFound):
        await host.call("session.delete", sessionId="s", purge=True)


async def with_a_secret(host):
    await host.new("s", message("a", "xylophonic plans"))
    assert await host.search("xylophonic") == ["a"]
    return host


def fail_new_files(monkeypatch, code):
    def create(self, path):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(Disk, "create", create)


async def test_a_purge_that_cannot_leave_its_mark_removes_nothing_and_can_be_repeated(host, monkeypatch):
    await with_a_secret(host)
    with monkeypatch.context() as patch, pytest.raises(StorageError, match="could not begin"):
        fail_new_files(patch, errno.EMFILE)
        await host.call("session.delete", sessionId="s", purge=True)
    assert await host.ids("s") == ["a"]
    await host.call("session.delete", sessionId="s", purge=True)
    assert files_holding(host, "xylophonic") == []
    assert not (host.data / "purging").exists()


async def test_a_start_clears_the_cache_after_a_purge_that_was_cut_short(host):
    await with_a_secret(host)
    await host.stop()
    host.path("s").unlink()
    (host.data / "purging").touch()
    assert files_holding(host, "xylophonic")
    await host.start()
    assert not (host.data / "purging").exists()
    await host.stop()
    assert files_holding(host, "xylophonic") == []


async def test_a_full_disk_does_not_prevent_a_purge(host, monkeypatch):
    await with_a_secret(host)
    fail_new_files(monkeypatch, errno.ENOSPC)
    await host.call("session.delete", sessionId="s", purge=True)
    assert files_holding(host, "xylophonic") == []


async def test_a_purge_that_fails_after_removing_the_log_still_clears_the_cache(cold):
    host = await with_a_secret(await cold.start(disk=(disk := WatchedDisk())))
    disk.failures["sync_folder"] = 1
    with pytest.raises(StorageError):
        await host.call("session.delete", sessionId="s", purge=True)
    assert await host.rows() == {}
    assert files_holding(host, "xylophonic") == []
    await host.call("session.delete", sessionId=await host.new("other"), purge=True)
    assert not (host.data / "purging").exists()


@pytest.mark.contract
async def test_an_import_made_once_does_not_come_back_after_a_purge(host):
    params = {"sessionId": "s", "source": {}, "messages": [message("a")], "once": "key"}
    await host.call("session.import", **params)
    await host.call("session.delete", sessionId="s", purge=True)
    with pytest.raises(NotFound, match="deleted"):
        await host.call("session.import", **params)
    await host.call("session.import", **params | {"once": "another source"})
    assert await host.ids("s") == ["a"]
