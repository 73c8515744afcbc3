import pytest

from gateway.importer import sender
from gateway.remote import Unreachable
from tests.formats.dsh_log import CREATED, Log, call, text
from tests.formats.importing import import_paths
from tests.torture.mutations import nested


@pytest.fixture
def run(remote, tmp_path):
    async def run(log, rows=None, gateway=remote):
        (outcome,) = [each async for each in import_paths(gateway, [log.write(tmp_path / "log.jsonl", rows)])]
        return outcome

    return run


async def history(remote, session_id="s"):
    page = await remote.call("history.page", sessionId=session_id, limit=1000)
    return [item["message"] for item in page["items"]]


async def context(remote, session_id="s"):
    return (await remote.call("history.context", sessionId=session_id))["messages"]


async def summary(remote, session_id="s"):
    return (await remote.call("session.peek", sessionId=session_id))["session"]


def ids(messages):
    return [message["id"] for message in messages]


def busy_log(session_id="s"):
    log = Log(session_id).turn(1).title("First").start().user("q2").user("hint", kind="plugin")
    log.packed("Look").packed("ing").reply("a2", text("Looking"), call("c1"), call("c2"))
    log.result("r1", "c1", "long").result("r2", "c2", "long")
    log.result("r1", "c1", "short").replacing("r1", "r1").user("sum", kind="plugin").replacing("q1", "a1")
    log.packed("Do").reply("a3", text("Done")).end().title("Second")
    return log.start().user("q4").packed("Cut").end("interrupted").turn(5)


async def test_history_context_and_summary(run, remote):
    outcome = await run(busy_log())
    assert (outcome.status, outcome.messages) == ("imported", 12)
    shown = ["q2", "hint", "a2", "r1", "r2", "a3", "q4", f"dsh-{CREATED + 21_000}", "q5", "a5"]
    assert ids(await history(remote)) == ["q1", "a1", *shown]
    assert ids(await context(remote)) == ["sum", *shown]
    assert (await history(remote))[5]["content"][0]["content"] == [text("long")]
    assert (await context(remote))[4]["content"][0]["content"] == [text("short")]
    expected = {"title": "Second", "cwd": "/p", "createdAt": CREATED, "updatedAt": CREATED + 24_000, "blank": False}
    assert expected.items() <= (await summary(remote)).items()


async def test_a_session_without_messages_stays_blank_and_keeps_its_parent(run, remote):
    log = Log(parentSession="mother").add("plan/mode", {})
    assert [(await run(log)).status, (await run(log)).status] == ["imported", "unchanged"]
    assert {"blank": True, "parentSessionId": "mother"}.items() <= (await summary(remote)).items()


async def test_following_a_file_line_by_line_ends_as_one_import_does(run, remote):
    await run(busy_log("whole"))
    log = busy_log()
    for rows in range(1, len(log.rows) + 1):
        assert (await run(log, rows)).cause is None
        before = await remote.call("session.peek", sessionId="s")
        assert (await run(log, rows)).status == "unchanged"
        assert await remote.call("session.peek", sessionId="s") == before
    assert await history(remote) == await history(remote, "whole")
    assert await context(remote) == await context(remote, "whole")
    assert {"title": "Second", "running": False}.items() <= (await summary(remote)).items()


async def test_a_run_cut_off_after_each_commit_resumes(run, remote, monkeypatch):
    class DropsAfterOneCommit:
        async def call(self, method, **params):
            result = await remote.call(method, **params)
            if method == "session.append":
                raise Unreachable
            return result

    await run(busy_log("whole"))
    monkeypatch.setattr(sender, "_BATCH_BYTES", 0)
    monkeypatch.setattr(sender, "TURN_BYTES", 0)
    for _ in range(12):
        with pytest.raises(Unreachable):
            await run(busy_log(), gateway=DropsAfterOneCommit())
        assert not (await summary(remote))["running"]
    assert (await run(busy_log())).status == "imported"
    assert await history(remote) == await history(remote, "whole")
    assert await context(remote) == await context(remote, "whole")


