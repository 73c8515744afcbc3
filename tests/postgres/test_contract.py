"""What both back ends must answer alike, where a database and a folder are most apt to differ."""

from itertools import product

import pytest

from gateway.sessions.state import SessionState
from persistence.errors import InvalidParams
from persistence.schema.shapes import MAX_INT
from projections.paging import make_cursor
from tests.support import T0, Host, chunk, message

pytestmark = pytest.mark.contract


async def test_the_list_is_newest_first_then_by_code_point_at_any_page_size(host):
    tied = ["B", "a", "a\x00", "a b", "a-b", "ab", "é", "\uffff", "😀"]
    times = {"last": -MAX_INT, "first": MAX_INT, "zero": 0, **dict.fromkeys(reversed(tied), T0)}
    for id, at in times.items():
        await host.new(id, createdAt=at)
    for limit in (1, 5, 12):
        assert list(await host.rows(limit=limit)) == ["first", *tied, "zero", "last"]
    await host.call("session.prompt", sessionId="last", content="now")
    assert list(await host.rows(limit=5)) == ["first", "last", *tied, "zero"]


async def test_filters_combine_and_apply_before_paging(host):
    rows = {}
    for n, (cwd, pinned, archived, tagged) in enumerate(product(["/a", ""], *[[False, True]] * 3)):
        id, blank = f"s{n}", n % 3 == 0
        await host.new(id, *([] if blank else [message("m")]), cwd=cwd, createdAt=2 * T0 - n)
        await host.call("session.update", sessionId=id, pinned=pinned, archived=archived, tags=["x", "t"][: 1 + tagged])
        rows[id] = {"cwd": cwd, "pinned": pinned, "archived": archived, "tag": "t" if tagged else "", "blank": blank}
    for cwd, pinned, archived, tag, hide in product(
        [None, "/a", ""], [None, False, True], [False, True], [None, "t"], [False, True]
    ):
        wanted = {"cwd": cwd, "pinned": pinned, "archived": archived, "tag": tag}
        expected = [
            id
            for id, row in rows.items()
            if all(value in (None, row[key]) for key, value in wanted.items()) and not (hide and row["blank"])
        ]
        assert list(await host.rows(limit=3, hideBlank=hide, **wanted)) == expected, (wanted, hide)


async def test_nul_is_kept_wherever_text_goes(host):
    id, said = "s\x00", message("m\x00", "walrus\x00tusk", meta={"\x00": "\x00"})
    labels = {"cwd": "/\x00", "title": "t\x00", "meta": {"k\x00": ["\x00"]}}
    await host.new("s", message("m", "walrus"), cwd="/")
    await host.new(id, **labels)
    await host.call("session.update", sessionId=id, tags=["\x00"])
    write = {"sessionId": id, "messages": [said], "opId": "\x00"}
    written = await host.call("history.append", **write)
    for step in (host.restart, host.rebuild):
        await step()
        assert await host.call("history.append", **write) == written
        (row,) = (await host.rows(cwd="/\x00", tag="\x00")).values()
        assert row == row | labels | {"sessionId": id, "tags": ["\x00"]}
        assert list(await host.rows(cwd="/")) == ["s"]
        window = await host.page(id, "history.window", messageId="m\x00")
        assert [item["message"] for item in window["items"]] == [said]
        assert await host.search("tusk\x00") == await host.search("walrus", cwd="/\x00") == ["m\x00"]
        assert await host.search("\x00") == []
    await host.call("session.fork", sessionId=id, newSessionId="\x00")
    await host.call("session.delete", sessionId="\x00")
    assert (await host.call("session.restore", sessionId="\x00"))["session"]["parentSessionId"] == id
    assert (await host.call("history.context", sessionId="\x00"))["messages"] == [said]


async def test_numbers_at_the_edge_of_64_bits_are_answered_or_refused_as_bad_input(host):
    await host.new("s", message("a", "walrus"))
    assert (await host.call("session.events", sessionId="s", afterSeq=MAX_INT - 1))["events"] == []
    assert (await host.call("session.list", cursor=make_cursor("list", MAX_INT, "")))["items"] == []
    assert len((await host.call("session.list", cursor=make_cursor("list", -MAX_INT, "")))["items"]) == 1
    for beyond in (MAX_INT + 1, -MAX_INT - 2):
        for method, params in [
            ("session.create", {"createdAt": beyond}),
            ("session.list", {"cursor": make_cursor("list", beyond, "")}),
            ("session.search", {"query": "walrus", "cursor": make_cursor("search", beyond, 0)}),
            ("session.search", {"query": "walrus", "cursor": make_cursor("search", 0, beyond)}),
        ]:
            with pytest.raises(InvalidParams):
                await host.call(method, **params)


async def test_open_is_one_cut_though_another_replica_writes_meanwhile(tmp_path, database, monkeypatch):
    here, there = Host(tmp_path / "here", database), Host(tmp_path / "there", database)

    async def overtaken(state):
        monkeypatch.undo()
        await there.call("session.stop", sessionId="s")
        await here.gateway.store.find("s")

    try:
        await here.start()
        await there.start()
        await here.call("session.prompt", sessionId=await here.new("s"), content="go")
        seq = (await here.call("session.append", sessionId="s", events=[chunk("So")]))["seq"]
        monkeypatch.setattr(SessionState, "fold_new_projections", overtaken)
        opened = await here.call("session.open", sessionId="s")
        assert not (await here.rows())["s"]["running"]
        assert (opened["seq"], opened["session"]["running"], len(opened["drafts"])) == (seq, True, 1)
    finally:
        await here.stop()
        await there.stop()
