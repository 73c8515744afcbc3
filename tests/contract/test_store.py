"""What persistence/store.py promises, on files and on PostgreSQL."""

from contextlib import suppress

import pytest

from persistence.errors import Conflict, Damaged, Gone, NotFound, SessionError, Unsupported
from persistence.names import name_of
from persistence.schema.header import new_header
from persistence.schema.shapes import now_ms
from persistence.store import START
from projections.listing import decode_listing
from tests.contract.pair import ANN, events_in, large_notes, note, numbered
from tests.support import T0, frame

pytestmark = pytest.mark.contract

JUNK = b"not a frame"
NEWER = frame([{"type": "from/the-future", "seq": 2, "time": T0, "data": {}}])


async def four_commits(pair):
    writer = await pair.create("s", note("0"))
    for number in "123":
        await writer.append(note(number))
    return writer


async def trashed(pair, id, deleted_at, *events, **header):
    await (writer := await pair.create(id, *events, **header)).delete(deleted_at)
    return writer


async def texts(pair, name="s"):
    return [one.data["text"] for one in await events_in(await pair.store.find(name))]


# Creating, appending and reading


@pytest.mark.parametrize(("id", "owner"), [("s", None), ("../Odd\0/日本", None), ("長" * 60, "ann")])
async def test_a_created_log_is_found_and_outlasts_a_restart(pair, id, owner):
    writer = await pair.create(id, note("a\0\u2028b"), owner=owner, cwd="/here")
    name = name_of(id, scope := ANN if owner else "")
    assert await pair.store.find(name) is writer.log
    assert (writer.log.name, writer.log.scope, writer.log.seq, writer.end.seq) == (name, scope, 0, 0)
    assert await pair.store.find("other") is None
    await pair.restart()
    log = await pair.store.find(name)
    assert (await log.header(), await events_in(log)) == (writer.header, writer.events)
    assert (log.size, log.deleted_at, log.gone) == (writer.log.size, None, False)


async def test_a_log_may_start_with_no_events(pair):
    writer = await pair.create("s")
    assert (writer.end.seq, await events_in(writer.log)) == (-1, [])
    assert (await writer.append(note())).seq == 0


async def test_a_name_is_taken_only_within_its_scope(pair):
    await pair.create("s", note("first"))
    assert await pair.create("s", note("second")) is None
    assert await pair.create("s", note("hers"), owner="ann")
    assert (await texts(pair), await texts(pair, ANN + "s")) == (["first"], ["hers"])


async def test_an_append_moves_the_end(pair):
    writer = await pair.create("s", note())
    size = writer.log.size
    assert (await writer.append(note(), note())).seq == writer.log.seq == 2
    await writer.log.sync()
    await writer.log.refresh()
    assert writer.log.size > size and not writer.log.gone
    assert await events_in(writer.log) == await events_in(writer.log, to_end_of_file=True) == writer.events


async def test_an_append_at_a_stale_end_stores_nothing(pair):
    writer = await four_commits(pair)
    for stale in writer.ends[:-1]:
        assert await writer.append(note("late"), after=stale) is None
    await writer.append(note("4"))
    assert await texts(pair) == list("01234")


async def test_the_end_of_a_read_can_be_appended_to_after_a_restart(pair):
    writer = await four_commits(pair)
    await pair.restart()
    writer.log = await pair.store.find("s", writing=True)
    end = [batch.end async for batch in writer.log.read()][-1]
    assert await writer.append(note("4"), after=end)
    assert await texts(pair) == list("01234")


async def test_reading_starts_after_any_seq_from_any_earlier_position(pair):
    writer = await pair.create("s", note(), note())
    for count in (1, 3, 2):
        await writer.append(*[note()] * count)
    read_ends = [batch.end async for batch in writer.log.read() if batch.end]
    for near in [START, *writer.ends, *read_ends]:
        for after in range(near.seq, len(writer.events) + 1):
            assert await events_in(writer.log, after, near) == writer.events[after + 1 :], (after, near)


