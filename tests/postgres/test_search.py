"""What only PostgreSQL's search has: word lists that replicas share, and entries that an earlier release left out."""

import asyncio
from random import Random

import pytest

from projections.postgres import backfill
from projections.postgres.outdated import OutdatedListings
from projections.postgres.search import SQL, entries, vocabulary
from projections.search.parts import PARTS
from tests.postgres.test_purge import uncommitted, write_as_earlier_release
from tests.projections.test_search import all_hits
from tests.projections.test_search_modes import keys, list_words, random_query, scan, seed_sessions
from tests.redaction.traces import places_of
from tests.support import event, message, turn

EVERYWHERE = {"in": PARTS}


@pytest.fixture
def backend():
    return "postgres"


@pytest.fixture(autouse=True)
def only_the_indexes(monkeypatch):
    monkeypatch.setattr(entries, "_SAMPLE", 1)
    monkeypatch.setattr(entries, "_REACH", 0)


async def with_piece(host, piece):
    return [hit["sessionId"] for hit in await all_hits(host, piece, match="substring", **EVERYWHERE)]


async def test_a_purge_takes_its_words_out_of_the_lists_and_leaves_the_shared_ones_to_be_found(host, monkeypatch):
    await host.new("s", message("a", f"walrus narwhal {'x' * 200}orca"), title="beluga")
    await host.new("t", message("a", "walrus"), title="Kept")
    await host.settle()
    monkeypatch.setattr(vocabulary, "_LIST_WEIGHT", 4000)
    await list_words(host)
    assert await host.sql("TABLE vocabulary_queue") == [] and "word_lists" in await places_of(host, "narwhal")
    assert [await with_piece(host, piece) for piece in ("alru", "xorc", "elug")] == [["t", "s"], ["s"], ["s"]]
    await host.call("session.delete", sessionId="s", purge=True)
    assert await places_of(host, "narwhal", "orca", "beluga") == set()
    assert await with_piece(host, "alru") == ["t"]


async def test_a_list_that_is_being_made_holds_up_a_purge_but_no_commit(host):
    await host.new("s", message("a", "walrus narwhal"))
    await host.new("t", message("a", "walrus"))
    async with uncommitted(host, SQL.make_list, scope="", weight=10**6):
        await host.call("history.upsert", sessionId="s", message=message("a", "walrus again"))
        await host.new("u", message("a", "walrus"))
        purging = asyncio.create_task(host.call("session.delete", sessionId="s", purge=True))
    await purging
    assert await places_of(host, "narwhal") == set()
    assert set(await with_piece(host, "alru")) == {"t", "u"}


async def test_what_an_earlier_release_wrote_is_found_in_every_mode_once_nothing_is_pending(cold, monkeypatch):
    rng, go_on, renew = Random(2), asyncio.Event(), OutdatedListings._renew

    async def held(*args):
        await go_on.wait()
        return await renew(*args)

    written = seed_sessions(cold, rng)
    monkeypatch.setattr(OutdatedListings, "_renew", held)
    monkeypatch.setattr("projections.postgres.outdated._START_SECONDS", 0)
    monkeypatch.setattr(backfill, "_MOST_EVENTS", 10)
    with monkeypatch.context() as patch:
        write_as_earlier_release(patch)
        host = await cold.start()
    await host.call("session.update", sessionId="s0", pinned=True)  # This release's commit leaves it outdated.
    await host.restart()
    narrow = await host.call("session.search", query="retry", limit=1000)
    assert keys(narrow["items"]) == [one[:2] for one in scan(written, {"query": '"retry"', "match": "words"})]
    assert narrow["pending"] == 9
    go_on.set()
    await host.settle()
    nearly_all = {"query": "a", "match": "substring", **EVERYWHERE}
    for params in [nearly_all, *(random_query(rng, written) for _ in range(15))]:
        found = await all_hits(host, limit=1000, **params)
        assert [(hit["sessionId"], hit["messageId"], hit["time"]) for hit in found] == [
            one[:3] for one in scan(written, params)
        ], params


async def test_entries_beyond_a_damaged_frame_are_filled_in_too(cold, monkeypatch):
    cold.seed("s", turn(1, message("a")), turn(2, message("b", "walrus")), [event("session/update", title="Walrus")])
    with monkeypatch.context() as patch:
        write_as_earlier_release(patch)
        host = await cold.start()
    await host.overwrite_commit("s", 0, b"spoiled")
    await (await host.restart()).settle()
    assert keys(await all_hits(host, "walr", match="prefix", **EVERYWHERE)) == [("s", "b"), ("s", "")]
