import pytest

from gateway.formats.errors import SourceError, UnknownFormat
from gateway.formats.steps import Bookmark, Compaction, Message, TurnEnd, Unfinished
from gateway.importer.sources import find_transcripts
from tests.formats import reading
from tests.formats.dsh_log import CREATED, Log, call, text


@pytest.fixture
def read(tmp_path):
    def read(log):
        found = reading.read(log.write(tmp_path / "log"))
        found.steps = [step for step in found.steps if not isinstance(step, Bookmark)]
        return found

    return read


def messages(transcript):
    return [step.message for step in transcript.steps if isinstance(step, Message)]


def test_a_tool_result_gets_the_tool_role_and_its_code(read):
    log = Log().start().reply("a", call("c")).result("r", "c", "no", error={"code": "GONE"}, meta={"path": "a"}).end()
    asked, answered = messages(read(log))
    assert asked["content"] == [call("c")]
    assert answered == {
        "id": "r",
        "role": "tool",
        "content": [{"type": "tool-result", "callId": "c", "content": [text("no")], "isError": True, "code": "GONE"}],
        "source": {"kind": "tool"},
        "meta": {"path": "a"},
        "time": CREATED + 2000,
    }


@pytest.mark.parametrize("closed_later", [False, True])
def test_a_reply_left_as_chunks_is_kept(read, closed_later):
    log = Log().start().packed("Let ", "me", kind="reasoning").chunk("text-delta", index=1, text="It ")
    log.packed("is ", "so", index=1).chunk("tool-call-delta", index=2, id="c", argumentsDelta="{")
    steps = list(read(log.end("interrupted") if closed_later else log).steps)
    assert [type(step) for step in steps] == [Unfinished, Message, TurnEnd][closed_later:]
    assert steps[-2].message == {
        "id": f"dsh-{CREATED + 1000}",
        "role": "assistant",
        "content": [{"type": "reasoning", "text": "Let me"}, text("It is so")],
        "interrupted": True,
        "time": CREATED + 1000,
    }


def test_a_failed_attempt_is_not_joined_to_the_next(read):
    log = Log().start().packed("first").add("llm/retry", {}).packed("second").chunk("finish").packed("third")
    assert [message["content"] for message in messages(read(log))] == [[text("third")]]


def test_a_compaction_takes_a_range_of_the_context_and_not_of_seqs(read):
    log = Log().turn(1).turn(2).user("s1", kind="plugin").replacing("q1", "a1")
    log.user("s2", kind="plugin").replacing("s1", "q2")
    removed = [step.removed for step in read(log).steps if isinstance(step, Compaction)]
    assert removed == [{"q1", "a1"}, {"s1", "q2"}]


def test_early_logs_without_ids_and_repeated_ids(read):
    log = Log().start().add("user/message", {"content": [text("q")], "source": {"kind": "user"}})
    log.add("assistant/message", {"content": [call("c")], "provenance": {}})
    log.add("tool/result", {"callId": "c", "content": [], "isError": False})
    log.user("u").reply("empty").user("u").end()
    assert [(message["id"], message["role"]) for message in messages(read(log))] == [
        ("legacy-message:s:1", "user"),
        ("legacy-message:s:2", "assistant"),
        ("legacy-message:s:3", "tool"),
        ("u", "user"),
        ("u~2", "user"),
    ]


def test_unknown_lines_are_counted_and_unknown_blocks_kept(read):
    block = {"type": "image", "attachment": {"attachmentId": "x"}}
    transcript = read(Log().add("new/kind", 1).add("new/kind", {}).add("plan/mode", {}).reply("a", block))
    assert messages(transcript)[0]["content"] == [{"type": "data", "value": block}]
    assert transcript.file.unknown_kinds == {"new/kind": 2}


def test_a_failed_turn_keeps_its_error(read):
    steps = read(Log().start().end("error", error={"message": "rate limit"})).steps
    assert list(steps) == [TurnEnd(3, "failed", "rate limit")]


@pytest.mark.parametrize(("log", "cause"), [(Log(version=9), "generation 9"), (Log(createdAt="today"), "createdAt")])
def test_a_bad_header_names_the_cause(read, log, cause):
    with pytest.raises(SourceError, match=cause) as caught:
        read(log)
    assert caught.value.line == 1


