"""Finding and working the parts of the page."""

from playwright.async_api import expect

from tests.runners.stand_in import delta

expect.set_options(timeout=20_000)


def says(text):
    return [delta(content=text), delta("stop")]


def box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def row(page, id):
    return page.locator(f'.message[data-id="{id}"]')


async def shows(page, *texts):
    await expect(page.locator(".transcript .message-body")).to_have_text(list(texts))


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


async def send(page, text):
    await expect(page.locator(".session-view")).to_have_attribute("data-state", "idle")
    await box(page).fill(text)
    await box(page).press("Enter")


async def switch(page, session_id):
    await page.evaluate("id => { location.hash = `session=${id}` }", session_id)
