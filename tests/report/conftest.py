"""Fixtures for the report's tests: a browser that opens a report."""

import io
import os
import re
import shutil
from base64 import b64decode
from functools import cache

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from halx.io.tables import unescape_formula

BROWSER_EXECUTABLES = {
    "chromium": ("chromium", "chromium-browser", "google-chrome"),
    "firefox": ("firefox-esr", "firefox"),
}
CHROMIUM_ARGUMENTS = (
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
)
SCROLL_INTO_VIEW_SCRIPT = """(node) => {
  const { x, y, width, height } = node.getBoundingClientRect();
  const isVisible = node.contains(document.elementFromPoint(x + width / 2, y + height / 2));
  if (!isVisible) node.scrollIntoView({ block: "center" });
}"""
ALLOWED_URL_PATTERN = re.compile("blob:|data:|file:.*/report.html")
DOWNLOAD_POLL_COUNT = 200
DOWNLOAD_POLL_INTERVAL_MS = 110  # Chromium drops any download beyond ten a second


class ReportPage:
    """A browser tab with a report. `errors` collects console messages, script errors and requests for other URLs."""

    def __init__(self, browser, download_directory, height=900):
        self.download_directory = download_directory
        self.height = height
        self.errors = []
        self.tab = browser.new_page(viewport={"width": 1366, "height": height})
        self.tab.set_default_timeout(30_000)
        self.tab.on("console", lambda message: self.errors.append(message.text))
        self.tab.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        self.tab.on("request", self._check_request)
        self.evaluate = self.tab.evaluate

    def _check_request(self, request):
        """Record `request` as an error unless it is for the report itself or for inline data."""
        if not ALLOWED_URL_PATTERN.match(request.url):
            self.errors.append(request.url)

    def open_url(self, url):
        """Load the report at `url` afresh, and wait until it is rendered."""
        self.tab.goto("about:blank")
        self.tab.goto(url)
        self.tab.wait_for_selector("body[data-ready]")
        return self.wait_for_render()

    def reload_report(self):
        """Load the current report again, without the state in the URL's fragment."""
        self.open_url(self.tab.url.partition("#")[0])

    def wait_for_render(self):
        """Wait for three animation frames: to detect the visible panels, to draw them, and a margin."""
        self.evaluate("async () => { for (const _ of 'abc') await new Promise(requestAnimationFrame); }")
        return self

    def follow_link(self, fragment):
        """Set the URL's `fragment`, as a link within the page does."""
        self.evaluate("(link) => { history.replaceState(null, '', '#'); location.hash = link; }", fragment)
        return self.wait_for_render()

    def resize_viewport(self, width):
        """Set the viewport's `width` in pixels, and draw every panel by dispatching `beforeprint`."""
        self.tab.set_viewport_size({"width": width, "height": self.height})
        self.wait_for_render()
        self.evaluate("dispatchEvent(new Event('beforeprint'))")

    def scroll_into_view(self, selector):
        """Scroll to the first match of `selector` if its centre is not visible."""
        self.tab.locator(selector).first.evaluate(SCROLL_INTO_VIEW_SCRIPT)
        return self.wait_for_render()

    def click_element(self, selector, position=None):
        """Click the first match of `selector` at `position` (x, y) within it, or at its centre."""
        self.scroll_into_view(selector)
        # Playwright's `click` would scroll to a sticky element, so the mouse is used directly.
        box = self.tab.locator(selector).first.bounding_box()
        x, y = position or (box["width"] / 2, box["height"] / 2)
        self.tab.mouse.click(box["x"] + x, box["y"] + y)
        self.wait_for_render()

    def select_option(self, selector, value=None, **options):
        """Select the option with `value`, or that matches Playwright's `options`, in the menu `selector`."""
        self.tab.select_option(selector, value, **options)
        self.wait_for_render()

    def fill_input(self, selector, text):
        """Set the value of the input `selector` to `text`, and dispatch its input event."""
        self.tab.locator(selector).evaluate(
            "(node, text) => { node.value = text; node.dispatchEvent(new Event('input')); }", text
        )
        self.wait_for_render()

    def rename_cluster(self, name):
        """Give the selected cluster `name`, through the curation controls."""
        self.scroll_into_view("#name")
        self.fill_input("#name", name)
        self.click_element("#rename")

    def get_texts(self, selector):
        """Return the text of every match of `selector`."""
        return self.tab.locator(selector).all_text_contents()

    def get_text(self, selector):
        """Return the text of the first match of `selector`, with its whitespace collapsed."""
        return " ".join(self.get_texts(selector)[0].split())

    def get_vertical_extent(self, selector):
        """Return the top and bottom of the element `selector`, in pixels from the top of the viewport."""
        box = self.tab.locator(selector).bounding_box()
        return box["y"], box["y"] + box["height"]

    def get_traces(self, chart_id):
        """Return the Plotly traces of the chart `chart_id`."""
        self.scroll_into_view(f"#{chart_id}")
        return self.evaluate("(id) => document.getElementById(id).data", chart_id)

    def get_pixels(self, selector):
        """Return the RGB values (height, width, 3) of the canvas `selector`."""
        self.scroll_into_view(selector)
        data_url = self.tab.locator(selector).evaluate("(node) => node.toDataURL()")
        png_bytes = b64decode(data_url.partition(",")[2])
        return np.asarray(Image.open(io.BytesIO(png_bytes)).convert("RGB"))

    def download_file(self, name):
        """Click a save button and return the file's path. `name` is a file name, such as `map.svg`, or an #id."""
        existing_paths = set(self.download_directory.iterdir())
        selector = name if name.startswith("#") else f"[data-save='{name}']"
        self.tab.dispatch_event(selector, "click")
        # Playwright misses Firefox's download events here, so the directory is polled.
        for _ in range(DOWNLOAD_POLL_COUNT):
            self.tab.wait_for_timeout(DOWNLOAD_POLL_INTERVAL_MS)
            new_paths = set(self.download_directory.iterdir()) - existing_paths
            if len(new_paths) == 1:
                (path,) = new_paths
                if path.suffix not in (".part", ".crdownload") and path.stat().st_size:
                    return path
        raise AssertionError(f"{name} was not saved: {self.errors}")

    def download_table(self, name):
        """Download `name`.tsv, and return it with its escaped formulas restored."""
        table = pd.read_csv(self.download_file(f"{name}.tsv"), sep="\t")
        return table.map(lambda value: unescape_formula(value) if isinstance(value, str) else value)


