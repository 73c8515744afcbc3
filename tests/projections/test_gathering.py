"""The index takes larger, rarer steps while sessions are busy, and readers do not notice."""

import asyncio

import pytest

from persistence.errors import Damaged
from persistence.schema.events import Chunk, Event, TurnEnd
from persistence.store import Batch, Position
from projections.sqlite import indexer
from projections.sqlite.joining import join_small
from tests.support import T0, message, until


@pytest.fixture
async def busy(host, monkeypatch):
    """A gateway that always counts as busy, and would gather for an hour."""
    await host.new("s", message("first"))
    await host.settle()
    monkeypatch.setattr(indexer, "_BUSY_WRITES_A_SECOND", 0)
    monkeypatch.setattr(indexer, "_LONGEST_GATHER_SECONDS", 3600)
    await add(host, "a", "apple")
    await asyncio.sleep(3 * indexer._GATHER_SECONDS)
    assert host.gateway.index.pending(None) == 1
    return host


async def add(host, id, text=None):
    await host.call("history.append", sessionId="s", messages=[message(id, text)])


async def test_a_page_does_not_wait_for_the_gathering_to_end(busy):
    assert await busy.ids("s") == ["first", "a"]


async def test_nor_does_a_search(busy):
    found = await busy.call("session.search", query="apple")
    assert ([hit["messageId"] for hit in found["items"]], found["pending"]) == (["a"], 0)


@pytest.mark.parametrize(
    ("limit", "value"), [("_BUSY_WRITES_A_SECOND", 500), ("_LONGEST_GATHER_SECONDS", 0), ("_MOST_GATHERED_EVENTS", 3)]
)
async def test_gathering_ends_when_writes_slow_down_or_it_is_old_or_large(busy, monkeypatch, limit, value):
    monkeypatch.setattr(indexer, limit, value)
    await until(lambda: not busy.gateway.index.pending(None))


def commit(seq, data):
    return Batch([Event(type=data.TYPE, seq=seq, time=T0, turn=1, data=data)], Position(seq, seq, 0), 100)


def test_only_plain_commits_are_joined_and_none_is_lost_to_damage_behind_it():
    def log():
        for seq in range(5):
            yield commit(seq, TurnEnd("completed") if seq == 2 else Chunk("m", "text", "."))
        raise Damaged("a bad frame")

    joined = []
    with pytest.raises(Damaged):
        joined.extend(([event.seq for event in batch.events], batch.end.seq) for batch in join_small(log()))
    assert joined == [([0, 1], 1), ([2], 2), ([3, 4], 4)]
