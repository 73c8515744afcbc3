"""Branches of imported sessions, and importing again after a prompt was replaced, retried or restored."""

import pytest

from tests.formats.dsh_log import Log, call, text
from tests.formats.importing import import_paths
from tests.support import message, turn


@pytest.fixture
def run(host, tmp_path):
    async def run(log):
        return [each async for each in import_paths(host.remote, [log.write(tmp_path / "log.jsonl")])]

    return run


async def answer(host, method, **params):
    started = await host.call(method, sessionId="s", **params)
    await host.call("session.append", sessionId="s", events=turn(started["turn"], message("new", role="assistant"))[1:])


async def branches(host):
    return (await host.call("history.branches", sessionId="s"))["items"]


@pytest.mark.parametrize("restores", [False, True])
@pytest.mark.parametrize("method", ["session.prompt", "session.retry"])
async def test_a_grown_transcript_goes_on_after_the_branch_that_was_chosen(host, run, method, restores):
    await run(log := Log().turn(1).turn(2))
    edit = {"content": "mine", "messageId": "mine", "replaces": "q2"} if method == "session.prompt" else {}
    await answer(host, method, **edit)
    chosen = ["q1", "a1", "mine" if edit else "q2", "new"]
    if restores:
        await host.call("history.restore", sessionId="s", asOfSeq=(await branches(host))[0]["seq"])
        chosen = ["q1", "a1", "q2", "a2"]
    before = await branches(host)
    await run(log.turn(3))
    await run(log.turn(4))
    assert await host.ids("s") == [*chosen, "q3", "a3", "q4", "a4"]
    assert await branches(host) == before


@pytest.mark.parametrize("method", ["session.prompt", "session.retry"])
async def test_a_reply_that_was_withdrawn_half_way_stays_out_and_its_rest_is_not_lost(host, run, method):
    await run(log := Log().turn(1).start().user("q2").reply("a2", call("c")))
    edit = {"content": "mine", "messageId": "mine", "replaces": "q2"} if method == "session.prompt" else {}
    await answer(host, method, **edit)
    await run(log.result("r2", "c").reply("b2", text("Done")).end().turn(3))
    assert await host.ids("s") == ["q1", "a1", "mine" if edit else "q2", "new", "r2", "b2", "q3", "a3"]
    assert [one["count"] for one in await branches(host)] == [3 if edit else 2]


@pytest.mark.parametrize("carried_on", [False, True])
async def test_a_stand_in_that_the_transcript_outgrew_is_no_branch(host, run, carried_on):
    await run(log := Log().turn(1).start().user("q2").packed("Hal"))
    assert len(await host.ids("s")) == 4
    if carried_on:
        await host.call("history.append", sessionId="s", messages=[message("own")])
    await run(log.reply("a2", text("Half")).end())
    assert (await host.ids("s"), await branches(host)) == (["q1", "a1", "q2", "a2", *["own"] * carried_on], [])


async def test_a_summary_that_a_retry_dropped_does_not_come_back(host, run):
    await run(log := Log().turn(1).turn(2).user("summary", kind="compaction").replacing("q1", "a2"))
    await answer(host, "session.retry")
    await run(log.turn(3))
    context = (await host.call("history.context", sessionId="s"))["messages"]
    assert [one["id"] for one in context] == await host.ids("s") == ["q1", "a1", "q2", "new", "q3", "a3"]
