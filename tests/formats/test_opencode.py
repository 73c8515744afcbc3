import json
from contextlib import closing

import pytest

from gateway.formats.detect import read_transcripts
from gateway.formats.errors import CannotResume, SourceError, UnknownFormat
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Message, TurnEnd, Unfinished
from gateway.importer.ledger import Ledger
from persistence.schema.shapes import now_ms
from tests.formats.importing import import_paths
from tests.formats.opencode_store import TOKENS, Store, text, tool
from tests.formats.reading import read, read_all

USAGE = {"inputTokens": 140, "outputTokens": 15, "cacheReadTokens": 30, "cacheWriteTokens": 10, "reasoningTokens": 5}


@pytest.fixture
def store(tmp_path, request):
    store = Store(tmp_path / "opencode.db", events=getattr(request, "param", True), start=now_ms()).session()
    with closing(store.db):
        yield store


both_schemas = pytest.mark.parametrize("store", [True, False], ids=["with events", "without"], indirect=True)


def given(steps):
    return [step.message["id"] for step in steps if isinstance(step, Message)]


def resume(store, state):
    return [step for transcript in read_transcripts(SourceFile(store.path)) for step in transcript.read(state)]


def last_bookmark(store):
    return [step.state for step in read(store.path).steps if isinstance(step, Bookmark)][-1]


def test_a_turn(store):
    image = {"type": "file", "mime": "image/png", "url": "data:image/png;base64,AA=="}
    mention = {"type": "file", "mime": "text/plain", "url": "file:///w/a.txt"}
    store.user("q", text("See @a.txt"), text("Its text", synthetic=True), mention, image)
    store.reply(
        "a", {"type": "step-start"}, {"type": "reasoning", "text": "Hm"}, tool(output="ok", attachments=[image])
    )
    reading = read(store.reply("b", tool("error", error="no")).path)
    prompt, context, reply, result, _, failure = reading.history
    assert (reading.header.cwd, reading.title, reading.prompts) == ("/w", "A title", ["See @a.txt"])
    assert prompt["content"][1:] == result["content"][0]["content"][1:] == [{"type": "image", "url": image["url"]}]
    assert (context["content"], context["source"]) == ([text("Its text")], {"kind": "context"})
    assert reply["content"][1] == {"type": "tool-call", "id": "call", "name": "bash", "arguments": '{"a":1}'}
    assert reply["meta"] == {"model": "m", "usage": USAGE}
    assert failure["content"] == [{"type": "tool-result", "callId": "call", "content": [text("no")], "isError": True}]
    assert not reading.file.unknown_kinds


def test_older_versions_count_reasoning_in_the_output(store):
    store.reply("a", tokens=TOKENS | {"output": 15}).reply("b", tokens=TOKENS | {"output": 15, "total": None})
    assert [message["meta"]["usage"] for message in read(store.path).history] == [USAGE, USAGE]


def test_sessions_come_newest_first_and_a_running_task_names_its_subagent(store):
    store.user("q").reply("a", tool("running", "task", metadata={"sessionId": "sub"}), ended=False).user("queued")
    store.session("sub", "Child session - 2026-01-01T00:00:00.000Z", parent="s").user("task").session("empty")
    sub, parent = read_all(store.path)
    assert (sub.header.parent_id, sub.header.relation, sub.title, sub.prompts) == ("s", "subagent", None, ["task"])
    assert parent.history[1]["content"][0]["meta"] == {"subagentSessionId": "sub"}
    assert [type(step) for step in parent.steps[-5:-1]] == [Unfinished, Message, Message, TurnEnd]


def test_how_turns_end(store):
    store.user("q1").reply("a1", error={"name": "MessageAbortedError"})
    store.user("q2").reply("a2", error={"name": "APIError", "data": {"message": "Overloaded"}})
    store.user("q3").reply("killed", tool("running"), ended=False).user("q4").reply("a4")
    steps = read(store.path).steps
    ends = [(step.status, step.error) for step in steps if isinstance(step, TurnEnd) and step.status != "completed"]
    assert ends == [("cancelled", None), ("failed", "Overloaded"), ("interrupted", None)]
    assert not any(isinstance(step, Unfinished) for step in steps)


