"""What projections/index.py promises, on SQLite and on PostgreSQL."""

import json

import pytest

from persistence.errors import Gone
from persistence.schema.shapes import Time
from projections.filters import FILTERS, SEARCH_FILTERS, matches
from projections.search.patterns import pattern_for
from projections.search.query import Query
from tests.contract.pair import ANN, events_in, large_notes, note, said
from tests.support import T0, event, message, turn, until

pytestmark = pytest.mark.contract

# Between them, these sessions must give each filter something to find and something to leave out.
VARIED = {
    "blank": [],
    "plain": turn(1, message("m", "word")),
    "here": [*turn(1, message("m", "word")), event("session/update", cwd="/it's\0here", tags=["a", "b'\0"])],
    "pinned": [*turn(1, message("m", "word")), event("session/update", pinned=True, cwd="/there", tags=["a"])],
    "archived": [*turn(1, message("m", "word")), event("session/update", archived=True, pinned=True, tags=["a"])],
    "subagent": [event("x-origin", sessionId="subagent", relation="subagent") | {"ignorable": True}],
    "child": [
        *turn(1, message("m", "word", role="assistant", meta={"model": "tiny"})),
        event("x-origin", sessionId="child", tool="pi", parentSessionId="plain") | {"ignorable": True},
        event("session/update", meta={"a": 1, "b": "\0"}),
    ],
}


async def listed(pair, filters=None, scope="", after=None, count=99):
    return [listing.id for listing in await pair.index.list(scope, filters or {}, after, count)]


async def search(pair, text, scope="", within=None, filters=None, limit=99, cursor=None):
    await pair.settle()
    query = Query(pattern_for(text, "words"), scope, within, filters or {}, limit=limit, cursor=cursor)
    return await pair.index.search(query)


async def found(pair, text, **options):
    return [(hit.session_id, hit.message_id) for hit in (await search(pair, text, **options)).items]


async def history(pair, log, seq=None):
    async def look(view):
        rows = await view.rows.range(view.seq if seq is None else seq, None, 999, older=False)
        return texts(await view.rows.bodies([row.id for row in rows]))

    return await pair.index.read(log, look)


def texts(bodies):
    return [json.loads(body)["content"][0]["text"] for body in bodies]


def values_to_try(filter, listings):
    if filter.type is bool:
        return {False, True}
    if filter.type is Time:
        return {T0 - 2, T0}
    return {value for listing in listings for value in filter.values(listing)}


async def varied(pair):
    return [(await pair.create(id, *events, time=T0 - at)).listing for at, (id, events) in enumerate(VARIED.items())]


# The list


async def test_the_list_is_newest_first_then_by_id_and_pages_within_a_scope(pair):
    order = [("new", T0 + 1), ("B", T0), ("a", T0), ("a-b", T0), ("aa", T0), ("é", T0), ("🚆", T0), ("old", T0 - 1)]
    for id, time in sorted(order, reverse=True):
        await pair.create(id, time=time)
    await pair.create("hers", owner="ann")
    ids = [id for id, _ in order]
    for start, after in enumerate([None, *((-time, id) for id, time in order)]):
        assert await listed(pair, after=after, count=3) == ids[start : start + 3]
    assert await listed(pair, scope=ANN) == ["hers"]
    assert (await pair.index.count(""), await pair.index.count(ANN)) == (len(ids), 1)


@pytest.mark.parametrize("filter", FILTERS, ids=lambda filter: filter.name)
async def test_each_filter_finds_what_its_entry_says_alone_and_with_another(pair, filter):
    listings = await varied(pair)
    values = values_to_try(filter, listings)
    counts = {sum(matches(listing, {filter: value}) for listing in listings) for value in values}
    assert counts - {0, len(listings)}, "add a session to VARIED that this filter tells from the others"
    others = [{other: value} for other in FILTERS for value in values_to_try(other, listings)]
    for filters in (other | {filter: value} for value in values for other in others):
        wanted = [listing for listing in listings if matches(listing, filters)]
        assert await listed(pair, filters) == [listing.id for listing in wanted]
        if wanted:
            assert await listed(pair, filters, after=wanted[0].order) == [listing.id for listing in wanted[1:]]
        assert await listed(pair, filters, ANN) == []


@pytest.mark.parametrize("filter", SEARCH_FILTERS, ids=lambda filter: filter.name)
async def test_each_filter_of_search_agrees_with_the_list(pair, filter):
    for value in values_to_try(filter, await varied(pair)):
        wanted = set(await listed(pair, {filter: value})) - {"blank", "subagent"}
        assert {id for id, _ in await found(pair, "word", filters={filter: value})} == wanted


async def test_a_session_leaves_each_filter_that_it_no_longer_matches(pair):
    writer = await pair.create("s")
    listings = await varied(pair)
    for events in VARIED.values():
        await writer.append(note(), *events)
        for filters in ({filter: value} for filter in FILTERS for value in values_to_try(filter, listings)):
            assert ("s" in await listed(pair, filters)) == matches(writer.listing, filters)


