"""Each population's fraction of each sample: as dots by group, and as stacked bars."""

from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, Float64Array
from halx.plotting.data.sample_groups import SampleGroups
from halx.plotting.font import SMALL_FONT_SIZE, measure_text_width
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ROW_HEIGHT_INCHES,
    ColourLegend,
    add_axes,
    compute_jitter,
    create_fixed_figure,
    draw_labels,
    draw_rectangles,
    draw_title,
    truncate_text,
)
from halx.populations.model import Population, count_cells
from halx.populations.store import PopulationCounts

PANEL_GAP_INCHES = 0.15
MIN_PANEL_WIDTH_INCHES = 1.5
TARGET_HEIGHT_INCHES = 8.3  # rows are made taller until they fill this
STRIPE_COLOUR = "#f1f3f5"
MAX_LABELLED_SAMPLES = 64  # across a page
MAX_SEPARATED_BARS = 200  # more bars than this touch each other


def compute_sample_fractions(
    counts: PopulationCounts,
    populations: Sequence[Population],
    samples: Sequence[str],
    groups: SampleGroups,
    strata: SampleGroups,
) -> tuple[Float64Array, pd.DataFrame]:
    """Return the fraction of cells in `counts` (`samples` × `populations`), and the same as a long table.

    The table also gives each sample's level in `groups` and in `strata`.
    """
    row_by_sample = {sample: row for row, sample in enumerate(counts.samples)}
    leaf_counts = counts.leaf_counts[[row_by_sample[sample] for sample in samples]]
    cell_counts = count_cells(leaf_counts, populations)
    fractions = cell_counts / leaf_counts.sum(axis=1, keepdims=True)
    rows, columns = np.indices(cell_counts.shape).reshape(2, -1)
    table = {
        "sample": np.array(samples)[rows],
        "stratum": strata.get_sample_levels()[rows],
        "group": groups.get_sample_levels()[rows],
        "cluster": np.array([population.id for population in populations])[columns],
        "name": np.array([population.name for population in populations])[columns],
        "cells": cell_counts.ravel(),
        "fraction": fractions.ravel(),
    }
    return fractions, pd.DataFrame(table)


def plot_abundance(
    fractions: NDArray[np.floating],
    clusters: Sequence[Population],
    colours: Mapping[int, str],
    groups: SampleGroups,
    strata: SampleGroups,
    title: str,
) -> Figure:
    """Plot `fractions` (samples × `clusters`) on a logarithmic axis, by `groups`, with a panel for each of `strata`.

    `colours` are the clusters', by id.
    """
    min_exponent = int(np.floor(np.log10(100 * fractions[fractions > 0].min())).clip(max=0))
    exponents = range(min_exponent, 3)
    zero_position = min_exponent - 0.9  # a fraction of 0 has no logarithm, but must be visible
    log_percentages = np.log10(
        100 * fractions, out=np.full(fractions.shape, zero_position), where=fractions > 0
    )
    tick_labels = ["0", *(f"{10.0**exponent:g}" for exponent in exponents)]

    row_height = float(
        np.clip(TARGET_HEIGHT_INCHES / len(clusters), ROW_HEIGHT_INCHES, 1.5 * ROW_HEIGHT_INCHES)
    )
    cluster_legend = ColourLegend.from_clusters(clusters, colours, row_height)
    group_legend = ColourLegend.from_groups(groups)
    left = 0.1 + cluster_legend.width
    top = 0.5 + group_legend.height
    height = row_height * len(clusters)
    panel_stride = max((PAGE_WIDTH_INCHES - left) / len(strata.levels), MIN_PANEL_WIDTH_INCHES)
    panel_width = panel_stride - PANEL_GAP_INCHES
    figure = create_fixed_figure(left + panel_stride * len(strata.levels), top + height + 0.55)
    draw_title(figure, f"Abundance per sample: {title}")
    cluster_legend.draw(figure, 0.1, top)
    group_legend.draw(figure, 0.1, 0.3)

    stripe_tops = top + row_height * np.arange(0, len(clusters), 2)
    for stratum_code, stratum in enumerate(strata.levels):
        panel_left = left + panel_stride * stratum_code
        draw_rectangles(figure, panel_left, stripe_tops, (panel_width, row_height), STRIPE_COLOUR)
        axes = add_axes(figure, panel_left, top, panel_width, height, yticks=[], facecolor="none", zorder=2)
        _draw_group_strips(axes, log_percentages, strata.codes == stratum_code, groups)
        axes.set_xticks([zero_position, *exponents], tick_labels, fontsize=SMALL_FONT_SIZE - 1)
        axes.set(xlim=(zero_position - 0.3, 2.1), ylim=(len(clusters) - 0.5, -0.5))
        axes.set_xlabel("% of the sample's cells")
        if len(strata.levels) > 1:
            axes.set_title(truncate_text(stratum, 24), pad=3)
    return figure


