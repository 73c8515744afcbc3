"""Typing a prompt or an edit, and not losing it, in a real browser."""

import pytest
from playwright.async_api import expect

from tests.support import message, until
from tests.web.support import PHONE, box, hold_calls, press, row, send, shows


async def test_unsent_text_and_files_outlast_the_tab_and_are_the_same_in_every_tab(host, page, visit):
    await host.new("a")
    tab = await visit(host, "session=a", tab=await page.context.new_page())
    await box(tab).fill("Half a thought")
    await tab.locator("input[type=file]").set_input_files({"name": "n.txt", "mimeType": "text/plain", "buffer": b"n"})
    await expect(tab.locator(".tray li:not(:has(progress))")).to_have_count(1)
    await tab.close()

    await visit(host, "session=a")
    other = await visit(host, "session=a", tab=await page.context.new_page())
    await expect(box(page)).to_have_value("Half a thought")
    await box(other).fill("A whole thought")
    await expect(box(page)).to_have_value("A whole thought")
    await press(page, "Send")
    await expect(box(other)).to_have_value("")
    await expect(other.locator(".tray li")).to_have_count(0)
    file, text = (await host.history("a"))[0]["message"]["content"]
    assert (file["name"], text["text"]) == ("n.txt", "A whole thought")


async def test_escape_keeps_an_edit_even_if_its_message_goes(host, page, visit):
    await host.new("a", message("one"), message("two"))
    await visit(host, "session=a")
    await press(row(page, "one"), "Edit message")
    await page.get_by_label("Message text").fill("A long rewrite")
    await page.keyboard.press("Escape")
    await page.reload()
    await press(page, "Continue")
    await expect(page.get_by_label("Message text")).to_have_value("A long rewrite")
    await page.keyboard.press("Escape")
    await host.call("history.retract", sessionId="a", messageIds=["one"])
    await shows(page, "two")
    await press(page, "Continue")
    await expect(box(page)).to_have_value("A long rewrite")

    await press(row(page, "two"), "Edit message")
    await page.get_by_label("Message text").fill("Unwanted")
    await press(page, "Discard")
    await expect(page.get_by_role("dialog")).to_have_count(0)
    await expect(page.get_by_text("You have an unsaved edit")).to_have_count(0)


async def test_a_double_click_on_send_does_not_stop_and_a_write_offline_keeps_the_text(host, page, visit):
    await host.new("a")
    sent = []
    page.on("websocket", lambda socket: socket.on("framesent", lambda frame: sent.append(frame)))
    await visit(host, "session=a")
    await box(page).fill("Once")
    await press(page, "Send")
    await expect(page.get_by_role("button", name="Stop", exact=True)).to_be_visible()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await page.get_by_role("button", name="choose the workspace").click()
    await press(page, "Save")  # This write would follow a Stop.
    await until(lambda: any("session.update" in frame for frame in sent))
    assert not any("session.stop" in frame for frame in sent)
    await press(page, "Stop")
    await expect(page.locator(".session-view")).to_have_attribute("data-state", "idle")

    await host.stop()
    await expect(page.locator(".connection")).to_contain_text("Reconnecting")
    await send(page, "Twice")
    await expect(page.get_by_role("alert")).to_contain_text("Your message was not sent")
    await expect(box(page)).to_have_value("Twice")


async def test_the_workspace_is_chosen_from_those_in_use_or_typed(host, page, visit):
    await host.new("old", message("m"), cwd="/code/compiler")
    await host.new("a")
    await visit(host, "session=a")
    await page.get_by_role("button", name="choose the workspace").click()
    await expect(page.locator("datalist option")).to_have_text(["/code/compiler"])
    await page.get_by_label("Folder", exact=True).fill("/code/<linker>")
    await page.keyboard.press("Enter")
    await expect(page.locator(".session-tools .workspace")).to_have_text("<linker>")
    assert (await host.rows())["a"]["cwd"] == "/code/<linker>"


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


async def test_a_blank_session_taken_meanwhile_keeps_the_unsent_text(host, page, visit):
    held = await hold_calls(page, "session.prompt")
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


@pytest.mark.parametrize("device", [PHONE], ids=["phone"])
async def test_on_a_phone_enter_makes_a_new_line(host, page, visit):
    await host.new("a")
    await visit(host, "session=a")
    await send(page, "First")
    await page.keyboard.type("second")
    await page.get_by_role("button", name="Send").tap()
    await shows(page, "First second")
    assert (await host.history("a"))[0]["message"]["content"][0]["text"] == "First\nsecond"


async def test_typing_calls_off_a_send_that_waits_for_an_upload(host, page, visit):
    held = []
    await page.route("**/blobs", lambda route: held.append(route))
    await host.new("a")
    await visit(host, "session=a")
    await page.locator("input[type=file]").set_input_files({"name": "n.txt", "mimeType": "text/plain", "buffer": b"n"})
    await send(page, "Delete")
    note = page.get_by_text("This will be sent as soon as it is ready")
    await expect(note).to_be_visible()
    await page.keyboard.type(" the")
    await expect(note).to_be_hidden()
    await (await until(lambda: held))[0].continue_()
    await expect(page.get_by_role("button", name="Send")).to_be_enabled()
    await page.keyboard.type(" cache\n")
    await expect(page.locator(".prompt .prose")).to_have_text("Delete the cache")


async def test_an_edit_does_not_overwrite_revive_or_round_anything_unseen(host, page, visit):
    await host.new("a", message("one"), message("two", meta={"id": 1234567890123456789}))
    await visit(host, "session=a")
    await press(row(page, "one"), "Edit message")
    await page.get_by_label("Message text").fill("Mine")
    await host.call("history.upsert", sessionId="a", message=message("one", "Theirs"))
    await shows(page, "Theirs", "two")
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("replaces what this message now says: Theirs")
    await host.call("history.retract", sessionId="a", messageIds=["one"])
    await shows(page, "two")
    await press(page, "Save")
    await expect(box(page)).to_have_value("Mine")
    assert await host.ids("a") == ["two"]

    await press(row(page, "two"), "Edit message")
    await press(page, "Save")
    await expect(page.get_by_role("alert")).to_contain_text("cannot write back exactly")
