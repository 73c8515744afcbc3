import asyncio
import random
import shutil
import sqlite3
from contextlib import closing

import pytest

from persistence.errors import NotFound, StorageError
from persistence.files.folder import Folder
from projections import history
from projections.sqlite.jobs import Job
from projections.sqlite.writer import CacheWriter
from tests.support import T0, busy_worker, message, turn, until


def database(host):
    return host.data / "cache" / "index.sqlite"


def connect(host):
    return closing(sqlite3.connect(database(host), isolation_level=None))


def stored(host):
    with connect(host) as db:
        return db.execute("SELECT message_id, version FROM messages ORDER BY 1, 2").fetchall()


async def add(host, id, text=None):
    await host.call("history.append", sessionId="s", messages=[message(id, text)])


@pytest.fixture
async def indexed(host):
    await host.new("s", message("a", "apple"))
    await host.new("other", message("o", "orange"))
    await host.settle()
    return host


async def assert_whole(host):
    """Reads, writes and search work, and the cache on disk has everything."""
    assert await host.ids("s") == ["a"]
    await add(host, "b", "banana")
    assert await host.ids("s") == ["a", "b"]
    assert [await host.search(word) for word in ("apple", "banana", "orange")] == [["a"], ["b"], ["o"]]
    assert {id: row["title"] for id, row in (await host.rows()).items()} == {"s": "apple", "other": "orange"}
    assert stored(host) == [("a", 1), ("b", 1), ("o", 1)]


async def test_a_failed_transaction_rolls_back_whole_and_is_tried_again(indexed, monkeypatch):
    # The real writer, in this process, so that its database can be made to run out of space.
    writer = CacheWriter(database(indexed).as_uri(), Folder(indexed.data))
    writer.run([])
    (pages,) = writer._db.execute("PRAGMA page_count").fetchone()
    writer._db.execute(f"PRAGMA max_page_count = {pages + 5}")
    attempts = []

    async def run(jobs: list[Job]):
        report = writer.run(jobs)
        attempts.append((report.failure, stored(indexed)))
        return report

    with closing(writer):
        monkeypatch.setattr(indexed.gateway.index.cache, "run", run)
        large = message("c", random.Random(1).randbytes(100_000).hex())
        await indexed.call("history.replace", sessionId="s", messages=[message("a", "apricot"), large])
        await indexed.settle()
        assert attempts[0] == ("OperationalError: database or disk is full", [("a", 1), ("o", 1)])
        assert attempts[-1] == (None, [("a", 1), ("a", 2), ("c", 1), ("o", 1)])
        assert [item["version"] for item in await indexed.history("s")] == [2, 1]
        assert (await indexed.search("apple"), await indexed.search("apricot")) == ([], ["a"])
        await indexed.stop()


async def test_a_page_says_preparing_while_indexing_is_slow(cold, monkeypatch):
    cold.seed("s", turn(1, message("a")))
    await cold.start(catch_up=False)
    monkeypatch.setattr(history, "PREPARING_AFTER_SECONDS", 0.05)
    with busy_worker(cold, monkeypatch):
        page = await cold.call("history.page", sessionId="s")
        assert (page["status"], page["items"], page["progress"]) == ("preparing", [], 0)
        context = asyncio.ensure_future(cold.call("history.context", sessionId="s"))
        assert (await cold.call("history.window", sessionId="s", messageId="a"))["status"] == "preparing"
        assert not context.done()
    assert (await context)["messages"] == [message("a")]
    assert await cold.ids("s") == ["a"]


async def test_without_catch_up_a_session_is_indexed_when_it_is_used(cold):
    for name in ("s", "other"):
        cold.seed(name, turn(1, message(name)))
    await cold.start(catch_up=False)
    assert await cold.ids("s") == ["s"]
    assert (await cold.call("gateway.status"))["pending"] == 1
    assert stored(cold) == [("s", 1)]


async def test_a_missing_cache_is_filled_in_the_order_of_the_list(cold):
    for age in random.Random(0).sample(range(20), 20):
        cold.seed(f"s{age}", turn(1, message("a")), created=T0 - age)
    await cold.start()
    await cold.settle()
    with connect(cold) as db:
        assert db.execute("SELECT name FROM sessions ORDER BY sid").fetchall() == [(f"s{age}",) for age in range(20)]


