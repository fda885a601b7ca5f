"""The console's page in Chromium, watched for errors and for requests that leave it."""

import shutil
from contextlib import contextmanager

import pytest

from tests.support.running import TOKEN

PATIENCE_MS = 20_000
LAPTOP, PHONE = {"width": 1366, "height": 800}, {"width": 390, "height": 800}


@contextmanager
def chromium():
    """Keep it to one module: while it is open, this thread cannot run another event loop."""
    api = pytest.importorskip("playwright.sync_api")
    path = shutil.which("chromium") or pytest.skip("chromium is not on PATH")
    api.expect.set_options(timeout=PATIENCE_MS)
    with api.sync_playwright() as playwright:
        flags = ["--disable-background-networking", "--no-proxy-server"]
        browser = playwright.chromium.launch(executable_path=path, args=flags)
        try:
            yield browser
        finally:
            browser.close()


def expect(subject):
    from playwright.sync_api import expect

    return expect(subject)


@contextmanager
def console_page(browser, console, token=TOKEN, tolerated=(), **options):
    """Fails on any error in the browser's console, where policy violations are also reported."""
    problems = []

    def logged(message):
        if message.type == "error" and not any(words in message.text for words in tolerated):
            problems.append(message.text)

    def requested(request):
        if not request.url.startswith(f"{console}/"):
            problems.append(f"requested {request.url}")

    with browser.new_context(**{"viewport": LAPTOP} | options) as context:
        context.set_default_timeout(PATIENCE_MS)
        context.on("request", requested)
        page = context.new_page()
        page.on("console", logged)
        page.on("pageerror", lambda error: problems.append(str(error)))
        page.goto(f"{console}/#token={token}" if token else f"{console}/")
        if token:
            page.locator("main h1").wait_for()
        yield page
        assert not problems
