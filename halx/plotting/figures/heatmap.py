"""Each population's median of each marker, beside its percentage of the cells."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.numerics.arrays import IndexArray, Int64Array
from halx.plotting.colours import MARKER_COLOUR_SCALE, MUTED_COLOUR, interpolate_colours
from halx.plotting.data.embedding_sample import EmbeddingSample, scale_to_limits
from halx.plotting.font import POINTS_PER_INCH, SMALL_FONT_SIZE, measure_text_width
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ROW_HEIGHT_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_image,
    draw_labels,
    draw_marker_colour_bar,
    draw_polylines,
    draw_title,
)
from halx.populations.model import Population, count_cells

MIN_COLUMN_WIDTH_INCHES = 0.08
MAX_COLUMN_WIDTH_INCHES = 0.25


class HeatmapData(NamedTuple):
    """The values that a heatmap displays."""

    populations: Sequence[Population]
    fractions: Sequence[float] | NDArray[np.floating]  # of all cells, in each population
    markers: Sequence[str]
    medians: NDArray[np.floating]  # populations × markers, transformed; NaN is left blank
    limits: NDArray[np.floating]  # 2 × markers: the ends of each marker's colour scale
    state_markers: Collection[str] = ()

    def to_table(self) -> pd.DataFrame:
        """Return a row for each population and marker, with the median before and after scaling."""
        rows, columns = np.indices(self.medians.shape).reshape(2, -1)
        markers = [self.markers[column] for column in columns]
        table = {
            "cluster": [self.populations[row].id for row in rows],
            "name": [self.populations[row].name for row in rows],
            "fraction": np.asarray(self.fractions)[rows],
            "marker": markers,
            "role": ["state" if marker in self.state_markers else "type" for marker in markers],
            "median": self.medians.ravel().astype(float).round(4),
            "scaled": scale_to_limits(self.medians, self.limits).ravel().astype(float).round(4),
        }
        return pd.DataFrame(table)


def build_cluster_heatmap_data(
    embedding_sample: EmbeddingSample,
    marker_order: Sequence[int],
    clusters: Sequence[Population],
    leaf_counts: Int64Array,
    state_markers: Collection[str] = (),
) -> HeatmapData:
    """Return the medians of `clusters` in `embedding_sample`, for its markers at the indices `marker_order`.

    `leaf_counts` are samples × leaves.
    """
    return HeatmapData(
        populations=clusters,
        fractions=count_cells(leaf_counts, clusters).sum(axis=0) / leaf_counts.sum(),
        markers=[embedding_sample.markers[index] for index in marker_order],
        medians=embedding_sample.get_medians([cluster.id for cluster in clusters])[:, marker_order],
        limits=embedding_sample.limits[:, marker_order],
        state_markers=state_markers,
    )


def plot_heatmap(heatmap: HeatmapData, legend: ColourLegend, title: str) -> Figure:
    """Plot `heatmap`, with `legend` as its row labels, and state markers on the right.

    The figure is wider than a page only if the labels would leave the columns less than their minimum width.
    """
    is_state = np.array([marker in heatmap.state_markers for marker in heatmap.markers])
    marker_columns = (
        np.argsort(np.argsort(is_state, kind="stable")) + is_state
    )  # a blank column precedes the state
    column_count = int(marker_columns.max()) + 1
    row_count = len(heatmap.populations)
    available_width = PAGE_WIDTH_INCHES - 0.65 - legend.width
    column_width = float(
        np.clip(available_width / column_count, MIN_COLUMN_WIDTH_INCHES, MAX_COLUMN_WIDTH_INCHES)
    )
    font_size = min(SMALL_FONT_SIZE, round(POINTS_PER_INCH * column_width / 1.1, 1))
    left = 0.1 + legend.width
    right = left + column_width * column_count
    top = 0.45 + max(measure_text_width(heatmap.markers, font_size), 0.15)
    bottom = top + ROW_HEIGHT_INCHES * row_count
    figure = create_fixed_figure(max(PAGE_WIDTH_INCHES, round(right + 0.55, 2)), bottom + 0.6)
    draw_title(figure, title)
    legend.draw(figure, 0.1, top)
    axes = add_axes(figure, left, top, right - left, bottom - top)
    _draw_tiles(axes, scale_to_limits(heatmap.medians, heatmap.limits), marker_columns)

    marker_x = left + column_width * (marker_columns + 0.5)
    draw_labels(figure, marker_x, top - 0.04, heatmap.markers, size=font_size, vertical=True)
    if is_state.any():
        role_x = [marker_x[~is_state].mean(), marker_x[is_state].mean()]
        draw_labels(figure, role_x, bottom + 0.1, ["Type markers", "State"], align=0.5, colour=MUTED_COLOUR)
    percentages = [f"{100 * fraction:#.3g}".rstrip(".") for fraction in heatmap.fractions]
    percentage_y = top + ROW_HEIGHT_INCHES * (np.arange(row_count + 1) - 0.5)
    draw_labels(figure, right + 0.47, percentage_y, ["% cells", *percentages], align=1)
    draw_marker_colour_bar(figure, bottom + 0.25, MARKER_COLOUR_SCALE, "Median, on each marker's own scale")
    return figure


def _draw_tiles(axes: Axes, values: NDArray[np.floating], marker_columns: IndexArray) -> None:
    """Fill `axes` with `values` (rows × markers, from 0 to 1), each marker in its column of `marker_columns`.

    The tiles are an image. Seaborn's heatmap writes a path to the PDF for each of thousands of them.
    """
    row_count = len(values)
    column_count = int(marker_columns.max()) + 1
    rgb = interpolate_colours(MARKER_COLOUR_SCALE, np.nan_to_num(values))
    image = np.full((row_count, column_count, 4), 255, np.uint8)
    image[:, marker_columns, :3] = np.where(np.isnan(values)[..., None], 255, rgb)
    draw_image(axes, image)
    draw_polylines(axes, np.arange(1, column_count)[:, None], [0, row_count], color="white", lw=0.4)
    draw_polylines(axes, [0, column_count], np.arange(1, row_count)[:, None], color="white", lw=0.4)
    axes.set(xlim=(0, column_count), ylim=(row_count, 0))
    axes.set_axis_off()
