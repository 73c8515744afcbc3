import base64
import hashlib
import json
import struct

import pytest
import zstandard

from gateway.formats.detect import read_transcripts
from gateway.formats.openai_list import header_of
from gateway.formats.openai_list import read as read_as_list
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Message, TurnEnd, Unfinished
from gateway.formats.tools import TOOLS
from tests.formats.reading import check_growth, read, read_all, write_lines

TIME = "2026-09-20T12:00:00.123456789Z"
CONTEXT = '<session-context version="1">\nCurrent workspace: "C:\\\\work"\n</session-context>'
CALLS = [{"id": "c1", "name": "task", "arguments": "{}"}]


def frame(**record):
    text = json.dumps(record).encode()
    data = zstandard.ZstdCompressor(write_checksum=True).compress(text)
    return struct.pack(">4sII", b"RX4F", len(data), len(text)) + data


def event(kind, **payload):
    return {"kind": kind, "payload": base64.b64encode(json.dumps(payload).encode()).decode()}


def batch(event):
    begin, end = frame(recordType="batch/begin", createdAt=TIME), frame(recordType="batch/end")
    return begin + frame(recordType="batch/event", event=event) + end


def body(id, role="user", **fields):
    return {"id": id, "role": role, "content": id} | fields


def message(id, role="user", **fields):
    return event("message/complete", message=body(id, role, **fields))


TURN = [
    message("sys", "system"),
    event("session/config", modelRef="deepseek/deepseek-flash"),
    message("host", origin="host", content=CONTEXT),
    message("u1", content="Referenced context\n\nGo", raw_content="Go", images=["data:image/png;base64,AAAA"]),
    message("a1", "assistant", content="", reasoning_content="Hm", tool_calls=CALLS),
    event("tool/call", id="c1/c2", parentId="c1"),
    message("inner", "tool", tool_call_id="c2"),
    message("r1", "tool", tool_call_id="c1", content="Cut", raw_content="Subagent reference: sa_1\nWhole"),
    message("a2", "assistant"),
    event("turn/end", status="completed"),
]
IDS = ["host", "u1", "u1~context", "a1", "r1", "a2"]


@pytest.fixture
def log(tmp_path):
    def log(*events, **manifest):
        (folder := tmp_path / "sessions-v4" / "s1").mkdir(parents=True, exist_ok=True)
        (folder / "manifest.json").write_text(json.dumps({"sessionId": "s1", "createdAt": TIME} | manifest, indent=2))
        (folder / "events.frames").write_bytes(b"".join(map(batch, events)))
        return folder / "events.frames"

    return log


def test_a_log_gives_what_the_person_saw(log):
    reading = read(log(*TURN, event("session/title", title="Named"), event("turn/start")))
    header, (_, prompt, _, answer, result, _) = reading.header, reading.history
    assert (header.tool, header.session_id, header.created_at) == ("reasonix", "s1", 1789905600123)
    assert (header.cwd, reading.title, reading.ids, reading.prompts) == ("C:\\work", "Named", IDS, ["Go"])
    assert prompt["content"][1] == {"type": "image", "url": "data:image/png;base64,AAAA"}
    assert answer["meta"] == {"model": "deepseek-flash"}
    assert answer["content"][1]["meta"] == {"subagentSessionId": "sa_1"}
    assert result["content"][0]["content"][0]["text"].endswith("Whole")
    assert (reading.file.unknown_kinds, reading.file.bad_lines) == ({}, {})


def test_a_log_that_is_cut_anywhere_begins_the_whole_one(log):
    path = log(*TURN)
    data, whole = path.read_bytes(), read(path).steps
    for size in range(12, len(data), 23):
        path.write_bytes(data[:size])
        for reading in read_all(path):
            steps = reading.steps
            settled = next((at for at, step in enumerate(steps) if isinstance(step, Unfinished)), len(steps))
            assert steps[:settled] == whole[:settled] and not reading.file.bad_lines
    path.write_bytes(data)
    (transcript,) = read_transcripts(SourceFile(path))
    bookmarks = [at for at, step in enumerate(whole) if isinstance(step, Bookmark)]
    assert len(bookmarks) == 5
    assert all(list(transcript.read(whole[at].state)) == whole[at:] for at in bookmarks)


def test_a_running_call_has_no_result(log):
    *_, unfinished, reply, end = read(log(*TURN[:5])).steps
    assert (type(unfinished), reply.message["id"], end.status) == (Unfinished, "a1", "interrupted")


def test_a_cancelled_reply_is_kept(log):
    partial = event("message/upsert", message=body("p", "tool", tool_call_id="local", local_only=True))
    reading = read(log(message("u1"), partial, partial, event("turn/end", status="interrupted")))
    assert [(each["role"], each.get("interrupted")) for each in reading.history[1:]] == [("assistant", True)]
    assert reading.steps[-1] == TurnEnd(11, "cancelled")


@pytest.mark.parametrize(("offset", "ids"), [(0, "abc"), (5, "abc"), (20, "abc"), (-60, "ac"), (-3, "abc")])
def test_a_damaged_record_costs_only_itself(log, offset, ids):
    path, middle = log(), bytearray(batch(message("b")))
    middle[offset] ^= 0x40
    path.write_bytes(batch(message("a")) + middle + batch(message("c")))
    reading = read(path)
    assert (reading.ids, len(reading.file.bad_lines)) == (list(ids), 1)


