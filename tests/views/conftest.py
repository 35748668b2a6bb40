import shutil

import pytest
from playwright.sync_api import sync_playwright

from tests.support.tools import unavailable

OFF_THE_NETWORK = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]


@pytest.fixture(scope="module")
def browser():
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        unavailable("`chromium` is not on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFF_THE_NETWORK)


@pytest.fixture
def tab(browser):
    yield from _page(browser, viewport={"width": 1280, "height": 900})


@pytest.fixture
def phone(browser):
    yield from _page(browser, viewport={"width": 390, "height": 760}, has_touch=True, is_mobile=True)


def _page(browser, **device):
    """A page that keeps what it `asked` for, and its `complaints`: script errors, and what a security policy refused."""
    page = browser.new_page(**device)
    page.set_default_timeout(60_000)
    page.asked, page.complaints = [], []
    page.on("request", lambda request: page.asked.append(request.url))
    page.on("pageerror", lambda error: page.complaints.append(str(error)))
    page.on("console", lambda message: page.complaints.append(message.text))
    yield page
    page.close()
