"""Purging while another replica is in the middle of a statement, or has left something behind."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest

from persistence.errors import NotFound
from persistence.postgres.database import SQL, numbered
from projections.postgres.queries import SQL as INDEX_SQL
from tests.support import Host, message


@pytest.fixture
async def replica(tmp_path, database):
    host = await Host(tmp_path, database).start()
    await host.new("s", message("a"))
    yield host
    await host.stop()


@asynccontextmanager
async def uncommitted(host, query, **values):
    """Run another replica's statement, and commit it only once something that the block started waits for its lock."""
    text, names = numbered(query)
    other = await asyncpg.connect(host.database, server_settings={"search_path": "sessiongate"})
    try:
        async with other.transaction():
            await other.fetch(text, *(values.get(name) for name in names))
            yield
            async with asyncio.timeout(30):
                while not await host.sql("SELECT FROM pg_locks WHERE NOT granted"):
                    await asyncio.sleep(0.01)
    finally:
        await other.close()


async def states(host):
    return [row["state"] for row in await host.sql("SELECT state FROM sessions ORDER BY sid")]


async def test_emptying_the_trash_spares_a_session_that_is_being_restored(replica):
    await replica.call("session.delete", sessionId="s")
    async with uncommitted(replica, SQL.move, sid=1, old_state="trashed", new_state="present", replica="other"):
        emptying = asyncio.create_task(replica.call("trash.empty"))
    await emptying
    assert await replica.ids("s") == ["a"]


async def test_no_original_is_kept_of_a_log_that_is_being_purged(replica):
    log = await replica.gateway.store.find("s")
    async with uncommitted(replica, SQL.purge, name="s", scope="", keep_present=False, replica="other"):
        keeping = asyncio.create_task(log.keep_original())
    with pytest.raises(NotFound):
        await keeping
    assert await states(replica) == []


async def test_an_original_that_a_purge_could_not_see_is_cleaned_up(replica):
    for id in ("present", "trashed"):
        await (await replica.gateway.store.find(await replica.new(id))).keep_original()
    await replica.call("session.delete", sessionId="trashed")
    async with uncommitted(replica, SQL.keep_original, sid=1):
        purging = asyncio.create_task(replica.call("session.delete", sessionId="s", purge=True))
    await purging
    await replica.sql(INDEX_SQL.forget_originals)
    assert await states(replica) == ["present", "aside", "trashed", "aside"]


@pytest.mark.parametrize("reused", [False, True])
async def test_emptying_the_trash_removes_a_staged_copy_that_a_crash_left(replica, reused):
    await (await replica.gateway.store.find("s")).keep_original()
    await replica.sql("UPDATE sessions SET state = 'staged' WHERE state = 'aside'")
    await replica.call("session.delete", sessionId="s")
    if reused:
        await replica.new("s")
    await replica.call("trash.empty")
    assert await states(replica) == (["present"] if reused else [])
