import asyncio

from tests.examples.processes import EXAMPLES, call, finish, serve

SAID = "I will write that down. It is now the last line of your notes. "


async def start_agent(spawn, data):
    return await spawn(EXAMPLES / "outside_agent.py", "Buy milk", SESSIONGATE_DATA=str(data))


async def hear(agent, words):
    await asyncio.wait_for(agent.stdout.readuntil(words), 60)


async def test_a_turn_outlasts_kills_in_its_stream_and_in_its_tool(spawn, tmp_path):
    data = tmp_path / "data"
    gateway, agent = await serve(spawn, data), await start_agent(spawn, data)
    for words in (b"I will", b"[save_note]", b"It is"):
        await hear(agent, words)
        gateway.kill()
        await finish(gateway)
        assert agent.returncode is None
        gateway = await serve(spawn, data)
    assert await finish(agent) == (0, "")

    events = (await call(data, "session.events", sessionId="notes"))["events"]
    assert "".join(event["data"]["text"] for event in events if event["type"] == "assistant/chunk") == SAID
    steps = [event["type"] for event in events if event["type"] not in ("assistant/chunk", "turn/heartbeat")]
    assert steps == [
        *("turn/start", "user/message", "assistant/message", "tool/start"),
        *("tool/result", "assistant/message", "turn/end"),
    ]
    assert events[-1]["data"] == {"status": "completed"}

    page = await call(data, "history.page", sessionId="notes")
    prompt, (said, used), (result,), (answer,) = (item["message"]["content"] for item in page["items"])
    assert prompt == [{"type": "text", "text": "Buy milk"}]
    assert f"{said['text']} {answer['text']}" == SAID
    assert result == {"type": "tool-result", "callId": used["id"], "content": [{"type": "text", "text": "saved"}]}
    assert (tmp_path / "notes.txt").read_text() == "Buy milk\n"


async def test_stop_ends_it_quietly_before_the_tool_runs(spawn, tmp_path):
    data = tmp_path / "data"
    await serve(spawn, data)
    agent = await start_agent(spawn, data)
    await hear(agent, b"I ")
    assert (await call(data, "session.stop", sessionId="notes"))["stopped"]
    assert await finish(agent) == (0, "")
    assert not (tmp_path / "notes.txt").exists()
