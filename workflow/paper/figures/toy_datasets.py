"""HAL-x's Figs 1, 2 and S4."""

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from halx.io.tables import read_result
from halx.numerics.arrays import Float64Array, Int64Array
from halx.plotting.style import DEFAULT_PALETTE, create_figure, get_cluster_colour
from workflow.paper.analyses.toy_datasets import make_toy_sets, train_forest
from workflow.paper.exhibit import ExhibitValues, save_with_note, write_result

MARKER_SHAPES = {"k-means": "o", "Spectral": "s", "DBSCAN": "^", "Mean shift": "D"}


def _draw_points(axes: Axes, points: Float64Array, labels: Int64Array, title: str) -> None:
    """Draw `points`, of shape (points, 2), coloured by `labels`."""
    for label in np.unique(labels):
        axes.plot(*points[labels == label].T, "o", ms=2, mew=0, color=get_cluster_colour(label))
    axes.set(title=title, xlabel="Feature 1", ylabel="Feature 2")


def plot_decision_boundaries(output_directory: Path, point_count: int, seed: int) -> None:
    """Write Fig 1: a forest's decision boundaries on `point_count` points with too many and too few clusters."""
    points = make_blobs(
        point_count, centers=[(-4, 0), (4, 3), (5, -3)], cluster_std=[1.3, 0.8, 0.8], random_state=seed
    )[0]
    x, y = np.meshgrid(*np.linspace(points.min(axis=0) - 0.5, points.max(axis=0) + 0.5, 250).T)
    figure = create_figure(7, 3.2)
    values: ExhibitValues = {}
    regimes = (("a", "Overclustering", 4), ("b", "Underclustering", 2))
    for axes, (panel, regime, cluster_count) in zip(figure.subplots(1, 2), regimes, strict=True):
        labels = KMeans(cluster_count, n_init=10, random_state=seed).fit_predict(points)
        forest, accuracy = train_forest(points, labels, seed)
        _draw_points(axes, points, labels, f"{panel}  {regime}: accuracy {accuracy:.3f}")
        regions = forest.predict(np.column_stack([x.ravel(), y.ravel()])).reshape(x.shape)
        for label in range(cluster_count):
            axes.contour(x, y, regions == label, [0.5], colors="black", linewidths=0.7)
        values[f"Held-out accuracy, {cluster_count} clusters"] = {"": f"{accuracy:.3f}"}
    note = (
        f"Simulated data: {point_count:,} points from three Gaussians, coloured by k-means cluster (a guess; the paper "
        "names no algorithm). Black: the boundaries of a forest of 100 trees, trained on 80% of the points."
    )
    save_with_note(figure, output_directory, "fig1", note)
    write_result(output_directory, note, values)


def plot_toy_sets(output_directory: Path, point_count: int, seed: int) -> None:
    """Write Fig S4: the six toy data sets, with `point_count` points each."""
    figure = create_figure(7, 4.6)
    for axes, (name, points_and_labels) in zip(
        figure.subplots(2, 3).flat, make_toy_sets(point_count, seed).items(), strict=True
    ):
        _draw_points(axes, *points_and_labels, name)
    note = (
        f"Simulated data: scikit-learn's six sets, {point_count:,} points each, standardised. Colours "
        "are the true labels."
    )
    save_with_note(figure, output_directory, "s4", note)
    write_result(output_directory, note)


def plot_accuracy_against_f1(output_directory: Path, scores: Path, point_count: int) -> None:
    """Write Fig 2: classifier accuracy against F-score for the clusterings in the table `scores`."""
    table = read_result(scores)
    table["log_accuracy"] = np.log(table["accuracy"])
    pearson = table["f_score"].corr(table["log_accuracy"])
    values: ExhibitValues = {
        "Clusterings": {"": len(table)},
        "Pearson correlation of F-score with log accuracy": {"": pearson},
        "Spearman correlation": {"": table["f_score"].corr(table["accuracy"], method="spearman")},
    }
    for algorithm, rows in table.groupby("algorithm"):
        if min(rows["accuracy"].nunique(), rows["f_score"].nunique()) > 1:
            values[f"Pearson correlation, {algorithm} alone"] = {
                "": rows["f_score"].corr(rows["log_accuracy"])
            }
    figure = create_figure(7, 4)
    axes = figure.subplots()
    legend_handles = []
    for colour, (name, rows) in zip(DEFAULT_PALETTE, table.groupby("data", sort=False), strict=False):
        for algorithm, algorithm_rows in rows.groupby("algorithm"):
            axes.plot(
                algorithm_rows["f_score"],
                algorithm_rows["accuracy"],
                MARKER_SHAPES[algorithm],
                ms=4.5,
                mew=0,
                alpha=0.8,
                color=colour,
            )
        correlation = rows["f_score"].corr(rows["log_accuracy"]) if rows["accuracy"].nunique() > 1 else np.nan
        label = f"{name} (r = {correlation:.2f})" if np.isfinite(correlation) else str(name)
        legend_handles.append(Line2D([], [], color=colour, linewidth=5, label=label))
    legend_handles += [
        Line2D([], [], color="#555555", ls="", marker=shape, label=name)
        for name, shape in MARKER_SHAPES.items()
    ]
    figure.legend(handles=legend_handles, loc="outside right center", fontsize=8)
    axes.set(xlabel="Weighted F-score against the true labels", ylabel="Out-of-sample accuracy")
    axes.set_title(f"{len(table)} clusterings: r = {pearson:.2f} between F-score and log accuracy")
    note = (
        f"Simulated data: the six sets of Fig S4, {point_count:,} points each. Clusterings with at least "
        "the true number "
        "of clusters; parameter ranges are guesses. Accuracy: a forest of 100 trees, with 20% of points held out. "
        "F-score: clusters matched one to one, and weighted equally."
    )
    save_with_note(figure, output_directory, "fig2", note)
    scores.copy(output_directory / "clusterings.tsv")
    write_result(output_directory, note, values)


def plot_toy_exhibits(fig1: Path, fig2: Path, s4: Path, scores: Path, point_count: int, seed: int) -> None:
    """Write the exhibits of the toy data sets and their `scores` to the directories `fig1`, `fig2` and `s4`."""
    plot_decision_boundaries(fig1, point_count, seed)
    plot_accuracy_against_f1(fig2, scores, point_count)
    plot_toy_sets(s4, point_count, seed)
