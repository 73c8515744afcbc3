"""How the page gets its token, and what happens when one stops working."""

import time
from functools import partial
from urllib.parse import quote

import pytest
from playwright.async_api import expect

from gateway.settings import Model
from tests.runners.stand_in import StandIn
from tests.support import TOKEN, message
from tests.users.people import SECRET, sign_in, token
from tests.web.support import box, press, row, says, send, shows


def title(page):
    return page.locator(".pane-header h1")


async def paste(page, text):
    await page.get_by_label("Token or link").fill(text)
    async with page.expect_navigation():
        await page.keyboard.press("Enter")


async def test_the_token_leaves_the_address_bar_and_serves_a_reload_and_a_second_tab(host, page, visit):
    await host.new("Oslo", message("m", "Oslo"))
    await page.goto(host.url + "/#session=Oslo")
    for wrong in ("wrong", "not a tökén"):
        await paste(page, wrong)
        await expect(page.get_by_role("alert")).to_have_text("The gateway refused the token.")
    await visit(host, "session=Oslo")
    await expect(title(page)).to_have_text("Oslo")
    assert page.url == host.url + "/#session=Oslo"
    await page.reload()
    await expect(title(page)).to_have_text("Oslo")

    other = await page.context.new_page()
    await other.goto(host.url + "/#token=stale")
    await expect(other.get_by_role("alert")).to_be_visible()
    await other.goto(host.url)
    await expect(other.get_by_role("link", name="Oslo")).to_be_visible()
    assert TOKEN not in other.url


@pytest.mark.parametrize("odd", ["abc/def+ghi==", 'a%41%&b="<c>#token=d'])
async def test_any_token_works_in_a_printed_link_a_handwritten_one_and_the_form(cold, page, odd):
    host = await sign_in(await cold.start(token=odd), odd)
    await host.new("Oslo", message("m", "Oslo"))
    printed, by_hand = (f"{host.url}/#token={spelling}" for spelling in (quote(odd, safe=""), odd))
    for way, text in [("open", printed), ("open", by_hand), ("paste", printed), ("paste", by_hand), ("paste", odd)]:
        await page.goto("about:blank")
        await page.goto(text if way == "open" else host.url)
        if way == "paste":
            await paste(page, text)
        await expect(page.get_by_role("link", name="Oslo")).to_be_visible()
        assert page.url == f"{host.url}/"
        await page.evaluate("localStorage.clear()")


@pytest.mark.contract
async def test_a_jwt_expires_and_a_new_one_leads_back_to_the_session_and_its_draft(cold, page):
    await cold.start(jwt_secret=SECRET)
    for user in ("änn", "bob"):
        await (await sign_in(cold, token(user))).new("s", message("m", f"Of {user}"))

    other = await page.context.new_page()

    async def follow_link(bearer, tab=page):
        await tab.goto(f"{cold.url}/#token={bearer}")

    async def sign_in_for(seconds):
        async with page.expect_event("load"):
            await follow_link(token("änn", exp=int(time.time()) + seconds))

    async def is_back():
        await expect(title(page)).to_have_text("Of änn")
        await expect(box(page)).to_have_value("Half a thought")

    await page.goto(f"{cold.url}/#token={token('änn')}&session=s")
    await expect(title(page)).to_have_text("Of änn")
    await sign_in_for(20)
    await box(page).fill("Half a thought")
    await press(page, "Session actions")
    await page.get_by_role("menuitem", name="Export").click()
    for number, renew in enumerate([partial(paste, page), follow_link, partial(follow_link, tab=other)]):
        await expect(page.get_by_role("alert")).to_have_text("Your token has expired.", timeout=40_000)
        await expect(page.get_by_label("Token or link")).to_be_focused()
        await renew(token("änn", jti=str(number)))
        await is_back()
        await sign_in_for(4)

    # A token that another tab is given in good time takes over when this tab's expires.
    await expect(page.locator(".pane-header, .gate")).to_be_visible()
    async with page.expect_event("load"):
        await follow_link(token("änn", jti="early"), other)
    await is_back()

    await follow_link(token("bob"))
    await expect(title(page)).to_have_text("Of bob")
    await expect(box(page)).to_have_value("")


async def test_the_chat_scope_can_chat_and_is_told_why_it_cannot_remove_a_reply(cold, page):
    async with StandIn() as model:
        await cold.start(jwt_secret=SECRET, model=Model(model.url, "stand-in"))
        await (await sign_in(cold, token())).new("s", message("p", "Oslo?"), message("a", "By train", "assistant"))
        await page.goto(f"{cold.url}/#token={token(scope='sessions:chat')}&session=s")
        model.scripts.append(says("Seven hours"))
        await send(page, "How long?")
        await shows(page, "Oslo?", "By train", "How long?", "Seven hours")
        await expect(page.locator(".session-view")).to_have_attribute("data-state", "idle")
        await row(page, "a").hover()
        await press(row(page, "a"), "Remove message")
        await expect(page.get_by_text("needs the scope sessions:write")).to_be_visible()
        await shows(page, "Oslo?", "By train", "How long?", "Seven hours")
