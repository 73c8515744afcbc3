import pytest

from gateway.sessions import orphans
from tests.support import T0, event, message


@pytest.mark.contract
@pytest.mark.parametrize(("looked_at", "limit"), [(2, 50), (500, 1)])
async def test_the_subagents_whose_parent_is_missing_deleted_or_blank(host, monkeypatch, looked_at, limit):
    async def listed():
        ids, cursor = [], None
        while True:
            page = await host.call("session.orphans", limit=limit, cursor=cursor)
            ids += [one["sessionId"] for one in page["items"]]
            if not (cursor := page["nextCursor"]):
                return ids

    monkeypatch.setattr(orphans, "_LOOKED_AT", looked_at)
    await host.new("parent", message("m"))
    await host.new("fork of nothing", message("m"), parentSessionId="missing")
    for at, (name, parent) in enumerate([("a", "parent"), ("b", "parent"), ("c", "missing"), ("d", "c"), ("e", None)]):
        await host.new(name, message("m", time=T0 - at), createdAt=1, parentSessionId=parent)
        await host.call(
            "session.append", sessionId=name, events=[event("x-origin", sessionId=name, relation="subagent")]
        )
    assert await listed() == ["c", "e"]
    await host.call("session.delete", sessionId="parent")
    assert await listed() == ["a", "b", "c", "e"]
    await host.call("session.restore", sessionId="parent")
    await host.call("session.update", sessionId="e", archived=True)
    assert await listed() == ["c"]
    await host.new("missing")
    assert await listed() == ["c"]
    await host.call("history.append", sessionId="missing", messages=[message("m")])
    assert await listed() == []
