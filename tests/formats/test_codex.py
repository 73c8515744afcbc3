from pathlib import Path

import pytest

from gateway.formats.errors import UnknownFormat
from gateway.formats.steps import Bookmark, Compaction, TurnEnd
from tests.formats.importing import import_paths
from tests.formats.reading import check_growth, read, write_lines

SAMPLES = Path(__file__).parents[3] / "shared" / "samples"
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


@pytest.fixture
def path(tmp_path):
    return tmp_path / "r.jsonl"


def figures(tokens):
    return {"input_tokens": tokens, "cached_input_tokens": 1, "output_tokens": 5, "reasoning_output_tokens": 2}


def counted(tokens, total):
    return event("token_count", info={"last_token_usage": figures(tokens), "total_token_usage": figures(total)})


def recorded(tokens):
    return row("token_usage_record", usage=figures(tokens))


def called(call_id="c", name="shell"):
    return item("function_call", call_id=call_id, name=name, arguments="{}")


def returned(call_id="c", output="out"):
    return item("function_call_output", call_id=call_id, output=output)


def turn(name, *rows):
    return [
        event("task_started"),
        said("user", name),
        *(rows or [said("assistant", f"re {name}")]),
        event("task_complete"),
    ]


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


BUSY = [
    event("user_message", message="one"),
    event("task_started"),
    said("user", "<environment_context>x</environment_context>"),
    said("user", "<image name=[Image #1]>", "</image>", "one", id="q1"),
    event("agent_reasoning", text="hm"),
    event("agent_reasoning", text="so"),
    item("reasoning", summary=[{"text": "hm"}, {"text": "so"}]),
    called(),
    returned(),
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


async def test_whole_and_line_by_line(remote, tmp_path):
    outcome = await run(remote, write_lines(tmp_path / "a.jsonl", [head("a"), *BUSY]))
    assert outcome.unknown_kinds == {"event_msg/novel": 1, "newer": 1}
    history, context, title = await state(remote, "a")
    call, last = ["tool-call", "tool-result"], ["three", "tool-call", "tool-result"]
    assert gist(history) == ["<environment", "one", "so", *call, "ok<oai-mem-c", "two", "ok", *last]
    assert gist(context) == ["one", "sum", *last]
    assert history[0]["source"] == {"kind": "context"}
    assert (history[1]["id"], history[1]["time"], title) == ("q1", 1767225600250, "Named")
    for count in range(len(BUSY) + 1):
        await run(remote, write_lines(tmp_path / "b.jsonl", [head("b"), *BUSY[:count]]))
    assert await state(remote, "b") == (history, context, title)


def test_steps_are_stable_as_the_file_grows(path):
    whole = read(write_lines(path, [head(), *BUSY[:-3], said("user", "three"), *BUSY[-2:]]))
    assert check_growth(path) >= 2
    assert whole.steps[-1] == TurnEnd(len(BUSY) + 1, "cancelled")
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n\r\n"))
    assert read(path).history == whole.history


def test_oldest_files(path):
    first = {"id": "old", "timestamp": AT, "instructions": None}
    items = [
        said("user", "<environment_context><cwd>/old</cwd></environment_context>"),
        said("user", "hi"),
        item("local_shell_call", call_id="c", action={"command": ["ls"]}),
        returned(output={"content": "no", "success": False}),
        item("web_search_call", action={"query": "q"}),
    ]
    reading = read(write_lines(path, [first, {"record_type": "state"}, *(each["payload"] for each in items)]))
    call, result, search, found = (message["content"][0] for message in reading.history[2:])
    assert (reading.header.cwd, reading.file.unknown_kinds) == ("/old", {})
    assert (call["name"], call["arguments"], result["isError"]) == ("local_shell", '{"command":["ls"]}', True)
    assert (search["name"], search["id"]) == ("web_search", found["callId"])


def test_another_log_with_ids_and_times_is_not_taken_for_one(path):
    with pytest.raises(UnknownFormat):
        read(write_lines(path, [{"id": "1", "timestamp": AT, "level": "info"}]))


@pytest.mark.parametrize(
    "rows",
    [
        [called(), recorded(10), returned(), counted(10, 10), said("assistant", "a"), recorded(20), counted(20, 30)],
        [called(), returned(), counted(10, 10), counted(10, 10), said("assistant", "a"), counted(20, 30)],
        [counted(10, 10), called(), returned(), counted(20, 30), said("assistant", "a")],
    ],
    ids=["records", "counts after the items", "counts before the items"],
)
def test_each_call_gives_its_usage_to_one_reply(path, rows):
    later = turn("two", counted(20, 30), said("assistant", "b"))
    history = read(write_lines(path, [head(), row("turn_context", model="m"), *turn("one", *rows), *later])).history
    rest = {"outputTokens": 5, "cacheReadTokens": 1, "cacheWriteTokens": 0, "reasoningTokens": 2}
    assert [message["meta"] for message in history if message["role"] == "assistant"] == [
        {"model": "m", "usage": {"inputTokens": 10, **rest}},
        {"model": "m", "usage": {"inputTokens": 20, **rest}},
        {"model": "m"},
    ]
    assert check_growth(path) >= 6


@pytest.mark.parametrize("notes", [{}, {"compaction_output": True}])
def test_a_summary_is_no_reply(path, notes):
    kept = [said("user", "q", id="q")["payload"], said("user", "Go on from this:\nsum", id="s")["payload"]]
    compacted = row("compacted", message="Go on from this:\nsum", replacement_history=kept)
    rows = [said("user", "q", id="q"), called(), returned(), counted(10, 10)]
    rows += [said("assistant", "sum") | {"metadata": notes}, counted(20, 30), compacted, said("assistant", "a")]
    reading = read(write_lines(path, [head(), *rows]))
    assert gist(reading.history) == ["q", "tool-call", "tool-result", "a"]
    prompt, summary, _ = reading.context
    assert (prompt["id"], summary["source"]) == ("q", {"kind": "compaction"})
    assert summary["meta"]["usage"]["inputTokens"] == 20
    assert check_growth(path) == sum(isinstance(step, Bookmark) for step in reading.steps)


def test_a_summary_alone_follows_the_prompts(path):
    reading = read(write_lines(path, [head(), *turn("q"), row("compacted", message="sum")]))
    assert [gist(step.messages) for step in reading.steps if isinstance(step, Compaction)] == [["q", "sum"]]
    check_growth(path)


def test_only_what_a_person_typed_is_a_prompt(path):
    picture = said("user", '<image name=[Image #1] path="a.png">', "</image>", "what is it")
    picture["payload"]["content"].insert(1, {"type": "input_image", "image_url": "data:image/png;base64,AA=="})
    edited = "# Context from my IDE setup:\n\n## Open tabs:\n- a.py\n\n## My request for Codex:\nsort it"
    rows = [
        said("user", "<user_shell_command>ls</user_shell_command>"),
        said("user", "<subagent_notification>done</subagent_notification>"),
        said("user", "It is Tuesday.", internal_chat_message_metadata_passthrough={"content_item_kinds": ["time.now"]}),
        picture,
        said("user", edited),
        event("user_message", message=edited),
        said("user", "<skill>x</skill>", "use it"),
        row("realtime_item", type="transcript_segment", role="user", text="spoken"),
    ]
    reading = read(write_lines(path, [head(), *rows]))
    assert reading.prompts == ["what is it", "sort it", "use it", "spoken"]
    kinds = [message["source"]["kind"] for message in reading.history if "source" in message]
    assert kinds == ["command", "agent", "context", "context", "context"]


def test_a_subagents_task_is_its_prompt(path):
    rows = [
        head(parent_thread_id="p", forked_from_id="p", agent_path="/root/a"),
        said("user", "to the parent") | {"metadata": {"inherited_user_message": True}},
        item("agent_message", author="/root", recipient="/root/a", content="Message Type: NEW_TASK\nlook"),
        item("agent_message", author="/root/a/b", recipient="/root/a", content="Message Type: FINAL_ANSWER\nno"),
        row("inter_agent_communication", author="/root", recipient="/root/a", content="again", trigger_turn=True),
    ]
    reading = read(write_lines(path, rows))
    assert (reading.prompts, reading.title) == (["Message Type: NEW_TASK\nlook", "again"], "/root/a")
    assert len(reading.history) == 4


@pytest.mark.parametrize(
    "news",
    [
        event(
            "item_completed", item={"type": "SubAgentActivity", "kind": "started", "id": "c", "agent_thread_id": "t"}
        ),
        event("collab_agent_spawn_end", call_id="c", new_thread_id="t"),
        returned(output='{"agent_id":"t"}'),
    ],
)
def test_a_call_names_the_subagent_that_it_started(path, news):
    rows = [head(), said("user", "q"), called("b", "spawn_agent"), called("c", "spawn_agent"), recorded(1), news]
    other, call = (message["content"][0] for message in read(write_lines(path, rows)).history[1:3])
    assert (other.get("meta"), call["meta"]) == (None, {"subagentSessionId": "t"})
    check_growth(path)


@pytest.mark.parametrize(
    ("meta", "relation"),
    [
        ({"forked_from_id": "p"}, "fork"),
        ({"parent_thread_id": "p", "forked_from_id": "other"}, "subagent"),
        ({"source": {"subagent": {"thread_spawn": {"parent_thread_id": "p"}}}}, "subagent"),
    ],
)
def test_parent(path, meta, relation):
    reading = read(
        write_lines(path, [head(**meta), head("p"), event("thread_name_updated", thread_id="p", thread_name="P")])
    )
    header = reading.header
    assert (header.session_id, header.parent_id, header.relation, reading.title) == ("s", "p", relation, None)


def test_a_bad_line_costs_only_itself(path):
    bad = [event("thread_rolled_back", num_turns="all"), item("message", role=1), {"type": "compacted"}, "text"]
    reading = read(write_lines(path, [head(), said("user", "q"), *bad, said("assistant", "a")]))
    assert (reading.ids, list(reading.file.bad_lines)) == (["codex-1", "codex-6"], [3, 4, 5, 6])


def test_the_name_of_a_file_stands_in_for_a_bad_header(tmp_path):
    reading = read(write_lines(tmp_path / "rollout-2026-01-01T00-00-00-s.jsonl", ["torn", said("user", "q")]))
    assert (reading.header.session_id, reading.header.dated, reading.ids) == ("s", False, ["codex-1"])
    assert list(reading.file.bad_lines) == [1]


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="no sample transcripts")
async def test_samples(remote):
    for path in sorted(SAMPLES.glob("codex/*.jsonl")):
        assert (await run(remote, path)).unknown_kinds == {}
        assert (await run(remote, path)).status == "unchanged"
    for query in ("blabla3", "polylogue heading", "file2.txt", "line3", "Found 2 files"):
        assert (await remote.call("session.search", query=query))["items"], query
