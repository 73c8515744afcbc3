import json
from pathlib import Path

import pytest

from gateway.formats.errors import UnknownFormat
from gateway.formats.steps import Bookmark, Message, TurnEnd, Unfinished
from tests.formats.reading import check_growth, read, read_all
from tests.formats.test_claude_code import call, compaction, result, row, write

SAMPLES = Path(__file__).parents[3] / "shared/samples"
needs_samples = pytest.mark.skipif(not SAMPLES.is_dir(), reason="no sample transcripts")
FORK = "11111111-2222-4333-8444-555555555555"
TURN = [row("user", "q", None), row("assistant", "a", "q")]


@pytest.fixture
def reading(tmp_path):
    def read_rows(*rows):
        check_growth(path := write(tmp_path / "s.jsonl", rows))
        return read(path)

    return read_rows


def put(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))


def command(uuid, parent, name, arguments):
    return row("user", uuid, parent, f"<command-name>/{name}</command-name>\n<command-args>{arguments}</command-args>")


def output(uuid, parent):
    return row("user", uuid, parent, "<local-command-stdout>Done</local-command-stdout>")


def delegation(**more):
    task = {"type": "tool_use", "id": "c-a", "name": "Agent", "input": {"prompt": "Help"}}
    return [row("user", "q", None, **more), row("assistant", "a", "q", [task], **more)]


def saved_output(path):
    notice = f"<persisted-output>\nOutput too large. Full output saved to: {path}\n\nPreview:\nal\n</persisted-output>"
    return row("user", "r", "a", [{"type": "tool_result", "tool_use_id": "c-a", "content": notice}])


def compaction_at_a(**details):
    boundary, summary = compaction("sum", "a")
    return [boundary | {"compactMetadata": details | {"preservedSegment": {"tailUuid": "a"}}}, summary]


def last_output(reading):
    return reading.history[-1]["content"][0]["content"][0]["text"]


def link(reading):
    return reading.history[1]["content"][0].get("meta", {}).get("subagentSessionId")


SHELL = "<bash-input>ls</bash-input>"
OPENED = [row("user", "m", None, isMeta=True), command("c", "m", "clear", ""), row("user", "q", "c"), TURN[1]]
SECOND = [row("user", "q2", "a"), row("assistant", "a2", "q2")]
BRANCHES = {
    "local commands that link to the opening": (
        [*OPENED, row("user", "sh", "m", SHELL), row("user", "q2", "sh"), row("user", "sh2", "m", SHELL)],
        "m c q a sh q2 sh2",
    ),
    "a prompt that links past a command": ([*TURN, row("user", "sh", "a", SHELL), SECOND[0]], "q a sh q2"),
    "replies that all link to the prompt": ([*TURN, row("assistant", "b", "q")], "q a b"),
    "a command with no parent": ([*TURN, row("user", "sh", None, SHELL)], "q a sh"),
    "a prompt that links to late progress": (
        [*TURN, *SECOND, {"type": "progress", "uuid": "p", "parentUuid": "a"}, row("user", "q3", "p")],
        "q a q2 a2 q3",
    ),
    "a link to a lost line": ([*TURN, row("user", "q2", "lost")], "q a q2"),
    "lines that a compaction writes again": (
        [*TURN, *compaction("sum", "a"), row("assistant", "a", "sum"), SECOND[0]],
        "q a q2",
    ),
    "a summary of the later turns": ([*TURN, *SECOND, *compaction_at_a(messagesSummarized=2)], "q a q2 a2"),
    "a compaction by the tool": ([*TURN, SECOND[0], *compaction_at_a(trigger="auto")], "q a q2"),
    "a rewind and then a compaction": ([*TURN, *SECOND, *compaction_at_a(trigger="manual")], "q a"),
    "a rewind": ([*TURN, *SECOND, row("user", "q3", "a")], "q a q3"),
    "a rewind and then a command": ([*TURN, *SECOND, row("user", "sh", "a", SHELL)], "q a sh"),
    "a rewind of a prompt whose link was out of date": (
        [*TURN, row("assistant", "b", "a"), *SECOND, row("user", "q3", "a")],
        "q a b q3",
    ),
    "an edited first prompt": ([*TURN, row("user", "new", None)], "new"),
}


@pytest.mark.parametrize(("rows", "shown"), BRANCHES.values(), ids=BRANCHES)
def test_only_a_rewind_takes_messages_away(reading, rows, shown):
    found = reading(*rows)
    assert " ".join(found.ids) == shown
    assert {"q", "a"} <= {step.message["id"] for step in found.steps if isinstance(step, Message)}


