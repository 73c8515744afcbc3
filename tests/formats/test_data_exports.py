"""The data exports of ChatGPT and claude.ai."""

import json
import zipfile
from pathlib import Path

import pytest

from gateway.formats import data_export
from gateway.formats.errors import UnknownFormat
from gateway.formats.steps import Message, TurnEnd
from tests.attachments import data_url, image, picture
from tests.formats.dsh_log import text
from tests.formats.importing import import_paths
from tests.formats.reading import read, read_all
from tests.formats.test_sender import history

SAMPLES = Path(__file__).parents[3] / "shared" / "samples" / "more"
PNG = picture(1)


def node(id, parent, role, *parts, content=None, recipient="all", **metadata):
    content = content or {"content_type": "text", "parts": list(parts)}
    message = {"author": {"role": role}, "content": content, "recipient": recipient, "metadata": metadata}
    return {"id": id, "parent": parent, "message": message}


def gpt(*nodes, id="chat", current=None, **fields):
    """The nodes are made a second apart, and stored in another order."""
    timed = [each | {"message": each["message"] | {"create_time": 1000 + at}} for at, each in enumerate(nodes)]
    mapping = {each["id"]: each for each in reversed(timed)} | {"root": {"message": None, "parent": None}}
    times = {"create_time": 1000, "update_time": 1000 + len(nodes)}
    return {"id": id, "title": "Beds", **times, "mapping": mapping, "current_node": current or nodes[-1]["id"]} | fields


def said(uuid, sender, *content, **fields):
    blocks = [text(each) if isinstance(each, str) else each for each in content]
    return {"uuid": uuid, "sender": sender, "content": blocks, **fields}


def claude(*messages):
    return {"uuid": "chat", "name": "Beds", "created_at": "2025-01-01T00:00:00Z", "chat_messages": list(messages)}


@pytest.fixture
def export(tmp_path):
    def write(*parts, name="export.zip", files=None):
        with zipfile.ZipFile(path := tmp_path / name, "w", zipfile.ZIP_DEFLATED) as archive:
            for at, part in enumerate(parts):
                member = f"conversations-{at:03}.json" if len(parts) > 1 else "conversations.json"
                archive.writestr(member, part if isinstance(part, str) else json.dumps(part))
            for member, content in ({"user.json": "{}"} | (files or {})).items():
                archive.writestr(member, content)
        return path

    return write


@pytest.fixture
def run(remote):
    async def run(path):
        return [outcome async for outcome in import_paths(remote, [path])]

    return run


START = [node("q", "root", "user", "Which bed?"), node("a", "q", "assistant", "North", model_slug="gpt")]
AGAIN = node("b", "q", "assistant", "South")
EDIT = [node("r", "root", "user", "Which pot?"), node("c", "r", "assistant", "Clay")]


@pytest.mark.parametrize(("current", "ids"), [("c", "rc"), ("a", "qa"), ("b", "qb"), ("q", "q"), ("lost", "rc")])
def test_the_current_branch_is_the_history_and_the_others_stay_in_the_log(export, current, ids):
    chat = read(export([gpt(*START, AGAIN, *EDIT, current=current)]))
    assert (chat.header.tool, chat.header.created_at, chat.title, chat.ids) == ("chatgpt", 10**6, "Beds", list(ids))
    assert sorted(step.message["id"] for step in chat.steps if isinstance(step, Message)) == list("abcqr")


def test_a_lost_parent_a_loop_and_a_bad_message_hide_nothing_else(export):
    nodes = [node("q", "a", "user", "1"), node("a", "q", "assistant", "2"), node("x", "a", "alien", "3")]
    chat = read(export([gpt(*nodes, node("r", "x", "user", "4"), node("c", "gone", "assistant", "5"))]))
    assert ({"r", "c"} <= set(chat.ids), "a" in chat.ids, "x" in chat.ids) == (True, True, False)
    assert "message x" in chat.file.bad_lines[1]


@pytest.mark.parametrize("damage", [lambda node: 5, lambda node: node | {"parent": []}])
def test_a_bad_node_does_not_hide_what_came_before_it(export, damage):
    chat = gpt(*START, node("x", "a", "user", "3"), node("c", "x", "assistant", "4"))
    chat["mapping"]["x"] = damage(chat["mapping"]["x"])
    assert {"q", "a", "c"} <= set(read(export([chat])).ids)


def test_a_conversation_may_be_deeper_than_the_stack(export):
    nodes = [node(f"n{at + 1}", f"n{at}" if at else "root", "user", "Hm") for at in range(1200)]
    assert len(read(export([gpt(*nodes)])).history) == 1200


