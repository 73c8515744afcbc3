"""The watcher, in this process and on real file-system events. `tests/cli/test_watch.py` has its two commands."""

import asyncio
import os
import shutil
import sys
import time
from contextlib import AsyncExitStack, closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from gateway.importer.ledger import Ledger
from gateway.importer.run import Importer
from gateway.importer.sources import Source, find_sources
from gateway.importer.watch import agenda, events, files, watcher
from gateway.importer.watch.agenda import Agenda
from gateway.importer.watch.files import Files
from gateway.importer.watch.watcher import Watcher
from tests.formats.dsh_log import Log, call
from tests.formats.opencode_store import Store
from tests.support import event, until


@pytest.fixture
async def watch(host, monkeypatch):
    """Starts a watcher that has only events to go by: it polls no recent file, and scans only when they begin."""
    monkeypatch.setattr(files, "_RECENT", 0)
    monkeypatch.setattr(agenda, "_REST_SECONDS", 0.01)
    for name in ("_STEP_MS", "_TICK_MS"):
        monkeypatch.setattr(events, name, 10)
    for name in ("_LOOK_SECONDS", "_POLL_SECONDS"):
        monkeypatch.setattr(events, name, 0.01)
    monkeypatch.setattr(watcher, "_FIRST_RETRY_SECONDS", 0.02)

    async def connect():
        return host.remote

    async def start(find_roots):
        ledger, outcomes = stack.enter_context(closing(Ledger.of_folder(host.data))), []
        started = await stack.enter_async_context(Watcher(find_roots, ledger, 3600))

        async def run():
            while True:
                await started.wait()
                await started.import_changes(Importer(connect, ledger), outcomes.append)

        task = asyncio.create_task(run())
        stack.push_async_callback(asyncio.wait, [task])
        stack.callback(task.cancel)

        async def imported(**counts):
            """Waits until so many messages have been stored in each of these sessions, and nothing is left to do."""
            await until(lambda: task.done() or (counts.items() <= totals().items() and not started.status().waiting))
            assert not task.done(), task.result()

        def totals():
            return {a.session_id: sum(b.messages for b in outcomes if b.session_id == a.session_id) for a in outcomes}

        return SimpleNamespace(outcomes=outcomes, imported=imported, status=started.status, agenda=started._agenda)

    async with AsyncExitStack() as stack:
        yield start


