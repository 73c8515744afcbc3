"""Importing again into a session that has changed here, or whose transcript has changed in the middle."""

import json
import shutil
from random import Random

import pytest

from gateway.importer import merge, sender
from gateway.remote import Unreachable
from persistence.files.reader import LogReader
from persistence.schema.events import messages_written
from tests.formats.dsh_log import CREATED, Log, call, text
from tests.formats.importing import import_paths
from tests.formats.reading import read
from tests.support import event, message, turn


@pytest.fixture
def run(host, tmp_path):
    async def run(log, rows=None, gateway=None, name="log.jsonl"):
        (outcome,) = [each async for each in import_paths(gateway or host.remote, [log.write(tmp_path / name, rows)])]
        return outcome

    return run


async def messages(host):
    return {item["message"]["id"]: item["message"] for item in await host.history("s")}


async def context(host):
    return [each["id"] for each in (await host.call("history.context", sessionId="s"))["messages"]]


async def gaps(host):
    return [item["message"]["id"] for item in await host.history("s") if "gapBefore" in item]


async def carry_on(host, name):
    await host.call("history.append", sessionId="s", messages=[message(name), message(f"{name}!", role="assistant")])


async def lose_commit_with(host, *wanted):
    """Spoil the frames that hold some messages, where no cache remembers them, and repair the log."""
    await host.stop()
    data, start = bytearray((path := host.path("s")).read_bytes()), 0
    with LogReader(path) as log:
        for batch in log.batches():
            if any(written.id in wanted for each in batch.events for written in messages_written(each.data)):
                data[start : batch.end.offset] = b"?" * (batch.end.offset - start)
            start = batch.end.offset
    path.write_bytes(data)
    shutil.rmtree(host.data / "cache")
    await host.start()
    await host.call("session.repair", sessionId="s")
    assert set(wanted).isdisjoint(await host.ids("s"))


@pytest.mark.contract
async def test_the_rest_of_a_turn_joins_its_start_and_later_turns_follow_what_was_said_here(host, run):
    log = Log().turn(1).start().user("q2").reply("a2", call("c"))
    await run(log)
    await carry_on(host, "own")
    await run(log.result("r2", "c").reply("b2", text("Done")).end().turn(3))
    assert await host.ids("s") == await context(host) == ["q1", "a1", "q2", "a2", "r2", "b2", "own", "own!", "q3", "a3"]
    await run(log.turn(4))
    assert (await host.ids("s"))[-6:] == ["own", "own!", "q3", "a3", "q4", "a4"]


@pytest.mark.parametrize("lost", ["q1", "q2", "q4"])
async def test_a_gap_that_a_repair_left_is_filled_in_place(host, run, lost):
    log = Log().turn(1)
    await run(log)
    await run(log.turn(2))
    await run(log.user("sum", kind="plugin").replacing("q1", "a1").turn(3))
    await host.call("history.upsert", sessionId="s", message=message("a3", "edited", "assistant"))
    await carry_on(host, "own")
    await run(log.turn(4))
    before = await messages(host), await context(host)
    await lose_commit_with(host, lost)
    assert (await run(log)).messages == 2
    assert (await messages(host), await context(host)) == before
    assert (await host.ids("s"), await gaps(host)) == (list(before[0]), [])
    assert "gapAtEnd" not in await host.page("s")
    assert (await run(log)).status == "unchanged"


async def test_a_gap_in_what_was_said_here_stays_marked(host, run):
    log = Log().turn(1)
    await run(log)
    await run(log.turn(2))
    await run(log.turn(3))
    await carry_on(host, "own")
    await run(log.turn(4))
    await lose_commit_with(host, "own", "q2")
    await run(log)
    assert (await host.ids("s"), await gaps(host)) == ([f"{who}{n}" for n in range(1, 5) for who in "qa"], ["q4"])


async def as_the_first_release_imported(host, path, *events):
    source = {"tool": "dsh", "sessionId": "s", "createdAt": CREATED, "version": 0, "path": str(path)}
    await host.call("session.import", sessionId="s", source=source, messages=[], createdAt=CREATED, cwd="/p")
    progress = event("x-import", steps=4, digest="0123456789abcdef", title=None, standIns={})
    await host.call("session.append", sessionId="s", events=[*events, progress])


