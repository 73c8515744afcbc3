import json

import pytest

from gateway.formats import source_file
from gateway.formats.detect import read_transcripts
from gateway.formats.errors import SourceError, UnknownFormat
from gateway.formats.steps import Bookmark, TurnEnd, Unfinished
from tests.formats.dsh_log import text
from tests.formats.importing import import_paths
from tests.formats.reading import read, write_lines
from tests.formats.test_sender import history

CALL = {"id": "c", "type": "function", "function": {"name": "look", "arguments": '{"at": 1}'}}
CHAT = [
    {"role": "developer", "content": "Be brief"},
    {
        "role": "user",
        "name": "me",
        "content": [text("é \ud83d"), {"type": "image_url", "image_url": {"url": "data:,"}}],
    },
    {"role": "assistant", "content": None, "reasoning_content": "Hm", "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c", "content": "a cat"},
    {"role": "assistant", "content": "A cat 😀"},
]
SHAPES = [
    json.dumps,
    lambda messages: json.dumps({"temperature": 0.125, "messages": messages, "stream": False}),
    lambda messages: "\ufeff" + json.dumps({"messages": messages}, indent=2).replace("\n", "\r\n\r\n"),
    lambda messages: "".join(json.dumps(message) + "\n" for message in messages),
]


@pytest.fixture
def run(remote, tmp_path):
    async def run(content, name="chat.json"):
        (tmp_path / name).write_bytes(content.replace("\\u00e9", "é").encode())
        (outcome,) = [each async for each in import_paths(remote, [tmp_path / name])]
        return outcome

    return run


@pytest.mark.parametrize("read_bytes", [1, 1000])
@pytest.mark.parametrize("shape", SHAPES)
async def test_every_shape_gives_the_same_messages_and_grows(run, remote, shape, read_bytes, monkeypatch):
    monkeypatch.setattr(source_file, "_READ_BYTES", read_bytes)
    first, second = await run(shape(CHAT[:4])), await run(shape(CHAT))
    assert (first.messages, second.messages, (await run(json.dumps(CHAT))).status) == (4, 1, "unchanged")
    stored = await history(remote, first.session_id)
    assert [(message["role"], message["content"]) for message in stored] == [
        ("system", [text("Be brief")]),
        ("user", [text("é \ufffd"), {"type": "image", "url": "data:,"}]),
        ("assistant", [{"type": "reasoning", "text": "Hm"}, {"type": "tool-call", "id": "c", **CALL["function"]}]),
        ("tool", [{"type": "tool-result", "callId": "c", "content": [text("a cat")]}]),
        ("assistant", [text("A cat 😀")]),
    ]
    assert stored[1]["meta"] == {"name": "me"}


async def test_conversations_that_start_alike_stay_apart(run):
    other = json.dumps([*CHAT[:2], {"role": "assistant", "content": "No"}])
    outcomes = [await run(json.dumps(CHAT)), await run(other), await run(json.dumps(CHAT[:2]), "b.json")]
    assert [outcome.messages for outcome in outcomes] == [5, 3, 2]
    assert len({outcome.session_id for outcome in outcomes}) == 3


async def test_a_shorter_conversation_that_differs_only_in_the_middle_is_not_taken_for_a_copy(run):
    await run(json.dumps([*CHAT, *CHAT]))
    assert (await run(json.dumps([*CHAT[:3], CHAT[3] | {"content": "a dog"}, CHAT[4]]))).messages == 5


async def test_a_repeated_id_is_an_upsert(run, remote):
    said = [{"id": id, "role": "user", "content": words} for id, words in ["a1", "b2", "a3", "b4", "c5"]]
    await run(json.dumps(said[:3]))
    stored = await history(remote, (await run(json.dumps(said))).session_id)
    assert [message["id"] + message["content"][0]["text"] for message in stored] == ["a3", "b4", "c5"]


async def test_a_document_cut_anywhere_is_taken_up_later(run, remote):
    whole = json.dumps(CHAT)
    for size in range(whole.index('{"role": "assistant"'), len(whole), 7):
        outcome = await run(whole[:size])
        assert (outcome.cause, outcome.cut_line) == (None, 1)
    assert len(await history(remote, (await run(whole)).session_id)) == 5


