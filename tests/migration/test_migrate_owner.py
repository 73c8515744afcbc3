"""`sessiongate migrate --owner`, between folders and between databases."""

import asyncio
import json
from contextlib import AsyncExitStack
from itertools import count

import pytest
from click.testing import CliRunner

from gateway.cli.main import main
from persistence.files.reader import LogReader
from persistence.names import hash_of_scope, scope_of_owner
from sessiongate_client import Client
from tests.attachments import digest, picture, showing, stored, upload
from tests.migration.test_migrate import migrate, run
from tests.support import TOKEN, Host, message, until

ANN, BOB = scope_of_owner("ann"), scope_of_owner("bob")
SHOWN, BINNED, WAITING = (picture(seed) for seed in range(3))


@pytest.fixture
async def target(tmp_path, backend, cluster):
    host = Host(tmp_path / "target", cluster.new_database() if backend == "postgres" else None)
    yield host
    await host.stop()


@pytest.fixture
async def user():
    """Gives the `call` of a client that acts as an owner."""
    async with AsyncExitStack() as stack:

        async def user(host, owner):
            client = await stack.enter_async_context(Client(host.url, TOKEN))
            return (client.as_owner(owner) if owner else client).call

        yield user


def place(host):
    return host.database or host.data


async def new(call, session, *messages):
    await call("session.create", sessionId=session)
    await call("history.append", sessionId=session, messages=messages)


async def fill(host, call, scope):
    """Every owner gets the same ids and the same attachments."""
    await new(call, "kept", message("m", f"words of {scope}"), showing(await upload(host, SHOWN, scope), id="p"))
    await new(call, "binned", showing(await upload(host, BINNED, scope)))
    await call("session.delete", sessionId="binned")
    await upload(host, WAITING, scope)
    await host.gateway.store.receipts.add([scope + "0" * 32])
    await host.gateway.store.redactions.add(scope + "kept")


async def everything(call):
    listed = (await call("session.list", limit=1000))["items"]
    logs = [(await call("session.events", sessionId=row["sessionId"]))["events"] for row in listed]
    return listed, logs, [item | {"bytes": 0} for item in (await call("trash.list"))["items"]]


@pytest.mark.contract
@pytest.mark.parametrize("naming", [("--owner", "ann"), ("--hash", hash_of_scope(ANN))], ids=["owner", "hash"])
async def test_all_of_one_owner_is_copied_and_nothing_of_the_others(host, target, user, naming):
    for owner in ("ann", "bob", None):
        await fill(host, await user(host, owner), scope_of_owner(owner))

    done = json.loads((await run(place(host), place(target), *naming, "--json")).stdout)
    assert (done["copied"], done["attachments"], done["receipts"], done["problems"]) == (2, 3, 1, [])
    again = await run(place(host), place(target), *naming)
    assert again.stdout.startswith("Copied 0 sessions, 0 attachments and 0 import receipts; 0 brought up to date, 2 ")

    assert await stored(target) == {ANN + digest(content) for content in (SHOWN, BINNED, WAITING)}
    await target.start()
    await target.settle()
    store = target.gateway.store
    assert await everything(await user(target, "ann")) == await everything(await user(host, "ann"))
    assert {log.scope for log in await store.logs()} == {ANN}
    assert await store.receipts.all() == {ANN + "0" * 32}
    assert await store.redactions.all() == {ANN + "kept"}
    assert await store.blobs.unused_uploads() == {(ANN, digest(WAITING))}


@pytest.mark.contract
async def test_an_owner_whom_the_source_lacks_is_an_error_and_makes_no_target(host, user, tmp_path):
    await fill(host, await user(host, "bob"), BOB)
    for owner, hint in ("ann", False), (hash_of_scope(BOB), True):
        result = await run(place(host), tmp_path / "new", "--owner", owner)
        assert (result.exit_code, "--hash" in result.stderr) == (1, hint)
        assert "the source has nothing stored for that owner" in result.stderr
    assert not (tmp_path / "new").exists()


@pytest.mark.contract
async def test_an_owner_with_only_an_upload_or_only_a_receipt_is_copied(host, target):
    await upload(host, WAITING, ANN)
    await host.gateway.store.receipts.add([BOB + "0" * 32])
    assert ", 1 attachment and 0 " in (await run(place(host), place(target), "--owner", "ann")).stdout
    assert " and 1 import receipt;" in (await run(place(host), place(target), "--owner", "bob")).stdout


