"""Purging while another replica is in the middle of a statement, or when something has been left behind."""

import asyncio
import re
from contextlib import asynccontextmanager, nullcontext

import asyncpg
import pytest

from persistence.errors import NotFound
from persistence.postgres import database as schema
from persistence.postgres.database import SQL, numbered
from projections.postgres.outdated import OutdatedListings
from projections.postgres.queries import SQL as INDEX_SQL
from projections.postgres.replicas import Replicas
from projections.postgres.rows import RowChanges
from projections.postgres.search import vocabulary
from tests.projections.test_search_modes import list_words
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


def write_as_earlier_release(patch):
    patch.setattr(RowChanges, "set_title", lambda *_: None)
    for query in ("create", "append"):
        text = getattr(SQL, query).replace("store_commit(", "append(")
        patch.setattr(SQL, query, re.sub(r",\s+:subagent[^)]*|, change_usage\(.*\)", "", text, flags=re.DOTALL))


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


async def test_no_text_is_left_in_the_statistics_even_from_before_the_upgrade(database, start, monkeypatch):
    superuser, name = Host(None, database), database.rpartition("/")[2]
    await superuser.sql(f"CREATE ROLE {name} LOGIN")
    await superuser.sql(f"ALTER DATABASE {name} OWNER TO {name}")

    async def write_analyse_and_purge(host, listing_words=False):
        for n in range(3):
            id, said = f"walrus{n}", [message(f"walrus{k}", "a walrus") for k in range(3)]
            await host.new(id, *said, title="walrus", cwd="/walrus", meta={"walrus": 1})
            await host.call("session.update", sessionId=id, tags=["walrus"])
            context = event("context/replace", messages=[*said, message("walrus", "walrus" * 20)])
            await host.call("session.append", sessionId=id, events=[context], opId="walrus")
            await host.call("history.retract", sessionId=id, messageIds=["walrus0"], reason="walrus")
        if listing_words:
            await list_words(host)
        await host.sql("ANALYZE")
        for n in range(3):  # The method would look for attachments, which the old schema has no tables for.
            await host.gateway.store.trash.purge(f"walrus{n}", keep_present=False)

    async def leaks():
        query = "SELECT tablename || '.' || attname, s::text FROM pg_stats s WHERE schemaname = 'sessiongate'"
        telltales = "walrus", b"walrus".hex(), "28b52ffd"  # The last begins a Zstandard frame.
        return {column for column, text in await superuser.sql(query) if any(one in text for one in telltales)}

    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", schema.MIGRATIONS[:2])
        patch.setattr(Replicas, "_heartbeat", lambda self: asyncio.sleep(0))  # It writes a column that came later.
        patch.setattr(OutdatedListings, "being_renewed", lambda self: nullcontext())
        write_as_earlier_release(patch)
        host = await start(database.replace("postgres@", f"{name}@"))
        await write_analyse_and_purge(host)
    assert {"words_by_token.string_to_array", "context.body", "ops.op", "frames.frame"} < await leaks()
    await host.restart()
    assert await leaks() == set()
    monkeypatch.setattr(vocabulary, "_LIST_WEIGHT", 1)
    await write_analyse_and_purge(host, listing_words=True)
    assert await leaks() == set()
