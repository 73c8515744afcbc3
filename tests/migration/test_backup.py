"""`sessiongate backup`, from both back ends."""

import asyncio
import itertools
import os
import shutil
import sys

import pytest

from gateway.data_folder import FolderInUse
from gateway.migration.backup import folder_source
from gateway.migration.backup.manifest import Refused
from persistence.errors import NotFound
from tests.cli.running import run, run_json
from tests.migration.backups import backup, files, holds, served, with_file
from tests.support import Host, chunk, event, frame, message, stream, turn
from tests.users.people import SECRET, sign_in, token

LOG = "sessions/s.jsonl.zstd"


@pytest.fixture
def dest(tmp_path):
    return tmp_path / "backup"


async def say(host, session_id, id):
    await host.call("history.append", sessionId=session_id, messages=[message(id)])


def problems(outcome):
    return [(problem.path, problem.kind) for problem in outcome.problems]


@pytest.mark.contract
async def test_a_backup_holds_everything_and_then_copies_only_what_is_new(cold, dest):
    cold.seed("repaired", turn(1, message("a")), turn(2, message("b")))
    host = await cold.start(jwt_secret=SECRET)
    await host.settle()
    await host.overwrite_commit("repaired", 0, b"rot")
    await host.call("session.repair", sessionId="repaired")
    attached, _ = with_file("f", "attached")
    await (await sign_in(host, token("ann"))).new("s", attached)
    unused = await host.gateway.store.blobs.upload("", stream([b"not used yet"]))
    imported = {"sessionId": "binned", "source": {}, "messages": [message("q", "A title")], "once": "x"}
    await host.call("session.import", **imported)
    await host.call("session.delete", sessionId="binned")
    await host.new("s", message("long", os.urandom(20_000).hex()))

    done = await backup(host, dest)
    assert (done.sessions, done.trashed, done.attachments, done.problems) == (3, 1, 2, [])
    assert (dest / "blobs" / f"{unused}.unused").exists()
    if sys.platform != "win32":
        assert {path.stat().st_mode & 0o777 for path in [dest, *dest.rglob("*")]} == {0o600, 0o700}
    again = await backup(host, dest)
    assert (again.copied, again.bytes_copied, again.removed) == (0, 0, 0)
    before = len(await host.stored_commits("s"))
    await say(host, "s", "more")
    assert (await backup(host, dest)).bytes_copied == len(await host.stored_commits("s")) - before
    await host.call("session.delete", sessionId="s")
    await host.new("s", message("another"))
    assert (await backup(host, dest)).bytes_copied < 2000

    async with served(dest, jwt_secret=SECRET) as restored:
        assert (await (await sign_in(restored, token("ann"))).history("s"))[0]["message"] == attached
        assert await restored.ids("s") == ["another"]
        assert (await restored.call("gateway.stats"))["asideBytes"]
        assert (await restored.call("trash.list"))["items"][1]["session"]["title"] == "A title"
        with pytest.raises(NotFound):
            await restored.call("session.import", **imported)
        deleted_at = (await restored.call("trash.list"))["items"][0]["deletedAt"]
        await restored.call("session.delete", sessionId="s")
        await restored.call("session.restore", sessionId="s", deletedAt=deleted_at)
        assert await restored.ids("s") == ["long", "more"]


@pytest.mark.contract
async def test_purged_text_leaves_a_backup_that_was_served_and_read(host, dest):
    await host.new("purged", message("q", "xyzzyone"), with_file("f", "xyzzytwo")[0])
    await host.new("s", message("q"))
    await host.call("session.append", sessionId="s", events=[event("turn/start", 2), chunk("half", 2)])
    await backup(host, dest)
    async with served(dest, copy=False, turn_timeout=0.001) as restored:
        await restored.call("session.open", sessionId="s")
        await restored.call("session.compact", sessionId="s")
        assert await restored.search("xyzzyone") == ["q"]
        with pytest.raises(FolderInUse):
            await backup(host, dest)
    assert holds(dest / "cache", "xyzzyone") and holds(dest / "blobs", "xyzzytwo")
    await host.call("session.delete", sessionId="purged", purge=True)
    assert (await backup(host, dest)).problems == []
    assert not holds(dest, "xyzzy")
    async with served(dest) as restored:
        assert await restored.events("s") == await host.events("s")


