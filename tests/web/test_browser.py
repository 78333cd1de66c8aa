"""The whole path in headless Chromium. Set FEWLEAF_SCREENSHOTS to a folder to keep pictures of it."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from fewleaf import FewShotClassifier

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="Chromium is not on PATH")
ODD_NAME = "=<b>rust</b>"


@pytest.fixture
def address():
    command = [sys.executable, "-m", "fewleaf", "serve", "--port", "0", "--no-browser", "--model", "builtin-small"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[1]
        finally:
            server.kill()


@pytest.fixture
def page():
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM)
        expect.set_options(timeout=60_000)
        yield browser.new_page(viewport={"width": 375, "height": 740})
        browser.close()


def test_teach_diagnose_correct_and_download(address, page, target):
    requests, errors = [], []
    page.on("request", lambda request: requests.append(request.url))
    page.on("pageerror", lambda error: errors.append(error))
    Path("bad.jpg").write_text("text")
    Image.new("RGB", (80, 80), "grey").save("grey.jpg")
    page.goto(address)
    expect(page.locator("#file")).to_have_text("classifier.fewleaf")
    for name, folder in (("healthy", "healthy"), (ODD_NAME, "rust")):
        page.get_by_label("Class name").focus()
        page.keyboard.type(f"{name}\n")
        page.get_by_label(f"Drop photos of {name}").set_input_files(
            ["bad.jpg", *sorted((target / folder).iterdir())[:4]]
        )
        expect(page.get_by_role("heading", name=f"{name} (4)")).to_be_visible()
    expect(page.get_by_role("alert")).to_contain_text("bad.jpg: not a JPEG")

    page.reload()
    page.get_by_label("Drop new photos").set_input_files(
        ["grey.jpg", "bad.jpg", target / "rust/001.jpg", target / "rust/006.jpg"]
    )
    answers = page.locator("#results h3")
    expect(answers).to_contain_text([f"{ODD_NAME} · ", f"{ODD_NAME} · ", "Unreadable", "unknown"])
    heat = page.get_by_alt_text("Heat map").first
    heat.scroll_into_view_if_needed()
    expect(heat).to_have_js_property("naturalWidth", 224)
    assert page.evaluate("document.documentElement.scrollWidth") <= 375
    if folder := os.environ.get("FEWLEAF_SCREENSHOTS"):
        for width in (375, 1200):
            page.set_viewport_size({"width": width, "height": 2400})
            page.wait_for_timeout(1500)
            page.screenshot(path=f"{folder}/page-{width}.png", full_page=True)

    page.locator("#results article").first.get_by_role("button", name="healthy").press("Enter")
    expect(answers.first).to_have_text("healthy · as you taught")
    downloads = []
    for link in ("Download the CSV", "Download the classifier"):
        with page.expect_download() as download:
            page.get_by_role("link", name=link).click()
        downloads.append(download.value.path())
    assert f"001.jpg,'{ODD_NAME}" in downloads[0].read_text()
    assert "006.jpg,healthy,,,,yes" in downloads[0].read_text()
    assert [row["photos"] for row in FewShotClassifier.load(downloads[1]).trust().classes] == [4, 5]
    assert not errors
    assert all(url.startswith(address) for url in requests)
