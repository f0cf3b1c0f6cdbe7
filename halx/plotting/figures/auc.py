"""How well clusters separate cases from controls, and in which markers."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray
from halx.plotting.colours import MUTED_COLOUR, TEXT_COLOUR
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
from halx.statistics.design.matrix import WHOLE_COHORT_STRATUM

MAX_LABELS_PER_DEPTH = 3
PANEL_HEIGHT_INCHES = 2.6
HISTOGRAM_BIN_COUNT = 30


def plot_auc(
    auc: pd.DataFrame, depths: Sequence[str], colours: Mapping[int, str], title: str = "AUC"
) -> Figure:
    """Plot each cluster's AUC at each of `depths` (cv-scores, shallowest first), with a panel for each stratum.

    `auc` holds one method's rows of auc.tsv, in that table's order. `colours` are by cluster id.
    """
    strata = sorted(set(auc.stratum))
    column_count = min(len(strata), 2)
    column_stride = (PAGE_WIDTH_INCHES - 0.1) / column_count
    row_stride = PANEL_HEIGHT_INCHES + 0.8
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, 0.55 + row_stride * ceil(len(strata) / column_count))
    draw_title(figure, f"{title}. Filled: significant, with its 95% interval")
    for index, stratum in enumerate(strata):
        row, column = divmod(index, column_count)
        axes = add_axes(
            figure,
            0.65 + column_stride * column,
            0.6 + row_stride * row,
            column_stride - 0.65,
            PANEL_HEIGHT_INCHES,
        )
        axes.axhline(0.5, color=MUTED_COLOUR, lw=0.6, ls="--")
        tests = auc[(auc.status == "tested") & (auc.stratum == stratum)]
        if tests.empty:
            draw_labels(axes, len(depths) / 2 - 0.5, 0.7, ["Too few subjects to test any cluster"], align=0.5)
        else:
            _draw_auc_points(axes, tests, depths, colours)
        axes.set_xticks(range(len(depths)), depths, rotation=45 if len(depths) > 6 else 0)
        axes.set(xlim=(-0.5, len(depths) - 0.4), ylim=(-0.02, 1.04))
        axes.set(xlabel="cv-score (more clusters →)", ylabel="AUC in held-out subjects")
        if stratum != WHOLE_COHORT_STRATUM:
            axes.set_title(truncate_text(stratum), fontsize=9)
    return figure


def _draw_auc_points(
    axes: Axes, tests: pd.DataFrame, depths: Sequence[str], colours: Mapping[int, str]
) -> None:
    """Draw one stratum's `tests`: findings filled and with intervals, and the best at each depth labelled."""
    depth_indices = tests.cv_score.astype(str).map({depth: index for index, depth in enumerate(depths)})
    tests = tests.assign(
        x=depth_indices + 0.5 * compute_jitter(len(tests)),
        colour=tests.cluster.map(colours),
        is_finding=tests.finding == "yes",
    )
    findings = tests[tests.is_finding]
    others = tests[~tests.is_finding]
    sns.scatterplot(
        others,
        x="x",
        y="auc",
        s=12,
        facecolor="none",
        edgecolor=others.colour.tolist(),
        linewidth=0.7,
        ax=axes,
    )
    axes.vlines(findings.x, findings.ci_low, findings.ci_high, findings.colour.tolist(), lw=0.8)
    sns.scatterplot(
        findings,
        x="x",
        y="auc",
        s=28,
        c=findings.colour.tolist(),
        edgecolor=TEXT_COLOUR,
        linewidth=0.4,
        zorder=3,
        ax=axes,
    )
    for depth_index, depth_tests in tests.groupby(depth_indices):
        labelled = depth_tests.head(np.clip(depth_tests.is_finding.sum(), 1, MAX_LABELS_PER_DEPTH))
        cluster_ids = labelled.cluster.astype(str).tolist()
        draw_spaced_labels(axes, labelled.x, labelled.auc, cluster_ids, depth_index + 0.3, 0.045)


def plot_drivers(
    cells: NDArray[np.floating],
    sample_indices: NDArray[np.integer],
    is_case: BoolArray,
    markers: Sequence[str],
    colours: Mapping[str, str],
    title: str,
) -> Figure:
    """Plot the distribution of one cluster's `cells` (cells × `markers`, transformed) in controls and in cases.

    `sample_indices` and `is_case` have an entry for each cell. `colours` maps the control level, then the case
    level. Every sample has the same weight in a histogram, and its mean is a dot below.
    """
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, 3.2)
    draw_title(figure, title)
    ColourLegend.from_levels(list(colours), list(colours.values())).draw(figure, 0.6, 0.4)
    draw_labels(figure, PAGE_WIDTH_INCHES / 2, 3.05, ["Transformed intensity"], align=0.5, size=8)
    panel_stride = min((PAGE_WIDTH_INCHES - 0.5) / len(markers), 2.5)
    for index, (marker, values) in enumerate(zip(markers, cells.T, strict=True)):
        axes = add_axes(figure, 0.6 + panel_stride * index, 0.65, panel_stride - 0.22, 1.85, yticks=[])
        _draw_marker_distributions(axes, values, sample_indices, is_case, list(colours.values()))
        axes.set(ylim=(-0.46, 1.03), xlabel=truncate_text(marker, 16), ylabel="")
    first_axes = figure.axes[0]
    first_axes.set_yticks([0.5, -0.23], ["Cells", "Sample\nmeans"], rotation=90, va="center", ma="center")
    first_axes.tick_params(axis="y", length=0)
    return figure


def _draw_marker_distributions(
    axes: Axes,
    values: NDArray[np.floating],
    sample_indices: NDArray[np.integer],
    is_case: BoolArray,
    colours: Sequence[str],
) -> None:
    """Draw histograms of one marker's `values`, scaled to a peak of 1, and the samples' means below 0."""
    lower, upper = np.quantile(values, [0.002, 0.998])
    edges = np.linspace(lower, upper if upper > lower else lower + 1, HISTOGRAM_BIN_COUNT + 1)
    histograms = []
    dots = []
    for group_code, is_in_group in enumerate((~is_case, is_case)):
        _, sample_codes, cell_counts = np.unique(
            sample_indices[is_in_group], return_inverse=True, return_counts=True
        )
        weights = 1 / cell_counts[sample_codes]
        histograms.append(np.histogram(values[is_in_group], edges, weights=weights)[0] / len(cell_counts))
        means = np.bincount(sample_codes, values[is_in_group]) / cell_counts
        dots.append((means, -0.13 - 0.2 * group_code + 0.13 * compute_jitter(len(means))))
    peak = np.max(histograms) or 1
    centres = (edges[:-1] + edges[1:]) / 2
    for histogram, (means, y), colour in zip(histograms, dots, colours, strict=True):
        sns.histplot(
            x=centres,
            weights=histogram / peak,
            bins=edges.tolist(),
            element="step",
            color=colour,
            alpha=0.2,
            linewidth=0.8,
            ax=axes,
        )
        axes.plot(means, y, "o", ms=2.6, mew=0, alpha=0.8, color=colour)
