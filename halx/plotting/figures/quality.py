"""Quality control: each sample's retained and removed events, and the samples in each batch."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, IndexArray
from halx.plotting.colours import BATCH_COLOURS, TEXT_COLOUR, generate_distinct_colours
from halx.plotting.data.quality_tables import compute_gate_losses
from halx.plotting.data.sample_groups import SampleGroups
from halx.plotting.figures.abundance import MAX_LABELLED_SAMPLES, draw_stacked_bars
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

PANEL_LEFT_INCHES = 0.8
PANEL_WIDTH_INCHES = PAGE_WIDTH_INCHES - 0.9
PANEL_HEIGHT_INCHES = 1.1
PANEL_GAP_INCHES = 0.25
MAX_HORIZONTAL_BATCH_LABELS = 6


class _BarPanel(NamedTuple):
    """Stacked bars: each of `layers` has a height for every bar, and one of `colours`."""

    y_label: str
    layers: Sequence[NDArray]
    colours: Sequence[str]
    legend: ColourLegend


def plot_quality(
    events: pd.DataFrame,
    pregates: pd.DataFrame,
    is_flagged: BoolArray,
    groups: SampleGroups,
    batches: SampleGroups,
) -> Figure:
    """Plot each sample's cells, pre-gate losses and outliers, from `events` and `pregates` (the tables so named).

    `events`, `is_flagged`, `groups` and `batches` have the samples in the same order.
    """
    order = np.lexsort((groups.codes, batches.codes))
    events = events.iloc[order]
    flagged_indices = np.flatnonzero(is_flagged[order])
    panels = _build_sample_panels(events, pregates, groups, groups.codes[order])
    sample_labels = _build_bar_labels(events["sample"].tolist(), 24)
    batch_labels = _build_bar_labels(batches.levels, 16)
    has_batches = len(batches.levels) > 1
    has_vertical_batch_labels = len(batch_labels) > MAX_HORIZONTAL_BATCH_LABELS

    panels_bottom = 0.1 + sum(
        PANEL_HEIGHT_INCHES + PANEL_GAP_INCHES + panel.legend.height for panel in panels
    )
    labels_bottom = panels_bottom + measure_text_width(sample_labels, SMALL_FONT_SIZE - 1) + 0.45
    height = labels_bottom
    if has_batches:
        height += PANEL_HEIGHT_INCHES + 0.55
    if has_vertical_batch_labels:
        height += measure_text_width(batch_labels)
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, height)
    draw_title(
        figure, "Quality control. Flagged samples have a triangle" if is_flagged.any() else "Quality control"
    )

    batch_boundaries = np.flatnonzero(np.diff(batches.codes[order])) + 0.5 if batch_labels else np.empty(0)
    top = 0.1
    for panel in panels:
        panel.legend.draw(figure, PANEL_LEFT_INCHES, top + PANEL_GAP_INCHES - 0.04)
        top += PANEL_GAP_INCHES + panel.legend.height
        axes = _add_bar_axes(figure, top, panel)
        axes.vlines(batch_boundaries, *axes.get_ylim(), "black", lw=0.6)
        top += PANEL_HEIGHT_INCHES
    cells_axes = figure.axes[0]
    flag_y = events.cells.to_numpy()[flagged_indices] + 0.05 * cells_axes.get_ylim()[1]
    cells_axes.plot(flagged_indices, flag_y, "v", ms=3.5, mew=0, color=TEXT_COLOUR, clip_on=False)

    label_y = -0.04 * axes.get_ylim()[1]
    draw_labels(
        axes,
        range(len(sample_labels)),
        label_y,
        sample_labels,
        align=1,
        size=SMALL_FONT_SIZE - 1,
        vertical=True,
    )
    x_label = "1 sample" if len(events) == 1 else f"{len(events)} samples"
    if has_batches:
        x_label += ", in order of batch"
        axes = _add_bar_axes(figure, labels_bottom, _build_batch_panel(groups, batches))
        axes.set_xticks(
            range(len(batch_labels)), batch_labels, rotation=90 if has_vertical_batch_labels else 0
        )
        axes.locator_params(axis="y", integer=True)
        axes.set_xlabel("Batch")
    draw_labels(
        figure, PANEL_LEFT_INCHES + PANEL_WIDTH_INCHES / 2, labels_bottom - 0.27, [x_label], align=0.5, size=8
    )
    return figure


def _build_bar_labels(names: Sequence[str], max_length: int) -> list[str]:
    """Return `names` truncated to `max_length` characters, or none if there are too many to be legible."""
    return [truncate_text(name, max_length) for name in names] if len(names) <= MAX_LABELLED_SAMPLES else []


def _build_sample_panels(
    events: pd.DataFrame, pregates: pd.DataFrame, groups: SampleGroups, group_codes: IndexArray
) -> list[_BarPanel]:
    """Return the panels with a bar for each row of `events`, whose levels in `groups` are `group_codes`."""

    def split_by_group(values: NDArray) -> list[NDArray]:
        """Return one copy of `values` per group, with the other groups' elements set to 0."""
        return [np.where(group_codes == code, values, 0) for code in range(len(groups.levels))]

    group_legend = ColourLegend.from_groups(groups, PANEL_WIDTH_INCHES)
    panels = [_BarPanel("Cells kept", split_by_group(events.cells.to_numpy()), groups.colours, group_legend)]
    losses = compute_gate_losses(events, pregates)
    if losses:
        gate_colours = generate_distinct_colours(len(losses), BATCH_COLOURS)
        gate_legend = ColourLegend.from_levels(list(losses), gate_colours, PANEL_WIDTH_INCHES)
        panels.append(_BarPanel("% of events\npre-gated", list(losses.values()), gate_colours, gate_legend))
    outlier_layers = split_by_group(100 * events.outlier_share.to_numpy())
    panels.append(
        _BarPanel("% of cells\nthat are outliers", outlier_layers, groups.colours, ColourLegend([], []))
    )
    return panels


def _build_batch_panel(groups: SampleGroups, batches: SampleGroups) -> _BarPanel:
    """Return the panel that counts the samples in each of `batches` by `groups`."""
    sample_counts = [
        np.bincount(batches.codes[groups.codes == code], minlength=len(batches.levels))
        for code in range(len(groups.levels))
    ]
    return _BarPanel("Samples", sample_counts, groups.colours, ColourLegend([], []))


def _add_bar_axes(figure: Figure, top: float, panel: _BarPanel) -> Axes:
    """Add axes `top` inches down `figure`, and draw the bars of `panel` on them."""
    axes = add_axes(
        figure, PANEL_LEFT_INCHES, top, PANEL_WIDTH_INCHES, PANEL_HEIGHT_INCHES, ylabel=panel.y_label
    )
    draw_stacked_bars(axes, panel.layers, panel.colours)
    axes.set_xticks([])
    axes.yaxis.set_major_formatter("{x:,.10g}")
    return axes
