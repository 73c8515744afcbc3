import pytest

from tests.support import TOKEN, message

expect = pytest.importorskip("playwright.async_api").expect
expect.set_options(timeout=20_000)


def title(page):
    return page.locator(".pane-header h1")


async def test_the_token_leaves_the_address_bar_and_serves_a_reload_and_a_second_tab(host, page, visit):
    await host.new("Oslo", message("m", "Oslo"))
    await page.goto(host.url + "/#session=Oslo")
    for token in ("wrong", "not a tökén"):
        await page.get_by_label("Token or link").fill(token)
        async with page.expect_navigation():
            await page.keyboard.press("Enter")
        await expect(page.get_by_role("alert")).to_have_text("The gateway refused that token.")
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