@pytest.mark.contract
@pytest.mark.parametrize("large", [False, True])
async def test_an_earlier_releases_import_is_mended_and_keeps_edits(host, run, tmp_path, monkeypatch, large):
    if large:
        monkeypatch.setattr(merge, "_REPLACE_BYTES", 0)
    wrong = [message("hint", "hello"), message("q2", "hello"), message("sum", role="assistant")]
    await as_the_first_release_imported(
        host, tmp_path / "log.jsonl", *turn(1, *wrong, message("a2", "hi", "assistant"))
    )
    await host.call("history.upsert", sessionId="s", message=message("q2", "edited"))
    await host.call("history.retract", sessionId="s", messageIds=["a2"])
    await carry_on(host, "own")
    log = Log().start().user("hint", kind="plugin").user("q1", "The first").end().turn(2).turn(3)
    assert (await run(log)).status == "imported"
    assert await host.ids("s") == ["hint", "q1", "q2", "own", "own!", "q3", "a3"]
    assert (await messages(host))["q2"]["content"] == [text("edited")]
    assert (await host.rows())["s"]["title"] == "The first"
    assert (await run(log)).status == "unchanged"


async def test_a_merge_that_is_cut_off_after_each_commit_loses_nothing(host, run, tmp_path, monkeypatch):
    class Drops:
        commits = 0

        async def call(self, method, **params):
            if method == "session.append" and (commits := self.commits) is not None:
                if not commits:
                    raise Unreachable
                self.commits -= 1
            return await host.remote.call(method, **params)

    wrong = message("sum", role="assistant")
    await as_the_first_release_imported(host, tmp_path / "log.jsonl", *turn(1, message("q2", "hello"), wrong))
    await host.call("history.upsert", sessionId="s", message=message("sum", "edited", "assistant"))
    await carry_on(host, "own")
    monkeypatch.setattr(merge, "_REPLACE_BYTES", 0)
    monkeypatch.setattr(merge, "TURN_BYTES", 0)
    log, gateway = Log().turn(1).turn(2).turn(3), Drops()
    for gateway.commits in range(1, 5):
        with pytest.raises(Unreachable):
            await run(log, gateway=gateway)
    await run(log)
    assert await host.ids("s") == ["q1", "a1", "q2", "a2", "sum", "own", "own!", "q3", "a3"]


async def test_a_bad_line_that_is_mended_takes_its_place(host, tmp_path):
    lines = Log().turn(1).turn(2).turn(3).lines()
    (path := tmp_path / "log.jsonl").write_bytes(b"".join([*lines[:6], lines[6][:30] + b"\n", *lines[7:]]))
    (outcome,) = [each async for each in import_paths(host.remote, [path])]
    assert (outcome.status, list(outcome.bad_lines)) == ("imported", [7])
    assert await host.ids("s") == ["q1", "a1", "a2", "q3", "a3"]
    path.write_bytes(b"".join(lines))
    assert [each.messages async for each in import_paths(host.remote, [path])] == [1]
    assert await host.ids("s") == ["q1", "a1", "q2", "a2", "q3", "a3"]


async def test_a_removal_stays_whatever_its_reason_and_even_if_the_id_comes_again(host, run):
    await run(log := Log().turn(1))
    await host.call("history.retract", sessionId="s", messageIds=["a1"], reason="abandoned")
    await run(log.turn(2))
    await run(log.start().reply("a1", text("again")).end())
    assert "a1" not in await host.ids("s")


async def test_a_shorter_copy_changes_nothing_after_a_repair(host, run):
    log = Log().turn(1)
    for number in (2, 3):
        await run(log)
        log.turn(number)
    await run(log)
    await lose_commit_with(host, "q1")
    assert (await run(log, 9, name="copy.jsonl")).status == "skipped"
    assert (list(await host.rows()), await host.ids("s")) == (["s"], ["q2", "a2", "q3", "a3"])


