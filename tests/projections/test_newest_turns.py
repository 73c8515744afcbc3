"""`history.context` with `maxTokens`."""

import base64
from contextlib import nullcontext
from random import Random

import pytest

from persistence.errors import InvalidParams
from projections.postgres.history import SessionRows as PostgresRows
from projections.sqlite.reader import SessionRows as SqliteRows
from projections.token_estimate import tokens_in_text
from tests.support import busy_worker, event, message

ROLES = ("q", "user"), ("a", "assistant")
WORDS = "some words " * 9  # With what goes around it, a message of these has 31 tokens.


def chat(first, last):
    return [message(f"{id}{n}", WORDS, role=role) for n in range(first, last) for id, role in ROLES]


def system(id, text=WORDS):
    return message(id, text, role="system")


def holding(id, role, *blocks):
    return {"id": id, "role": role, "content": list(blocks)}


def call(id):
    return holding(id, "assistant", {"type": "tool-call", "id": id, "name": "run", "arguments": "{}"})


def result(id):
    return holding(f"{id}!", "tool", {"type": "tool-result", "callId": id, "content": [{"type": "text", "text": "ok"}]})


async def fitted(host, tokens, **params):
    context = await host.call("history.context", sessionId="s", maxTokens=tokens, **params)
    return context | {"ids": [one.get("id") for one in context["messages"]]}


async def replace_context(host, messages):
    await host.call("session.append", sessionId="s", events=[event("context/replace", messages=messages)])


@pytest.mark.contract
async def test_it_keeps_system_messages_and_whole_turns_and_says_what_it_left_out(host):
    odd = system('","role":"user"' + "\x01" * 180)
    await host.new("s", system("first"), *chat(0, 5), odd, message('","role":"system"'), *chat(5, 9), system("last"))
    whole = await host.call("history.context", sessionId="s")
    assert set(whole) == {"seq", "messages"}
    assert await host.call("history.context", sessionId="s", maxTokens=10**6) == whole | {
        "tokens": 665,
        "omitted": None,
    }

    for tokens in (217, 278):
        context = await fitted(host, tokens)
        assert (context["ids"], context["tokens"]) == (["first", odd["id"], "q7", "a7", "q8", "a8", "last"], 217)
        assert context["omitted"] == {"lastMessageId": "a6", "count": 15, "systemMessages": False}
    roles = [one["role"] for one in (await fitted(host, 217, format="openai"))["messages"]]
    assert roles == ["system", "system", "user", "assistant", "user", "assistant", "system"]

    least = await fitted(host, 1)
    assert (least["ids"], least["tokens"], least["omitted"]["systemMessages"]) == (
        ["first", "q8", "a8", "last"],
        124,
        True,
    )
    with pytest.raises(InvalidParams, match="maxTokens"):
        await fitted(host, 0)


async def test_a_call_and_its_result_stay_or_go_together(host):
    await host.new(
        "s", message("q0"), call("a"), result("a"), call("late"), message("q1"), result("late"), call("open")
    )
    for tokens in range(1, 250, 10):
        blocks = [block for one in (await fitted(host, tokens))["messages"] for block in one["content"]]
        calls = sorted(block["id"] for block in blocks if block["type"] == "tool-call")
        assert calls == sorted(block["callId"] for block in blocks if block["type"] == "tool-result")
    assert calls == ["a", "late", "open"]


async def test_attachments_count_for_what_a_model_makes_of_them(host):
    async with host.remote.http.post(f"{host.url}/blobs", data=b"many words " * 3000) as response:
        upload = {"type": "file", "url": (await response.json())["url"], "mediaType": "text/plain"}
    image = {"type": "image", "url": "data:image/png;base64," + base64.b64encode(bytes(300_000)).decode()}
    thought = holding("thought", "assistant", {"type": "reasoning", "text": WORDS * 100})
    await host.new("s", holding("upload", "user", upload), holding("image", "user", image), thought)
    native, openai = await fitted(host, 9000), await fitted(host, 9000, format="openai")
    assert native["ids"] == ["image", "thought"] and native["messages"][0]["content"] == [image]
    assert 1000 < openai["tokens"] < 1500 and native["tokens"] > openai["tokens"] + 2000
    assert (await fitted(host, 20_000))["omitted"] is None


@pytest.mark.parametrize(
    ("text", "most_characters", "fewest_characters"),
    [
        ("The quick brown fox jumps over the lazy dog. ", 4.5, 3),
        ("for (let i = 0; i < rows.length; i++) {\n", 3, 1.8),
        ("今天下午我们讨论了方案。", 1.2, 0.8),
        (base64.b64encode(Random(0).randbytes(900)).decode(), 1.6, 1.2),
    ],
    ids=["prose", "code", "chinese", "base64"],
)
def test_the_estimate_knows_how_many_characters_make_a_token(text, most_characters, fewest_characters):
    assert fewest_characters < len(text) / tokens_in_text(text) < most_characters


@pytest.mark.parametrize("replaced", [False, True])
@pytest.mark.contract
async def test_it_reads_little_more_than_it_returns(host, monkeypatch, replaced):
    messages = [*chat(0, 300), system("rules"), *chat(300, 600)]
    await host.new("s", *(messages[-2:] if replaced else messages))
    if replaced:
        await replace_context(host, messages)
    await host.settle()
    rows, read = PostgresRows if host.database else SqliteRows, []
    slices = rows.context

    async def counted(*args, **which):
        async for bodies in slices(*args, **which):
            read.extend(bodies)
            yield bodies

    monkeypatch.setattr(rows, "context", counted)
    assert (await fitted(host, 100))["ids"] == ["rules", "q599", "a599"] and 3 < len(read) < 70
    assert (await fitted(host, 10**6))["ids"] == [one["id"] for one in messages]


@pytest.mark.contract
async def test_it_agrees_with_the_whole_context_after_any_edits_even_while_the_index_is_behind(host, monkeypatch):
    rng = Random(1)

    def any_message(id):
        return message(id, WORDS, role=rng.choice(["system", "user", "user", "assistant", "assistant"]))

    async def edit_and_compare(may_wait):
        id, roll = rng.choice("abcdefghij"), rng.random()
        if roll < 0.1:
            await replace_context(host, [any_message(id) for id in rng.sample("abcdefghij", 5)])
        elif roll < 0.3:
            await host.call("history.retract", sessionId="s", messageIds=[id])
        elif (written := any_message(id))["role"] != "system" or may_wait:  # Reading that one can wait for the index.
            await host.call("history.upsert", sessionId="s", message=written)
        whole = (await host.call("history.context", sessionId="s"))["messages"]
        assert (await fitted(host, 10**6))["messages"] == whole
        rules = sum(one["role"] == "system" for one in whole)
        start = max((at for at, one in enumerate(whole) if one["role"] == "user"), default=0)
        expected = [one for one in whole[:start] if one["role"] == "system"] + whole[start:]
        if start and whole[0]["role"] != "system":
            assert (await fitted(host, 31 * max(rules, 1)))["messages"] == expected

    await host.new("s", *chat(0, 2))
    for round in range(8):
        await host.settle()
        is_behind = round % 2 and not host.database
        with busy_worker(host, monkeypatch) if is_behind else nullcontext():
            for _ in range(5):
                await edit_and_compare(may_wait=not is_behind)
