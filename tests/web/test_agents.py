"""Choosing an agent and answering its requests for permission, in a real browser."""

import json

import pytest
from playwright.async_api import expect

from gateway.settings import Model
from tests.agents.support import Scripted, last_text
from tests.runners.stand_in import StandIn
from tests.support import event
from tests.web.support import box, call, press, says, with_blocks


@pytest.fixture
def agent(tmp_path):
    return Scripted(tmp_path / "agent")


async def send(page, *steps):
    await box(page).fill(json.dumps(steps))
    await press(page, "Send")


async def test_a_request_survives_a_reload_and_one_answer_settles_it_in_every_tab(cold, agent, page, visit):
    host = await cold.start(agents=(agent.setting,))
    await host.new("s")
    await visit(host, "session=s")
    await expect(page.get_by_text("scripted will answer.")).to_be_visible()
    await expect(page.get_by_label("Answered by")).to_be_hidden()
    await send(page, {"ask": {"toolCallId": "c", "title": "rm <b>build</b>", "rawInput": {"path": "build"}}})
    await expect(page.locator(".call-state")).to_have_text("Needs permission")

    await page.reload()
    other = await visit(host, "session=s", tab=await page.context.new_page())
    for tab in page, other:
        await expect(tab.locator(".approvals p")).to_have_text("rm <b>build</b>")
    await press(other, "Reject")
    await expect(page.locator(".approvals")).to_be_empty()
    await expect(page.locator(".message-body").last).to_have_text("no")


async def test_a_double_click_answers_one_request_and_stop_clears_the_rest(host, page, visit):
    await host.new("s")
    await host.call("session.prompt", sessionId="s", content="Go")
    options = [{"id": "yes", "name": "Allow"}]
    requests = [event("approval/request", 1, id=id, title=id, options=options) for id in ("first", "second")]
    await host.call("session.append", sessionId="s", events=requests)
    await visit(host, "session=s")
    await page.get_by_role("button", name="Allow").first.hover()
    for count in 1, 2:
        await page.mouse.down(click_count=count)
        await page.mouse.up(click_count=count)
        await expect(page.locator(".approvals p")).to_have_text(["second"])
    await press(page, "Stop")
    await expect(page.locator(".approvals")).to_be_empty()
    assert [one["data"]["approvalId"] for one in await host.events("s") if one["type"] == "approval/answer"] == [
        "first"
    ]


async def test_the_one_that_is_shown_answers_also_a_retry_and_once_an_agent_has_gone(cold, agent, page, visit):
    async with StandIn() as model:
        host = await cold.start(model=Model(model.url, "stand-in"), agents=(agent.setting,))
        await host.new("s")
        await visit(host, "session=s")
        model.scripts.append([])
        await send(page, "From the agent")
        await expect(page.get_by_text("The reply failed")).to_be_visible()
        await page.get_by_label("Answered by").select_option("scripted")
        await press(page, "Try again")
        await expect(page.locator(".message-body").last).to_have_text("From the agent")
        await page.reload()
        await expect(page.get_by_label("Answered by")).to_have_value("scripted")

        await host.restart(model=Model(model.url, "stand-in"))
        await visit(host, "session=s")
        await page.reload()
        model.scripts.append(says("From the model"))
        await send(page, "Again")
        await expect(page.locator(".message-body").last).to_have_text("From the model")
        assert await last_text(host) == "From the model"


async def test_a_call_that_needs_permission_shows_all_that_it_asks(cold, agent, page, visit):
    host = await cold.start(agents=(agent.setting,))
    await host.new("s")
    await visit(host, "session=s")
    change = {"type": "diff", "path": "a.py", "oldText": "safe\n", "newText": "harmful\n"}
    for asked, shown in [
        ({"content": [change]}, "-safe\n+harmful"),
        ({"rawInput": {"command": "true\n" * 40 + "rm -r build"}}, "rm -r build"),
        ({"rawInput": {"id": 1234567890123456789}}, "1234567890123456789"),
        ({"rawInput": {"file_path": "a.py", "content": ""}}, 'content""'),
    ]:
        await expect(page.locator(".session-view")).to_have_attribute("data-state", "idle")
        await send(page, {"ask": {"toolCallId": "c", "title": "Do it", **asked}})
        await expect(page.locator(".call", has_text="Needs permission").locator(".fold-body")).to_contain_text(shown)
        await press(page, "Reject")


async def test_a_call_that_was_refused_is_not_said_to_run(host, page, visit):
    await host.new("s")
    await host.call("session.prompt", sessionId="s", content="Go")
    calling = event("assistant/message", 1, message=with_blocks("m", "assistant", call("c", "deploy", {})))
    options = [{"id": "no", "name": "Reject", "kind": "reject_once"}]
    request = event("approval/request", 1, id="r", title="Deploy?", callId="c", options=options)
    await host.call("session.append", sessionId="s", events=[calling, request])
    await visit(host, "session=s")
    await press(page, "Reject")
    await expect(page.locator(".call-state")).to_have_text("Refused")
    await page.reload()
    await expect(page.locator(".call-state")).to_have_text("Refused")