async def test_a_listing_follows_writes_a_restart_and_the_trash(pair):
    writer = await pair.create("s")
    await writer.append(*turn(1, message("m")), event("session/update", title="Named", meta={"k": "\0"}))
    assert await pair.index.listing("s") == writer.listing and await pair.index.listing(ANN + "s") is None
    writer.close()
    await pair.restart()
    await pair.settle()
    assert await pair.index.listing("s") == writer.listing
    await pair.trash.put(await pair.store.find("s"), 5, b"")
    assert (await pair.index.listing("s"), await listed(pair), await pair.index.count("")) == (None, [], 0)
    await pair.trash.restore("s", 5)
    await pair.settle()
    assert await pair.index.listing("s") == writer.listing and pair.index.pending("", listings=True) == 0


async def test_a_staged_log_is_indexed_only_once_it_is_published(pair):
    async with pair.stage("s", said("a", "word"), *large_notes(), said("b")) as staged:
        assert (await listed(pair), await found(pair, "word")) == ([], [])
        await pair.store.publish(staged)
    assert await history(pair, await pair.store.find("s")) == ["word", "b"]
    assert (await listed(pair), await found(pair, "word")) == (["s"], [("s", "a")])


# Reading


async def test_a_read_holds_every_acknowledged_write_and_every_earlier_history(pair):
    steps = [
        (said("a"), ["a"]),
        (said("b"), ["a", "b"]),
        (said("a", "a2"), ["a2", "b"]),
        (event("message/retract", messageIds=["a"]), ["b"]),
        (said("a", "a3"), ["b", "a3"]),
        (event("history/replace", messages=[message("c"), message("b", "b2")]), ["c", "b2"]),
        (note(), ["c", "b2"]),
    ]
    writer = await pair.create("s")
    for one, expected in steps:
        await writer.append(one)
        assert await history(pair, writer.log) == expected
    for seq, (_, expected) in enumerate(steps):
        assert await history(pair, writer.log, seq) == expected


async def test_a_view_gives_places_ranges_versions_and_the_context(pair):
    summary = event("context/replace", messages=[message("summary")])
    writer = await pair.create("s", said("a"), said("b"), said("a", "a2"), summary, said("c"), note())

    async def look(view):
        assert (view.listing, view.seq) == (writer.listing, 5)
        places = await view.rows.places(["a", "b", "c", "none"], 3)
        assert set(places) == {"a", "b"}
        assert [row.seq for row in await view.rows.range(5, places["b"], 9, older=True)] == [1, 2]
        assert [row.seq for row in await view.rows.range(5, places["b"], 9, older=False)] == [1, 4]
        assert [row.seq for row in await view.rows.range(5, None, 1, older=True)] == [4]
        assert [(row.version, row.seq) for row in await view.rows.versions("a", 0, 9)] == [(1, 0), (2, 2)]
        assert [row.version for row in await view.rows.versions("a", 1, 9)] == [2]
        return [text async for bodies in view.rows.context() for text in texts(bodies)]

    assert await pair.index.read(writer.log, look) == ["summary", "c"]


async def test_a_replaced_log_leaves_no_rows(pair):
    old = await pair.create("s", said("a", "before"))
    assert await history(pair, old.log) == ["before"]
    async with pair.stage("s", said("b", "after")) as staged:
        await pair.store.publish(staged, (old.log, old.end))
    with pytest.raises(Gone):
        await history(pair, old.log)
    assert await history(pair, await pair.store.find("s")) == ["after"]
    assert await found(pair, "before") == []


async def test_the_position_before_an_event_leads_to_it(pair):
    writer = await pair.create("s", said("a"))
    for _ in range(3):
        await writer.append(*large_notes()[:60])
    await pair.settle()
    for seq in (0, 1, 60, 61, 180):
        near = await pair.index.position_before(writer.log, seq)
        assert near.seq < seq and await events_in(writer.log, seq - 1, near) == writer.events[seq:]


# Search


async def test_search_finds_current_messages_of_present_sessions_in_one_scope(pair):
    writer = await pair.create("s", said("kept", "Night train to 東京"), said("edited", "train"), said("cut", "train"))
    await writer.append(said("edited", "boat"), event("message/retract", messageIds=["cut"]))
    await pair.create("s", said("hers", "train"), owner="ann")
    await (await pair.create("deleted", said("m", "train"))).delete(5)
    for text in ("TRAIN", "train night", '"night train"', "東京"):
        assert await found(pair, text) == [("s", "kept")]
    for text in ('"train night"', "train boat", "!"):
        assert await found(pair, text) == []
    assert await found(pair, "train", scope=ANN) == [("s", "hers")]