def test_a_local_command_is_a_prompt_if_the_model_answers_it(reading):
    unasked = row("assistant", "n", "o1")
    unasked["message"]["model"] = "<synthetic>"
    found = reading(
        *[command("c1", None, "model", "opus"), output("o1", "c1"), unasked],
        *[command("c2", "n", "model", "haiku"), output("o2", "c2"), row("user", "q", "o2"), TURN[1]],
        *[command("c3", "a", "goal", "Pass the tests"), output("o3", "c3"), row("assistant", "a3", "o3")],
    )
    assert found.prompts == ["q", "/goal Pass the tests"]


def test_a_teammates_first_message_is_its_task(reading):
    told = '<teammate-message teammate_id="lead">\n{}\n</teammate-message>'
    rows = [row("user", "q", None, told.format("Weed")), TURN[1], row("user", "q2", None, told.format("Stop"))]
    found = reading(*(each | {"isSidechain": True, "agentId": "7"} for each in rows))
    assert (found.prompts, found.ids, found.history[2]["source"]) == (["Weed"], ["q", "a", "q2"], {"kind": "agent"})


@pytest.mark.parametrize(("leaf", "title"), [("a2", "Roses"), ("q", "Roses"), ("elsewhere", None)])
def test_a_summary_is_the_title_only_of_its_own_conversation(reading, leaf, title):
    summary = {"type": "summary", "summary": "Roses", "leafUuid": leaf}
    assert reading(summary, *TURN, *SECOND).title == reading(*TURN, *SECOND, summary).title == title


def test_a_name_beside_the_file_is_the_title(reading, tmp_path):
    assert tmp_path / "s/custom-title.json" in reading(*TURN).file.side_files
    put(tmp_path / "s/custom-title.json", {"customTitle": "Mine"})
    assert reading(*TURN, {"type": "ai-title", "aiTitle": "Guessed"}).title == "Mine"


def test_a_reply_has_its_model_and_its_usage_once(reading):
    usage = {"input_tokens": 5, "cache_read_input_tokens": 20, "cache_creation_input_tokens": 100, "output_tokens": 9}
    first, last = call("a", "q", "m"), call("b", "a", "m")
    first["message"]["model"], last["message"]["usage"] = "opus", usage
    end = {"type": "system", "subtype": "turn_duration"}
    found = reading(TURN[0], first, last, result("r", "a"), end)
    counts = {"inputTokens": 125, "outputTokens": 9, "cacheReadTokens": 20, "cacheWriteTokens": 100}
    expected = {"messageId": "m", "model": "opus", "usage": counts | {"reasoningTokens": 0}}
    assert [each["meta"] for each in found.history if "meta" in each] == [expected]


def test_an_error_of_the_api_fails_the_turn(reading):
    found = reading(TURN[0], row("assistant", "a", "q", isApiErrorMessage=True, error="rate_limit"))
    assert found.steps[-1] == TurnEnd(2, "failed", "rate_limit")


@pytest.mark.parametrize("folder", ["/home/a b/.claude/p/s/tool-results/", "C:\\Users\\a\\p\\s\\tool-results\\"])
def test_large_output_comes_from_the_sessions_folder(reading, tmp_path, folder):
    rows = [TURN[0], call("a", "q", "m"), saved_output(f"{folder}t.txt")]
    missing = reading(*rows)
    assert "Preview" in last_output(missing)
    assert "tool-results/t.txt" in missing.file.bad_lines[3]
    put(tmp_path / "s/tool-results/t.txt", "all of it")
    assert (last_output(found := reading(*rows)), found.file.bad_lines) == ("all of it", {})


def test_output_is_not_read_from_other_places(reading, tmp_path):
    put(other := tmp_path / "other/tool-results/t.txt", "private")
    rows = [TURN[0], call("a", "q", "m"), saved_output(other)]
    assert "private" not in last_output(reading(*rows))
    (tmp_path / "s/tool-results").mkdir(parents=True)
    (tmp_path / "s/tool-results/t.txt").symlink_to(other)
    assert "private" not in last_output(reading(*rows))


def test_a_fork_refers_to_the_output_and_the_subagents_of_its_source(tmp_path):
    put(tmp_path / "s/tool-results/t.txt", "all of it")
    done = saved_output("/p/s/tool-results/t.txt") | {"toolUseResult": {"agentId": "7"}}
    found = read(write(tmp_path / f"{FORK}.jsonl", [*delegation(forkedFrom={"sessionId": "s"}), done], FORK))
    assert (found.header.parent_id, found.header.relation) == ("s", "fork")
    assert (last_output(found), link(found)) == ("all of it", "s-agent-7")


