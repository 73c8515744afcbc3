import json

import pytest

from gateway.formats import json_lines
from tests.formats.dsh_log import text
from tests.formats.importing import import_paths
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
    monkeypatch.setattr(json_lines, "_READ_BYTES", read_bytes)
    first, second = await run(shape(CHAT[:3])), await run(shape(CHAT))
    assert (first.messages, second.messages, (await run(json.dumps(CHAT))).status) == (3, 2, "unchanged")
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


@pytest.mark.parametrize("bad", ['{"role": "user", "content": 7}', '{"role": oops}', "7", "]["])
async def test_damage_names_its_line_and_unknown_roles_are_counted(run, bad):
    outcome = await run(f'[\n{{"role": "user", "content": "hi"}},\n{{"role": "critic"}},\n{bad}\n]')
    assert (outcome.status, outcome.line, outcome.messages) == ("failed", 4, 1)
    assert outcome.unknown_kinds == {"role critic": 1}