@pytest.fixture(scope="session")
def open_tab(tmp_path_factory):
    """Yield a function that returns a new `ReportPage` in "chromium" or "firefox", as found on PATH."""
    from playwright.sync_api import sync_playwright

    download_directory = tmp_path_factory.mktemp("downloads")

    @cache
    def launch_browser(name):
        """Launch the browser `name` once. If it is not installed, skip the test, or fail it in CI."""
        executable = next(filter(None, map(shutil.which, BROWSER_EXECUTABLES[name])), None)
        if not executable:
            stop_test = pytest.fail if os.environ.get("CI") else pytest.skip
            stop_test(f"{name} is not on PATH")
        options = {"args": CHROMIUM_ARGUMENTS} if name == "chromium" else {"channel": "moz-firefox"}
        return playwright[name].launch(
            executable_path=executable, downloads_path=download_directory, **options
        )

    with sync_playwright() as playwright:
        yield lambda name, **options: ReportPage(launch_browser(name), download_directory, **options)


@pytest.fixture
def open_report(open_tab):
    """Yield a function that opens a synthetic run's report in Chromium, and then check that it had no errors."""
    page = open_tab("chromium", height=1500)
    yield lambda run: page.open_url(run.write_report().as_uri())
    page.tab.close()
    assert page.errors == []
