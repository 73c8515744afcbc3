import itertools

import pytest
import zstandard

from gateway.formats.detect import read_transcripts
from gateway.formats.source_file import SourceFile
from gateway.formats.steps import Bookmark, TurnEnd, Unfinished
from tests.formats.reading import check_growth, read, read_all, write_lines

ID, OTHER = "11111111-1111-4111-8111-111111111111", "22222222-2222-4222-8222-222222222222"
TIME = "2026-08-03T10:35:04.106Z"
_numbers = itertools.count()


def event(kind, agent=None, /, **data):
    row = {"type": kind, "data": data, "id": f"e{next(_numbers)}", "parentId": "e", "timestamp": TIME}
    return row | {"agentId": agent} if agent else row


def user(text, agent=None, **data):
    return event("user.message", agent, content=text, transformedContent=f"<time/>{text}", **data)


def reply(text, agent=None, **data):
    return event("assistant.message", agent, content=text, **data)


def call(id, agent=None, name="bash", **arguments):
    return reply("", agent, toolRequests=[{"toolCallId": id, "name": name, "arguments": arguments}])


def result(id, agent=None, **data):
    return event("tool.execution_complete", agent, **{"toolCallId": id, "result": {"content": "ok"}} | data)


def texts(messages):
    return [message["content"][0].get("text") for message in messages]


START = event("session.start", sessionId=ID, producer="copilot-agent", startTime=TIME, context={"cwd": "/work"})
ASSET = event("session.binary_asset", assetId="sha256:1", type="image", mimeType="image/png", data="AAAA")
WITH_SUBAGENTS = [
    user("Go"),
    call("c1", name="task", prompt="Outer task"),
    event("subagent.started", "g1", toolCallId="c1", agentDescription="Outer", executionMode="background"),
    result("c1"),
    user("Outer task", "g1", source=f"agent-{ID}"),
    event("assistant.turn_start", "g1"),
    call("c2", "g1", name="task", prompt="Inner task"),
    reply("Meanwhile"),
    event("subagent.started", "g2", toolCallId="c2"),
    event("subagent.failed", "g2", toolCallId="c2", error="No such model"),
    result("c2", "g1", success=False),
    reply("Found", "g1"),
    event("system.notification", content="It has finished", kind={"agentId": "g1"}),
]


@pytest.fixture
def log(tmp_path):
    return lambda *rows: write_lines(tmp_path / ID / "events.jsonl", [START, *rows])


def test_a_turn_keeps_its_blocks_and_images(log):
    image = {"type": "image", "assetId": "sha256:1", "mimeType": "image/png"}
    path = log(
        event("system.message", content="Instructions"),
        ASSET,
        user("Look", attachments=[image | {"type": "file", "path": "/a.png"}]),
        event("assistant.turn_start"),
        call("c1", command="ls"),
        result("c1", result={"content": "Seen", "binaryResultsForLlm": [image]}),
        call("c2"),
        result("c2", success=False, result=None, error={"message": "Denied"}),
        reply("Done", reasoningText="Hm"),
    )
    assert check_growth(path) == 2
    reading, shown = read(path), {"type": "image", "url": "data:image/png;base64,AAAA"}
    header, content = reading.header, [message["content"] for message in reading.history]
    assert (header.tool, header.session_id, header.cwd, header.rewritten) == ("copilot-cli", ID, "/work", True)
    assert content[0] == [{"type": "text", "text": "Look"}, shown]
    assert content[1] == [{"type": "tool-call", "id": "c1", "name": "bash", "arguments": '{"command":"ls"}'}]
    assert content[2][0]["content"][1] == shown
    assert content[4][0]["isError"] and texts(content[4]) == ["Denied"]
    assert [block["type"] for block in content[5]] == ["reasoning", "text"]
    assert (reading.file.unknown_kinds, reading.file.bad_lines) == ({}, {})


def test_each_call_of_the_model_is_counted_once(log):
    figures = {"inputTokens": 1500, "outputTokens": 50, "cacheReadTokens": 300, "reasoningTokens": 20, "apiCallId": "x"}
    path = log(
        event("session.model_change", newModel="chosen"),
        user("Go"),
        event("session.usage_record", usage=figures),
        reply("First part", apiCallId="x", model="gpt"),
        reply("Second part", apiCallId="x", model="gpt", outputTokens=50),
        event("assistant.turn_start"),
        reply("From an earlier version", outputTokens=5),
    )
    assert check_growth(path)
    metas = [message["meta"] for message in read(path).history[1:]]
    assert [meta["model"] for meta in metas] == ["gpt", "gpt", "chosen"]
    assert [list(meta.get("usage", {}).values()) for meta in metas] == [[1500, 50, 300, 0, 20], [], [0, 5, 0, 0, 0]]