def rewinding_transcript(random):
    """Lines in Claude Code's format, with replies of several lines, tool calls, rewinds and compactions."""
    rows, prompts, parent = [], [], None

    def add(kind, content, reply=None, **fields):
        nonlocal parent
        body = {"role": kind, "content": content} | ({"id": reply} if reply else {})
        row = {"type": kind, "uuid": f"u{len(rows)}", "parentUuid": parent, "sessionId": "s", "message": body}
        rows.append(row | {"timestamp": "2026-01-01T00:00:00Z"} | fields)
        parent = row["uuid"]

    for number in range(7):
        if number > 1 and random.random() < 0.25:
            parent = prompts.pop()
        elif number and random.random() < 0.2:
            add("user", f"Summary {number}", isCompactSummary=True)
        prompts.append(parent)
        add("user", f"Question {number}")
        if random.random() < 0.6:
            add("assistant", [text("Looking")], f"m{number}")
            add("assistant", [{"type": "tool_use", "id": f"c{number}", "name": "ls", "input": {}}], f"m{number}")
            add("user", [{"type": "tool_result", "tool_use_id": f"c{number}", "content": "a b"}])
        add("assistant", [text(f"Answer {number}")], f"n{number}")
    return [json.dumps(row).encode() + b"\n" for row in rows]


@pytest.mark.parametrize("seed", range(8))
async def test_whatever_is_done_here_between_imports_is_kept_and_nothing_moves(host, tmp_path, monkeypatch, seed):
    random, path = Random(seed), tmp_path / "log.jsonl"
    monkeypatch.setattr(sender, "_BATCH_BYTES", random.choice([0, 10_000]))
    lines, count, own, edited, removed, before = rewinding_transcript(random), 0, [], set(), set(), []
    while count < len(lines):
        path.write_bytes(b"".join(lines[: (count := count + random.randint(1, 4))]))
        (outcome,) = [each async for each in import_paths(host.remote, [path])]
        assert (outcome.session_id, outcome.cause) == ("s", None)
        assert [each.status async for each in import_paths(host.remote, [path])] == ["unchanged"]

        stored, source = await messages(host), read(path)
        made_up = {id for id, each in stored.items() if each["content"][0].get("code")}
        theirs = [each for each in source.history if each["id"] not in removed]
        assert [id for id in stored if id not in {*own, *made_up}] == [each["id"] for each in theirs]
        for each in theirs:
            assert stored[each["id"]]["content"] == ([text("edited")] if each["id"] in edited else each["content"])
        assert [id for id in stored if id in own] == own
        assert [id for id in stored if id in before] == [id for id in before if id in stored]
        # The gateway pairs the context's tool results with its calls, so those are left out here.
        expected = [each["id"] for each in source.context if each["id"] not in removed and each["role"] != "tool"]
        given = (await host.call("history.context", sessionId="s"))["messages"]
        assert [each["id"] for each in given if each["id"] not in own and each["role"] != "tool"] == expected

        id, action = random.choice([each["id"] for each in theirs] or [None]), random.randrange(6)
        if action == 0:
            await carry_on(host, f"own{count}")
            own += [f"own{count}", f"own{count}!"]
        elif action == 1 and id:
            await host.call("history.upsert", sessionId="s", message=message(id, "edited", stored[id]["role"]))
            edited.add(id)
        elif action == 2 and id:
            await host.call("history.retract", sessionId="s", messageIds=[id])
            removed.add(id)
        before = await host.ids("s")


async def test_a_damaged_session_is_named_and_gets_its_folder_back_after_a_repair(host, run):
    await run(log := Log().turn(1))
    await host.stop()
    host.path("s").write_bytes(b"?" * 60 + host.path("s").read_bytes()[60:])
    shutil.rmtree(host.data / "cache")
    await host.start()
    assert "sessiongate repair" in (await run(log.turn(2))).cause
    await host.call("session.repair", sessionId="s")
    await run(log)
    assert [(id, row["cwd"], row["messageCount"]) for id, row in (await host.rows()).items()] == [("s", "/p", 4)]


async def test_a_session_that_no_import_wrote_is_left_alone_although_it_has_the_id_and_the_time(host, run):
    await host.new("s", message("q1", "edited"), createdAt=CREATED)
    assert ((await run(Log().turn(1))).claimed_id, await host.ids("s")) == ("s", ["q1"])


async def test_damage_that_only_a_merge_comes_upon_stops_it(host, run):
    await run(log := Log().turn(1))
    start = host.path("s").stat().st_size
    await carry_on(host, "own")
    with host.path("s").open("r+b") as file:
        file.seek(start + 20)
        file.write(b"????")
    assert "sessiongate repair" in (await run(log.turn(2))).cause
