"""Finding and working the parts of the page."""

import json

from playwright.async_api import expect

from tests.runners.stand_in import delta

expect.set_options(timeout=20_000)

DESKTOP = {"viewport": {"width": 1200, "height": 800}}
PHONE = {"viewport": {"width": 390, "height": 800}, "is_mobile": True, "has_touch": True}


def says(text):
    return [delta(content=text), delta("stop")]


def box(page):
    return page.get_by_role("textbox", name="Message", exact=True)


def row(page, id):
    return page.locator(f'.message[data-id="{id}"]')


async def shows(page, *texts):
    await expect(page.locator(".transcript .message-body:visible")).to_have_text(list(texts))


async def press(scope, name):
    await scope.get_by_role("button", name=name, exact=True).click()


async def send(page, text):
    await expect(page.locator(".session-view")).to_have_attribute("data-state", "idle")
    await box(page).fill(text)
    await box(page).press("Enter")


async def switch(page, session_id):
    await page.evaluate("id => { location.hash = `session=${id}` }", session_id)


async def hold_calls(page, method):
    """Keeps the page's calls of a method from the gateway. Each joins the list as the server's socket and its text."""
    held = []

    def relay(socket):
        server = socket.connect_to_server()
        socket.on_message(lambda text: held.append((server, text)) if method in text else server.send(text))

    await page.route_web_socket("**/rpc", relay)
    return held


def fold(page, text):
    return page.locator(".fold").filter(has=page.locator("summary", has_text=text))


def with_blocks(id, role, *blocks):
    return {"id": id, "role": role, "content": list(blocks)}


def call(id, name, arguments, **fields):
    text = arguments if isinstance(arguments, str) else json.dumps(arguments)
    return {"type": "tool-call", "id": id, "name": name, "arguments": text, **fields}


def result(call_id, text, **fields):
    """The tool message that answers a call."""
    block = {"type": "tool-result", "callId": call_id, "content": [{"type": "text", "text": text}], **fields}
    return with_blocks(f"{call_id}-result", "tool", block)
