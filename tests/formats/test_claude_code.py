import json
import random
from pathlib import Path

import pytest

from tests.formats.importing import import_paths
from tests.formats.reading import check_growth, read

SAMPLES = Path(__file__).parents[3] / "shared/samples/claude-code"


def row(kind, uuid, parent, content=None, reply=None, **more):
    base = {"type": kind, "uuid": uuid, "parentUuid": parent, "timestamp": "2026-01-01T00:00:00Z", "cwd": "/p"}
    return base | {"message": {"id": reply, "content": content or uuid, "usage": {"output_tokens": 3}}} | more


def call(uuid, parent, reply):
    return row("assistant", uuid, parent, [{"type": "tool_use", "id": f"c-{uuid}", "name": "ls", "input": {}}], reply)


def result(uuid, parent):
    return row("user", uuid, parent, [{"type": "tool_result", "tool_use_id": f"c-{parent}", "content": "ok"}])


def compaction(uuid, parent):
    boundary = {"type": "system", "subtype": "compact_boundary", "uuid": f"b-{uuid}", "parentUuid": None}
    return [boundary | {"logicalParentUuid": parent}, row("user", uuid, f"b-{uuid}", isCompactSummary=True)]


def write(path, rows, session="s"):
    path.write_text("".join(json.dumps({"sessionId": session} | each) + "\n" for each in rows))
    return path


async def run(remote, path):
    (outcome,) = [each async for each in import_paths(remote, [path])]
    assert outcome.cause is None
    return outcome


async def state(remote, session="s"):
    page = await remote.call("history.page", sessionId=session, limit=1000)
    context = await remote.call("history.context", sessionId=session)
    return [item["message"] for item in page["items"]], context["messages"]


def ids(messages):
    return " ".join(message["id"] for message in messages)


def random_rows(seed):
    """A transcript, and the ids of its live branch."""
    chance = random.Random(seed)
    rows, branches, tip = [], {None: []}, None
    for n in range(7):
        if n and chance.random() < 0.4:
            tip = chance.choice(list(branches))
        shown = branches[tip]
        if tip and chance.random() < 0.25:
            rows += compaction(f"s{n}", tip)
            tip = f"s{n}"
        q, a, b, r, t, z = (f"{letter}{n}" for letter in "qabrtz")
        middle = [call(b, a, a), result(r, a)]
        chance.shuffle(middle)
        rows += [row("user", q, tip), call(a, q, a), *middle, result(t, b)]
        rows.append(row("assistant", z, chance.choice([r, t]), reply=z))
        tip, branches[z] = z, [*shown, q, a, r, t, z]
    return rows, " ".join(branches[tip])


async def test_a_conversation_keeps_its_parts(remote, tmp_path):
    rows = [
        {"type": "custom-title", "customTitle": "Mine"},
        row("user", "meta", None, isMeta=True),
        row("user", "cmd", "meta", "<command-name>/model</command-name>"),
        row("user", "q", "cmd", "<system-reminder>x</system-reminder> Look"),
        row("assistant", "a", "q", [{"type": "thinking", "thinking": "Hm"}], "m"),
        *[call("a2", "a", "m"), result("r2", "a2"), call("a3", "a2", "m"), result("r3", "a3")],
        *compaction("sum", "r2"),
        row("assistant", "z", "sum"),
        {"type": "ai-title", "aiTitle": "Guessed"},
        {"type": "novel"},
    ]
    assert (await run(remote, write(tmp_path / "f.jsonl", rows))).unknown_kinds == {"novel": 1}
    history, context = await state(remote)
    assert (ids(history), ids(context)) == ("meta cmd q-context q a r2 r3 z", "sum z")
    assert [each.get("source", {}).get("kind") for each in history[:4]] == ["context", "command", "context", None]
    assert [block["type"] for block in history[4]["content"]] == ["reasoning", "tool-call", "tool-call"]
    session = (await remote.call("session.peek", sessionId="s"))["session"]
    assert (session["title"], session["cwd"], session["createdAt"]) == ("Mine", "/p", 1767225600000)
    events = (await remote.call("session.events", sessionId="s"))["events"]
    assert [e["data"]["usage"] for e in events if e["type"] == "assistant/message"] == [{"output_tokens": 3}] * 2


async def test_a_rewind_past_a_compaction_restores_the_context(remote, tmp_path):
    rows = [row("user", "q", None), row("assistant", "a", "q"), *compaction("sum", "a"), row("user", "old", "sum")]
    await run(remote, write(tmp_path / "f.jsonl", [*rows, row("user", "new", "a")]))
    assert [ids(each) for each in await state(remote)] == ["q a new"] * 2


async def test_a_line_without_an_id_is_not_an_abandoned_branch(remote, tmp_path):
    rows = [row("user", "q", None), row("user", None, "q", "More"), row("assistant", "a", "q")]
    await run(remote, write(tmp_path / "f.jsonl", rows))
    assert ids((await state(remote))[0]) == "q line-2 a"


async def test_subagents_and_resumed_copies_get_their_own_ids(remote, tmp_path):
    agent = await run(remote, write(tmp_path / "a.jsonl", [row("user", "q", None, isSidechain=True, agentId="7")]))
    assert agent.session_id == "s-agent-7"
    assert (await remote.call("session.peek", sessionId="s-agent-7"))["session"]["parentSessionId"] == "s"
    name = "11111111-2222-4333-8444-555555555555"
    assert (await run(remote, write(tmp_path / f"{name}.jsonl", [row("user", "q", None)]))).session_id == name


@pytest.mark.parametrize("seed", range(10))
def test_a_grown_file_gives_the_old_steps_first(tmp_path, seed):
    rows, live = random_rows(seed)
    assert check_growth(path := write(tmp_path / "f.jsonl", rows))
    assert " ".join(read(path).ids) == live


@pytest.mark.parametrize("seed", range(5))
async def test_line_by_line_equals_whole(remote, tmp_path, seed):
    rows, live = random_rows(seed)
    await run(remote, write(tmp_path / "whole.jsonl", rows, "whole"))
    for count in range(1, len(rows) + 1):
        await run(remote, write(tmp_path / "f.jsonl", rows[:count]))
    assert (await run(remote, tmp_path / "f.jsonl")).status == "unchanged"
    assert await state(remote) == await state(remote, "whole")
    assert ids((await state(remote))[0]) == live


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="no sample transcripts")
async def test_other_peoples_files_import_and_are_searchable(remote):
    outcomes = [each async for each in import_paths(remote, [SAMPLES])]
    assert [(each.status, each.cause) for each in outcomes] == [("imported", None)] * 6
    for each in outcomes:
        history, _ = await state(remote, each.session_id)
        word = history[0]["content"][0]["text"].split()[0]
        assert (await remote.call("session.search", query=word, sessionId=each.session_id))["items"]
