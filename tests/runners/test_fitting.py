"""Choosing and clipping what is sent."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from gateway.runners.clipping import tokens_in
from gateway.runners.fitting import fit
from persistence.schema.messages import Data, Image, Message, Text, ToolCall, ToolResult, flatten, texts

TEXTS = st.builds(
    str.__mul__, st.sampled_from(["word ", "漢字", "QUJD0x", '"\\\n', "😀"]), st.sampled_from([0, 3, 3000])
)
CALL_IDS = st.sampled_from("abc")
PLAIN = st.builds(Text, TEXTS) | st.builds(Data, TEXTS) | st.just(Image("https://example.com/a.png"))
BLOCKS = (
    PLAIN
    | st.builds(ToolCall, CALL_IDS, st.just("run"), TEXTS)
    | st.builds(ToolResult, CALL_IDS, st.lists(PLAIN, max_size=2))
)
CONTENT = st.builds(list.__mul__, st.lists(BLOCKS, max_size=3), st.sampled_from([1, 1, 1, 30]))
ROLES = st.sampled_from(["system", "user", "assistant", "tool"])


def said(role, text):
    return Message(text[:20], role, [Text(text)])


@settings(max_examples=100, deadline=None)
@given(st.lists(st.tuples(ROLES, CONTENT), max_size=8), st.lists(PLAIN, min_size=1, max_size=3), st.integers(256, 4000))
def test_any_context_is_brought_within_the_budget_and_ends_with_its_prompt(earlier, prompt, budget):
    messages = [Message(f"m{n}", *one) for n, one in enumerate(earlier)] + [Message("prompt", "user", prompt)]
    sent = fit(messages, budget, is_whole=True).messages
    assert tokens_in(sent) <= budget and sent[-1].id == "prompt"
    blocks = [block for message in sent for block in message.content]
    calls = sorted(block.id for block in blocks if isinstance(block, ToolCall))
    assert calls == sorted(block.call_id for block in blocks if isinstance(block, ToolResult))


def test_whole_turns_are_kept_with_the_system_message():
    chat = [said(role, f"{role} {n} " + "word " * 20) for n in range(30) for role in ("user", "assistant")][:-1]
    assert fit(chat, 10_000, is_whole=True) == (chat, False)
    for budget in range(400, 480, 10):
        (system, *turns), left_out = fit([said("system", "Be brief"), *chat], budget, is_whole=True)
        assert left_out and system.id == "Be brief" and turns[0].is_prompt and turns == chat[-len(turns) :]


def test_the_end_of_a_vast_turn_is_kept_and_its_long_steps_are_clipped():
    steps = []
    for n in range(200):
        arguments = json.dumps({"text": "long " * (2000 if n == 199 else 1)})
        steps.append(Message(f"c{n}", "assistant", [ToolCall(f"c{n}", "write", arguments)]))
        steps.append(Message(f"r{n}", "tool", [ToolResult(f"c{n}", [Text(f"start {'x' * len(arguments)} end")])]))
    gap, *kept, call, result, prompt = fit([said("user", "Work"), *steps, said("user", "Go on")], 2000, is_whole=True)[
        0
    ]
    assert "left out" in gap.content[0].text and kept == steps[-2 - len(kept) : -2] and len(kept) > 10
    assert "left out" in json.loads(call.content[0].arguments)["clipped"]
    (text,) = texts(flatten(result.content))
    assert text.startswith("start") and "characters were left out" in text and text.endswith("end")
    assert prompt.id == "Go on"
