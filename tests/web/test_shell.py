import asyncio

from playwright.async_api import expect

from projections.history import History
from tests.web.shell import act, button, chats, rows, sidebar, title


async def test_two_tabs_stay_in_step_also_across_a_restart(host, page, visit):
    await chats(host, "Oslo", "Bergen")
    await chats(host, "Parser", cwd="/code/compiler")
    await visit(host)
    other = await visit(host, "session=Bergen", tab=await page.context.new_page())
    await act(page, "Bergen", "Pin")
    await expect(sidebar(other).locator("h2, a")).to_have_text(
        ["Pinned", "Bergen", "Chats", "Oslo", "compiler", "Parser"]
    )
    await act(page, "Bergen", "Rename")
    await page.keyboard.type("Fjords")
    await page.keyboard.press("Enter")
    await expect(title(other)).to_have_text("Fjords")
    await act(page, "Oslo", "Archive")
    await expect(rows(other)).to_have_text(["Fjords", "Parser"])
    await page.get_by_role("link", name="Archived").click()
    await button(page, "Unarchive").click()
    await expect(rows(other)).to_have_text(["Fjords", "Oslo", "Parser"])

    port = int(host.url.rsplit(":", 1)[1])
    await host.stop()
    await expect(other.locator(".connection")).to_contain_text("Reconnecting")
    await host.start(port=port)
    await host.call("session.prompt", sessionId="Parser", content="More")
    await expect(rows(other)).to_have_text(["Fjords", "Parser", "Oslo"])
    await expect(rows(other).nth(1).get_by_label("Running")).to_be_visible()
    await expect(other.locator(".connection")).to_be_empty()


async def test_a_change_made_while_a_session_opens_stays_on_screen(host, page, visit, monkeypatch):
    await chats(host, "Bergen")
    read_page, reading, go_on = History.page, asyncio.Event(), asyncio.Event()

    async def held(*args, **options):
        reading.set()
        await go_on.wait()
        return await read_page(*args, **options)

    monkeypatch.setattr(History, "page", held)
    await visit(host, "session=Bergen")
    await asyncio.wait_for(reading.wait(), 30)
    await host.call("session.update", sessionId="Bergen", title="Fjords", cwd="/trips/norway")
    await expect(title(page)).to_have_text("Fjords")
    go_on.set()
    await expect(page.locator(".session-view")).to_have_attribute("data-state", "idle")
    await expect(title(page)).to_have_text("Fjords")
    await expect(button(page, "norway: choose the workspace")).to_be_visible()


async def test_new_session_reuses_the_blank_one_and_the_list_is_a_drawer_on_a_phone(host, page, visit):
    await chats(host, "Oslo")
    await visit(host)
    await expect(page.get_by_role("main")).to_contain_text("--model-url")
    await button(page, "Start chatting").click()
    await expect(rows(page)).to_have_text(["New session", "Oslo"])
    blank = page.url
    await button(page, "New Session").click()
    await rows(page).last.click()
    await expect(rows(page)).to_have_text(["Oslo"])
    await page.keyboard.press("Control+Shift+O")
    await expect(page).to_have_url(blank)
    assert len(await host.rows()) == 2

    await page.set_viewport_size({"width": 390, "height": 800})
    await expect(sidebar(page)).to_be_hidden()
    await button(page, "Open sidebar").click()
    await rows(page).last.click()
    await expect(sidebar(page)).to_be_hidden()
    await expect(title(page)).to_have_text("Oslo")
    await button(page, "Session actions").click()
    await page.get_by_role("menuitem", name="Fork").click()
    await expect(page.locator(".pane-header .badge")).to_have_text("Fork")
    await expect(page.locator(".pane-header .badge")).to_have_attribute("href", "#session=Oslo")
    await expect(page.locator(".row-relation")).to_have_text("Fork")
    assert [row["parentSessionId"] for row in (await host.rows()).values()].count("Oslo") == 1
