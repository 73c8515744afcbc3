"""Threads that lie in several files, and their names."""

import json
from itertools import pairwise

import pytest
import zstandard

from gateway.formats.codex import reader, rollouts
from gateway.formats.errors import CannotResume
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, Title, Withdraw
from tests.formats.importing import import_paths
from tests.formats.reading import check_growth, read, write_lines
from tests.formats.test_codex import SAMPLES, event, gist, head, row, said, state, turn


@pytest.fixture
def write(tmp_path):
    """A header has the first ordinal of its file, and a turn takes four."""

    def write(name, *turns, base=None, day="01", **meta):
        if base:
            meta["history_base"] = {"thread_id": base[0], "end_ordinal_exclusive": base[1]}
        first = head(name.partition("_")[0], **meta)
        first["payload"]["timestamp"] = f"2026-01-{day}T00:00:00Z"
        rows = [first, *(each for given in turns for each in (turn(given) if isinstance(given, str) else given))]
        path = tmp_path / "sessions/2026/01" / day / f"rollout-2026-01-{day}T00-00-00-{name}.jsonl"
        return write_lines(path, [each | {"ordinal": at} for at, each in enumerate(rows, base[1] if base else 0)])

    return write


def transcript(path):
    return reader.read(SourceFile(path))[0]


def last_bookmark(path):
    return [step.state for step in read(path).steps if isinstance(step, Bookmark)][-1]


def test_a_fork_inherits_through_a_chain_of_bases(write, tmp_path):
    first = write("a", "one", "not this")
    (tmp_path / "archived_sessions").mkdir()
    (tmp_path / "archived_sessions" / f"{first.name}.zst").write_bytes(zstandard.compress(first.read_bytes()))
    first.unlink()
    write("b", "two", "nor this", base=("a", 5), day="02", forked_from_id="a")
    reading = read(path := write("c", "three", "four", base=("b", 10), day="03", forked_from_id="b"))
    assert (reading.prompts, reading.title) == (["one", "two", "three", "four"], "three")
    assert (reading.header.parent_id, reading.header.relation, reading.file.bad_lines) == ("b", "fork", {})
    assert reading.ids[4:6] == ["codex-2", "codex-3"]
    assert check_growth(path) >= 4


def test_a_missing_base_is_reported_and_read_when_it_turns_up(write):
    path = write("b", "two", base=("a", 5), forked_from_id="a")
    reading, bookmark, stamp = read(path), last_bookmark(path), transcript(path).stamp
    assert reading.prompts == ["two"]
    assert "rollout a are left out" in reading.file.bad_lines[1]
    assert path.parent in reading.file.side_files
    base = write("a", "one")
    assert (read(path).prompts, transcript(path).stamp == stamp) == (["one", "two"], False)
    with pytest.raises(CannotResume):
        list(transcript(path).read(bookmark))
    bookmark = last_bookmark(path)
    base.unlink()
    assert list(transcript(path).read(bookmark))


@pytest.mark.parametrize(("rows", "cause"), [([], "ends too soon"), ([row("compacted") | {"payload": 1}], "line 6 of")])
def test_a_flawed_base_is_reported(write, rows, cause):
    write("a", "one", rows)
    reading = read(write("b", "two", base=("a", 6)))
    assert reading.prompts == ["one", "two"]
    assert cause in reading.file.bad_lines[1]


def test_bases_that_name_each_other_are_read_once(write):
    write("a", "one", base=("b", 1))
    assert read(write("b", "two", base=("a", 6))).prompts == ["one", "two"]


