"""What only PostgreSQL's search has: a queue and segments for each owner, and entries that an upgrade left out."""

import asyncio
import json
from random import Random

import pytest

from persistence.errors import StorageError
from persistence.postgres.database import SQL as STORE_SQL
from projections.postgres import backfill
from projections.postgres.search import SQL, entries, indexer
from projections.postgres.search.indexer import Indexer
from projections.search.parts import PARTS
from tests.postgres.test_purge import uncommitted
from tests.postgres.upgrade import hold_back_renewal, undo_later_rows
from tests.projections.test_search import all_hits
from tests.projections.test_search_modes import index_queue, keys, random_query, scan, seed_sessions
from tests.redaction.traces import places_of
from tests.support import event, message, turn, until

EVERYWHERE = {"in": PARTS}


@pytest.fixture
def backend():
    return "postgres"


@pytest.fixture(autouse=True)
def only_when_asked(monkeypatch):
    monkeypatch.setattr(indexer, "_POLL_SECONDS", 3600)


async def with_piece(host, piece):
    return [hit["sessionId"] for hit in await all_hits(host, piece, match="substring", **EVERYWHERE)]


async def check_against_a_scan(host, rng, written, queries=15):
    nearly_all = {"query": "a", "match": "substring", **EVERYWHERE}
    for params in [nearly_all, *(random_query(rng, written) for _ in range(queries))]:
        found = await all_hits(host, limit=1000, **params)
        assert [(hit["sessionId"], hit["messageId"], hit["time"]) for hit in found] == [
            one[:3] for one in scan(written, params)
        ], params


async def test_the_queue_its_segments_and_emptied_segments_all_agree_with_a_scan(cold, monkeypatch):
    monkeypatch.setattr(indexer, "_SEGMENT_WEIGHT", 40_000)
    written = seed_sessions(cold, rng := Random(5))
    host = await cold.start()
    await check_against_a_scan(host, rng, written)
    await index_queue(host)
    assert not await host.sql("TABLE search_queue") and len(await host.sql("TABLE segments")) > 2
    await check_against_a_scan(host, rng, written)
    await host.sql("WITH gone AS (DELETE FROM segment_pages) UPDATE segments SET pages = 0")
    await check_against_a_scan(host, rng, written)
    await index_queue(host)
    assert not await host.sql("SELECT FROM segments WHERE pages = 0")
    await check_against_a_scan(host, rng, written)


async def test_a_replica_indexes_a_queue_by_itself(cold, monkeypatch):
    monkeypatch.setattr(indexer, "_POLL_SECONDS", 0.01)
    monkeypatch.setattr(indexer, "_QUEUE_SECONDS", 0)
    host = await cold.start()
    await host.new("s", message("a", "walrus"))
    async with asyncio.timeout(30):
        while await host.sql("TABLE search_queue"):
            await asyncio.sleep(0.02)
    assert await host.search("walrus") == ["a"]


async def test_small_segments_are_merged_and_lose_what_was_edited_away(host):
    await host.new("s", title="Narwhal")
    for number in range(30):
        await host.call("history.append", sessionId="s", messages=[message(f"m{number}", f"walrus seal{number}")])
        await index_queue(host)
        if number == 0:
            await host.call("history.upsert", sessionId="s", message=message("m0", "orca"))
            await host.call("session.update", sessionId="s", title="Beluga")
        assert await host.search("seal0") == [] == await host.search("narwhal", **EVERYWHERE)
        assert await host.search("beluga", **EVERYWHERE) == [""]
    assert len(await host.sql("TABLE segments")) <= 4
    assert "segment_pages" not in await places_of(host, "seal0", "narwhal")
    assert await host.search("walrus", limit=100) == [f"m{number}" for number in range(29, 0, -1)]


