import asyncio

import pytest

import sessiongate_client as sg
from tests.client import gateways
from tests.client.gateways import texts

client, process = gateways.client, gateways.process


async def ending(client):
    last = [event async for event in client.events("s")][-1]
    assert last["type"] == "turn/end"
    return last["data"]


async def test_a_turn_with_a_tool_outlasts_a_kill(process):
    async with sg.Client() as client:
        await client.session_create("s")
        async with client.turn("s", "time?") as turn:
            await turn.chunk("Look")
            call = {"type": "tool-call", "id": "c", "name": "clock", "arguments": "{}"}
            await turn.message([{"type": "text", "text": "Looking"}, call])
            await turn.tool_start("c")
            await asyncio.gather(process.restart(), turn.tool_result("c", "noon"))
            for piece in ("Noon \ud83d", "\ude00", "\ud83d"):
                await turn.chunk(piece)
            turn.usage = {"tokens": 3}
        assert await texts(client) == ["time?", "Looking", None, "Noon 😀\ufffd"]
        assert await ending(client) == {"status": "completed", "usage": {"tokens": 3}}
        assert not turn.stopped.is_set()


async def test_a_reply_does_not_reach_a_new_session_that_has_the_same_id(client):
    with pytest.raises(sg.NotFound, match="deleted during turn 1"):
        async with client.turn("s", "old") as turn:
            await client.session_delete("s", purge=True)
            await client.session_create("s")
            await client.session_prompt("s", "new")
            await turn.stopped.wait()
            await turn.message("re: old")
    assert await texts(client) == ["new"]
    assert (await client.session_peek("s"))["session"]["running"]


async def test_a_turn_goes_on_after_a_redaction_and_still_learns_of_a_stop(client):
    async with client.turn("s", "key hunter2") as turn:
        await client.session_redact("s", "hunter2")
        await turn.message("noted")
        assert not turn.stopped.is_set()
        await client.session_stop("s")
        await turn.stopped.wait()
    assert (turn.status, await texts(client)) == ("cancelled", ["key [redacted]", "noted"])


@pytest.mark.parametrize("writes_on", [True, False])
async def test_stop_is_told_and_is_no_error(client, writes_on):
    async with client.turn("s", "q") as turn:
        await turn.chunk("part")
        await client.session_stop("s")
        await turn.stopped.wait()
        if writes_on:
            await turn.chunk("late")
            pytest.fail("the write should have left the block")
    assert turn.status == "cancelled"
    assert await texts(client) == ["q", "part"]


async def test_an_error_or_a_cancellation_ends_the_turn(client):
    with pytest.raises(KeyError):
        async with client.turn("s", "q"):
            raise KeyError("k")
    assert await ending(client) == {"status": "failed", "error": "KeyError: 'k'"}
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as limit, client.turn("s", "q"):
            limit.reschedule(0)
            await asyncio.Event().wait()
    assert await ending(client) == {"status": "interrupted"}


async def test_heartbeats_are_sent_while_the_agent_is_silent(client):
    async with client.turn("s", heartbeat=0.01):
        events = client.subscribe("s", 0)
        assert [(await anext(events))["type"] for _ in range(3)] == ["turn/heartbeat"] * 3
        await events.aclose()


async def test_taking_over_a_retry(client):
    async with client.turn("s", "time?") as turn:
        await turn.chunk("noon")
    await client.session_retry("s")
    async with client.turn("s") as again:
        assert [again.prompt] == [turn.prompt] == (await client.history_context("s"))["messages"]
        await again.chunk("midnight")
    assert await texts(client) == ["time?", "midnight"]
    await client.history_restore("s", (await client.history_branches("s"))["items"][0]["seq"])
    assert await texts(client) == ["time?", "noon"]


async def test_taking_over_a_prompt_but_not_another_agents_turn(client):
    await client.session_prompt("s", "from the page")
    for _ in range(5):
        await client.session_update("s", pinned=True)
    with pytest.raises(sg.TurnOpen):
        await client.turn("s", "mine").__aenter__()
    async with client.turn("s") as turn:
        assert (turn.number, turn.prompt["content"][0]["text"]) == (1, "from the page")
        await turn.chunk("answer")
    await client.session_append("s", [{"type": "turn/start", "turn": 2, "data": {"runner": "other"}}])
    with pytest.raises(sg.TurnOpen, match="other"):
        await client.turn("s").__aenter__()
    with pytest.raises(sg.TurnClosed):
        await client.turn("s", number=1).__aenter__()
    async with client.turn("s", number=2) as turn:
        await turn.chunk("resumed")
    assert await texts(client) == ["from the page", "answer", "resumed"]
