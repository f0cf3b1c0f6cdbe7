"""One entry of the page: a directory of figures and tables, and the values to set beside the published ones."""

import json
from collections.abc import Mapping
from pathlib import Path
from textwrap import fill
from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure
from matplotlib.patches import Rectangle

from halx.hal.settings import DEFAULT_SCALING, EmbeddingSettings, LinkageSettings
from halx.plotting.style import save_figure

type ExhibitValues = dict[str, dict[str, Any]]  # by row, then column; None where it was not run

SETTINGS_LABELS = {"paper": "paper's settings", "defaults": "defaults"}
NOTE_FONT_SIZE = 7


def save_with_note(figure: Figure, output_directory: Path, stem: str, note: str) -> None:
    """Write `figure` as `stem` in `output_directory`, with `note` (its data and settings) printed beneath it."""
    line_length = round(figure.get_figwidth() * 72 / (0.53 * NOTE_FONT_SIZE))
    if engine := figure.get_layout_engine():
        engine.execute(figure)
        figure.set_layout_engine("none")
    for legend in figure.legends:  # or it would follow the page's edge down onto the note
        legend.set_bbox_to_anchor((0, 0, 1, 1), figure.transFigure)
    figure.text(0.005, -0.005, fill(note, line_length), va="top", fontsize=NOTE_FONT_SIZE, color="#444444")
    figure.add_artist(Rectangle((0, 0), 1, 1, fill=False, linewidth=0))  # the page may grow, but not shrink
    with rc_context({"savefig.bbox": "tight", "savefig.pad_inches": 0.04}):
        save_figure(figure, output_directory / stem, simulated=False)


def write_result(output_directory: Path, note: str, values: ExhibitValues | None = None) -> None:
    """Write `note` and the formatted `values` to result.json in `output_directory`, for the page to read."""
    output_directory.mkdir(parents=True, exist_ok=True)
    formatted_values = {
        row: {column: _format_value(value) for column, value in row_values.items()}
        for row, row_values in (values or {}).items()
    }
    (output_directory / "result.json").write_text(json.dumps({"note": note, "values": formatted_values}))


def _format_value(value: Any) -> str | None:
    """Format a float to two decimals, as both papers do, and an integer with thousands separators."""
    if value is None or isinstance(value, str):
        return value
    return f"{value:.2f}" if isinstance(value, float) else f"{value:,}"


def get_embedding_name(settings: Mapping[str, Any]) -> str:
    """Return "t-SNE" or "UMAP", according to the HAL-x `settings`."""
    return "t-SNE" if EmbeddingSettings(**settings.get("embedding", {})).method == "tsne" else "UMAP"


def describe_settings(settings: Mapping[str, Any]) -> str:
    """Summarise the HAL-x `settings` in a phrase. Absent keys take their defaults."""
    embedding = EmbeddingSettings(**settings.get("embedding", {}))
    scaling = {"pooled": "one pooled scale", "per_marker": "per-marker z-scores"}[
        settings.get("scaling", DEFAULT_SCALING)
    ]
    classifier = LinkageSettings(**settings.get("linkage", {})).classifier
    return f"{scaling}, {get_embedding_name(settings)} of at most {embedding.cells:,} cells, {classifier} classifier"


def describe_paper_and_defaults(settings: Mapping[str, Any]) -> str:
    """Summarise the paper's HAL-x `settings` and the defaults."""
    return f"Paper's settings: {describe_settings(settings)}. Defaults: {describe_settings({})}."
