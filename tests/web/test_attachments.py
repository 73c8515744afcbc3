"""Images and files, in a real browser."""

import base64
import random
import struct
import zlib

from playwright.async_api import expect

from sessiongate_client import Client
from tests.support import TOKEN, message, until
from tests.web.support import box, press, row, shows, switch

ABSENT = "/blobs/" + "0" * 64
SCRIPTED_SVG = b'<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"><script>document.title = 1</script></svg>'

WATCH_BLOB_URLS = """{
    const { createObjectURL, revokeObjectURL } = URL;
    Object.assign(window, { blobTypes: new Set(), blobUrls: new Set() });
    URL.createObjectURL = (blob) => {
        const url = createObjectURL(blob);
        blobTypes.add(blob.type), blobUrls.add(url);
        return url;
    };
    URL.revokeObjectURL = (url) => (blobUrls.delete(url), revokeObjectURL(url));
}"""
HAND_OVER = """(target, [kind, name]) => {
    const files = new DataTransfer();
    files.items.add(new File([name], name, { type: "text/plain" }));
    const init = { bubbles: true, clipboardData: files, dataTransfer: files };
    target.dispatchEvent(kind === "paste" ? new ClipboardEvent(kind, init) : new DragEvent(kind, init));
}"""


def png(seed, side=300):
    def part(kind, body):
        return struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))

    rng = random.Random(seed)
    rows = b"".join(b"\0" + rng.randbytes(side) for _ in range(side))
    head = part(b"IHDR", struct.pack(">IIBBBBB", side, side, 8, 0, 0, 0, 0))
    return b"\x89PNG\r\n\x1a\n" + head + part(b"IDAT", zlib.compress(rows)) + part(b"IEND", b"")


def image(seed):
    return {"type": "image", "url": f"data:image/png;base64,{base64.b64encode(png(seed)).decode()}"}


def attached(id, *blocks):
    return {"id": id, "role": "user", "content": [*blocks, {"type": "text", "text": id}]}


async def upload(host, content):
    async with Client(host.url, TOKEN) as client:
        return await client.upload(content)


async def test_images_load_as_they_come_into_view(host, page, visit):
    await host.new("a", *(attached(f"m{n}", image(n)) for n in range(30)))
    await host.new("b", message("elsewhere"))
    fetched, frames = [], []
    page.on("request", lambda request: "/blobs/" in request.url and fetched.append(request.url))
    page.on("websocket", lambda socket: socket.on("framereceived", lambda frame: frames.append(frame)))
    await page.add_init_script(WATCH_BLOB_URLS)
    await visit(host, "session=a")
    await expect(row(page, "m29").locator("img")).to_be_in_viewport(ratio=1)
    await host.call("history.append", sessionId="a", messages=[attached("m30", image(30))])
    await expect(row(page, "m30").locator("img")).to_be_in_viewport(ratio=1)
    assert len(fetched) < 8 and sum(map(len, frames)) < len(image(0)["url"])

    top = await row(page, "m10").evaluate(
        "row => (row.scrollIntoView({block: 'end'}), row.getBoundingClientRect().top)"
    )
    await expect(page.locator('[data-id="m8"] img, [data-id="m9"] img, [data-id="m10"] img')).to_have_count(3)
    assert abs((await row(page, "m10").bounding_box())["y"] - top) < 120  # One image's growth, and not three.
    await switch(page, "b")
    await shows(page, "elsewhere")
    assert await page.evaluate("blobUrls.size") == 0


async def test_files_are_saved_and_nothing_is_run(host, page, visit):
    url = await upload(host, SCRIPTED_SVG)
    file = {"type": "file", "url": url, "mediaType": "image/svg+xml", "name": "plan.svg"}
    missing = [{"type": "image", "url": ABSENT}, file | {"url": ABSENT, "name": "lost.pdf"}]
    await host.new("a", attached("m", {"type": "image", "url": url}, file, *missing))
    await page.add_init_script(WATCH_BLOB_URLS)
    await visit(host, "session=a")
    await expect(row(page, "m").locator("img")).to_have_js_property("naturalWidth", 9)
    await expect(page.locator(".unavailable")).to_have_text(["This image is missing", "lost.pdf is missing"])
    async with page.expect_download() as started:
        await page.get_by_role("button", name="plan.svg").click()
    saved = await started.value
    assert (saved.suggested_filename, (await saved.path()).read_bytes()) == ("plan.svg", SCRIPTED_SVG)
    assert await page.evaluate("[...blobTypes]") == ["application/octet-stream"]


async def test_edits_keep_attachments_as_they_were_stored(host, page, visit):
    blocks = [image(1), {"type": "file", "url": await upload(host, b"notes"), "mediaType": "text/plain"}]
    await host.new("a", attached("m", *blocks), attached("n", *blocks))
    await visit(host, "session=a")

    async def check(*texts):
        await expect(page.locator(".transcript .prose")).to_have_text(list(texts))
        assert [item["message"]["content"][:2] for item in await host.history("a")] == [blocks] * len(texts)

    async def edit(text, action):
        await press(row(page, "m"), "Edit message")
        await page.get_by_role("textbox", name="Message text").fill(text)
        await press(page, action)

    await edit("saved", "Save")
    await check("saved", "n")
    await press(page, "Undo")
    await check("m", "n")
    await press(row(page, "m"), "Edited")
    await press(page.locator(".version", has_text="saved"), "Restore")
    await check("saved", "n")
    await press(row(page, "m"), "Remove message")
    await check("n")
    await press(page, "Undo")
    await check("saved", "n")
    await edit("resent", "Save and resend")
    await check("resent")
    await press(page, "Undo")
    await check("saved", "n")


async def test_files_are_picked_pasted_and_dropped(host, page, visit):
    await host.new("a")
    await visit(host, "session=a")
    async with page.expect_file_chooser() as opened:
        await press(page, "Attach files")
    await (await opened.value).set_files({"name": "shot.png", "mimeType": "image/png", "buffer": png(1)})
    await box(page).evaluate(HAND_OVER, ["paste", "pasted.txt"])
    await page.locator(".transcript").evaluate(HAND_OVER, ["drop", "unwanted.txt"])
    await press(page, "Remove unwanted.txt")

    held = []
    await page.route("**/blobs", lambda route: held.append(route))
    await page.locator(".transcript").evaluate(HAND_OVER, ["drop", "slow.txt"])
    await box(page).fill("Look")
    await box(page).press("Enter")
    await expect(page.get_by_role("progressbar", name="Uploading slow.txt")).to_be_visible()
    await (await until(lambda: held))[0].continue_()
    await expect(page.locator(".message img")).to_be_visible()
    await expect(page.locator(".tray li")).to_have_count(0)
    names = ("pasted.txt", "slow.txt")
    assert (await host.history("a"))[0]["message"]["content"] == [
        {"type": "image", "url": await upload(host, png(1))},
        *[{"type": "file", "url": await upload(host, n.encode()), "mediaType": "text/plain", "name": n} for n in names],
        {"type": "text", "text": "Look"},
    ]
