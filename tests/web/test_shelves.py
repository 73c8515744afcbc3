import re

import pytest
from playwright.async_api import expect

from gateway.sessions.retention import purge_everyone
from persistence.schema.shapes import MAX_INT
from tests.support import message
from tests.web.shell import act, button, chats, drafted, rows, title, write_draft


async def test_delete_undo_and_the_trash(host, page, visit):
    await chats(host, "Oslo", "Bergen", "Bodø")
    await visit(host, "session=Oslo")
    await act(page, "Oslo", "Delete")
    await expect(rows(page)).to_have_text(["Bergen", "Bodø"])
    await button(page.locator("#toasts"), "Undo").click()
    await expect(title(page)).to_have_text("Oslo")
    for name in ("Oslo", "Bergen", "Bodø"):
        await host.call("session.delete", sessionId=name)
    for name in ("Bergen", "Bodø"):
        await write_draft(page, name, "Unsent")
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
    assert await drafted(page) == ["Bodø"]


@pytest.mark.contract
async def test_the_trash_and_the_archive_follow_what_happens_elsewhere(cold, page, visit):
    host = await cold.start(trash_days=30)
    await chats(host, "Oslo", "Bodø")
    await visit(host, "view=trash")
    entries, main = page.get_by_role("listitem"), page.get_by_role("main")
    await expect(main).to_contain_text("The trash is empty.")
    await host.call("session.delete", sessionId="Oslo")
    await expect(main).to_contain_text("erased for good after 30 days")
    await host.call("trash.empty")
    await expect(entries).to_have_count(0)
    await host.new("s", message("m", "My password is swordfish"))
    await host.call("session.delete", sessionId="s")
    await expect(entries).to_contain_text("swordfish")
    await host.call("gateway.redact", text="swordfish")
    await expect(entries).not_to_contain_text("swordfish")
    await button(entries, "Restore").focus()
    await purge_everyone(host.gateway.store, host.gateway.index, host.gateway.actors, MAX_INT)
    await expect(entries).to_have_count(0)
    await expect(page.locator(".shelf")).to_be_focused()

    await page.get_by_role("link", name="Archived").click()
    await host.call("session.update", sessionId="Bodø", archived=True)
    await expect(entries).to_contain_text("Bodø")
    await host.call("session.update", sessionId="Bodø", title="North")
    await expect(entries).to_contain_text("North")
    await host.call("session.delete", sessionId="Bodø")
    await expect(main).to_contain_text("Nothing is archived.")
