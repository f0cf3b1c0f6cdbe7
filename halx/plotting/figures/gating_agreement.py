"""Figures of automatic gates against manual ones."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.cytometree.tree import LEAF_SENTINEL, GatingTree
from halx.numerics.arrays import BoolArray
from halx.plotting.font import measure_text_width
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_polylines,
    plot_placeholder,
    truncate_text,
)
from halx.plotting.style import DEFAULT_PALETTE, get_cluster_colour

METHOD_TITLES = {"halx": "HAL-x"}


class BiaxialView(NamedTuple):
    """The cells in `cell_mask`, on the markers with the indices `x_marker` and `y_marker`."""

    title: str
    cell_mask: BoolArray
    x_marker: int
    y_marker: int


def add_background_label(
    labels: NDArray[np.integer], names: Mapping[int, str]
) -> tuple[NDArray[np.integer], Mapping[int, str]]:
    """Return the manual `labels` and their `names`, with ungated cells (0) as a population if there is only one.

    Every leaf would otherwise have the colour of that one population.
    """
    if len(np.unique(labels[labels > 0])) >= 2:
        return labels, names
    background_label = len(names) + 1
    return np.where(labels == 0, background_label, labels), {**names, background_label: "background"}


def build_tree_views(
    tree: GatingTree, cells: NDArray[np.floating], markers: Sequence[str]
) -> list[BiaxialView]:
    """Return views of `cells` (cells × `markers`) at the root of `tree` and at its children that are gates.

    Each has the gate's marker on x, and that of the largest gate below it on y.
    """
    leaves = tree.predict_leaves(cells)
    node_names = tree.build_node_names(markers)
    top_nodes = (0, 1, tree.positive[0]) if len(tree.gate_nodes) else ()
    views = []
    for node in top_nodes:
        cell_mask = tree.compute_node_mask(node, leaves)
        if tree.marker[node] != LEAF_SENTINEL and cell_mask.any():
            y_marker = _select_second_marker(tree, node, len(markers))
            views.append(BiaxialView(node_names[node], cell_mask, tree.marker[node], y_marker))
    return views or [BiaxialView(node_names[0], np.ones(len(cells), bool), 0, min(1, len(markers) - 1))]


def _select_second_marker(tree: GatingTree, node: int, marker_count: int) -> int:
    """Return a marker other than that of `node`: its largest descendant gate's, or else the first."""
    paths = tree.compute_node_paths()
    descendants = [gate for gate in tree.gate_nodes if node in dict(paths[gate])]
    descendants.sort(key=lambda gate: -tree.cells[gate])
    candidates = [*tree.marker[descendants], *range(marker_count)]
    return next((marker for marker in candidates if marker != tree.marker[node]), tree.marker[node])


def plot_hexbins(
    cells: NDArray[np.floating],
    markers: Sequence[str],
    views: Sequence[BiaxialView],
    manual_labels: NDArray[np.integer],
    leaves: NDArray[np.integer],
    names: Mapping[int, str],
) -> Figure:
    """Plot `views` of `cells` (cells × `markers`) by `manual_labels` (from 1, in `names`), and below by `leaves`.

    A leaf has the colour of the manual population that it overlaps most.
    """
    contingency = np.zeros((leaves.max() + 1, manual_labels.max() + 1), int)
    np.add.at(contingency, (leaves, manual_labels), 1)
    labels_by_method = {"Manual": manual_labels, "cytometree": contingency.argmax(axis=1)[leaves]}
    legend_labels = np.unique(manual_labels)[: len(DEFAULT_PALETTE)].tolist()
    legend = ColourLegend(
        [truncate_text(names[label]) for label in legend_labels],
        [get_cluster_colour(label - 1) for label in legend_labels],
        PAGE_WIDTH_INCHES - 0.2,
    )
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, 5.5 + legend.height)
    legend.draw(figure, 0.1, 5.3)
    for row, (method, labels) in enumerate(labels_by_method.items()):
        for column, (title, cell_mask, x_marker, y_marker) in enumerate(views):
            axes = add_axes(figure, 0.55 + 2.37 * column, 0.55 + 2.45 * row, 1.8, 1.8)
            draw_hexbins(axes, cells[cell_mask, x_marker], cells[cell_mask, y_marker], labels[cell_mask])
            axes.set(title=f"{method}: {title}", xlabel=markers[x_marker], ylabel=markers[y_marker])
    return figure


