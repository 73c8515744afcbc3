import json
from pathlib import Path

import pytest

from gateway.formats.codex import reader as codex
from gateway.formats.errors import SourceError
from gateway.formats.json_lines import JsonLines
from gateway.formats.steps import Message, TurnEnd, Unfinished
from tests.formats.importing import import_paths

SAMPLES = Path(__file__).parents[3] / "shared" / "samples" / "codex"
AT = "2026-01-01T00:00:00.250Z"


def row(kind, /, **payload):
    return {"timestamp": AT, "type": kind, "payload": payload}


def head(session_id="s", **more):
    return row("session_meta", id=session_id, timestamp=AT, cwd="/p", **more)


def item(kind, **payload):
    return row("response_item", type=kind, **payload)


def event(kind, **payload):
    return row("event_msg", type=kind, **payload)


def said(role, *texts, **more):
    return item("message", role=role, content=[{"type": "input_text", "text": text} for text in texts], **more)


BUSY = [
    event("user_message", message="one"),
    event("task_started"),
    said("user", "<environment_context>x</environment_context>"),
    said("user", "<image name=[Image #1]>", "</image>", "one", id="q1"),
    event("agent_reasoning", text="hm"),
    event("agent_reasoning", text="so"),
    item("reasoning", summary=[{"text": "hm"}, {"text": "so"}]),
    item("function_call", call_id="c", name="shell", arguments="{}"),
    item("function_call_output", call_id="c", output="out"),
    said("assistant", "ok<oai-mem-citation>x</oai-mem-citation>"),
    event("agent_message", message="ok"),
    event("task_complete"),
    event("thread_name_updated", thread_name="Named"),
    event("user_message", message="two"),
    event("agent_message", message="ok"),
    said("user", "wrong"),
    row("compacted", replacement_history=[said("user", text)["payload"] for text in ("one", "sum", "wrong")]),
    said("assistant", "oops"),
    event("thread_rolled_back", num_turns=1),
    event("novel"),
    row("newer"),
    said("user", "three", id="q1"),
    item("custom_tool_call", call_id="d", name="apply_patch", input="patch"),
    event("turn_aborted"),
]


def write(path, rows, end="\n"):
    path.write_bytes("".join(json.dumps(each) + end for each in rows).encode())
    return path


def steps(tmp_path, rows, end="\n"):
    return list(codex.read(JsonLines(write(tmp_path / "r.jsonl", rows, end))).steps)


def messages(found):
    return [step.message for step in found if isinstance(step, Message)]


def gist(found):
    return [message["content"][-1].get("text", message["content"][-1]["type"])[:12] for message in found]


async def run(remote, path):
    (outcome,) = [each async for each in import_paths(remote, [path])]
    assert outcome.status in ("imported", "unchanged"), outcome.cause
    return outcome


async def state(remote, session_id):
    page = await remote.call("history.page", sessionId=session_id, limit=1000)
    context = await remote.call("history.context", sessionId=session_id)
    title = (await remote.call("session.peek", sessionId=session_id))["session"]["title"]
    return [each["message"] for each in page["items"]], context["messages"], title


async def test_whole_and_line_by_line(remote, tmp_path):
    outcome = await run(remote, write(tmp_path / "a.jsonl", [head("a"), *BUSY]))
    assert outcome.unknown_kinds == {"event_msg/novel": 1, "newer": 1}
    history, context, title = await state(remote, "a")
    call, last = ["tool-call", "tool-result"], ["three", "tool-call", "tool-result"]
    assert gist(history) == ["<environment", "one", "so", *call, "ok<oai-mem-c", "two", "ok", *last]
    assert gist(context) == ["one", "sum", *last]
    assert history[0]["source"] == {"kind": "context"}
    assert (history[1]["id"], history[1]["time"], title) == ("q1", 1767225600250, "Named")
    for count in range(len(BUSY) + 1):
        await run(remote, write(tmp_path / "b.jsonl", [head("b"), *BUSY[:count]]))
    assert await state(remote, "b") == (history, context, title)


def test_steps_are_stable_as_the_file_grows(tmp_path):
    whole = steps(tmp_path, [head(), *BUSY])
    for count in range(len(BUSY)):
        part = steps(tmp_path, [head(), *BUSY[:count]])
        end = next((index for index, step in enumerate(part) if isinstance(step, Unfinished)), len(part))
        assert part[:end] == whole[:end]
    assert messages(steps(tmp_path, [head(), *BUSY], "\r\n\r\n")) == messages(whole)
    assert whole[-1] == TurnEnd(len(BUSY) + 1, "cancelled")


def test_oldest_files(tmp_path):
    first = {"id": "old", "timestamp": AT, "instructions": None}
    items = [
        said("user", "<environment_context><cwd>/old</cwd></environment_context>"),
        said("user", "hi"),
        item("local_shell_call", call_id="c", action={"command": ["ls"]}),
        item("function_call_output", call_id="c", output={"content": "no", "success": False}),
        item("web_search_call", action={"query": "q"}),
    ]
    assert codex.recognises(first)
    path = write(tmp_path / "r.jsonl", [first, {"record_type": "state"}, *(each["payload"] for each in items)])
    transcript = codex.read(JsonLines(path))
    call, result, search, found = (message["content"][0] for message in messages(transcript.steps)[2:])
    assert (transcript.header.cwd, transcript.unknown_kinds) == ("/old", {})
    assert (call["name"], call["arguments"], result["isError"]) == ("local_shell", '{"command":["ls"]}', True)
    assert (search["name"], search["id"]) == ("web_search", found["callId"])


def test_a_summary_alone_follows_the_prompts(tmp_path):
    found = steps(tmp_path, [head(), said("user", "q"), said("assistant", "a"), row("compacted", message="sum")])
    assert gist(found[2].messages) == ["q", "sum"]


@pytest.mark.parametrize(
    "meta",
    [
        {"forked_from_id": "p"},
        {"parent_thread_id": "p", "forked_from_id": "other"},
        {"source": {"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}},
    ],
)
def test_parent(tmp_path, meta):
    header = codex.read(JsonLines(write(tmp_path / "r.jsonl", [head(**meta), head("p")]))).header
    assert (header.session_id, header.parent_id) == ("s", "p")


def test_a_bad_line_is_named(tmp_path):
    with pytest.raises(SourceError, match="bad event_msg") as caught:
        steps(tmp_path, [head(), event("thread_rolled_back", num_turns="all")])
    assert caught.value.line == 2


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="no sample transcripts")
async def test_samples(remote):
    for path in sorted(SAMPLES.glob("*.jsonl")):
        assert (await run(remote, path)).unknown_kinds == {}
        assert (await run(remote, path)).status == "unchanged"
    for query in ("blabla3", "polylogue heading", "file2.txt", "line3", "Found 2 files"):
        assert (await remote.call("session.search", query=query))["items"], query