async def test_many_small_commits_are_read_in_order(pair):
    writer = await pair.create("s")
    for _ in range(100):
        await writer.append(note())
    assert await events_in(writer.log) == writer.events


async def test_a_large_commit_is_read_in_pieces(pair):
    writer = await pair.create("s", note())
    await writer.append(*large_notes(), note("y" * 2**20))
    await writer.append(note())
    batches = [batch async for batch in writer.log.read()]
    assert max(len(batch.events) for batch in batches) < 200 and batches[-1].end.seq == writer.end.seq
    for after in (-1, 0, 100, 201):
        assert await events_in(writer.log, after) == writer.events[after + 1 :]


async def test_logs_gives_every_scope_and_the_trash(pair):
    deleted = await trashed(pair, "s", 5, note("deleted"))
    await pair.create("s", owner="ann")
    logs = {(log.name, log.deleted_at): log for log in await pair.store.logs()}
    assert set(logs) == {("s", 5), (ANN + "s", None)}
    assert (await logs["s", 5].header(), await events_in(logs["s", 5])) == (deleted.header, deleted.events)


async def test_locate_gives_a_stamp_only_for_a_file(pair, backend):
    writer = await pair.create("s", note())
    stamp, missing = await pair.store.locate(["s", "missing"])
    assert missing is None and await pair.store.locate(["s"]) == [stamp]
    assert stamp.size == writer.log.size if backend == "files" else stamp is None


# Staging


@pytest.mark.parametrize("events", [[], [note()], large_notes()])
async def test_a_staged_log_is_unseen_until_it_is_published(pair, events):
    async with pair.stage("s", *events) as staged:
        assert await events_in(staged) == numbered(events)
        assert await pair.store.find("s") is None and not await pair.store.logs()
        assert await pair.store.usage("", 1) == (0, 0, 0, 0, [])
        await pair.store.publish(staged)
    assert await events_in(await pair.store.find("s")) == numbered(events)


async def test_a_staged_log_that_is_left_or_fails_is_discarded(pair):
    async def failing():
        for one in numbered(large_notes()):
            yield one
        raise Damaged("the source broke")

    async with pair.stage("s", note()):
        pass
    with pytest.raises(Damaged, match="the source broke"):
        async with pair.stage_stream(new_header("s", T0), failing()):
            pass
    assert await pair.store.find("s") is None
    if pair.database:
        assert not await pair.sql("SELECT sid FROM sessions UNION SELECT sid FROM frames")
    else:
        assert not list((pair.data / "sessions").iterdir())


async def test_publishing_to_a_taken_name_conflicts(pair):
    async with pair.stage("s", note("staged")) as staged:
        writer = await pair.create("s", note("first"))
        with pytest.raises(Conflict):
            await pair.store.publish(staged)
    assert await texts(pair) == ["first"] and not writer.log.gone


async def test_a_replaced_log_is_gone_and_another_object_has_its_name(pair):
    old = await four_commits(pair)
    async with pair.stage("s", note("new")) as staged:
        await pair.store.publish(staged, (old.log, old.end))
    assert old.log.gone and await pair.store.find("s") is not old.log
    assert await old.append(note("late")) is None
    with pytest.raises(Gone):
        await events_in(old.log)
    assert await texts(pair) == ["new"] and len(await pair.store.logs()) == 1


@pytest.mark.parametrize("since", ["written to", "deleted", "made again"])
async def test_replacing_a_log_that_has_changed_conflicts(pair, since):
    old = await pair.create("s", note("old"))
    end = old.end
    async with pair.stage("s", note("staged")) as staged:
        await (old.append(note("more")) if since == "written to" else old.delete(5))
        if since == "made again":
            await pair.create("s", note("again"))
        with pytest.raises(Conflict):
            await pair.store.publish(staged, (old.log, end))
    kept = [one.data["text"] for log in await pair.store.logs() for one in await events_in(log)]
    assert sorted(kept) == {"written to": ["more", "old"], "deleted": ["old"], "made again": ["again", "old"]}[since]


