"""Forking and exporting a session from its menu."""

import asyncio

from playwright.async_api import expect

from gateway.formats.exports import EXPORTS
from persistence.errors import StorageError
from tests.support import chunk, message
from tests.web.support import press


async def act(page, action):
    await press(page, "Session actions")
    await page.get_by_role("menuitem", name=action, exact=True).click()


async def test_markup_in_a_title_stays_text_and_every_format_downloads(host, page, visit):
    markup = "<img src=x onerror=alert(1)> & <b>bold</b>"
    await host.new("a&b=#c", message("m", "Hello there"), title=markup, cwd="/w/<i>x")
    await visit(host)
    await page.get_by_role("navigation", name="Sessions").get_by_role("link", name=markup).click()
    await expect(page.locator(".pane-header h1")).to_have_text(markup)
    await expect(page.locator("#app :is(img, b, i)")).to_have_count(0)
    for name, suffix in [("Markdown", ".md"), ("HTML", ".html"), ("JSON", ".json"), ("Event log", ".jsonl")]:
        await act(page, "Export")
        await page.get_by_role("radio", name=name).check()
        async with page.expect_download() as started:
            await press(page, "Download")
        download = await started.value
        assert download.suggested_filename.endswith(suffix) and "/" not in download.suggested_filename
        assert "Hello there" in (await download.path()).read_text("utf-8")


async def test_an_export_shows_progress_can_be_cancelled_and_is_not_saved_if_cut_short(host, page, visit, monkeypatch):
    steps, ended, downloads = asyncio.Queue(), asyncio.Event(), []

    async def write_when_told(snapshot):
        try:
            while piece := await steps.get():
                yield piece
            raise StorageError("the disk failed")
        finally:
            ended.set()

    monkeypatch.setitem(EXPORTS, "markdown", EXPORTS["markdown"]._replace(write=write_when_told))
    await host.new("s", message("m", "Oslo"))
    await visit(host, "session=s")
    page.on("download", lambda download: downloads.append(download))
    notices = page.locator("#toasts")

    async def begin():
        await act(page, "Export")
        await press(page, "Download")
        await expect(notices).to_contain_text("Exporting Oslo.mdStarting")
        steps.put_nowait(bytes(3000))
        await expect(notices).to_contain_text("3 kB")

    await begin()
    await press(notices, "Cancel")
    await expect(notices).to_be_empty()
    await expect(page.get_by_role("button", name="Session actions")).to_be_focused()
    await asyncio.wait_for(ended.wait(), 20)

    await begin()
    steps.put_nowait(None)
    await expect(notices).to_contain_text("The export was cut short, so nothing was saved.")
    await expect(notices.get_by_role("progressbar")).to_have_count(0)
    assert not downloads


async def test_a_fork_during_a_turn_asks_what_to_do_and_says_what_it_did(host, page, visit):
    dialog, known = page.get_by_role("dialog"), {"s"}

    async def start_turn(number):
        await host.call("session.prompt", sessionId="s", content="Go on", messageId=f"p{number}")
        await host.call("session.append", sessionId="s", events=[chunk("So far", number, f"r{number}")])

    async def forked(notice):
        """The ids of the messages in the copy."""
        await expect(page.locator(".toast").last).to_have_text(f"{notice} You are now in the copy.")
        (copy,) = (await host.rows()).keys() - known
        known.add(copy)
        assert page.url.endswith(copy)
        await page.goto("about:blank")
        await visit(host, "session=s")
        return await host.ids(copy)

    await host.new("s")
    await visit(host, "session=s")
    await act(page, "Fork")
    await expect(page.locator(".toast")).to_have_text("There is nothing to fork yet.")

    await start_turn(1)
    await act(page, "Fork")
    await expect(dialog).to_contain_text("nothing comes before this one")
    await press(dialog, "Stop the reply and fork")
    assert await forked("Forked.") == ["p1", "r1"]

    await start_turn(2)
    await act(page, "Fork")
    await press(dialog, "Fork")
    assert await forked("Forked without the turn in progress.") == ["p1", "r1"]

    # The turn that the question is about ends, and one begins that the user has not agreed to stop.
    await act(page, "Fork")
    await dialog.get_by_role("radio", name="Stop the reply").check()
    await host.call("session.stop", sessionId="s")
    await start_turn(3)
    await press(dialog, "Fork")
    await expect(dialog.get_by_role("radio", name="Fork without")).to_be_checked()
    assert (await host.call("session.stop", sessionId="s"))["stopped"]
    await press(dialog, "Fork")
    assert (await forked("The reply had ended, so it was forked too."))[-2:] == ["p3", "r3"]


async def test_a_turn_that_starts_just_before_the_fork_is_said_to_be_left_out(host, page, visit):
    def prompt_first(socket):
        server = socket.connect_to_server()

        async def pass_on(text):
            if "session.fork" in text:
                await host.call("session.prompt", sessionId="s", content="From another tab")
            server.send(text)

        socket.on_message(pass_on)

    await host.new("s", message("m", "Oslo"))
    await page.route_web_socket("**/rpc", prompt_first)
    await visit(host, "session=s")
    await act(page, "Fork")
    await expect(page.locator(".toast")).to_contain_text("Forked without the turn in progress.")