def test_chatgpts_context_reasoning_tools_and_citations(export):
    cite = "\ue200cite\ue202turn0search1\ue201"
    references = [{"matched_text": cite, "alt": "([A](https://a.example))"}, {"matched_text": " ", "alt": ""}]
    references.append({"matched_text": "【1†source】", "url": "https://www.b.example/a(b)"})
    reply = (
        f'\ue203Rain\ue204 in \ue200entity\ue202["city","Bath"]\ue201 {cite}【1†source】\ue200cite\ue202x\ue201【a】'
    )
    chat = gpt(
        node("s", "root", "system", "", is_visually_hidden_from_conversation=True),
        node("i", "s", "user", content={"content_type": "user_editable_context", "user_instructions": "Be brief"}),
        node("q", "i", "user", "Weather?", branching_from_conversation_id="other"),
        node("t", "q", "assistant", content={"content_type": "thoughts", "thoughts": [{"content": "Hm"}]}),
        node("u", "t", "assistant", content={"content_type": "reasoning_recap", "content": "Thought for 2s"}),
        node("c", "u", "assistant", content={"content_type": "code", "text": "search()"}, recipient="web"),
        node("r1", "c", "tool", content={"content_type": "tether_quote", "title": "Met", "text": "Wet"}),
        node("r2", "r1", "tool", "Windy"),
        node("a", "r2", "assistant", reply, content_references=references, model_slug="gpt"),
    )
    chat = read(export([chat]))
    assert (chat.prompts, chat.header.parent_id, chat.header.relation) == (["Weather?"], "other", "fork")
    assert [(message["role"], *message["content"]) for message in chat.history[2:]] == [
        ("assistant", {"type": "reasoning", "text": "Hm"}),
        ("assistant", {"type": "tool-call", "id": "c", "name": "web", "arguments": "search()"}),
        ("tool", {"type": "tool-result", "callId": "c", "content": [text("Met\nWet"), text("Windy")]}),
        ("assistant", text("Rain in Bath ([A](https://a.example))([b.example](https://www.b.example/a%28b%29))【a】")),
    ]
    assert (chat.history[-1]["meta"], chat.file.unknown_kinds) == ({"model": "gpt"}, {})


def test_a_call_with_no_result_ends_its_turn_early(export):
    steps = read(export([gpt(START[0], node("c", "q", "assistant", "1 + 1", recipient="python"))])).steps
    assert steps[-2] == TurnEnd(1, "interrupted")


ATTACHED = [{"id": "file_1", "name": "a.png"}, {"id": "file-2", "name": "b.txt"}, {"id": "../user", "name": "c"}]
WITH_FILES = gpt(node("q", "root", "user", {"asset_pointer": "sediment://file_1"}, "Look", attachments=ATTACHED))
FILES = {"user-x/file_1.dat": PNG, "file-2-b.txt": b"ABC"}


@pytest.mark.parametrize("unpacked", [False, True])
def test_files_are_taken_from_the_export(export, tmp_path, unpacked):
    path = export([WITH_FILES], files=FILES)
    if unpacked:
        with zipfile.ZipFile(path) as archive:
            archive.extractall(tmp_path)
    assert read(tmp_path / "conversations.json" if unpacked else path).history[0]["content"] == [
        image(data_url(PNG)),
        text("Look"),
        {"type": "file", "url": data_url(b"ABC", "text/plain"), "mediaType": "text/plain", "name": "b.txt"},
        data_export.attachment("../user", "c"),
    ]


def test_a_file_that_is_too_large_costs_only_itself(export, monkeypatch):
    monkeypatch.setattr(data_export, "_MESSAGE_FILE_BYTES", 10)
    chat = read(export([WITH_FILES], files=FILES))
    assert [block["type"] for block in chat.history[0]["content"]] == ["data", "text", "file", "data"]
    assert "file_1.dat" in chat.file.bad_lines[1]


