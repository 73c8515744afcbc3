import asyncio

import pytest

from persistence.errors import Conflict, TurnClosed, TurnOpen
from tests.support import chunk, event, message, set_clock, turn


def calling(*ids):
    calls = [{"type": "tool-call", "id": id, "name": "read", "arguments": "{}"} for id in ids]
    return event("assistant/message", 1, message={"id": "calls", "role": "assistant", "content": calls})


def result(id):
    block = {"type": "tool-result", "callId": id, "content": []}
    return event("tool/result", 1, message={"id": f"result-{id}", "role": "tool", "content": [block]})


async def append(host, *events):
    return await host.call("session.append", sessionId="s", events=events)


async def prompt(host, id="prompt"):
    return await host.call("session.prompt", sessionId="s", content=id, messageId=id)


async def stop(host, **params):
    return await host.call("session.stop", sessionId="s", **params)


async def messages(host):
    return [item["message"] for item in await host.history("s")]


async def codes(host):
    blocks = [block for one in await messages(host) for block in one["content"]]
    return {block["callId"]: block.get("code") for block in blocks if block["type"] == "tool-result"}


@pytest.fixture
async def running(host):
    await host.new("s")
    await prompt(host)
    return host


@pytest.mark.parametrize("status", ["completed", "cancelled", "failed", "interrupted"])
@pytest.mark.contract
async def test_ending_a_turn_makes_messages_of_its_drafts(running, status):
    await append(running, chunk("Hm", kind="reasoning"), *map(chunk, "Hello"), event("turn/end", 1, status=status))
    blocks = [{"type": "reasoning", "text": "Hm"}, {"type": "text", "text": "Hello"}]
    mark = {} if status == "completed" else {"interrupted": True}
    assert (await messages(running))[1:] == [{"id": "reply", "role": "assistant", "content": blocks, **mark}]
    assert (await running.events("s"))[-1]["data"] == {"status": status}


@pytest.mark.contract
async def test_a_draft_gives_way_to_its_message_or_a_retraction(running):
    final = message("reply", "Final", "assistant")
    await append(running, chunk("Fi"), chunk("x", message_id="dropped"), event("assistant/message", 1, message=final))
    await append(running, event("message/retract", 1, messageIds=["dropped"]))
    await stop(running)
    assert (await messages(running))[1:] == [final]


@pytest.mark.parametrize("restart", [None, "with cache", "without cache"])
@pytest.mark.contract
async def test_stop_answers_each_open_tool_call(running, restart):
    await append(running, event("tool/start", 1, callId="early"), calling("done", "begun", "waiting", "early"))
    await append(running, event("tool/start", 1, callId="begun"), result("done"), chunk("So"))
    if restart:
        await (running.restart() if restart == "with cache" else running.rebuild(catch_up=False))
    opened = await running.call("session.open", sessionId="s")
    assert opened["session"]["running"]
    assert opened["drafts"] == [{"messageId": "reply", "kind": "text", "text": "So"}]
    assert (await stop(running))["stopped"]
    unknown = "outcome_unknown"
    assert await codes(running) == {"done": None, "begun": unknown, "waiting": "not_started", "early": unknown}


async def test_closing_is_one_commit(running):
    await append(running, calling("call"), chunk("So"))
    before = await running.events("s")
    await stop(running)
    await running.stop()
    running.path("s").write_bytes(running.path("s").read_bytes()[:-1])
    await running.start()
    assert await running.events("s") == before


@pytest.mark.contract
async def test_the_rules_of_turns(running):
    with pytest.raises(TurnOpen):
        await prompt(running, "second")
    with pytest.raises(TurnOpen):
        await running.call("history.replace", sessionId="s", messages=[])
    with pytest.raises(TurnClosed):
        await append(running, chunk("fine"), chunk("wrong", 2))
    assert await stop(running, turn=2) == {"seq": 1, "stopped": False}
    assert await stop(running, turn=1) == {"seq": 2, "stopped": True}
    assert await stop(running, discard=True) == {"seq": 2, "stopped": False}
    with pytest.raises(TurnClosed):
        await append(running, chunk("late"))
    with pytest.raises(Conflict):
        await append(running, event("turn/start", 3))


