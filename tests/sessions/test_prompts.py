"""The outline of a history."""

import pytest

from persistence.errors import Conflict, InvalidParams
from tests.support import T0, busy_worker, event, message, turn


async def outline(host, **params):
    page = await host.call("history.prompts", sessionId="s", **params)
    items = page["items"]
    while page["nextCursor"]:
        page = await host.call(
            "history.prompts", sessionId="s", limit=params.get("limit", 50), cursor=page["nextCursor"]
        )
        items += page["items"]
    return items


async def ids(host, **params):
    return [one["messageId"] for one in await outline(host, **params)]


@pytest.mark.contract
async def test_it_has_what_people_typed_and_nothing_else(cold):
    awkward = 'é🌍\0 \\" \\\\ \\u0000 "source":{"kind":"tool"} \\'
    files = [{"type": "file", "url": "file:///a", "mediaType": "text/plain", "name": name} for name in ("a.txt", "b")]
    said = [
        message("long", "  so\n\nlong " + "x" * 500),
        message("reply", role="assistant"),
        message("system", role="system"),
        message("injected", awkward, source={"at": awkward, "kind": "hook"}),
        message("near", source={"kind": 'us"er'}, meta={"source": {"kind": "user"}}),
        message(',"role":"tool"', awkward, source={"at": {"kind": "x"}, "kind": "user"}, time=5),
        message("meta", meta={"source": {"kind": "hook"}}),
        {"id": "files", "role": "user", "content": files, "time": 6},
        {"id": "image", "role": "user", "content": [{"type": "image", "url": "file:///a"}], "time": 7},
    ]
    cold.seed("s", turn(1, *said))
    host = await cold.start()
    assert [tuple(one.values()) for one in await outline(host, oldest=True)] == [
        ("long", "so long " + "x" * 192, T0),
        (',"role":"tool"', awkward, 5),
        ("meta", "meta", T0),
        ("files", "a.txt, b", 6),
        ("image", "", 7),
    ]


async def check_every_seq(host):
    for seq in range(-1, (await host.call("session.peek", sessionId="s"))["seq"] + 1):
        messages = [item["message"] for item in await host.history("s", asOfSeq=seq)]
        expected = [one["id"] for one in messages if one["role"] == "user"]
        assert await ids(host, asOfSeq=seq, limit=2, oldest=True) == expected
        assert await ids(host, asOfSeq=seq, limit=1) == expected[::-1]


EDITS = [
    event("message/upsert", message=message("b", role="assistant")),
    event("message/upsert", message=message("reply")),
    event("message/retract", messageIds=["c"]),
    event("message/upsert", message=message("c")),
]
START = [message("a", "kept by a delta " * 400), message("reply", role="assistant"), message("b"), message("c")]


@pytest.mark.contract
async def test_it_follows_edits_and_a_cursor_keeps_its_seq(host):
    await host.new("s", *START)
    first = await host.call("history.prompts", sessionId="s", limit=1)
    await host.call("session.append", sessionId="s", events=EDITS)
    await host.call("history.replace", sessionId="s", messages=[message("new"), *START[:2], message("d")])
    await check_every_seq(host)
    assert await ids(host, cursor=first["nextCursor"]) == ["b", "a"]
    await host.new("other")
    with pytest.raises(Conflict):
        await host.call("history.prompts", sessionId="other", cursor=first["nextCursor"])
    with pytest.raises(Conflict):
        await ids(host, asOfSeq=1000)
    with pytest.raises(InvalidParams):
        await ids(host, cursor=(await host.page("s", limit=1))["olderCursor"])


async def test_it_does_not_wait_for_a_busy_index(host, monkeypatch):
    await host.new("s", *START)
    await host.settle()
    with busy_worker(host, monkeypatch):
        await host.call("session.append", sessionId="s", events=EDITS)
        await check_every_seq(host)


@pytest.mark.contract
async def test_a_page_stops_short_of_reading_too_much(host):
    await host.new("s", *(message(id, "word " * 600_000) for id in "abc"))
    assert len((await host.call("history.prompts", sessionId="s"))["items"]) == 1
    assert await ids(host) == ["c", "b", "a"]