@pytest.mark.parametrize(
    ("part", "context"), [({}, ["sum", "q3"]), ({"tail_start_id": "q2"}, ["sum", "q2", "a2", "q3"])]
)
def test_a_summary_is_no_reply(store, part, context):
    store.user("q1").reply("a1").user("q2").reply("a2")
    store.user("c", {"type": "compaction", **part}).reply("sum", summary=True).user("q3")
    reading = read(store.path)
    assert reading.ids == ["q1", "a1", "q2", "a2", "q3"]
    assert [message["id"] for message in reading.context] == context
    assert reading.context[0]["source"] == {"kind": "compaction"}


def test_what_a_revert_drops_is_given_and_withdrawn_even_after_it_is_deleted(store):
    store.user("q1").reply("a1").user("q2").reply("a2", tool(output="ok"))
    state = last_bookmark(store)
    assert read(store.revert(messageID="a2", partID="a2.0").path).ids == ["q1", "a1", "q2", "a2"]
    hidden = read(store.revert(messageID="q2").path)
    with pytest.raises(CannotResume):
        resume(store, state)
    deleted = read(store.remove("q2", "a2").user("q3").path)
    assert (hidden.ids, deleted.ids) == (["q1", "a1"], ["q1", "a1", "q3"])
    assert given(deleted.steps) == [*given(hidden.steps), "q3"] == ["q1", "a1", "q2", "a2", "a2.0", "q3"]
    assert given(resume(store, last_bookmark(store))) == ["q3"]


@both_schemas
def test_a_new_part_changes_one_stamp_and_needs_only_its_own_message(store):
    def stamps():
        return {each.header.session_id: each.stamp for each in read_transcripts(SourceFile(store.path))}

    store.user("q1").reply("a1").user("q2").reply("a2", tool("running"), ended=False)
    state = last_bookmark(store)
    assert given(resume(store.reply("a2", tool(output="ok"), ended=False), state)) == ["a2", "a2.0"]
    store.session("other").user("q").reply("a", ended=False)
    before = stamps()
    store.reply("a", text("More"), ended=False)
    assert [id for id, stamp in stamps().items() if stamp != before[id]] == ["other"]


def test_large_output_is_read_only_from_opencodes_folder(store, tmp_path):
    (tmp_path / "tool-output").mkdir()
    (tmp_path / "tool-output" / "tool_1").write_text("whole")
    (tmp_path / "private").write_text("private")
    (tmp_path / "tool-output" / "link").symlink_to(tmp_path / "private")
    paths = [r"C:\old\tool-output\tool_1", str(tmp_path / "private"), "../private", "link", "nul\0"]
    reading = read(store.reply("a", *(tool(output="cut", metadata={"outputPath": path}) for path in paths)).path)
    assert [message["content"][0]["content"][0]["text"] for message in reading.history[1:]] == ["whole", *["cut"] * 4]
    assert "the rest of a tool's output" in reading.file.bad_lines[1]


