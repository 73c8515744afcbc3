"""The rows of events' types and of annotations, above all after an upgrade."""

import asyncio
import random

from tests.postgres.upgrade import hold_back_renewal, undo_later_rows
from tests.sessions.test_annotations import GOOD, Annotated
from tests.sessions.test_event_filter import (
    check_against_the_whole_log,
    check_each_event_is_found,
    write_a_mixture,
)
from tests.support import chunk, event, message


async def test_the_types_that_an_earlier_release_wrote_are_found(start, database, monkeypatch):
    hold_back_renewal(monkeypatch)
    host, rng = await start(database), random.Random(3)
    monkeypatch.setattr("projections.postgres.event_rows._STEP_BYTES", 50_000)
    await host.new("s")
    await write_a_mixture(host, rng, [1, 2])
    await undo_later_rows(host)
    await write_a_mixture(host, rng, [3])
    await asyncio.gather(*(check_against_the_whole_log(host, random.Random(seed), 4) for seed in range(3)))
    assert not await host.sql("SELECT FROM sessions WHERE event_rows_seq IS NOT NULL")


async def test_a_compaction_before_the_rows_are_added_hides_no_event(start, database, monkeypatch):
    """Its frames are cut into other stretches than the commits were."""
    hold_back_renewal(monkeypatch)
    host = await start(database)
    await host.new("s")
    for number in range(60):
        await host.call("session.append", sessionId="s", events=[event("x-short")])
        await host.call("session.append", sessionId="s", events=[event("x-long", text="x" * 6000)])
        if number == 20:
            await undo_later_rows(host)
    await host.call("session.compact", sessionId="s")
    await check_each_event_is_found(host, random.Random(0))


async def test_an_upgrade_adds_them_in_the_background(start, database):
    host = await start(database)
    await host.new("empty")
    notes = [event("x-note", text="x" * 1000)] * 100
    await host.call("session.append", sessionId=await host.new("s"), events=notes)
    await host.stop()
    await undo_later_rows(host)
    await (host := await start(database)).settle()
    assert await host.sql("TABLE event_types")
    assert not await host.sql("SELECT FROM sessions WHERE event_rows_seq IS NOT NULL")
    await check_each_event_is_found(host, random.Random(0))


async def test_few_commits_add_a_row_and_a_purge_removes_them(start, database):
    host = await start(database)
    await host.call("session.prompt", sessionId=await host.new("s"), content="Go on")
    assert not await host.sql("SELECT FROM event_types")
    for _ in range(300):
        await host.call("session.append", sessionId="s", events=[chunk("word ")])
    assert 0 < len(await host.sql("SELECT FROM event_types")) <= 5
    await host.call("session.stop", sessionId="s")
    await host.call("session.delete", sessionId="s", purge=True)
    assert not await host.sql("SELECT FROM event_types")


async def test_a_log_that_an_earlier_release_copied_keeps_its_annotations(start, database, monkeypatch):
    hold_back_renewal(monkeypatch)
    chat = Annotated(host := await start(database))
    await host.new("s", message("p"))
    await chat.annotate("p", GOOD)
    await chat.call("session.fork", newSessionId="fork")
    await undo_later_rows(host)
    await host.sql("WITH gone AS (DELETE FROM annotations) UPDATE sessions SET lacks_annotations = true")
    await chat.annotate("p", {"more": 2})
    assert (await chat.annotations("fork"), await chat.annotations()) == ({"p": GOOD}, {"p": GOOD | {"more": 2}})


async def test_replicas_that_annotate_one_message_at_once_lose_no_key(start, database):
    chats = [Annotated(await start(database)) for _ in range(2)]
    await chats[0].host.new("s", message("p"))
    await asyncio.gather(*(chats[n % 2].annotate("p", {str(n): n}) for n in range(40)))
    assert await chats[0].annotations() == {"p": {str(n): n for n in range(40)}}
