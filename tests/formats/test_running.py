"""A tool call that is still running when its transcript is imported."""

import os
from functools import partial

import pytest

from gateway.importer import outgoing
from persistence.schema.shapes import now_ms
from tests.formats import test_codex as codex
from tests.formats.dsh_log import Log, call, text
from tests.formats.importing import import_paths
from tests.formats.reading import write_lines
from tests.support import message, until

pytestmark = pytest.mark.contract


@pytest.fixture
def log():
    log = Log().turn(1).start().user("q2").reply("a2", call("c"), call("d"))
    log.rows[-1]["time"] = now_ms()
    return log


@pytest.fixture
def run(host, tmp_path):
    async def run(log, age=0):
        os.utime(path := log.write(tmp_path / "log.jsonl"), (modified := now_ms() / 1000 - age, modified))
        (outcome,) = [each async for each in import_paths(host.remote, [path])]
        return outcome

    return run


async def state(host):
    codes = [item["message"]["content"][0].get("code") for item in await host.history("s")]
    return (await host.rows())["s"]["running"], list(filter(None, codes))


async def test_it_runs_until_its_result_arrives(host, run, log):
    assert (await run(log)).running
    assert (await run(log)).status == "unchanged"
    assert await state(host) == (True, [])
    await run(log.result("r1", "c"))
    assert await state(host) == (True, [])
    assert not (await run(log.result("r2", "d").reply("b2", text("Done")).end())).running
    assert (await state(host), await host.ids("s")) == ((False, []), ["q1", "a1", "q2", "a2", "r1", "r2", "b2"])
    types = [each["type"] for each in await host.events("s")]
    assert (types.count("turn/start"), types.count("tool/start"), "message/retract" in types) == (2, 2, False)


async def test_its_outcome_is_unknown_once_the_file_has_gone_quiet(host, run, log):
    await run(log)
    await run(log, age=3600)
    assert await state(host) == (False, ["outcome_unknown"] * 2)


async def test_a_fresh_copy_of_an_old_transcript_is_not_running_until_it_grows(host, run):
    await run(log := Log().start().user("q").reply("a", call("c")), age=5)
    assert await state(host) == (False, ["outcome_unknown"])
    await run(log.result("r", "c").reply("b", call("d")))
    assert await state(host) == (True, [])


@pytest.mark.parametrize("ended_by", ["a prompt", "an edit", "time"])
async def test_it_gives_way_here_and_the_real_results_still_arrive(host, run, log, monkeypatch, ended_by):
    write = partial(host.call, sessionId="s")
    if ended_by == "time":
        monkeypatch.setattr(outgoing, "LIVE_SECONDS", 1)
    await run(log)
    imported_at = now_ms()
    if ended_by == "a prompt":
        await write("history.append", messages=[message("own")])
    elif ended_by == "an edit":
        await write("history.upsert", message=message("q1", "edited"))
    else:
        await until(lambda: now_ms() > imported_at + 1000)
        assert not (await state(host))[0]
    await run(log.result("r1", "c").result("r2", "d").end())
    own = ["own"] * (ended_by == "a prompt")
    assert (await state(host), await host.ids("s")) == ((False, []), ["q1", "a1", "q2", "a2", "r1", "r2", *own])


async def test_a_rewind_takes_the_made_up_result_along_with_its_call(host, tmp_path):
    cancelled = [codex.item("function_call", call_id="c", name="ls", arguments="{}")] * 2 + [
        codex.event("turn_aborted")
    ]
    rows = [codex.head(), codex.said("user", "one", id="q1"), codex.said("user", "two"), *cancelled]
    path = write_lines(tmp_path / "rollout.jsonl", [*rows, codex.event("thread_rolled_back", num_turns=1)])
    assert [each.messages async for each in import_paths(host.remote, [path])] == [6]
    assert await host.ids("s") == ["q1"]


async def test_a_compaction_takes_the_made_up_result_along_with_its_call(host, run):
    log = Log().start().user("q1").reply("a1", call("c")).end("aborted")
    await run(log.start().user("sum", kind="plugin").replacing("q1", "a1").end())
    (replaced,) = [each["data"] for each in await host.events("s") if each["type"] == "context/replace"]
    assert [each["id"] for each in replaced["messages"]] == ["sum"]