def test_both_ends_of_a_huge_output_are_kept(store, tmp_path):
    (tmp_path / "tool-output").mkdir()
    (tmp_path / "tool-output" / "tool_1").write_text("start" + "x" * 9 * 2**20 + "end")
    reading = read(store.reply("a", tool(output="cut", metadata={"outputPath": "tool_1"})).path)
    kept = reading.history[1]["content"][0]["content"][0]["text"]
    assert (kept[:5], kept[-3:], len(kept) // 2**20) == ("start", "end", 8)
    assert "the middle of a tool's output" in reading.file.bad_lines[1]


def test_a_call_with_a_long_id_keeps_its_result(store):
    asked, answered = read(store.reply("a", tool(output="ok") | {"callID": "c" * 999}).path).history
    assert asked["content"][0]["id"] == answered["content"][0]["callId"]


def test_a_bad_row_costs_only_itself(store):
    store.user("q1").reply("a1", text("lost"), text("kept"), {"type": "tool"}).user("q2").user("q3").user("q4")
    store.remove("q4").db.executescript("""
        UPDATE part SET data = '{"type' WHERE id = 'a1.0'; UPDATE message SET data = x'ff' WHERE id = 'q2';
        UPDATE event SET data = '{' WHERE seq = (SELECT min(seq) FROM event);
        INSERT INTO event VALUES ('s', 0, 'message.removed.1', '{');""")
    reading = read(store.path)
    assert (reading.ids, reading.history[1]["content"]) == (["q1", "a1", "q3"], [text("kept")])
    assert sorted(reading.file.bad_lines) == [2, 3]


def test_a_session_of_the_newer_api(store):
    state = {"status": "completed", "input": {}, "content": [text("ok")]}
    reply = {"model": {"id": "m"}, "content": [{"type": "tool", "id": "c", "name": "bash", "state": state}]}
    rows = [
        ("model-switched", {}),
        ("user", {"text": "Hi"}),
        ("assistant", reply | {"tokens": {name: TOKENS[name] for name in TOKENS if name != "total"}}),
        ("compaction", {"summary": "So far"}),
        ("synthetic", {"text": "Go on"}),
    ]
    for seq, (kind, row) in enumerate(rows):
        data = json.dumps(row | {"time": {"created": 5, "completed": 6}})
        store.db.execute("INSERT INTO session_message VALUES (?, 's', ?, ?, 5, ?)", (f"m{seq}", kind, seq, data))
    reading = read(store.path)
    assert (reading.ids, reading.prompts) == (["m1", "m2", "m2-0", "m4-context"], ["Hi"])
    assert reading.history[1]["meta"] == {"model": "m", "usage": USAGE}
    assert [message["content"] for message in reading.context] == [[text("So far")], [text("Go on")]]
    assert given(resume(store, last_bookmark(store))) == ["m4-context"]


def test_json_files_are_read_until_the_database_has_their_session(store, tmp_path):
    files = {
        "message/ses_1/msg_z": {"role": "user", "time": {"created": 2}},
        "message/ses_1/msg_a": {"role": "assistant", "time": {"created": 3, "completed": 4}},
        "part/msg_z/prt_1": text("Hi"),
        "part/msg_a/prt_2": tool(output="ok"),
        "session/p/ses_1": {"id": "ses_1", "projectID": "p", "title": "Old", "time": {"created": 1}},
    }
    for name, content in files.items():
        (path := tmp_path / "storage" / f"{name}.json").parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(content, indent=2))
    assert (read(path).ids, read(path).title) == (["msg_z", "msg_a", "prt_2"], "Old")
    path.write_text(json.dumps(files["session/p/ses_1"] | {"revert": {"messageID": "msg_a", "diff": "x" * 2**19}}))
    (tmp_path / "storage/part/msg_z/prt_0.json").mkdir()
    assert (read(path).ids, list(read(path).file.bad_lines)) == (["msg_z"], [1])
    store.session("ses_1")
    assert read_all(path) == []


def test_another_database_is_foreign_and_a_damaged_one_is_reported(store, tmp_path):
    store.user("q").db.execute("VACUUM INTO ?", (str(cut := tmp_path / "opencode-cut.db"),))
    cut.write_bytes(cut.read_bytes()[:5000])
    with pytest.raises(SourceError, match="the database cannot be read"):
        read(cut)
    store.db.execute("DROP TABLE part")
    with pytest.raises(UnknownFormat):
        read(store.path)


@pytest.mark.contract
@both_schemas
async def test_imports_follow_a_live_database(host, store, tmp_path):
    async def run():
        outcomes = [each async for each in import_paths(host.remote, [store.path], ledger=ledger)]
        assert [each.cause for each in outcomes] == [None]
        return (await host.rows())["s"]["running"], await host.ids("s")

    with closing(Ledger(tmp_path / "ledger")) as ledger:
        store.user("q1").reply("a1").user("q2").reply("a2", tool("running"), ended=False)
        assert await run() == (True, ["q1", "a1", "q2", "a2"])
        store.reply("a2", tool(output="ok"))
        assert await run() == (whole := (False, ["q1", "a1", "q2", "a2", "a2.0"]))
        store.revert(messageID="q2")
        assert await run() == (False, ["q1", "a1"])
        store.revert()
        assert await run() == whole
        store.remove("q2", "a2").user("q3").reply("a3")
        assert await run() == (False, ["q1", "a1", "q3", "a3"])
