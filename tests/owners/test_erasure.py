"""Listing owners, and erasing one."""

import asyncio
import errno
import json
import shutil
from contextlib import suppress

import pytest

from persistence.errors import Conflict, InvalidParams, NotFound, SessionError, StorageError
from persistence.files.disk import Disk
from persistence.names import hash_of, scope_of_owner
from tests.agents.support import Scripted, opened_with, play, prompt
from tests.cli.running import invoke, on_terminal, run_json
from tests.owners.belongings import everything, fill, hash_of_owner, lose_header, user
from tests.redaction.traces import places_of, upload
from tests.support import chunk, message, until
from tests.users.people import SECRET

SUB, WORD = "ann.quillfeather@example.com", "zebrafinch"


async def traces(host):
    names = {str(path) for path in host.data.rglob(f"*{hash_of_owner(SUB)}*")}
    return names | await places_of(host, SUB, WORD, hash_of_owner(SUB))


@pytest.mark.contract
async def test_the_list_agrees_with_each_owners_own_stats_and_pages_through_all(host):
    ann = await fill(host, SUB, WORD)
    await host.new("ownerless", message("m"))
    for number in range(6):
        await (await user(host, f"user {number}")).new("s")
    stats, items, cursor = await ann.call("gateway.stats"), [], None
    for _ in range(3):
        page = await host.call("owner.list", limit=3, cursor=cursor)
        items, cursor = items + page["items"], page["nextCursor"]
    assert cursor is None
    assert [item["owner"] for item in items] == sorted([SUB, *(f"user {n}" for n in range(6))], key=hash_of_owner)
    sizes = {name: stats[name] for name in ("logBytes", "trashBytes", "asideBytes", "attachmentBytes")}
    assert all(sizes.values())
    counts = {"sessions": 9, "trashed": 2, "attachments": 3, "bytes": sum(sizes.values())}
    assert {"owner": SUB, "ownerHash": hash_of_owner(SUB), **counts, **sizes} in items
    assert (await (await host.restart()).call("owner.list"))["items"] == items


@pytest.mark.contract
async def test_owners_with_only_trash_an_upload_or_a_damaged_log_are_listed_and_erased(host):
    trasher = await user(host, "trasher")
    await trasher.new("s", message("m"))
    await trasher.call("session.delete", sessionId="s")
    await upload(await user(host, "uploader"), b"bytes")
    await (await user(host, "unlucky")).new("s", message("m"))
    await lose_header(host, "unlucky", "s")
    await host.start()
    items = (await host.call("owner.list"))["items"]
    expected = {hash_of_owner("trasher"): "trasher", hash_of_owner("uploader"): None, hash_of_owner("unlucky"): None}
    assert {item["ownerHash"]: item["owner"] for item in items} == expected
    for item in items:
        assert await host.call("owner.erase", ownerHash=item["ownerHash"]) == {"erased": item}
    assert (await host.call("owner.list"))["items"] == []


@pytest.mark.contract
@pytest.mark.parametrize("restart", [False, True])
async def test_erasing_leaves_no_trace_and_spares_everyone_else(host, restart):
    ann, bob = await fill(host, SUB, WORD), await fill(host, "bob", "kingfisher")
    await host.new(f"{WORD[:5]}-ownerless", message("m"))
    await ann.new("wordy", *(message(f"m{n}", " ".join(f"{WORD}{n}x{k}" for k in range(500))) for n in range(60)))
    assert await ann.search(WORD)
    scope, store = scope_of_owner(SUB), host.gateway.store
    await store.receipts.add([scope + hash_of("an import"), hash_of("an earlier release's")])
    await store.redactions.add(scope + f"{WORD}-plain")
    before = await everything(bob), await everything(host)
    if restart:  # No session has a writer then.
        await host.restart(jwt_secret=SECRET)
        ann, bob = await user(host, SUB), await user(host, "bob")
    assert await traces(host)

    assert (await host.call("owner.erase", owner=SUB))["erased"]["sessions"] == 10

    assert await traces(host) == set()
    assert await everything(ann) == ({}, [])
    assert (await everything(bob), await everything(host)) == before
    assert await bob.search("kingfisher") and await host.gateway.store.receipts.has(hash_of("an earlier release's"))
    assert await host.call("owner.erase", owner=SUB) == {"erased": None}
    await ann.new(f"{WORD}-plain", message("m", "afresh"))
    assert await ann.search("afresh") == ["m"]


