import asyncio
import json
import random
import sys

import pytest

from tests.runners.stand_in import StandIn, delta
from tests.support import TOKEN

agents = pytest.importorskip("agents")

from openai import AsyncOpenAI  # noqa: E402

from sessiongate_client import Client, Damaged  # noqa: E402
from sessiongate_client.openai_agents import GatewaySession  # noqa: E402

agents.set_tracing_disabled(True)

DEEP = json.loads("[" * 150 + "]" * 150)
TEXTS = ["", "null", "plain", "東京 🚆", "half \ud83d", "\x00\r\n", "x" * 300]
ODD = [*TEXTS, None, True, 0, 1.0, -0.0, 2**70, float("nan"), float("inf"), [], {}, [None], {"\udc00": None}, DEEP]
IMAGE = {"type": "input_image", "image_url": "data:image/png;base64,AA==", "detail": "low"}


def user(text):
    return {"role": "user", "content": text}


def reply(*texts):
    parts = [{"type": "output_text", "text": text, "annotations": []} for text in texts]
    return {"id": "msg_1", "type": "message", "role": "assistant", "status": "completed", "content": parts}


def samples(text):
    return [
        user(text),
        user([{"type": "input_text", "text": text}, IMAGE, {"type": "input_file", "file_id": text}]),
        {"role": "developer", "content": text},
        reply(text, text),
        {"id": "msg_1", "type": "reasoning", "summary": [{"type": "summary_text", "text": text}], "content": None},
        {"id": "msg_1", "type": "function_call", "call_id": "c", "name": "look", "arguments": text},
        {"type": "function_call_output", "call_id": "c", "output": text},
        {"type": "shell_call", "call_id": "c", "action": {"commands": ["ls"]}},
        {"type": "shell_call_output", "call_id": "c", "output": [{"stdout": text, "stderr": ""}]},
        {"type": "yet_to_be_invented", "payload": text},
    ]


def random_item(rng):
    item = rng.choice(samples(rng.choice(TEXTS if rng.random() < 0.7 else ODD)))
    if rng.random() < 0.4:
        item[rng.choice([*item, "extra"])] = rng.choice(ODD)
    return item


@pytest.fixture
async def client(host):
    async with Client(host.url, TOKEN) as client:
        yield client


@pytest.fixture
def session(client):
    return GatewaySession("s", client)


@pytest.mark.parametrize("seed", range(4))
async def test_random_operations_match_the_sdks_session(session, seed):
    rng, reference = random.Random(seed), agents.SQLiteSession("s")
    for _ in range(150):
        choices = [
            ("add_items", [random_item(rng) for _ in range(rng.randrange(8))]),
            ("get_items", rng.choice([None, 0, 1, 3, 5000])),
            ("pop_item",),
            ("clear_session",),
        ]
        name, *arguments = rng.choices(choices, [10, 8, 6, 1])[0]
        got, expected = [await getattr(each, name)(*arguments) for each in (session, reference)]
        assert json.dumps(got) == json.dumps(expected)  # As text, so that key order, NaN and 1.0 count.
    reference.close()


async def test_items_are_native_searchable_and_stored_once(host, session):
    await session.add_items(samples("walrus"))
    messages = [item["message"] for item in await host.history("s")]
    firsts = ["text"] * 4 + ["reasoning"] + ["tool-call", "tool-result"] * 2 + ["data"]
    assert [message["content"][0]["type"] for message in messages] == firsts
    assert json.dumps(messages).count("walrus") == json.dumps(samples("walrus")).count("walrus")
    assert len(await host.search("walrus")) == 6


async def test_an_unknown_session_is_not_created(host, session):
    assert await session.get_items() == []
    assert await session.pop_item() is None
    await session.clear_session()
    await session.add_items([])
    with pytest.raises(TypeError, match="must be a dict"):
        await session.add_items([user("fine"), None])
    assert await host.rows() == {}


async def test_a_limit_reads_one_page(client, session, monkeypatch):
    items = [user(str(n)) for n in range(1100)]
    await session.add_items(items)
    assert await session.get_items() == items
    call, pages = client.call, []

    async def counted(method, **params):
        pages.append(await call(method, **params))
        return pages[-1]

    monkeypatch.setattr(client, "call", counted)
    limited = GatewaySession("s", client, session_settings=agents.SessionSettings(limit=3))
    assert await limited.get_items() == items[-3:]
    assert [len(page["items"]) for page in pages] == [3]


