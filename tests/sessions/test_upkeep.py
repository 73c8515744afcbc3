import pytest

from persistence.errors import Conflict, Unsupported
from tests.support import chunk, event, frame, message, turn


def flipped(data):
    return data[:20] + bytes([data[20] ^ 1]) + data[21:]


async def test_repair_salvages_both_sides_of_the_damage_and_reports_the_loss(cold):
    frames = cold.seed(
        "s",
        [event("turn/start", 1), event("user/message", 1, message=message("a")), chunk("half")],
        [event("turn/end", 1, status="completed"), *turn(2, message("lost"))[:-1]],
        turn(2, message("c", role="assistant"))[1:],
        cwd="/w",
    )
    damaged = b"".join([*frames[:2], flipped(frames[2]), frames[3]])
    cold.path("s").write_bytes(damaged)
    host = await cold.start()
    assert (await host.call("session.verify", sessionId="s"))["problem"]["kind"] == "damaged"

    report = await host.call("session.repair", sessionId="s")
    (loss,) = report["lost"]
    assert (report["keptEvents"], loss["afterSeq"], loss["events"], loss["bytes"]) == (5, 2, 3, len(frames[2]))
    assert (host.data / report["original"]).read_bytes() == damaged
    assert (report["session"]["damaged"], report["session"]["cwd"]) == (False, "/w")
    assert (await host.call("session.prompt", sessionId="s", content="on", messageId="d"))["turn"] == 3
    await host.restart()
    assert await host.ids("s") == ["a", "reply", "c", "d"]
    assert (await host.call("session.repair", sessionId="s"))["repaired"] is False


@pytest.mark.parametrize("head", [b"", b"junk", "flipped"])
async def test_repair_gives_a_headless_log_a_header(cold, head):
    frames = cold.seed("s", turn(1, message("a", "walrus")))
    cold.path("s").write_bytes((flipped(frames[0]) if head == "flipped" else head) + frames[1])
    host = await cold.start()
    assert (await host.call("session.repair", sessionId="s"))["session"]["title"] == "walrus"
    assert await host.search("walrus") == ["a"]


async def test_damage_that_the_cache_hides_is_found_by_verify(host):
    await host.new("s", message("a"), message("b"))
    cursor = (await host.page("s", limit=1))["olderCursor"]
    host.path("s").write_bytes(host.path("s").read_bytes()[:-9] + b"123456789")
    assert (await host.call("session.verify", sessionId="s"))["problem"]
    assert (await host.page("s"))["status"] == "damaged"
    await host.call("session.repair", sessionId="s")
    with pytest.raises(Conflict):
        await host.page("s", cursor=cursor)


async def test_a_newer_log_is_never_repaired(cold):
    cold.seed("version", version=2)
    cold.seed("type", [event("from/the-future")])
    future = frame([{"type": "from/the-future", "seq": 0, "time": 1, "data": {}}])
    cold.path("behind").write_bytes(cold.seed("behind")[0] + b"junk" + future)
    host = await cold.start()
    for name in ("version", "type", "behind"):
        before = host.path(name).read_bytes()
        with pytest.raises(Unsupported):
            await host.call("session.repair", sessionId=name)
        assert host.path(name).read_bytes() == before


async def test_compacting_keeps_events_cursors_and_op_ids(host):
    await host.new("s", message("a"))
    asked = await host.call("session.prompt", sessionId="s", content="go", opId="ask")
    for n in range(200):
        await host.call("session.append", sessionId="s", events=[chunk(f"word{n} ", 2)])
    assert (await host.call("session.compact", sessionId="s"))["skipped"] == "a turn is open"
    await host.call("session.stop", sessionId="s")
    events, cursor = await host.events("s"), (await host.page("s", limit=2))["olderCursor"]

    done = await host.call("session.compact", sessionId="s")
    assert host.path("s").stat().st_size == done["bytesAfter"] < done["bytesBefore"] / 5
    assert (await host.call("session.compact", sessionId="s"))["skipped"] == "it is compact already"
    for _ in range(2):
        assert await host.events("s") == events
        assert [item["message"]["id"] for item in (await host.page("s", cursor=cursor))["items"]] == ["a"]
        assert await host.call("session.prompt", sessionId="s", content="go", opId="ask") == asked
        await host.restart()


async def test_reindex_rebuilds_all_even_with_catch_up_off_and_stats_count_the_files(cold):
    cold.seed("small", turn(1, message("a")))
    cold.seed("large", *(turn(n, message(f"m{n}")) for n in range(1, 9)))
    host = await cold.start(catch_up=False)
    await host.call("gateway.reindex")
    assert await host.search("m3") == ["m3"]
    stats = await host.call("gateway.stats", limit=1)
    assert stats["logBytes"] == sum(host.path(name).stat().st_size for name in ("small", "large"))
    assert [row["sessionId"] for row in stats["largest"]] == ["large"] and stats["cacheBytes"] > 0