@pytest.mark.contract
async def test_erasing_removes_the_receipts_of_that_owners_imports(host):
    async def bring_in(one):
        return await one.call("session.import", sessionId="s", source={}, messages=[message("m")], once="export.zip")

    ann, bob = await user(host, SUB), await user(host, "bob")
    await bring_in(bob)
    bobs = await host.gateway.store.receipts.all()
    await bring_in(ann)

    await host.call("owner.erase", owner=SUB)

    assert await host.gateway.store.receipts.all() == bobs
    assert (await bring_in(ann))["session"]["sessionId"] == "s"


@pytest.mark.contract
async def test_subscribers_on_any_replica_are_told_and_open_turns_end(host, replica):
    ann, there = await user(host, SUB), await user(replica, SUB)
    for id in ("idle", "busy", "deleted"):
        await ann.new(id, message(WORD))
    await ann.call("session.delete", sessionId="deleted")
    seq = (await there.call("session.prompt", sessionId="busy", content=WORD))["seq"]
    sockets = [await one.socket() for one in (ann, there)]
    for socket in sockets:
        await socket.call("session.subscribe", sessionId="busy", afterSeq=seq)
        await socket.call("list.subscribe", stale=True)

    await host.call("owner.erase", owner=SUB)

    for socket in sockets:
        awaited = {("session.closed", "busy"), ("list.removed", "busy"), ("list.removed", "idle"), ("list.stale", True)}
        while awaited:
            note = await socket.note()
            awaited.discard(
                (note["method"], note["params"].get("sessionId") or "trash" in note["params"].get("lists", ()))
            )
    with pytest.raises(NotFound):
        await there.call("session.append", sessionId="busy", events=[chunk("late", 2)])
    assert await traces(host) == set()


@pytest.mark.contract
async def test_writes_and_forks_during_an_erasure_leave_nothing_of_the_old_text(host, replica):
    ann = await user(replica, SUB)
    for number in range(20):
        await ann.new(f"s{number}", message(WORD))

    async def keep_busy(id):
        with suppress(NotFound, Conflict):
            for number in range(3):
                await ann.call("history.append", sessionId=id, messages=[message(f"m{number}", WORD)])
                await ann.call("session.fork", sessionId=id, newSessionId=(id := f"{id}-fork"))

    await asyncio.gather(*(keep_busy(f"s{number}") for number in range(20)), host.call("owner.erase", owner=SUB))
    assert await traces(host) == set()


@pytest.mark.contract
async def test_no_parameter_reaches_the_ownerless_sessions(host):
    await host.new("s", message("m"))
    for params in [{}, {"owner": ""}, {"owner": None}, {"ownerHash": ""}, {"ownerHash": "@"}]:
        with pytest.raises(InvalidParams):
            await host.call("owner.erase", **params)
    assert await host.ids("s") == ["m"]


async def test_second_copies_and_files_put_in_by_hand_are_erased_too(host):
    await (await user(host, SUB)).new("s", message(WORD))
    await host.stop()
    log = host.path(scope_of_owner(SUB) + "s")
    for copy in (host.path("Copy of a log"), log.with_suffix(".bak")):
        shutil.copy(log, copy)
    await host.start()
    shutil.copy(log, host.path(scope_of_owner(SUB) + "later"))
    assert (await host.call("owner.erase", owner=SUB))["erased"]["asideBytes"]
    assert await traces(host) == set()


async def test_the_same_call_finishes_after_a_failure_at_any_removal(cold):
    class FailingDisk(Disk):
        removals_left = None

        def remove(self, path):
            if self.removals_left == 0:
                raise OSError(errno.EIO, "Input/output error")
            self.removals_left = self.removals_left and self.removals_left - 1
            super().remove(path)

    host, failures = await cold.start(disk=(disk := FailingDisk()), jwt_secret=SECRET), 0
    await fill(host, SUB, WORD)
    await host.restart(disk=disk)
    while True:
        disk.removals_left = 1
        try:
            await host.call("owner.erase", owner=SUB)
            break
        except StorageError:
            failures += 1
            if failures % 8 == 0:
                await host.restart(disk=disk)
    assert failures > 15 and await traces(host) == set()


