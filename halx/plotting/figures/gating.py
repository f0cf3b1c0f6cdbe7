"""Figures of a gating tree. Small multiples share one Axes, since an Axes for each would take seconds."""

from collections.abc import Mapping, Sequence
from math import ceil

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.figure import Figure
from numpy.typing import NDArray

from halx.cytometree.annotation import LEVEL_SIGNS
from halx.cytometree.tree import LEAF_SENTINEL, GatingTree
from halx.numerics.arrays import Float64Array, IndexArray, Int8Array
from halx.plotting.colours import MUTED_COLOUR, NEUTRAL_COLOUR
from halx.plotting.font import measure_text_width
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_labels,
    draw_polylines,
)
from halx.plotting.style import DEFAULT_PALETTE

LEVEL_COLOURS = (NEUTRAL_COLOUR, DEFAULT_PALETTE[0], DEFAULT_PALETTE[1], DEFAULT_PALETTE[5])
LEAF_COLOUR = DEFAULT_PALETTE[0]
MIXTURE_COLOUR = DEFAULT_PALETTE[0]
THRESHOLD_COLOUR = DEFAULT_PALETTE[5]
# The paper's rule grows thousands of leaves on a large panel. Figures then display the largest.
MAX_DISPLAYED_LEAVES = 64
HISTOGRAM_BIN_COUNT = 64
HISTOGRAM_HEIGHT = 0.62  # as a fraction of a panel's height
BOX_QUANTILES = np.array([0.05, 0.25, 0.5, 0.75, 0.95])


def plot_gating_tree(tree: GatingTree, markers: Sequence[str]) -> Figure:
    """Plot `tree`, whose gates index `markers`, from left to right, with each gate's negative child on top."""
    expanded_gates = set(_select_largest_gates(tree).tolist())
    paths = tree.compute_node_paths()
    visible_nodes = [node for node, path in enumerate(paths) if not path or path[-1][0] in expanded_gates]
    tips = [node for node in visible_nodes if node not in expanded_gates]
    max_depth = max(len(paths[node]) for node in visible_nodes)
    figure, axes = _create_blank_axes(1.05 * (max_depth + 2.2), 0.27 * len(tips) + 0.3)

    node_y = {node: float(row) for row, node in enumerate(tips)}
    edges = []
    for gate in sorted(expanded_gates, reverse=True):  # children before their parent
        x = len(paths[gate])
        negative_y = node_y[gate + 1]
        positive_y = node_y[tree.positive[gate]]
        y = node_y[gate] = (negative_y + positive_y) / 2
        edges.append(
            [(x + 1, negative_y), (x + 0.95, negative_y), (x + 0.95, positive_y), (x + 1, positive_y)]
        )
        edges.append([(x, y), (x + 0.95, y)])
        texts = [f"{markers[tree.marker[gate]]} > {tree.threshold[gate]:.4g}", f"{tree.cells[gate]:,}"]
        draw_labels(axes, x + 0.48, [y - 0.25, y + 0.25], texts, align=0.5, size=6.5)
    axes.add_collection(LineCollection(edges, colors="#777777", linewidths=0.7))

    node_names = tree.build_node_names(markers)
    draw_labels(
        axes,
        [len(paths[tip]) + 0.04 for tip in tips],
        range(len(tips)),
        [_format_tip_label(tree, tip, node_names[tip]) for tip in tips],
        colour=[LEAF_COLOUR if tree.marker[tip] == LEAF_SENTINEL else MUTED_COLOUR for tip in tips],
    )
    axes.set(xlim=(-0.05, max_depth + 2.15), ylim=(len(tips) - 0.3, -0.7))
    return figure


def _format_tip_label(tree: GatingTree, node: int, name: str) -> str:
    """Return a label such as "CD4+  leaf 3: 1,200 (2.4%)" for the `node` with this `name`."""
    last_condition = name.split()[-1] if node else ""
    is_leaf = tree.marker[node] == LEAF_SENTINEL
    title = f"leaf {np.searchsorted(tree.leaf_nodes, node)}" if is_leaf else "more gates"
    fraction = tree.cells[node] / tree.cells[0]
    decimals = 1 if fraction > 0.01 else 2
    return f"{last_condition}  {title}: {tree.cells[node]:,} ({fraction:.{decimals}%})"