@pytest.mark.parametrize("bad", ['{"role": "user", "content": 7}', '{"role": oops}', "7", '{"role": "user", "cont'])
@pytest.mark.parametrize("layout", ["[\n{},\n{},\n{},\n{}\n]", "\n{}\n{}\n{}\n{}\n"])
def test_a_bad_message_costs_only_itself_and_unknown_roles_are_counted(tmp_path, bad, layout):
    hi, bye = [json.dumps({"role": "user", "content": words}) for words in ("hi", "bye")]
    (path := tmp_path / "chat.json").write_text(layout.format(hi, '{"role": "critic"}', bad, bye))
    chat = read(path)
    assert (chat.prompts, list(chat.file.bad_lines)) == (["hi", "bye"], [4])
    assert chat.file.unknown_kinds == {"role critic": 1}


def test_bad_json_in_a_document_of_one_line_is_an_error(tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps(CHAT).replace('"tool"', "oops"))
    with pytest.raises(SourceError, match="not UTF-8 JSON"):
        read(path)


ANTHROPIC = [
    {"role": "user", "content": "What is in the shed?"},
    {
        "role": "assistant",
        "model": "claude",
        "usage": {"input_tokens": 1, "cache_read_input_tokens": 2, "output_tokens": 4},
        "content": [{"type": "thinking", "thinking": "Hm"}, {"type": "tool_use", "id": "c", "name": "ls", "input": {}}],
    },
    {
        "role": "user",
        "content": [
            {"type": "tool_result", "tool_use_id": "c", "content": "wheelbarrow"},
            text("<system-reminder>Be brief</system-reminder>"),
            text("And the barn?"),
        ],
    },
]


def test_anthropics_style_may_show_late_and_keeps_the_ids_of_earlier_releases(tmp_path):
    (path := tmp_path / "chat.json").write_text(json.dumps({"system": "Look", "messages": ANTHROPIC, "title": "Shed"}))
    chat = read(path)
    assert chat.header.session_id == "openai-3522fe6cfe4bcaec"
    assert chat.ids[1:4] == ["m1-2d057765", "m2-a00940e2", "m3-b2210bff"]
    assert (chat.title, chat.prompts) == ("Shed", ["What is in the shed?", "And the barn?"])
    system, _, reply, result, _, reminder = chat.history
    assert (system["content"], reminder["source"]) == ([text("Look")], {"kind": "context"})
    assert [block["type"] for block in reply["content"]] == ["reasoning", "tool-call"]
    assert (reply["meta"]["model"], reply["meta"]["usage"]["inputTokens"]) == ("claude", 3)
    assert (result["role"], result["content"][0]["content"]) == ("tool", [text("wheelbarrow")])


def test_a_call_at_the_end_is_still_open(tmp_path):
    steps = read(write_lines(tmp_path / "chat.jsonl", ANTHROPIC[:2])).steps
    assert steps[-2:] == [Unfinished(2), TurnEnd(2, "interrupted")]


def test_a_list_of_lines_is_taken_up_from_its_bookmarks(tmp_path):
    whole = read(write_lines(tmp_path / "chat.jsonl", [*CHAT, {"role": "critic"}, *ANTHROPIC]))
    (transcript,) = read_transcripts(whole.file)
    marks = [at for at, step in enumerate(whole.steps) if isinstance(step, Bookmark)]
    assert len(marks) == 6
    for at in marks:
        assert list(transcript.read(whole.steps[at].state)) == whole.steps[at:]


@pytest.mark.parametrize(
    "part",
    [
        {"type": "tool-call", "toolCallId": "c", "toolName": "ls", "input": {}},
        {"toolUse": {"toolUseId": "c", "name": "ls", "input": {}}},
        {"text": "A block with no type"},
        {"type": "text", "text": {"value": "Nested"}},
        {"type": "tool_result", "toolUseID": "c", "run": {}},
    ],
)
def test_lists_with_other_libraries_blocks_are_refused(tmp_path, part):
    with pytest.raises(UnknownFormat):
        read(write_lines(tmp_path / "chat.jsonl", [*CHAT, {"role": "assistant", "content": [part]}]))
