"""Pruning, and the schedule. Seeded sessions date from 2023, and whatever a test writes is new."""

import asyncio
import shutil

import pytest

from gateway.sessions import retention
from persistence.errors import InvalidParams
from persistence.schema.shapes import now_ms
from tests.cli.running import run, run_json
from tests.migration.backups import with_file
from tests.persistence.disks import WatchedDisk
from tests.support import T0, Host, event, message, set_clock, turn
from tests.users.people import SECRET, sign_in, token

DAY = 86_400_000


def seed(host, id, *more, created=T0, **labels):
    labelled = [[event("session/update", **labels)]] if labels else []
    return host.seed(id, turn(1, message("q", f"about {id}")), *labelled, *more, created=created)


async def prune(host, **params):
    """The ids that were moved, and the reason for each that was spared."""
    pruned = await host.call("gateway.prune", **{"olderThanMs": 90 * DAY, **params})
    return [row["sessionId"] for row in pruned["items"]], {row["sessionId"]: row["reason"] for row in pruned["spared"]}


async def trashed(host):
    return [item["session"]["sessionId"] for item in (await host.call("trash.list"))["items"]]


@pytest.mark.contract
async def test_only_sessions_that_nothing_has_used_go_and_a_dry_run_foretells_it(cold):
    for id in ("old", "prompted", "replaced"):
        seed(cold, id)
    seed(cold, "archived", archived=True)
    seed(cold, "pinned", pinned=True)
    seed(cold, "abandoned", [event("turn/start", 2)])
    seed(cold, "running", [event("turn/start", 2, timeoutMs=10**15)])
    host = await cold.start()
    await host.call("history.append", sessionId="prompted", messages=[message("again")])
    await host.call("history.replace", sessionId="replaced", messages=[message("other")])
    await host.call("session.import", sessionId="imported", createdAt=T0, source={}, messages=[message("q")])
    spared = {"pinned": "pinned", "running": "running", "replaced": "written", "imported": "written"}

    assert await prune(host, dryRun=True) == (["abandoned", "archived", "old"], spared)
    await asyncio.sleep(0.3)  # An actor that was left behind would close the abandoned turn by now.
    assert await trashed(host) == []
    assert await prune(host) == (["abandoned", "archived", "old"], spared)
    assert sorted(await trashed(host)) == ["abandoned", "archived", "old"]
    assert set(await host.rows()) == {"prompted", *spared}

    await host.call("session.restore", sessionId="old")
    await host.restart()
    assert await prune(host) == ([], spared | {"old": "written"})
    assert await host.ids("old") == ["q"]


@pytest.mark.contract
async def test_filters_and_pages(cold):
    for number in range(5):
        seed(cold, f"s{number}", created=T0 - number, tags=["junk"], archived=number == 4)
    seed(cold, "other")
    host = await cold.start()
    await host.settle()
    assert await prune(host, archived=True, dryRun=True) == (["s4"], {})
    assert await prune(host, olderThanMs=2**63 - 1) == ([], {})
    pages, cursor = [], None
    while not pages or cursor:
        page = await host.call("gateway.prune", olderThanMs=DAY, tag="junk", archived=False, limit=3, cursor=cursor)
        pages, cursor = [*pages, [row["sessionId"] for row in page["items"]]], page["nextCursor"]
    assert pages == [["s0", "s1", "s2"], ["s3"]]
    for wrong in ({"pinned": True}, {"olderThanMs": -1}, {"cursor": "x"}):
        with pytest.raises(InvalidParams):
            await prune(host, **wrong)


async def test_a_list_that_is_not_indexed_yet_decides_nothing(cold):
    seed(cold, "pinned", pinned=True)
    seed(cold, "archived", archived=True)
    seed(cold, "prompted")
    host = await cold.start()
    await host.call("history.append", sessionId="prompted", messages=[message("again")])
    await host.stop()
    shutil.rmtree(host.data / "cache")
    await host.start(catch_up=False)
    assert await prune(host, archived=False) == ([], {"pinned": "pinned"})


@pytest.mark.contract
async def test_damage_that_the_index_hides_is_spared_so_that_it_can_be_repaired(cold):
    seed(cold, "decayed", turn(2, message("later")))
    host = await cold.start()
    await host.settle()
    await host.overwrite_commit("decayed", 0, b"rot")
    assert await prune(host) == ([], {"decayed": "unreadable"})
    await host.call("session.repair", sessionId="decayed")
    assert await host.ids("decayed") == ["q", "later"]