def plot_mixtures(
    tree: GatingTree, cells: NDArray[np.floating], leaves: NDArray[np.integer], markers: Sequence[str]
) -> Figure:
    """Plot each gate's mixture and threshold in `tree`, over the histogram of the `cells` that reach it.

    `cells` are cells × `markers`, transformed, and `leaves` gives each cell's leaf.
    """
    gates = _select_largest_gates(tree)
    column_count = int(np.clip(ceil(len(gates) ** 0.5), 3, 7))
    row_count = max(1, ceil(len(gates) / column_count))
    figure, axes = _create_blank_axes(1.75 * column_count, 1.25 * row_count + 0.3)
    histograms, curves, thresholds = [], [], []
    for index, gate in enumerate(gates):
        values = cells[:, tree.marker[gate]].compress(tree.compute_node_mask(gate, leaves))
        bin_edges, observed, fitted = _compute_densities(tree, gate, values)
        row, column = divmod(index, column_count)
        x = column + np.linspace(0.05, 0.95, len(bin_edges))
        baseline = 0.15 - row
        y_scale = HISTOGRAM_HEIGHT / max(observed.max(), fitted.max())
        histograms.append(np.column_stack([x.repeat(2), baseline + y_scale * np.pad(observed.repeat(2), 1)]))
        curves.append(np.column_stack([x, baseline + y_scale * fitted]))
        threshold_x = np.interp(tree.threshold[gate], bin_edges, x)
        thresholds.append([(threshold_x, baseline), (threshold_x, baseline + HISTOGRAM_HEIGHT)])
        title = f"node {gate}: {markers[tree.marker[gate]]}, D = {tree.gain[gate]:.2f}"
        texts = [title, f"{tree.threshold[gate]:.4g}"]
        draw_labels(axes, [column + 0.5, threshold_x], [baseline + 0.69, baseline - 0.06], texts, align=0.5)
    if not len(gates):
        draw_labels(
            axes, column_count / 2, 0.5, ["No marker is bimodal, so the tree has no gate."], align=0.5
        )
    axes.add_collection(PolyCollection(histograms, facecolors=NEUTRAL_COLOUR, linewidths=0))
    axes.add_collection(LineCollection(curves, colors=MIXTURE_COLOUR, linewidths=1))
    axes.add_collection(LineCollection(thresholds, colors=THRESHOLD_COLOUR, linewidths=1))
    axes.set(xlim=(0, column_count), ylim=(1 - row_count, 1))
    _draw_legend(
        figure, {"cells": NEUTRAL_COLOUR, "two normals": MIXTURE_COLOUR, "threshold": THRESHOLD_COLOUR}
    )
    return figure


