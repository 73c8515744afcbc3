"""What the page's own client adds to the JavaScript one."""

import hashlib

from playwright.async_api import expect

from tests.support import TOKEN, message, until
from tests.web.support import press

UNREACHABLE = "The gateway cannot be reached, so nothing was changed."


class Network:
    """Stands between the page's WebSocket and the gateway. While `drops` says so, what the page sends goes nowhere."""

    def __init__(self):
        self.drops = lambda text: False
        self.dropped = []

    def __call__(self, socket):
        self.socket, server = socket, socket.connect_to_server()
        socket.on_message(lambda text: self.dropped.append(text) if self.drops(text) else server.send(text))


async def delete(page):
    await press(page, "Session actions")
    await page.get_by_role("menuitem", name="Delete").click()


async def test_a_write_is_refused_while_the_gateway_is_silent_or_down_and_never_runs_later(host, page, visit):
    await host.new("Oslo", message("m", "Oslo"))
    await page.route_web_socket("**/rpc", network := Network())
    await visit(host, "session=Oslo")
    await expect(page.locator(".transcript")).to_contain_text("Oslo")
    errors = page.locator("#toasts").get_by_role("alert")

    network.drops = lambda text: True
    await delete(page)
    await expect(errors).to_have_text([UNREACHABLE])
    assert not any("session.delete" in text for text in network.dropped)

    network.drops, port = lambda text: False, int(host.url.rsplit(":", 1)[1])
    await host.stop()
    await expect(page.locator(".connection")).to_contain_text("Reconnecting")
    await errors.evaluate_all("all => all.forEach(one => one.remove())")
    await delete(page)
    await expect(errors).to_have_text([UNREACHABLE])
    await host.start(port=port)
    await expect(page.locator(".connection")).to_be_empty()
    assert list(await host.rows()) == ["Oslo"]

    # A write that has left may have been stored, so the page cannot say that nothing was changed.
    network.drops = lambda text: "session.create" in text
    await press(page, "New Session")
    await until(lambda: any("session.create" in text for text in network.dropped))
    network.drops = lambda text: False
    await network.socket.close()
    await expect(page.locator("#toasts")).to_contain_text("before your last change was confirmed")
    await expect(page.locator(".pane-header h1")).to_have_text("New session")
    assert len(await host.rows()) == 2


async def test_an_upload_tells_its_progress_and_fails_as_the_plain_one_does(host, page, visit):
    await visit(host)
    results = await page.evaluate(
        """async (token) => {
          const { PageClient } = await import("/static/client.js");
          const file = new Blob([new Uint8Array(3e6)]), fractions = [], stop = new AbortController();
          const failure = (upload) => upload.catch((error) => error.kind ?? error.name);
          const client = new PageClient(token);
          const link = await client.uploadWithProgress(file, { onProgress: (fraction) => fractions.push(fraction) });
          const stopped = failure(client.uploadWithProgress(file, { signal: stop.signal }));
          stop.abort();
          const refused = failure(new PageClient("wrong").uploadWithProgress(new Blob(["a"])));
          return [link, fractions.at(-1), await stopped, await refused];
        }""",
        TOKEN,
    )
    assert results == [f"/blobs/{hashlib.sha256(bytes(3_000_000)).hexdigest()}", 1, "AbortError", "unauthorized"]
