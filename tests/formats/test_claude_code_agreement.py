"""The importer and the Claude Agent SDK adapter cannot share code, so this one table of lines holds them equal.

The importer also does what takes the whole file, which the adapter never sees: it joins the lines of a reply, follows
rewinds and compactions, makes up missing ids, reads side files, counts each reply's usage once, and sees whether the
model answers a command.
"""

import time

import pytest

from gateway.formats.steps import Message
from sessiongate_client.claude_agent_messages import messages_of
from tests.formats.reading import read, write_lines

NEW_YEAR = 1_767_225_600_000


def text(words):
    return {"type": "text", "text": words}


def data(value):
    return {"type": "data", "value": value}


def line(kind, content, **fields):
    return {"type": kind, "message": {"content": content}, **fields}


def queued(prompt, **fields):
    return {"type": "attachment", "attachment": {"type": "queued_command", "prompt": prompt, **fields}}


def message(role, *content, source=None, **fields):
    return {"id": "u", "role": role, "content": list(content), **fields} | (
        {"source": {"kind": source}} if source else {}
    )


def block_case(given, expected):
    return line("assistant", [given]), [message("assistant", expected)]


def user_case(words, source, **fields):
    return line("user", words, **fields), [message("user", text(words), source=source)]


def noted_case(content, *notes):
    noted = message("user", *map(text, notes), source="context", id="u-context")
    return line("user", content), [noted, message("user", text("hi"))]


def time_case(timestamp, **expected):
    return line("user", "hi", timestamp=timestamp), [message("user", text("hi"), **expected)]


REMINDER = "<system-reminder>x</system-reminder>"
OPENED = "<ide_opened_file>a.py</ide_opened_file>"
STOPPED = "[Request interrupted by user]"
USE = {"type": "tool_use", "id": "c", "name": "ls"}
CALL = {"type": "tool-call", "id": "c", "name": "ls", "arguments": "{}"}
ANSWER = {"type": "tool_result", "tool_use_id": "c", "content": "ok"}
RESULT = {"type": "tool-result", "callId": "c", "content": [text("ok")]}
SEARCH = {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {"query": "trains"}}
FOUND = {"type": "web_search_tool_result", "tool_use_id": "s", "content": [{"type": "web_search_result", "url": "u"}]}
PNG = {"media_type": "image/png", "data": "AA=="}
IMAGE = {"type": "image", "url": "data:image/png;base64,AA=="}
PDF = {"media_type": "application/pdf", "data": "AA=="}
FILE = {"type": "file", "url": "data:application/pdf;base64,AA==", "mediaType": "application/pdf", "name": "a.pdf"}

