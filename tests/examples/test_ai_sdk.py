"""The React example in Chromium, on another origin than its gateway's."""

import asyncio
import os
import shutil
import subprocess

import aiohttp
import pytest
from aiohttp.test_utils import unused_port
from playwright.async_api import expect

from tests.examples.processes import EXAMPLES, address, first_line
from tests.runners.stand_in import StandIn, delta
from tests.web.conftest import browser, device, page  # noqa: F401

EXAMPLE = EXAMPLES / "ai-sdk"
SECRET = "a secret that is long enough for HS256"


@pytest.fixture
async def example(spawn, tmp_path):
    """The page's address, and the model behind its route."""
    if not (shutil.which("node") and (EXAMPLE / "node_modules").is_dir()):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs Node, and `make example-js`")
    port, data = unused_port(), tmp_path / "data"
    flags = ["--data", data, "--port", 0, "--allow-origin", f"http://127.0.0.1:{port}", "--jwt-secret", SECRET]
    await first_line(await spawn("-m", "gateway", "serve", *flags, "--exit-with-stdin"))
    async with StandIn() as model:
        env = os.environ | {"PORT": str(port), "MODEL_URL": model.url, "MODEL": "stand-in"}
        env |= {"SESSIONGATE_URL": address(data)["url"], "SESSIONGATE_TOKEN": address(data)["token"]}
        env |= {"SESSIONGATE_JWT_SECRET": SECRET}
        server = await asyncio.create_subprocess_exec("node", EXAMPLE / "server.js", env=env, stdout=subprocess.PIPE)
        try:
            yield (await first_line(server)).strip(), model
        finally:
            server.kill()
            await server.wait()


async def test_a_visitor_who_is_not_logged_in_gets_no_token_and_no_answer(example):
    url, _ = example
    async with aiohttp.ClientSession(url) as http:
        assert (await http.get("/api/token")).status == 401
        assert (await http.post("/api/chat", json={"id": "chat"})).status == 401


async def test_a_reply_survives_a_reload_and_can_be_stopped_and_regenerated(example, page):  # noqa: F811
    url, model = example
    reloaded = asyncio.Event()
    model.scripts = [
        [delta(content="About seven"), reloaded, delta(content=" hours"), "hang"],
        [delta(content="Seven hours."), delta("stop")],
    ]

    async def shows(reply):
        await expect(page.locator("main p")).to_have_text(["How long by train?", reply], timeout=20_000)

    await page.goto(url)
    await page.get_by_label("Message").fill("How long by train?")
    await page.get_by_role("button", name="Send").click()
    await shows("About seven")
    await page.reload()
    await shows("About seven")
    reloaded.set()
    await shows("About seven hours")

    await page.get_by_role("button", name="Stop").click()
    await asyncio.wait_for(model.hung_up.wait(), 20)
    await page.reload()
    await shows("About seven hours")

    await page.get_by_role("button", name="Regenerate").click()
    await shows("Seven hours.")
    await page.reload()
    await shows("Seven hours.")
    assert [request["messages"] for request in model.requests] == [
        [{"role": "user", "content": "How long by train?"}]
    ] * 2
