import json
from pathlib import Path

import pytest

from gateway.formats import openai_list
from gateway.formats.errors import UnknownFormat
from gateway.formats.steps import TurnEnd, Unfinished
from gateway.importer.sources import usual_folders
from tests.formats.dsh_log import text
from tests.formats.importing import import_paths
from tests.formats.reading import read, read_all
from tests.formats.test_sender import history

SAMPLE = Path(__file__).parents[3] / "shared" / "samples" / "more" / "cline" / "session.messages.json"


def write(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))
    return path


def said(role, *content, **fields):
    return {"role": role, "content": [text(each) if isinstance(each, str) else each for each in content], **fields}


def call(id, name, **input):
    return {"type": "tool_use", "id": id, "name": name, "input": input}


def result(id, content):
    return {"type": "tool_result", "tool_use_id": id, "content": content}


@pytest.fixture
def session(tmp_path):
    def session(*messages, name="s", **fields):
        head = {"version": 1, "updated_at": "2026-01-01T00:00:00Z", "agent": "lead", "sessionId": "s"} | fields
        return write(tmp_path / "s" / f"{name}.messages.json", head | {"messages": messages})

    manifest = {"cwd": "/shed", "started_at": "1970-01-01T00:00:01Z", "metadata": {"title": "Tools"}}
    write(tmp_path / "s" / "s.json", manifest)
    return session


ASK = said("user", '<user_input mode="act"><mode_notice>Now act</mode_notice>\nList it</user_input>', id="q", ts=2000)
METRICS = {"inputTokens": 10, "outputTokens": 2, "cacheReadTokens": 6}
LOOK = said("assistant", call("c", "run_commands"), id="a", modelInfo={"id": "m"}, metrics=METRICS)
PICTURE = {"type": "image", "mediaType": "image/png", "data": "QUJD"}
FOUND = said("user", result("c", [{"query": "ls", "result": [text("rake"), PICTURE], "success": True}]), id="r" * 300)


def test_a_session_of_the_cli(session):
    notice = said("user", "Finish now", id="n", metadata={"userRunSpan": 0})
    attached = {"type": "file", "path": "a", "content": "b"}
    command = said("user", '<user_command slash="tidy">the shed</user_command>', attached, id="q")
    error = said("assistant", "No credit", id="e", metadata={"displayRole": "error"})
    chat = read(session(ASK, LOOK, FOUND, notice, command, error))
    header = chat.header
    assert (header.tool, header.session_id, header.created_at, header.cwd) == ("cline", "s", 1000, "/shed")
    assert (chat.title, chat.prompts) == ("Tools", ["List it", "/tidy the shed"])
    assert [message["role"] for message in chat.history] == ["user", "assistant", "tool", "user", "user", "user"]
    usage = METRICS | {"cacheWriteTokens": 0, "reasoningTokens": 0}
    assert chat.history[1]["meta"] == {"model": "m", "usage": usage}
    picture = {"type": "image", "url": "data:image/png;base64,QUJD"}
    assert chat.history[2]["content"][0]["content"] == [text("ls"), text("rake"), picture]
    assert (chat.steps[-1].status, chat.steps[-1].error) == ("failed", "No credit")


def test_a_call_at_the_end_is_open_and_an_empty_session_is_none(session):
    *_, unfinished, end = read(session(ASK, LOOK)).steps
    assert (type(unfinished), type(end), end.status) == (Unfinished, TurnEnd, "interrupted")
    assert read_all(session()) == []


def test_calls_link_to_their_subagents_and_a_fork_to_its_source(session):
    for name, time in [("late", 2), ("early", 1)]:
        path = session(said("user", "Count", ts=time), name=name, agent="subagent", sessionId=f"s__{name}")
    child = read(path)
    assert (child.header.parent_id, child.header.relation, child.header.cwd) == ("s", "subagent", "/shed")
    assert (child.title, child.prompts) == (None, ["Count"])
    write(path.with_name("s.json"), {"metadata": {"fork": {"forkedFromSessionId": "older"}}})
    parent = read(session(ASK, said("assistant", *(call(id, "spawn_agent", task="Count") for id in "ab"))))
    assert [block["meta"]["subagentSessionId"] for block in parent.history[1]["content"]] == ["s__early", "s__late"]
    assert (parent.header.parent_id, parent.header.relation) == ("older", "fork")


async def test_a_running_call_is_linked_once_its_subagent_appears(session, remote):
    path = session(ASK, said("assistant", call("c", "spawn_agent", task="Count"), id="a"))
    for _ in range(2):
        assert [outcome.session_id async for outcome in import_paths(remote, [path])] == ["s"]
        session(said("user", "Count"), name="one", agent="subagent", sessionId="s__one")
    assert (await history(remote, "s"))[1]["content"][0]["meta"] == {"subagentSessionId": "s__one"}


