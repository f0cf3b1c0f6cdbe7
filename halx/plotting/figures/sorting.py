"""A population's sorting gates, each on the held-out cells that reach it."""

from collections.abc import Mapping
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from numpy.typing import NDArray

from halx.cohort.panel import Marker
from halx.plotting.colours import CASE_COLOUR, TEXT_COLOUR, interpolate_colours
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_title,
    truncate_text,
)
from halx.populations.sorting.export import invert_transform
from halx.populations.sorting.strategy import NON_TARGET_EVENT, TARGET_EVENT, SortingStrategy

COLUMN_COUNT = 4
PANEL_SIDE_INCHES = 1.25
TARGET_COLOUR = CASE_COLOUR
NON_TARGET_COLOUR = "#5b6b80"
GATE_COLOUR = "#fff6dc"


def plot_sorting_gates(strategy: SortingStrategy, markers: Mapping[str, Marker]) -> Figure:
    """Plot a panel for each step of `strategy`. `markers` maps a marker's name to its transform, for the ticks."""
    row_stride = PANEL_SIDE_INCHES + 0.75
    column_stride = PANEL_SIDE_INCHES + 0.51
    figure = create_fixed_figure(
        PAGE_WIDTH_INCHES, 0.55 + row_stride * ceil(len(strategy.steps) / COLUMN_COUNT)
    )
    draw_title(figure, f"Sorting gates for {truncate_text(strategy.name, 90)}")
    colours = {
        "the population": TARGET_COLOUR,
        "other cells": NON_TARGET_COLOUR,
        "inside the gate": GATE_COLOUR,
    }
    ColourLegend(list(colours), list(colours.values()), PAGE_WIDTH_INCHES).draw(figure, 0.1, 0.32)
    scores = strategy.compute_scores()
    for index, (step, histograms) in enumerate(zip(strategy.steps, strategy.densities, strict=True)):
        row, column = divmod(index, COLUMN_COUNT)
        axes = add_axes(
            figure,
            0.48 + column_stride * column,
            0.75 + row_stride * row,
            PANEL_SIDE_INCHES,
            PANEL_SIDE_INCHES,
        )
        _draw_histogram(axes, histograms[TARGET_EVENT], histograms[NON_TARGET_EVENT], step.limits)
        axes.add_patch(Polygon(step.vertices, fc=GATE_COLOUR, zorder=-1))
        axes.add_patch(Polygon(step.vertices, fill=False, ec=TEXT_COLOUR, lw=0.9))
        for axis, marker_index, limits in zip((axes.xaxis, axes.yaxis), step[:2], step.limits.T, strict=True):
            _label_marker_axis(axis, markers[strategy.markers[marker_index]], *limits)
        axes.set(xlim=step.limits[:, 0], ylim=step.limits[:, 1])
        axes.set_title(
            f"{index + 1}. Purity {scores['purity'][index]:.0%}, yield {scores['yield'][index]:.0%}"
        )
    return figure


def _draw_histogram(axes: Axes, target_counts: NDArray, non_target_counts: NDArray, limits: NDArray) -> None:
    """Draw the counts (x bins × y bins) within `limits` (2 × axes), with purity as colour and count as opacity."""
    cell_counts = target_counts + non_target_counts
    rgb = interpolate_colours((NON_TARGET_COLOUR, TARGET_COLOUR), target_counts / np.maximum(cell_counts, 1))
    opacity = np.where(
        cell_counts > 0, 70 + 185 * np.log1p(cell_counts) / np.log1p(max(cell_counts.max(), 1)), 0
    )
    image = np.dstack([rgb, opacity]).astype(np.uint8).transpose(1, 0, 2)
    (left, bottom), (right, top) = limits
    axes.imshow(image, origin="lower", extent=(left, right, bottom, top), aspect="auto", interpolation="none")


def _label_marker_axis(axis: Axis, marker: Marker, lower: float, upper: float) -> None:
    """Label `axis` from `lower` to `upper` (transformed) in the raw units of `marker`: at 0 and at powers of ten."""
    axis.set_label_text(truncate_text(marker.name, 22))
    if marker.transform == "none":
        return
    grid = np.linspace(lower, upper, 256)
    positions = np.interp([0, *10.0 ** np.arange(8)], invert_transform(grid, marker), grid, np.nan, np.nan)
    labels = np.array(["0", "1", "10", *(f"10{exponent}" for exponent in "²³⁴⁵⁶⁷")])
    overlaps_zero = (positions > positions[0]) & (positions < positions[0] + (upper - lower) / 9)
    is_visible = np.isfinite(positions) & ~overlaps_zero
    axis.set_ticks(positions[is_visible], labels[is_visible])
