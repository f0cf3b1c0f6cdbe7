"""Survival above and below a population's median, and how well subjects are predicted."""

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from halx.plotting.colours import (
    BATCH_COLOURS,
    CASE_COLOUR,
    CONTROL_COLOUR,
    MUTED_COLOUR,
    assign_group_colours,
    sort_levels,
)
from halx.plotting.figures.comparison_data import TEST_KEY_COLUMNS, format_q_value, format_stratum_suffix
from halx.plotting.figures.panels import create_panel_grid, format_population_title
from halx.plotting.font import SMALL_FONT_SIZE
from halx.plotting.layout import (
    COLUMN_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_labels,
    draw_title,
    truncate_text,
)

COLUMN_COUNT = 3
MAX_SURVIVAL_PANELS = 6
SURVIVAL_GROUP_COLOURS = {"low": CONTROL_COLOUR, "high": CASE_COLOUR}


def plot_survival(curves: pd.DataFrame, time_label: str, title: str) -> Figure:
    """Plot the Kaplan–Meier `curves` of the first tests, with `time_label` on the x axis.

    `curves` are rows of survival_curves.tsv, joined to their tests' SIGNIFICANCE_COLUMNS.
    """
    panel_curves = [rows for _, rows in curves.groupby(TEST_KEY_COLUMNS, sort=False)][:MAX_SURVIVAL_PANELS]
    tests = [next(rows.itertuples()) for rows in panel_curves]
    panel_titles = [
        [*format_population_title(test, 36), f"{test.marker or 'Abundance'}: {format_q_value(test)}"]
        for test in tests
    ]
    legend = ColourLegend(
        ["up to the median", "above it"], list(SURVIVAL_GROUP_COLOURS.values()), COLUMN_WIDTH_INCHES
    )
    figure = create_panel_grid(title, panel_titles, COLUMN_COUNT, legend, 0.85)
    for axes, rows in zip(figure.axes, panel_curves, strict=True):
        sns.lineplot(
            rows,
            x="time",
            y="survival",
            hue="group",
            palette=SURVIVAL_GROUP_COLOURS,
            estimator=None,
            sort=False,
            drawstyle="steps-post",
            linewidth=1,
            legend=False,
            ax=axes,
        )
        axes.set(xlim=(0, None), ylim=(-0.02, 1.02))
        axes.set(xlabel=truncate_text(time_label, 30), ylabel="Share without the event")
        _draw_censoring_and_risk_table(axes, rows)
    return figure


def _draw_censoring_and_risk_table(axes: Axes, curves: pd.DataFrame) -> None:
    """Mark the censoring times on one test's `curves`, and print each group's number at risk below each tick."""
    tick_times = [time for time in axes.get_xticks() if time <= axes.get_xlim()[1]]
    font_size = SMALL_FONT_SIZE - 1
    for index, (group, colour) in enumerate(SURVIVAL_GROUP_COLOURS.items()):
        curve = curves[curves.group == group]
        censored = curve[curve.at_risk - curve.events > curve.at_risk.shift(-1, fill_value=0)]
        axes.plot(censored.time, censored.survival, "|", ms=4, mew=0.6, color=colour)
        at_risk_counts = np.append(curve.at_risk, 0)[np.searchsorted(curve.time, tick_times)]
        texts = [str(count) for count in at_risk_counts]
        draw_labels(axes, tick_times, -0.38 - 0.09 * index, texts, align=0.5, colour=colour, size=font_size)
    draw_labels(axes, 0, -0.425, ["At risk    "], align=1, colour=MUTED_COLOUR, size=font_size)


def plot_roc(roc: pd.DataFrame, scores: pd.DataFrame, title: str) -> Figure:
    """Plot each stratum's curve in `roc` (prediction_roc.tsv), with its AUC in `scores` (prediction_scores.tsv)."""
    colours = assign_group_colours(sort_levels(roc.stratum), BATCH_COLOURS)
    entries = [
        f"AUC {score.value:.2f} ({score.ci_low:.2f} to {score.ci_high:.2f}), "
        f"p = {score.p_value:.2g}{format_stratum_suffix(score.Index)}"
        for score in scores.set_index("stratum").loc[list(colours)].itertuples()
    ]
    legend = ColourLegend(entries, list(colours.values()))
    figure = create_fixed_figure(COLUMN_WIDTH_INCHES, COLUMN_WIDTH_INCHES + 0.3 + legend.height)
    draw_title(figure, title)
    legend.draw(figure, 0.1, 0.3)
    side = COLUMN_WIDTH_INCHES - 0.8
    axes = add_axes(figure, 0.6, 0.45 + legend.height, side, side)
    axes.plot([0, 1], [0, 1], color=MUTED_COLOUR, lw=0.6, ls="--")
    sns.lineplot(
        roc,
        x="false_positive_rate",
        y="true_positive_rate",
        hue="stratum",
        palette=colours,
        estimator=None,
        sort=False,
        clip_on=False,
        legend=False,
        ax=axes,
    )
    axes.set(xlim=(0, 1), ylim=(0, 1), xlabel="1 − specificity", ylabel="Sensitivity, in held-out subjects")
    return figure
