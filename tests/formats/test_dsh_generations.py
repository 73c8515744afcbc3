from pathlib import Path

import pytest
from msgspec.structs import replace

from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Compaction, Header, Message, TurnEnd
from tests.formats.dsh_log import CREATED, Log, call, text
from tests.formats.dsh_log_migration import migrated
from tests.formats.reading import check_growth, read

SAMPLES = sorted(Path(__file__).parents[3].glob("shared/samples/dsh*/sessions/*/*/session.jsonl.zstd"))


@pytest.fixture
def steps(tmp_path):
    def steps(log):
        found = read(log.write(tmp_path / "log")).steps
        return [replace(step, line=0) for step in found if not isinstance(step, Bookmark)]

    return steps


def eventful():
    log = Log(parentSession="boss").start().add("step/start", {}).user("q1").title("Kettles")
    log.add("request/header", {"header": {"system": "Be brief."}})
    log.packed("lost").add("llm/retry", {}).packed("Hm", kind="reasoning").reply("a1", text("Looking"), call("c"))
    log.result("r1", "c", "no", error={"code": "GONE"}).packed("Half ", "a").chunk("text-delta", text=" reply")
    log.end("aborted").start().user("q1").user("sum", kind="plugin").replacing("q1", "r1")
    log.packed("Only streamed").reply("empty").end()
    return log.start().user("q3").packed("Cut sh")


def system(log, message_id, *blocks, kind="system", replaces=None):
    message = {"id": message_id, "role": kind, "content": list(blocks), "source": {"kind": "system-prompt"}}
    operation = "append" if replaces is None else {"op": "replace", "startSeq": replaces, "endSeq": replaces}
    return log.add(f"{kind}/message", {"message": message}, surfaceOp=operation)


@pytest.mark.parametrize("version", [1, 2, 3, 4])
def test_a_migrated_log_gives_the_same_steps(steps, tmp_path, version):
    found = steps(migrated(eventful(), version))
    assert read(tmp_path / "log").header == Header("dsh", version, "s", CREATED, "/p", "boss", relation="fork")
    assert found == steps(eventful())
    cut = [step.message["content"] for step in found if isinstance(step, Message) and "interrupted" in step.message]
    assert cut == [[text("Half a reply")], [text("Only streamed")], [text("Cut sh")]]


@pytest.mark.parametrize("path", SAMPLES, ids=lambda path: path.parent.name)
def test_a_real_log_gives_the_same_steps_once_migrated(steps, path):
    log = Log()
    log.rows = [row for _, row in SourceFile(path).lines()]
    assert steps(migrated(log, 4)) == steps(log)
    reading = read(path)
    assert not reading.file.unknown_kinds | reading.file.bad_lines
    assert all(each["meta"]["model"] for each in reading.history if each.get("source", {}).get("kind") == "model")


@pytest.mark.parametrize("version", [0, 4])
def test_a_grown_file_gives_the_old_steps_first(tmp_path, version):
    assert check_growth(migrated(eventful(), version).write(tmp_path / "log")) >= 2


def test_system_and_developer_messages_are_kept(steps):
    addition = {"type": "tool-addition", "toolName": "grep"}
    log = system(Log(version=4), "p1", text("Be brief."))
    system(system(log, "d", addition, kind="developer"), "nothing", kind="developer")
    prompt, developer, changed = steps(system(log, "p2", text("Be kind."), replaces=0))
    assert (prompt.message["role"], prompt.message["content"]) == ("system", [text("Be brief.")])
    assert (developer.message["role"], developer.message["meta"]) == ("system", {"role": "developer"})
    assert developer.message["content"] == [{"type": "data", "value": addition}]
    assert isinstance(changed, Compaction)
    assert (changed.removed, changed.messages[0]["content"]) == ({"p1"}, [text("Be kind.")])


def test_a_prompt_that_replaces_a_migrated_one_is_kept(steps):
    log = system(Log(version=4), "v2-to-v3-system-ab", text("Old"))
    (step,) = steps(system(log, "p", text("New"), replaces=0))
    assert step.message["content"] == [text("New")]


def test_a_turn_cut_by_a_fork_is_interrupted(steps):
    assert steps(Log(version=4).start().end("forked")) == [TurnEnd(0, "interrupted")]


def test_new_kinds_are_counted_whatever_they_hold(tmp_path):
    log = Log(version=4).add("job/settled", {}).add("job/paused", {}).add("plugin:x", 1, surfaceOp=[1])
    reading = read(log.write(tmp_path / "log"))
    assert reading.steps == []
    assert reading.file.unknown_kinds == {"job/paused": 1, "plugin:x": 1}
