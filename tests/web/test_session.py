"""Following a session as its replies stream, in a real browser."""

import asyncio
import re
from urllib.parse import urlsplit

import pytest
from playwright.async_api import expect

from projections.history import History
from tests.runners.stand_in import delta
from tests.support import chunk, event, message, until
from tests.web.support import box, press, row, says, send, shows, switch


async def test_stop_switch_return_send(cold, model, page, visit):
    model.scripts = [[delta(content="Half a"), "hang"], says("Whole")]
    await cold.new("a")
    await cold.new("b", message("elsewhere"))
    await visit(cold, "session=a")
    await send(page, "One")
    await shows(page, "One", "Half a")
    await press(page, "Stop")
    await box(page).fill("Two")
    await switch(page, "b")
    await shows(page, "elsewhere")
    await expect(box(page)).to_have_value("")
    await switch(page, "a")
    await expect(page.locator(".message.assistant .badge")).to_have_text("Interrupted")
    await box(page).press("Enter")
    await shows(page, "One", "Half a", "Two", "Whole")
    await expect(box(page)).to_have_value("")


async def test_two_tabs_resume_after_a_restart_in_mid_stream(host, page, visit):
    await host.new("a")
    await visit(host, "session=a")
    other = await visit(host, "session=a", tab=await page.context.new_page())
    await send(page, "Count")
    await expect(page.locator(".turn-status")).to_contain_text(re.compile("--model-url URL --model NAME.*agent"))
    await shows(page, "Count")
    await host.call("session.append", sessionId="a", events=[chunk("1 2")])
    await shows(page, "Count", "1 2")
    port = urlsplit(host.url).port
    await host.restart()  # On another port, so that the tabs miss this chunk.
    await host.call("session.append", sessionId="a", events=[chunk(" 3")])
    await host.restart(port=port)
    await host.call("session.append", sessionId="a", events=[chunk(" 4")])
    for tab in (page, other):
        await shows(tab, "Count", "1 2 3 4")
    await host.call("session.append", sessionId="a", events=[event("turn/end", 1, status="completed")])
    for tab in (page, other):
        await expect(row(tab, "reply")).to_be_visible()
        await shows(tab, "Count", "1 2 3 4")


async def test_indexing_shows_its_progress(host, page, visit, monkeypatch):
    await host.new("a", message("ready"))
    indexed = asyncio.Event()
    real_page = History.page

    async def slow_page(*args, **options):
        monkeypatch.setattr(History, "page", held_page)
        return {"status": "preparing", "progress": 0.4, "items": []}

    async def held_page(*args, **options):
        await indexed.wait()
        return await real_page(*args, **options)

    monkeypatch.setattr(History, "page", slow_page)
    await visit(host, "session=a")
    await expect(page.get_by_role("progressbar", name="Indexing")).to_have_attribute("value", "0.4")
    indexed.set()
    await shows(page, "ready")
    await expect(page.locator(".session-view progress")).to_have_count(0)


async def test_streaming_leaves_a_reader_who_scrolled_up_in_place(host, page, visit):
    await host.new("a", *(message(f"m{n}") for n in range(30)))
    await visit(host, "session=a")
    await send(page, "More")
    await expect(page.get_by_role("button", name="Stop", exact=True)).to_be_visible()
    await host.call("session.append", sessionId="a", events=[chunk("line\n\n" * 40 + "middle", 31)])
    await expect(page.get_by_text("middle")).to_be_in_viewport()
    await row(page, "m10").scroll_into_view_if_needed()
    place = await row(page, "m10").bounding_box()
    ending = [chunk("\n\nline" * 40, 31), event("turn/end", 31, status="completed")]
    await host.call("session.append", sessionId="a", events=ending)
    await expect(row(page, "reply")).to_be_attached()
    assert await row(page, "m10").bounding_box() == place


@pytest.mark.contract
async def test_streaming_keeps_a_selection_a_scrolled_code_block_and_a_click_on_copy(host, page, visit):
    async def stream(text, last_word):
        await host.call("session.append", sessionId="a", events=[chunk(text)])
        await expect(page.locator(".draft")).to_contain_text(last_word)

    await host.new("a")
    await host.call("session.prompt", sessionId="a", content="Go")
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    frames = []
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))
    await visit(host, "session=a")
    code = "x = " + "1 + " * 100 + "1\n"
    await stream("<think>Hmm</think>Choose these words", "words")
    await page.locator(".think summary").click()
    await page.get_by_text("Choose these").dblclick(position={"x": 10, "y": 10})
    await stream(f" and more.\n\n```python\n{code}", "x =")
    await page.locator(".code pre").evaluate("pre => { pre.scrollLeft = 200 }")
    await stream("y = 2\n```\n" + "\nfiller\n" * 12, "filler")

    await page.get_by_role("button", name="Copy code").hover()
    await page.mouse.down()
    await host.call("session.append", sessionId="a", events=[chunk("\nmore\n" * 30)])
    await host.call("session.append", sessionId="a", events=[event("turn/end", 1, status="completed")])
    await until(lambda: any("turn/end" in frame for frame in frames))
    await host.call("markdown.render", texts=["A redraw would have needed this too."])
    await expect(page.locator(".draft")).not_to_contain_text("more\nmore")
    await page.mouse.up()
    await expect(row(page, "reply")).to_contain_text("more")
    assert await page.evaluate("navigator.clipboard.readText()") == code + "y = 2\n"
    assert (await page.evaluate("String(getSelection())")).strip() == "Choose"
    await expect(page.locator(".code pre")).to_have_js_property("scrollLeft", 200)
    await expect(page.locator(".think")).to_have_js_property("open", True)