def _draw_group_strips(
    axes: Axes, values: Float64Array, is_in_panel: BoolArray, groups: SampleGroups
) -> None:
    """Draw `values` (samples × clusters) of the samples in `is_in_panel`: a row per cluster, dodged by `groups`."""
    dot_area = 5.8 if len(values) < 100 else 2.3
    for group_code, colour in enumerate(groups.colours):
        group_values = values[is_in_panel & (groups.codes == group_code)]
        jitter = 0.6 * compute_jitter(len(group_values))[:, None]
        y = np.arange(values.shape[1]) + 0.8 * ((group_code + 0.5 + jitter) / len(groups.levels) - 0.5)
        # `stripplot` would make an artist for every cluster and group, and jitter with the global generator.
        sns.scatterplot(
            x=group_values.ravel(),
            y=y.ravel(),
            color=colour,
            s=dot_area,
            linewidth=0,
            alpha=0.8,
            rasterized=True,
            ax=axes,
        )


def plot_composition(
    fractions: NDArray[np.floating],
    names: Sequence[str],
    colours: Sequence[str],
    samples: Sequence[str],
    groups: SampleGroups,
    strata: SampleGroups,
    title: str,
) -> Figure:
    """Plot `fractions` (`samples` × populations) as stacked bars, sorted by `strata` and then by `groups`.

    `names` and `colours` are the populations'.
    """
    order = np.lexsort((groups.codes, strata.codes))
    sample_labels = (
        [truncate_text(samples[row], 28) for row in order] if len(order) <= MAX_LABELLED_SAMPLES else []
    )
    population_legend = ColourLegend(list(map(truncate_text, names)), colours, PAGE_WIDTH_INCHES - 0.1)
    group_legend = ColourLegend.from_groups(groups)
    left = 0.55
    width = PAGE_WIDTH_INCHES - 0.65
    top = 0.55 + group_legend.height
    height = 2.2
    bottom = top + height
    legend_top = bottom + 0.3 + measure_text_width(sample_labels, SMALL_FONT_SIZE - 1)
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, legend_top + population_legend.height + 0.2)
    draw_title(figure, f"Composition of each sample: {title}")
    group_legend.draw(figure, 0.1, 0.3)
    population_legend.draw(figure, 0.1, legend_top)

    axes = add_axes(figure, left, top, width, height, xticks=[], ylabel="% of the sample's cells")
    draw_stacked_bars(
        axes, 100 * fractions[order].T[::-1], colours[::-1]
    )  # from the top down, like the legend
    axes.set(xlim=(-0.5, len(order) - 0.5), ylim=(0, 100))
    bar_width = width / len(order)
    bar_lefts = left + bar_width * np.arange(len(order))
    if len(groups.levels) > 1:
        sample_colours = np.take(groups.colours, groups.codes[order])
        draw_rectangles(figure, bar_lefts, bottom + 0.04, (bar_width, 0.07), sample_colours)
    label_x = bar_lefts[: len(sample_labels)] + bar_width / 2
    draw_labels(
        figure, label_x, bottom + 0.15, sample_labels, align=1, size=SMALL_FONT_SIZE - 1, vertical=True
    )
    if len(strata.levels) > 1:
        starts = np.flatnonzero(np.diff(strata.codes[order], prepend=-1))
        draw_labels(
            figure, bar_lefts[starts], top - 0.09, [truncate_text(level, 24) for level in strata.levels]
        )
        axes.vlines(starts[1:] - 0.5, 0, 100, "black", lw=0.8)
    return figure


def draw_stacked_bars(axes: Axes, layers: Sequence[NDArray] | NDArray, colours: Sequence[str]) -> None:
    """Stack `layers` (layers × bars) in their `colours`, the first at the bottom, with bar i at x = i.

    Each layer is one polygon. Seaborn makes a patch for each bar and layer, which is slow for 1,000 samples.
    """
    bar_count = len(layers[0])
    if bar_count <= MAX_SEPARATED_BARS:
        half_width, corner_weights = 0.42, [0, 1, 1, 0]
    else:
        half_width, corner_weights = 0.5, [1, 1, 1, 1]
    x = (np.arange(bar_count)[:, None] + [-half_width, -half_width, half_width, half_width]).ravel()
    cumulative_heights = np.cumsum([np.zeros(bar_count), *layers], axis=0)
    boundaries = (cumulative_heights[:, :, None] * corner_weights).reshape(len(layers) + 1, -1)
    polygons = [
        np.column_stack([[*x, *x[::-1]], [*upper, *lower[::-1]]]) for lower, upper in pairwise(boundaries)
    ]
    axes.add_collection(PolyCollection(polygons, facecolors=colours, linewidths=0), autolim=False)
    axes.set(xlim=(-0.7, bar_count - 0.3), ylim=(0, 1.05 * boundaries.max() or 1))