async def test_edits_come_back(host, session):
    await session.add_items([user("half \ud83d"), reply("one"), reply("two", "parts")])
    for item in await host.history("s"):
        message = item["message"]
        edited = message | {"content": [message["content"][0] | {"text": "new"}]}  # As the web client saves it.
        await host.call("history.upsert", sessionId="s", message=edited)
    assert await session.get_items() == [user("new"), reply("new"), reply("new")]


async def test_messages_from_elsewhere_pop_an_item_at_a_time(host, session):
    thought = {"type": "reasoning", "text": "hm"}
    call = {"type": "tool-call", "id": "c", "name": "look", "arguments": "{}"}
    result = {"type": "tool-result", "callId": "c", "content": [{"type": "text", "text": "seen"}]}
    await host.new(
        "s",
        user("hi"),
        {"role": "assistant", "content": [thought, {"type": "text", "text": "Looking"}, call]},
        {"role": "tool", "content": [result]},
        {"role": "assistant", "content": [thought]},
    )
    items = [
        user("hi"),
        {"role": "assistant", "content": "Looking"},
        {"type": "function_call", "call_id": "c", "name": "look", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "c", "output": "seen"},
    ]
    assert await session.get_items() == items
    assert await session.get_items(2) == items[-2:]
    assert [await session.pop_item() for _ in range(5)] == [*reversed(items), None]


async def test_writes_join_an_open_turn(host, session):
    await host.new("s")
    await host.call("session.prompt", sessionId="s", content="typed")
    await session.add_items(samples("a"))
    assert await session.pop_item() == samples("a")[-1]
    assert await session.get_items() == [user("typed"), *samples("a")[:-1]]
    await session.clear_session()
    assert await session.get_items() == []
    assert (await host.rows())["s"]["running"]


async def test_damage_is_an_error_and_not_a_short_history(cold):
    cold.seed("s", [{"type": "turn/start", "turn": 1, "data": {}}], [{"type": "user/message", "turn": 1, "data": {}}])
    async with Client((await cold.start()).url, TOKEN) as client:
        with pytest.raises(Damaged, match="is damaged"):
            await GatewaySession("s", client).get_items()


POPPER = """
import asyncio, sys
from sessiongate_client import Client
from sessiongate_client.openai_agents import GatewaySession

async def main():
    async with Client(*sys.argv[1:]) as client:
        session = GatewaySession("s", client)
        print("ready", flush=True)
        input()
        while item := await session.pop_item():
            print(item["content"])

asyncio.run(main())
"""


async def test_processes_never_pop_the_same_item(host, session):
    await session.add_items([user(str(n)) for n in range(150)])
    command, pipe = [sys.executable, "-c", POPPER, host.url, TOKEN], asyncio.subprocess.PIPE
    poppers = [await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe) for _ in range(2)]
    for popper in poppers:
        await popper.stdout.readline()
    outputs = await asyncio.gather(*(popper.communicate(b"\n") for popper in poppers))
    assert [popper.returncode for popper in poppers] == [0, 0]
    assert sorted(int(line) for output, _ in outputs for line in output.split()) == list(range(150))


async def test_a_runner_with_a_tool_remembers_across_a_restart(host):
    @agents.function_tool
    def weather(city: str) -> str:
        return f"Sleet in {city}"

    function = {"name": "weather", "arguments": '{"city":"Oslo"}'}
    call = {"index": 0, "id": "c1", "type": "function", "function": function}
    steps = [delta("tool_calls", tool_calls=[call]), delta("stop", content="Take a coat"), delta("stop", content="Yes")]
    async with StandIn() as model, AsyncOpenAI(base_url=model.url, api_key="none") as openai:
        model.scripts = [[step | {"id": "r", "created": 1, "model": "m"}] for step in steps]
        agent = agents.Agent("A", model=agents.OpenAIChatCompletionsModel("m", openai), tools=[weather])
        for prompt in ("Weather?", "Sure?"):
            await host.restart()
            async with Client(host.url, TOKEN) as client:
                session = GatewaySession("s", client)
                assert isinstance(session, agents.Session)
                run = agents.Runner.run_streamed(agent, prompt, session=session)
                async for _ in run.stream_events():
                    pass
    assert run.final_output == "Yes"
    sent = [message.get("content") for message in model.requests[-1]["messages"]]
    assert sent == ["Weather?", None, "Sleet in Oslo", "Take a coat", "Sure?"]
    assert len(await host.search("sleet")) == 1
    assert (await host.rows())["s"]["title"] == "Weather?"