async def test_a_newer_log_and_one_that_cannot_be_moved_do_not_hold_up_the_rest(cold):
    seed(cold, "a-newer", [event("from/the-future")])
    seed(cold, "b-stuck")
    seed(cold, "c-old")
    host = await cold.start(disk=(disk := WatchedDisk()))
    await host.settle()
    disk.failures["rename"] = 2  # of the listing, and of the log
    assert await prune(host) == (["c-old"], {"a-newer": "unreadable", "b-stuck": "failed"})
    assert set(await host.rows()) == {"a-newer", "b-stuck"}


@pytest.mark.parametrize("backend", ["postgres"])
async def test_a_pin_on_another_replica_at_the_last_moment_wins(cold, monkeypatch):
    seed(cold, "s")
    host, other = await cold.start(), await Host(cold.data, cold.database).start()
    put = host.gateway.store.trash.put

    async def pin_first(*args, **options):
        await other.call("session.update", sessionId="s", pinned=True)
        await other.stop()
        await put(*args, **options)

    monkeypatch.setattr(host.gateway.store.trash, "put", pin_first)
    assert await prune(host) == ([], {"s": "written"})
    assert (await host.rows())["s"]["pinned"]


@pytest.mark.contract
async def test_the_schedule_covers_every_owner_and_purges_only_expired_copies(cold, monkeypatch):
    now = now_ms()
    set_clock(monkeypatch, lambda: now)
    host = await cold.start(jwt_secret=SECRET)
    people = [host, await sign_in(host, token("ann"))]
    for person in people:
        await person.new("old", message("q"))
        for id in ("once", "twice"):
            await person.new(id, message("q", "xyzzyexpired"), with_file("f", "expired")[0])
            await person.call("session.delete", sessionId=id)
    now += 40 * DAY
    for person in people:
        await person.new("once", message("present"))
        await person.new("twice", message("recent"))
        await person.call("session.delete", sessionId="twice")

    monkeypatch.setattr(retention, "_FIRST_RUN_SECONDS", 0)
    await host.restart(jwt_secret=SECRET)
    await asyncio.sleep(0.1)
    assert await trashed(host) == ["twice", "twice", "once"]

    monkeypatch.setattr(retention, "_SECONDS_BETWEEN_RUNS", 0.02)
    await host.restart(jwt_secret=SECRET, keep_days=30, trash_days=7)
    other = host.database and await Host(host.data, host.database).start(keep_days=30, trash_days=7)
    async with asyncio.timeout(30):
        for person in [host, await sign_in(host, token("ann"))]:
            while sorted(await trashed(person)) != ["old", "twice"]:
                await asyncio.sleep(0.02)
            await person.call("session.restore", sessionId="twice")
            assert [await person.ids(id) for id in sorted(await person.rows())] == [["present"], ["recent"]]
        while (host.data / "purging").exists():
            await asyncio.sleep(0.02)
        while (await host.gateway.store.blobs.usage(""))[0]:
            await asyncio.sleep(0.02)
        assert not any(b"xyzzyexpired" in file.read_bytes() for file in host.data.glob("cache/*"))
        now += 8 * DAY
        while await trashed(host):
            await asyncio.sleep(0.02)
    if other:
        await other.stop()


async def test_the_command(cold):
    seed(cold, "old", cwd="/work/app")
    seed(cold, "slashed", cwd="/work/web/")
    seed(cold, "pinned", pinned=True)
    host = await cold.start()
    await host.settle()
    dry = await run(host.data, "prune", "--older-than", "90d", "--dry-run")
    assert "about old" in dry.out and "Would move 2 sessions" in dry.out and "Spared 1 pinned" in dry.err
    for cwd, id in [("/work/app/", "old"), ("/work/web/", "slashed")]:
        pruned = await run_json(host.data, "prune", "--older-than", "1.5w", "--cwd", cwd)
        assert [row["sessionId"] for row in pruned["items"]] == [id]
    assert set(await host.rows()) == {"pinned"}
    assert "such as 90d" in (await run(host.data, "prune", "--older-than", "3m", status=2)).err
    assert "--keep-days" in (await run(host.data, "serve", status=2, SESSIONGATE_KEEP_DAYS="0")).err