@pytest.mark.contract
async def test_redacted_text_leaves_a_backup(host, dest):
    for id in ("s", "binned"):
        await host.new(id, message("q", "the key is xyzzy-key"), with_file("f", "xyzzy-key ")[0])
    await host.call("session.delete", sessionId="binned")
    await backup(host, dest)
    await host.call("gateway.redact", text="xyzzy-key")
    done = await backup(host, dest)
    assert (done.sessions, done.trashed, done.attachments, done.problems) == (1, 1, 1, [])
    assert not holds(dest, "xyzzy") and holds(dest, "[redacted]")


@pytest.mark.contract
async def test_a_backup_reports_an_unfinished_redaction_for_as_long_as_its_source_does(host, dest):
    await host.new("s", message("q", "the key is xyzzy-key"))
    await host.gateway.store.redactions.add("s")
    for unfinished in (["s"], []):
        await backup(host, dest)
        async with served(dest) as restored:
            assert (await restored.call("gateway.status"))["unfinishedRedactions"] == unfinished
        await host.call("gateway.redact", text="xyzzy-key")


@pytest.mark.contract
async def test_replaces_and_compaction_are_not_taken_for_decay(host, dest):
    history = [message(f"m{number}", os.urandom(500).hex()) for number in range(4)]
    await host.new("s", *history[:2])
    for count in (3, 4):
        await backup(host, dest)
        await host.call("history.replace", sessionId="s", messages=history[:count])
    await host.call("session.append", sessionId="s", events=[event("turn/start", 3)])
    for _ in range(40):
        await host.call("session.append", sessionId="s", events=[chunk("word ", 3)])
    await host.call("session.stop", sessionId="s")
    assert (await backup(host, dest)).problems == []
    loose = len(files(dest)[LOG])
    await host.call("session.compact", sessionId="s")
    assert (await backup(host, dest)).problems == []
    assert len(files(dest)[LOG]) < loose
    async with served(dest) as restored:
        assert await restored.events("s") == await host.events("s")


@pytest.mark.parametrize("stride", [1, 3])
async def test_no_session_is_missed_or_doubled_as_it_moves(host, dest, stride, monkeypatch):
    """The backup stops before it lists or opens anything in the source, while the gateway moves sessions about."""
    moved, loop, steps, acknowledged = ["m0", "m1", "m2"], asyncio.get_running_loop(), itertools.count(1), ["first"]
    for id in ("written", *moved):
        await host.new(id, message("first"))
    await host.call("session.delete", sessionId="m0")
    trashed = {"m0"}

    async def disturb():
        for id in moved:
            await host.call("session.restore" if id in trashed else "session.delete", sessionId=id)
        trashed.symmetric_difference_update(moved)
        acknowledged.append(f"w{len(acknowledged)}")
        await say(host, "written", acknowledged[-1])
        await host.call("session.compact", sessionId="written")

    def stepped(real):
        def step(path, *args):
            if str(path).startswith(str(host.data)) and (number := next(steps)) % stride == 0 and number <= 18:
                asyncio.run_coroutine_threadsafe(disturb(), loop).result()
            return real(path, *args)

        return step

    for name in ("files_in", "LogReader"):
        monkeypatch.setattr(folder_source, name, stepped(getattr(folder_source, name)))
    for _ in range(2):
        steps, expected = itertools.count(1), list(acknowledged)
        done = await asyncio.to_thread(asyncio.run, backup(host, dest))
        assert (done.sessions + done.trashed, done.problems) == (4, []) and acknowledged != expected
        async with served(dest) as restored:
            for item in (await restored.call("trash.list"))["items"]:
                await restored.call("session.restore", sessionId=item["session"]["sessionId"])
            assert [await restored.ids(id) for id in moved] == [["first"]] * 3
            assert (await restored.ids("written"))[: len(expected)] == expected


