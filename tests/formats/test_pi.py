import pytest

from gateway.formats.errors import SourceError
from gateway.formats.steps import Message, TurnEnd, Unfinished
from tests.formats.reading import check_growth, read, write_lines

NAME = "2026-05-25T00-07-41-850Z_s1.jsonl"
OPENING = {"type": "session", "version": 3, "id": "s1", "timestamp": "2026-05-25T00:07:41.850Z", "cwd": "/work"}
CALL = {"type": "toolCall", "id": "c1", "name": "bash", "arguments": {"command": "ls"}}


def entry(id, parent, kind="message", **fields):
    return {"type": kind, "id": id, "parentId": parent, "timestamp": "2026-05-25T00:08:00.000Z", **fields}


def user(id, parent, content=None):
    return entry(id, parent, message={"role": "user", "content": content or id})


def reply(id, parent, *content, stop="stop", **fields):
    body = {"role": "assistant", "content": content or [{"type": "text", "text": id}], "stopReason": stop}
    return entry(id, parent, message=body | fields)


def compaction(id, parent, first_kept):
    return entry(id, parent, "compaction", summary="So far", firstKeptEntryId=first_kept)


TWO_TURNS = [user("u1", None), reply("a1", "u1"), user("u2", "a1"), reply("a2", "u2")]


@pytest.fixture
def session(tmp_path):
    def session(*rows, opening=OPENING):
        path = write_lines(tmp_path / NAME, [opening, *rows])
        check_growth(path)
        return read(path)

    return session


def test_a_turn_keeps_its_blocks_model_and_usage(session):
    image = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    usage = {"input": 1200, "output": 50, "cacheRead": 300, "cacheWrite": 7, "reasoning": 20}
    thoughts = [{"type": "thinking", "thinking": "Hm"}, {"type": "thinking", "thinking": "", "thinkingSignature": "x"}]
    reading = session(
        entry("m", None, "model_change", modelId="auto"),
        entry("sys", "m", message={"role": "system", "content": "Instructions"}),
        user("u1", "sys", [{"type": "text", "text": "Look"}, image]),
        reply("a1", "u1", *thoughts, CALL, stop="toolUse", model="auto", responseModel="gpt", usage=usage),
        entry("r1", "a1", message={"role": "toolResult", "toolCallId": "c1", "content": "no", "isError": True}),
        entry("n", "r1", "session_info", name="Named"),
    )
    header, (prompt, answer, result) = reading.header, reading.history
    assert (header.tool, header.session_id, header.created_at, header.cwd) == ("pi", "s1", 1779667661850, "/work")
    assert prompt["content"][1] == {"type": "image", "url": "data:image/png;base64,AAAA"}
    assert answer["content"] == [
        {"type": "reasoning", "text": "Hm"},
        {"type": "tool-call", "id": "c1", "name": "bash", "arguments": '{"command":"ls"}'},
    ]
    assert (answer["meta"]["model"], list(answer["meta"]["usage"].values())) == ("gpt", [1507, 50, 300, 7, 20])
    assert result["content"][0]["isError"]
    assert (reading.title, reading.file.unknown_kinds) == ("Named", {})


def test_reading_goes_on_from_each_prompt_and_reply(tmp_path):
    assert check_growth(write_lines(tmp_path / NAME, [OPENING, *TWO_TURNS])) == 4


def test_only_what_was_typed_as_a_request_is_a_prompt(session):
    skill = '<skill name="tidy" location="/s.md">\nBe tidy.\n</skill>'
    reading = session(
        user("u1", None, skill),
        user("u2", "u1", f"{skill}\n\nthe docs"),
        user("u3", "u2", '<file name="/a.txt">\nText\n</file>\nExplain'),
        entry("b", "u3", message={"role": "bashExecution", "command": "ls", "output": "a.txt"}),
        entry("c", "b", "custom_message", content="From an extension"),
        entry("s", "c", "branch_summary", summary="What was tried"),
    )
    assert reading.prompts == ["/skill:tidy the docs", "Explain"]
    assert reading.ids == ["u1", "u1~context", "u2", "u2~context", "u3", "u3~context", "b", "c", "s"]


