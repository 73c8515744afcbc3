import json
from hashlib import sha256

import pytest

from gateway.formats.errors import UnknownFormat
from gateway.formats.steps import Message, TurnEnd, Unfinished
from tests.formats.importing import import_paths
from tests.formats.reading import check_growth, read, write_lines

TIME = "2026-01-01T00:00:00.000Z"
HEADER = {"sessionId": "s", "projectHash": sha256(b"/w").hexdigest(), "startTime": TIME, "kind": "main"}
TOKENS = {"input": 100, "output": 10, "cached": 30, "thoughts": 5, "tool": 2, "total": 117}
ACKNOWLEDGEMENT = "Got it. Thanks for the additional context!"


def user(id, *parts, **fields):
    content = [{"text": part} if isinstance(part, str) else part for part in parts or [id]]
    return {"id": id, "timestamp": TIME, "type": "user", "content": content, **fields}


def reply(id, *calls):
    row = {"id": id, "timestamp": TIME, "type": "gemini", "content": id, "tokens": TOKENS, "model": "m"}
    return row | {"toolCalls": list(calls)} if calls else row


def copied_reply(id, part):
    return user(id, part) | {"type": "gemini"}


def notice(id, text, type="info"):
    return {"id": id, "timestamp": TIME, "type": type, "content": text}


def response(output="ok", id="c"):
    return {"functionResponse": {"id": id, "name": "shell", "response": {"output": output}}}


def call(status="success", *result, **fields):
    return {"id": "c", "name": "shell", "args": {"a": 1}, "status": status, "result": list(result), **fields}


def tool_use(id, output="ok"):
    done = call("success", response(output))
    return [reply(id), reply(id, call("scheduled")), reply(id, done), user(f"{id}-response", response(output))]


OPENING = user("opening", "<session_context>A workspace</session_context>")
SUMMARY = [user("sum", "<state_snapshot>So far</state_snapshot>"), copied_reply("ack", ACKNOWLEDGEMENT)]


@pytest.fixture
def project(tmp_path):
    return tmp_path / ".gemini" / "tmp" / "w"


@pytest.fixture
def chat(project):
    def chat(*rows, grows=True):
        path = write_lines(project / "chats" / "session-1.jsonl", [HEADER, OPENING, *rows])
        assert not grows or check_growth(path)
        return read(path)

    return chat


def endings(reading):
    return [step.status for step in reading.steps if isinstance(step, TurnEnd) and step.status != "completed"]


def test_a_reply_that_is_written_again_is_one_message(chat, project):
    project.mkdir(parents=True)
    (project / ".project_root").write_text("/w")
    thought = {"thoughts": [{"subject": "Plan", "description": "Look"}]}
    masked = {"$patch": {"updates": [{"id": "a", "toolCalls": [{"id": "c", "result": [response("masked")]}]}]}}
    reading = chat(user("q"), *tool_use("a"), reply("b") | thought, masked, {"$set": {"summary": "A title"}})
    *_, first, result, last = reading.history
    assert (reading.header.cwd, reading.title, reading.prompts) == ("/w", "A title", ["q"])
    assert reading.ids == ["opening", "q", "a", "a-result-0", "b"]
    assert first["content"][1] == {"type": "tool-call", "id": "c", "name": "shell", "arguments": '{"a":1}'}
    assert result["content"] == [{"type": "tool-result", "callId": "c", "content": [{"type": "text", "text": "ok"}]}]
    assert last["content"][0] == {"type": "reasoning", "text": "Plan\n\nLook"}
    assert (last["meta"]["model"], list(last["meta"]["usage"].values())) == ("m", [102, 15, 30, 0, 5])
    assert not reading.file.unknown_kinds and not reading.file.bad_lines


