"""The list's filters as a caller gives them, and the list of workspaces."""

import random
from collections import Counter

import asyncpg
import pytest

from persistence.errors import InvalidParams
from persistence.schema.shapes import MAX_INT
from tests.support import T0, event, message, turn


async def workspaces(host, cursor=None, **params):
    page = await host.call("workspace.list", cursor=cursor, **params)
    items = [(one["cwd"], one["count"], one["updatedAt"]) for one in page["items"]]
    return items + (await workspaces(host, page["nextCursor"], **params) if page["nextCursor"] else [])


@pytest.mark.contract
async def test_meta_is_compared_as_json_whatever_its_size(host):
    metas = {
        "one": {"k": 1, "more": {"a": [2.0], "b": None}},
        "true": {"k": True, "none": None},
        "text": {"k": "1"},
        "large": {"notes": "x" * 20_000, "k": 1.0},
        "many": {f"k{number}": 0 for number in range(1, 10_000)},
    }
    for id, meta in metas.items():
        await host.new(id, message(id, "word"), meta=meta)
    for wanted, ids in [
        ({"k": 1}, {"one", "large"}),
        ({"k": True}, {"true"}),
        ({"k": "1"}, {"text"}),
        ({"none": None}, {"true"}),
        ({"more": {"b": None, "a": [2]}, "k": 1}, {"one"}),
        ({"more": {"b": None}}, set()),
        ({"k": True, "notes": "x" * 20_000}, set()),
        (metas["large"], {"large"}),
        ({"k1": 0, "k200": 0}, {"many"}),
        ({"k201": 0}, set()),
        ({}, set(metas)),
    ]:
        assert set(await host.rows(meta=wanted, limit=1)) == set(await host.search("word", meta=wanted)) == ids
    await host.call("session.update", sessionId="large", meta={"k": 2})
    await host.call("session.update", sessionId="one", title="The meta stays")
    await host.restart()
    assert list(await host.rows(meta={"k": 1})) == ["one"]
    with pytest.raises(InvalidParams, match=r"<= 64.*\$\.meta"):
        await host.rows(meta=dict.fromkeys(map(str, range(65))))


@pytest.mark.contract
async def test_after_takes_its_own_millisecond_and_before_does_not(host):
    for id, at in {"first": MAX_INT, "a": 2, "b": 2, "c": 1, "d": 0, "last": -MAX_INT}.items():
        await host.new(id, createdAt=at, cwd="/w")
    for other in ({}, {"cwd": "/w"}):
        assert list(await host.rows(after=1, before=3, limit=1, **other)) == ["a", "b", "c"]
        assert list(await host.rows(before=2, limit=1, **other)) == ["c", "d", "last"]
        assert list(await host.rows(after=MAX_INT, **other)) == ["first"]
        assert await host.rows(before=-MAX_INT, **other) == await host.rows(after=2, before=1, **other) == {}


@pytest.mark.contract
async def test_a_filter_only_narrows_what_is_pruned(cold):
    def origin(id, tool):
        declared = event("x-origin", sessionId=id, tool=tool) | {"ignorable": True}
        return [declared, event("session/update", meta={"k": 1})]

    for id, tool, created in [("old", "pi", T0), ("older", "pi", T0 - 9), ("other", "codex", T0)]:
        cold.seed(id, origin(id, tool), turn(1, message("m")), created=created)
    await (host := await cold.start()).new("new", meta={"k": 1})
    await host.settle()
    for filters, ids in [
        ({"tool": "pi"}, ["old", "older"]),
        ({"meta": {"k": 1}, "after": T0, "before": MAX_INT}, ["old", "other"]),
        ({"before": T0}, ["older"]),
        ({"meta": {"k": True}}, []),
        ({"model": ""}, []),
    ]:
        pruned = await host.call("gateway.prune", olderThanMs=10**6, dryRun=True, **filters)
        assert [item["sessionId"] for item in pruned["items"]] == ids


@pytest.mark.contract
async def test_the_spellings_of_a_windows_folder_are_one_workspace(host):
    for at, cwd in enumerate(["c:/plots/", "/plots", "\\\\?\\C:\\Plots", "/Plots", None]):
        await host.new(f"s{at}", createdAt=at, **({"cwd": cwd} if cwd else {}))
    assert await workspaces(host, limit=1) == [("/Plots", 1, 3), ("C:\\Plots", 2, 2), ("/plots", 1, 1)]
    with pytest.raises(InvalidParams, match="cursor"):
        await workspaces(host, (await host.call("session.list", limit=1))["nextCursor"])


@pytest.mark.contract
async def test_workspaces_agree_with_the_list_after_any_change(host):
    rng, ids = random.Random(1), [f"s{number}" for number in range(8)]
    for number, id in enumerate(ids):
        await host.new(id, cwd=f"/{number % 3}", createdAt=number // 2)
    for step in range(30):
        id = rng.choice(ids)
        method, params = rng.choice(
            [
                ("session.update", {"cwd": rng.choice(["/0", "/1", "/2", "/3", None])}),
                ("session.update", {"archived": rng.random() < 0.5}),
                ("history.append", {"messages": [message(f"m{step}")]}),
                ("session.fork", {}),
                ("session.delete", {}),
            ]
        )
        await host.call(method, sessionId=id, **params)
        for archived in (False, True):
            rows = [row for row in (await host.rows(archived=archived)).values() if row["cwd"]]
            latest = {row["cwd"]: row["updatedAt"] for row in reversed(rows)}
            expected = [(cwd, count, latest[cwd]) for cwd, count in Counter(row["cwd"] for row in rows).items()]
            assert await workspaces(host, archived=archived, limit=2) == expected
        if method == "session.delete":
            await host.call("session.restore", sessionId=id)


@pytest.mark.contract
async def test_no_cwd_and_subagents_follow_every_change(host):
    async def listed():
        return [sorted(await host.rows(limit=1, **{name: True})) for name in ("noCwd", "subagents")]

    await host.new("loose")
    await host.new("placed", cwd="/w")
    await host.new("helper", message("m"), cwd="C:\\w", parentSessionId="placed")
    origin = event("x-origin", sessionId="helper", relation="subagent")
    await host.call("session.append", sessionId="helper", events=[origin])
    assert await listed() == [["loose"], ["helper"]]
    assert len(await host.rows(noCwd=False, subagents=False)) == 3
    assert await host.rows(noCwd=True, subagents=True) == await host.rows(topLevel=True, subagents=True) == {}
    await host.call("session.update", sessionId="loose", cwd="/w")
    await host.call("session.update", sessionId="helper", cwd=None)
    assert await listed() == [["helper"], ["helper"]]
    await host.call("session.delete", sessionId="helper")
    assert await listed() == [[], []]


async def test_a_commit_does_not_wait_for_another_that_changes_the_same_count(cold, database):
    cold.database = database
    await (host := await cold.start()).new("held", cwd="/w", createdAt=1)
    other = await asyncpg.connect(database, server_settings={"search_path": "sessiongate"})
    async with other.transaction():
        await other.execute("SELECT drop_logs(array_agg(sid)) FROM sessions")
        await host.new("a", cwd="/w", createdAt=2)
    await other.close()
    assert await workspaces(host) == [("/w", 1, 2)]
    await host.call("session.delete", sessionId="a", purge=True)
    assert await host.sql("TABLE workspace_counts") == await host.sql("TABLE facets") == []
