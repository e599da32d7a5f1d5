import shutil

import pytest

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]


# Not for the whole session, since Playwright holds an event loop that other tests would meet.
@pytest.fixture(scope="module")
def browser():
    api = pytest.importorskip("playwright.sync_api")
    if not (program := shutil.which("chromium") or shutil.which("chromium-browser")):
        pytest.skip("needs Chromium")
    with api.sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=QUIET, timeout=120_000)
        yield browser
        browser.close()


@pytest.fixture
def tab(browser):
    """A fresh tab. The test fails if a page logs an error or asks for anything but a local file."""
    context = browser.new_context(viewport={"width": 1100, "height": 900}, offline=True, has_touch=True)
    context.set_default_timeout(90_000)
    tab, faults = context.new_page(), []
    tab.on("pageerror", faults.append)
    tab.on("console", lambda message: message.type == "error" and faults.append(message.text))
    tab.on("request", lambda request: request.url.startswith(("http", "ws")) and faults.append(request.url))
    yield tab
    context.close()
    assert faults == []