async def test_a_search_reads_nothing_of_another_owner(host):
    for owner in "ann", "bob":
        for method, params in ("session.create", {}), ("history.append", {"messages": [message(owner, "walrus")]}):
            call = {"jsonrpc": "2.0", "id": 1, "method": method, "params": {"sessionId": "s", **params}}
            async with host.remote.http.post(f"{host.url}/rpc?owner={owner}", json=call) as response:
                assert "result" in await response.json()
    await host.new("s", message("ours", "walrus"))
    await index_queue(host)
    await host.sql("UPDATE segments SET directory = 'spoiled' WHERE scope <> ''")
    assert len(await host.sql("TABLE segments")) == 3 and await host.search("walrus") == ["ours"]


async def test_a_purge_takes_its_words_out_at_once_and_leaves_the_shared_ones_to_be_found(host):
    await host.new("s", message("a", f"walrus narwhal {'x' * 20_000}orca"), title="beluga")
    await host.new("t", message("a", "walrus"), title="Kept")
    await index_queue(host)
    assert "segment_pages" in await places_of(host, "narwhal")
    assert [await with_piece(host, piece) for piece in ("alru", "xorc", "elug")] == [["t", "s"], ["s"], ["s"]]
    await host.call("session.delete", sessionId="s", purge=True)
    for _ in range(2):
        assert await places_of(host, "narwhal", "orca", "beluga") == set()
        assert (await with_piece(host, "alru"), await host.search("narwhal")) == (["t"], [])
        await index_queue(host)
    await host.call("session.delete", sessionId="t", purge=True)
    await index_queue(host)
    assert await host.sql("TABLE segments") == await host.sql("TABLE segment_claims") == []


async def test_a_segment_leaves_out_a_session_that_was_purged_after_its_text_was_read(host, monkeypatch):
    await host.new("s", message("a", "walrus narwhal"))
    await host.new("t", message("a", "walrus"), title="Kept")
    read, has_read, go_on = Indexer._tokens, asyncio.Event(), asyncio.Event()

    async def read_and_wait(*args):
        tokens = await read(*args)
        has_read.set()
        await go_on.wait()
        return tokens

    monkeypatch.setattr(Indexer, "_tokens", read_and_wait)
    indexing = asyncio.create_task(index_queue(host))
    await until(has_read.is_set)
    async with uncommitted(host, STORE_SQL.purge, name="s", scope="", keep_present=False, replica="other"):
        go_on.set()
    await indexing
    assert (await places_of(host, "narwhal"), await with_piece(host, "alru")) == (set(), ["t"])
    assert not await host.sql("TABLE search_queue")


async def test_an_id_that_a_failover_gave_out_again_leads_to_no_other_message(host, monkeypatch):
    await host.new("s", message("a", "kept"), message("lost", "walrus"))
    read = Indexer._tokens

    async def lose_the_last_message():
        await host.sql("DELETE FROM search_queue WHERE id = (SELECT id FROM messages WHERE message_id = 'lost')")
        await host.sql(
            "UPDATE messages SET sid = (SELECT sid FROM sessions WHERE name = 't') WHERE message_id = 'lost'"
        )

    async def read_and_fail_over(*args):
        tokens = await read(*args)
        await lose_the_last_message()
        return tokens

    await host.new("t")
    with monkeypatch.context() as patch:
        patch.setattr(Indexer, "_tokens", read_and_fail_over)
        await index_queue(host)
    assert not await host.sql("TABLE segments")

    await host.sql("UPDATE messages SET message_id = 'other' WHERE message_id = 'lost'")
    await host.call("history.upsert", sessionId="s", message=message("lost", "walrus"))
    await index_queue(host)
    assert await host.search("walrus") == ["lost"]
    await lose_the_last_message()
    assert await host.search("walrus") == []


async def test_entries_that_have_ended_are_not_indexed_and_a_search_has_them_cleared_away(host, monkeypatch):
    monkeypatch.setattr(entries, "_MANY_ENDED", 10)
    await host.new("s", message("early", "narwhal"))
    await host.call("history.replace", sessionId="s", messages=[message(f"m{n}", "walrus") for n in range(20)])
    await host.call("session.update", sessionId="s", title="Kept")
    await index_queue(host)
    assert "segment_pages" not in await places_of(host, "narwhal")
    await host.call("history.retract", sessionId="s", messageIds=[f"m{n}" for n in range(20)])
    assert await host.search("walrus") == [] and "segment_pages" in await places_of(host, "walrus")
    await index_queue(host)
    assert "segment_pages" not in await places_of(host, "walrus")


