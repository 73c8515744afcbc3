"""Purging while another replica is in the middle of a statement, or when something has been left behind."""

import asyncio
from contextlib import asynccontextmanager

import asyncpg
import pytest

from persistence.errors import NotFound
from persistence.postgres.database import SQL, numbered
from projections.postgres.queries import SQL as INDEX_SQL
from tests.projections.test_search_modes import index_queue
from tests.promises.test_old_database import KEPT
from tests.support import Host, event, message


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


async def test_no_text_is_left_in_the_statistics_even_from_before_the_upgrade(empty_database, start):
    database = empty_database
    superuser, name = Host(None, database), database.rpartition("/")[2]
    await superuser.sql(f"CREATE ROLE {name} LOGIN")
    await superuser.sql(f"ALTER DATABASE {name} OWNER TO {name}")
    connection = await asyncpg.connect(url := database.replace("postgres@", f"{name}@"))
    await connection.execute((KEPT / "dump.sql").read_text("utf-8") + ";ANALYZE")
    await connection.close()

    async def leaks():
        """The sampled columns that hold bytes, or that show the word."""
        return {
            column
            for column, text in await superuser.sql(
                "SELECT tablename || '.' || attname, s::text FROM pg_stats s WHERE schemaname = 'sessiongate'"
            )
            if "walrus" in text or "\\x" in text or "token" in column
        }

    assert {"words_by_token.string_to_array", "messages.body", "frames.frame"} < await leaks()
    await (host := await start(url)).settle()
    assert await leaks() == set()
    for n in range(3):
        await index_queue(host)
        id, said = f"walrus{n}", [message(f"walrus{k}", "a walrus") for k in range(3)]
        await host.new(id, *said, title="walrus", cwd="/walrus", meta={"walrus": 1})
        await host.call("session.update", sessionId=id, tags=["walrus"])
        context = event("context/replace", messages=[*said, message("walrus", "walrus" * 20)])
        await host.call("session.append", sessionId=id, events=[context], opId="walrus")
        await host.call("history.retract", sessionId=id, messageIds=["walrus0"], reason="walrus")
    await host.sql("ANALYZE")
    assert await leaks() == set()