@pytest.mark.parametrize("titled", [False, True])
async def test_edits_made_here_survive_growth_and_compaction(run, remote, titled):
    log = Log().turn(1).turn(2)
    await run(log.title("Theirs") if titled else log)
    await remote.call("session.update", sessionId="s", title="Mine")
    await remote.call("history.retract", sessionId="s", messageIds=["q2"])
    await remote.call("history.upsert", sessionId="s", message={"id": "a2", "role": "assistant", "content": "edited"})
    await remote.call("history.append", sessionId="s", messages=[{"id": "own", "role": "user", "content": "more"}])
    assert (await run(log)).status == "unchanged"
    await run(log.user("sum", kind="plugin").replacing("q1", "a1").turn(3).title("Theirs again"))
    assert ids(await history(remote)) == ["q1", "a1", "a2", "own", "q3", "a3"]
    assert ids(await context(remote)) == ["sum", "a2", "own", "q3", "a3"]
    assert (await context(remote))[1]["content"] == [text("edited")]
    assert (await summary(remote))["title"] == "Mine"


async def test_a_partial_reply_removed_here_does_not_come_back(run, remote):
    log = Log().start().user("q").packed("Half")
    await run(log)
    await remote.call("history.retract", sessionId="s", messageIds=[f"dsh-{CREATED + 2000}"])
    assert (await run(log)).status == "unchanged"
    await run(log.end("interrupted").turn(2))
    assert ids(await history(remote)) == ["q", "q2", "a2"]


async def test_a_transcript_whose_id_is_taken_gets_a_second_stable_one(run, remote):
    await remote.call("session.create", sessionId="s", cwd="/p")
    await run(Log("t").turn(1))
    for log in [Log().turn(1).turn(2), Log("t", createdAt=5).turn(1).turn(2)]:
        first, second = await run(log), await run(log.turn(3))
        assert first.claimed_id in ("s", "t")
        assert (second.session_id, second.messages) == (first.session_id, 2)
        assert len(await history(remote, first.session_id)) == 6
    assert await history(remote) == []
    assert ids(await history(remote, "t")) == ["q1", "a1"]


async def test_a_file_that_goes_another_way_gets_in_and_a_shorter_copy_is_skipped(run, remote):
    await run(Log().turn(1).turn(2).turn(3))
    for log, last in [(Log().turn(1).turn(4), "a4"), (Log().turn(1).turn(5).turn(6).turn(7), "a7")]:
        assert ids(await history(remote, (await run(log)).session_id))[-1] == last
        assert (await run(log)).status == "unchanged"
    assert (await run(Log().turn(1))).status == "skipped"
    assert ids(await history(remote)) == ["q1", "a1", "q2", "a2", "q3", "a3"]


@pytest.mark.parametrize("purge", [False, True])
async def test_a_deleted_session_stays_deleted_and_its_namesake_goes_on(run, remote, tmp_path, purge):
    await run(Log().turn(1))
    other = await run(Log().turn(2))
    await remote.call("session.delete", sessionId="s", purge=purge)
    assert (await run(Log().turn(2).turn(3))).session_id == other.session_id
    assert "deleted here" in (await run(Log().turn(1).turn(4))).cause
    assert [each.session_id async for each in import_paths(remote, [tmp_path / "log.jsonl"], again=True)] == ["s"]
    assert ids(await history(remote)) == ["q1", "a1", "q4", "a4"]


async def test_any_exception_costs_only_its_own_file(remote, tmp_path):
    class FailsOnOne:
        async def call(self, method, **params):
            if params["sessionId"] == "a":
                raise KeyError("oops")
            return await remote.call(method, **params)

    paths = [Log(name).turn(1).write(tmp_path / f"{name}.jsonl") for name in "ab"]
    assert [each.cause async for each in import_paths(FailsOnOne(), paths)] == ["KeyError: 'oops'", None]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        ({"content": 7}, "content"),
        ({"id": "x" * 201, "content": []}, "length <= 200"),
        ({"content": [], "source": {}}, "needs a `kind`"),
        ({"content": [{"type": "x", "value": nested(120)}]}, "nesting is deeper"),
    ],
)
async def test_a_bad_message_costs_only_its_line(run, remote, bad, cause):
    outcome = await run(Log().turn(1).start().user("q2").add("user/message", bad).end().turn(3))
    assert (outcome.status, list(outcome.bad_lines), cause in outcome.bad_lines[8]) == ("imported", [8], True)
    assert ids(await history(remote)) == ["q1", "a1", "q2", "q3", "a3"]


async def test_a_turn_running_here_is_not_disturbed(run, remote):
    await run(Log().turn(1))
    await remote.call("session.prompt", sessionId="s", content="mine", messageId="own")
    assert "turn running" in (await run(Log().turn(1).turn(2))).cause
    await remote.call("session.stop", sessionId="s")
    await run(Log().turn(1).turn(2))
    assert ids(await history(remote)) == ["q1", "a1", "own", "q2", "a2"]
