"""A comparison's tests: the samples behind the top ones, and the volcano plot of all."""

from collections.abc import Callable, Mapping, Sequence
from textwrap import fill

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from halx.plotting.colours import (
    CASE_COLOUR,
    CONTROL_COLOUR,
    MUTED_COLOUR,
    NEUTRAL_COLOUR,
    sort_levels,
)
from halx.plotting.figures.comparison_data import TestRow, format_q_value
from halx.plotting.figures.panels import create_panel_grid, format_population_title
from halx.plotting.font import SMALL_FONT_SIZE, measure_text_width
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    compute_jitter,
    create_fixed_figure,
    draw_labels,
    draw_spaced_labels,
    draw_title,
    truncate_text,
)

COLUMN_COUNT = 4
MAX_PANELS = 8
MAX_LABELLED_FINDINGS = 10
# Matplotlib's markers and their legend symbols. Batches are distinguished only if there are enough of these.
BATCH_SYMBOLS = {"o": "●", "^": "▲", "s": "■", "D": "◆", "v": "▼"}


def plot_sample_boxes(
    points: pd.DataFrame, visits: Sequence[str], colours: Mapping[str, str], title: str
) -> Figure:
    """Plot `points` (from `build_sample_values`) with a box for each group and visit, and a dot for each sample.

    `colours` are the groups', in display order. `visits` are in chronological order, or empty.
    """
    levels = [level for level in colours if level in set(points.group)]
    boxes = [(level, visit) for level in levels for visit in visits or [""]]
    tick_labels = [truncate_text(visit or level, 16) for level, visit in boxes]
    label_width = measure_text_width(tick_labels)
    has_vertical_labels = label_width * len(boxes) > 1.1
    legend_levels = levels if visits else []  # without visits, the ticks name the groups
    legend = ColourLegend.from_levels(legend_levels, [colours[level] for level in legend_levels])
    box_indices = [boxes.index(box) for box in zip(points.group, points.visit, strict=True)]
    points = points.assign(box=box_indices, colour=points.group.map(colours))

    def draw_panel(axes: Axes, panel_points: pd.DataFrame) -> None:
        """Draw the box plots of `panel_points` on `axes`, and label the ticks."""
        _draw_boxes(axes, panel_points)
        axes.set_xticks(range(len(boxes)), tick_labels, rotation=90 if has_vertical_labels else 0)
        axes.set(xlim=(-0.6, len(boxes) - 0.4), xlabel="")

    return _plot_test_panels(
        points, draw_panel, title, legend, 0.3 + (label_width if has_vertical_labels else 0)
    )


def plot_sample_scatter(points: pd.DataFrame, x_label: str, title: str) -> Figure:
    """Plot `points` (from `build_sample_values`) against the compared `value`, which `x_label` names.

    There is no least-squares line: the test is of ranks, and a line would follow outliers and pass below 0%.
    """

    def draw_panel(axes: Axes, panel_points: pd.DataFrame) -> None:
        """Draw the scatter plot of `panel_points` on `axes`, with `value` on the x-axis."""
        _draw_dots(axes, panel_points.assign(x=panel_points.value, colour=CONTROL_COLOUR))
        axes.set_xlabel(truncate_text(x_label, 24))

    return _plot_test_panels(points, draw_panel, title, ColourLegend([], []), 0.45)


def _plot_test_panels(
    points: pd.DataFrame,
    draw_panel: Callable[[Axes, pd.DataFrame], None],
    title: str,
    legend: ColourLegend,
    bottom_margin: float,
) -> Figure:
    """Call `draw_panel` with each test's axes and rows of `points`, to which each batch's `shape` is added."""
    tests = list(points.drop_duplicates("panel").itertuples())
    panel_titles = [[*format_population_title(test, 27), format_q_value(test)] for test in tests]
    figure = create_panel_grid(title, panel_titles, COLUMN_COUNT, legend, bottom_margin)
    batches = sort_levels(points.batch)
    shapes = dict(zip(batches, BATCH_SYMBOLS, strict=False)) if 1 < len(batches) <= len(BATCH_SYMBOLS) else {}
    points = points.assign(shape=[shapes.get(batch, "o") for batch in points.batch])
    for axes, test in zip(figure.axes, tests, strict=True):
        draw_panel(axes, points[points.panel == test.panel])
        y_label = f"{truncate_text(test.marker, 16)}, mean" if test.marker else "% of cells"
        axes.set_ylabel(y_label, fontsize=SMALL_FONT_SIZE, labelpad=2)
    if shapes:
        entries = [f"{BATCH_SYMBOLS[shape]} {truncate_text(batch, 16)}" for batch, shape in shapes.items()]
        draw_labels(
            figure,
            0.1,
            figure.get_figheight() - 0.1,
            ["Batch:  " + "    ".join(entries)],
            colour=MUTED_COLOUR,
        )
    return figure


