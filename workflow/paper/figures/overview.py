"""HAL-x's Figs 3 and 4."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.hal.density_clustering import compute_density_map
from halx.hal.tree import MergeTree
from halx.io.archive import read_archive
from halx.plotting.colours import select_text_colour
from halx.plotting.figures.embedding import draw_embedding
from halx.plotting.font import SMALL_FONT_SIZE
from halx.plotting.layout import add_axes, create_fixed_figure, format_depth_title
from halx.plotting.style import get_cluster_colour
from halx.populations.model import Population
from workflow.paper.exhibit import (
    SETTINGS_LABELS,
    ExhibitValues,
    describe_settings,
    get_embedding_name,
    save_with_note,
    write_result,
)

PANEL_INCHES = 3.0
DENSITY_COLOURMAP = LinearSegmentedColormap.from_list("density", ["white", "#56B4E9", "#0072B2"])
PAIRS_PER_CLUSTER = 2  # those with the lowest accuracy are plotted
MAX_LABELLED_CLUSTERS = 8  # with more clusters, accuracies are shown by colour
ACCURACY_NOTE = (
    "Accuracies are on held-out cells. With the defaults, a cv-score also weighs distance and size."
)


def _create_panels() -> tuple[Figure, list[Axes]]:
    """Return a figure and its 2 × 2 square axes, row by row."""
    figure = create_fixed_figure(2 * PANEL_INCHES + 1.1, 2 * PANEL_INCHES + 1.3)
    offsets = (
        (0.4 + (PANEL_INCHES + 0.6) * (index % 2), 0.3 + (PANEL_INCHES + 0.6) * (index // 2))
        for index in range(4)
    )
    return figure, [add_axes(figure, left, top, PANEL_INCHES, PANEL_INCHES) for left, top in offsets]


def _format_note(settings_name: str, metadata: Mapping[str, Any]) -> str:
    """Describe the data and settings of the fit with `metadata`."""
    return (
        f"Simulated data: {metadata['cells']}. {SETTINGS_LABELS[settings_name].capitalize()}: "
        f"{describe_settings(metadata['settings'])}. {ACCURACY_NOTE}"
    )


def _draw_node(axes: Axes, x: float, y: float, cluster: int, size: float = 230) -> None:
    """Draw a numbered disc for `cluster` at (`x`, `y`), with an area of `size` square points."""
    colour = get_cluster_colour(cluster)
    axes.scatter(x, y, size, colour, zorder=4, clip_on=False)
    axes.text(
        x,
        y,
        str(cluster),
        color=select_text_colour(colour),
        size=SMALL_FONT_SIZE,
        ha="center",
        va="center_baseline",
        zorder=5,
    )


def _draw_cluster_graph(axes: Axes, tree: MergeTree, cv_score: float, pairs: NDArray) -> None:
    """Draw the clusters at `cv_score` on a circle in tree order, each joined to its least separable neighbours.

    `pairs` has shape (pairs, 3): two cluster ids and the accuracy between them.
    """
    cluster_ids = list(dict.fromkeys(tree.cut_at_score(cv_score)[tree.leaves[-1]].tolist()))
    angles = 2 * np.pi * np.arange(len(cluster_ids)) / len(cluster_ids)
    positions = dict(zip(cluster_ids, np.column_stack([np.sin(angles), np.cos(angles)]), strict=True))
    pairs = pairs[np.argsort(pairs[:, 2], kind="stable")]
    selected_rows: set[int] = set()
    for cluster_id in cluster_ids:
        selected_rows.update(np.flatnonzero((pairs[:, :2] == cluster_id).any(axis=1))[:PAIRS_PER_CLUSTER])
    pairs = pairs[sorted(selected_rows, reverse=True)]
    segments = np.array(
        [(positions[int(first)], positions[int(second)]) for first, second, _ in pairs]
    ).reshape(-1, 2, 2)
    if len(cluster_ids) <= MAX_LABELLED_CLUSTERS:
        axes.add_collection(LineCollection(list(segments), colors="#888888", linewidths=0.9))
        text_box = {"facecolor": "white", "edgecolor": "none", "pad": 0.8}
        for (start, end), accuracy in zip(segments, pairs[:, 2], strict=True):
            x, y = start + (end - start) * (0.5 if np.linalg.norm(end - start) < 1.5 else 0.3)
            axes.text(
                x,
                y,
                f"{accuracy:.3f}",
                size=SMALL_FONT_SIZE,
                ha="center",
                va="center",
                bbox=text_box,
                zorder=3,
            )
    else:
        lines = LineCollection(list(segments), array=pairs[:, 2], cmap="cividis", linewidths=1.6)
        colour_bar = axes.figure.colorbar(
            axes.add_collection(lines), axes.inset_axes((0.25, 0, 0.5, 0.025)), location="bottom"
        )
        colour_bar.ax.tick_params(labelsize=SMALL_FONT_SIZE)
        colour_bar.set_label("Accuracy", size=8)
    for cluster_id, (x, y) in positions.items():
        _draw_node(axes, x, y, cluster_id, min(230, 4000 / len(cluster_ids)))
    axes.set(xlim=(-1.2, 1.2), ylim=(-1.27, 1.13))
    axes.set_axis_off()


def _draw_cut(
    axes: Axes, tree: MergeTree, cv_score: float, arrays: Mapping[str, NDArray], method: str
) -> int:
    """Draw the embedding in `arrays`, coloured by the clusters at `cv_score`, and return their count."""
    clusters = [
        Population(node, "", tuple(tree.leaves[node]))
        for node in np.unique(tree.cut_at_score(cv_score)).tolist()
    ]
    draw_embedding(axes, arrays["coordinates"], arrays["leaf"], clusters, method)
    return len(clusters)


def _draw_dendrogram(axes: Axes, tree: MergeTree, cv_score: float) -> None:
    """Draw the merges of `tree` at their scores, and mark the clusters of the cut at `cv_score`."""
    y_min = min(cv_score, tree.score[tree.n_leaves :].min(initial=1))
    y_min -= 0.15 * (1 - y_min) + 0.002
    x = np.zeros(len(tree.score))
    y = np.nan_to_num(tree.score, nan=y_min)
    x[tree.leaves[-1]] = range(tree.n_leaves)
    for node in range(tree.n_leaves, len(x)):
        left, right = tree.children[node]
        x[node] = (x[left] + x[right]) / 2
        axes.plot(x[[left, left, right, right]], y[[left, node, node, right]], color="#333333", linewidth=0.8)
    axes.axhline(cv_score, color="#777777", linewidth=0.7, linestyle="--")
    for cluster in np.unique(tree.cut_at_score(cv_score)).tolist():
        _draw_node(axes, x[cluster], cv_score, cluster, 150)
    axes.set_xticks(range(tree.n_leaves), map(str, tree.leaves[-1]), rotation=90 if tree.n_leaves > 16 else 0)
    axes.tick_params(labelsize=SMALL_FONT_SIZE)
    axes.set(xlabel="Leaf", ylabel="cv-score", ylim=(y_min, None))


def plot_stages(output_directory: Path, overviews: Mapping[str, Path]) -> None:
    """Write Fig 3 for each archive in `overviews`: the density, leaves, pair accuracies and merges."""
    values: ExhibitValues = {"Leaves": {}, "Clusters at the automatic depth": {}}
    for settings_name, path in overviews.items():
        (metadata, arrays) = read_archive(path)
        (figure, panels) = _create_panels()
        tree = MergeTree(arrays["children"], arrays["score"])
        method = get_embedding_name(metadata["settings"])
        density, extent = compute_density_map(arrays["coordinates"])
        panels[0].imshow(density.T, DENSITY_COLOURMAP, origin="lower", extent=extent)
        panels[0].plot(*arrays["coordinates"].T, "o", ms=0.8, mew=0, color="black", rasterized=True)
        centre = np.quantile(arrays["coordinates"], [0, 1], axis=0).mean(axis=0)
        half_width = 0.54 * (extent[1] - extent[0])
        panels[0].set(xlim=(centre[0] - half_width, centre[0] + half_width), xlabel=f"{method} 1", xticks=[])
        panels[0].set(ylim=(centre[1] - half_width, centre[1] + half_width), ylabel=f"{method} 2", yticks=[])
        _draw_cut(panels[1], tree, 0.5, arrays, method)
        _draw_cluster_graph(panels[2], tree, 0.5, arrays["leaf_pairs"])
        _draw_dendrogram(panels[3], tree, metadata["cv_scores"][0])
        cluster_count = tree.count_clusters(metadata["cv_scores"][0])
        titles = (
            "a  The embedding, and its density in blue",
            f"b  {tree.n_leaves} leaves, from the density's modes",
            "c  Each leaf's hardest pairs, by accuracy",
            f"d  Merges: {format_depth_title(str(metadata['cv_scores'][0]), cluster_count)}",
        )
        for axes, title in zip(panels, titles, strict=True):
            axes.set_title(title, loc="left", size=9)
        save_with_note(
            figure, output_directory, f"fig3_{settings_name}", _format_note(settings_name, metadata)
        )
        column = SETTINGS_LABELS[settings_name].capitalize()
        values["Leaves"][column] = tree.n_leaves
        values["Clusters at the automatic depth"][column] = cluster_count
    write_result(output_directory, f"Simulated data: {metadata['cells']}.", values)


def plot_two_depths(output_directory: Path, overviews: Mapping[str, Path]) -> None:
    """Write Fig 4 for each archive in `overviews`: the automatic cut and the next coarser one."""
    values: ExhibitValues = {}
    for settings_name, path in overviews.items():
        (metadata, arrays) = read_archive(path)
        (figure, panels) = _create_panels()
        tree = MergeTree(arrays["children"], arrays["score"])
        for index, (cut_name, cv_score) in enumerate(
            zip(("finer", "coarser"), metadata["cv_scores"], strict=True)
        ):
            embedding_axes = panels[2 * index]
            graph_axes = panels[2 * index + 1]
            pairs = arrays[f"pairs{index}"]
            cluster_count = _draw_cut(
                embedding_axes, tree, cv_score, arrays, get_embedding_name(metadata["settings"])
            )
            _draw_cluster_graph(graph_axes, tree, cv_score, pairs)
            embedding_axes.set_title(
                f"{'ac'[index]}  {format_depth_title(str(cv_score), cluster_count)}", loc="left", size=9
            )
            graph_axes.set_title(
                f"{'bd'[index]}  Each cluster's hardest pairs, by accuracy", loc="left", size=9
            )
            min_accuracy = f"{pairs[:, 2].min():.3f}" if len(pairs) else "no pair"
            for row, value in (
                ("cv-score", str(cv_score)),
                ("Clusters", cluster_count),
                ("Lowest accuracy", min_accuracy),
            ):
                values.setdefault(f"{row}, {cut_name} cut", {})[
                    SETTINGS_LABELS[settings_name].capitalize()
                ] = value
        save_with_note(
            figure, output_directory, f"fig4_{settings_name}", _format_note(settings_name, metadata)
        )
    write_result(output_directory, f"Simulated data: {metadata['cells']}. {ACCURACY_NOTE}", values)


def plot_overviews(fig3: Path, fig4: Path, fits: Sequence[Path], settings_names: Sequence[str]) -> None:
    """Write the exhibits of the archives `fits`, one for each of `settings_names`, to `fig3` and `fig4`."""
    overviews = dict(zip(settings_names, fits, strict=True))
    plot_stages(fig3, overviews)
    plot_two_depths(fig4, overviews)
