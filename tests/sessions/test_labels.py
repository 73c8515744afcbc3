"""Labels cannot fill the gateway's memory, and a large `meta` still comes back wherever a summary does."""

import gc
import json
import tracemalloc

import pytest

from persistence.errors import InvalidParams
from tests.support import event, message
from tests.users.people import fetch

LARGE = {"notes": "x" * 3 * 2**20}


@pytest.mark.contract
async def test_a_large_meta_is_in_every_summary(host):
    async def metas(method, **params):
        page = await host.call(method, **params)
        found = [item.get("session", item)["meta"] for item in page["items"]]
        return [found, *(await metas(method, cursor=page["nextCursor"]) if page["nextCursor"] else [])]

    socket, other = await host.socket(), {"notes": "y" * 20_000}
    assert (await host.call("session.create", sessionId="s", meta=other))["session"]["meta"] == other
    await socket.call("list.subscribe")
    assert (await host.call("session.update", sessionId="s", meta=LARGE))["session"]["meta"] == LARGE
    await host.call("session.update", sessionId="s", meta=other)
    while (await socket.note())["params"]["session"]["meta"] != other:
        pass
    await socket.link.close()
    await host.call("session.update", sessionId="s", meta=LARGE)
    await host.call("history.append", sessionId="s", messages=[message("a")])
    assert (await host.call("session.fork", sessionId="s", newSessionId="fork"))["session"]["meta"] == LARGE
    await host.restart()
    assert await metas("session.list") == [[LARGE], [LARGE]]
    assert (await host.call("session.open", sessionId="s"))["session"]["meta"] == LARGE
    assert json.loads((await fetch(host, "/export?sessionId=s&format=json"))[1])["session"]["meta"] == LARGE
    for name in ("s", "fork"):
        await host.call("session.delete", sessionId=name)
    assert await metas("trash.list") == [[LARGE], [LARGE]]
    assert (await host.call("session.restore", sessionId="s"))["session"]["meta"] == LARGE
    assert (await host.call("session.update", sessionId="s", meta={"a": 1}))["session"]["meta"] == {"a": 1}


@pytest.mark.contract
async def test_a_large_meta_is_not_kept_in_memory(host):
    async def held():
        await host.settle()
        gc.collect()
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        for number in range(8):
            await host.call("session.create", sessionId=f"s{number}", meta=LARGE)
        while_live = await held()
        await host.restart()
        assert max(while_live, await held()) < 4 * len(LARGE["notes"])
    finally:
        tracemalloc.stop()


async def test_huge_tags_and_folders_are_refused(host):
    await host.new("s")
    await host.call("session.update", sessionId="s", cwd="é" * 32_767, tags=[f"tag {n}" for n in range(5000)])
    with pytest.raises(InvalidParams, match="`cwd` may take at most 128 KiB"):
        await host.call("session.create", cwd="x" * 2**17)
    with pytest.raises(InvalidParams, match="`tags` may take at most 128 KiB"):
        await host.call("session.append", sessionId="s", events=[event("session/update", tags=["x"] * 2**16)])
    text = (await fetch(host, "/export?sessionId=s&format=events"))[1].replace("tag 1", "x" * 200)
    async with host.remote.http.post(f"{host.url}/import", data=text.replace('"id":"s"', '"id":"t"')) as response:
        assert "`tags` may take" in (await response.json())["error"]["message"]


@pytest.mark.contract
@pytest.mark.parametrize("notes", ["small", "x" * 20_000])
async def test_merging_into_meta_keeps_the_other_keys(host, notes):
    await host.new("s", meta={"notes": notes, "plan": {"tier": "free", "seats": 1}, "old": 1, "unset": None})
    await host.restart()
    changes = {"plan": {"tier": "paid"}, "old": None, "absent": None}
    merged = {"notes": notes, "plan": {"tier": "paid"}, "unset": None}
    session = (await host.call("session.update", sessionId="s", mergeMeta=changes, title="Plans"))["session"]
    assert (session["meta"], session["title"]) == (merged, "Plans")
    assert (await (await host.rebuild()).call("session.peek", sessionId="s"))["session"]["meta"] == merged
    await host.settle()
    assert list(await host.rows(meta={"plan": {"tier": "paid"}})) == ["s"]
    with pytest.raises(InvalidParams, match="not both"):
        await host.call("session.update", sessionId="s", meta={}, mergeMeta={})
