"""`sessiongate migrate` between real folders and a real PostgreSQL."""

import asyncio
import json
import shutil

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from gateway.data_folder import own
from persistence.names import scope_of_owner
from persistence.postgres.log import PostgresLog
from persistence.postgres.store import PostgresStore
from tests.migration.backups import served
from tests.promises.test_old_folder import FOLDERS, recorded_answers
from tests.support import Host, message

NOTE = {"type": "x-note", "ignorable": True, "data": {"text": "a\0b"}}
OTHER = {**NOTE, "data": {}}


async def run(source, target, *flags):
    words = ["migrate", "--from", str(source), "--to", str(target), *flags]
    return await asyncio.to_thread(CliRunner().invoke, main, words, catch_exceptions=False)


async def migrate(source, target, *flags):
    result = await run(source, target, *flags, "--json")
    done = json.loads(result.stdout)
    assert result.exit_code == bool(done["problems"])
    problems = {problem["sessionId"]: problem["kind"] for problem in done["problems"]}
    return done["copied"], done["updated"], done["skipped"], problems


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


async def answers(host):
    await host.start()
    try:
        await host.settle()
        rows = await host.rows() | await host.rows(archived=True)
        trash = [{**item, "bytes": 0} for item in (await host.call("trash.list"))["items"]]
        logs = {id: (await host.events(id), await host.history(id, marks=True)) for id in rows}
        queries = [params["query"] for method, params, _ in recorded_answers(FOLDERS[0]) if method == "session.search"]
        return rows, trash, logs, [sorted(await host.search(query)) for query in queries]
    finally:
        await host.stop()


async def test_there_and_back_gives_equal_answers_and_leaves_the_source(cold, database, tmp_path):
    shutil.copytree(FOLDERS[0] / "data", cold.data)
    await cold.start()
    await cold.new("nul", {"id": "m", "role": "user", "content": "a\0b"})
    await cold.stop()
    (cold.data / "gateway.lock").unlink(missing_ok=True)
    cold.path("fork").rename(cold.path("fork (1)"))
    cold.seed("all-hers", [NOTE], id="all", owner="ann")
    before, back = contents(cold.data), tmp_path / "back"

    assert await migrate(cold.data, database) == (10, 0, 0, {})
    assert await migrate(cold.data, database) == (0, 0, 10, {})
    assert contents(cold.data) == before
    assert await migrate(database, back) == (10, 0, 0, {})
    assert await migrate(database, back) == (0, 0, 10, {})

    assert Host(back).path(scope_of_owner("ann") + "all").exists()
    assert [path.name for path in (back / "imported").iterdir()] == ["d4fefa8452a4eb0872838831cdd333da"]
    expected = await answers(cold)
    assert len(expected[0]) == 8
    marks = [mark for _, items in expected[2].values() for item in items for mark in item.get("marks", ())]
    assert {mark["type"] for mark in marks} == {"turn-end", "compaction"}
    assert await answers(Host(tmp_path / "unused", database)) == expected
    assert await answers(Host(back)) == expected


async def test_a_rerun_catches_up_and_reports_each_problem(cold, database, tmp_path):
    back = Host(tmp_path / "back")
    for name in ("grown", "differs", "shorter", "other", "deleted"):
        cold.seed(name, [NOTE])
    assert await migrate(cold.data, database) == await migrate(database, back.data) == (5, 0, 0, {})
    cold.seed("grown", [NOTE], [NOTE])
    cold.seed("differs", [OTHER], [NOTE])
    cold.seed("shorter")
    cold.seed("other", [NOTE], logId="new")
    cold.seed("newer", version=3)
    cold.seed("damaged", [NOTE], [{**NOTE, "seq": 5}])
    cold.path("headless").write_bytes(b"not a log")
    (cold.data / "trash").mkdir()
    cold.path("deleted").rename(cold.data / "trash" / "deleted.5.jsonl.zstd")
    problems = dict.fromkeys(["differs", "shorter", "other", "deleted"], "conflict")
    problems |= {"newer": "unsupported", "damaged": "damaged", "headless": "damaged"}
    assert await migrate(cold.data, database) == (0, 1, 0, problems)
    assert (
        "'differs': conflict: the target differs from the source at event 0" in (await run(cold.data, database)).stderr
    )

    with back.path("grown").open("ab") as log:
        log.write(b"\x28\xb5")
    assert await migrate(database, back.data) == (0, 1, 4, {})
    assert [path.read_bytes() for path in (back.data / "aside").iterdir()] == [b"\x28\xb5"]


async def test_a_copy_is_unseen_until_verified_and_a_rerun_finishes(cold, database, monkeypatch):
    await cold.start()
    for name in "ab":
        await cold.new(name, message("m"))
    await cold.stop()
    move = PostgresStore.move

    async def cut_short(self, sid, *rest, **more):
        if sid > 1:
            raise asyncio.CancelledError
        return await move(self, sid, *rest, **more)

    with monkeypatch.context() as patch:
        patch.setattr(PostgresStore, "move", cut_short)
        with pytest.raises(asyncio.CancelledError):
            await run(cold.data, database)
    with monkeypatch.context() as patch:
        patch.setattr(PostgresLog, "append", lambda log, end, batch: asyncio.sleep(0, end))  # It stores nothing.
        assert await migrate(cold.data, database) == (0, 0, 1, {"b": "storage"})
    assert await migrate(cold.data, database) == (1, 0, 1, {})


async def test_wrong_ends_are_refused_and_nothing_is_made(cold, empty_database, tmp_path):
    database = empty_database
    for _ in range(2):
        assert "no sessiongate schema" in (await run(database, tmp_path / "new")).stderr
        assert "not a data folder" in (await run(tmp_path / "new", database)).stderr
    assert not (tmp_path / "new").exists()
    cold.seed("a")
    assert await migrate(cold.data, database) == (1, 0, 0, {})
    with own(cold.data):
        assert "in use" in (await run(database, cold.data)).stderr


@pytest.mark.parametrize(
    "url", ["mysql://u:hush@/d", "postgresql://u:hush/x@/d", "postgresql://u:x@hush@/d", "postgresql://u:hush?x@/d"]
)
async def test_a_password_is_not_printed(url, tmp_path):
    result = await run(url, tmp_path)
    assert result.exit_code == 2
    assert "hush" not in result.output


async def test_an_unfinished_redaction_is_still_reported_there_and_back(host, database, tmp_path):
    await host.new("s", message("m"))
    await host.gateway.store.redactions.add("s")
    await migrate(host.data, database)
    await migrate(database, tmp_path / "back")
    async with served(tmp_path / "back") as back:
        assert (await back.call("gateway.status"))["unfinishedRedactions"] == ["s"]
