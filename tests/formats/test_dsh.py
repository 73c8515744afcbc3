import pytest

from gateway.formats.detect import read_transcript
from gateway.formats.errors import SourceError
from gateway.formats.json_lines import JsonLines
from gateway.formats.steps import Compaction, Message, TurnEnd, Unfinished
from gateway.importer.sources import find_transcripts
from tests.formats.dsh_log import CREATED, Log, call, text


@pytest.fixture
def read(tmp_path):
    return lambda log: read_transcript(JsonLines(log.write(tmp_path / "log")))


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
    assert transcript.unknown_kinds == {"new/kind": 2}


def test_a_failed_turn_keeps_its_error(read):
    steps = read(Log().start().end("error", error={"message": "rate limit"})).steps
    assert list(steps) == [TurnEnd(3, "failed", "rate limit")]


@pytest.mark.parametrize(
    ("log", "line", "cause"),
    [
        (Log(version=9), 1, "generation 9"),
        (Log(createdAt="today"), 1, "createdAt"),
        (Log().start().reply("a", {"type": "text"}), 3, "assistant/message.*`text`"),
        (Log().add("user/message", {"content": []}, surfaceOp="Append"), 2, "surfaceOp is 'Append'"),
        (Log().add("user/message", None), 2, "user/message"),
        (Log().user("q").user("s").replacing("q", "s"), 3, "compaction"),
    ],
)
def test_errors_name_the_line_and_the_cause(read, log, line, cause):
    with pytest.raises(SourceError, match=cause) as caught:
        list(read(log).steps)
    assert caught.value.line == line


def test_only_the_highest_generation_in_a_folder_is_found(tmp_path):
    for name in ["a/session.jsonl", "a/session.v2.jsonl", "a/session.v10.jsonl.zstd", "b/session.jsonl", "b/x.txt"]:
        Log().write(tmp_path / name)
    found = find_transcripts(tmp_path, pytest.fail)
    assert list(found) == [tmp_path / "a/session.v10.jsonl.zstd", tmp_path / "b/session.jsonl"]