async def test_a_staged_log_can_go_straight_to_the_trash(pair):
    present = await pair.create("s", note("present"))
    async with pair.stage("s", note("staged")) as staged:
        await pair.trash.put(staged, 5, b"")
    assert await texts(pair) == ["present"] and not present.log.gone
    await present.delete(6)
    await pair.trash.restore("s", 5)
    assert await texts(pair) == ["staged"]


# Logs that are gone


async def test_a_deleted_log_stays_gone_when_it_is_restored(pair):
    writer = await trashed(pair, "s", 5, note("kept"))
    assert writer.log.gone and await pair.store.find("s") is None
    await pair.trash.restore("s", 5)
    assert writer.log.gone and await pair.store.find("s") is not writer.log
    assert await writer.append(note("late")) is None
    with pytest.raises(Gone):
        await pair.trash.put(writer.log, 6, b"")
    assert await texts(pair) == ["kept"]


async def test_a_gone_log_never_gives_the_contents_of_its_successor(pair):
    old = await trashed(pair, "s", 5, note("old"))
    await pair.create("s", note("new"))
    with suppress(Gone):
        assert await events_in(old.log) == old.events
    with suppress(Gone):
        assert await old.log.header() == old.header


async def test_deleting_a_gone_log_leaves_its_successor(pair):
    old = await trashed(pair, "s", 5, note("old"))
    new = await pair.create("s", note("new"))
    with pytest.raises(Gone):
        await pair.trash.put(old.log, 6, b"")
    assert not new.log.gone and await pair.trash.deletion_times("s") == [5]


async def test_reading_a_purged_log_raises_gone(pair):
    writer = await pair.create("s", note())
    await pair.trash.purge("s", keep_present=False)
    assert writer.log.gone
    for reading in (writer.log.read(), writer.log.salvage()):
        with pytest.raises(NotFound):
            _ = [one async for one in reading]


# Damage


async def test_reading_stops_at_damage_and_salvage_goes_past_it(pair):
    writer = await four_commits(pair)
    log, read = await pair.overwrite(writer, 2, JUNK), []
    with pytest.raises(Damaged):
        async for batch in log.read():
            read += batch.events
    assert read == writer.events[:2]
    stretches = [stretch async for stretch in log.salvage()]
    assert [stretch.header for stretch in stretches if stretch.header] == [writer.header]
    assert [one.seq for stretch in stretches for one in stretch.events] == [0, 1, 3]
    assert [stretch.size for stretch in stretches if stretch.fault] == [len(JUNK)]


async def test_what_a_later_release_wrote_is_unsupported(pair):
    log = await pair.overwrite(await four_commits(pair), 2, NEWER)
    for reading in (log.read(), log.salvage()):
        with pytest.raises(Unsupported):
            _ = [one async for one in reading]


async def test_a_kept_original_outlasts_its_log_until_a_purge(pair):
    log = await pair.overwrite(await four_commits(pair), 2, JUNK)
    place = await log.keep_original()
    original = await pair.stored(place)
    assert JUNK in original and len(await pair.store.logs()) == 1
    assert (await pair.store.usage("", 0)).aside_bytes == log.size
    assert await log.keep_original() != place
    await pair.trash.put(log, 5, b"")
    await pair.restart()
    assert await pair.stored(place) == original
    await pair.trash.purge("s", keep_present=False)
    assert await pair.store.usage("", 1) == (0, 0, 0, 0, [])


async def test_purging_the_trash_keeps_the_original_of_the_present_log(pair):
    await trashed(pair, "s", 5, note())
    place = await (await pair.create("s", note())).log.keep_original()
    await pair.trash.purge("s", keep_present=True)
    assert await pair.stored(place)


async def test_purging_the_trash_removes_the_original_of_a_repair_that_never_finished(pair):
    log = (await pair.create("s", note())).log
    await log.keep_original()
    await pair.trash.put(log, 5, b"")
    await pair.trash.purge("s", keep_present=True)
    assert await pair.store.usage("", 1) == (0, 0, 0, 0, [])


