"""The style that every figure shares, and the files that a figure is saved as."""

from collections.abc import Mapping
from functools import cache
from os import PathLike
from typing import TYPE_CHECKING, Any

import matplotlib
from matplotlib.axis import XAxis, YAxis
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from matplotlib.ticker import NullFormatter, StrMethodFormatter

from halx.io.atomic import write_atomically
from halx.io.tables import build_simulated_column, write_table
from halx.plotting.colours import MUTED_COLOUR, generate_distinct_colours
from halx.plotting.font import SMALL_FONT_SIZE, register_font
from halx.plotting.text import TextLabels

if TYPE_CHECKING:
    from pandas import DataFrame

DEFAULT_PALETTE = generate_distinct_colours(48)
FIGURE_DPI = 200
STYLE: dict[Any, Any] = {
    "font.size": 8,
    "axes.prop_cycle": cycler(color=DEFAULT_PALETTE),
    "axes.titlesize": 8,
    "axes.titley": 1.0,  # or Matplotlib measures every tick label to position a title
    "xtick.labelsize": SMALL_FONT_SIZE,
    "ytick.labelsize": SMALL_FONT_SIZE,
    "axes.linewidth": 0.6,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,  # text that a drawing program can edit
    "pdf.compression": 2,
    "text.hinting": "none",
    "text.parse_math": False,  # a dollar sign in a user's sample or marker name is text
    "axes.formatter.use_mathtext": False,
}


def get_cluster_colour(cluster_id: int) -> str:
    """Return a hex colour by `cluster_id` alone, for labels that are not the populations of a run."""
    return DEFAULT_PALETTE[cluster_id % len(DEFAULT_PALETTE)]


@cache
def _apply_style() -> None:
    """Set Matplotlib's defaults for this process."""
    matplotlib.rcParams.update(STYLE | {"font.family": register_font()})


def create_figure(width: float = 7.0, height: float = 4.5) -> Figure:
    """Return an empty figure of `width` by `height` inches, whose subplots are laid out automatically."""
    _apply_style()
    return Figure(figsize=(width, height), dpi=FIGURE_DPI, layout="constrained")


def set_log_scale(axis: XAxis | YAxis) -> None:
    """Make `axis` logarithmic, with plain tick labels: Matplotlib's default labels need mathtext, which is off."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    axis.set_major_formatter(StrMethodFormatter("{x:,.10g}"))
    axis.set_minor_formatter(NullFormatter())


def save_figure(
    figure: Figure,
    stem: str | PathLike[str],
    simulated: bool,
    table: Mapping[str, Any] | DataFrame | None = None,
) -> None:
    """Write `figure` as `stem`.png and `stem`.pdf, and the `table` of its data as `stem`.tsv.

    If `simulated`, all three say so.
    """
    if simulated:
        x = figure.get_figwidth() - 0.05
        figure.add_artist(
            TextLabels(
                x, 0.08, ["Simulated data"], figure.dpi_scale_trans, align=1, size=8, colour=MUTED_COLOUR
            )
        )
    with write_atomically(f"{stem}.png") as temporary_path:
        figure.savefig(temporary_path, pil_kwargs={"compress_level": 1})
    figure.set_layout_engine(None)  # the PDF reuses the PNG's layout, which is half the cost of a figure
    with write_atomically(f"{stem}.pdf") as temporary_path:
        figure.savefig(temporary_path, metadata={"CreationDate": None})
    if table is not None:
        columns = dict(table.items())
        row_count = len(next(iter(columns.values())))
        write_table(f"{stem}.tsv", columns | build_simulated_column(simulated, row_count))
