"""Getting around a long session, in a real browser."""

import pytest
from playwright.async_api import expect

from tests.support import message
from tests.web.support import call, press, result, row, with_blocks

# Scrolls to one end, and gives how far the message then in view has moved once more messages are there.
PAGE_AND_MEASURE = """async (up) => {
    const box = document.querySelector(".transcript"), list = box.querySelector(".messages");
    const edge = () => (up ? list.firstElementChild : list.lastElementChild);
    box.scrollTop = up ? 0 : box.scrollHeight;
    const row = edge(), top = row.getBoundingClientRect().top;
    while (edge() === row) await new Promise(requestAnimationFrame);
    await new Promise(requestAnimationFrame);
    return { moved: row.getBoundingClientRect().top - top, ids: [...list.children].map((one) => one.dataset.id) };
}"""


async def test_paging_keeps_the_place_and_bounds_the_dom(host, page, visit):
    await host.new("a", *(message(str(n), "line\n" * (1 + n % 4)) for n in range(1000)))
    await visit(host, "session=a&message=500")
    await expect(page.locator('.sought[data-id="500"]')).to_be_in_viewport()
    for up in [True] * 5 + [False] * 5:
        seen = await page.evaluate(PAGE_AND_MEASURE, up)
        numbers = [int(id) for id in seen["ids"]]
        assert abs(seen["moved"]) <= 1
        assert len(numbers) <= 200
        assert numbers == list(range(numbers[0], numbers[-1] + 1))
    await press(page, "Jump to latest")
    await expect(row(page, "999")).to_be_in_viewport()
    await host.call("history.append", sessionId="a", messages=[message("live")])
    await expect(row(page, "live")).to_be_in_viewport()


@pytest.mark.contract
async def test_the_outline_and_the_first_message_are_in_reach_and_back_returns(host, page, visit):
    await host.new("a", *(message(f"m{n}", f"Text {n}", "assistant" if n % 2 else "user") for n in range(600)))
    await visit(host, "session=a")
    await row(page, "m570").evaluate("row => row.scrollIntoView()")
    place = await row(page, "m570").bounding_box()
    await press(page, "Outline")
    outline = page.get_by_role("dialog", name="Outline")
    await expect(outline.get_by_role("link").first).to_contain_text("Text 0")
    await outline.get_by_role("link", name="Text 150").click()
    await expect(row(page, "m150")).to_be_in_viewport()
    await page.go_back()
    await expect(row(page, "m570")).to_be_in_viewport()
    assert abs((await row(page, "m570").bounding_box())["y"] - place["y"]) <= 1
    await press(page, "First message")
    await expect(row(page, "m0")).to_be_in_viewport()
    await page.go_back()
    await expect(row(page, "m570")).to_be_in_viewport()
    await press(page, "Outline")
    await press(outline, "Show latest first")
    await expect(outline.get_by_role("link").first).to_contain_text("Text 598")


async def test_a_hit_is_unfolded_marked_and_in_view_however_deep_it_lies(host, page, visit):
    filler = "filler\n\n" * 300
    calls = with_blocks("calls", "assistant", call("other", "ls", {}), call("c", "cat", {"command": "cat log"}))
    messages = [
        message("prompt", f"{filler}a Needle(1){filler}"),
        calls,
        result("other", "nothing"),
        result("c", f"{filler}a needle(1){filler}"),
        message("code", f"{filler}```python\nneedle(1)\n```\n{filler}", "assistant"),
    ]
    await host.new("a", *messages)
    for id in "prompt", "c-result", "code":
        await visit(
            host,
            f"session=a&message={id}&mark=a&mark=needle(1)"
            if id == "prompt"
            else f"session=a&message={id}&mark=needle(1)",
        )
        await expect(page.locator(f'.sought[data-id="{id.replace("c-result", "calls")}"]')).to_be_attached()
        await expect(page.locator(".transcript mark").last).to_be_in_viewport(ratio=1)
        assert "".join(await page.locator(".transcript mark").all_text_contents()).lower().endswith("needle(1)")
        await expect(page.locator(".fold[open]")).to_have_count(int(id == "c-result"))
