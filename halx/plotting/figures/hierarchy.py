"""The tree of clusters, and how each reported depth divides it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure

from halx.hal.tree import MergeTree
from halx.plotting.colours import MUTED_COLOUR, assign_population_colours, select_text_colour
from halx.plotting.data.dendrogram import find_undivided_nodes, map_leaves_to_clusters
from halx.plotting.font import measure_text_width
from halx.plotting.layout import (
    PAGE_WIDTH_INCHES,
    ROW_HEIGHT_INCHES,
    add_axes,
    create_fixed_figure,
    draw_labels,
    draw_polylines,
    draw_title,
    truncate_text,
)
from halx.populations.model import Population, Populations

TREE_WIDTH_INCHES = 2.2
DEPTH_WIDTH_INCHES = 0.3
TOP_MARGIN_INCHES = 0.85


@dataclass
class _ClusterBlock:
    """A rectangle of tips (rows) and depths (columns) that one cluster fills. The ends are exclusive."""

    cluster_id: int
    start_row: int
    end_row: int
    start_column: int
    end_column: int


def plot_hierarchy(tree: MergeTree, clustering: Populations) -> Figure:
    """Plot the dendrogram of `tree`, beside a column of blocks for the clusters at each depth of `clustering`."""
    depths = list(clustering.depths.values())
    tips = find_undivided_nodes(tree, depths)
    partitions = [map_leaves_to_clusters(clusters) for clusters in depths]
    tip_clusters = [[partition[tree.leaves[tip][0]] for partition in partitions] for tip in tips]
    smallest_clusters = [min(clusters, key=lambda cluster: len(cluster.leaves)) for clusters in tip_clusters]
    names = [truncate_text(cluster.name) for cluster in smallest_clusters]
    height = ROW_HEIGHT_INCHES * len(tips)
    blocks_width = DEPTH_WIDTH_INCHES * len(depths)
    width = max(0.5 + TREE_WIDTH_INCHES + blocks_width + measure_text_width(names), PAGE_WIDTH_INCHES)
    figure = create_fixed_figure(width, TOP_MARGIN_INCHES + height + 0.65)
    draw_title(figure, "The hierarchy, and its clusters at each cv-score")
    row_limits = (len(tips) - 0.5, -0.5)

    tree_axes = add_axes(
        figure, 0.25, TOP_MARGIN_INCHES, TREE_WIDTH_INCHES, height, ylim=row_limits, yticks=[]
    )
    _draw_dendrogram(tree_axes, tree, tips)

    block_axes = add_axes(figure, 0.28 + TREE_WIDTH_INCHES, TOP_MARGIN_INCHES, blocks_width, height)
    block_axes.set(xlim=(0, len(depths)), ylim=row_limits)
    block_axes.set_axis_off()
    _draw_blocks(block_axes, _find_blocks(tip_clusters), assign_population_colours(clustering))
    draw_labels(block_axes, np.arange(len(depths)) + 0.5, -0.8, list(clustering.depths), vertical=True)
    main_column = list(clustering.depths).index(clustering.main)
    draw_labels(block_axes, main_column + 0.5, len(tips) + 0.2, ["main"], align=0.5, colour=MUTED_COLOUR)
    draw_labels(block_axes, len(depths) + 0.2, range(len(names)), names)
    return figure


def _draw_dendrogram(axes: Axes, tree: MergeTree, tips: Sequence[int]) -> None:
    """Draw `tree` down to `tips`, with splits at the rank of their cv-scores, which are too dense near 1 to plot."""
    merges = sorted({ancestor for tip in tips for ancestor in _list_ancestors(tree, tip)})
    positions = {tip: (len(merges), float(row)) for row, tip in enumerate(tips)}
    brackets = np.empty((len(merges), 4, 2))
    for rank, node in enumerate(merges):
        (first_x, first_y), (second_x, second_y) = (positions[child] for child in tree.children[node])
        x = len(merges) - 1 - rank
        positions[node] = x, (first_y + second_y) / 2
        brackets[rank] = (first_x, first_y), (x, first_y), (x, second_y), (second_x, second_y)
    draw_polylines(axes, brackets[..., 0], brackets[..., 1], color=MUTED_COLOUR, lw=0.8)
    ticks = np.unique(np.linspace(0, len(merges) - 1, min(4, len(merges))).round().astype(int))
    axes.set_xticks(ticks, [f"{tree.score[merges[-1 - tick]]:.5g}" for tick in ticks])
    axes.set(xlim=(-0.02 * len(merges) - 0.01, len(merges)), xlabel="cv-score of the split, by rank")
    axes.spines["left"].set_visible(False)


def _list_ancestors(tree: MergeTree, node: int) -> list[int]:
    """Return the nodes from the parent of `node` up to the root."""
    ancestors = []
    while tree.parent[node] >= 0:
        node = int(tree.parent[node])
        ancestors.append(node)
    return ancestors


def _find_blocks(tip_clusters: Sequence[Sequence[Population]]) -> list[_ClusterBlock]:
    """Return the maximal rectangles of one cluster in `tip_clusters` (tips × depths)."""
    blocks = []
    latest_blocks: dict[tuple[int, int, int], _ClusterBlock] = {}
    for column, clusters in enumerate(zip(*tip_clusters, strict=True)):
        for cluster, consecutive_rows in groupby(range(len(clusters)), key=clusters.__getitem__):
            rows = list(consecutive_rows)
            key = cluster.id, rows[0], rows[-1] + 1
            if key not in latest_blocks or latest_blocks[key].end_column != column:
                latest_blocks[key] = _ClusterBlock(*key, start_column=column, end_column=column)
                blocks.append(latest_blocks[key])
            latest_blocks[key].end_column += 1
    return blocks


def _draw_blocks(axes: Axes, blocks: Sequence[_ClusterBlock], colours: Mapping[int, str]) -> None:
    """Draw `blocks` with their ids, in their clusters' `colours`."""
    rectangles = []
    for block in blocks:
        left, right = block.start_column, block.end_column
        top, bottom = block.start_row - 0.5, block.end_row - 0.5
        rectangles.append([(left, top), (right, top), (right, bottom), (left, bottom)])
    fill_colours = [colours[block.cluster_id] for block in blocks]
    axes.add_collection(
        PolyCollection(rectangles, facecolors=fill_colours, edgecolors="white", linewidths=0.8)
    )
    x, y = np.mean(rectangles, axis=1).T
    texts = [str(block.cluster_id) for block in blocks]
    draw_labels(axes, x, y, texts, align=0.5, colour=list(map(select_text_colour, fill_colours)))
