import asyncio

import pytest

from persistence.errors import Conflict, InvalidParams, NotFound
from persistence.schema.shapes import now_ms
from tests.agents.support import contents, ending, last_text, opened_with, play, prompt
from tests.cli.running import invoke
from tests.support import Host, event, set_clock, until

ASK = {"ask": {"toolCallId": "c", "title": "rm -r build", "kind": "execute", "rawInput": {"command": "rm -r build"}}}
OPTIONS = [{"id": "go", "name": "Go ahead"}, {"id": "halt", "name": "Do not"}]


def approve(host, approval, option):
    return host.call("session.approve", sessionId="s", approvalId=approval, optionId=option)


@pytest.mark.contract
async def test_an_agent_waits_for_the_first_answer_however_long_that_takes(cold, agent):
    host = await cold.start(agents=(agent.setting,), turn_timeout=2)
    await host.new("s")
    await prompt(host, ASK, {"sessionUpdate": "tool_call_update", "toolCallId": "c", "status": "failed"})
    (approval,) = await opened_with(host, "approvals")
    assert (approval["callId"], approval["title"]) == ("c", "rm -r build")
    assert [(one["id"], one["name"]) for one in approval["options"]] == [("yes", "Allow"), ("no", "Reject")]
    await asyncio.sleep(2.3)
    with pytest.raises(InvalidParams, match="which has yes, no"):
        await approve(host, approval["id"], "maybe")
    await approve(host, approval["id"], "no")
    with pytest.raises(Conflict, match="already answered 'no'"):
        await approve(host, approval["id"], "yes")
    assert (await ending(host))["status"] == "completed" and (await contents(host))[-1][0]["text"] == "no"
    assert "tool/start" not in [one["type"] for one in await host.events("s")]
    assert (await host.call("session.open", sessionId="s"))["approvals"] == []


@pytest.mark.parametrize("backend", ["postgres"])
async def test_of_two_answers_on_other_replicas_the_agent_gets_the_one_that_was_accepted(host):
    others = [await Host(host.data, host.database).start() for _ in range(2)]
    try:
        await prompt(host, ASK)
        (approval,) = await opened_with(others[0], "approvals")
        answers = [approve(other, approval["id"], option) for other, option in zip(others, ["yes", "no"], strict=True)]
        yes, no = (isinstance(one, Conflict) for one in await asyncio.gather(*answers, return_exceptions=True))
        await ending(host)
        assert yes != no and await last_text(host) == ("yes" if no else "no")
    finally:
        for other in others:
            await other.stop()


async def test_show_says_who_is_waiting_and_for_what(host):
    await prompt(host, ASK)
    (approval,) = await opened_with(host, "approvals")
    shown = (await invoke(host, "show", "s")).output
    assert "assistant  scripted" in shown and "[running]" not in shown
    assert shown.endswith(f"approvalId {approval['id']}\n  rm -r build\n  optionId yes: Allow\n  optionId no: Reject\n")


async def test_stop_allows_nothing(host, agent):
    await prompt(host, ASK)
    (approval,) = await opened_with(host, "approvals")
    await host.call("session.stop", sessionId="s")
    with pytest.raises(Conflict, match="no longer waits"):
        await approve(host, approval["id"], "yes")
    (answer,) = await until(lambda: [one for one in agent.received() if one.get("id") == "q"])
    assert answer["result"] == {"outcome": {"outcome": "cancelled"}}
    assert (await contents(host))[-1][0]["code"] == "not_started"
    assert (await play(host, "Next"))["status"] == "completed" and len(agent.received("initialize")) == 1


async def test_a_request_that_the_agent_takes_back_no_longer_waits(host):
    await prompt(host, ASK | {"withdraw": True}, "Never mind", {"wait": "for cancel"})
    await opened_with(host, "drafts")
    assert "approval/request" in [one["type"] for one in await host.events("s")]
    assert (await host.call("session.open", sessionId="s"))["approvals"] == []


@pytest.mark.contract
async def test_an_outside_agent_asks_in_the_same_way_and_its_turn_waits_through_a_restart(cold, monkeypatch):
    host = await cold.start()
    await host.new("s")
    request = event("approval/request", 1, id="a", title="Deploy?", options=OPTIONS)
    await host.call("session.append", sessionId="s", events=[event("turn/start", 1, timeoutMs=60_000), request])
    with pytest.raises(Conflict, match="already has an approval"):
        await host.call("session.append", sessionId="s", events=[request])
    await host.rebuild()
    clock = [now_ms() + 86_400_000]
    set_clock(monkeypatch, lambda: clock[0])
    opened = await host.call("session.open", sessionId="s")
    assert opened["approvals"] == [{"id": "a", "callId": None, "title": "Deploy?", "options": OPTIONS}]
    assert (await host.rows())["s"]["running"]
    with pytest.raises(NotFound, match="no approval 'b'"):
        await approve(host, "b", "go")
    await approve(host, "a", "go")
    answer = (await host.events("s"))[-1]
    assert (answer["data"], answer["ignorable"]) == ({"approvalId": "a", "optionId": "go"}, True)
    assert (await host.rows())["s"]["running"]
    clock[0] += 60_000
    assert not (await host.rows())["s"]["running"]


async def test_a_redaction_reaches_an_approval(host):
    request = event("approval/request", 1, id="a", title="Send hunter2?", options=OPTIONS)
    await host.call("session.append", sessionId="s", events=[event("turn/start", 1), request])
    await approve(host, "a", "go")
    await host.call("session.stop", sessionId="s")
    await host.call("session.redact", sessionId="s", text="hunter2")
    assert "hunter2" not in str(events := await host.events("s"))
    assert [one["type"] for one in events if one.get("ignorable")][:2] == ["approval/request", "approval/answer"]
