import json

import pytest

from persistence.errors import Conflict, Damaged, InvalidParams, NotFound
from tests.support import event, message, turn

MIB = 2**20


def ids(page):
    return [item["message"]["id"] for item in page["items"]]


def sized(id, size):
    return {"id": id, "role": "user", "content": [{"type": "image", "url": "x" * size}]}


@pytest.mark.contract
async def test_a_page_holds_about_four_mebibytes_and_always_one_message(host):
    sizes = {"a": 1.5, "b": 1.5, "c": 1.5, "huge": 5, "d": 1.5, "e": 1.5, "f": 1.5}
    await host.new("s", *(sized(id, int(size * MIB)) for id, size in sizes.items()))
    pages = [await host.page("s")]
    while pages[-1]["olderCursor"]:
        pages.append(await host.page("s", cursor=pages[-1]["olderCursor"]))
    assert [ids(page) for page in pages] == [["e", "f"], ["d"], ["huge"], ["b", "c"], ["a"]]
    assert ids(await host.page("s", cursor=pages[-1]["newerCursor"])) == ["b", "c"]

    alone = await host.page("s", "history.window", messageId="huge")
    assert ids(alone) == ["huge"]
    assert ids(await host.page("s", cursor=alone["olderCursor"])) == ["b", "c"]
    assert ids(await host.page("s", cursor=alone["newerCursor"])) == ["d", "e"]
    assert ids(await host.page("s", "history.window", messageId="e")) == ["d", "e"]


@pytest.mark.contract
async def test_the_bound_counts_bytes_and_not_characters(host):
    await host.new("s", *({**sized(id, 0), "meta": {"text": "历" * (MIB // 2)}} for id in "abc"))
    page = await host.page("s")
    assert ids(page) == ["b", "c"]
    assert len(json.dumps(page, ensure_ascii=False).encode()) < 4 * MIB


@pytest.mark.contract
async def test_versions_are_paged_by_bytes(host):
    await host.new("s", message("other"))
    for _ in range(3):
        await host.call("history.upsert", sessionId="s", message=sized("m", 3 * MIB // 2))
    first = await host.call("history.versions", sessionId="s", messageId="m")
    rest = await host.call("history.versions", sessionId="s", messageId="m", cursor=first["nextCursor"])
    assert [[item["version"] for item in page["items"]] for page in (first, rest)] == [[1, 2], [3]]
    assert rest["nextCursor"] is None
    with pytest.raises(Conflict):
        await host.call("history.versions", sessionId="s", messageId="other", cursor=first["nextCursor"])
    with pytest.raises(InvalidParams, match="cursor"):
        await host.page("s", cursor=first["nextCursor"])


@pytest.mark.contract
async def test_the_largest_page_is_whole(host):
    await host.new("s", *(message(f"m{n}", role="assistant") for n in range(1001)))
    page = await host.page("s", limit=1000)
    assert ids(page) == [f"m{n}" for n in range(1, 1001)]
    assert ids(await host.page("s", cursor=page["olderCursor"])) == ["m0"]


@pytest.mark.contract
async def test_paging_can_start_at_the_oldest_message(host):
    await host.new("s", *map(message, "abcd"))
    await host.call("history.retract", sessionId="s", messageIds=["a"])
    first = await host.page("s", limit=2, oldest=True)
    rest = await host.page("s", cursor=first["newerCursor"], oldest=True)
    assert [[item["message"]["id"] for item in page["items"]] for page in (first, rest)] == [["b", "c"], ["d"]]
    assert first["olderCursor"] is None and rest["newerCursor"] is None


@pytest.mark.contract
async def test_an_empty_session_has_an_empty_page(host):
    await host.new("s")
    empty = {"status": "ready", "seq": -1, "items": [], "olderCursor": None, "newerCursor": None}
    assert await host.page("s") == empty
    assert await host.call("history.context", sessionId="s") == {"seq": -1, "messages": []}
    for method in ("history.window", "history.versions"):
        with pytest.raises(NotFound, match="nobody"):
            await host.call(method, sessionId="s", messageId="nobody")
    with pytest.raises(Conflict, match="not reached"):
        await host.page("s", asOfSeq=2**62)


@pytest.mark.contract
async def test_text_that_is_no_cursor_is_refused(host):
    await host.new("s", message("a"))
    for cursor in ["", "x", "历史", "W10", "_w", "\x00"]:
        with pytest.raises(InvalidParams, match="cursor"):
            await host.page("s", cursor=cursor)


async def test_a_cursor_belongs_to_one_log(cold):
    for name in ("s", "t"):
        cold.seed(name, turn(1, message("a"), message("b")), logId="first")
    host = await cold.start()
    cursor = (await host.page("s", limit=1))["olderCursor"]
    with pytest.raises(Conflict, match="another log"):
        await host.page("t", cursor=cursor)
    await host.stop()
    host.seed("s", turn(1, message("c"), message("d")), logId="second")
    await host.start()
    with pytest.raises(Conflict, match="another log"):
        await host.page("s", cursor=cursor)
    assert await host.ids("s") == ["c", "d"]


@pytest.mark.contract
async def test_a_stored_repeat_of_an_id_reads_as_an_upsert(cold):
    unknown = {**event("future/thing"), "ignorable": True}
    cold.seed("s", turn(1, message("a"), message("b")), [unknown], turn(2, message("a", "again")))
    items = await (await cold.start()).history("s")
    assert [(item["message"], item["version"]) for item in items] == [(message("a", "again"), 2), (message("b"), 1)]


async def test_pages_show_what_precedes_damage(cold):
    cold.seed("s", turn(1, message("a")), [event("history/replace", messages=None)], turn(2, message("b")))
    host = await cold.start()
    for page in (await host.page("s"), await host.page("s", "history.window", messageId="a")):
        assert (page["status"], ids(page)) == ("damaged", ["a"])
        assert "messages" in page["damage"]["cause"]
    with pytest.raises(Damaged):
        await host.call("history.context", sessionId="s")
