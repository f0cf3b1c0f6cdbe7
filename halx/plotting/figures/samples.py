"""The samples side by side: their map, their markers' densities and their pre-gates."""

from collections.abc import Sequence
from math import ceil

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, StringArray, UInt8Array
from halx.plotting.colours import MUTED_COLOUR, TEXT_COLOUR
from halx.plotting.data.gate_tiles import GateTiles
from halx.plotting.data.sample_groups import SampleGroups
from halx.plotting.font import SMALL_FONT_SIZE
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_image,
    draw_labels,
    draw_polylines,
    draw_title,
    truncate_text,
)

COLUMN_COUNT = 8
MAX_NAMED_SAMPLES = 12
MAX_CURVES = 60  # for the flagged samples, and for the others
MAX_TILES = 32
TILE_STRIDE_PIXELS = 80
TILE_SIDE_PIXELS = 66
TILE_TITLE_PIXELS = 12
RETAINED_RGB = (70, 96, 128)
REMOVED_RGB = (213, 94, 0)
BACKGROUND_RGB = (244, 246, 248)


def plot_samples(
    quality: pd.DataFrame, histograms: NDArray, markers: Sequence[str], groups: SampleGroups
) -> Figure:
    """Plot the samples' map in `quality` (sample_quality.tsv) and their `histograms`, coloured by `groups`.

    `histograms` are fractions of cells (samples × `markers` × bins). All three have the samples in one order.
    """
    row_count = ceil(len(markers) / COLUMN_COUNT)
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, 3.9 + 0.7 * row_count)
    draw_title(figure, "Samples: their map, and each marker's density. Flagged samples are in black")
    ColourLegend.from_groups(groups, max_width=0).draw(figure, 5.8, 0.45)
    is_flagged = (quality.flagged == "yes").to_numpy()
    colours = np.array(groups.colours)[groups.codes]
    _draw_sample_map(add_axes(figure, 0.7, 0.45, 5, 2.5), quality, is_flagged, colours)

    density_axes = add_axes(figure, 0.2, 3.55, PAGE_WIDTH_INCHES - 0.4, 0.7 * row_count)
    density_axes.set(xlim=(0, COLUMN_COUNT), ylim=(row_count, 0))
    density_axes.set_axis_off()
    unflagged_rows = np.flatnonzero(~is_flagged)[:: len(is_flagged) // MAX_CURVES + 1]
    visible_rows = np.append(unflagged_rows, np.flatnonzero(is_flagged)[:MAX_CURVES])
    curve_colours = np.where(is_flagged, TEXT_COLOUR, colours)
    _draw_densities(density_axes, histograms[visible_rows], markers, curve_colours[visible_rows])
    return figure


def _draw_sample_map(axes: Axes, quality: pd.DataFrame, is_flagged: BoolArray, colours: StringArray) -> None:
    """Draw each row of `quality` in its one of `colours`, and outline and name those in `is_flagged`."""
    sns.scatterplot(quality, x="x", y="y", c=colours, s=18, linewidth=0, ax=axes)
    flagged = quality[is_flagged]
    axes.scatter(flagged.x, flagged.y, s=18, facecolor="none", edgecolor=TEXT_COLOUR, linewidth=1.2)
    for row in flagged.head(MAX_NAMED_SAMPLES).itertuples():
        name = truncate_text(row.sample, 20)
        axes.annotate(name, (row.x, row.y), (4, 3), textcoords="offset points", fontsize=SMALL_FONT_SIZE)
    axes.set_aspect("equal", adjustable="datalim")
    axes.set(xlabel="MDS 1", ylabel="MDS 2")


def _draw_densities(axes: Axes, histograms: NDArray, markers: Sequence[str], colours: StringArray) -> None:
    """Draw `histograms` (samples × `markers` × bins) in the samples' `colours`, in a unit square per marker."""
    rows, columns = np.divmod(np.arange(len(markers)), COLUMN_COUNT)
    bin_count = histograms.shape[2]
    heights = np.sqrt(histograms)
    y = rows[:, None] + 0.95 - 0.7 * heights / heights.max(axis=(0, 2), keepdims=True)
    x = np.broadcast_to(columns[:, None] + np.linspace(0, 0.9, bin_count), y.shape)
    for colour in dict.fromkeys(colours):
        has_colour = colours == colour
        curve_x = x[has_colour].reshape(-1, bin_count)
        curve_y = y[has_colour].reshape(-1, bin_count)
        draw_polylines(axes, curve_x, curve_y, color=colour, lw=0.35)
    draw_labels(axes, columns, rows + 0.15, [truncate_text(marker, 14) for marker in markers])
    caption = "Transformed intensity from left to right; heights are square roots of densities"
    draw_labels(axes, 0, -0.12, [caption], colour=MUTED_COLOUR)


def plot_pregates(gates: Sequence[GateTiles], samples: Sequence[str]) -> Figure:
    """Plot each of `gates` on each of `samples` or, of a large cohort, on the MAX_TILES that lose most to it."""
    row_count = ceil(min(len(samples), MAX_TILES) / COLUMN_COUNT)
    width = PAGE_WIDTH_INCHES - 0.2
    height = row_count * width / COLUMN_COUNT
    gate_stride = 0.3 + height
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, 0.6 + gate_stride * len(gates))
    selection = f", in the {MAX_TILES} samples that lose most" if len(samples) > MAX_TILES else ""
    draw_title(figure, f"Pre-gates{selection}. Removed events are orange")
    for index, (gate, (x_title, y_title), sample_points) in enumerate(gates):
        top = 0.65 + index * gate_stride
        draw_labels(
            figure, 0.1, top - 0.1, [truncate_text(f"{gate}: {y_title} against {x_title}", 100)], size=8
        )
        removed_fractions = [(points[:, 2] == 0).sum() / max(len(points), 1) for points in sample_points]
        visible_indices = np.sort(np.argsort(np.negative(removed_fractions), kind="stable")[:MAX_TILES])
        _draw_tile_grid(
            add_axes(figure, 0.1, top, width, height),
            [sample_points[sample_index] for sample_index in visible_indices],
            [truncate_text(samples[sample_index], 16) for sample_index in visible_indices],
        )
    return figure


