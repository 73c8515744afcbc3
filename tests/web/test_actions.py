from playwright.async_api import expect

from tests.support import message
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