def test_a_branch_that_is_left_is_withdrawn_and_can_come_back(session):
    rows = [*TWO_TURNS, user("u3", "a1"), reply("a3", "u3")]
    reading = session(*rows)
    assert reading.ids == ["u1", "a1", "u3", "a3"]
    assert "a2" in [step.message["id"] for step in reading.steps if isinstance(step, Message)]
    assert session(*rows, user("u4", "a2")).ids == ["u1", "a1", "u2", "a2", "u4"]
    assert session(*rows, user("u4", None)).ids == ["u4"]


@pytest.mark.parametrize("rows", [[entry("l", "a1", "label")], [OPENING | {"id": "s2"}, user("u3", None)]])
def test_looking_around_the_tree_or_joining_files_is_no_rewind(session, rows):
    assert session(*TWO_TURNS, *rows).ids[:4] == ["u1", "a1", "u2", "a2"]


@pytest.mark.parametrize(
    ("rows", "context"),
    [
        ([], ["k1", "u2", "a2", "u3"]),
        ([compaction("k2", "u3", "a2")], ["k2", "a2", "u3"]),
        ([compaction("k2", "u3", "k2")], ["k2"]),
        ([compaction("k2", "u3", "a1")], ["k2", "a1", "u2", "a2", "u3"]),
        ([entry("l", "u3", "label"), user("u4", "l"), compaction("k2", "u4", "l")], ["k2", "u4"]),
        ([user("u4", "a2")], ["u1", "a1", "u2", "a2", "u4"]),
        ([user("u4", "a1"), user("u5", "u3")], ["k1", "u2", "a2", "u3", "u5"]),
    ],
)
def test_the_context_is_the_last_summary_of_the_branch_and_what_it_keeps(session, rows, context):
    reading = session(*TWO_TURNS, compaction("k1", "a2", "u2"), user("u3", "k1"), *rows)
    assert [message["id"] for message in reading.context] == context
    assert not {"k1", "k2"} & set(reading.ids)


def test_a_turn_ends_as_its_last_reply_did(session):
    reading = session(
        user("u1", None),
        reply("a1", "u1", stop="aborted"),
        reply("a2", "a1", {"type": "text", "text": ""}, stop="error", errorMessage="Overloaded"),
        reply("a3", "a2", CALL, stop="toolUse"),
    )
    endings = [(step.status, step.error) for step in reading.steps if isinstance(step, TurnEnd)]
    assert endings[1:] == [("cancelled", None), ("failed", "Overloaded"), ("interrupted", None)]
    assert reading.ids == ["u1", "a1", "a3"] and reading.history[1]["interrupted"]
    assert isinstance(reading.steps[-2], Unfinished)


def test_a_reply_that_was_stopped_after_a_call_cancels_its_turn(session):
    reading = session(user("u1", None), reply("a1", "u1", CALL, stop="aborted"))
    assert reading.steps[-1].status == "cancelled"


def test_a_fork_names_its_source(session):
    header = session(*TWO_TURNS, opening=OPENING | {"id": "s2", "parentSession": f"C:\\pi\\{NAME}"}).header
    assert (header.session_id, header.parent_id, header.relation) == ("s2", "s1", "fork")


def test_the_first_version_has_no_ids(session):
    rows = [{key: row[key] for key in ("type", "message")} for row in TWO_TURNS]
    reading = session(*rows, {"type": "compaction", "summary": "So far", "firstKeptEntryIndex": 3})
    assert reading.prompts == ["u1", "u2"]
    assert [message["id"] for message in reading.context] == ["pi-6", "pi-4", "pi-5"]


@pytest.mark.parametrize("number", range(5))
def test_a_bad_line_costs_only_itself(tmp_path, number):
    rows = [OPENING, *TWO_TURNS, user("u3", "a2"), user("u4", "a2"), entry("x", "u4", message=[])]
    rows[number] = "damaged"
    reading = read(write_lines(tmp_path / NAME, rows))
    assert reading.ids == [id for at, id in enumerate(["u1", "a1", "u2", "a2", "u4"], 1) if at != number]
    assert list(reading.file.bad_lines) == [number + 1, 8]
    assert (reading.header.session_id, reading.header.created_at) == ("s1", 1779667661850)


def test_entries_under_another_name_are_not_taken_for_a_session(tmp_path):
    with pytest.raises(SourceError, match="none of those"):
        read(write_lines(tmp_path / "other.jsonl", TWO_TURNS))
