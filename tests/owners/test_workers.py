"""Workers that take every owner's waiting prompts."""

import asyncio
from contextlib import aclosing, suppress

import pytest

from gateway.sessions import waiting_prompts
from persistence.errors import Conflict
from persistence.schema.shapes import now_ms
from projections.listing import WAITING
from sessiongate_client import Client, TurnClosed, TurnOpen
from tests.client.gateways import process, relayed  # noqa: F401
from tests.owners.belongings import user
from tests.support import TOKEN, chunk, event, message, set_clock, until
from tests.users.people import SECRET

pytestmark = pytest.mark.contract


async def ask(one, session_id, **params):
    await one.new(session_id)
    return await one.call("session.prompt", sessionId=session_id, content="hello", **params)


async def waiting(host, **params):
    return (await host.call("prompt.list", **{"limit": 100} | params))["items"]


async def claim(host, prompt, claim_id):
    named = {name: prompt[name] for name in ("owner", "sessionId", "logId", "turn")}
    return (await host.call("prompt.claim", claimId=claim_id, **named))["claimed"]


async def test_only_untaken_prompts_and_retries_are_offered_also_after_a_restart(host):
    ann = await user(host, "ann")
    for id in ("waits", "answered", "stopped", "deleted", "retried"):
        await ask(ann, id)
    await ask(host, "waits")
    await ann.call("session.update", sessionId="waits", title="Still waiting", archived=True)
    await ann.call("session.open", sessionId="waits")
    await ann.call("history.annotate", sessionId="waits", messageId=(await ann.ids("waits"))[0], annotations={"a": 1})
    await ann.call("session.append", sessionId="answered", events=[chunk("Hi")])
    await ann.call("session.delete", sessionId="deleted")
    for id in ("stopped", "retried"):
        await ann.call("session.stop", sessionId=id)
    await ann.call("session.retry", sessionId="retried")
    for id, start in [("own", {"runner": "mine"}), ("impostor", {"runner": WAITING})]:
        events = [event("turn/start", 1, **start), event("user/message", 1, message=message("m"))]
        await ann.call("session.append", sessionId=await ann.new(id), events=events)
    await ann.call("session.append", sessionId=await ann.new("empty"), events=[event("turn/start", 1)])

    for start in (host.settle, host.restart, host.rebuild):
        await start()
        await host.settle()
        offered = {(prompt["owner"], prompt["sessionId"], prompt["turn"]) for prompt in await waiting(host)}
        assert offered == {("ann", "waits", 1), ("ann", "retried", 2), (None, "waits", 1)}


async def test_one_claim_wins_and_only_for_that_very_turn(host, replica):
    await ask(ann := await user(host, "ann"), "s", opId="claim-turn-1")
    (prompt,) = await waiting(replica)
    won = await asyncio.gather(*(claim((host, replica)[n % 2], prompt, f"c{n}") for n in range(8)))
    assert won.count(True) == 1 and await waiting(host) == []
    assert [await claim(host, prompt, f"c{n}") for n in range(8)] == won
    with pytest.raises(Conflict):
        await ann.call("session.append", sessionId="s", opId="claim-turn-1", events=[event("x-claim", 1)])

    await ann.call("session.stop", sessionId="s")
    await ann.call("session.fork", sessionId="s", newSessionId="fork", atSeq=-1)
    await ann.call("session.prompt", sessionId="fork", content="hello")
    assert await claim(host, *await waiting(host), "c")
    await ann.call("session.delete", sessionId="s")
    assert not await claim(host, prompt, "late")
    await ask(ann, "s")
    assert not await claim(host, prompt, "late") and await claim(host, *await waiting(host), "new")


async def test_a_prompt_that_was_sent_with_the_op_id_of_its_claim_can_be_claimed_by_appending(host):
    prompted = await ask(ann := await user(host, "ann"), "s", opId="claim-turn-1")
    assert await ann.call("session.prompt", sessionId="s", content="hello", opId="claim-turn-1") == prompted
    await ann.call("session.append", sessionId="s", opId="claim-turn-1", events=[event("x-claim", 1, by="one")])
    assert await waiting(host) == []
    with pytest.raises(Conflict):
        await ann.call("session.append", sessionId="s", opId="claim-turn-1", events=[event("x-claim", 1, by="two")])


