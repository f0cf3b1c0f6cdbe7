"""The screenshot at the top of the README: `python -m benchmarks.report_screenshot results/simulated`."""

import io
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

from benchmarks.report import launch_browser

WIDTH = 1280


def capture_screenshot(report_path: Path) -> bytes:
    """Return a PNG of the report at `report_path`, from its top to the bottom of the cluster explorer."""
    with sync_playwright() as playwright:
        browser = launch_browser(playwright)
        page = browser.new_page(viewport={"width": WIDTH, "height": 1600}, device_scale_factor=1.5)
        page.goto(report_path.as_uri())
        page.wait_for_selector("body[data-ready]")
        height = page.eval_on_selector(".explorer", "(node) => node.getBoundingClientRect().bottom")
        return page.screenshot(full_page=True, clip={"x": 0, "y": 0, "width": WIDTH, "height": height + 6})


def main() -> None:
    """Write docs/report.png, in 256 colours, from the results directory on the command line."""
    screenshot = capture_screenshot(Path(sys.argv[1], "report.html").resolve())
    image = Image.open(io.BytesIO(screenshot)).convert("RGB")
    image.quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=2000).save("docs/report.png", optimize=True)


if __name__ == "__main__":
    main()