async def test_a_log_stored_again_under_its_old_inode_is_copied_whole(cold, dest, monkeypatch):
    first, second = turn(1, message("a")), turn(2, message("b", os.urandom(500).hex()))
    compacted = b"".join(cold.seed("s", first + second))
    cold.seed("s", first)
    listed = folder_source.FolderSource.list

    async def list_and_then_compact(source):
        monkeypatch.undo()
        found = await listed(source)
        cold.path("s").write_bytes(compacted)
        return found

    monkeypatch.setattr(folder_source.FolderSource, "list", list_and_then_compact)
    assert (await backup(cold, dest)).problems == []
    assert files(dest)[LOG] == compacted


async def test_half_a_commit_is_left_for_the_next_run(cold, dest):
    frames = cold.seed("s", turn(1, message("a")), turn(2, message("b")))
    for whole, part in [(frames[:2], frames[2][:20]), (frames[:2], frames[2][:30]), (frames, b"")]:
        cold.path("s").write_bytes(b"".join(whole) + part)
        assert (await backup(cold, dest)).problems == []
        assert files(dest)[LOG] == b"".join(whole)


async def test_unreadable_logs_are_copied_byte_for_byte_and_reported_each_time(cold, dest):
    cold.seed("damaged", turn(1, message("a")), turn(2, message("b")))
    await cold.overwrite_commit("damaged", 0, b"rot")
    cold.seed("newer", [event("from/the-future")])
    cold.path("headless").write_bytes(b"rot")
    cold.seed("s", turn(1, message("a")))
    kinds = {"damaged": "damaged", "headless": "damaged", "newer": "unsupported"}
    for _ in range(2):
        assert problems(await backup(cold, dest)) == [(f"sessions/{id}.jsonl.zstd", kinds[id]) for id in kinds]
        assert files(dest / "sessions") == files(cold.data / "sessions")


@pytest.mark.parametrize("decay", ["frame", "header", "cut", "cut and written to"])
async def test_a_log_that_decayed_does_not_replace_its_good_copy(cold, dest, decay):
    first, a, b = cold.seed("s", turn(1, message("a")), turn(2, message("b")))
    await backup(cold, dest)
    others = frame([{"seq": seq, "time": 1, **event("session/update", title=str(seq))} for seq in range(3, 30)])
    bad = {"frame": first + a[:-1] + b"?" + b, "header": b"?" + first[1:] + a + b, "cut": first + a}
    cold.path("s").write_bytes(decayed := bad.get(decay, first + a + others))
    os.utime(cold.path("s"), (1, 1))
    for _ in range(2):
        assert problems(await backup(cold, dest)) == [(LOG, "damaged")]
        assert (files(dest)[LOG], list(files(dest / "aside").values())) == (first + a + b, [decayed])
    (cold.data / "trash").mkdir()
    cold.path("s").rename(cold.data / (path := "trash/s.1.jsonl.zstd"))
    assert problems(await backup(cold, dest)) == [(path, "damaged")]
    assert files(dest)[path] == first + a + b


@pytest.mark.parametrize("backend", ["postgres"])
async def test_a_bad_last_row_is_damage_and_not_a_torn_tail(cold, dest):
    frames = cold.seed("s", turn(1, message("a")), turn(2, message("b")))
    host = await cold.start()
    await host.overwrite_commit("s", 1, frames[2][:20])
    assert problems(await backup(host, dest)) == [(LOG, "damaged")]
    assert files(dest)[LOG].endswith(frames[2][:20])


