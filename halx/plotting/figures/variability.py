"""The figure of variance components."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from halx.plotting.colours import MUTED_COLOUR
from halx.plotting.font import SMALL_FONT_SIZE, measure_text_width
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ROW_HEIGHT_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_labels,
    truncate_text,
)
from halx.plotting.style import DEFAULT_PALETTE

VARIANCE_COMPONENT_LABELS = {"var_subject": "Subject", "var_centre": "Centre", "var_residual": "Residual"}
COMPONENT_COLOURS = DEFAULT_PALETTE[: len(VARIANCE_COMPONENT_LABELS)]
METHOD_TITLES = {"manual": "Manual gates", "halx": "HAL-x", "table": "Table of counts"}
PANEL_GAP_INCHES = 0.55
MAX_NAME_LENGTH = 50


def plot_variance_components(table: pd.DataFrame) -> Figure:
    """Plot `table` (variability.tsv), with a panel for each method and another for its phenotypes.

    Populations are sorted by variance between centres. One that could not be fitted has the reason instead of a bar.
    """
    panels = table.groupby(["method", table["kind"] == "phenotype"], sort=False)
    left = 0.2 + measure_text_width(_format_row_labels(table))
    figure = create_fixed_figure(
        PAGE_WIDTH_INCHES, 0.5 + ROW_HEIGHT_INCHES * len(table) + PANEL_GAP_INCHES * len(panels)
    )
    legend = ColourLegend(list(VARIANCE_COMPONENT_LABELS.values()), COMPONENT_COLOURS, PAGE_WIDTH_INCHES)
    legend.draw(figure, left, 0.1)
    top = 0.55
    for (method, is_phenotype), panel_rows in panels:
        rows = panel_rows.sort_values("var_centre", ascending=False, kind="stable")
        height = ROW_HEIGHT_INCHES * len(rows)
        axes = add_axes(figure, left, top, PAGE_WIDTH_INCHES - left - 0.15, height)
        _draw_component_bars(axes, rows)
        axes.set(xlim=(0, None), yticks=[])
        row_y = top + ROW_HEIGHT_INCHES * (np.arange(len(rows)) + 0.5)
        draw_labels(figure, left - 0.05, row_y, _format_row_labels(rows), align=1)
        reasons = [
            truncate_text(reason, 84) for reason in rows["note"].where(rows["var_residual"].isna(), "")
        ]
        draw_labels(figure, left + 0.05, row_y, reasons, size=SMALL_FONT_SIZE - 1, colour=MUTED_COLOUR)
        title = METHOD_TITLES.get(str(method), str(method))
        draw_labels(figure, left, top - 0.1, [f"{title} phenotypes" if is_phenotype else title], size=8)
        top += height + PANEL_GAP_INCHES
    axes.set_xlabel("Variance of the logit fraction")
    return figure


def draw_variance_components(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw a stacked bar for each of `rows` of variability.tsv on `axes`, with populations as tick labels."""
    _draw_component_bars(axes, rows)
    axes.set_yticks(range(len(rows)), _format_row_labels(rows), size=SMALL_FONT_SIZE)


def _draw_component_bars(axes: Axes, rows: pd.DataFrame) -> None:
    """Draw a horizontal bar for each of `rows`, the first on top, with its components stacked from the left."""
    left = np.zeros(len(rows))
    for (column, label), colour in zip(VARIANCE_COMPONENT_LABELS.items(), COMPONENT_COLOURS, strict=True):
        variances = rows[column].fillna(0).to_numpy(float)
        sns.barplot(
            x=variances,
            y=np.arange(len(rows)),
            left=left,
            orient="y",
            native_scale=True,
            errorbar=None,
            color=colour,
            saturation=1,
            label=label,
            legend=False,
            ax=axes,
        )
        left = left + variances
    axes.set_ylim(len(rows) - 0.5, -0.5)


def _format_row_labels(rows: pd.DataFrame) -> list[str]:
    """Return the end of each population's name in `rows`, marked if its fit did not converge."""
    is_unconverged = rows["var_residual"].notna() & ~rows["converged"].astype(bool)
    labels = []
    for name, needs_mark in zip(rows["population"].astype(str), is_unconverged, strict=True):
        label = name if len(name) <= MAX_NAME_LENGTH else "…" + name[1 - MAX_NAME_LENGTH :]
        labels.append(f"{label} (not converged)" if needs_mark else label)
    return labels
