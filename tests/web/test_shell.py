import re

import pytest

from tests.support import T0, event, message, turn

expect = pytest.importorskip("playwright.async_api").expect
expect.set_options(timeout=15_000)


def sidebar(page):
    return page.get_by_role("navigation", name="Sessions")


def rows(page):
    return sidebar(page).get_by_role("link")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def title(page):
    return page.locator(".pane-header h1")


async def act(page, name, action):
    await button(page, f"Actions for {name}").click()
    await page.get_by_role("menuitem", name=action, exact=True).click()


async def chats(host, *names, **fields):
    """Sessions titled by their ids, the first the newest."""
    for at, name in enumerate(names):
        await host.new(name, message("m", name, time=T0 - at), createdAt=1, **fields)


async def test_a_small_blank_log_with_no_cache_row_is_absent_and_more_load_on_scroll(cold, page, visit):
    cold.seed("blank", [event("session/update", title="Never used")], created=T0 + 1)
    for at in range(70):
        cold.seed(f"s{at}", turn(1, message("m", f"Chat {at}")), created=T0 - at)
    await visit(await cold.start(catch_up=False))
    await expect(rows(page)).to_have_count(50)
    await rows(page).last.scroll_into_view_if_needed()
    await sidebar(page).evaluate("list => list.scrollTo(0, list.scrollHeight)")
    await expect(rows(page)).to_have_count(70)
    links = await rows(page).evaluate_all("links => links.map(link => link.hash)")
    assert links == [f"#session=s{at}" for at in range(70)]


async def test_search_marks_code_points_and_a_hit_opens_at_its_message(host, page, visit):
    messages = [message(f"m{at}", f"filler {at}") for at in range(200)]
    messages[20] = message("m20", "🚂🚂 the <b>night</b> train")
    await host.new("trip", *messages)
    await visit(host)
    await expect(rows(page)).to_have_count(1)
    await page.keyboard.press("Control+k")
    await page.keyboard.type("night")
    hit = page.get_by_role("region", name="Search results").get_by_role("link")
    await expect(hit.locator("mark")).to_have_text(["night"])
    await expect(hit).to_contain_text("🚂🚂 the <b>night</b> train")
    await page.keyboard.press("ArrowDown")
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("main").get_by_text("🚂🚂 the")).to_be_in_viewport()
    assert page.url.endswith("#session=trip&message=m20")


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


async def test_delete_undo_and_the_trash(host, page, visit):
    await chats(host, "Oslo", "Bergen", "Bodø")
    await visit(host, "session=Oslo")
    await act(page, "Oslo", "Delete")
    await expect(rows(page)).to_have_text(["Bergen", "Bodø"])
    await button(page.locator("#toasts"), "Undo").click()
    await expect(title(page)).to_have_text("Oslo")
    for name in ("Oslo", "Bergen", "Bodø"):
        await host.call("session.delete", sessionId=name)
    await page.get_by_role("link", name="Look in the trash").click()
    entries, dialog = page.get_by_role("listitem"), page.get_by_role("dialog")
    await button(entries.filter(has_text="Oslo"), "Restore").click()
    await expect(rows(page)).to_have_text(["Oslo"])
    await button(entries.filter(has_text="Bergen"), "Delete forever").click()
    await button(dialog, "Delete forever").click()
    await expect(entries).to_have_text([re.compile("^Bodø")])

    # Purging goes by id, and must not take a session in use with it.
    await chats(host, "Bodø")
    await button(entries, "Delete forever").click()
    await button(dialog, "Delete forever").click()
    await expect(entries).to_have_count(0)
    await chats(host, "Tromsø")
    await host.call("session.delete", sessionId="Tromsø")
    await expect(entries).to_have_count(1)
    await button(page, "Empty trash").click()
    await button(dialog, "Cancel").click()
    assert len((await host.call("trash.list"))["items"]) == 1
    await button(page, "Empty trash").click()
    await button(dialog, "Empty trash").click()
    await expect(page.get_by_text("The trash is empty.")).to_be_visible()
    assert set(await host.rows()) == {"Oslo", "Bodø"}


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
    await expect(page.locator(".pane-header .badge")).to_have_text("Branch")
    assert [row["parentSessionId"] for row in (await host.rows()).values()].count("Oslo") == 1


async def test_the_list_catches_up_with_the_index_and_marks_damage(cold, page, visit):
    long = "".join(str(7**power) for power in range(100))  # Too large to be probed, even compressed.
    cold.seed("large", turn(1, message("m", "Found by the index"), message("r", long, "assistant")))
    frames = cold.seed("broken", *(turn(at, message(f"m{at}", "Broken")) for at in (1, 2, 3)), created=T0 - 1)
    frames[2] = frames[2][:-8] + bytes(8)
    cold.path("broken").write_bytes(b"".join(frames))
    await visit(await cold.start(catch_up=False))
    await expect(rows(page).first).to_have_text("Untitled")
    await cold.call("gateway.reindex")
    await expect(rows(page).first).to_have_text("Found by the index")
    await expect(rows(page).last.get_by_label("Damaged")).to_be_visible()
    await expect(sidebar(page)).not_to_contain_text("Indexing")