def _draw_tile_grid(axes: Axes, sample_points: Sequence[UInt8Array], titles: Sequence[str]) -> None:
    """Fill `axes` with a tile for each of `sample_points` (as in GateTiles), under its one of `titles`."""
    rows, columns = np.divmod(np.arange(len(titles)), COLUMN_COUNT)
    tops = rows * TILE_STRIDE_PIXELS + TILE_TITLE_PIXELS
    lefts = columns * TILE_STRIDE_PIXELS
    height = ceil(len(titles) / COLUMN_COUNT) * TILE_STRIDE_PIXELS
    width = COLUMN_COUNT * TILE_STRIDE_PIXELS
    image = np.full((height, width, 4), 255, np.uint8)
    for top, left, points in zip(tops, lefts, sample_points, strict=True):
        tile = image[top : top + TILE_SIDE_PIXELS, left : left + TILE_SIDE_PIXELS, :3]
        tile[:] = BACKGROUND_RGB
        for is_inside, rgb in ((1, RETAINED_RGB), (0, REMOVED_RGB)):
            x, y = points[points[:, 2] == is_inside, :2].T.astype(int) * TILE_SIDE_PIXELS // 256
            tile[TILE_SIDE_PIXELS - 1 - y, x] = rgb
    draw_image(axes, image)
    draw_labels(axes, lefts, tops - TILE_TITLE_PIXELS / 2, titles, size=SMALL_FONT_SIZE - 1)
    axes.set(xlim=(0, width), ylim=(height, 0))
    axes.set_axis_off()
