import re
from functools import partial

import pytest
from playwright.async_api import expect

from tests.support import T0, event, message, until
from tests.web.shell import button, chats, results, rows, title
from tests.web.support import box as message_box
from tests.web.support import hold_calls


def box(page):
    return page.get_by_role("searchbox")


def found(page):
    return results(page).locator("strong")


async def test_search_marks_code_points_and_a_hit_opens_at_its_message(host, page, visit):
    messages = [message(f"m{at}", f"filler {at}") for at in range(200)]
    messages[20] = message("m20", "🚂🚂 the <b>night</b> train")
    await host.new("trip", *messages)
    await visit(host)
    await expect(rows(page)).to_have_count(1)
    await page.keyboard.press("Control+k")
    await page.keyboard.type("night")
    hit = results(page).get_by_role("link")
    await expect(hit.locator("mark")).to_have_text(["night"])
    await expect(hit).to_contain_text("🚂🚂 the <b>night</b> train")
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("main").get_by_text("🚂🚂 the")).to_be_in_viewport()
    assert page.url.endswith("#session=trip&message=m20&mark=night")

    await results(page).evaluate("""list => new MutationObserver(() => {
        window.flickered ||= !list.querySelector("a")
    }).observe(list, { childList: true })""")
    await box(page).fill("night trai")
    await expect(hit.locator("mark")).to_have_text(["night", "trai"])
    assert await page.evaluate("window.flickered") is False


async def test_a_page_that_loads_slowly_leaves_the_focus_in_the_search(host, page, visit):
    held = await hold_calls(page, "gateway.status")
    await chats(host, "Night train")
    await visit(host, "session=Night+train")
    server, text = (await until(lambda: held))[0]
    await page.keyboard.press("Control+k")
    server.send(text)
    await expect(page.locator(".session-view")).to_have_attribute("data-state", "idle")
    await page.keyboard.type("night")
    await expect(box(page)).to_have_value("night")
    await page.keyboard.press("Control+Shift+o")
    await expect(title(page)).to_have_text("New session")
    await expect(message_box(page)).to_be_focused()


@pytest.mark.contract
async def test_search_finds_parts_of_words_anywhere_and_filters_them(host, page, visit):
    call = {"type": "tool-call", "id": "c", "name": "Bash", "arguments": '{"command": "pytest -k test_backoff"}'}
    command = {"id": "run", "role": "assistant", "content": [call]}
    await host.new("code", message("p", "Fix it"), command, message("r", "computeBackoff", "assistant"), cwd="/w/app")
    await host.new("named", message("p", "Hello", time=T0 - 10**10), title="Backoff notes", createdAt=1)
    await host.new("long", message("p", "Compacted"))
    summary = message("s", "We chose a backoff", source={"kind": "compaction"})
    await host.call("session.append", sessionId="long", events=[event("context/replace", messages=[summary])])
    await visit(host, "session=code")
    await box(page).fill("ackof")
    links = results(page).get_by_role("link")
    await expect(links).to_have_count(3)
    await expect(links.filter(has_text="Backoff notes")).to_have_attribute("href", "#session=named")
    await expect(links.filter(has_text="We chose")).to_have_attribute("href", "#session=long")
    await expect(links.filter(has_text="Fix it")).to_contain_text("2 hits")
    await button(page, "Show other hits").click()
    await expect(links.filter(has_text="pytest -k")).to_have_attribute("href", "#session=code&message=run&mark=ackof")
    await box(page).fill("ackof ytes")
    await expect(links).to_have_count(1)
    await expect(links).to_have_attribute("href", "#session=code&message=run&mark=ytes&mark=ackof")

    await box(page).fill("ackof")
    await button(page, "Search filters").click()
    filters = page.get_by_role("group", name="Search filters")
    for narrow, expected in [
        (partial(filters.get_by_label("Look in").select_option, label="Titles"), ["Backoff notes"]),
        (partial(filters.get_by_label("Workspace").select_option, label="app"), ["Fix it"]),
        (partial(filters.get_by_label("Tool", exact=True).select_option, label="Codex"), []),
        (partial(filters.get_by_label("To", exact=True).fill, "1999-01-01"), ["Backoff notes"]),
        (filters.get_by_label("This session only").check, ["Fix it"]),
    ]:
        await expect(found(page)).to_have_count(3)
        await narrow()
        await expect(found(page)).to_have_text(expected)
        await expect(results(page).get_by_text("No matches (filtered by tool)")).to_have_count(0 if expected else 1)
        await button(filters, "Reset").click()


@pytest.mark.parametrize("width", [1200, 390])
async def test_back_forward_and_a_reload_bring_the_results_back_where_they_were(host, page, visit, width):
    await chats(host, *(f"Train {at}" for at in range(30)))
    await page.set_viewport_size({"width": width, "height": 700})
    await visit(host, "session=Train+0")
    await expect(title(page)).to_have_text("Train 0")
    view, entries = await page.locator(".session-view").element_handle(), await page.evaluate("history.length")
    await page.keyboard.press("Control+k")
    await button(page, "Search filters").click()
    await page.get_by_label("Look in").select_option(label="Prompts")
    await button(page, "Search filters").click()
    await box(page).press_sequentially("rain")
    await expect(found(page)).to_have_count(20)
    await found(page).last.scroll_into_view_if_needed()
    await results(page).evaluate("list => list.scrollTo(0, list.scrollHeight)")
    await expect(found(page)).to_have_count(30)
    assert await view.evaluate("view => view.isConnected") and await page.evaluate("history.length") == entries
    hit = found(page).nth(27)
    await hit.scroll_into_view_if_needed()
    name, top = await hit.inner_text(), await results(page).evaluate("list => list.scrollTop")
    await hit.click()
    await expect(title(page)).to_have_text(name)
    await page.keyboard.press("Control+k")
    await page.keyboard.press("Escape")
    await expect(rows(page).first).to_be_visible()
    await rows(page).nth(1).click()

    await page.evaluate("history.go(-2)")
    for _ in range(2):
        await expect(title(page)).to_have_text("Train 0")
        await expect(box(page)).to_have_value("rain")
        await expect(hit).to_be_in_viewport()
        await expect(results(page)).to_have_js_property("scrollTop", top)
        await expect(page.get_by_label("Look in")).to_have_value("prompt")
        await page.reload()
    await page.go_forward()
    await expect(title(page)).to_have_text(name)
    await expect(results(page)).to_be_hidden()


@pytest.mark.contract
async def test_results_follow_every_change_to_any_session(host, page, visit):
    await host.new("s", message("p", "Plans"), message("a", "the key is hunter2"), message("z", "Bye"))
    await visit(host)
    await box(page).fill("key")
    call = partial(host.call, sessionId="s")
    for change, expected in [
        (host.settle, "hunter2"),
        (partial(call, "history.upsert", message=message("a", "the key is now hunter2")), "is now"),
        (partial(call, "session.update", title="Renamed"), "Renamed"),
        (partial(call, "history.append", messages=[message("b", "another key")]), "2 hits"),
        (partial(call, "history.retract", messageIds=["b"]), "1 hit"),
        (partial(call, "session.delete"), "No matches"),
        (partial(call, "session.restore"), "hunter2"),
        (partial(host.call, "gateway.redact", text="hunter2"), re.compile(r"is now (?!hunter2)")),
    ]:
        await change()
        await expect(results(page)).to_contain_text(expected)