async def test_attachments_that_decay_or_go_missing_on_either_side(host, dest, tmp_path):
    (one, lost), (other, decayed) = with_file("a", "lost"), with_file("b", "decayed")
    await host.new("s", one, other, message("c", f"This was never here: /blobs/{'0' * 64}"))
    await backup(host, dest)
    good = files(dest / "blobs")
    for file in (dest / "blobs" / lost, dest / LOG):
        status = file.stat()
        file.write_bytes(file.read_bytes()[:-9] + b"?" * 9)
        os.utime(file, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (await backup(host, dest, read_all=True)).problems == []
    assert files(dest)[LOG] == host.path("s").read_bytes()

    (host.data / "blobs" / lost).unlink()
    (host.data / "blobs" / decayed).write_bytes(b"rot")
    assert (await backup(host, dest)).problems == []
    assert files(dest / "blobs") == good
    assert problems(await backup(host, tmp_path / "new")) == [(f"blobs/{decayed}", "damaged"), (LOG, "not_found")]


async def test_a_file_that_cannot_be_read_keeps_its_copy_and_stops_nothing(host, dest, monkeypatch):
    await host.new("s", message("a"))
    await backup(host, dest)
    await host.call("session.delete", sessionId="s")
    await host.new("other")
    real = folder_source.LogReader
    monkeypatch.setattr(folder_source, "LogReader", lambda path, size: real(host.data if "/s." in path else path, size))
    done = await backup(host, dest)
    assert (done.sessions, {problem.kind for problem in done.problems}) == (2, {"storage"})


@pytest.mark.parametrize("write", ["append", "create", "delete", "rename", "upload"])
async def test_a_backup_that_was_written_to_is_left_alone(host, dest, write):
    await host.new("s", message("a"))
    await backup(host, dest)
    async with served(dest, copy=False) as restored:
        await {
            "append": lambda: say(restored, "s", "only here"),
            "create": lambda: restored.new("new"),
            "delete": lambda: restored.call("session.delete", sessionId="s"),
            "rename": lambda: restored.call("session.update", sessionId="s", title="Only here"),
            "upload": lambda: restored.gateway.store.blobs.upload("", stream([b"only here"])),
        }[write]()
    before = files(dest)
    with pytest.raises(Refused, match="written to"):
        await backup(host, dest, force=True)
    assert files(dest) == before


async def test_a_wrong_or_emptied_source_does_not_wipe_a_backup(host, dest, tmp_path):
    await host.new("s", message("a"))
    await backup(host, dest)
    await host.stop()
    before, moved = files(dest), Host(shutil.move(host.data, tmp_path / "moved"))
    with pytest.raises(Refused, match="is a backup of"):
        await backup(moved, dest)
    await host.start()
    for _ in range(2):
        with pytest.raises(Refused, match="none of the sessions"):
            await backup(host, dest)
        await host.new("s")
    assert files(dest) == before
    assert (await backup(moved, dest, force=True)).copied == 0


@pytest.mark.contract
async def test_the_command(cold, dest, tmp_path):
    cold.seed("s", turn(1, message("a")), turn(2, message("b")))
    host = await cold.start()
    data, env = (None, {"SESSIONGATE_DATABASE": host.database}) if host.database else (host.data, {})
    await host.overwrite_commit("s", 0, b"rot")
    done = await run_json(data, "backup", str(dest), status=1, **env)
    assert (done["sessions"], done["problems"][0]["path"]) == (1, LOG)
    if not host.database:
        assert "inside it" in (await run(data, "backup", str(data / "inner"), status=2)).err


async def test_a_folder_that_is_not_a_backup_is_not_touched(cold, tmp_path):
    cold.seed("s")
    Host(tmp_path / "real").seed("theirs")
    (tmp_path / "photos").mkdir()
    (tmp_path / "photos" / "backup.json").write_text("{}")
    for folder in (tmp_path / "real", tmp_path / "photos"):
        before = files(folder)
        with pytest.raises(Refused, match="not empty"):
            await backup(cold, folder)
        assert files(folder) == before
