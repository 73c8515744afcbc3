import re
from functools import partial

import pytest
from playwright.async_api import expect

from tests.support import T0, event, message, turn
from tests.web.shell import button, chats, group, rows, sidebar, title, write_draft


async def test_a_small_blank_log_with_no_cache_row_is_absent_and_more_load_on_scroll(cold, page, visit):
    cold.seed("blank", [event("session/update", tags=["never used"])], created=T0 + 1)
    for at in range(70):
        cold.seed(f"s{at}", turn(1, message("m", f"Chat {at}")), created=T0 - at)
    await visit(await cold.start(catch_up=False))
    await expect(rows(page)).to_have_count(50)
    await rows(page).last.scroll_into_view_if_needed()
    await sidebar(page).evaluate("list => list.scrollTo(0, list.scrollHeight)")
    await expect(rows(page)).to_have_count(70)
    links = await rows(page).evaluate_all("links => links.map(link => link.hash)")
    assert links == [f"#session=s{at}" for at in range(70)]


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
    await cold.call("session.repair", sessionId="broken")
    await expect(sidebar(page).get_by_label("Damaged")).to_have_count(0)
    await expect(rows(page)).to_have_count(2)


@pytest.mark.contract
async def test_a_workspace_is_paged_folded_and_chosen_alone(host, page, visit):
    await chats(host, *(f"Rose {at}" for at in range(8)), cwd="/home/garden")
    await chats(host, *(f"Chat {at}" for at in range(7)))
    for at in range(26):
        await host.new(f"old {at}", message("m", f"Old {at}", time=T0 - 100 - at), createdAt=1, cwd=f"/old/w{at}")
    for at in range(8):  # Unused sessions fill the first pages of the garden, and are all that another workspace has.
        await host.new(f"unused {at}", cwd="/home/garden" if at else "/home/nothing")
    await host.call("session.append", sessionId="Rose 0", events=[event("x-origin", sessionId="Rose 0", tool="codex")])
    await visit(host)
    garden, loose = (group(page, name).get_by_role("link") for name in ("garden", "Chats"))
    await expect(garden).to_have_text([f"Rose {at}" for at in range(5)])
    await expect(group(page, "garden").locator(".row-details").first).to_have_text(re.compile(r"\d.* · Codex$"))
    await button(page, "Show more in garden").click()
    await expect(garden).to_have_count(8)
    await expect(garden.nth(5)).to_be_focused()
    await expect(loose).to_have_count(5)
    await button(page, "Show more in Chats").click()
    await expect(loose).to_have_count(7)
    await expect(button(page, "nothing")).to_have_count(0)
    await expect(button(page, "w25")).to_have_count(0)
    await sidebar(page).evaluate("list => list.scrollTo(0, list.scrollHeight)")
    await expect(group(page, "w25").get_by_role("link")).to_have_text(["Old 25"])

    await button(page, "garden").click()
    await page.reload()
    await expect(button(page, "garden")).to_have_attribute("aria-expanded", "false")
    await expect(garden).to_have_count(0)
    await page.get_by_label("Show workspace").select_option(label="w25")
    await page.reload()
    await expect(rows(page)).to_have_text(["Old 25"])
    await button(page, "New Session").click()
    await expect(rows(page)).to_have_text(["New session", "Old 25"])
    assert len(await host.rows(cwd="/old/w25")) == 2


async def test_a_subagent_is_reached_from_its_parent_or_else_from_the_sidebar(host, page, visit, monkeypatch):
    await chats(host, "Parent")
    for name, parent in [("Helper", "Parent"), ("Apprentice", "Helper")]:
        await chats(host, name, parentSessionId=parent)
        origin = event("x-origin", sessionId=name, relation="subagent")
        await host.call("session.append", sessionId=name, events=[origin])
    monkeypatch.setattr("gateway.sessions.orphans._LOOKED_AT", 1)  # The apprentice makes the first page empty.
    await visit(host, "session=Parent")
    header = page.locator(".pane-header")
    await header.get_by_role("link", name="Its subagents").click()
    await page.get_by_role("main").get_by_role("link", name="Helper").click()
    await expect(title(page)).to_have_text("Helper")
    await expect(rows(page)).to_have_text(["Parent"])
    await header.get_by_role("link", name="Subagent", exact=True).click()
    await expect(title(page)).to_have_text("Parent")
    await host.call("session.delete", sessionId="Parent")
    await expect(group(page, "Subagents without a parent").get_by_role("link")).to_have_text(["Helper"])
    await host.call("session.restore", sessionId="Parent")
    await expect(rows(page)).to_have_text(["Parent"])


async def test_a_blank_session_that_is_named_pinned_or_drafted_shows_and_is_not_reused(host, page, visit):
    await visit(host)
    other = await visit(host, tab=await page.context.new_page())
    uses = [
        partial(write_draft, other, text="Half a thought"),
        lambda id: host.call("session.update", sessionId=id, title="Named"),
        lambda id: host.call("session.update", sessionId=id, pinned=True),
    ]
    for count, (use, mark) in enumerate(zip(uses, ["Draft", "Named", "Pinned"], strict=True), 1):
        await button(page, "New Session").click()
        await expect(rows(page)).to_have_count(count)
        await use(page.url.partition("session=")[2])
        await expect(sidebar(page)).to_contain_text(mark)
    await button(page, "New Session").click()
    await expect(rows(page)).to_have_count(4)
    for _ in range(2):
        await expect(rows(other)).to_have_text(["New session", "Named", "Half a thought"])
        await expect(other.locator(".session-row").last).to_contain_text("Draft")
        await other.reload()

    await host.stop()
    await expect(page.locator(".connection")).to_contain_text("Reconnecting")
    await button(page, "New Session").click()
    await expect(page.locator(".toast.error")).to_be_visible()


async def test_a_draft_far_down_or_in_a_subagent_has_a_row_and_choosing_a_workspace_unfolds_it(host, page, visit):
    await chats(host, *(f"Chat {at}" for at in range(15)), cwd="/w/app")
    await chats(host, "Helper", cwd="/w/lib")
    origin = event("x-origin", sessionId="Helper", relation="subagent", parentSessionId="Chat 0")
    await host.call("session.append", sessionId="Helper", events=[origin])
    await visit(host)
    await expect(rows(page)).to_have_count(10)
    for session_id in "Chat 14", "Helper":
        await write_draft(page, session_id, "Unsent")
    await page.reload()
    await expect(page.locator(".session-row:has(.row-draft) a")).to_have_text(["Chat 14", "Helper"])
    await button(page, "app").click()
    await expect(rows(page)).to_have_text(["Helper"])
    await page.get_by_label("Show workspace").select_option(label="app")
    await expect(rows(page)).to_have_count(15)
