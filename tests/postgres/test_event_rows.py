"""The rows of events' types and of annotations, beside a replica of an earlier release."""

import asyncio
import random
import re
from contextlib import contextmanager

import pytest

from persistence.postgres.database import SQL
from tests.sessions.test_annotations import GOOD, Annotated
from tests.sessions.test_event_filter import (
    check_against_the_whole_log,
    check_each_event_is_found,
    live_a_random_life,
    write_a_mixture,
)
from tests.support import chunk, event, message


def write_without_them(patch):
    for query in ("create", "append"):
        text = getattr(SQL, query).replace("store_commit(", "append_commit(")
        patch.setattr(SQL, query, re.sub(r", add_event_types.*", "", text))


async def test_the_types_that_an_earlier_release_wrote_are_found(start, database, monkeypatch):
    host, rng = await start(database), random.Random(3)
    monkeypatch.setattr("projections.postgres.event_rows._STEP_BYTES", 50_000)
    await host.new("s")
    for number in (1, 4):
        await write_a_mixture(host, rng, [number])
        with monkeypatch.context() as earlier:
            write_without_them(earlier)
            await write_a_mixture(host, rng, [number + 1])
        await write_a_mixture(host, rng, [number + 2])
        assert await host.sql("SELECT FROM sessions WHERE event_rows_seq IS NOT NULL")
        await asyncio.gather(*(check_against_the_whole_log(host, random.Random(seed), 4) for seed in range(3)))
        assert not await host.sql("SELECT FROM sessions WHERE event_rows_seq IS NOT NULL")


async def test_a_compaction_before_the_rows_are_added_hides_no_event(start, database, monkeypatch):
    """Its frames are cut into other stretches than the commits were."""
    host = await start(database)
    await host.new("s")
    for _ in range(60):
        with monkeypatch.context() as earlier:
            write_without_them(earlier)
            await host.call("session.append", sessionId="s", events=[event("x-earlier")])
        await host.call("session.append", sessionId="s", events=[event("x-later", text="x" * 6000)])
    await host.call("session.compact", sessionId="s")
    await check_each_event_is_found(host, random.Random(0))


@pytest.mark.parametrize("seed", range(3))
async def test_filters_miss_nothing_however_two_releases_take_turns(start, database, monkeypatch, seed):
    host, rng = await start(database), random.Random(seed)
    monkeypatch.setattr("projections.postgres.event_rows._STEP_BYTES", rng.choice([20_000, 2**20]))

    @contextmanager
    def either_release():
        with monkeypatch.context() as earlier:
            if rng.random() < 0.4:
                write_without_them(earlier)
            yield

    await live_a_random_life(host, rng, either_release)


async def test_an_upgrade_adds_them_in_the_background(start, database):
    host = await start(database)
    await host.new("empty")
    await host.call("session.append", sessionId=await host.new("s"), events=[event("x-note")])
    await host.stop()
    rows = await host.sql("DELETE FROM event_types RETURNING *")
    await host.sql("UPDATE sessions SET event_rows_seq = -1, outdated = true")
    await (await start(database)).settle()
    assert set(await host.sql("SELECT * FROM event_types")) == set(rows) != set()
    assert not await host.sql("SELECT FROM sessions WHERE event_rows_seq IS NOT NULL")


async def test_few_commits_add_a_row_and_a_purge_removes_them(start, database):
    host = await start(database)
    await host.call("session.prompt", sessionId=await host.new("s"), content="Go on")
    before = len(await host.sql("SELECT FROM event_types"))
    for _ in range(300):
        await host.call("session.append", sessionId="s", events=[chunk("word ")])
    assert len(await host.sql("SELECT FROM event_types")) <= before + 5
    await host.call("session.stop", sessionId="s")
    await host.call("session.delete", sessionId="s", purge=True)
    assert not await host.sql("SELECT FROM event_types")


async def test_a_log_that_an_earlier_release_copied_keeps_its_annotations(start, database, monkeypatch):
    chat = Annotated(host := await start(database))
    await host.new("s", message("p"))
    await chat.annotate("p", GOOD)
    with monkeypatch.context() as earlier:
        write_without_them(earlier)
        await chat.call("session.fork", newSessionId="fork")
        await host.call("gateway.reindex")
    assert not await host.sql("SELECT FROM annotations")
    await chat.annotate("p", {"more": 2})
    assert (await chat.annotations("fork"), await chat.annotations()) == ({"p": GOOD}, {"p": GOOD | {"more": 2}})


async def test_replicas_that_annotate_one_message_at_once_lose_no_key(start, database):
    chats = [Annotated(await start(database)) for _ in range(2)]
    await chats[0].host.new("s", message("p"))
    await asyncio.gather(*(chats[n % 2].annotate("p", {str(n): n}) for n in range(40)))
    assert await chats[0].annotations() == {"p": {str(n): n for n in range(40)}}
