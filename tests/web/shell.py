"""Finding and working the sidebar, the header and the search."""

from tests.support import T0, message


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


def results(page):
    return page.get_by_role("region", name="Search results")


def group(page, name):
    return page.locator(".side-group").filter(has=button(page, name))


async def write_draft(page, session_id, text):
    script = "async ([id, text]) => (await import('/static/unsent.js')).writeUnsent(id, { text })"
    await page.evaluate(script, [session_id, text])


async def drafted(page):
    return await page.evaluate("async () => (await import('/static/unsent.js')).unsentSessionIds()")
