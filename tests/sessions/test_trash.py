"""The trash's cost is counted in files and rows that are touched, since a timing would be unreliable."""

import json
import os

import asyncpg
import pytest

from persistence.errors import InvalidParams
from projections.paging import make_cursor
from tests.support import message


async def fill(host, count):
    """Returns the ids, most recently deleted first."""
    socket, ids = await host.socket(), [f"s{n:03}" for n in range(count)]
    for id in ids:
        await socket.send("session.create", sessionId=id)
        await socket.call("session.delete", sessionId=id)
    return ids[::-1]


@pytest.mark.contract
async def test_pages_cover_the_trash_once_in_order_also_after_a_restart(host):
    ids = await fill(host, 7)
    for _ in range(2):
        seen, cursor = [], None
        while not seen or cursor:
            page = await host.call("trash.list", limit=3, cursor=cursor)
            seen, cursor = seen + [item["session"]["sessionId"] for item in page["items"]], page["nextCursor"]
        assert seen == ids
        await host.restart()
    for cursor in (make_cursor("trash", 2**63, "a"), make_cursor("trash", 1, "\0")):
        with pytest.raises(InvalidParams):
            await host.call("trash.list", cursor=cursor)


async def test_no_call_on_the_trash_lists_a_folder(host, monkeypatch):
    ids, listed = await fill(host, 20), []
    for real in (os.listdir, os.scandir):
        monkeypatch.setattr(os, real.__name__, lambda path, real=real: listed.append(str(path)) or real(path))
    await host.new("late", message("m"))
    await host.call("session.delete", sessionId="late")
    await host.call("session.restore", sessionId=ids[0])
    assert len((await host.call("trash.list", limit=5))["items"]) == 5
    assert await host.call("trash.empty") == {"purged": 20}
    assert [path for path in listed if path.endswith(("trash", "aside"))] == []
    assert list((host.data / "trash").iterdir()) == []


@pytest.mark.parametrize("backend", ["postgres"])
async def test_no_query_on_the_trash_reads_more_rows_than_it_needs(host, monkeypatch):
    await fill(host, 2)
    await host.sql(
        "INSERT INTO sessions (name, scope, session_id, header, state, deleted_at, listing)"
        " SELECT 'old' || n, scope, session_id, header, state, n, listing"
        " FROM sessions, generate_series(1, 2500) n WHERE state = 'trashed'"
    )
    await host.sql("ANALYZE sessions")
    queries, fetch = [], asyncpg.Connection.fetch

    async def recorded(connection, query, *values):
        if query.lstrip().startswith("SELECT") and "deleted_at" in query and "header" not in query:
            queries.append((query, values))
        return await fetch(connection, query, *values)

    with monkeypatch.context() as patch:
        patch.setattr(asyncpg.Connection, "fetch", recorded)
        page = await host.call("trash.list", limit=5)
        await host.call("trash.list", limit=5, cursor=page["nextCursor"])
        await host.call("session.restore", sessionId="s000")
    assert len(queries) >= 3
    for query, values in queries:
        ((plan,),) = await host.sql(f"EXPLAIN (ANALYZE, FORMAT JSON) {query}", *values)
        assert max(rows_touched(json.loads(plan)[0]["Plan"])) <= 6, query


def rows_touched(node):
    yield node["Actual Rows"] + node.get("Rows Removed by Filter", 0)
    for child in node.get("Plans", ()):
        yield from rows_touched(child)
