"""Every view as axe-core, a finger and a keyboard find it, in a real browser."""

import os
import sys
import time
from pathlib import Path

import pytest
from playwright.async_api import expect

from tests.support import event, message
from tests.web.support import DESKTOP, PHONE, box, call, press, result, row, says, send, shows, with_blocks

AXE = Path(sys.prefix, "axe/node_modules/axe-core/axe.min.js")
SERIOUS = """async () => (await axe.run()).violations.filter((one) => ["serious", "critical"].includes(one.impact))
    .flatMap((one) => one.nodes.map((node) => `${one.id}: ${node.html}`))"""
# A link inside a sentence is exempt, as in WCAG, and a label is the target of the box that it holds.
SMALL_TARGETS = """() => [...(document.querySelector("dialog[open]") ?? document).querySelectorAll(
        "a[href]:not(.prose a), button, summary, select, textarea, input")]
    .map((target) => target.closest("label") ?? target)
    .filter((target) => target.checkVisibility({ visibilityProperty: true }))
    .filter((target) => Math.min(target.offsetWidth, target.offsetHeight) < 44)
    .map((target) => `${target.offsetWidth}x${target.offsetHeight} ${target.outerHTML.slice(0, 120)}`)"""
# Notes each time that the body has had the focus for two frames on end.
WATCH_FOCUS = """() => {
    window.falls = [];
    let last, frames = 0;
    (function watch() {
        if (document.activeElement !== document.body) [last, frames] = [document.activeElement, 0];
        else if (++frames === 3) falls.push(last?.outerHTML.slice(0, 120));
        requestAnimationFrame(watch);
    })();
}"""


async def busy_session(host):
    edit = call("edit", "Edit", {"file_path": "a.py", "old_string": "old", "new_string": "new"})
    run = call("run", "Bash", {"command": "make"}, meta={"subagentSessionId": "other"})
    usage = {"model": "m", "usage": {"inputTokens": 900, "outputTokens": 50}}
    prose = "<think>Hm</think>\n\n```python\n# why\nx = 'a' * 1\n```\n\n| a |\n|---|\n| b |\n\n$$x^2$$"
    await host.new(
        "a",
        message("q", "needle\n" * 30),
        with_blocks("calls", "assistant", edit, run),
        result("edit", "".join(f"\x1b[{code}mcolour " for code in range(30, 38))),
        result("run", "No rule", isError=True),
        message("reply", prose, "assistant", meta=usage, time=int(time.time() * 1000)),
        message("removed"),
        cwd="/code/app",
    )
    await host.call("history.retract", sessionId="a", messageIds=["removed"])
    await host.call("history.upsert", sessionId="a", message=message("q", "needle\n" * 31))
    await host.call("session.append", sessionId="a", events=[event("context/replace", messages=[message("s")])])
    for name in "archived", "deleted":
        await host.new(name, message("m", name))
    await host.call("session.update", sessionId="archived", archived=True)
    await host.call("session.delete", sessionId="deleted")


@pytest.mark.parametrize("device", [DESKTOP, PHONE | {"color_scheme": "dark"}], ids=["desktop", "dark phone"])
async def test_axe_finds_nothing_serious_and_a_finger_can_hit_everything(host, page, visit, device):
    if not AXE.is_file():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("axe-core is not installed: run `make axe`")
    is_phone, faults = "has_touch" in device, set()

    async def check(ready):
        await expect(ready.first).to_be_visible()
        faults.update(await page.evaluate(SERIOUS), await page.evaluate(SMALL_TARGETS) if is_phone else ())

    await busy_session(host)
    await page.add_init_script(path=AXE)
    await page.goto(host.url)
    await check(page.get_by_label("Token or link"))
    for fragment, text in [
        ("", "Start"),
        ("view=archived", "Unarchive"),
        ("view=trash", "Restore"),
        ("view=usage", "950"),
    ]:
        await visit(host, fragment)
        await check(page.get_by_role("main").get_by_text(text))
    await visit(host, "session=a")
    await check(page.locator(".pager"))
    for opener, shown in (
        ("Outline", "needle"),
        ("Edited", "Version 1"),
        ("Edit message", "Resending"),
        ("More", "Redact"),
    ):
        await page.get_by_role("button", name=opener, exact=True).first.click()
        await check(page.locator("dialog, .menu").get_by_text(shown))
        await page.keyboard.press("Escape")
    await page.keyboard.press("Control+k")
    await check(page.get_by_role("navigation", name="Sessions").get_by_role("link"))
    await page.keyboard.type("needle")
    await check(page.get_by_role("region", name="Search results").locator("mark"))
    assert not faults


async def test_the_focus_never_falls_to_the_body(cold, model, page, visit):
    async def activate(scope, name, role="button"):
        await scope.get_by_role(role, name=name, exact=True).press("Enter")

    model.scripts = [["hang"], says("Reply"), says("Again")]
    await cold.new("a", message("one"), message("two"))
    await visit(cold, "session=a")
    await expect(box(page)).to_be_focused()
    await page.evaluate(WATCH_FOCUS)
    await activate(row(page, "two"), "Remove message")
    await shows(page, "one")
    await expect(page.get_by_role("region", name="Transcript").locator(":scope:focus-within")).to_be_attached()
    await activate(page, "Undo")
    await shows(page, "one", "two")
    await send(page, "three")
    await activate(page, "Stop")
    await activate(page, "Try again")
    await shows(page, "one", "two", "three", "Reply")
    await expect(page.locator(".session-view")).to_have_attribute("data-state", "idle")
    await activate(page, "Regenerate")
    await shows(page, "one", "two", "three", "Again")
    await press(page, "Session actions")
    await activate(page, "Delete", "menuitem")
    await activate(page.locator("#toasts"), "Undo")
    await shows(page, "one", "two", "three", "Again")
    assert await page.evaluate("falls") == []
