import sqlite3
from contextlib import closing

import pytest

from persistence.errors import Conflict, Unsupported
from tests.support import chunk, event, frame, message, turn
from tests.users.people import SECRET, sign_in, token


def flipped(data):
    return data[:20] + bytes([data[20] ^ 1]) + data[21:]


@pytest.mark.contract
async def test_repair_salvages_both_sides_of_the_damage_and_reports_the_loss(cold):
    frames = cold.seed(
        "s",
        [event("turn/start", 1), event("user/message", 1, message=message("a")), chunk("half")],
        [event("turn/end", 1, status="completed"), *turn(2, message("lost"))[:-1]],
        turn(2, message("c", role="assistant"))[1:],
        cwd="/w",
    )
    host = await cold.start()
    await host.settle()
    await host.overwrite_commit("s", 1, flipped(frames[2]))
    damaged = await host.stored_commits("s")
    assert (await host.call("session.verify", sessionId="s"))["problem"]["kind"] == "damaged"

    report = await host.call("session.repair", sessionId="s")
    (loss,) = report["lost"]
    assert (loss["afterSeq"], loss["events"], loss["bytes"], loss["recovered"]) == (2, 3, len(frames[2]), 1)
    if host.database:
        sid = int(report["original"].removeprefix("sessiongate.frames, sid "))
        kept = await host.sql("SELECT frame FROM frames WHERE sid = $1 ORDER BY last_seq", sid)
        assert b"".join(frame for (frame,) in kept) == damaged
    else:
        assert (host.data / report["original"]).read_bytes() == frames[0] + damaged
    assert (report["session"]["damaged"], report["session"]["cwd"]) == (False, "/w")
    assert (await host.call("session.prompt", sessionId="s", content="on", messageId="d"))["turn"] == 3
    await host.restart()
    assert await host.ids("s") == ["a", "reply", "lost", "c", "d"]
    assert (await host.call("session.repair", sessionId="s"))["repaired"] is False


@pytest.mark.contract
async def test_an_original_lasts_until_its_own_session_is_purged(cold):
    async def aside():
        return (await cold.call("gateway.stats"))["asideBytes"]

    for name in ("emptied", "purged"):
        cold.seed(name, turn(1, message("a")), turn(2, message("b")))
    await cold.start()
    for name in ("emptied", "purged"):
        await cold.overwrite_commit(name, 0, b"junk")
        await cold.call("session.repair", sessionId=name)
    both = await aside()
    await cold.rebuild()
    await cold.call("session.delete", sessionId="emptied")
    await cold.new("emptied", message("another"))
    assert await aside() == both > 0
    await cold.call("trash.empty")
    assert 0 < await aside() < both
    await cold.call("session.delete", sessionId="purged", purge=True)
    assert await aside() == 0
    assert await cold.ids("emptied") == ["another"]


@pytest.mark.contract
async def test_the_operators_reindex_covers_every_user_and_a_users_only_their_own(cold):
    async def lose_search_entries():
        await cold.settle()
        if cold.database:
            await cold.sql("TRUNCATE search_queue, segments")
        else:
            with closing(sqlite3.connect(cold.data / "cache" / "index.sqlite")) as db, db:
                db.execute("UPDATE messages SET doc = NULL")
                db.execute("DELETE FROM other_entries")
                db.execute("INSERT INTO words (words) VALUES ('delete-all')")

    async def found():
        return [await caller.search("walrus") for caller in callers]

    await cold.start(jwt_secret=SECRET)
    callers = [cold, await sign_in(cold, token("ann")), await sign_in(cold, token("bob"))]
    for caller in callers:
        await caller.new("s", message("m", "walrus"))
    await lose_search_entries()
    await callers[1].call("gateway.reindex")
    assert await found() == [[], ["m"], []]
    await cold.call("gateway.reindex")
    assert await found() == [["m"]] * 3


@pytest.mark.parametrize("backend", ["postgres"])
async def test_reindexing_passes_over_a_damaged_log_and_keeps_its_rows(cold):
    for name in "ab":
        cold.seed(name, turn(1, message(name, "walrus")))
    await cold.start()
    await cold.overwrite_commit("a", 0, b"junk")
    await cold.sql("TRUNCATE search_queue, segments")
    await cold.call("gateway.reindex")
    assert (await cold.ids("a"), await cold.search("walrus")) == (["a"], ["b"])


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
    cold.seed("version", version=3)
    cold.seed("type", [event("from/the-future")])
    future = frame([{"type": "from/the-future", "seq": 0, "time": 1, "data": {}}])
    cold.path("behind").write_bytes(cold.seed("behind")[0] + b"junk" + future)
    host = await cold.start()
    for name in ("version", "type", "behind"):
        before = host.path(name).read_bytes()
        with pytest.raises(Unsupported):
            await host.call("session.repair", sessionId=name)
        assert host.path(name).read_bytes() == before


async def test_reindex_rebuilds_all_even_with_catch_up_off_and_stats_count_the_files(cold):
    cold.seed("small", turn(1, message("a")))
    cold.seed("large", *(turn(n, message(f"m{n}")) for n in range(1, 9)))
    host = await cold.start(catch_up=False)
    await host.call("gateway.reindex")
    assert await host.search("m3") == ["m3"]
    stats = await host.call("gateway.stats", limit=1)
    assert stats["logBytes"] == sum(host.path(name).stat().st_size for name in ("small", "large"))
    assert [row["sessionId"] for row in stats["largest"]] == ["large"] and stats["cacheBytes"] > 0


async def test_repairing_the_header_keeps_an_id_that_is_too_long_for_a_file_name(host):
    id = await host.new("É" * 60, message("a"))
    await host.restart()
    (path,) = (host.data / "sessions").iterdir()
    path.write_bytes(flipped(path.read_bytes()))
    assert (await host.call("session.repair", sessionId=id))["session"]["sessionId"] == id
    assert (list(await host.rows()), await host.ids(id)) == ([id], ["a"])
