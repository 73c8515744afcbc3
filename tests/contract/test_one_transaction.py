"""What only PostgreSQL promises: events commit with their index rows, and replicas share one log."""

import asyncio

import pytest

from persistence.errors import StorageError
from tests.contract.pair import Pair, Writer, events_in, large_notes, said
from tests.support import event


@pytest.fixture
def backend():
    return "postgres"


@pytest.mark.parametrize("table", ["frames", "messages", "search_queue", "ops", "changes"])
async def test_events_and_their_rows_commit_or_fail_together(pair, table):
    writer = await pair.create("s", said("a"))
    commit = [event("session/update", title="Named"), *large_notes(), {**said("b"), "op": {"id": "op"}}]
    before = await pair.index_contents()
    await pair.sql(f"ALTER TABLE {table} ADD CONSTRAINT refuse CHECK (false) NOT VALID")
    with pytest.raises(StorageError):
        await writer.append(*commit)
    with pytest.raises(StorageError):
        await pair.create("other", *commit)
    assert await pair.index_contents() == before

    await pair.sql(f"ALTER TABLE {table} DROP CONSTRAINT refuse")
    batch, _ = await writer.batch(*commit)
    end = await writer.log.append(writer.end, batch)  # The index is not told, and has the rows all the same.
    held, ops = await pair.index.look_up(writer.log, end.seq, ["b"], ops=True)
    assert (list(held), ops, (await pair.index.listing("s")).title) == (["b"], [{"id": "op"}], "Named")


async def test_of_two_replicas_that_append_at_one_end_only_one_stores_anything(pair):
    ours, replica = await pair.create("s"), await Pair(pair.data, pair.database).start("second")
    try:
        theirs = Writer(replica, ours.header)
        theirs.log, theirs.ends = await replica.store.find("s", writing=True), ours.ends
        ends = await asyncio.gather(ours.append(said("ours")), theirs.append(said("theirs")))
        assert ends.count(None) == 1
        winner, loser, id = (ours, theirs, "ours") if ends[0] else (theirs, ours, "theirs")
        await loser.log.refresh()
        assert await events_in(loser.log) == winner.events
        assert list((await pair.index.look_up(ours.log, 0, ["ours", "theirs"], ops=False))[0]) == [id]
        await winner.delete(5)
        await loser.log.refresh()
        assert loser.log.gone
    finally:
        await replica.stop()
