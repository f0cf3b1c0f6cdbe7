"""The rendering of the report's templates, style sheet and scripts into a single HTML file."""

import zlib
from base64 import b64encode
from collections.abc import Iterable, Mapping
from importlib.resources import files
from pathlib import Path

from jinja2 import Environment, FileSystemLoader, StrictUndefined

TEMPLATE_DIRECTORY = Path(__file__).with_name("templates")
SCRIPT_DIRECTORY = Path(__file__).with_name("scripts")
# The scripts share a scope. Until `start` runs, each uses only those before it.
SCRIPT_NAMES = (
    *("elements", "colours", "cohort", "state", "saving", "link", "tables", "charts", "dots"),
    *("curation", "naming", "depth", "hierarchy", "embedding", "profile", "heatmap", "abundance"),
    *("events", "strategy", "pairs"),
    *("comparisons", "wording", "evidence", "findings", "prediction", "statistics"),
    *("references", "gating", "variability", "quality", "samples", "start"),
)


def render_page(context: Mapping[str, object], data: Mapping[str, object]) -> str:
    """Return the page's HTML. `context` has the templates' variables, which are escaped; `data` is the JSON."""
    environment = Environment(
        loader=FileSystemLoader(TEMPLATE_DIRECTORY),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.policies["json.dumps_kwargs"] = {"separators": (",", ":"), "allow_nan": False}
    environment.filters["counted"] = format_count
    environment.filters["listed"] = format_list
    plotly_source = files("plotly").joinpath("package_data/plotly.min.js").read_bytes()
    scripts = [(SCRIPT_DIRECTORY / f"{name}.js").read_text(encoding="utf-8") for name in SCRIPT_NAMES]
    return environment.get_template("report.html").render(
        context,
        data=data,
        style=(TEMPLATE_DIRECTORY / "report.css").read_text(encoding="utf-8"),
        plotly=b64encode(zlib.compress(plotly_source)).decode(),
        script="\n".join(scripts),
    )


def format_count(count: int, noun: str, plural: str = "") -> str:
    """Return `count` followed by `noun`, or by its `plural`, which defaults to `noun` with an s."""
    if count == 1:
        return f"{count} {noun}"
    return f"{count:,} {plural or noun + 's'}"


def format_list(items: Iterable[object]) -> str:
    """Return `items` as an English list, such as "a, b and c"."""
    words = [str(item) for item in items]
    if len(words) < 2:
        return "".join(words)
    return f"{', '.join(words[:-1])} and {words[-1]}"
