from collections import Counter
from random import Random

import msgspec
import pytest

from persistence.schema.messages import Message
from projections.context import Native, as_openai
from tests.support import event, message


def text(words):
    return {"type": "text", "text": words}


def call(id):
    return {"type": "tool-call", "id": id, "name": "read", "arguments": '{"unfinished'}


def result(id, *blocks):
    return {"type": "tool-result", "callId": id, "content": list(blocks)}


def said(id, role, *blocks):
    return {"id": id, "role": role, "content": list(blocks)}


async def context(host, **params):
    return (await host.call("history.context", sessionId="s", **params))["messages"]


@pytest.mark.contract
async def test_a_call_whose_result_was_retracted_gets_a_stand_in(host):
    stored = [
        said("ask", "assistant", call("1"), call("2")),
        said("one", "tool", result("1", text("first"))),
        said("two", "tool", result("2", text("second"))),
        message("next"),
    ]
    await host.new("s", *stored)
    assert await context(host) == stored
    await host.call("history.retract", sessionId="s", messageIds=["one"])
    ask, two, stand_in, last = await context(host)
    assert [ask, two, last] == [stored[0], *stored[2:]]
    [block] = stand_in["content"]
    assert (stand_in["role"], block["callId"], block["isError"]) == ("tool", "1", True)
    assert (await context(await host.restart()))[2] == stand_in
    assert await host.ids("s") == ["ask", "two", "next"]


@pytest.mark.contract
async def test_a_result_whose_call_was_compacted_away_is_left_out(host):
    await host.new("s", said("ask", "assistant", call("1")))
    await host.call("session.append", sessionId="s", events=[event("context/replace", messages=[message("summary")])])
    late = [said("only", "tool", result("1")), said("mixed", "tool", result("1"), text("note"))]
    await host.call("history.append", sessionId="s", messages=late)
    assert await context(host) == [message("summary"), said("mixed", "tool", text("note"))]


@pytest.mark.contract
async def test_the_openai_format(host):
    image = {"type": "image", "url": "data:image/png;base64,AA=="}
    await host.new(
        "s",
        message("rules", role="system", meta={"private": 1}),
        said("look", "user", text("what is this?"), image),
        said("ask", "assistant", {"type": "reasoning", "text": "hidden"}, call("1")),
        message("hurry"),
        said("answer", "tool", result("1", {"type": "data", "value": {"n": 1}}, image)),
        said("thought", "assistant", {"type": "reasoning", "text": "hidden"}),
        said("reply", "assistant", text("a"), text("cat")),
    )
    function = {"name": "read", "arguments": '{"unfinished'}
    assert await context(host, format="openai") == [
        {"role": "system", "content": "rules"},
        {"role": "user", "content": [text("what is this?"), {"type": "image_url", "image_url": {"url": image["url"]}}]},
        {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "type": "function", "function": function}]},
        {"role": "tool", "tool_call_id": "1", "content": '{"n":1}\n\n[image]'},
        {"role": "user", "content": "hurry"},
        {"role": "assistant", "content": "a\n\ncat"},
    ]


def jumbles():
    """Calls, results and text in any order, under any role, with ids that repeat."""
    rng = Random(1)
    for _ in range(1000):
        yield [
            said(
                f"m{n}",
                rng.choice(["system", "user", "assistant", "tool"]),
                *(rng.choice([text, call, result])(rng.choice("abc")) for _ in range(rng.randint(0, 3))),
            )
            for n in range(rng.randint(0, 6))
        ]


def blocks(messages, *types):
    return [block for one in messages for block in one["content"] if block["type"] in types]


def test_every_call_has_one_later_result_whatever_is_stored():
    for stored in jumbles():
        fit = Native.fit(msgspec.convert(stored, list[Message]))
        assert Native.fit(fit) == fit
        sent, waiting = msgspec.to_builtins(fit), Counter()
        assert blocks(sent, "text", "tool-call") == blocks(stored, "text", "tool-call")
        assert len({one["id"] for one in sent}) == len(sent)
        for block in blocks(sent, "tool-call", "tool-result"):
            waiting[block.get("id") or block["callId"]] += 1 if block["type"] == "tool-call" else -1
            assert min(waiting.values()) >= 0
        assert not any(waiting.values())


def test_openai_results_directly_follow_their_calls_whatever_is_stored():
    for stored in jumbles():
        waiting, answered = [], []
        for one in as_openai(msgspec.convert(stored, list[Message])):
            if one["role"] == "tool":
                answered.append(waiting.pop(0))
                assert one["tool_call_id"] == answered[-1]
            else:
                assert not waiting
                waiting = [made["id"] for made in one.get("tool_calls", [])]
                assert one["role"] == "assistant" if waiting else one["content"]
        assert answered == [block["id"] for block in blocks(stored, "tool-call")]
