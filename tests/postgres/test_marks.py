"""Marks and prompts that an earlier release wrote, and what finding them costs."""

from persistence.postgres.log import PostgresLog
from projections.postgres.queries import SQL as INDEX_SQL
from tests.postgres.upgrade import hold_back_renewal, undo_later_rows
from tests.sessions.test_marks import Chat
from tests.support import event, message


async def test_those_of_an_earlier_release_are_added_by_reading_the_log_once(start, database, monkeypatch):
    hold_back_renewal(monkeypatch)
    host = await start(database)
    await host.new("s")
    await (chat := Chat(host)).prompt("p")
    await chat.fail("own", draft="a")
    await chat.append(event("context/replace", messages=[message("gist"), message("p")]))
    await chat.prompt("q")
    withdrawn = await chat.fail("withdrawn")
    await chat.call("history.retract", messageIds=["q"])
    await chat.call("session.retry")
    await chat.fail("again")
    await undo_later_rows(host)
    await chat.prompt("r")
    await chat.fail("new")
    monkeypatch.setattr("projections.postgres.marks._STEP_SECONDS", 0)
    monkeypatch.setattr("projections.history.PREPARING_AFTER_SECONDS", 0)
    assert (await chat.call("history.page"))["status"] == "ready"
    assert (await chat.call("history.page", marks=True))["status"] == "preparing"
    assert await chat.marks() == {"a": ["own", "gist", "again (retry)"], "r": ["new"]}

    await chat.prompt("t")
    monkeypatch.setattr(PostgresLog, "read", None)
    assert await chat.marks(asOfSeq=withdrawn) == {"a": ["own", "gist"], "q": ["withdrawn"]}


async def test_an_upgrade_adds_them_in_the_background(start, database):
    host = await start(database)
    await host.new("s")
    await (chat := Chat(host)).prompt("p")
    await chat.fail("no")
    await host.stop()
    await undo_later_rows(host)
    await (await start(database)).settle()
    assert list(map(tuple, await host.sql("SELECT message_id, marks_seq FROM marks, sessions"))) == [(b"p", None)]


async def test_prompts_are_read_from_their_own_indexes_whatever_the_statistics(start, database):
    host = await start(database)
    await host.new("s", message("p"))
    await host.sql("ANALYZE")
    await host.call("history.append", sessionId="s", messages=[message(f"a{n}", role="assistant") for n in range(500)])
    query = (INDEX_SQL.current_prompts + INDEX_SQL.and_past_prompts).format(direction="DESC")
    for name, value in {"sid": 1, "low": 0, "high": 2**60, "seq": 400, "count": 50}.items():
        query = query.replace(f":{name}", str(value))
    for _ in range(2):
        plan = "\n".join(line for (line,) in await host.sql(f"EXPLAIN {query}"))
        assert "prompts_current" in plan and "prompts_past" in plan
        await host.sql("ANALYZE")
