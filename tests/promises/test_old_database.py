"""A database written by 3e18254 opens whole. If this fails, mend the code: users have such databases."""

import asyncio
import hashlib
import json
from pathlib import Path

import asyncpg
import pytest

from persistence.errors import NotFound
from persistence.postgres.database import MIGRATIONS
from persistence.schema.events import PAYLOADS
from tests.promises.make_folder import MESSAGES, every_event
from tests.promises.test_old_folder import LATER_TYPES, known_part
from tests.support import COMMAND, Host, chunk, message
from tests.users.people import SECRET, sign_in, token

KEPT = Path(__file__).with_name("postgres-1")
ANSWERS = [json.loads(line) for line in (KEPT / "answers.jsonl").read_bytes().splitlines()]
RELEASED = {"0001_sessions.sql": "026904e57658051c97842c98b9796a7cfabd46f1bd028e03cf77e14602eb3416"}


async def rows(database, *tables):
    connection = await asyncpg.connect(database)
    try:
        return [sorted(map(tuple, await connection.fetch(f"TABLE sessiongate.{table}"))) for table in tables]
    finally:
        await connection.close()


async def ask_again(host, skip=()):
    """Each recorded call, with today's answer and the recorded one."""
    await host.settle()
    users = {None: host, "ann": await sign_in(host, token("ann"))}
    for user, method, params, then in ANSWERS:
        if method not in skip:
            yield (user, method, params), known_part(await users[user].call(method, **params), then), then


@pytest.fixture
async def loaded(empty_database):
    connection = await asyncpg.connect(empty_database)
    await connection.execute((KEPT / "dump.sql").read_text("utf-8"))
    await connection.close()
    return empty_database


@pytest.fixture
async def old(loaded, tmp_path):
    yield (host := await Host(tmp_path / "data", loaded).start(jwt_secret=SECRET))
    await host.stop()


def test_a_released_migration_is_never_edited():
    hashes = {file.name: hashlib.sha256(file.read_text("utf-8").encode()).hexdigest() for file in MIGRATIONS}
    assert list(hashes.items())[: len(RELEASED)] == list(RELEASED.items())


async def test_it_is_upgraded_gives_the_recorded_answers_and_reading_changes_no_log(old):
    versions, frames = await rows(old.database, "migrations", "frames")
    assert len(versions) == len(MIGRATIONS) > 1
    async for call, now, then in ask_again(old):
        assert now == then, call
    assert await rows(old.database, "frames") == [frames]


async def test_its_logs_alone_give_the_recorded_answers(old):
    await old.call("gateway.reindex")
    async for call, now, then in ask_again(old, skip=["session.search"]):  # Hits of equal time may change places.
        assert now == then, call


async def test_its_op_receipt_trash_and_open_turn_still_work(old):
    events = await old.events("all")
    retried = await old.call("session.append", sessionId="all", events=every_event(), opId="op-1")
    assert retried["seq"] == next(event["seq"] for event in events if "op" in event)
    assert await old.events("all") == events

    with pytest.raises(NotFound):
        await old.call("session.import", sessionId="gone", source={"kind": "test"}, messages=MESSAGES, once="source-1")
    await old.call("session.restore", sessionId="gone")
    await old.call("history.append", sessionId="gone", messages=[message("next")])
    assert [item["message"] for item in await old.history("gone")] == [*MESSAGES, message("next")]
    assert await old.search("next") == ["next"]
    assert await (await sign_in(old, token("ann"))).call("trash.empty") == {"purged": 1}

    await old.call("session.append", sessionId="open", events=[chunk("ting")])
    await old.call("session.stop", sessionId="open")
    assert [item["message"]["content"][0]["text"] for item in await old.history("open")] == ["Still writing"]


async def test_migrate_reads_it_without_upgrading_it(loaded, cold):
    before = await rows(loaded, "migrations", "sessions", "frames")
    migrate = await asyncio.create_subprocess_exec(*COMMAND, "migrate", "--from", loaded, "--to", cold.data)
    assert await migrate.wait() == 0
    assert await rows(loaded, "migrations", "sessions", "frames") == before and before[0] == [(1,)]

    await cold.start(jwt_secret=SECRET)
    await cold.settle()
    async for call, now, then in ask_again(cold, skip=["session.search"]):
        if call[1] == "trash.list":  # A file also holds its header, so it is larger.
            now, then = ([{**item, "bytes": 0} for item in page["items"]] for page in (now, then))
        assert now == then, call
    with pytest.raises(NotFound):
        await cold.call("session.import", sessionId="gone", source={"kind": "test"}, messages=MESSAGES, once="source-1")


def test_it_holds_every_event_type():
    events = [event for _, method, _, result in ANSWERS if method == "session.events" for event in result["events"]]
    assert {event["type"] for event in events} | LATER_TYPES == {*PAYLOADS, "x-note"}


async def test_it_gets_the_marks_and_outlines_that_its_logs_give(old):
    async def read():
        sessions = await old.rows()
        return [(await old.history(id, marks=True), await old.call("history.prompts", sessionId=id)) for id in sessions]

    upgraded = await read()
    marks = await old.sql("SELECT seq, kind, message_id, body, summary FROM marks ORDER BY 1, 2, 3")
    assert marks and any(outline["items"] for _, outline in upgraded)
    await old.call("gateway.reindex")
    assert await read() == upgraded
    assert await old.sql("SELECT seq, kind, message_id, body, summary FROM marks ORDER BY 1, 2, 3") == marks


async def test_its_sessions_that_have_no_folder_are_found_by_their_facet(old):
    expected = [id for id, row in (await old.rows()).items() if row["cwd"] is None]
    assert expected and list(await old.rows(noCwd=True)) == expected


async def test_a_replica_of_that_release_is_refused_what_it_would_get_wrong(old):
    append = "SELECT append(sid, state, seq, '{}', '{}', NULL, NULL, 'old', true) FROM sessions"
    with pytest.raises(asyncpg.RaiseError, match="this replica must be stopped"):
        await old.sql(append)
    for read in (
        "SELECT body FROM messages",
        "SELECT body FROM context",
        "TABLE words",
        "SELECT cwd, tags FROM sessions",
    ):
        with pytest.raises(asyncpg.SyntaxOrAccessError):
            await old.sql(read)


async def test_its_entries_give_the_recorded_answers_from_segments_too(old):
    await old.settle()
    await old.gateway.index.indexer.catch_up(0)
    assert not await old.sql("TABLE search_queue")
    async for call, now, then in ask_again(old):
        assert now == then, call