@pytest.mark.contract
async def test_an_erasure_outlives_its_caller_and_a_shutdown_leaves_it_resumable(host, monkeypatch):
    await fill(host, SUB, WORD)
    owners, reached, free = host.gateway.store.owners, [], asyncio.Event()
    remove = owners.remove_attachments_and_records

    async def slowly(scope):
        reached.append(scope)
        await free.wait()
        await remove(scope)

    monkeypatch.setattr(owners, "remove_attachments_and_records", slowly)
    first = asyncio.create_task(host.call("owner.erase", owner=SUB))
    await until(lambda: reached)
    first.cancel()
    second = await (socket := await host.socket()).send("owner.erase", owner=SUB)
    await socket.call("gateway.status")
    await host.gateway.drain()
    assert "same call again" in (await socket.reply(second))["error"]["message"] and len(reached) == 1
    await host.restart()
    assert (await host.call("owner.erase", owner=SUB))["erased"]["attachments"] == 3
    assert await traces(host) == set()


@pytest.mark.contract
async def test_an_owner_who_keeps_creating_makes_the_erasure_say_so(host, monkeypatch):
    ann, owners = await user(host, SUB), host.gateway.store.owners
    remove = owners.remove_attachments_and_records

    async def then_create(scope):
        await remove(scope)
        await ann.new("again")

    monkeypatch.setattr(owners, "remove_attachments_and_records", then_create)
    with pytest.raises(SessionError, match="keeps storing"):
        await host.call("owner.erase", owner=SUB)


async def test_the_commands_list_and_erase_with_and_without_a_gateway(host):
    await fill(host, SUB, WORD)
    await (await user(host, "bob\x1b[2J")).new("s")
    listed = (await invoke(host, "owners", "list")).output
    assert SUB in listed and r'"bob\u001b[2J"' in listed
    assert "as --hash" in (await invoke(host, "owners", "erase", hash_of_owner(SUB), "--yes")).output
    assert "--yes" in (await invoke(host, "owners", "erase", SUB, status=2)).output
    await invoke(host, "owners", "erase", "", "--yes", status=2)
    erased = await invoke(host, "owners", "erase", "--hash", hash_of_owner("bob\x1b[2J"), "--yes", "--json")
    assert json.loads(erased.stdout)["erased"]["sessions"] == 1
    await host.stop()
    assert "Aborted" in await on_terminal(host.data, "owners", "erase", SUB, typed=b"n\n")
    assert [item["owner"] for item in (await run_json(host.data, "owners", "list"))["items"]] == [SUB]
    assert "Erased 9 sessions, 2 more" in await on_terminal(host.data, "owners", "erase", SUB, typed=b"y\n")
    assert await traces(host) == set()


@pytest.mark.contract
async def test_a_running_agent_and_an_idle_one_are_ended(cold, tmp_path):
    agent = Scripted(tmp_path / "agent", shared=True)
    ann = await user(host := await cold.start(agents=(agent.setting,), jwt_secret=SECRET), SUB)
    await play(ann, WORD, session=await ann.new("idle", cwd=str(tmp_path)))
    await prompt(ann, WORD, {"wait": "for cancel"}, session=await ann.new("s", cwd=str(tmp_path)))
    await opened_with(ann, "drafts")
    assert len(agent.running) == 2
    await host.call("owner.erase", owner=SUB)
    await until(lambda: not agent.running)
    assert await traces(host) == set()


async def test_a_receipt_that_an_earlier_release_stored_without_a_scope_still_counts(host):
    ann, name = await user(host, SUB), scope_of_owner(SUB) + "s"
    await host.gateway.store.receipts.add([hash_of(f"{name}.key")])
    with pytest.raises(NotFound, match="imported before"):
        await ann.call("session.import", sessionId="s", source={}, once="key", messages=[message("m")])
