import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.needs import need

PATIENCE_MS = 60_000


# Not for the session: while Playwright runs, its event loop keeps other tests from having one.
@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser")
    need(program, "Chromium is not installed")
    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program)


@pytest.fixture
def page(browser):
    """A tab that fails its test if a script throws, or the page breaks its own security policy."""
    faults = []

    def logged(message):
        # The browser also logs each 4xx, which the console is there to show.
        if message.type == "error" and "the server responded with" not in message.text:
            faults.append(message.text)

    with browser.new_context(viewport={"width": 1200, "height": 900}) as context:
        context.set_default_timeout(PATIENCE_MS)
        tab = context.new_page()
        tab.on("pageerror", faults.append)
        tab.on("console", logged)
        yield tab
    assert faults == []