async def test_shutdown_checkpoints_so_that_the_next_start_has_nothing_to_do(host):
    await host.new("s", message("a"))
    await host.restart(catch_up=False)
    assert (await host.call("gateway.status"))["pending"] == 0
    assert stored(host) == [("a", 1)]


@pytest.mark.parametrize("from_the_start", [False, True])
async def test_a_locked_cache_costs_only_time(indexed, from_the_start):
    if from_the_start:
        await indexed.stop()
    with connect(indexed) as db:
        if from_the_start:
            db.execute("PRAGMA locking_mode = EXCLUSIVE")  # This shuts readers out too.
        db.execute("BEGIN EXCLUSIVE")
        if from_the_start:
            await indexed.start()
        await add(indexed, "b", "banana")
        assert await indexed.ids("s") == ["a", "b"]
        assert list(await indexed.rows(hideBlank=True)) == ["s", "other"]
        assert (await indexed.call("session.search", query="banana"))["pending"] > 0
    assert await indexed.search("banana") == ["b"]
    assert stored(indexed) == [("a", 1), ("b", 1), ("o", 1)]


def junk(host):
    database(host).write_bytes(b"not a database" * 1000)


def cut_short(host):
    database(host).write_bytes(database(host).read_bytes()[:6000])


def deleted(host):
    shutil.rmtree(host.data / "cache")


def file_for_the_folder(host):
    deleted(host)
    (host.data / "cache").write_text("junk")


def folder_for_the_file(host):
    deleted(host)
    database(host).mkdir(parents=True)


def altered(sql):
    def alter(host):
        with connect(host) as db:
            db.execute(sql)

    return pytest.param(alter, id=sql)


@pytest.mark.parametrize(
    "spoil",
    [
        junk,
        cut_short,
        deleted,
        file_for_the_folder,
        folder_for_the_file,
        altered("UPDATE meta SET version = 'another'"),
        altered("UPDATE sessions SET listing = x'00'"),
        altered("UPDATE sessions SET states = x'00'"),
        altered("UPDATE messages SET body = x'00'"),
        altered("DROP TABLE words"),
    ],
)
async def test_a_spoilt_cache_is_rebuilt(indexed, spoil):
    await indexed.stop()
    spoil(indexed)
    await indexed.start()
    async with asyncio.timeout(10):
        await assert_whole(indexed)


@pytest.mark.parametrize("first", ["search", "read", "write"])
async def test_a_cache_deleted_while_running_is_rebuilt(indexed, first):
    await indexed.gateway.index.cache.close_readers()
    deleted(indexed)
    async with asyncio.timeout(10):
        if first == "search":
            assert await indexed.search("orange") == ["o"]
        if first == "write":
            await indexed.call("session.update", sessionId="s", pinned=True)
            await until(database(indexed).exists)
        await assert_whole(indexed)


async def test_a_killed_worker_is_replaced(indexed):
    worker = indexed.gateway.index.cache._worker
    worker.kill()
    await assert_whole(indexed)
    assert indexed.gateway.index.cache._worker.pid != worker.pid


async def test_a_log_that_is_gone_leaves_the_list_and_the_cache(indexed):
    await indexed.stop()
    indexed.path("other").unlink()
    await indexed.start()
    await until(lambda: stored(indexed) == [("a", 1)])
    indexed.path("s").unlink()
    with pytest.raises(NotFound):
        await indexed.page("s")
    assert await indexed.rows() == {}
    await until(lambda: stored(indexed) == [])


async def test_rows_left_from_another_log_with_the_same_id_are_replaced(indexed):
    await indexed.stop()
    indexed.seed("s", turn(1, message("z", "zebra")))
    await indexed.start()
    assert await indexed.ids("s") == ["z"]
    assert (await indexed.search("apple"), await indexed.search("zebra")) == ([], ["z"])


async def test_indexing_goes_on_after_a_step_that_raises(indexed, monkeypatch):
    async def fail_once(jobs):
        monkeypatch.undo()
        raise RuntimeError("unexpected")

    monkeypatch.setattr(indexed.gateway.index.cache, "write", fail_once)
    await assert_whole(indexed)


async def test_an_old_sqlite_is_refused_by_name(cold, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 31, 1))
    monkeypatch.setattr(sqlite3, "sqlite_version", "3.31.1")
    with pytest.raises(StorageError, match=r"needs SQLite 3.34 or later with FTS5, and this Python has 3.31.1$"):
        await cold.start()