def draw_hexbins(axes: Axes, x: NDArray, y: NDArray, labels: NDArray[np.integer]) -> None:
    """Bin cells at `x` and `y` into hexagons, coloured by the mode of `labels` (from 1) and lighter if sparse."""
    (left, right), (bottom, top) = np.quantile([x, y], [0.002, 0.998], axis=1).T
    cell_counts = []

    def select_colour_index(hexagon_labels: Sequence[int]) -> int:
        """Return the palette index of the mode of `hexagon_labels`, and record their count."""
        cell_counts.append(len(hexagon_labels))
        return int(np.bincount(hexagon_labels).argmax() - 1) % len(DEFAULT_PALETTE)

    hexagons = axes.hexbin(
        x,
        y,
        labels,
        gridsize=32,
        extent=(left, right, bottom, top),
        reduce_C_function=select_colour_index,  # type: ignore[arg-type]
        cmap=ListedColormap(DEFAULT_PALETTE),
        vmin=-0.5,
        vmax=len(DEFAULT_PALETTE) - 0.5,
        linewidths=0,
    )
    if cell_counts:
        hexagons.set_alpha(0.15 + 0.85 * np.log1p(cell_counts) / np.log1p(max(cell_counts)))
    axes.locator_params(nbins=4)


def plot_scores_by_centre(scores: pd.DataFrame, centres: Mapping[str, str]) -> Figure:
    """Plot the F-measures in `scores` (scores.tsv) by method and by `centres`, which maps a sample to its centre.

    A line joins one sample's methods.
    """
    if scores.empty:
        return plot_placeholder("No sample has enough resolved gates to be scored.")
    f_measures = scores[scores["metric"] == "f_measure"].pivot(
        index="sample", columns="method", values="value"
    )
    by_centre = f_measures.groupby(lambda sample: centres.get(sample, "all samples"))
    centre_names = [str(centre) for centre, _ in by_centre]
    method_titles = [METHOD_TITLES.get(method, method) for method in f_measures]
    method_count = len(method_titles)
    method_colours = list(DEFAULT_PALETTE[:method_count])
    width = float(np.clip(2 + 0.9 * len(centre_names), 3.5, PAGE_WIDTH_INCHES))
    legend = ColourLegend(method_titles, method_colours, width - 0.7)
    label_width = measure_text_width(centre_names)
    has_vertical_labels = label_width * len(centre_names) > width - 1
    figure = create_fixed_figure(width, 3.2 + legend.height + (label_width if has_vertical_labels else 0))
    legend.draw(figure, 0.6, 0.1)

    axes = add_axes(figure, 0.6, 0.2 + legend.height, width - 0.7, 2.5)
    method_offsets = (np.arange(method_count) - (method_count - 1) / 2) * 0.6 / method_count
    x = by_centre.ngroup().to_numpy()[:, None] + method_offsets
    y = f_measures.to_numpy(float)
    draw_polylines(axes, x, y, color="#CCCCCC", linewidth=0.6, zorder=0)
    method_indices = np.tile(np.arange(method_count), len(f_measures))
    sns.scatterplot(
        x=x.ravel(),
        y=y.ravel(),
        hue=method_indices,
        palette=dict(enumerate(method_colours)),
        s=24,
        linewidth=0,
        legend=False,
        ax=axes,
    )
    axes.set_xticks(range(len(centre_names)), centre_names, rotation=90 if has_vertical_labels else 0)
    axes.set(xlim=(-0.6, len(centre_names) - 0.4), ylabel="F-measure against manual gates")
    axes.set_ylim(min(0.7, f_measures.min(axis=None) - 0.03), 1.01)
    return figure