def test_a_revert_looks_like_the_first_file_grown(write):
    def lasting(reading):
        return [step for step in reading.steps if not isinstance(step, Bookmark | Title)]

    paths = [
        write("a", "one", "two", "three"),
        write("a_1", "four", base=("a", 9), day="02"),
        write("a_2", "five", base=("a", 5), day="03"),
        write("a_3", "six", day="04"),
    ]
    readings = [read(path) for path in paths]
    assert [each.prompts for each in readings[1:]] == [["one", "two", "four"], ["one", "five"], ["six"]]
    for earlier, later in pairwise(readings):
        *same, withdrawal = lasting(later)[: len(lasting(earlier)) + 1]
        assert (same, type(withdrawal)) == (lasting(earlier), Withdraw)
        assert later.header.created_at == earlier.header.created_at < later.header.formerly[-1].created_at
    assert check_growth(paths[2]) >= 2
    with pytest.raises(CannotResume):
        list(transcript(paths[1]).read(last_bookmark(paths[0])))


def test_a_revert_undoes_a_compaction(write):
    write("a", "one", "two", [row("compacted", message="sum", replacement_history=[said("user", "sum")["payload"]])])
    reading = read(write("a_1", "three", base=("a", 5)))
    assert reading.context == reading.history
    assert gist(reading.context) == ["one", "re one", "three", "re three"]


def test_a_fork_may_be_reverted_into_what_it_inherited(write):
    write("a", "one", "two")
    write("b", "three", base=("a", 9), forked_from_id="a")
    assert read(write("b_1", "four", base=("a", 5), forked_from_id="a")).prompts == ["one", "four"]


async def test_a_reverted_thread_is_one_session(write, remote, tmp_path):
    async def statuses():
        return {outcome.status async for outcome in import_paths(remote, [tmp_path / "sessions"])}

    write("a", "one", "two")
    await statuses()
    write("a_1", "three", base=("a", 5), day="02")
    await statuses()
    assert not await statuses() & {"imported", "failed"}
    assert [each["sessionId"] for each in (await remote.call("session.list"))["items"]] == ["a"]
    assert gist((await state(remote, "a"))[0]) == ["one", "re one", "three", "re three"]


def test_a_new_name_changes_only_its_own_thread(write, tmp_path):
    paths = [write("a", "one", [event("thread_name_updated", thread_name="Old")]), write("b", "two")]
    before = [transcript(path).stamp for path in paths]
    names = [{"id": "a", "thread_name": "First"}, "torn", {"id": [], "thread_name": "x"}]
    write_lines(tmp_path / "session_index.jsonl", [*names, {"id": "a", "thread_name": "Last"}])
    rollouts._names.cache_clear()
    assert [transcript(path).stamp == stamp for path, stamp in zip(paths, before, strict=True)] == [False, True]
    assert [read(path).title for path in paths] == ["Last", None]
    assert rollouts._names.cache_info().misses == 1


@pytest.mark.skipif(not SAMPLES.is_dir(), reason="no sample transcripts")
def test_the_recorded_home():
    expected = {each["id"]: each for each in json.loads((SAMPLES / "homes/expected.json").read_text())}
    readings = map(read, sorted(SAMPLES.glob("homes/.codex/sessions/*/*/*/*.jsonl")))
    latest = {reading.header.session_id: reading for reading in readings}
    assert latest.keys() == {id for id, each in expected.items() if each["tool"] == "codex"}
    for id, reading in latest.items():
        assert [prompt[1:].partition("]")[0] for prompt in reading.prompts] == expected[id]["prompts"]
        assert (reading.title or reading.prompts[0]) == expected[id].get("title", reading.prompts[0])
        assert reading.header.relation == expected[id].get("relation")
        assert not reading.file.unknown_kinds | reading.file.bad_lines
        replies = [each for each in reading.history if gist([each])[0].startswith(("Reply", "SUMMARY"))]
        assert [each["meta"]["usage"]["inputTokens"] for each in replies] == [1500] * len(reading.prompts)
    spawn = next(
        each for each in latest["01a2b3de-4947-76a3-811e-cb4a9c84c739"].history if gist([each]) == ["tool-call"]
    )
    assert expected[spawn["content"][0]["meta"]["subagentSessionId"]]["prompts"] == ["SUB5"]
