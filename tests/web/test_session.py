"""The transcript and the composer, in a real browser."""

import asyncio
import base64
import re
from urllib.parse import urlsplit

from playwright.async_api import expect

from projections.history import History
from tests.runners.stand_in import delta
from tests.support import chunk, event, message, turn, until
from tests.web.support import box, press, row, says, send, shows, switch

DOT = (
    "data:image/svg+xml;base64,"
    + base64.b64encode(b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>').decode()
)

# Scrolls to one end, and gives how far the message then in view has moved once more messages are there.
PAGE_AND_MEASURE = """async (up) => {
    const box = document.querySelector(".transcript"), list = box.querySelector(".messages");
    const edge = () => (up ? list.firstElementChild : list.lastElementChild);
    box.scrollTop = up ? 0 : box.scrollHeight;
    const row = edge(), top = row.getBoundingClientRect().top;
    while (edge() === row) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return { moved: row.getBoundingClientRect().top - top, ids: [...list.children].map((one) => one.dataset.id) };
}"""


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


async def test_edit_resend_versions_and_undo(cold, model, page, visit):
    model.scripts = [says("fresh")]
    await cold.new("a", message("q1"), message("a1", role="assistant"), message("q2"), message("a2", role="assistant"))
    await visit(cold, "session=a")
    await press(row(page, "q1"), "Edit message")
    await page.get_by_label("Message text").fill("better")
    await press(page, "Save and resend")
    await shows(page, "better", "fresh")
    assert model.requests[0]["messages"] == [{"role": "user", "content": "better"}]
    await press(row(page, "q1"), "Edited")
    await expect(page.locator(".version .message-body")).to_have_text(["better", "q1"])
    await press(page.get_by_role("dialog"), "Close")
    await press(page, "Undo")
    await shows(page, "q1", "a1", "q2", "a2")
    assert await cold.ids("a") == ["q1", "a1", "q2", "a2"]
    await expect(page.get_by_role("button", name="Edited")).to_have_count(1)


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


async def test_stored_text_never_becomes_markup_or_a_request(host, page, visit):
    markup = f'<img src="{host.url}/seen.png"><b>bold</b>'
    blocks = [
        {"type": "reasoning", "text": markup},
        {"type": "text", "text": f"{markup}\n\n![chart]({host.url}/seen.png)\n\n```python\nimport os\n```"},
        {"type": "image", "url": f"{host.url}/seen.png"},
        {"type": "image", "url": DOT},
        {"type": "tool-call", "id": "c", "name": markup, "arguments": markup},
    ]
    await host.new("a", message("q", f"{markup}\nsecond line"), {"id": "r", "role": "assistant", "content": blocks})
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    await page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    await visit(host, "session=a")
    assert await row(page, "q").locator(".prose p").inner_text() == f"{markup}\nsecond line"
    for summary in await page.locator(".fold summary").all():
        await summary.click()
    await expect(page.locator(".fold-body")).to_have_text([markup, markup])
    await expect(page.locator(".transcript b")).to_have_count(0)
    await expect(page.locator(".transcript img")).to_have_attribute("src", DOT)
    await expect(page.locator("a.remote-image")).to_have_count(2)
    await press(page, "Copy code")
    assert (await page.evaluate("navigator.clipboard.readText()")).strip() == "import os"
    assert not [url for url in asked if "seen.png" in url]


async def test_enter_does_not_send_during_composition(host, page, visit):
    await host.new("a")
    await visit(host, "session=a")
    await expect(page.locator(".session-welcome")).to_be_visible()
    await box(page).focus()
    keyboard = await page.context.new_cdp_session(page)
    await keyboard.send("Input.imeSetComposition", {"text": "とうきょう", "selectionStart": 5, "selectionEnd": 5})
    await keyboard.send("Input.dispatchKeyEvent", {"type": "rawKeyDown", "key": "Enter", "windowsVirtualKeyCode": 13})
    await keyboard.send("Input.insertText", {"text": "東京"})
    await box(page).dispatch_event("keydown", {"key": "Enter", "keyCode": 229})  # as Safari confirms
    await page.keyboard.press("Shift+Enter")
    await page.keyboard.type("!")
    await page.keyboard.press("Enter")
    await shows(page, "東京 !")
    assert (await host.history("a"))[0]["message"]["content"][0]["text"] == "東京\n!"


async def test_paging_keeps_the_place_and_bounds_the_dom(host, page, visit):
    await host.new("a", *(message(str(n), "line\n" * (1 + n % 4)) for n in range(1000)))
    await visit(host, "session=a&message=500")
    await expect(page.locator('.sought[data-id="500"]')).to_be_in_viewport()
    for up in [True] * 5 + [False] * 5:
        seen = await page.evaluate(PAGE_AND_MEASURE, up)
        numbers = [int(id) for id in seen["ids"]]
        assert abs(seen["moved"]) <= 1
        assert len(numbers) <= 200
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
    await press(page, "Jump to latest")
    await expect(row(page, "999")).to_be_in_viewport()
    await host.call("history.append", sessionId="a", messages=[message("live")])
    await expect(row(page, "live")).to_be_in_viewport()


async def test_damage_shows_its_cause_and_is_repaired(cold, page, visit):
    frames = cold.seed("a", turn(1, message("before")), turn(2, message("rotten")), turn(3, message("after")))
    cold.path("a").write_bytes(b"".join([*frames[:2], b"junk", frames[3], b"junk"]))
    await visit(await cold.start(), "session=a")
    await expect(page.locator(".session-notice")).to_contain_text((await cold.page("a"))["damage"]["cause"])
    await shows(page, "before")
    await press(page, "Repair")
    await shows(page, "before", "after")
    gaps = ["About 1 message lost here to damage", "An unknown number of messages lost here to damage"]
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


async def test_a_failure_keeps_its_reason_after_a_reload(cold, model, page, visit):
    model.scripts = [(400, {"error": {"message": "No such model"}}), says("Now it works")]
    await cold.new("a")
    await visit(cold, "session=a")
    await send(page, "Hello")
    await expect(page.locator(".turn-status")).to_contain_text("No such model")
    await page.reload()
    await expect(page.locator(".turn-status")).to_contain_text("No such model")
    await press(page, "Try again")
    await shows(page, "Hello", "Now it works")


async def test_a_retry_shows_its_cause_and_its_wait_until_it_is_stopped(cold, model, page, visit):
    model.scripts = [(429, {"error": {"message": "Slow down"}}, {"Retry-After": "200"})]
    await cold.new("a")
    await visit(cold, "session=a")
    await send(page, "Hello")
    await expect(page.locator(".turn-status")).to_contain_text(re.compile("again after 200 s.*Slow down"))
    await press(page, "Stop")
    await expect(page.locator(".turn-status")).to_be_empty()


async def test_a_blank_session_taken_meanwhile_keeps_the_unsent_text(host, page, visit):
    held = []

    def hold_prompts(socket):
        server = socket.connect_to_server()
        socket.on_message(lambda text: held.append((server, text)) if "session.prompt" in text else server.send(text))

    await page.route_web_socket("**/rpc", hold_prompts)
    await host.new("a")
    await visit(host, "session=a")
    await send(page, "mine")
    server, text = (await until(lambda: held))[0]
    await host.call("history.append", sessionId="a", messages=[message("theirs")])
    server.send(text)
    await expect(page.get_by_text("Your message was not sent")).to_be_visible()
    await page.reload()
    await shows(page, "theirs")
    await expect(box(page)).to_have_value("mine")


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
