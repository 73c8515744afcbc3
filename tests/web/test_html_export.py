from tests.support import message

MARKUP = "</title></pre><script>alert(1)</script><img src=x>"


async def test_an_export_is_styled_inert_and_fetches_nothing(host, page, tmp_path):
    blocks = [
        {"type": "reasoning", "text": MARKUP},
        {"type": "text", "text": f"**bold** ![far]({host.url}/a.png)\n```py\npass\n```"},
        {"type": "tool-call", "id": MARKUP, "name": MARKUP, "arguments": MARKUP},
        {"type": "tool-result", "callId": MARKUP, "content": [{"type": "text", "text": MARKUP}]},
        {"type": "image", "url": f'{host.url}/">{MARKUP}'},
        {"type": "data", "value": MARKUP},
    ]
    first = message("a", MARKUP, source={"kind": MARKUP})
    await host.new("s", first, {"role": "assistant", "content": blocks}, title=MARKUP, cwd=MARKUP)
    async with host.remote.http.get(f"{host.url}/export?sessionId=s&format=html") as response:
        (path := tmp_path / response.content_disposition.filename).write_bytes(await response.read())
    fetched = []
    page.on("request", lambda request: fetched.append(request.url))
    await page.goto(path.as_uri())
    assert fetched == [path.as_uri()]
    assert await page.title() == MARKUP
    assert await page.locator("script, img").count() == 0
    assert await page.locator("details").count() == 2  # the reasoning, and the call with its result
    assert await page.inner_text("strong") == "bold"
    assert await page.locator(".k").evaluate("(word) => getComputedStyle(word).color") == "rgb(0, 128, 0)"