def grow(path, log):
    """Appends the rows that the file does not have yet."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("ab") as file:
        file.write(b"".join(log.lines())[file.tell() :])


async def test_folders_that_come_move_in_or_are_made_again_are_followed(host, watch, tmp_path):
    watching = await watch(lambda: list(tmp_path.glob("tools/*/chats")))
    await until(lambda: watching.status().state == "watching")
    root = tmp_path / "tools" / "new" / "chats"
    grow(root / "a.jsonl", log := Log("a").turn(1))
    await watching.imported(a=2)
    grow(root / "a.jsonl", log.turn(2))
    grow(root / "node_modules" / "2026" / "01" / "b.jsonl", Log("b").turn(1))
    Log("c").turn(1).write(tmp_path / "outside" / "c.jsonl").parent.rename(root / "moved")
    await watching.imported(a=4, b=2, c=2)
    shutil.rmtree(root)
    grow(root / "d.jsonl", log := Log("d").turn(1))
    await watching.imported(d=2)
    grow(root / "d.jsonl", log.turn(2))
    await watching.imported(d=4)
    assert (watching.status().found, watching.status().done, len(await host.rows())) == (1, 1, 4)


async def test_a_file_that_is_written_just_before_events_begin_is_not_missed(watch, tmp_path, monkeypatch):
    def late(*folders, **options):
        grow(folders[0] / "a.jsonl", Log("a").turn(1))
        return awatch(*folders, **options)

    awatch = events.awatch
    monkeypatch.setattr(events, "awatch", late)
    (root := tmp_path / "root").mkdir()
    watching = await watch(lambda: [root])
    await watching.imported(a=2)
    assert [outcome.status for outcome in watching.outcomes] == ["imported"]


async def test_without_events_it_says_so_once_and_scans_until_they_return(watch, tmp_path, monkeypatch, caplog):
    def refuse(*folders, **options):
        raise OSError("OS file watch limit reached.")

    grow(path := tmp_path / "root" / "a.jsonl", log := Log("a").turn(1))
    with monkeypatch.context() as patch:
        patch.setattr(events, "awatch", refuse)
        watching = await watch(lambda: [path.parent])
        await watching.imported(a=2)
        grow(path, log.turn(2))
        await watching.imported(a=4)
        assert "max_user_watches" in watching.status().problem
    await until(lambda: watching.status().problem is None)
    assert caplog.text.count("limit reached") == 1


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
async def test_a_name_that_is_not_unicode_stops_nothing(watch, tmp_path):
    (root := tmp_path / "root").mkdir()
    watching = await watch(lambda: [root])
    await until(lambda: watching.status().state == "watching")
    grow(root / os.fsdecode(b"\xff.jsonl"), Log("a").turn(1))
    await watching.imported(a=2)


async def test_a_temporary_failure_is_reported_once_and_tried_again(host, watch, tmp_path):
    grow(path := tmp_path / "root" / "a.jsonl", log := Log("a").turn(1))
    watching = await watch(lambda: [path.parent])
    await watching.imported(a=2)
    await host.call("session.append", sessionId="a", events=[event("turn/start", 2)])
    grow(path, log.turn(2))
    (failure,) = await until(lambda: watching.status().failures)
    assert (failure.path, "turn running" in failure.cause) == (str(path), True)
    await asyncio.sleep(0.15)
    await host.call("session.append", sessionId="a", events=[event("turn/end", 2, status="completed")])
    await watching.imported(a=4)
    assert [outcome.status for outcome in watching.outcomes] == ["imported", "failed", "imported"]
    assert watching.status().failed == 0


async def test_a_call_stops_running_once_its_file_has_gone_quiet(host, watch, tmp_path, monkeypatch):
    monkeypatch.setattr(watcher, "LIVE_SECONDS", 0.1)
    log = Log("a").start().user("q").reply("r", call("c"))
    for row in log.rows[1:]:
        row["time"] = time.time_ns() // 10**6
    grow(path := tmp_path / "root" / "a.jsonl", log)
    watching = await watch(lambda: [path.parent])
    await watching.imported(a=2)
    assert (await host.rows())["a"]["running"]
    monkeypatch.setattr("gateway.importer.reading.LIVE_SECONDS", 0)
    await watching.imported(a=3)
    assert not (await host.rows())["a"]["running"]


async def test_a_new_conversation_in_a_database_overtakes_its_backlog(host, watch, tmp_path, monkeypatch):
    async def call_after_a_write(method, /, **params):
        if len(watching.outcomes) == 1 and store.id != "new":
            store.session("new").user("question")
            await until(lambda: watching.agenda.is_waiting(store.path))
        return await plain_call(method, **params)

    plain_call, store = host.remote.call, Store(tmp_path / "opencode.db")
    monkeypatch.setattr(host.remote, "call", call_after_a_write)
    monkeypatch.setattr(watcher, "_TURN_SECONDS", -1)
    with closing(store.db):
        for name in "dcba":
            store.session(name).user(name)
        watching = await watch(lambda: [store.path])
        await watching.imported(new=1, d=1)
    imported = [outcome.session_id for outcome in watching.outcomes if outcome.status == "imported"]
    assert imported == ["a", "b", "new", "c", "d"]


def test_a_change_wakes_only_the_transcripts_that_it_affects(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    roots, index, output = [Path("root")], tmp_path / "index.jsonl", Path("root/output.txt")
    a, b = (Log(name).write(Path(f"root/{name}/session.jsonl")) for name in "ab")

    def changed(*paths):
        return [source.path for source, _ in known.check(set(paths))]

    with closing(Ledger(tmp_path / "ledger")) as ledger:
        known = Files(ledger)
        sides = {a: index, b: output}
        for source, _ in known.scan(roots):
            ledger.record(source, [], {sides[source.path]: ""}, whole=True)
            known.follow_side_files(source)
        assert changed(a, b, output) == []
        index.write_text("A file outside the folders needs no event.")
        assert changed() == [a]
        output.write_text("This one has an event.")
        assert changed(output) == [b]
        Log("a").turn(1).write(a)
        assert changed() == [a]  # A recent transcript needs no event either.
        newer = Log("b").write(b.with_name("session.v2.jsonl"))
        assert changed(newer) == [newer]
        Log("b").turn(1).write(b)
        assert changed(b) == []


def test_a_database_changes_with_its_log(tmp_path):
    (database := tmp_path / "tool.db").touch()
    os.utime(database, (1, 1))
    before = find_sources([database])
    (tmp_path / "tool.db-wal").touch()
    assert find_sources([database])[0].modified > before[0].modified


async def test_a_new_line_waits_for_no_backlog_large_file_or_busy_file():
    def add(name, age, size=100):
        turns.add(Source(0, Path(name), size), time.time_ns() - age * 10**9)

    def start():
        return {job.source.path.name: job for job in iter(turns.take, None)}

    turns = Agenda(lambda: None)
    for age in (5000, 1000, 3000, 2000):
        add(f"old{age}", age)
    for age in (3, 1, 2):
        add(f"huge{age}", age, 10**9)
    add("busy", 0)
    running = start()
    assert list(running) == ["busy", "huge1", "huge2", "old1000", "old2000"]
    add("busy", 0)
    add("old5000", 0)
    assert list(start()) == ["old5000"]

    add("huge1", 0, 10**9 + 100)
    turns.finish(running["huge1"], whole=True)
    turns.finish(running["old1000"], whole=False)
    assert list(start()) == ["huge3", "old3000"]
    await until(turns.has_next)
    assert list(start()) == ["huge1"]  # Only its last line is new, so it is no longer large.
    assert Path("old1000") in turns


async def test_a_session_that_is_restored_gets_what_was_written_while_it_was_deleted(
    host, watch, tmp_path, monkeypatch
):
    monkeypatch.setattr(watcher, "_LONGEST_RETRY_SECONDS", 0.05)
    grow(path := tmp_path / "root" / "a.jsonl", log := Log("a").turn(1))
    watching = await watch(lambda: [path.parent])
    await watching.imported(a=2)
    await host.call("session.delete", sessionId="a")
    grow(path, log.turn(2))
    await until(lambda: watching.outcomes[-1].status == "skipped")
    await host.call("session.restore", sessionId="a")
    await until(lambda: watching.outcomes[-1].messages == 2)