def test_claudes_branches_tools_sources_and_attachments(export):
    root = {"parent_message_uuid": "00000000-0000-4000-8000-000000000000"}
    attached = {"attachments": [{"file_name": "a.txt", "extracted_content": "Seeds"}], "files": [{"file_name": "b"}]}
    cited = text("Wet. Bye") | {"citations": [{"end_index": 4, "details": {"url": "https://a.example"}}]}
    chat = claude(
        said("old", "human", "Whether?", **root),
        said("q", "human", "Weather?", **root, **attached),
        said(
            "a",
            "assistant",
            {"type": "thinking", "thinking": "Hm", "summaries": []},
            {"type": "tool_use", "id": None, "name": "search", "input": {}},
            {"type": "tool_result", "content": [{"type": "knowledge", "title": "Met", "text": "Rain"}]},
            {"type": "token_budget"},
            cited,
            parent_message_uuid="q",
        ),
        {"uuid": "bad", "sender": "human", "content": 7},
        {"uuid": "r", "sender": "human", "text": "Thanks"},
    )
    chat = read(export([chat]))
    assert (chat.header.tool, chat.prompts, list(chat.file.bad_lines)) == ("claude-ai", ["Weather?", "Thanks"], [1])
    prompt, document, call, result, reply, _ = chat.history
    assert (prompt["content"][1], document["content"][0]["text"]) == (data_export.attachment(None, "b"), "Seeds")
    assert [block["type"] for block in call["content"]] == ["reasoning", "tool-call"]
    assert result["content"] == [
        {"type": "tool-result", "callId": call["content"][1]["id"], "content": [text("Met\nRain")]}
    ]
    assert reply["content"] == [text("Wet. ([a.example](https://a.example)) Bye")]


async def test_a_bad_conversation_or_part_costs_only_itself(export, run):
    one, two, three = [gpt(*START, id=id) for id in "123"]
    deep = json.dumps([gpt(*START, more="DEEP"), three]).replace('"DEEP"', "[" * 5000 + "]" * 5000)
    *imported, failed = await run(export([], [7, one, {"mapping": 1}], json.dumps([two, two])[:-30], deep))
    assert [(each.session_id, each.status, list(each.bad_lines)) for each in imported] == [
        ("1", "imported", [1]),
        ("2", "imported", [3]),
        ("3", "imported", [5]),
    ]
    assert (failed.status, "conversations-002.json cannot be read past" in failed.cause) == ("failed", True)


async def test_a_later_export_is_followed_and_an_older_one_removes_nothing(export, run, remote):
    back = node("more", "a", "user", "Why north?")
    states = [START, [*START, AGAIN], [*START, AGAIN, *EDIT], [*START, AGAIN, *EDIT, back]]
    paths = [export([gpt(*nodes)], name=f"{at}.zip") for at, nodes in enumerate(states)]
    for at, ids in enumerate([["q", "a"], ["q", "b"], ["r", "c"], ["q", "a", "more"]]):
        for path in paths[at::-1]:
            (outcome,) = await run(path)
            assert (outcome.session_id, outcome.status == "imported") == ("chat", path == paths[at])
            assert [message["id"] for message in await history(remote, "chat")] == ids


def test_other_zips_and_lists_are_refused(export, tmp_path):
    (cut := tmp_path / "cut.zip").write_bytes(export([gpt(*START)]).read_bytes()[:-30])
    (other := tmp_path / "conversations.json").write_text(json.dumps([{"mapping": {}, "inserted_at": ""}]))
    for path, cause in [(cut, "not downloaded in full"), (export([{"id": 1}]), "none of"), (other, "none of")]:
        with pytest.raises(UnknownFormat, match=cause):
            read_all(path)


@pytest.mark.skipif(not SAMPLES.exists(), reason="the published samples are not here")
@pytest.mark.parametrize("folder", ["chatgpt-export", "claude-ai-export"])
def test_published_exports(folder):
    chat = read(SAMPLES / folder / "conversations.json")
    assert (chat.title.lower(), chat.file.bad_lines, chat.file.unknown_kinds) == ("how photosynthesis works", {}, {})
    assert chat.prompts[:2] == [
        "Can you explain how photosynthesis works in simple terms?",
        "Why is sunlight important?",
    ]


async def test_a_later_export_may_word_messages_anew_and_leave_tools_out(export, run, remote):
    tool = [node("c", "q", "assistant", "1", recipient="python"), node("r", "c", "tool", "1")]
    old = export([gpt(START[0], *tool, node("a", "r", "assistant", "Nor"))], name="old.zip")
    new = export([gpt(*START, node("more", "a", "user", "Why?"), update_time=2000, title="New")])
    assert [(await run(path))[0].status for path in (old, new, old, new)] == ["imported"] * 2 + ["skipped", "unchanged"]
    stored = await history(remote, "chat")
    assert ([each["id"] for each in stored], stored[3]["content"]) == (["q", "c", "r", "a", "more"], [text("North")])


async def test_files_are_filled_in_by_an_export_that_has_them_and_then_stay(export, run, remote):
    for files in None, FILES, None:
        await run(export([WITH_FILES], files=files))
    (prompt,) = await history(remote, "chat")
    assert [block["type"] for block in prompt["content"]] == ["image", "text", "file", "data"]