def test_a_running_call_links_to_its_subagent(reading, tmp_path):
    assert tmp_path / "s/subagents" in reading(*delegation()).file.side_files
    progress = {"type": "progress", "parentToolUseID": "c-a", "data": {"agentId": "6"}}
    assert link(reading(*delegation(), progress)) == "s-agent-6"
    put(tmp_path / "s/subagents/agent-7.meta.json", {"toolUseId": "c-a"})
    found = reading(*delegation())
    assert link(found) == "s-agent-7"
    assert (found.steps[-3], found.steps[-1], found.ids) == (Unfinished(2), TurnEnd(2, "interrupted"), ["q", "a"])


def test_a_results_text_can_name_the_subagent(reading):
    answer = {"type": "tool_result", "tool_use_id": "c-a", "content": "Done\nagentId: a7 (to resume it)"}
    assert link(reading(*delegation(), row("user", "r", "a", [answer]))) == "s-agent-a7"


def test_a_subagent_of_a_subagent_names_it_as_its_parent(tmp_path):
    put(tmp_path / "s/subagents/agent-8.meta.json", {"parentAgentId": "7"})
    header = read(write(tmp_path / "s/subagents/agent-8.jsonl", [row("user", "q", None, isSidechain=True)])).header
    assert (header.session_id, header.parent_id, header.relation) == ("s-agent-8", "s-agent-7", "subagent")


def test_subagents_in_the_main_file_become_sessions(tmp_path):
    early = {"version": "2.0.20"}
    side = early | {"isSidechain": True}
    rows = [row("user", "w", None, "Warmup", **side), row("assistant", "wa", "w", **side), *delegation(**early)]
    rows += [row("user", "t", None, "Help", **side), row("assistant", "ta", "t", **side), result("r", "a")]
    main, agent = read_all(write(tmp_path / "s.jsonl", rows))
    assert (main.ids, agent.ids, agent.prompts) == (["q", "a", "r"], ["t", "ta"], ["Help"])
    assert (link(main), agent.header.parent_id) == (agent.header.session_id, "s")


def test_every_bookmark_before_a_compaction_can_be_resumed(tmp_path):
    rows = [
        *TURN,
        SECOND[0],
        call("b", "q2", "m"),
        result("r", "b"),
        *compaction_at_a(trigger="auto"),
        row("assistant", "z", "a"),
    ]
    path = write(tmp_path / "s.jsonl", rows)
    assert check_growth(path) == sum(isinstance(step, Bookmark) for step in read(path).steps) == 5
    assert [each["id"] for each in read(path).context] == ["sum", "z"]


def test_a_line_of_the_wrong_shape_costs_only_itself(reading):
    odd = [{"type": "user", "message": {}}, {"type": "progress", "data": 1, "uuid": []}, {"type": "summary"}]
    found = reading(TURN[0], *odd, TURN[1])
    assert (found.ids, list(found.file.bad_lines)) == (["q", "a"], [2])


def test_similar_lines_with_other_messages_are_refused(tmp_path):
    with pytest.raises(UnknownFormat):
        read(write(tmp_path / "s.jsonl", [row("user", "q", None, message={"parts": [{"text": "hi"}]})]))


def misread(name, number):
    return read(SAMPLES / "misread" / name / f"00000000-0000-4000-8000-{number:012}.jsonl")


@needs_samples
def test_the_files_that_were_misread():
    torn, shell = misread("torn-middle-line", 1), misread("shell-escape-false-rewind", 8)
    assert (len(torn.history), list(torn.file.bad_lines)) == (2, [2])
    assert (len(shell.history), shell.prompts) == (7, ["Rename the compost helper"])
    assert "sprinkler" in str(misread("persisted-output", 26).history)
    assert misread("foreign-summary-title", 2).title is None
    assert misread("claude-ide-title", 3).prompts == ["Sort the seeds by month"]
    assert misread("slash-command-title", 5).prompts == ["/plan-beds tomatoes along the south wall"]
    relations = [read(path).header.relation for path in sorted((SAMPLES / "misread/subagents-in-list").iterdir())]
    assert relations == [None, "subagent", "subagent", "subagent"]


@needs_samples
def test_the_recorded_home():
    readings = [read(path) for path in (SAMPLES / "homes/.claude/projects").rglob("*.jsonl")]
    found = {
        each.header.session_id: ([text[1 : text.index("]")] for text in each.prompts], each.title, each.header.relation)
        for each in readings
    }
    expected = [
        each for each in json.loads((SAMPLES / "homes/expected.json").read_text()) if each["tool"] == "claude-code"
    ]
    assert found == {each["id"]: (each["prompts"], each.get("title"), each.get("relation")) for each in expected}
    assert not any(each.file.unknown_kinds or each.file.bad_lines for each in readings)
    usages = [reply["meta"]["usage"] for each in readings for reply in each.history if reply["role"] == "assistant"]
    assert {(each["inputTokens"], each["cacheReadTokens"], each["outputTokens"]) for each in usages} == {
        (1500, 300, 50)
    }