def test_what_the_tool_adds_is_no_prompt(chat):
    image = {"inlineData": {"mimeType": "image/png", "data": "AA=="}}
    shown = {"displayContent": [{"text": "/review @a.png"}]}
    reading = chat(
        user("shell", "I ran the following shell command:\nls"),
        user("q", "Review this file", "\n--- Content from referenced files ---", image, **shown),
        reply("a"),
        user("nudge", "Please continue.", **shown),
        *tool_use("b")[:-1],
        user("hint", "User steering update:\n<user_input>\nFaster\n</user_input>\nObey.", response()),
        reply("c"),
        user("typed", "Please continue.", "<hook_context>Monday</hook_context>"),
    )
    assert reading.prompts == ["/review @a.png", "Faster", "Please continue."]
    assert reading.history[2]["content"][1] == {"type": "image", "url": "data:image/png;base64,AA=="}
    assert reading.ids[1:4] == ["shell", "q", "q-context"]


def test_a_failed_or_cancelled_request_is_no_rewind(chat):
    failed = [user("q1"), {"$patch": {"removeIds": ["q1"]}}, notice("e", "Overloaded", "error")]
    cancelled = [user("q2"), *tool_use("a2"), notice("i", "Request cancelled."), {"$rewindTo": "q2"}]
    placeholder = copied_reply("p", "[The previous response was interrupted before it completed.]")
    reading = chat(*failed, *cancelled, placeholder, user("q3"), {"$rewindTo": "q3"})
    assert (reading.ids[1:], endings(reading)) == (["q1", "q2", "a2", "a2-result-0", "q3"], ["failed", "cancelled"])


def test_a_rewind_withdraws_even_a_turn_whose_tool_was_cancelled(chat):
    cancelled = [reply("a2", call("cancelled", response())), notice("i", "Request cancelled."), user("r", response())]
    reading = chat(user("q1"), reply("a1"), user("q2"), *cancelled, {"$rewindTo": "q2"}, {"$rewindTo": "?"}, user("q3"))
    assert reading.ids == ["opening", "q1", "a1", "q3"]
    assert sum(isinstance(step, Message) for step in reading.steps) == 7
    assert chat(user("q1"), reply("a1"), user("unanswered"), {"$rewindTo": "q1"}, user("q")).ids == ["opening", "q"]


@pytest.mark.parametrize("with_patch", [True, False])
def test_the_copies_that_a_compaction_writes_are_not_said_again(chat, with_patch):
    before = [user("q1", "Go"), reply("a1"), user("q2", "Go"), *tool_use("a2"), reply("b2")]
    calling = copied_reply("c2", {"functionCall": {"id": "c", "name": "shell"}})
    copies = [*SUMMARY, user("c1", "Go"), calling, user("c3", response()), copied_reply("c4", "b2")]
    removal = {"$patch": {"removeIds": [row["id"] for row in before]}}
    rows = [*before, *([*copies, removal] if with_patch else [{"$set": {"messages": [OPENING, *copies]}}]), user("q3")]
    reading = chat(*rows, reply("a3"))
    assert reading.ids == ["opening", "q1", "a1", "q2", "a2", "a2-result-0", "b2", "q3", "a3"]
    assert [message["id"] for message in reading.context] == ["sum", *reading.ids[3:]]
    assert chat(*rows, reply("a3"), {"$rewindTo": "c1"}, user("q4")).ids == ["opening", "q1", "a1", "q4"]


def test_a_saved_chat_that_is_loaded_is_shown(chat):
    calling = copied_reply("a", {"functionCall": {"name": "shell"}})
    saved = [user("again", OPENING["content"][0]), user("q"), calling, user("r", response()), copied_reply("b", "Done")]
    reading = chat(*saved, {"$patch": {"removeIds": ["opening"]}}, user("q2"), grows=False)
    assert reading.ids == ["opening", "q", "a", "a-result-0", "b", "q2"]