@pytest.mark.contract
async def test_discard_retracts_all_that_the_turn_added(running):
    await append(running, calling("call"), chunk("So"))
    await stop(running, discard=True)
    assert await running.ids("s") == []
    assert (await prompt(running))["turn"] == 2


@pytest.mark.parametrize("cache", [True, False])
@pytest.mark.parametrize(
    ("edits", "left"),
    [
        ([event("message/upsert", 2, message=message(id, "edited")) for id in ("a", "new")], ["a", "b"]),
        ([event("history/replace", 2, messages=[message("new"), message("b")])], ["b"]),
        ([event("message/retract", 2, messageIds=["a"]), event("user/message", 2, message=message("a"))], ["b", "a"]),
        ([event("message/retract", 2, messageIds=["b"]), chunk("again", 2, "b")], ["a", "b"]),
    ],
    ids=["upsert", "replace", "said again", "drafted again"],
)
@pytest.mark.contract
async def test_discard_spares_ids_that_were_there_at_the_start(host, cache, edits, left):
    await host.new("s", message("a"), message("b", role="assistant"))
    await prompt(host)
    await append(host, *edits, chunk("So", 2))
    await (host.settle() if cache else host.rebuild(catch_up=False))
    await stop(host, discard=True)
    assert await host.ids("s") == left


async def test_only_a_turns_own_events_put_off_its_timeout(host, monkeypatch):
    now = 1000
    set_clock(monkeypatch, lambda: now)
    await host.new("s")
    await append(host, event("turn/start", 1, timeoutMs=100), chunk("So"))
    now = 1099
    await append(host, event("turn/heartbeat", 1))
    now = 1198
    assert (await host.call("session.update", sessionId="s", title="renamed"))["session"]["running"]
    now = 1199
    assert not (await host.rows())["s"]["running"]
    async with asyncio.timeout(30):
        while (await host.gateway.index.listing("s")).open_turn:
            await asyncio.sleep(0.005)
    assert (await host.events("s"))[-1]["data"] == {"status": "interrupted"}
    assert (await messages(host))[0]["interrupted"]


@pytest.mark.contract
async def test_a_stale_turn_is_closed_by_the_next_write(cold):
    cold.seed("s", [*turn(1, message("a"))[:-1], chunk("So")])
    host = await cold.start()
    assert not (await host.rows())["s"]["running"]
    with pytest.raises(TurnClosed):
        await append(host, chunk("late"))
    assert (await prompt(host))["turn"] == 2
    assert await host.ids("s") == ["a", "reply", "prompt"]


@pytest.mark.contract
async def test_a_turn_run_by_a_gateway_that_died_is_closed_at_once(host):
    await host.new("s")
    await append(host, event("turn/start", 1, runner=host.gateway.policy.runner_id), chunk("So"))
    await host.restart()
    opened = await host.call("session.open", sessionId="s")
    assert (opened["session"]["running"], opened["drafts"]) == (False, [])
    assert await host.ids("s") == ["reply"]


@pytest.mark.parametrize("replace", [False, True])
@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.contract
async def test_stop_switch_away_return_and_send(running, replace, restart):
    await append(running, calling("call"), chunk("So"))
    await stop(running)
    kept = await messages(running)
    if replace:
        await running.call("history.replace", sessionId="s", messages=(kept := [kept[0], kept[-1]]))
    await running.call("session.open", sessionId=await running.new("other"))
    if restart:
        await running.restart()
    opened = await running.call("session.open", sessionId="s")
    assert [item["message"] for item in opened["history"]["items"]] == kept
    assert (opened["session"]["running"], opened["drafts"]) == (False, [])
    sent = await running.call("session.prompt", sessionId="s", content="Go on", messageId="next", baseSeq=opened["seq"])
    await append(running, chunk("Yes", sent["turn"], "answer"), event("turn/end", sent["turn"], status="completed"))
    context = await running.call("history.context", sessionId="s")
    assert [one["id"] for one in context["messages"]] == [*(one["id"] for one in kept), "next", "answer"]
