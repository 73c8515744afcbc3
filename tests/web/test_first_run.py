"""The welcome page's offer to import this machine's transcripts."""

import asyncio

import pytest
from playwright.async_api import expect

from gateway.monitoring.watch_status import WatchStatus
from tests.formats.dsh_log import Log
from tests.home import move_home
from tests.users.people import SECRET, token
from tests.web.support import press


@pytest.fixture
async def local(cold, browser, tmp_path, monkeypatch):
    """It takes `browser` so that Chromium has started before the home folder moves."""
    home = move_home(monkeypatch, tmp_path / "home")
    for name in "ab":
        Log(name).turn(1).write(home / ".dsh" / "sessions" / f"{name}.jsonl")
    Log("newer", version=999).write(home / ".dsh" / "sessions" / "newer.jsonl")
    Log("c").turn(1).write(home / ".codex" / "sessions" / "c.jsonl")
    await (await cold.start(jwt_secret=SECRET)).offer_transcripts()
    return cold


def card(page):
    return page.get_by_role("region", name="Import")


async def test_the_chosen_tools_are_imported_though_the_tab_closes_and_the_offer_then_keeps_quiet(local, page, visit):
    first = await visit(local, tab=await page.context.new_page())
    await expect(card(first).locator("label")).to_have_text(["DeepSeek Harness3 transcripts", "Codex1 transcript"])
    await card(first).get_by_label("Codex").uncheck()
    may_finish = asyncio.Event()
    held = local.gateway.actors.post("b", lambda writer: may_finish.wait())
    try:
        await press(first, "Import 3 transcripts")
        await expect(card(first)).to_be_focused()
        await first.close()
        await visit(local)
        await expect(card(page).get_by_role("progressbar")).to_be_visible()
        await expect(card(page)).to_contain_text("1 imported")
    finally:
        may_finish.set()
    await held
    await expect(card(page)).to_contain_text("Import finished, but 1 transcript failed2 imported · 1 failed")
    assert (await local.rows()).keys() == {"a", "b"}

    await page.reload()
    await card(page).get_by_text("What failed").click()
    await expect(card(page).get_by_role("listitem")).to_contain_text(["newer.jsonl"])
    await press(card(page), "Done")
    await page.reload()
    await expect(card(page)).to_have_text("Import from other tools…")
    await press(page, "Import from other tools…")
    await expect(card(page)).to_contain_text("3 transcripts, 1 to import")


async def test_there_is_no_offer_under_watch_or_for_a_user(local, page, visit):
    local.gateway.watch_status = WatchStatus("importing", 4, 1, 3, 0, [], [], None, 0)
    await visit(local)
    await expect(card(page)).to_have_text("Following your other tools1 of 4 files imported so far.")
    await page.goto(f"{local.url}/#token={token()}")
    await expect(card(page).locator("pre")).to_have_text("sessiongate import")
    await expect(card(page).get_by_role("button")).to_have_count(0)