def test_a_compaction_changes_only_the_context_and_is_no_session_itself(session):
    path = session(ASK, LOOK, FOUND, said("assistant", "A rake", id="b"))
    summary = said("user", "So far", metadata={"kind": "compaction_summary"})
    state = {"version": 1, "updated_at": "", "source_message_count": 3, "messages": [summary]}
    with pytest.raises(UnknownFormat, match="summary"):
        read(write(path.with_name("s.compaction.json"), state))
    chat = read(path)
    assert (len(chat.history), [each.get("source") for each in chat.context]) == (4, [{"kind": "compaction"}, None])


async def test_a_session_that_cline_rolls_back_is_followed(session, remote):
    for messages in [ASK, LOOK, FOUND], [ASK, said("assistant", "No", id="b")]:
        (outcome,) = [each async for each in import_paths(remote, [session(*messages).parent])]
    assert [message["id"] for message in await history(remote, outcome.session_id)] == ["q", "b"]


async def test_a_file_that_is_half_written_removes_nothing(session, remote):
    whole = (path := session(ASK, LOOK, FOUND)).read_text()
    for content in whole, whole[: whole.index("run_commands")], json.dumps(json.loads(whole), sort_keys=True):
        path.write_text(content)
        assert [outcome.session_id async for outcome in import_paths(remote, [path])] == ["s"]
        assert len(await history(remote, "s")) == 3


DETAILS = "<environment_details>\n# Current Working Directory (/shed) Files\n</environment_details>"
TASK = [
    said("user", "<task>\nTidy up\n</task>", "# Keep a list", DETAILS),
    said("assistant", "<thinking>Hm</thinking>\nLooking.\n<read_file>\n<path>a[0]</path>\n</read_file>"),
    said("user", "[read_file for 'a[0]'] Result:", "<answer>\n42\n</answer>", DETAILS),
    said("assistant", call("", "execute_command", command="rm a"), metrics={"tokens": {"prompt": 1, "cached": 2}}),
    said(
        "user",
        "[execute_command for 'rm a'] Result:\nThe user denied this operation.",
        "The user provided the following feedback:\n<feedback>\nKeep it\n</feedback>",
    ),
    said("assistant", call("d", "attempt_completion", result="Done")),
    said("user", result("d", "The user has provided feedback on the results.\n<feedback>\nSweep too\n</feedback>")),
    said("assistant", "I could use <read_file> if\n\n[Response interrupted by user]"),
]


def test_a_task_of_the_extension(tmp_path):
    path = write(tmp_path / "1700000000000" / "api_conversation_history.json", TASK)
    figures = json.dumps({"tokensIn": 1, "tokensOut": 2, "cacheWrites": 4})
    request = {"ts": 1700000000009, "say": "api_req_started", "conversationHistoryIndex": -1, "text": figures}
    write(path.with_name("ui_messages.json"), [request])
    write(path.with_name("task_metadata.json"), {"model_usage": [{"ts": 1, "model_id": "m"}]})
    chat = read(path)
    assert (chat.header.session_id, chat.header.created_at, chat.header.cwd) == ("1700000000000", 17 * 10**11, "/shed")
    assert chat.prompts == ["Tidy up", "Keep it", "Sweep too"]
    first, second, done, stopped = [message for message in chat.history if message["role"] == "assistant"]
    thought, words, reading = first["content"]
    assert (thought["type"], words, reading["arguments"]) == ("reasoning", text("Looking."), '{"path":"a[0]"}')
    assert (first["time"], first["meta"]["model"], first["meta"]["usage"]["inputTokens"]) == (request["ts"], "m", 5)
    assert (second["meta"]["usage"]["inputTokens"], done["content"]) == (3, [text("Done")])
    assert (stopped["content"], stopped["interrupted"]) == ([text("I could use <read_file> if")], True)
    assert [
        (each["callId"], each["content"]) for m in chat.history if m["role"] == "tool" for each in m["content"]
    ] == [
        (reading["id"], [text("<answer>\n42\n</answer>")]),
        (second["content"][0]["id"], [text("The user denied this operation.")]),
    ]

    (as_list,) = openai_list.read(chat.file)  # This is how earlier releases read it.
    ids = {step.message["id"] for step in as_list.read(None) if hasattr(step, "message")}
    assert chat.header.formerly == (as_list.header,)
    assert {id for id in ids if "~" not in id} <= set(chat.ids)


def test_both_stores_are_found(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path)
    monkeypatch.setenv("CLINE_DIR", str(tmp_path / "moved"))
    folders = ["moved/data/sessions", ".config/Code/User/globalStorage/saoudrizwan.claude-dev/tasks"]
    for folder in folders:
        (tmp_path / folder).mkdir(parents=True)
    assert {tmp_path / folder for folder in folders} <= set(usual_folders())


@pytest.mark.skipif(not SAMPLE.exists(), reason="the published samples are not here")
def test_the_published_session():
    chat = read(SAMPLE)
    assert (chat.header.session_id, chat.header.parent_id) == ("1784094124598_rruoq", "1784094053271_p8pzo")
    assert (len(chat.prompts), chat.prompts[-1], chat.file.bad_lines, chat.file.unknown_kinds) == (5, "hello", {}, {})
    assert '"type": "data"' not in json.dumps(chat.history)
