"""Any state comes back as LangGraph's serializer would give it, and is stored once."""

import dataclasses
import datetime
import decimal
import json
import operator
import os
import pickle
import random
from typing import Annotated
from uuid import UUID

import pytest

pytest.importorskip("langchain")

from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from langchain_core.messages import AIMessage, AIMessageChunk, ChatMessage, HumanMessage, SystemMessage, ToolMessage
from langgraph.checkpoint.base import empty_checkpoint
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.graph import MessagesState
from langgraph.types import Send

from sessiongate_client import Damaged
from sessiongate_client.langgraph import GatewaySaver
from tests.client import gateways
from tests.client.gateways import relayed, texts
from tests.client.graphs import chain, echo, on, say, texts_of

client = gateways.client


@dataclasses.dataclass
class Place:
    name: object


class Cipher:
    def __init__(self):
        self.aes = AESGCM(bytes(32))

    def encrypt(self, plaintext):
        return "gcm", (nonce := os.urandom(12)) + self.aes.encrypt(nonce, plaintext, None)

    def decrypt(self, _, ciphertext):
        return self.aes.decrypt(ciphertext[:12], ciphertext[12:], None)


class Growing(MessagesState):
    document: str
    notes: Annotated[list, operator.add]
    files: Annotated[dict, operator.or_]


SERDE = JsonPlusSerializer(allowed_msgpack_modules=[Place])
TEXTS = ["", "plain", "東京 🚆", "half \ud83d", "\x00\r\n", "$text", "long " * 300, "huge " * 8000]
ODD = [
    *(*TEXTS, None, True, 1, 1.0, -0.0, 2**64 - 1, float("nan"), float("-inf"), b"\xff", b"\x00" * 2000, (1, 2), {3}),
    *(
        {1: 2, (3, (4,)): 5, None: b""},
        {"$bytes": "x"},
        {"$text": 0},
        {"sealed": 1},
        UUID(int=5),
        decimal.Decimal("1.10"),
    ),
    *(datetime.datetime(2026, 1, 2, tzinfo=datetime.UTC), json.loads("[" * 150 + "]" * 150), [0] * 2000),
]


def random_value(rng, depth=2):
    if not depth or rng.random() < 0.3:
        return rng.choice(ODD)
    parts = [random_value(rng, depth - 1) for _ in range(rng.choice([1, 3, 20] if depth == 1 else [1, 6]))]
    return rng.choice([parts, {f"k{n}": part for n, part in enumerate(parts)}, Place(parts), Send("node", parts)])


def random_message(rng):
    text, odd = rng.choice(TEXTS), rng.choice(ODD)
    content = rng.choice([text, [text], [{"type": "text", "text": text, "index": odd}, {"type": "new", "is": odd}], []])
    fields = {"id": rng.choice([None, "same", "x" * 300, str(rng.random())]), "additional_kwargs": {"odd": odd}}
    call = {"name": "look", "args": {"for": odd}, "id": rng.choice([None, "call"])}
    return rng.choice(
        [
            HumanMessage(content, name="Ann", **fields),
            SystemMessage(content, extra_field=odd, **fields),
            AIMessage(content, tool_calls=[call], invalid_tool_calls=[call | {"args": "{", "error": text}], **fields),
            ToolMessage(content, tool_call_id=text, artifact=odd, status="error", **fields),
            AIMessageChunk(text),
            ChatMessage(text, role="critic"),
            {"role": "assistant", "content": text},
            ("user", text),
            odd,
        ]
    )


def through_serde(value):
    return SERDE.loads_typed(SERDE.dumps_typed(value))


async def put(saver, values, config=None):
    return await saver.aput(config or on("s"), empty_checkpoint() | {"channel_values": values}, {}, {})


@pytest.mark.contract
async def test_random_states_come_back_as_the_serializer_gives_them(client):
    rng, saver, config = random.Random(0), GatewaySaver(client, serde=SERDE), None
    messages, saved = [], []
    for _ in range(40):
        at = rng.choice([len(messages), rng.randint(0, len(messages))])
        messages[at : at + rng.randint(0, 2)] = [random_message(rng) for _ in range(rng.randint(0, 3))]
        values = {"messages": messages, "other": random_value(rng), "nested": {"messages": messages[1:]}}
        config = await put(saver, values, config)
        await saver.aput_writes(config, [("other", written := [values["other"], random_value(rng)])], "task")
        saved.append((config, repr(through_serde(values)), repr(through_serde(written))))
        if rng.random() < 0.2:
            saver = GatewaySaver(client, serde=SERDE)
            await saver.aget_tuple(on("s"))
    for config, values, written in saved:
        found = await saver.aget_tuple(config)
        assert (
            repr({name: found.checkpoint["channel_values"][name] for name in ("messages", "other", "nested")}) == values
        )
        assert repr(found.pending_writes[0][2]) == written