async def test_search_pages_newest_first_or_keeps_within_a_session(pair):
    writers = [await pair.create(f"s{at}", said("m", "word"), time=T0 + 1000 * at) for at in range(3)]
    first = await search(pair, "word", limit=2)
    second = await search(pair, "word", limit=2, cursor=first.next_cursor)
    assert [hit.session_id for hit in first.items + second.items] == ["s2", "s1", "s0"]
    assert (second.next_cursor, second.pending) == (None, 0)
    assert await found(pair, "word", within=writers[1].log) == [("s1", "m")]


# For a writer


async def test_a_checkpoint_and_the_events_after_it_give_the_states(pair):
    writer = await pair.create("s", *turn(1, message("a", "A short log needs no checkpoint. " * 300)))
    await writer.append(event("turn/start", 2), event("user/message", 2, message=message("b")))
    await pair.settle()
    writer.close()
    await pair.restart()
    log = await pair.store.find("s")
    position, saved = await pair.index.checkpoint(log, writer.header)
    states = pair.registry.restore(saved)
    for one in await events_in(log, position.seq, position):
        pair.registry.apply(states, one)
    assert position.seq >= 2 and states == writer.states


async def test_recall_gives_the_ids_at_a_seq_and_the_ops(pair):
    writer = await pair.create("s", said("a"), {**said("b"), "op": {"id": "first"}})
    await writer.append({**event("message/retract", messageIds=["a"]), "op": {"id": "second"}})
    await pair.settle()
    for seq, expected in enumerate([{"a"}, {"a", "b"}, {"b"}]):
        held, ops = await pair.index.look_up(writer.log, seq, ["a", "b", "none"], ops=False)
        assert (set(held), list(ops)) == (expected, [])
    _, ops = await pair.index.look_up(writer.log, 2, [], ops=True)
    assert [op["id"] for op in ops] == ["first", "second"]


async def test_update_never_claims_rows_beyond_the_log(pair):
    writer = await pair.create("s", said("a"))
    await pair.settle()
    assert pair.index.update(writer.log, writer.end, writer.listing, writer.states) == writer.end.seq


async def test_watchers_hear_of_a_log_that_appears_grows_and_goes(pair):
    everything, hers = [], []
    pair.index.watchers.of_all.append(lambda log, listing: everything.append((log.name, log.seq, log.gone)))
    pair.index.watchers.of_scope[ANN] = lambda *change: hers.append(change)
    await pair.create("other")
    writer = await pair.create("s", owner="ann")
    assert (ANN + "s", -1, False) in everything and hers[-1] == (ANN + "s", "s", writer.listing)
    await writer.append(event("session/update", title="Named"))
    assert (ANN + "s", 0, False) in everything and hers[-1][2].title == "Named"
    await writer.delete(5)
    assert (ANN + "s", 0, True) in everything and hers[-1] == (ANN + "s", "s", None)
    await pair.trash.restore(ANN + "s", 5)
    log = await pair.store.find(ANN + "s")
    await until(lambda: log and hers[-1][2] and hers[-1][2].title == "Named", 5)
    assert {name for name, _, _ in hers} == {ANN + "s"}


# Upkeep


@pytest.mark.parametrize("scope", ["", ANN])
async def test_a_rebuild_makes_lost_rows_again_and_the_operators_covers_everyone(pair, scope):
    writers = [await pair.create("s", said("m", "word"), owner=owner) for owner in (None, "ann")]
    await pair.settle()
    for writer in writers:
        writer.close()
    await pair.lose_messages()
    await pair.index.rebuild(scope)
    await pair.settle()
    assert await history(pair, await pair.store.find(ANN + "s")) == ["word"]
    assert await history(pair, await pair.store.find("s")) == ([] if scope else ["word"])
    assert await found(pair, "word", scope=ANN) == [("s", "m")]


@pytest.mark.parametrize("from_scratch", [False, True])
async def test_a_recheck_of_a_sound_log_changes_no_answer(pair, from_scratch):
    writer = await pair.create("s", said("m", "word"))
    await pair.settle()
    writer.close()
    pair.index.recheck(writer.log, from_scratch=from_scratch)
    assert await history(pair, writer.log) == ["word"]
    assert await pair.index.listing("s") == writer.listing


async def test_after_purging_the_index_holds_none_of_the_text(pair):
    await pair.create("kept", said("m", "harmless"))
    await pair.create("s", *turn(1, message("m", "confidential")))
    await pair.settle()
    assert b"confidential" in await pair.index_contents()
    async with pair.index.purging(["s"]):
        await pair.trash.purge("s", keep_present=False)
    assert b"confidential" not in await pair.index_contents()
    assert (await listed(pair), await found(pair, "harmless")) == (["kept"], [("kept", "m")])


async def test_only_the_empty_scope_is_told_the_size(pair):
    await pair.create("s", said("m"), owner="ann")
    await pair.settle()
    assert await pair.index.size("") > 0 and await pair.index.size(ANN) == 0
