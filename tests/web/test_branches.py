"""Edits, retries and removals, and the way back from each, in a real browser."""

import asyncio

import pytest
from playwright.async_api import expect

from tests.runners.stand_in import delta
from tests.support import event, message
from tests.web.support import call, press, result, row, says, send, shows, with_blocks


def exchanges(count):
    return [one for n in range(1, count + 1) for one in (message(f"q{n}"), message(f"a{n}", role="assistant"))]


async def edit(page, scope, text, action):
    await press(scope, "Edit message")
    await page.get_by_label("Message text").fill(text)
    await press(page, action)


@pytest.mark.contract
async def test_an_edited_prompt_leaves_a_branch_that_outlasts_a_reload_and_can_be_continued(cold, model, page, visit):
    model.scripts = [says("fresh"), says("onward")]
    await cold.new("a", *exchanges(3))
    await visit(cold, "session=a")
    await edit(page, row(page, "q2"), "better", "Save and resend")
    await shows(page, "q1", "a1", "better", "fresh")
    await page.reload()
    pagers = page.locator(".pager")
    await expect(pagers).to_have_text(["Edited2/2"])
    await expect(page.get_by_role("button", name="Edited")).to_have_count(0)  # It is no version of the old prompt.

    seq = (await cold.page("a"))["seq"]
    for step, count, texts in [
        ("Previous", 1, "q2 a2 q3 a3"),
        ("Next", 2, "better fresh"),
        ("Previous", 1, "q2 a2 q3 a3"),
    ]:
        await press(page, f"{step} branch")
        await shows(page, "q1", "a1", *texts.split())
        await expect(pagers).to_contain_text([f"{count}/2"])
        await expect(page.get_by_role("button", name=f"{step} branch")).to_be_focused()
    assert (await cold.page("a"))["seq"] == seq  # Looking writes nothing.

    await send(page, "q4")
    await shows(page, "q1", "a1", "q2", "a2", "q3", "a3", "q4", "onward")
    assert [one["content"] for one in model.requests[-1]["messages"]] == ["q1", "a1", "q2", "a2", "q3", "a3", "q4"]
    await expect(pagers).to_contain_text(["1/2"])
    await press(page, "Next branch")
    await shows(page, "q1", "a1", "better", "fresh")
    await press(page, "Continue from here")
    await expect(page.get_by_text("You are reading another branch")).to_be_hidden()
    assert len(await cold.ids("a")) == 4


async def test_regenerate_keeps_the_old_reply_until_there_is_a_new_one(cold, model, page, visit):
    release = asyncio.Event()
    model.scripts = [
        (400, {"error": {"message": "No luck"}}),
        [delta(content="Sec"), release, *says("ond")],
        says("Third"),
    ]
    await cold.new("a", *exchanges(1))
    await visit(cold, "session=a")
    await press(page, "Regenerate")
    await expect(page.locator(".turn-status")).to_contain_text("The new reply failed")
    await shows(page, "q1", "a1")
    await press(page, "Try again")
    await shows(page, "q1", "a1", "Sec")
    release.set()
    await shows(page, "q1", "Second")
    await press(page, "Regenerate")
    await shows(page, "q1", "Third")
    await expect(page.locator(".pager")).to_have_text(["Regenerated3/3"])
    for text in "Second", "a1":
        await press(page, "Previous branch")
        await shows(page, "q1", text)
    await press(page, "Back to the current one")
    await shows(page, "q1", "Third")


async def test_removals_are_branches_and_a_call_takes_its_result_along(host, page, visit):
    calling = with_blocks("calling", "assistant", call("c", "ls", {}))
    await host.new("a", message("q1"), calling, result("c", "files"), message("a1", role="assistant"))
    await visit(host, "session=a")
    await press(row(page, "calling"), "Message actions")
    await page.get_by_role("menuitem", name="Remove message").click()
    await shows(page, "q1", "a1")
    for id in "q1", "a1":
        await press(row(page, id), "Remove message")
        await expect(row(page, id)).to_have_count(0)
    assert await host.ids("a") == []
    await page.reload()
    await expect(page.locator(".pager")).to_have_text(["Removed3/3"])
    await press(page, "Previous branch")
    await shows(page, "a1")
    await press(page, "Previous branch")
    await shows(page, "q1", "a1")
    await press(page.locator('.pager[data-after="q1"]'), "Previous branch")
    await shows(page, "q1", "ls", "a1")


