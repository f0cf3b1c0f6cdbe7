"""The size and speed of a finished run's report: `python -m benchmarks.report results/<name>`.

Times are the CPU time of the page's main thread in headless Chromium without a GPU, beside wall time. An action is
timed from its event until the next frame is drawn.
"""

import shutil
import sys
from collections.abc import Iterator
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, CDPSession, Playwright, sync_playwright

from benchmarks.markdown_tables import print_table

CHROMIUM_FLAGS = ["--disable-gpu", "--disable-background-networking", "--disable-component-update"]
REPEAT_COUNT = 9
WAIT_FOR_FRAMES = (
    "async () => { for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame); }"
)
# Each step uses another element, option or value. The result is the wall time in milliseconds.
PERFORM_ACTION = """async ([selector, step, stepCount]) => {
  const selectIndex = (count) => (1 + (count > stepCount ? Math.floor((count * step) / stepCount) : step)) % count;
  const nodes = document.querySelectorAll(selector);
  const node = nodes[selectIndex(nodes.length)];
  const start = performance.now();
  if (node.options) node.selectedIndex = selectIndex(node.options.length);
  if (node.type === "range") node.value = node.max * (step + 1) / stepCount;
  if (node.type === "text") { node.value = `name ${step}`; node.form.requestSubmit(); }
  else node.dispatchEvent(new Event(node.options || node.type === "range" ? "input" : "click"));
  await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
  return performance.now() - start;
}"""
# The attribute of <body> in which the page stores the wall time of each stage of loading.
LOADING_STAGES = {"Opening, to the first screen": "data-open", "Opening, to every panel": "data-ready"}
# Each action's URL fragment, which selects the view, and the selector of the elements that receive its event.
ACTIONS = {
    "A comparison": ("findings", "#comparison-tabs:not([hidden]) button"),
    "A finding": ("findings", "#finding-list tbody tr"),
    "A depth's button": ("clusters", "#depth-buttons button:not([hidden])"),
    "A cluster": ("clusters", "#hierarchy .row"),
    "The map's colouring": ("clusters", "#colouring"),
    "Renaming": ("clusters", "#name"),
    "A depth's button, at the heatmap": ("markers", "#depth-buttons button:not([hidden])"),
    "A depth's button, at abundance": ("samples", "#depth-buttons button:not([hidden])"),
    "Two markers: a population": ("cells", "#population"),
    "Two markers: a marker": ("cells", "#across"),
    "Two markers: a sample": ("cells", "#sample"),
    "A table of tests": ("statistics", "#test-tabs button:not([hidden])"),
    "A test of state": ("at=statistics&table=state", "#test-list tbody tr"),
    "A test of AUC": ("at=statistics&table=auc", "#test-list tbody tr"),
    "The tests' marker": ("at=statistics&table=auc", "#test-marker"),
    "Densities: a marker": ("densities", "#density-marker"),
    "A pre-gate on each sample": ("pregates", "#pregate"),
    "The slider, to every leaf": ("clusters", "#depth"),
}


def launch_browser(playwright: Playwright) -> Browser:
    """Launch headless Chromium without a GPU or background network traffic."""
    return playwright.chromium.launch(executable_path=shutil.which("chromium"), args=CHROMIUM_FLAGS)


def read_cpu_milliseconds(session: CDPSession) -> float:
    """Return the cumulative CPU time of the main thread of the page that `session` is attached to."""
    metrics = session.send("Performance.getMetrics")["metrics"]
    return 1000 * next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


def measure_report(report_path: Path) -> Iterator[tuple[str, int, int | str, int]]:
    """Yield each loading stage and action of `report_path`, with its median CPU, maximum CPU and median wall ms."""
    with sync_playwright() as playwright:
        page = launch_browser(playwright).new_page(viewport={"width": 1366, "height": 900})
        session = page.context.new_cdp_session(page)
        session.send("Performance.enable", {"timeDomain": "threadTicks"})
        page.goto(report_path.as_uri(), wait_until="commit")
        for name, attribute in LOADING_STAGES.items():
            page.wait_for_selector(f"body[{attribute}]", state="attached")
            cpu_time = read_cpu_milliseconds(session)
            wall_time = float(page.get_attribute("body", attribute) or 0)
            yield name, round(cpu_time), "", round(wall_time)
        for name, (fragment, selector) in ACTIONS.items():
            if not page.locator(selector).count():
                continue
            page.evaluate("(fragment) => { location.hash = fragment; }", fragment)
            cpu_times = []
            wall_times = []
            for step in range(REPEAT_COUNT):
                page.evaluate(WAIT_FOR_FRAMES)
                cpu_start = read_cpu_milliseconds(session)
                wall_times.append(page.evaluate(PERFORM_ACTION, [selector, step, REPEAT_COUNT]))
                cpu_times.append(read_cpu_milliseconds(session) - cpu_start)
            yield name, round(median(cpu_times)), round(max(cpu_times)), round(median(wall_times))


def main() -> None:
    """Print the size and timings of the report in the results directory on the command line."""
    report_path = Path(sys.argv[1], "report.html").resolve()
    header = ["action", "median CPU, ms", "longest CPU, ms", "median wall, ms"]
    print_table(f"A report of {report_path.stat().st_size / 1e6:.1f} MB", header, measure_report(report_path))


if __name__ == "__main__":
    main()