def test_injected_text_is_no_prompt(log):
    path = log(
        user("Typed"),
        user("Be tidy", source="skill-tidy"),
        user("Carry on", isAutopilotContinuation=True),
        user("From a peer", source="agent-7"),
        event("tool.user_requested", toolCallId="s", arguments={"command": "ls"}),
        result("s", isUserRequested=True),
    )
    kinds = [message.get("source", {}).get("kind") for message in read(path).history]
    assert kinds == [None, "context", "context", "agent", "command", "command"]


def test_a_compaction_keeps_what_was_said_while_it_ran(log):
    path = log(
        user("Before"),
        event("session.compaction_start"),
        user("During"),
        event("session.compaction_complete", success=True, summaryContent="So far"),
        event("session.compaction_complete", success=False),
        user("After"),
    )
    assert check_growth(path)
    assert texts(read(path).history) == ["Before", "During", "After"]
    assert texts(read(path).context) == ["So far", "During", "After"]


@pytest.mark.parametrize("compressed", [False, True])
def test_subagents_become_sessions_that_their_calls_link_to(log, compressed):
    path = log(*WITH_SUBAGENTS)
    if compressed:
        path.write_bytes(zstandard.compress(path.read_bytes()))
    main, outer, inner = read_all(path)
    assert texts(main.history) == ["Go", None, None, "Meanwhile", "It has finished"]
    assert texts(outer.history) == ["Outer task", None, None, "Found"]
    assert (outer.prompts, outer.title, inner.prompts) == (["Outer task"], "Outer", ["Inner task"])
    for parent, child in (main, outer), (outer, inner):
        assert parent.history[1]["content"][0]["meta"] == {"subagentSessionId": child.header.session_id}
        assert (child.header.parent_id, child.header.relation) == (parent.header.session_id, "subagent")


def test_a_subagent_has_bookmarks_and_a_stamp_of_its_own(log):
    def outer(rows):
        return list(read_transcripts(SourceFile(log(*rows))))[1]

    assert outer(WITH_SUBAGENTS[:7]).stamp == outer(WITH_SUBAGENTS[:8]).stamp != outer(WITH_SUBAGENTS).stamp
    steps = list(outer(WITH_SUBAGENTS).read(None))
    (at,) = [at for at, step in enumerate(steps) if isinstance(step, Bookmark)]
    assert list(outer(WITH_SUBAGENTS).read(steps[at].state)) == steps[at:]


def test_a_file_that_is_followed_costs_its_new_lines(log, monkeypatch):
    rows = [*WITH_SUBAGENTS, user("x" * 1_000_000), user("Last")]
    *_, bookmark = [step for step in read_all(log(*rows))[0].steps if isinstance(step, Bookmark)]
    path, pieces, sizes = log(*rows, reply("New")), SourceFile.pieces, []
    monkeypatch.setattr(SourceFile, "pieces", lambda *given: (sizes.append(len(p)) or p for p in pieces(*given)))
    main, *_ = read_transcripts(SourceFile(path))
    assert texts([list(main.read(bookmark.state))[-1].message]) == ["New"]
    assert sum(sizes) < 1_000_000


def test_a_rewind_cuts_the_file(log):
    assert len(read_all(log(*WITH_SUBAGENTS))) == 3
    assert read(log(user("Another start"), reply("x" * 5000))).prompts == ["Another start"]


@pytest.mark.parametrize(
    ("ending", "status"),
    [([], "interrupted"), ([event("abort")], "cancelled"), ([event("session.shutdown")], "interrupted")],
)
def test_a_call_may_be_running_only_if_nothing_ended_its_turn(log, ending, status):
    steps = read(log(user("Go"), call("c1"), *ending)).steps
    assert steps[-1] == TurnEnd(3 + len(ending), status)
    assert isinstance(steps[-2], Unfinished) == (not ending)


@pytest.mark.parametrize(("ids", "parent"), [((OTHER, ID), OTHER), ((ID, OTHER), None), ((OTHER,), None)])
def test_a_fork_names_its_source(log, ids, parent):
    header = read(log(event("session.info", infoType="fork", message=" as ".join(ids)))).header
    assert (header.parent_id, header.relation) == (parent, parent and "fork")


@pytest.mark.parametrize(
    "text",
    ["name: It's é", "name: 'It''s é'", 'name: "It\'s \\u00e9"', "name: |-\r\n  It's\r\n\r\n  é", "summary: It's é"],
)
def test_the_title_is_in_a_side_file(log, text):
    path = log(user("Go"))
    path.with_name("workspace.yaml").write_bytes(f"client_name: cli\n{text}\nsummary_count: 0\n".encode())
    assert read(path).title == "It's é"


def test_a_bad_line_costs_only_itself(log):
    last = user("Last", attachments=[{"assetId": "lost"}])
    path = write_lines(log(), ["damaged", user("First"), reply("x", toolRequests=7), event("new"), last, last])
    reading = read(path)
    assert (reading.header.session_id, reading.prompts) == (ID, ["First", "Last"])
    assert (list(reading.file.bad_lines), reading.file.unknown_kinds) == ([1, 3, 5], {"new": 1})
