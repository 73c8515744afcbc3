"""A real Chromium: the one that CHROMIUM names, or else the one on PATH."""

import os
import shutil
from urllib.parse import urlencode

import pytest

from gateway.settings import Model
from tests.runners.stand_in import StandIn
from tests.support import TOKEN
from tests.web.support import DESKTOP

_NAMES = ("chromium", "chromium-browser", "google-chrome")
_QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
_REPORT_VIOLATIONS = """document.addEventListener("securitypolicyviolation",
    (event) => reportViolation(`CSP: ${event.violatedDirective} blocked ${event.blockedURI}`))"""


@pytest.fixture
async def browser():
    path = os.environ.get("CHROMIUM") or next(filter(None, map(shutil.which, _NAMES)), None)
    if not path:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Chromium is not on PATH, and CHROMIUM is not set")
    from playwright.async_api import async_playwright

    async with async_playwright() as playwright:
        browser = await playwright.chromium.launch(executable_path=path, args=_QUIET)
        yield browser
        await browser.close()


@pytest.fixture
def device():
    """Parametrize this to have `page` play another device."""
    return DESKTOP


@pytest.fixture
async def page(browser, device):
    """Fails the test on an uncaught error or a CSP violation, also in a tab from `page.context.new_page()`."""
    faults = []
    context = await browser.new_context(**device)
    context.set_default_timeout(20_000)
    context.on("weberror", lambda fault: faults.append(fault.error.stack or fault.error.message))
    await context.expose_function("reportViolation", lambda text: faults.append(text))
    await context.add_init_script(_REPORT_VIOLATIONS)
    yield await context.new_page()
    await context.close()
    assert not faults


@pytest.fixture
def visit(page):
    """Opens the link that `serve` prints. `fragment` adds parameters, as in "session=a&message=b"."""

    async def visit(host, fragment="", *, tab=page):
        parameters = filter(None, [urlencode({"token": TOKEN}), fragment.lstrip("#&")])
        await tab.goto(f"{host.url}/#{'&'.join(parameters)}")
        return tab

    return visit


@pytest.fixture
async def model(cold):
    async with StandIn() as stand_in:
        await cold.start(model=Model(stand_in.url, "stand-in"))
        yield stand_in