def _draw_boxes(axes: Axes, points: pd.DataFrame) -> None:
    """Draw a box for each `box` index in `points`, with jittered dots, and lines that join a subject's samples."""
    sns.boxplot(
        x=points.box.to_numpy(),
        y=points.measure.to_numpy(),
        orient="x",
        native_scale=True,
        fill=False,
        color=MUTED_COLOUR,
        linewidth=0.7,
        widths=0.65,
        showfliers=False,
        showcaps=False,
        ax=axes,
    )
    subject_indices = points.subject.factorize()[0]
    points = points.assign(x=points.box + 0.4 * compute_jitter(len(points))[subject_indices])
    paired = points[points.groupby("subject").box.transform("nunique") > 1].sort_values(["subject", "box"])
    subject_starts = np.flatnonzero(paired.subject != paired.subject.shift())
    vertices = np.insert(paired[["x", "measure"]].to_numpy(float), subject_starts, np.nan, axis=0)
    axes.plot(*vertices.T, color=NEUTRAL_COLOUR, lw=0.4, zorder=1)
    _draw_dots(axes, points)


def _draw_dots(axes: Axes, points: pd.DataFrame) -> None:
    """Draw each of `points` at its `x` and `measure`, in its `colour` and `shape`."""
    # Seaborn's `style` would cost as much again as the box plot, in each of many panels.
    dot_area = 9 if len(points) < 100 else 3
    for shape, rows in points.groupby("shape"):
        axes.scatter(rows.x, rows.measure, dot_area, rows.colour, marker=shape, lw=0, alpha=0.85, zorder=3)


def plot_volcano(tests: pd.DataFrame, effect_labels: Mapping[str, str], title: str) -> Figure:
    """Plot the effects and p-values of `tests` (from `rank_tests`), with a panel for each `kind` of test.

    `effect_labels` maps each kind to the title of its x axis.
    """
    tests = tests.assign(
        significance=-np.log10(tests.p_value.clip(lower=1e-300)),
        colour=np.where(tests.effect > 0, CASE_COLOUR, CONTROL_COLOUR),
    )
    top_findings = tests.dropna(subset="finding").nsmallest(MAX_LABELLED_FINDINGS, "finding")
    entries = [_format_finding(finding) for finding in top_findings.itertuples()]
    legend = ColourLegend(entries, top_findings.colour.tolist(), PAGE_WIDTH_INCHES - 0.1)
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, 3.55 + legend.height)
    caption = (
        "Findings are coloured, and the tests within them dark" if entries else "None of these is a finding"
    )
    draw_title(figure, f"{title}. {caption}")
    legend.draw(figure, 0.1, 3.4)
    for index, (test_kind, effect_label) in enumerate(effect_labels.items()):
        axes = add_axes(figure, 0.55 + 3.55 * index, 0.5, 2.95, 2.4)
        _draw_volcano_points(axes, tests[tests.kind == test_kind])
        x_label = fill(effect_label, 48, max_lines=2, placeholder="…")
        axes.set(title=test_kind.capitalize(), xlabel=x_label, ylabel="−log10 p", ylim=(0, None))
        _draw_finding_ranks(axes, top_findings[top_findings.kind == test_kind])
    return figure


def _format_finding(finding: TestRow) -> str:
    """Return a legend entry such as "2: CD38 in Treg" for `finding`."""
    population = " ".join(format_population_title(finding, 90))
    description = f"{finding.marker} in {population}" if finding.marker else population
    return truncate_text(f"{finding.finding:.0f}: {description}", 110)


def _draw_volcano_points(axes: Axes, tests: pd.DataFrame) -> None:
    """Draw `tests` in grey, those within a finding darker, and findings in their `colour`."""
    axes.axvline(0, color=MUTED_COLOUR, lw=0.5, ls="--")
    for rows, colour in ((tests, NEUTRAL_COLOUR), (tests.dropna(subset="within"), MUTED_COLOUR)):
        sns.scatterplot(
            rows, x="effect", y="significance", color=colour, s=5.8, linewidth=0, rasterized=True, ax=axes
        )
    findings = tests.dropna(subset="finding")
    sns.scatterplot(
        findings,
        x="effect",
        y="significance",
        c=findings.colour.tolist(),
        s=18,
        linewidth=0,
        zorder=3,
        ax=axes,
    )


def _draw_finding_ranks(axes: Axes, findings: pd.DataFrame) -> None:
    """Label `findings` with their ranks, in one column for the positive effects and one for the negative."""
    left, right = axes.get_xlim()
    min_gap = axes.get_ylim()[1] / 22
    for is_positive, rows in findings.groupby(findings.effect > 0):
        max_effect = rows.effect.max()
        label_x = max_effect + 0.05 * (right - left) if is_positive else max_effect / 2
        ranks = [f"{rank:.0f}" for rank in rows.finding]
        draw_spaced_labels(axes, rows.effect, rows.significance, ranks, label_x, min_gap)
