"""Opening local pages in a real headless browser."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
]


def _missing(reason):
    if "CASCADE_REQUIRE_BROWSER" in os.environ:
        pytest.fail(f"CASCADE_REQUIRE_BROWSER is set, but {reason}")
    pytest.skip(f"page tests need a browser, but {reason}")


@contextmanager
def open_page(path, width=1280, height=800):
    """A Playwright page that shows a local file.

    On leaving, it fails if the page raised, logged an error, opened a dialog or asked for anything
    but itself. Such requests are stopped before they leave the browser.
    """
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if chromium is None:
        _missing("chromium is not on PATH (on Debian: apt-get install chromium)")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        _missing("playwright is not installed (pip install playwright)")
    address = Path(path).resolve().as_uri()
    problems = []

    def on_request(route):
        if route.request.url == address:
            route.continue_()
        else:
            problems.append(f"request for {route.request.url}")
            route.abort()

    def on_console(message):
        if message.type == "error":
            problems.append(f"console error: {message.text}")

    def on_dialog(dialog):
        problems.append(f"dialog: {dialog.message}")
        dialog.dismiss()

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=FLAGS)
        try:
            page = browser.new_page(viewport={"width": width, "height": height}, offline=True)
            page.set_default_timeout(120_000)
            page.route("**/*", on_request)
            page.on("websocket", lambda socket: problems.append(f"socket to {socket.url}"))
            page.on("pageerror", lambda error: problems.append(f"page error: {error}"))
            page.on("console", on_console)
            page.on("dialog", on_dialog)
            page.goto(address)
            yield page
            page.evaluate("0")  # a round trip delivers the events still on their way
        finally:
            browser.close()
    assert not problems, "\n".join(problems)
