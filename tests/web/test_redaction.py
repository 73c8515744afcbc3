"""Redaction, from the page and from elsewhere, in a real browser."""

import json

import pytest
from playwright.async_api import expect

from tests.support import message
from tests.web.support import press, row, shows


async def test_a_redaction_leaves_no_old_text_on_the_page(host, page, visit):
    await host.new("a", message("m", "key hunter2"), message("n", "again hunter2 key"))
    await visit(host, "session=a")
    await page.get_by_role("searchbox").fill("key")
    await expect(page.get_by_role("region", name="Search results")).to_contain_text("hunter2")
    await press(row(page, "n"), "Remove message")
    await expect(page.get_by_role("button", name="Undo")).to_be_visible()
    await shows(page, "key hunter2")
    await press(row(page, "m"), "Edit message")
    await host.call("session.redact", sessionId="a", text="hunter2")
    await shows(page, "key [redacted]")
    await page.wait_for_function("() => !document.documentElement.outerHTML.includes('hunter2')")
    await expect(page.locator("dialog, button:text('Undo')")).to_have_count(0)


@pytest.mark.contract
async def test_selected_text_is_redacted_and_the_page_tells_what_came_of_it(host, page, visit):
    await host.new("a", message("m", "hunter2 is the key"), message("n", "hunter2 is **bold** here", "assistant"))
    await host.new("b", message("m", "hunter2"))
    await visit(host, "session=a")
    await row(page, "n").locator("p").select_text()
    await press(page, "Redact selection")
    text = page.get_by_label("Text to redact")
    await expect(text).to_have_value("hunter2 is bold here")
    await press(page, "Redact")
    await expect(page.get_by_role("alert")).to_contain_text("Nothing was redacted")

    await row(page, "m").locator(".prose").dblclick(position={"x": 10, "y": 10})
    await press(page, "Redact selection")
    await expect(text).to_have_value("hunter2")
    await text.fill("hun")
    await press(page, "Redact")
    await expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("4 bytes")
    await text.fill("hunter2")
    await press(page, "Redact")
    await shows(page, "[redacted] is the key", "[redacted] is bold here")
    await expect(page.get_by_text("Redacted in 2 places")).to_be_visible()
    assert "hunter2" in json.dumps(await host.history("b"))

    await press(page, "More")
    await page.get_by_role("menuitem", name="Redact text").click()
    await text.fill("hunter2")
    await page.get_by_label("In all my other sessions too").check()
    await press(page, "Redact")
    await expect(page.get_by_text("Redacted in 1 place")).to_be_visible()
    assert "hunter2" not in json.dumps(await host.history("b"))