def test_a_large_message_is_in_the_pool(log):
    text = json.dumps({"message": body("large")}).encode()
    digest = hashlib.sha256(text).hexdigest()
    path = log(message("u1"), {"kind": "message/complete", "payloadRef": {"digest": digest}}, message("u2"))
    pooled = path.parent.parent / ".content-v1" / "objects" / digest[:2] / digest[2:4] / digest
    reading = read(path)
    assert reading.ids == ["u1", "u2"] and digest in reading.file.bad_lines[5] and pooled in reading.file.side_files
    pooled.parent.mkdir(parents=True)
    pooled.write_bytes(text)
    assert read(path).ids == ["u1", "large", "u2"]


def test_a_summary_replaces_only_the_context(log):
    summary = {"role": "user", "content": "<compaction-summary>\nSo far\n</compaction-summary>"}
    compaction = event("model/context-replace", messages=[body("sys", "system"), summary, body("a2", "assistant")])
    no_compaction = event("model/context-replace", messages=[body("u2")])
    reading = read(log(*TURN, compaction, message("u2"), no_compaction))
    assert reading.ids == [*IDS, "u2"]
    assert [each.get("source", each["id"]) for each in reading.context] == [{"kind": "compaction"}, "a2", "u2"]


def test_messages_can_be_retracted_and_replaced(log):
    assert read(log(*TURN, event("message/retract", messageIds=["u1", "other"]))).ids == ["host", "a1", "r1", "a2"]
    replace = event("history/replace", messages=[body("sys", "system"), body("host"), body("u2")])
    assert read(log(*TURN, replace)).ids == ["host", "u2"]


def test_a_bad_message_in_a_whole_history_costs_only_itself(log):
    reading = read(log(event("legacy/import", messages=[body("u1"), 5, body("odd", "nobody"), body("u2")])))
    assert (reading.prompts, list(reading.file.bad_lines)) == (["u1", "u2"], [2])


def test_a_fork_names_its_source(log):
    header = read(log(*TURN, source={"path": "C:\\store\\s0"})).header
    assert (header.parent_id, header.relation) == ("s0", "fork")


LIST = [
    {"role": "system", "content": "Instructions"},
    {"role": "user", "content": "<response-language>\nen\n</response-language>\n\nGo", "createdAt": 1790000000000},
    {"role": "assistant", "tool_calls": CALLS},
    {"role": "tool", "tool_call_id": "c1", "content": "error: no"},
    {"role": "user", "content": "<hook-context>\nChecked\n</hook-context>"},
    {"role": "user", "content": "<workspace> is not closed"},
]


def test_a_file_of_messages_takes_the_place_of_the_list_that_it_was_taken_for(tmp_path):
    path = write_lines(tmp_path / "sessions" / "old.jsonl", LIST)
    assert read(path).header.tool == "openai"
    about = {"created_at": TIME, "workspace_root": "/work", "topic_title": "Made", "custom_title": "Named"}
    write_lines(path.with_name("old.jsonl.meta"), [about | {"parent_id": "older"}])
    assert check_growth(path)
    reading, (as_list,) = read(path), read_as_list(SourceFile(path))
    header, former_ids = reading.header, [step.message["id"] for step in as_list.read(None) if type(step) is Message]
    assert (header.session_id, header.cwd, header.relation, reading.title) == ("old", "/work", "fork", "Named")
    assert header.formerly == (header_of(SourceFile(path)),)
    assert [id for id in reading.ids if "~" not in id] == former_ids[1:]
    assert reading.prompts == ["Go", "<workspace> is not closed"]
    assert reading.history[3]["content"][0]["isError"] and reading.history[3]["time"] == 1790000000000


def test_a_subagent_has_its_task_as_its_prompt(tmp_path):
    task = "<subagent-context>\nHelp\n</subagent-context>\n\n## Task\nCount\nDo not copy or reconstruct it."
    path = write_lines(tmp_path / "subagents" / "sa_1.jsonl", [body("u", content=task, raw_content="The parent's")])
    write_lines(path.with_name("sa_1.meta.json"), [{"parentSession": "s1", "name": "task"}])
    reading = read(path)
    assert (reading.header.parent_id, reading.header.relation) == ("s1", "subagent")
    assert (reading.prompts, reading.title) == (["Count"], None)


def test_second_copies_of_a_conversation_are_passed_over(tmp_path, log):
    path = write_lines(tmp_path / "sessions" / "s1.jsonl", LIST)
    write_lines(path.with_name("s1.jsonl.meta"), [{}])
    assert read_all(write_lines(path.with_name("s1.events.jsonl"), [{"type": "log"}])) == []
    assert len(read_all(path)) == 1
    log(*TURN)
    assert read_all(path) == []


def test_its_folder_follows_either_variable(tmp_path, monkeypatch):
    monkeypatch.delenv("REASONIX_STATE_HOME", raising=False)
    for variable in "REASONIX_HOME", "REASONIX_STATE_HOME":
        monkeypatch.setenv(variable, str(tmp_path / variable))
        assert TOOLS["reasonix"].folder() == tmp_path / variable
