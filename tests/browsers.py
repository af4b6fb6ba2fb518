"""Headless Chromium, for the tests that look at pages."""

import shutil
from contextlib import contextmanager

import pytest

FLAGS = [
    "--disable-background-networking", "--disable-component-update", "--disable-gpu",
    "--disable-quic", "--disable-sync", "--no-first-run",
]  # fmt: skip


@contextmanager
def chromium():
    api = pytest.importorskip("playwright.sync_api", reason="browser tests need playwright")
    if not (program := shutil.which("chromium")):
        pytest.skip("browser tests need `chromium` on PATH")
    with api.sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=FLAGS)


@pytest.fixture(scope="module")
def browser():
    with chromium() as launched:
        yield launched


@pytest.fixture
def visit(browser, tmp_path):
    """Opens text as a file. A console message, an error or a request fails the test."""
    page, problems = browser.new_page(viewport={"width": 1280, "height": 800}), []
    path = tmp_path / "page.html"
    page.on("console", lambda message: problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("dialog", lambda dialog: (problems.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda each: each.url == path.as_uri() or problems.append(each.url))

    def open_page(html):
        path.write_text(html, "utf-8-sig")
        page.goto(path.as_uri())
        return page

    yield open_page
    page.close()
    assert problems == []