def _compute_densities(
    tree: GatingTree, gate: int, values: NDArray[np.floating]
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return bin edges, the density of `values` in each bin, and that of the `gate`'s mixture at each edge."""
    means = tree.means[gate]
    standard_deviation = tree.sd[gate]
    lower, upper = np.quantile(values, [0.002, 0.998])
    lower = min(lower, means[0] - standard_deviation)
    upper = max(upper, means[1] + standard_deviation)
    edges = np.linspace(lower, upper, HISTOGRAM_BIN_COUNT + 1)
    observed = np.histogram(values, edges)[0] / len(values) / (edges[1] - edges[0])
    z_scores = (edges[:, None] - means) / standard_deviation
    fitted = np.exp(-(z_scores**2) / 2) @ tree.weights[gate] / (standard_deviation * (2 * np.pi) ** 0.5)
    return (
        edges,
        observed.clip(max=1.6 * fitted.max()),
        fitted,
    )  # a spike at zero would flatten the other bins


def plot_annotation(
    cells: NDArray[np.floating], leaves: NDArray[np.integer], levels: Int8Array, markers: Sequence[str]
) -> Figure:
    """Plot a box for each marker in each of the largest leaves, coloured by `levels` (leaves × `markers`).

    `cells` are cells × `markers`, transformed, and `leaves` gives each cell's leaf.
    """
    leaf_sizes = np.bincount(leaves)
    row_count = min(MAX_DISPLAYED_LEAVES, int(np.count_nonzero(leaf_sizes)))
    visible_leaves = np.sort(np.argsort(-leaf_sizes, kind="stable")[:row_count])
    quantiles = np.array([_compute_box_quantiles(cells[leaves == leaf]) for leaf in visible_leaves])
    has_vertical_labels = len(markers) > 12
    width = max(3.4, (0.33 if has_vertical_labels else 0.9) * len(markers))
    height = 0.14 * row_count + 0.1
    labels_bottom = 0.55 + height + (measure_text_width(markers) if has_vertical_labels else 0.1)
    figure = create_fixed_figure(width + 0.6, labels_bottom + 0.55)
    axes = add_axes(figure, 0.5, 0.45, width, height)
    _draw_boxes(axes, quantiles, levels[visible_leaves])
    axes.vlines(range(1, len(markers)), -1, row_count, colors="#DDDDDD", linewidths=0.6)
    axes.set(xlim=(0, len(markers)), ylim=(row_count - 0.4, -0.6), xticks=[], yticks=[])

    marker_x = np.arange(len(markers)) + 0.5
    if has_vertical_labels:
        draw_labels(axes, marker_x, row_count, markers, align=1, vertical=True)
    else:
        draw_labels(axes, marker_x, row_count + 0.3, markers, align=0.5)
    row_labels = ["Leaf", *map(str, visible_leaves)]
    draw_labels(axes, -0.05 * len(markers) / width, [-1.2, *range(row_count)], row_labels, align=1)
    axis_title = "Expression, low to high within each marker"
    draw_labels(figure, 0.5 + width / 2, labels_bottom + 0.1, [axis_title], align=0.5, size=8)
    _draw_legend(
        figure, {LEVEL_SIGNS[level] or "one level": LEVEL_COLOURS[level] for level in np.unique(levels)}
    )
    return figure


def _compute_box_quantiles(cells: NDArray[np.floating]) -> NDArray[np.floating]:
    """Return the BOX_QUANTILES of `cells` (cells × markers), as markers × quantiles."""
    return np.sort(cells.T)[:, (BOX_QUANTILES * len(cells)).astype(int)]


def _draw_boxes(axes: Axes, quantiles: NDArray[np.floating], levels: Int8Array) -> None:
    """Draw `quantiles` (leaves × markers × BOX_QUANTILES), each marker scaled to a column, coloured by `levels`.

    There are up to thousands of boxes, for each of which seaborn would make several artists.
    """
    lower = quantiles.min(axis=(0, 2), keepdims=True)
    upper = quantiles.max(axis=(0, 2), keepdims=True)
    rows, columns = np.indices(levels.shape)[..., None]
    x = columns + 0.08 + 0.84 * (quantiles - lower) / np.where(upper > lower, upper - lower, 1)
    for level, colour in enumerate(LEVEL_COLOURS):
        level_x = x[levels == level]
        level_y = rows[levels == level]
        draw_polylines(axes, level_x[:, [0, 4]], level_y, color=colour, lw=0.6, solid_capstyle="butt")
        draw_polylines(axes, level_x[:, [1, 3]], level_y, color=colour, lw=5, solid_capstyle="butt")
    median_x = x[..., 2].reshape(-1, 1)
    median_y = np.add(rows.reshape(-1, 1), [-0.3, 0.3])
    draw_polylines(axes, median_x, median_y, color="black", lw=0.7, solid_capstyle="butt")


def _select_largest_gates(tree: GatingTree) -> IndexArray:
    """Return the gates with most cells, sorted by node. They form a tree, as a gate is larger than its children."""
    by_size = np.argsort(-tree.cells[tree.gate_nodes], kind="stable")
    return np.sort(tree.gate_nodes[by_size[: MAX_DISPLAYED_LEAVES - 1]])


def _create_blank_axes(width: float, height: float) -> tuple[Figure, Axes]:
    """Return a figure, and axes of about `width` by `height` inches that have no spines or ticks."""
    figure_width = max(width, 4)
    figure = create_fixed_figure(figure_width, height + 0.5)
    axes = add_axes(figure, 0.05, 0.35, figure_width - 0.1, height - 0.2)
    axes.set_axis_off()
    return figure, axes


def _draw_legend(figure: Figure, colours: Mapping[str, str]) -> None:
    """Draw the names in `colours` in a row at the bottom of `figure`."""
    legend = ColourLegend(list(colours), list(colours.values()), PAGE_WIDTH_INCHES)
    legend.draw(figure, 0.1, figure.get_figheight() - 0.25)