async def test_a_damaged_segment_is_named_and_a_reindex_replaces_it(host):
    await host.new("s", message("a", "walrus"))
    await index_queue(host)
    await host.sql("UPDATE segments SET directory = 'spoiled'")
    await host.new("t", message("b", "walrus"))
    await index_queue(host)
    with pytest.raises(StorageError, match="reindex"):
        await host.search("walrus")
    await host.call("gateway.reindex")
    await index_queue(host)
    assert await host.search("walrus") == ["b", "a"] and not await host.sql("TABLE search_queue")


async def test_a_segment_that_is_being_stored_holds_up_a_purge_but_no_commit(host):
    await host.new("s", message("a", "walrus"))
    await host.new("t", message("a", "walrus"))
    made = 0, 0, 0, 0, 1, [], [1], b"", [(0, " narwhal ", b"")]
    async with uncommitted(host, SQL.store_segment, scope="", made=made):
        await host.call("history.upsert", sessionId="s", message=message("a", "walrus again"))
        await host.new("u", message("a", "walrus"))
        purging = asyncio.create_task(host.call("session.delete", sessionId="s", purge=True))
    await purging
    assert await places_of(host, "narwhal") == set()


async def test_a_message_that_could_not_be_read_for_its_segment_is_found_once_it_can_be(host):
    await host.new("s", message("a", "walrus"), message("b", "walrus"))
    ((sound,),) = await host.sql("SELECT packed FROM messages WHERE message_id = 'a'")
    newer = json.dumps(message("a", content=[{"type": "video"}])).encode()
    await host.sql("UPDATE messages SET packed = $1 WHERE message_id = 'a'", newer)
    await host.sql("UPDATE search_queue SET tokens = NULL")
    await index_queue(host)
    assert not await host.sql("TABLE search_queue") and await host.search("walrus") == ["b"]
    await host.sql("UPDATE messages SET packed = $1 WHERE message_id = 'a'", sound)
    assert (await host.search("walrus"), await host.search("orca")) == (["b", "a"], [])


@pytest.mark.parametrize("indexed_first", [False, True])
async def test_after_an_upgrade_messages_are_found_at_once_and_all_else_once_nothing_is_pending(
    cold, monkeypatch, indexed_first
):
    written = seed_sessions(cold, rng := Random(2))
    monkeypatch.setattr(backfill, "_MOST_EVENTS", 10)
    with monkeypatch.context() as patch:
        hold_back_renewal(patch)
        await undo_later_rows(host := await cold.start())
        await host.call("session.update", sessionId="s0", pinned=True)  # This release's commit leaves it outdated.
        if indexed_first:
            await index_queue(host)
        await host.gateway.index.outdated._count()
        narrow = await host.call("session.search", query="retry", limit=1000)
        assert keys(narrow["items"]) == [one[:2] for one in scan(written, {"query": '"retry"', "match": "words"})]
        assert narrow["pending"] == 9
    await (await host.restart()).settle()
    await check_against_a_scan(host, rng, written)
    await index_queue(host)
    await check_against_a_scan(host, rng, written)


async def test_entries_beyond_a_damaged_frame_are_filled_in_too(cold, monkeypatch):
    cold.seed("s", turn(1, message("a")), turn(2, message("b", "walrus")), [event("session/update", title="Walrus")])
    with monkeypatch.context() as patch:
        hold_back_renewal(patch)
        await undo_later_rows(host := await cold.start())
    await host.sql("TRUNCATE search_queue")
    await host.overwrite_commit("s", 0, b"spoiled")
    await (await host.restart()).settle()
    assert keys(await all_hits(host, "walr", match="prefix", **EVERYWHERE)) == [("s", "b"), ("s", "")]
