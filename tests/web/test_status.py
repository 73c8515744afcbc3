"""What the page says about a turn, a compaction and damage, in a real browser."""

import re
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from gateway.settings import Model
from tests.runners.stand_in import StandIn
from tests.support import event, message, turn, until
from tests.web.support import fold, press, says, send, shows


def status(page):
    return page.locator(".turn-status")


@pytest.mark.contract
async def test_a_failure_keeps_its_mark_until_its_prompt_is_answered(cold, model, page, visit):
    refusal = (400, {"error": {"message": "No such model"}})
    model.scripts = [refusal, says("Fine"), refusal, says("Now it works")]
    await cold.new("a")
    await visit(cold, "session=a")
    await send(page, "One")
    await expect(status(page)).to_contain_text("No such model")
    await send(page, "Two")
    await shows(page, "One", "Two", "Fine")
    await send(page, "Three")
    await expect(status(page)).to_contain_text("No such model")
    await page.reload()
    await press(page.locator(".message", has_text="Fine"), "Remove message")  # as to shorten the context
    await shows(page, "One", "Two", "Three")
    await expect(status(page)).to_contain_text("No such model")
    await press(page, "Try again")
    await shows(page, "One", "Two", "Three", "Now it works")
    await expect(page.locator(".message:has-text('One') + .turn-end")).to_contain_text("No such model")
    await expect(page.locator(".turn-end")).to_have_count(1)


async def test_a_silent_model_is_said_to_be_silent_and_can_be_asked_again(cold, model, page, visit):
    model.scripts = [["hang"], says("Awake")]
    await cold.new("a")
    await visit(cold, "session=a")
    await send(page, "Hello")
    await until(lambda: model.requests)
    started = (await cold.events("a"))[-1]["time"]
    await page.clock.set_fixed_time(started / 1000 + 95.5)
    await page.reload()
    await expect(status(page)).to_contain_text("Nothing has arrived for 1 min 35 s. You can keep waiting")
    await press(page, "Stop")
    await expect(status(page)).to_contain_text("The reply was stopped")
    await press(page, "Try again")
    await shows(page, "Hello", "Awake")
    await expect(status(page)).to_be_empty()
    await expect(page.locator(".turn-end")).to_have_count(0)


async def test_a_prompt_that_nobody_took_says_so_once_there_is_a_model(host, page, visit):
    await host.new("a")
    await visit(host, "session=a")
    await send(page, "Anyone?")
    await expect(status(page)).to_contain_text("No model is set. Your message is saved")
    async with StandIn() as model:
        model.scripts = [says("Me")]
        await host.restart(port=urlsplit(host.url).port, model=Model(model.url, "stand-in"))
        await expect(status(page)).to_contain_text("nobody is answering it")
        await press(page, "Ask stand-in")
        await shows(page, "Anyone?", "Me")


async def test_a_compaction_shows_where_it_happened_with_its_summary(host, page, visit):
    await host.new("a", message("before"))
    await visit(host, "session=a")
    summary = message("s", "They **agreed**.", source={"kind": "compaction"})
    await host.call("session.append", sessionId="a", events=[event("context/replace", messages=[summary])])
    await host.call("history.append", sessionId="a", messages=[message("after")])
    await expect(page.locator(".messages > *")).to_contain_text(["before", "Compacted", "after"])
    await fold(page, "Summary").click()
    await expect(page.locator(".compaction strong")).to_have_text("agreed")


async def test_a_retry_shows_its_cause_and_its_wait_until_it_is_stopped(cold, model, page, visit):
    model.scripts = [(429, {"error": {"message": "Slow down"}}, {"Retry-After": "200"})]
    await cold.new("a")
    await visit(cold, "session=a")
    await send(page, "Hello")
    await expect(status(page)).to_contain_text(re.compile("again after 200 s.*Slow down"))
    await page.reload()
    await expect(status(page)).to_contain_text("Slow down")
    await press(page, "Stop")
    await expect(status(page)).to_contain_text("The reply was stopped")


async def test_damage_says_what_is_missing_and_a_repair_shows_in_every_tab(cold, page, visit):
    frames = cold.seed("a", turn(1, message("before")), turn(2, message("rotten")), turn(3, message("after")))
    cold.path("a").write_bytes(b"".join([*frames[:2], b"junk", frames[3], b"junk"]))
    await visit(await cold.start(), "session=a")
    await expect(page.locator(".session-notice")).to_contain_text((await cold.page("a"))["damage"]["cause"])
    await shows(page, "before")
    await expect(page.get_by_role("alert")).to_contain_text("The messages above are intact")
    other = await visit(cold, "session=a", tab=await page.context.new_page())
    await press(other, "Repair")
    await expect(other.get_by_text("Session repaired")).to_be_visible()
    await shows(page, "before", "after")
    await expect(page.get_by_role("alert")).to_have_count(0)
    gaps = ["About 1 message was lost here to damage", "An unknown number of messages were lost here to damage"]
    await expect(page.locator(".gap")).to_have_text(gaps)
    await send(page, "again")
    await shows(page, "before", "after", "again")
    await expect(page.locator(".gap")).to_have_text(gaps)
    await expect(page.locator(".gap + *")).to_contain_text(["after", "again"])


async def test_the_log_of_a_later_release_is_not_offered_for_repair(cold, page, visit):
    cold.seed("a", turn(1, message("before")), [{"type": "turn/paused", "data": {}}])
    await visit(await cold.start(), "session=a")
    await shows(page, "before")
    await expect(page.locator(".session-notice")).to_contain_text("This session needs a newer release")
    await expect(page.get_by_role("button", name="Repair")).to_have_count(0)