CASES = {
    "prompt": user_case("hi", None),
    "time in UTC": time_case("2026-01-01T00:00:00.250Z", time=NEW_YEAR + 250),
    "time with an offset": time_case("2026-01-01T02:00:00+02:00", time=NEW_YEAR),
    "time with no zone": time_case("2026-01-01T00:00:00", time=NEW_YEAR),
    "time before 1970": time_case("0001-01-01T00:00:00", time=0),
    "time that is no text": time_case(5),
    "tool that the provider runs": (
        line("assistant", [SEARCH, FOUND, text("Nine")]),
        [message("assistant", data(SEARCH), data(FOUND), text("Nine"))],
    ),
    "call": block_case(USE | {"input": {"a": [1, "é"]}}, CALL | {"arguments": '{"a":[1,"é"]}'}),
    "call with no input": block_case(USE, CALL),
    "call with a long name": block_case(USE | {"name": "n" * 300}, CALL | {"name": "n" * 300}),
    "call with no name": block_case(USE | {"name": ""}, data(USE | {"name": ""})),
    "reasoning": block_case({"type": "thinking", "thinking": "hm"}, {"type": "reasoning", "text": "hm"}),
    "signed reasoning": block_case(
        {"type": "thinking", "thinking": "hm", "signature": "s"},
        {"type": "reasoning", "text": "hm", "meta": {"signature": "s"}},
    ),
    "unknown block": block_case({"type": "redacted_thinking"}, data({"type": "redacted_thinking"})),
    "image": block_case({"type": "image", "source": {"type": "base64", **PNG}}, IMAGE),
    "image with no source type": block_case({"type": "image", "source": PNG}, IMAGE),
    "linked image": block_case({"type": "image", "source": {"url": "u"}}, {"type": "image", "url": "u"}),
    "document": block_case({"type": "document", "source": {"type": "base64", **PDF}, "title": "a.pdf"}, FILE),
    "half a surrogate pair": block_case(text("cut \ud83d"), text("cut \ufffd")),
    "empty parts": (line("assistant", ["", None]), [message("assistant", text(""), data(None))]),
    "no content": (line("assistant", ""), []),
    "message that is only text": ({"type": "user", "message": "hi"}, [message("user", text("hi"))]),
    "reply's id and model": (
        {"type": "assistant", "message": {"id": "m", "model": "opus", "content": "hi"}},
        [message("assistant", text("hi"), meta={"messageId": "m", "model": "opus"})],
    ),
    "aborted reply": (
        line("assistant", "hi", isAbortedMidStream=True),
        [message("assistant", text("hi"), interrupted=True)],
    ),
    "aborted prompt": user_case("hi", None, isAbortedMidStream=True),
    "result": (line("user", [ANSWER]), [message("tool", RESULT)]),
    "failed result": (line("user", [ANSWER | {"is_error": True}]), [message("tool", RESULT | {"isError": True})]),
    "result and text": (
        line("user", [text("hi"), ANSWER]),
        [message("tool", RESULT), message("user", text("hi"), id="u-text")],
    ),
    "result in a reply": block_case(ANSWER, RESULT),
    "blocks in a result": (
        line("user", [ANSWER | {"content": [USE, ANSWER]}]),
        [message("tool", RESULT | {"content": [CALL, RESULT]})],
    ),
    "interruption": user_case("[Request interrupted by user for tool use]", "interruption"),
    "prompt that starts like an interruption": user_case("[Request interrupted by user, it says. Why?", None),
    "command": user_case("<command-name>/model</command-name>", "command"),
    "shell output": user_case(" <bash-stdout>ok</bash-stdout>", "command"),
    "reminder": user_case("<system-reminder>x</system-reminder>\n", "context"),
    "reminder before a prompt": noted_case(f"{REMINDER} hi", f"{REMINDER} "),
    "reminders around a prompt": noted_case(f"{REMINDER}hi\n{REMINDER}\n{REMINDER}", REMINDER, f"\n{REMINDER}" * 2),
    "prompt that quotes a reminder": user_case(f"What is {REMINDER}", None),
    "editor's note beside a prompt": noted_case([text(OPENED), text("hi")], OPENED),
    "interruption beside a prompt": noted_case([text(STOPPED), text("hi")], STOPPED),
    "command for the model": (
        line(
            "user", "<command-message>x</command-message><command-name>/x</command-name><command-args>a</command-args>"
        ),
        [message("user", text("/x a"))],
    ),
    "command for the model, with no arguments": (
        line("user", "<command-message>x is running</command-message>\n<command-name>x</command-name>"),
        [message("user", text("/x"))],
    ),
    "skill that the model loads": user_case("<command-message>x is running</command-message>", "command"),
    "teammate": user_case('<teammate-message teammate_id="a">Done</teammate-message>', "agent"),
    "another session": user_case("hi", "agent", origin={"kind": "peer"}),
    "notification": user_case("<task-notification>x</task-notification>", "context"),
    "hook's feedback": user_case("Stop hook feedback:\nGo on", "context"),
    "filler between two prompts": (
        {"type": "assistant", "message": {"model": "<synthetic>", "content": "No response requested."}},
        [message("assistant", text("No response requested."), source="context")],
    ),
    "reply that no model wrote": (
        {"type": "assistant", "message": {"model": "<synthetic>", "content": "hi"}},
        [message("assistant", text("hi"))],
    ),
    "hook": user_case("<session-start-hook>x", "context"),
    "meta line": user_case("hi", "context", isMeta=True),
    "line from a program": user_case("hi", "context", origin={"kind": "task"}),
    "command mode of a line that was not queued": user_case("hi", None, commandMode="bash"),
    "summary": user_case("So far", "compaction", isCompactSummary=True),
    "queued prompt": (queued("hi"), [message("user", text("hi"))]),
    "queued notification": (queued("hi", commandMode="task"), [message("user", text("hi"), source="context")]),
    "other attachment": ({"type": "attachment", "attachment": {"type": "file"}}, []),
}


@pytest.fixture(autouse=True)
def far_from_utc():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "JST-9")
        time.tzset()
        yield
    time.tzset()


def imported(entry, path):
    # The importer refuses a file with no user or assistant line, so an empty one comes first.
    return [
        step.message for step in read(write_lines(path, [line("user", ""), entry])).steps if isinstance(step, Message)
    ]


@pytest.mark.parametrize(("entry", "expected"), CASES.values(), ids=CASES)
def test_both_convert_a_line_alike(entry, expected, tmp_path):
    entry = entry | {"uuid": "u"}
    assert imported(entry, tmp_path / "s.jsonl") == expected
    assert messages_of(entry, "u", subagent=False) == expected
