"""Chromium for end-to-end tests. Importing this module skips the importer without Playwright."""

import shutil
from contextlib import contextmanager

import pytest

playwright = pytest.importorskip("playwright.sync_api", reason="needs Playwright")
expect = playwright.expect
TIMEOUT_MILLISECONDS = 60_000
expect.set_options(timeout=TIMEOUT_MILLISECONDS)


@contextmanager
def launch_browser():
    if not (executable := shutil.which("chromium")):
        pytest.skip("needs chromium on PATH")
    with (
        playwright.sync_playwright() as driver,
        driver.chromium.launch(executable_path=executable) as browser,
    ):
        yield browser


@contextmanager
def open_page(browser, url):
    """Yield a page at `url`. A script error or a request to another site fails the test."""
    errors = []
    with browser.new_context(viewport={"width": 1280, "height": 720}) as context:
        context.set_default_timeout(TIMEOUT_MILLISECONDS)
        context.on("weberror", lambda error: errors.append(error.error))
        context.on("request", lambda sent: sent.url.startswith(url) or errors.append(sent.url))
        page = context.new_page()
        page.goto(url)
        yield page
    assert not errors
