import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.servers import PostgreSQL
from tests.system.installation import Installation

expect.set_options(timeout=30_000)

_FLAGS = [
    *("--disable-background-networking", "--disable-component-update"),
    *("--disable-quic", "--disable-sync"),
    "--disable-gpu",  # or it would emulate one, which is slower than drawing without
]


@pytest.fixture(scope="session")
def postgresql():
    with PostgreSQL() as server:
        yield server


@pytest.fixture
def fresh(tmp_path):
    return Installation(tmp_path)


@pytest.fixture(scope="module")
def browser():
    # The first does the same with a third less work.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Needs Chromium on the PATH.")
    # For one module at a time: Django refuses to query while Playwright's event loop exists.
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=_FLAGS)


@pytest.fixture
def page(browser):
    """Fails its test on a console error, or a request that would leave a closed network.

    A test that provokes a refusal adds its status to `page.expected_statuses`.
    """
    context = browser.new_context(viewport={"width": 1280, "height": 900})
    opened = context.new_page()
    opened.expected_statuses = set()
    problems = []

    def on_console(message):
        expected = any(f"status of {code}" in message.text for code in opened.expected_statuses)
        if message.type == "error" and not expected:
            problems.append(f"{opened.url}: {message.text}")

    def on_request(request):
        if not request.url.startswith(("http://127.0.0.1:", "data:", "blob:")):
            problems.append(f"{opened.url} asked for {request.url}")

    opened.on("console", on_console)
    opened.on("pageerror", lambda error: problems.append(f"{opened.url}: {error}"))
    opened.on("request", on_request)
    opened.on("dialog", lambda dialog: dialog.accept())
    yield opened
    context.close()
    assert problems == []
