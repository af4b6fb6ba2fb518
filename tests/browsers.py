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
