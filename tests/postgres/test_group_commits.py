"""Sessions' commits that share a statement, and what a streamed chunk touches."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest

from persistence.errors import StorageError
from persistence.postgres.database import SQL, Database
from projections.history_rows import OPS_KEPT
from tests.contract.pair import Pair, events_in, said
from tests.support import chunk, event, message, until

IDS = [f"s{number}" for number in range(6)]


@pytest.fixture
def backend():
    return "postgres"


@pytest.fixture
async def pair(tmp_path, database):
    yield (pair := await Pair(tmp_path, database).start())
    await pair.stop()


@pytest.fixture
async def writers(pair):
    return [await pair.create(id, said("first")) for id in IDS]


def append_to_each(writers, id="next"):
    return [asyncio.create_task(writer.append(said(id))) for writer in writers]


@asynccontextmanager
async def locked(database, name):
    other = await asyncpg.connect(database)
    try:
        async with other.transaction():
            await other.execute("SELECT FROM sessiongate.sessions WHERE name LIKE $1 FOR UPDATE", name)
            yield
    finally:
        await other.close()


async def test_commits_that_wait_together_share_one_transaction(pair, writers):
    assert all(await asyncio.gather(*append_to_each(writers)))
    assert len(await pair.sql("SELECT DISTINCT xmin::text FROM frames WHERE last_seq = 1")) == 1
    for writer in writers:
        assert await events_in(writer.log) == writer.events
        assert list((await pair.index.look_up(writer.log, 1, ["first", "next"], ops=False))[0]) == ["first", "next"]


async def test_a_commit_that_lost_a_race_fails_no_other(pair, writers):
    await pair.sql("UPDATE sessions SET seq = seq + 1 WHERE name = 's2'")
    assert [bool(end) for end in await asyncio.gather(*append_to_each(writers))] == [id != "s2" for id in IDS]
    assert len(await pair.sql("SELECT FROM messages WHERE message_id = 'next'")) == len(IDS) - 1


async def test_a_commit_that_the_server_refuses_fails_no_other(pair, writers):
    await pair.sql(f"ALTER TABLE frames ADD CHECK (sid <> {writers[2].log.sid}) NOT VALID")
    ends = await asyncio.gather(*append_to_each(writers), return_exceptions=True)
    assert [isinstance(end, StorageError) for end in ends] == [id == "s2" for id in IDS]
    assert len(await pair.sql("SELECT FROM messages WHERE message_id = 'next'")) == len(IDS) - 1


async def test_a_locked_session_waits_alone(pair, writers):
    async with locked(pair.database, "s0"):
        waiting, *others = append_to_each(writers)
        assert all(await asyncio.gather(*others)) and not waiting.done()
    assert await waiting


async def test_sessions_that_are_locked_one_after_another_hold_up_no_other_owner(pair):
    writers = [await pair.create(f"s{number}") for number in range(14)]
    other = await pair.create("s", owner="ann")
    async with locked(pair.database, "s%"):
        waiting = []
        for writer in writers:
            waiting += append_to_each([writer])
            assert await asyncio.wait_for(other.append(said(writer.header.id)), 20)
    assert all(await asyncio.gather(*waiting))


async def test_a_group_whose_answer_was_lost_is_not_sent_again(cold, monkeypatch):
    fetch, lost = Database.fetch, []

    async def lose_the_answer(db, query, /, **values):
        rows = await fetch(db, query, **values)
        if query == SQL.append and len(rows) > 1 and not lost:
            lost.extend(rows)
            raise StorageError("the connection was lost")
        return rows

    monkeypatch.setattr(Database, "fetch", lose_the_answer)
    host = await cold.start()
    for id in IDS:
        await host.new(id)
    notes = [{"sessionId": id, "events": [event("x-note")]} for id in IDS]
    batch = [{"jsonrpc": "2.0", "id": n, "method": "session.append", "params": note} for n, note in enumerate(notes)]
    async with host.remote.http.post(f"{host.url}/rpc", json=batch) as response:
        assert sum("error" in reply for reply in await response.json()) == len(lost) > 1
    for id in IDS:
        assert [one["type"] for one in await host.events(id)].count("x-note") == 1


async def test_only_the_last_op_ids_are_kept(pair):
    writer = await pair.create("s")
    for start, count in (0, OPS_KEPT - 1), (OPS_KEPT, 3), (2 * OPS_KEPT, OPS_KEPT + 5), (4 * OPS_KEPT, 1):
        await writer.append(*(event("x-note") | {"ignorable": True, "op": {"id": start + n}} for n in range(count)))
        _, ops = await pair.index.look_up(writer.log, writer.end.seq, [], ops=True)
        assert ops == [one.op for one in writer.events if one.op][-OPS_KEPT:]


async def test_a_chunk_changes_only_the_head_and_still_keeps_its_turn_running_elsewhere(host, start):
    async def index_rows():
        tables = "facets", "messages", "search_queue", "changes"
        return [await host.sql(f"TABLE {table}") for table in tables], await host.sql("SELECT listing FROM sessions")

    other = await start(host.database)
    await host.new("s")
    await host.call("session.append", sessionId="s", events=[event("turn/start", 1)])
    await host.call("session.append", sessionId="s", events=[event("user/message", 1, message=message("p"))])
    await host.call("session.append", sessionId="s", events=[chunk("Now the prompt is no longer waiting.")])
    before = await index_rows()
    await asyncio.sleep(0.01)
    await host.call("session.append", sessionId="s", events=[chunk("word")])
    assert await index_rows() == before
    *_, first, last = await host.events("s")
    assert (await other.gateway.index.listing("s")).open_turn.active_at == last["time"] > first["time"]
    log = await other.gateway.store.find("s")
    await host.call("session.append", sessionId="s", events=[chunk("more")])
    await until(lambda: other.gateway.index.replicas.listing_at(log, last["seq"] + 1))
    heard = other.gateway.index.replicas.listing_at(log, last["seq"] + 1)
    assert heard.open_turn.active_at == (await host.events("s"))[-1]["time"]