async def test_a_message_that_is_changed_in_place_is_saved(client):
    saver, message = GatewaySaver(client), AIMessage("draft", id="m")
    first = await put(saver, {"messages": [message]})
    message.content = "final"
    await put(saver, {"messages": [message]}, first)
    assert await texts(client) == ["final"]
    assert texts_of((await saver.aget(first))["channel_values"]) == ["draft"]


async def test_loaded_messages_share_nothing_and_equal_those_that_were_saved(client):
    saver, messages = GatewaySaver(client), [AIMessage("same", id=id) for id in "ab"]
    first, second = (await saver.aget(await put(saver, {"messages": messages})))["channel_values"]["messages"]
    assert [first, pickle.loads(pickle.dumps(second))] == messages
    first.additional_kwargs["changed"] = first.undeclared = True
    first.tool_calls.append({"name": "look", "args": {}, "id": "call"})
    assert second == messages[1]


async def test_only_the_types_that_the_serializer_allows_are_made(client):
    await put(GatewaySaver(client), {"messages": [Place("Oslo")], "place": Place("Oslo")})
    strict = GatewaySaver(client, serde=JsonPlusSerializer(allowed_msgpack_modules=None))
    for saver, expected in (strict, {"name": "Oslo"}), (strict.with_allowlist([Place]), Place("Oslo")):
        assert (await saver.aget(on("s")))["channel_values"] == {"messages": [expected], "place": expected}


@pytest.mark.parametrize("serde", [EncryptedSerializer(Cipher()), pickle], ids=["encrypted", "custom"])
async def test_another_serializer_leaves_no_text_in_the_gateway(client, host, serde):
    for text in "private " * 200, "words":
        state = await chain(GatewaySaver(client, serde=serde)).ainvoke(say(text), on("s") | {"metadata": {"k": text}})
    assert texts_of(state) == ["private " * 200, "re: " + "private " * 200, "words", "re: words"]
    stored = json.dumps(await host.events("s"))
    assert "private" not in stored and "words" not in stored
    with pytest.raises((ValueError, NotImplementedError), match=r"is encrypted|Unknown serialization"):
        await GatewaySaver(client).aget_tuple(on("s"))


@pytest.mark.parametrize("serde", [None, EncryptedSerializer(Cipher())], ids=["plain", "encrypted"])
async def test_what_a_turn_stores_and_a_load_reads_do_not_grow_with_the_thread(client, serde):
    rng, written, calls = random.Random(0), [], []

    async def count(call, forward):
        calls.append(call["method"])
        written[-1] += len(json.dumps(call)) if call["method"] == "session.append" else 0
        return await forward()

    def work(state):
        return {"notes": [rng.randbytes(200).hex()], "files": {str(len(state["notes"])): rng.randbytes(200).hex()}}

    async with relayed(client, count) as counted:
        for number in range(36):
            written.append(0)
            graph = chain(GatewaySaver(counted, serde=serde), chain(None, echo), work, state=Growing)
            document = {} if number else {"document": rng.randbytes(50_000).hex()}
            state = await graph.ainvoke(say(rng.randbytes(200).hex()) | document, on("s"))
        calls.clear()
        assert (await chain(GatewaySaver(counted, serde=serde), state=Growing).aget_state(on("s"))).values == state
    assert sum(written[24:]) < 1.3 * sum(written[12:24]) < 12 * 60_000
    assert len(calls) < 50


async def test_a_part_of_the_state_that_has_moved_is_reported(client):
    async def shift(call, forward):  # A repair can give events other numbers.
        if call["method"] == "session.events" and "types" not in (params := call["params"]):
            params |= {"afterSeq": params["afterSeq"] + 1, "beforeSeq": params["beforeSeq"] + 1}
        return await forward()

    saver, values = GatewaySaver(client), {"document": "long " * 1000}
    await put(saver, values, await put(saver, values))
    async with relayed(client, shift) as shifted:
        with pytest.raises(Damaged, match="no longer has it"):
            await GatewaySaver(shifted).aget_tuple(on("s"))