@pytest.mark.parametrize(
    "flags",
    [["--owner", ""], ["--hash", ""], ["--hash", "ann"], ["--owner", "a", "--hash", "0" * 20], ["--owner", "\udc80"]],
)
async def test_a_bad_name_is_refused(tmp_path, flags):
    result = await run(tmp_path, tmp_path / "new", *flags)
    assert (result.exit_code, flags[0] in result.stderr) == (2, True)


@pytest.mark.contract
async def test_a_store_is_not_taken_for_a_copy_of_itself(host, user):
    await new(await user(host, "ann"), "s", message("m"))
    alias = f"{host.database}?application_name=other" if host.database else host.data / "no such folder" / ".."
    for same in (place(host), alias):
        result = await run(place(host), same, "--owner", "ann")
        assert (result.exit_code, "the same place" in result.stderr) == (2, True)
    assert await stored(host) == set()


async def test_no_log_of_another_owner_is_opened_in_either_folder(cold, tmp_path, monkeypatch):
    cold.seed(ANN + "s", id="s", owner="ann")
    cold.seed(BOB + "s", id="s", owner="bob")
    cold.seed("s")
    assert await migrate(cold.data, tmp_path / "target") == (3, 0, 0, {})
    opened, open_log = [], LogReader.__init__

    def noting(reader, path, *rest, **more):
        opened.append(str(path))
        open_log(reader, path, *rest, **more)

    monkeypatch.setattr(LogReader, "__init__", noting)
    assert await migrate(cold.data, tmp_path / "target", "--owner", "ann") == (0, 0, 1, {})
    assert opened and all(ANN in path for path in opened)


@pytest.mark.parametrize("backend", ["postgres"])
async def test_the_documented_move_loses_no_write_and_leaves_the_others_writing(host, target, user):
    await target.start()
    ann, bob = await user(host, "ann"), await user(host, "bob")
    moved, cat = await user(target, "ann"), await user(target, "cat")
    acknowledged, paused = {ann: [], bob: [], cat: []}, set()

    async def write(call):
        await call("session.create", sessionId="busy")
        for number in count():
            await call("history.append", sessionId="busy", messages=[message(f"m{number}")])
            acknowledged[call].append(f"m{number}")
            await asyncio.sleep(0.02)
            if call in paused:
                return

    async def more_writes(call):
        before = len(acknowledged[call])
        await until(lambda: len(acknowledged[call]) > before + 1)

    for session in ("untouched", "deleted", "purged"):
        await new(ann, session, message("m"))
    writers = {call: asyncio.create_task(write(call)) for call in acknowledged}
    await more_writes(ann)
    move = host.database, target.database, "--owner", "ann"
    assert await migrate(*move) == (4, 0, 0, {})

    await ann("session.delete", sessionId="deleted")
    await ann("session.delete", sessionId="purged", purge=True)
    await more_writes(ann)
    paused.add(ann)
    await writers[ann]
    assert await migrate(*move) == (0, 1, 1, {"deleted": "conflict", "purged": "conflict"})
    for session in ("deleted", "purged"):
        await moved("session.delete", sessionId=session, purge=True)
    assert await migrate(*move) == (1, 0, 2, {})
    assert await migrate(*move) == (0, 0, 3, {})
    expected = await everything(ann)

    erase = ["owners", "erase", "ann", "--yes", "--url", host.url, "--token", TOKEN]
    assert (await asyncio.to_thread(CliRunner().invoke, main, erase)).exit_code == 0
    await more_writes(bob)
    paused.update(writers)
    await asyncio.gather(*writers.values())
    assert await everything(moved) == expected
    assert await everything(ann) == ([], [], [])
    for call, ids in (moved, acknowledged[ann]), (bob, acknowledged[bob]), (cat, acknowledged[cat]):
        page = await call("history.page", sessionId="busy", limit=1000)
        assert [item["message"]["id"] for item in page["items"]] == ids
    assert [one["owner"] for one in (await host.call("owner.list"))["items"]] == ["bob"]
    assert {one["owner"] for one in (await target.call("owner.list"))["items"]} == {"ann", "cat"}


async def test_a_log_under_another_name_goes_with_its_owner(host, user, tmp_path):
    for owner in "ann", "bob":
        await new(await user(host, owner), "s", message("m"))
    await host.stop()
    for scope in ANN, BOB:
        host.path(f"{scope}s").rename(host.path(f"restored {scope}s"))
    assert (await run(host.data, tmp_path / "new", "--owner", "ann")).exit_code == 0
    assert [log.name for log in (tmp_path / "new" / "sessions").iterdir()] == [host.path(f"{ANN}s").name]