async def test_a_version_that_was_resent_under_its_id_leads_to_its_branch(cold, model, page, visit):
    model.scripts = [says("fresh"), says("undone")]
    await cold.new("a", *exchanges(2))
    await visit(cold, "session=a")
    await cold.call("session.prompt", sessionId="a", content="better", replaces="q1", messageId="q1")
    await shows(page, "better", "fresh")
    await expect(page.locator(".pager")).to_have_text(["Edited2/2"])
    await press(row(page, "q1"), "Edited")
    await expect(page.locator(".version .message-body")).to_have_text(["better", "q1"])
    await expect(page.get_by_role("button", name="Restore")).to_have_count(0)
    await press(page, "Show its branch")
    await shows(page, "q1", "a1", "q2", "a2")
    await press(page, "Back to the current one")
    await edit(page, row(page, "q1"), "best", "Save and resend")
    await shows(page, "best", "undone")
    await press(page, "Undo")
    await shows(page, "better", "fresh")


async def test_undo_puts_a_message_back_in_place_but_never_over_newer_work(host, page, visit):
    await host.new("a", message("one"), message("two"), message("three"))
    await visit(host, "session=a")
    await press(row(page, "two"), "Remove message")
    await shows(page, "one", "three")
    await press(page, "Undo")
    await shows(page, "one", "two", "three")
    await press(row(page, "one"), "Remove message")
    await shows(page, "two", "three")
    await host.call("history.upsert", sessionId="a", message=message("three", "newer"))
    await press(page, "Undo")
    await expect(page.get_by_text("The edit was not undone")).to_be_visible()
    await shows(page, "two", "newer")


async def test_a_branch_is_in_reach_behind_hundreds_of_later_ones(host, page, visit):
    await host.new("a", message("first"), message("early"), message("last"), *(message(f"m{n}") for n in range(250)))
    removals = [event("message/retract", messageIds=[id]) for id in ["early", *(f"m{n}" for n in range(250))]]
    await host.call("session.append", sessionId="a", events=removals)
    await visit(host, "session=a")
    await expect(page.locator(".pager-count")).to_have_text(["2/2", "251/251"])


async def test_on_another_branch_a_failure_and_a_request_show_and_no_version_can_be_restored(host, page, visit):
    await host.new("a")
    await host.call("session.prompt", sessionId="a", content="old", messageId="q")
    await host.call("session.append", sessionId="a", events=[event("turn/end", 1, status="failed", error="It broke")])
    await host.call("history.upsert", sessionId="a", message=message("q", "reworded"))
    await host.call("session.prompt", sessionId="a", content="new", replaces="q")
    await visit(host, "session=a")
    await press(page, "Previous branch")
    await expect(page.locator(".turn-end")).to_contain_text("It broke")
    request = event("approval/request", 2, id="r", title="Deploy?", options=[{"id": "yes", "name": "Allow"}])
    await host.call("session.append", sessionId="a", events=[request])
    await expect(page.get_by_role("button", name="Allow")).to_be_visible()
    await press(page, "Edited")
    await expect(page.locator(".version .message-body")).to_have_text(["reworded", "old"])
    await expect(page.get_by_role("button", name="Restore")).to_have_count(0)


async def test_continuing_from_a_branch_inside_a_branch_leaves_every_other_in_reach(cold, model, page, visit):
    model.scripts = [says("second try"), says("elsewhere")]
    await cold.new("a", *exchanges(2))
    await visit(cold, "session=a")
    await press(page, "Regenerate")
    await shows(page, "q1", "a1", "q2", "second try")
    await edit(page, row(page, "q1"), "other", "Save and resend")
    await shows(page, "other", "elsewhere")
    outer, inner = page.locator('.pager[data-after=""]'), page.locator('.pager[data-after="q2"]')
    await press(outer, "Previous branch")
    await press(inner, "Previous branch")
    await shows(page, "q1", "a1", "q2", "a2")
    await press(page, "Outline")
    await expect(page.locator(".outline span")).to_have_text(["q1", "q2"])
    await page.reload()
    await expect(page.locator(".pager-count")).to_have_text(["1/2", "1/2"])

    await press(page, "Continue from here")
    await expect(page.get_by_text("You are reading another branch")).to_be_hidden()
    assert await cold.ids("a") == ["q1", "a1", "q2", "a2"]
    await press(inner, "Next branch")
    await shows(page, "q1", "a1", "q2", "second try")
    await press(page, "More")
    await page.get_by_role("menuitem", name="All branches").click()
    await page.get_by_role("dialog").get_by_role("button", name="other").click()
    await shows(page, "other", "elsewhere")