async def test_the_original_of_a_failed_repair_goes_with_its_log_though_the_id_is_reused(pair):
    log = (await pair.create("s", note())).log
    await log.keep_original()
    await pair.trash.put(log, now_ms() + 1, b"")
    await pair.create("s", note())
    await pair.trash.purge("s", keep_present=True)
    usage = await pair.store.usage("", 1)
    assert (usage.sessions, usage.aside_bytes) == (1, 0)


# The trash


async def test_the_trash_pages_by_time_and_name_within_a_scope(pair):
    items = [(7, "a"), (5, "b"), (5, "a_"), (5, "a0"), (5, "a-z"), (5, "a"), (1, "z")]
    for deleted_at, id in sorted(items, key=lambda item: item[1]):
        await trashed(pair, id, deleted_at)
    await trashed(pair, "a", 6, owner="ann")
    for _ in ("as written", "after a restart"):
        for start, before in enumerate([None, *items]):
            assert [item[:2] for item in await pair.trash.page("", before, 3)] == items[start : start + 3]
        assert [item[:2] for item in await pair.trash.page("", (4, "never there"), 9)] == [(1, "z")]
        assert [item[:2] for item in await pair.trash.page(ANN, None, 9)] == [(6, ANN + "a")]
        assert [await pair.trash.deletion_times(name) for name in ("a", ANN + "a", "none")] == [[7, 5], [6], []]
        await pair.restart()


async def test_a_trashed_log_has_its_size_and_listing(pair):
    writer = await trashed(pair, "s", 5, note(), cwd="/here")
    (item,) = await pair.trash.page("", None, 9)
    assert (item.size, decode_listing(item.listing)) == (writer.log.size, writer.listing)


async def test_restoring_takes_the_log_of_that_time_if_the_name_is_free(pair):
    for deleted_at in (5, 6):
        await trashed(pair, "s", deleted_at, note(str(deleted_at)))
    with pytest.raises(SessionError):
        await pair.trash.restore("s", 4)
    await pair.trash.restore("s", 5)
    with pytest.raises(Conflict):
        await pair.trash.restore("s", 6)
    assert (await texts(pair), await pair.trash.deletion_times("s")) == (["5"], [6])


@pytest.mark.parametrize("keep_present", [True, False])
async def test_a_purge_removes_every_log_of_one_name(pair, keep_present):
    for id, deleted_at, owner in [("s", 5, None), ("s", 6, None), ("s2", 7, None), ("s", 8, "ann")]:
        await trashed(pair, id, deleted_at, owner=owner)
    present = await pair.create("s")
    await pair.trash.purge("s", keep_present=keep_present)
    await pair.trash.purge("never there", keep_present=keep_present)
    assert present.log.gone != keep_present
    left = {("s2", 7), (ANN + "s", 8)} | ({("s", None)} if keep_present else set())
    assert {(log.name, log.deleted_at) for log in await pair.store.logs()} == left


# Receipts and usage


async def test_receipts_outlast_a_purge_and_a_restart(pair):
    first, second = "a" * 32, "b" * 32
    assert not await pair.store.receipts.has(first) and await pair.store.receipts.all() == set()
    for receipts in ([], [first], [first, second, second]):
        await pair.store.receipts.add(receipts)
    await pair.trash.purge(first, keep_present=False)
    await pair.restart()
    assert await pair.store.receipts.has(first) and await pair.store.receipts.all() == {first, second}


async def test_usage_counts_one_scope(pair):
    small, large = await pair.create("small"), await pair.create("large", *large_notes())
    deleted, hers = await trashed(pair, "deleted", 5, note()), await pair.create("s", note(), owner="ann")
    usage = await pair.store.usage("", 1)
    assert (usage.sessions, usage.log_bytes, usage.aside_bytes) == (2, small.log.size + large.log.size, 0)
    assert usage.trash_bytes >= deleted.log.size and usage.largest == [("large", large.log.size)]
    assert await pair.store.usage(ANN, 9) == (1, hers.log.size, 0, 0, [(ANN + "s", hers.log.size)])