async def test_a_worker_and_an_agent_that_names_no_turn_shut_each_other_out(host):
    for id in ("worker's", "agent's"):
        await ask(host, id)
    prompts = {prompt["sessionId"]: prompt for prompt in await waiting(host)}
    assert await claim(host, prompts["worker's"], "c")
    async with Client(host.url, TOKEN) as client:
        with pytest.raises(TurnOpen, match="claimed"):
            await client.turn("worker's").__aenter__()
        async with client.turn("agent's"):
            assert not await claim(host, prompts["agent's"], "c")


async def test_an_agent_that_crashed_takes_its_turn_again_without_naming_it(host):
    await ask(host, "s")
    async with Client(host.url, TOKEN) as client:
        with suppress(TurnClosed):
            async with client.turn("s"), client.turn("s") as again:
                await again.message("Back")
    types = [one["type"] for one in await host.events("s")]
    assert types[-4:] == ["turn/heartbeat", "turn/heartbeat", "assistant/message", "turn/end"]


async def test_a_waiting_worker_is_woken_by_a_prompt_through_any_replica(host, replica, monkeypatch):
    monkeypatch.setattr(waiting_prompts, "_LOOK_SECONDS", 600)
    call = await (socket := await host.socket()).send("prompt.list", waitMs=60_000)
    await until(lambda: replica.gateway.storage.workers.seen_at > 0)
    await ask(await user(replica, "ann"), "s")
    assert [prompt["owner"] for prompt in (await socket.reply(call))["result"]["items"]] == ["ann"]


async def test_a_queue_outlasts_the_turn_timeout_but_not_an_hour(host, monkeypatch):
    assert await waiting(host) == []
    for number in range(5):
        await ask(host, f"s{number}")
    now = now_ms() + 30 * 60_000
    set_clock(monkeypatch, lambda: now)
    await ask(host, "later")
    assert await claim(host, *await waiting(host, limit=1), "c") and len(await waiting(host)) == 5
    await host.restart(jwt_secret=SECRET)
    now += 31 * 60_000
    assert [prompt["sessionId"] for prompt in await waiting(host, limit=1)] == ["later"]
    assert (await host.events("s4"))[-1]["data"] == {"status": "interrupted"}


async def test_several_workers_answer_each_prompt_once(host, replica):
    users, answered = [host, *[await user(host, sub) for sub in ("ann", "bob")]], []

    async def work(url):
        async with Client(url, TOKEN) as client, aclosing(client.waiting_prompts()) as prompts:
            async for prompt in prompts:
                async with client.as_owner(prompt["owner"]).turn(prompt["sessionId"], number=prompt["turn"]) as turn:
                    await turn.message(f"{turn.prompt['content'][0]['text']}, {prompt['owner']}")
                answered.append((prompt["owner"], prompt["sessionId"]))

    await asyncio.gather(*(ask(one, f"s{number}") for one in users for number in range(5)))
    workers = [asyncio.create_task(work(one.url)) for one in (host, replica) * 2]
    await asyncio.gather(*(ask(one, f"s{number}") for one in users for number in range(5, 10)))
    await until(lambda: len(answered) >= 30 or any(worker.done() for worker in workers))
    assert all(worker.cancel() for worker in workers)
    await asyncio.wait(workers)
    assert len(answered) == len(set(answered)) == 30
    assert [item["message"]["content"][0]["text"] for item in await users[1].history("s7")] == ["hello", "hello, ann"]


async def test_a_claim_whose_answer_is_lost_still_reaches_its_worker(host):
    lost = []

    async def lose_first_claim(call, forward):
        reply = await forward()
        return lost.append(call) if call["method"] == "prompt.claim" and not lost else reply

    await ask(host, "s")
    async with Client(host.url, TOKEN) as client, relayed(client, lose_first_claim) as worker:
        assert (await anext(worker.waiting_prompts()))["sessionId"] == "s" and lost


async def test_a_worker_carries_on_after_the_gateway_is_killed(process):  # noqa: F811
    async with Client() as client, aclosing(client.waiting_prompts()) as prompts:
        for id in ("before", "after"):
            await client.as_owner("ann").session_create(id)
        await client.as_owner("ann").session_prompt("before", "hello")
        await process.restart()
        assert (await anext(prompts))["sessionId"] == "before"
        following = asyncio.create_task(anext(prompts))
        await process.restart()
        await client.as_owner("ann").session_prompt("after", "hello")
        assert (await following)["sessionId"] == "after"
