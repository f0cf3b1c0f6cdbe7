"""A grid with a panel for each of a comparison's top tests."""

from collections.abc import Sequence
from math import ceil
from textwrap import wrap

import numpy as np
from matplotlib.figure import Figure

from halx.plotting.figures.comparison_data import TestRow, format_stratum_suffix
from halx.plotting.font import SMALL_FONT_SIZE
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_labels,
    draw_title,
)
from halx.populations.sources.cell_types import CELL_TYPES_SOURCE
from halx.populations.sources.hal import HALX_SOURCE

PANEL_HEIGHT_INCHES = 1.35
TITLE_LINE_HEIGHT_INCHES = 0.115


def format_population_title(test: TestRow, line_length: int) -> list[str]:
    """Return the population and stratum of `test`, on up to three lines of `line_length` characters."""
    name = test.name
    if test.method == HALX_SOURCE.method:
        name = f"Cluster {test.cluster}, {name}"
    elif test.method == CELL_TYPES_SOURCE.method:  # only there is a slash always a path separator
        name = name.rpartition("/")[2]
    title = name + format_stratum_suffix(test.stratum)
    return wrap(title, line_length, max_lines=3, placeholder="…", break_on_hyphens=False)


def create_panel_grid(
    title: str,
    panel_titles: Sequence[Sequence[str]],
    column_count: int,
    legend: ColourLegend,
    bottom_margin: float,
) -> Figure:
    """Return a page-wide figure with `title` and `legend`, and axes in `column_count` columns.

    Each of the axes has its lines of `panel_titles` above it, and `bottom_margin` inches below it.
    """
    column_stride = (PAGE_WIDTH_INCHES - 0.05) / column_count
    title_height = TITLE_LINE_HEIGHT_INCHES * max(map(len, panel_titles)) + 0.05
    row_stride = title_height + PANEL_HEIGHT_INCHES + bottom_margin
    grid_top = 0.35 + (legend.height if legend.names else 0)
    figure = create_fixed_figure(
        PAGE_WIDTH_INCHES, grid_top + row_stride * ceil(len(panel_titles) / column_count) + 0.1
    )
    draw_title(figure, title)
    legend.draw(figure, 0.1, 0.28)
    for index, lines in enumerate(panel_titles):
        row, column = divmod(index, column_count)
        left = column_stride * column + 0.52
        top = grid_top + row_stride * row + title_height
        line_y = top - 0.1 - TITLE_LINE_HEIGHT_INCHES * np.arange(len(lines))[::-1]
        draw_labels(
            figure, left + (column_stride - 0.8) / 2, line_y, lines, align=0.5, size=SMALL_FONT_SIZE - 0.5
        )
        add_axes(figure, left, top, column_stride - 0.58, PANEL_HEIGHT_INCHES)
    return figure