def test_a_subagent_is_linked_while_it_runs_and_only_its_task_is_a_prompt(chat, project):
    compaction = {"$patch": {"updates": [SUMMARY[0] | {"id": "task"}]}}
    rows = [user("task"), reply("a"), user("reminder"), compaction, {"$set": {"summary": "Its result"}}]
    sub = read(write_lines(project / "chats/s/sub.jsonl", [HEADER | {"sessionId": "sub", "kind": "subagent"}, *rows]))
    assert (sub.header.parent_id, sub.header.relation, sub.title, sub.prompts) == ("s", "subagent", None, ["task"])
    assert sub.context[0]["source"] == {"kind": "compaction"}
    running = chat(user("q"), reply("a", call("scheduled", name="invoke_agent", args={"prompt": "task"})))
    ended = chat(user("q"), reply("a", call("success", response(), agentId="sub")))
    assert [type(step) for step in running.steps[-3:]] == [Unfinished, Message, TurnEnd]
    assert (endings(running), endings(ended)) == (["interrupted"], [])
    for reading in running, ended:
        assert reading.history[2]["content"][1]["meta"] == {"subagentSessionId": "sub"}


def test_large_output_comes_from_its_side_file(chat, project):
    (folder := project / "tool-outputs" / "session-s").mkdir(parents=True)
    (folder / "a.txt").write_text("whole")
    cut = "Output too large. Showing some. For full output see: /moved/{}.txt\ncut".format
    reading = chat(user("q"), *tool_use("a", cut("a")), *tool_use("b", cut("gone")))
    assert [each["content"][0]["content"][0]["text"] for each in reading.history[3::2]] == ["whole", cut("gone")]
    assert list(reading.file.bad_lines) == [10]


def test_a_bad_line_costs_only_itself(chat):
    odd = reply("odd") | {"content": 5, "toolCalls": [1, {"name": "x", "status": [], "result": 3}], "thoughts": {}}
    reading = chat(user("q"), [], {"id": 5}, odd, {"$patch": {"removeIds": [{}]}}, notice("n", "?", "new"), user("q2"))
    assert (reading.prompts, list(reading.file.bad_lines)) == (["q", "q2"], [4, 5])
    assert reading.file.unknown_kinds == {"new": 1}


@pytest.mark.parametrize("style", [{}, {"indent": 2}, {"indent": 2, "sort_keys": True}])
def test_an_older_chat_is_one_document_in_a_folder_that_is_named_by_a_hash(project, style):
    prompt = user("q") | {"content": "See @a\n--- Content from referenced files ---\nIts text"}
    messages = [prompt, reply("a", call("success", response())), reply("b") | {"content": "long " * 1000}]
    path = write_lines(project.with_name(HEADER["projectHash"]) / "chats" / "session-1.json", [])
    path.write_text(json.dumps(HEADER | {"messages": messages, "summary": "A title"}, **style))
    (project.parents[1] / "projects.json").write_text(json.dumps({"projects": {"/other": "other", "/w": "w"}}))
    reading = read(path)
    assert (reading.header.cwd, reading.title, reading.prompts) == ("/w", "A title", ["See @a"])
    assert reading.ids == ["q", "q-context", "a", "a-result-0", "b"]


async def test_an_older_chat_stays_one_session_through_a_rewind_and_an_upgrade(remote, project):
    path = write_lines(project / "chats" / "session-1.json", [])

    async def history(*paths):
        outcomes = [outcome async for outcome in import_paths(remote, paths)]
        assert {outcome.session_id for outcome in outcomes} == {"s"}
        page = await remote.call("history.page", sessionId="s")
        return [item["message"]["id"] for item in page["items"]]

    for last in "rewound", "kept":
        messages = [user("q"), reply("a"), user(last), reply(f"{last}-a")]
        path.write_text(json.dumps(HEADER | {"messages": messages}, indent=2))
        assert await history(path) == ["q", "a", last, f"{last}-a"]
    write_lines(path.with_suffix(".jsonl"), [HEADER, *messages, user("later"), reply("b")])
    for _ in range(2):
        assert await history(path.parent) == ["q", "a", "kept", "kept-a", "later", "b"]


def test_a_broken_file_that_only_mentions_a_chats_keys_is_foreign(tmp_path):
    (path := tmp_path / "other.json").write_text('{"projectHash": [1, oops]}')
    with pytest.raises(UnknownFormat):
        read(path)


def test_a_chat_in_which_nothing_was_said_is_no_session(chat):
    with pytest.raises(UnknownFormat, match="holds no message"):
        chat(notice("i", "Welcome"), grows=False)
