"""Branches beside another replica, and after an upgrade."""

from gateway.sessions import branching
from persistence.postgres.log import PostgresLog
from tests.support import message


async def test_a_plan_is_made_again_if_another_replica_writes_first(start, database, monkeypatch):
    one, other = await start(database), await start(database)
    await one.new("s", message("p1"), message("p2"))
    late, plan = [message("late"), message("later")], branching.replace_prompt

    async def plan_and_lose(*args):
        planned = await plan(*args)
        if late:
            await other.call("history.append", sessionId="s", messages=[late.pop(0)])
        return planned

    monkeypatch.setattr(branching, "replace_prompt", plan_and_lose)
    edit = {"sessionId": "s", "content": "q", "messageId": "q", "replaces": "p2", "opId": "op"}
    assert await one.call("session.prompt", **edit) == await other.call("session.prompt", **edit)
    assert await other.ids("s") == ["p1", "q"]
    assert [branch["count"] for branch in (await other.call("history.branches", sessionId="s"))["items"]] == [3]


async def test_those_of_an_earlier_release_are_added_by_reading_the_log_once(start, database, monkeypatch):
    host = await start(database)
    await host.new("s", *map(message, "abcdef"))

    async def branches():
        items = (await host.call("history.branches", sessionId="s"))["items"]
        return [(one["afterMessageId"], one["firstMessageId"], one["count"], one["reason"]) for one in items]

    with monkeypatch.context() as earlier:
        nothing = dict.fromkeys(["first_seq", "last_seq", "removals"])
        earlier.setattr("projections.postgres.preparing.branch_arguments", lambda events: nothing)
        await host.call("history.retract", sessionId="s", messageIds=["e", "f"], reason="old")
        await host.call("history.replace", sessionId="s", messages=[message(id) for id in "abd"])
    await host.call("history.retract", sessionId="s", messageIds=["b"])
    expected = [("a", "b", 1, None), ("b", "c", 1, None), ("d", "e", 2, "old")]
    assert await branches() == expected

    await host.call("history.upsert", sessionId="s", message=message("a", "edited"))
    await host.call("history.retract", sessionId="s", messageIds=["a"])
    monkeypatch.setattr(PostgresLog, "read", None)
    assert await branches() == [(None, "a", 1, None), *expected]
    await host.call("session.delete", sessionId="s", purge=True)
    assert await host.sql("SELECT FROM branches") == []
