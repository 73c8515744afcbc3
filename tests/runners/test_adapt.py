import base64
import json
import re

import msgspec
import pytest

from gateway.runners.model.adapt import Feature, adapt
from persistence.schema.messages import Message, NewMessage
from tests.projections.test_context import jumbles
from tests.runners.histories import AWKWARD, PATCH, PDF, PNG, file, image, said


def sent(history, *avoided, system=None):
    return adapt(system, [one.complete() for one in msgspec.convert(history, list[NewMessage])], set(avoided))


def check(chat, avoided):
    """The rules of the strictest servers, all together."""
    roles = "".join("c" if "tool_calls" in one else one["role"][0] for one in chat)
    assert re.fullmatch(r"s?u((ct+)*au)*(ct+)*", roles), roles
    assert not avoided or set(roles) <= set("ua")
    assert all(str(one["content"] or "").strip() or "tool_calls" in one for one in chat)
    calls = [call for one in chat for call in one.get("tool_calls", ())]
    ids = [call["id"] for call in calls]
    assert ids == [one["tool_call_id"] for one in chat if one["role"] == "tool"] and len(set(ids)) == len(ids)
    for call in calls:
        assert re.fullmatch(r"[A-Za-z0-9]{9}", call["id"])
        assert re.fullmatch(r"[A-Za-z_][A-Za-z0-9_-]{0,63}", call["function"]["name"])
        assert isinstance(msgspec.json.decode(call["function"]["arguments"]), dict)


@pytest.mark.parametrize("avoided", [set(), {Feature.TOOL_CALLS, Feature.SYSTEM_ROLE}])
def test_any_history_comes_out_in_the_strictest_form_and_is_not_changed(avoided):
    for history in AWKWARD.values():
        check(sent(history, *avoided, system="Be brief."), avoided)
    for stored in jumbles():
        messages = msgspec.convert(stored, list[Message])
        check(adapt(None, messages, avoided), avoided)
        assert messages == msgspec.convert(stored, list[Message])


def test_arguments_that_are_not_an_object_are_wrapped_in_one():
    (call,) = sent(AWKWARD["patch"])[1]["tool_calls"]
    assert (call["function"]["name"], json.loads(call["function"]["arguments"])) == ("apply_patch", {"input": PATCH})


def test_as_text_each_call_is_told_with_its_result():
    assert sent(AWKWARD["patch"], Feature.TOOL_CALLS)[:2] == [
        {
            "role": "user",
            "content": f"Go.\n\n[The assistant called the tool apply_patch]\n{PATCH}\n[The tool's result]\ndone",
        },
        {"role": "assistant", "content": "I did."},
    ]


def test_leading_system_messages_are_joined_and_a_later_one_keeps_its_place():
    chat = sent([*AWKWARD["systems"], said("user", "Next.")], system="Be brief.")
    assert (chat[0]["content"], chat[-1]["content"]) == ("Be brief.\n\nA.\n\nB.", "[System message]\nC.\n\nNext.")


def test_merged_prompts_keep_their_images_but_not_paths():
    (only,) = sent([said("user", image(), image("file:///a.png")), said("user", "Well?")])
    assert [part.get("text") or part["image_url"]["url"] for part in only["content"]] == [PNG, "[image]", "Well?"]


@pytest.mark.parametrize(
    ("encoding", "media_type"),
    [
        ("utf-8", "application/yaml"),
        ("utf-8", "application/octet-stream"),
        ("utf-8", "video/mp2t"),
        ("utf-8", "image/svg+xml"),
        ("utf-8-sig", "text/csv"),
        ("utf-16", "text/plain"),
        ("utf-16", ""),
        ("utf-8", "text/plain; charset=nonsense"),
    ],
)
def test_a_text_file_is_sent_as_text(encoding, media_type):
    (only,) = sent([said("user", file("café\r\nbar".encode(encoding), media_type))])
    assert only["content"] == "[file: notes]\ncafé\nbar"


def test_a_text_file_in_another_encoding_loses_only_its_special_letters():
    (only,) = sent([said("user", file("café,1".encode("cp1252"), "Text/CSV"))])
    assert only["content"] == "[file: notes]\ncaf\ufffd,1"


@pytest.mark.parametrize("block", [PDF, file(b"%PDF-1.4", ""), file(b"\xff\xd8", ""), file(b"a\0b", "text/plain")])
def test_any_other_file_is_not(block):
    assert sent([said("user", block)])[0]["content"][0]["type"] == "file"


def test_base64_is_left_out_of_data_and_the_rest_is_kept():
    raw = bytes(range(256)) * 3
    kept = {"hash": "ab12" * 32, "prose": "a word " * 100, "path": "/long/path" * 30 + ".txt"}
    kept |= {"dna": "ACGT" * 60, "number": "1" * 250, "paths": "\n".join(["src/Long" * 10, *["src/Part1"] * 30])}
    plain, wrapped = base64.b64encode(raw).decode(), base64.encodebytes(raw).decode()
    value = {"a": [plain], "b": f"data:audio/wav;base64,{plain}", "c": wrapped, **kept}
    assert json.loads(sent([said("user", {"type": "data", "value": value})])[0]["content"]) == {
        "a": ["[1024 characters of Base64]"],
        "b": "data:audio/wav;base64,[1024 characters of Base64]",
        "c": "[1052 characters of Base64]",
        **kept,
    }