@pytest.mark.parametrize(
    ("log", "cause"),
    [
        (Log().user("q").reply("x", {"type": "text"}), "assistant/message: Object missing required field `text`"),
        (Log().user("q").add("user/message", {"content": []}, surfaceOp="Append"), "surfaceOp is 'Append'"),
        (Log().user("q").add("user/message", None), "user/message"),
        (Log().user("q").user("s").replacing("q", "s"), "compaction"),
    ],
)
def test_a_bad_line_costs_only_itself(read, log, cause):
    found = read(log.reply("a", text("hi")))
    assert (found.ids, list(found.file.bad_lines)) == (["q", "a"], [3])
    assert cause in found.file.bad_lines[3]


def test_a_compaction_may_end_at_a_lost_line(read):
    log = Log().turn(1).turn(2).user("s", kind="plugin").replacing("q1", "a1")
    log.rows[3] = "torn"
    assert [message["id"] for message in read(log).context] == ["s", "q2", "a2"]


def test_a_log_of_another_tool_that_begins_alike_is_not_read(read):
    log = Log().turn(1)
    del log.rows[0]["createdAt"]
    with pytest.raises(UnknownFormat):
        read(log)


def test_a_reply_keeps_its_model_and_usage(read):
    figures = {
        "inputTokens": 10,
        "outputTokens": 5,
        "cacheReadTokens": 100,
        "cacheWriteTokens": 1,
        "reasoningTokens": 2,
    }
    log = Log().start().reply("a", text("hi")).end()
    log.rows[2]["data"]["usage"] = figures
    log.rows[2]["data"]["message"]["source"]["model"] = "m"
    step = read(log).steps[0]
    assert (step.usage, step.message["meta"]) == (figures, {"model": "m", "usage": figures | {"inputTokens": 111}})


@pytest.mark.parametrize(
    ("header", "relation"),
    [({}, None), ({"parentSession": "p"}, "fork"), ({"parentSession": "p", "origin": "subagent"}, "subagent")],
)
def test_relation(read, header, relation):
    assert read(Log(**header)).header.relation == relation


def test_a_call_names_the_subagent_that_it_started(read, tmp_path):
    calls = [call(id) | {"name": "subagent", "arguments": f'{{"description": "task {id}"}}'} for id in "bcd"]
    log = Log().start().user("q").reply("a", *calls).add("subagent/catalog", {"childId": "C", "label": "task c"})
    assert read(log).history[1]["content"][1]["meta"] == {"subagentSessionId": "C"}
    log.result("rb", "b", "started subagent B").result("rc", "c").result("rd", "d", "no").reply("z", text("ok")).end()
    found = read(log)
    assert [block.get("meta", {}).get("subagentSessionId") for block in found.history[1]["content"]] == ["B", "C", None]
    assert found.ids == ["q", "a", "rb", "rc", "rd", "z"]
    assert reading.check_growth(tmp_path / "log") == 4


def test_a_subagent_is_found_by_its_own_log(tmp_path):
    calls = [call(id) | {"name": "subagent", "arguments": f'{{"description": "task {id}"}}'} for id in "bcd"]
    log = Log().start().reply("a", *calls).result("rb", "b").result("rc", "c").result("rd", "d").end()
    children = [("C", "s", "c", 1500), ("B", "s", "b", 1600), ("X", "other", "d", 1500), ("Y", "s", "d", 9000)]
    for id, parent, task, after in children:
        child = Log(id, parentSession=parent, createdAt=CREATED + after)
        child.add("subagent/descriptor", {"label": f"task {task}"}).write(tmp_path / id / "session.jsonl")
    blocks = reading.read(log.write(tmp_path / "s/session.jsonl")).history[0]["content"]
    assert [block.get("meta", {}).get("subagentSessionId") for block in blocks] == ["B", "C", None]


def test_only_the_highest_generation_in_a_folder_is_found(tmp_path):
    for name in ["a/session.jsonl", "a/session.v2.jsonl", "a/session.v10.jsonl.zstd", "b/session.jsonl", "b/x.txt"]:
        Log().write(tmp_path / name)
    found = find_transcripts(tmp_path, pytest.fail)
    assert list(found) == [tmp_path / "a/session.v10.jsonl.zstd", tmp_path / "b/session.jsonl"]
