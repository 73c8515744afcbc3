"""The usage page, in a browser whose days are not those of UTC."""

from datetime import datetime

import pytest
from playwright.async_api import expect

from persistence.errors import StorageError
from tests.support import message
from tests.web.support import press

pytestmark = pytest.mark.contract

NOW = datetime.fromisoformat("2026-03-10T12:00Z")
SONNET = "claude-sonnet-4-5"
RELOAD_MS = 60_000  # After a slow load, as on a busy machine, the page waits up to 50 seconds before the next.


def reply(model, tokens, when):
    meta = {"usage": {"inputTokens": tokens, "outputTokens": 0}} | ({"model": model} if model else {})
    time = round(datetime.fromisoformat(when).timestamp() * 1000)
    return message(f"{model} {when}", "answer", "assistant", meta=meta, time=time)


async def open_usage(host, page, visit):
    """Returns the page's WebSocket."""
    devtools = await page.context.new_cdp_session(page)
    await devtools.send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Tokyo"})
    await devtools.send("Emulation.setLocaleOverride", {"locale": "en-US"})
    await page.clock.install(time=NOW)
    async with page.expect_websocket() as opened:
        await visit(host, "view=usage")
    return await opened.value


async def test_usage_by_day_and_model(host, page, visit):
    await open_usage(host, page, visit)
    status, chart = page.locator(".usage-status"), page.get_by_role("slider")
    await expect(status).to_contain_text("No usage was recorded in this period")
    await expect(chart).to_be_hidden()

    # These are a minute apart, on either side of midnight in Tokyo.
    replies = [reply(SONNET, 100_000, "2026-03-08T14:59Z"), reply(SONNET, 50_000, "2026-03-08T15:00Z")]
    replies += [reply(f"<local {n}>", 100 * n, "2026-03-09T03:00Z") for n in range(1, 7)]
    await host.new("s", *replies, reply(None, 900, "2026-03-09T03:00Z"), reply(SONNET, 10_000, "2025-06-04T03:00Z"))
    totals = page.locator(".usage-totals dd")
    await expect(totals).to_have_text(["153,000", "$0.45 + unknown", "9"], timeout=RELOAD_MS)
    await expect(status).to_contain_text("The cost leaves out 7 replies: no price is known for replies that name no")
    legend = page.locator(".usage-legend")
    await expect(legend.locator("p")).to_have_text("Mon, Mar 9, 202653,000")
    named = [f"{SONNET}50,000", "No model named900", *(f"<local {n}>{n}00" for n in (6, 5, 4, 3))]
    await expect(legend.locator("li")).to_have_text([*named, "Other models300"])
    await expect(page.get_by_role("region", name="Usage by model").locator("tbody tr")).to_have_count(8)

    await chart.press("ArrowLeft")
    await expect(chart).to_have_attribute("aria-valuetext", f"Sun, Mar 8, 2026: 100,000; {SONNET} 100,000")
    pieces = chart.locator('[data-colour="1"]')
    tall, short = [(await piece.bounding_box())["height"] for piece in await pieces.all()]
    assert tall == pytest.approx(2 * short, abs=1)
    await chart.click(position={"x": 2, "y": 50})
    await expect(chart).to_have_attribute("aria-valuetext", "Mon, Feb 9, 2026: no usage")

    await page.get_by_label("Show", exact=True).select_option("Cost")
    await page.get_by_label("Period").select_option("Last 365 days")
    await expect(page.get_by_role("heading", name="Known cost by week")).to_be_visible()
    await page.get_by_text("Show as a table").click()
    values = page.get_by_role("region", name="The chart's values")
    await expect(values.locator("td:nth-child(2)")).to_have_text(["$0.15 + unknown", "$0.30", "$0.03"])
    await expect(values.locator("td:nth-child(4)")).to_have_text(["unknown", "–", "–"])


async def test_it_keeps_up_with_few_calls_and_says_what_is_missing(host, page, visit, monkeypatch):
    await host.new("s", reply(SONNET, 1, "2026-03-09T03:00Z"))
    await host.settle()
    link, sent = await open_usage(host, page, visit), []
    status, chart, tokens = page.locator(".usage-status"), page.get_by_role("slider"), page.locator("dd").first
    await chart.press("Home")
    await page.clock.pause_at(NOW.replace(hour=13))
    link.on("framesent", lambda frame: sent.append(frame))
    for minute in range(10, 30):
        await host.call("history.append", sessionId="s", messages=[reply(SONNET, 1, f"2026-03-09T04:{minute}Z")])
    async with link.expect_event("framereceived", lambda frame: "All have arrived" in frame):
        await host.call("session.update", sessionId="s", title="All have arrived")
    await page.clock.resume()
    await expect(tokens).to_have_text("21", timeout=RELOAD_MS)
    assert 1 <= sum('"by":"model"' in frame for frame in sent) <= 3
    await expect(chart).to_be_focused()
    await expect(chart).to_have_attribute("aria-valuenow", "0")

    sums = host.gateway.index.usage

    async def unavailable(query):
        raise StorageError("the disk is away")

    async def still_indexing(query):
        return (await sums(query))._replace(pending=2)

    monkeypatch.setattr(host.gateway.index, "usage", unavailable)
    await page.get_by_label("Period").select_option("All time")
    await expect(status).to_contain_text("Usage could not be loaded")
    monkeypatch.setattr(host.gateway.index, "usage", still_indexing)
    await press(page, "Try again")
    await expect(status).to_contain_text("2 sessions are still being indexed")
    await expect(page.get_by_label("Period")).to_be_focused()
    monkeypatch.setattr(host.gateway.index, "usage", sums)
    await expect(status).to_be_empty(timeout=RELOAD_MS)
    await host.call("session.delete", sessionId="s")
    await expect(status).to_contain_text("No usage yet", timeout=RELOAD_MS)
