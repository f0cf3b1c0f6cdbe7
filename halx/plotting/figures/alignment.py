"""Each batch's markers before and after alignment, population by population."""

from collections.abc import Sequence

import numpy as np
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from halx.numerics.arrays import Float64Array
from halx.plotting.colours import BATCH_COLOURS, MUTED_COLOUR, assign_group_colours, sort_levels
from halx.plotting.data.quality_tables import ALIGNMENT_STAGES, BatchQuantiles
from halx.plotting.font import SMALL_FONT_SIZE, measure_text_width
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_labels,
    draw_title,
    truncate_text,
)

QUANTILE_PANEL_COUNT = 4
HEATMAP_ROW_HEIGHT_INCHES = 0.17


def plot_alignment(quantiles: BatchQuantiles) -> Figure:
    """Plot a heatmap of the range between batches at each stage and, below, the `quantiles` that differ most."""
    populations = [truncate_text(population, 30) for population in quantiles.populations]
    markers = [truncate_text(marker, 30) for marker in quantiles.markers]
    colour_by_batch = assign_group_colours(sort_levels(quantiles.batches), BATCH_COLOURS)
    legend = ColourLegend.from_levels(list(colour_by_batch), list(colour_by_batch.values()))
    left = measure_text_width(populations) + 0.25
    height = HEATMAP_ROW_HEIGHT_INCHES * max(len(populations), 1)
    heatmaps_bottom = 0.6 + 2 * (height + 0.3) + measure_text_width(markers)
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, heatmaps_bottom + legend.height + 1.8)
    draw_title(figure, "Batch alignment: the gap between batches, within each population")
    if not populations:
        return figure

    ranges = quantiles.compute_batch_ranges()
    max_range = np.nan_to_num(ranges).max() or 1
    for index, stage in enumerate(ALIGNMENT_STAGES):
        axes = add_axes(figure, left, 0.6 + index * (height + 0.3), PAGE_WIDTH_INCHES - left - 0.85, height)
        sns.heatmap(
            ranges[..., index],
            vmin=0,
            vmax=max_range,
            cmap="Oranges",
            cbar=False,
            xticklabels=False,
            yticklabels=False,
            ax=axes,
        )
        axes.set_title(stage.capitalize(), loc="left", pad=3)
        draw_labels(axes, -0.2, np.arange(len(populations)) + 0.5, populations, align=1)
    draw_labels(axes, np.arange(len(markers)) + 0.5, len(populations) + 0.2, markers, align=1, vertical=True)
    colour_bar_axes = add_axes(figure, PAGE_WIDTH_INCHES - 0.72, 0.6, 0.1, 2 * height + 0.3)
    figure.colorbar(axes.collections[0], colour_bar_axes, label="Mean gap (transformed)")

    legend.draw(figure, 0.1, heatmaps_bottom - 0.15)
    batch_colours = [colour_by_batch[batch] for batch in quantiles.batches]
    panel_stride = (PAGE_WIDTH_INCHES - 0.2) / QUANTILE_PANEL_COUNT
    panel_top = heatmaps_bottom + legend.height + 0.1
    for index, (title, values) in enumerate(quantiles.select_largest_ranges(QUANTILE_PANEL_COUNT)):
        axes = add_axes(figure, 0.5 + index * panel_stride, panel_top, panel_stride - 0.4, 1.15)
        _draw_quantile_curves(axes, quantiles.levels, values, batch_colours)
        axes.set_title(truncate_text(title, 28), fontsize=SMALL_FONT_SIZE, pad=3)
    return figure


def _draw_quantile_curves(
    axes: Axes, levels: Float64Array, values: Float64Array, colours: Sequence[str]
) -> None:
    """Draw `values` (stages × batches × `levels`) in the batches' `colours`, with the stages side by side."""
    for index, stage in enumerate(ALIGNMENT_STAGES):
        axes.set_prop_cycle(color=colours)
        axes.plot(levels + 1.1 * index, values[index].T, lw=0.9)
        axes.text(
            0.05 + 0.52 * index,
            0.92,
            stage,
            size=SMALL_FONT_SIZE,
            color=MUTED_COLOUR,
            transform=axes.transAxes,
        )
    axes.set_xticks([0.1, 0.9, 1.2, 2], ["10", "90", "10", "90"])
    axes.set_xlabel("Percentile", fontsize=SMALL_FONT_SIZE)
    axes.locator_params(axis="y", nbins=3)
