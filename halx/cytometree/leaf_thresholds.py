"""Each marker's thresholds between levels in each leaf, by which phenotypes are counted."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.adaptation import adapt_threshold
from halx.cytometree.annotation import annotate_leaves, count_levels
from halx.cytometree.density import BinGrid, build_grid
from halx.cytometree.marker_modes import find_mode_thresholds, fit_split_from_values, separates_samples
from halx.cytometree.settings import TreeSettings
from halx.cytometree.tree import LEAF_SENTINEL, GatingTree
from halx.cytometree.valley_rule import MIN_MAJOR_NODE_FRACTION
from halx.numerics.arrays import BoolArray, Float64Array, Int8Array, Int64Array
from halx.preprocessing.thresholds import MarkerThresholds, Microclusters

type Phenotype = Mapping[int, int]  # a level by marker column: 1, 2 or 3, for -, + and ++

# Noise has a tail too. A tail is positive only at this fraction of the mean distance between a gate's components.
MIN_TAIL_DISTANCE_FRACTION = 0.5
MAX_MICROCLUSTER_CELLS = 50_000


class LevelThresholds(NamedTuple):
    """Arrays of shape (leaves, markers). A cell is + above `positive`, and ++ above `bright`."""

    positive: Float64Array  # NaN where the marker is unresolved
    bright: Float64Array
    node: Int64Array  # where `positive` was fitted, and is refitted for each sample; LEAF_SENTINEL if it is fixed
    means: Float64Array  # (leaves, markers, 2): of the two components in that node


class _NodeSplit(NamedTuple):
    """A marker's split in a node that is not gated on it. Tuple order ranks candidates."""

    is_bimodal: bool
    total_gain: float
    node: int
    threshold: float
    means: tuple[float, ...]


def find_level_thresholds(
    tree: GatingTree,
    cells: NDArray[np.floating],
    phenotypes: Sequence[Phenotype],
    fixed_level_counts: Mapping[int, int],
    settings: TreeSettings,
    samples: NDArray[np.integer] | None = None,
) -> LevelThresholds:
    """Return thresholds in each leaf of `tree` for the markers of `phenotypes`, from `cells` (cells, markers).

    A marker has three levels if `fixed_level_counts` says so or a phenotype requires ++. `samples` has each cell's
    sample index, if `cells` are a cohort's.

    In the paper's method, every cell has its leaf's level. In the valley method each cell has a level of its own,
    so that a phenotype too rare or too diffuse to be a leaf is still counted.
    """
    shape = len(tree.leaf_nodes), cells.shape[1]
    thresholds = LevelThresholds(
        positive=np.full(shape, np.nan),
        bright=np.full(shape, np.inf),
        node=np.full(shape, LEAF_SENTINEL),
        means=np.full((*shape, 2), np.nan),
    )
    level_counts: dict[int, int] = {}
    for phenotype in phenotypes:
        for marker, level in phenotype.items():
            level_counts[marker] = max(level_counts.get(marker, 2), fixed_level_counts.get(marker, 2), level)

    if settings.method == "paper":
        _fill_paper_thresholds(thresholds, tree, cells, level_counts, fixed_level_counts, settings)
    elif phenotypes:
        _fill_valley_thresholds(thresholds, tree, cells, level_counts, samples, settings.threshold)
    return thresholds


def _fill_paper_thresholds(
    thresholds: LevelThresholds,
    tree: GatingTree,
    cells: NDArray[np.floating],
    level_counts: Mapping[int, int],
    fixed_level_counts: Mapping[int, int],
    settings: TreeSettings,
) -> None:
    """For each marker of `level_counts`, set infinite `thresholds` that give every cell its leaf's level."""
    leaf_labels = tree.predict_leaves(cells)
    for marker, level_count in level_counts.items():
        values = np.ascontiguousarray(cells[:, marker])
        if marker not in fixed_level_counts and count_levels(values, marker in tree.marker) == 1:
            continue
        leaf_levels = annotate_leaves(tree, values[:, None], leaf_labels, {0: level_count}, settings)[:, 0]
        thresholds.positive[:, marker] = np.array([np.nan, np.inf, -np.inf, -np.inf])[leaf_levels]
        thresholds.bright[leaf_levels == 3, marker] = -np.inf


def _fill_valley_thresholds(
    thresholds: LevelThresholds,
    tree: GatingTree,
    cells: NDArray[np.floating],
    level_counts: Mapping[int, int],
    samples: NDArray[np.integer] | None,
    min_gain: float,
) -> None:
    """Set `thresholds` for each marker of `level_counts`.

    Two levels are separated by the marker's gates; or else by its best split in a major node; or else by its
    threshold over all `cells`.
    """
    leaf_labels = tree.predict_leaves(cells)
    grid = build_grid(cells)
    sampled_cells = np.asarray(cells[:: len(cells) // MAX_MICROCLUSTER_CELLS + 1], np.float32)
    global_thresholds = MarkerThresholds.from_microclusters(Microclusters.from_cells(sampled_cells))
    for marker, level_count in level_counts.items():
        values = np.ascontiguousarray(cells[:, marker])
        marker_grid = grid.select_markers([marker])
        if level_count == 3:
            mode_thresholds = find_mode_thresholds(values, samples, marker_grid, min_gain)
            if len(mode_thresholds) == 2:
                thresholds.positive[:, marker], thresholds.bright[:, marker] = mode_thresholds
        elif gates := _find_nearest_gates(tree, marker, min_gain, global_thresholds):
            thresholds.node[:, marker] = gates
            thresholds.positive[:, marker] = tree.threshold[gates]
        elif split := _find_best_node_split(
            tree, marker, values, leaf_labels, samples, marker_grid, min_gain
        ):
            thresholds.node[:, marker] = split.node
            thresholds.positive[:, marker] = split.threshold
            thresholds.means[:, marker] = split.means
        elif global_thresholds.distinct[marker]:
            global_threshold = global_thresholds.threshold[marker]
            if samples is None or not separates_samples(values > global_threshold, samples):
                thresholds.positive[:, marker] = global_threshold


def adapt_level_thresholds(
    thresholds: LevelThresholds, tree: GatingTree, grid: BinGrid, cells: NDArray[np.floating], min_gain: float
) -> LevelThresholds:
    """Adapt a cohort's `thresholds` to one sample's `cells` (cells, markers), to which `tree` is already adapted.

    `grid` is the cohort's, and `min_gain` is the minimum D of a split.
    """
    positive_thresholds = thresholds.positive.copy()
    leaf_labels = tree.predict_leaves(cells)
    for marker in np.flatnonzero(thresholds.node[0] != LEAF_SENTINEL).tolist():
        nodes = thresholds.node[:, marker]
        if tree.marker[nodes[0]] == marker:
            positive_thresholds[:, marker] = tree.threshold[nodes]
        else:
            values = cells[tree.compute_node_mask(nodes[0], leaf_labels), marker]
            marker_grid = grid.select_markers([marker])
            positive_thresholds[:, marker] = adapt_threshold(
                thresholds.positive[0, marker], thresholds.means[0, marker], values, marker_grid, min_gain
            )
    return thresholds._replace(positive=positive_thresholds)


def iter_phenotype_masks(
    thresholds: LevelThresholds,
    cells: NDArray[np.floating],
    leaf_labels: NDArray[np.integer],
    phenotypes: Sequence[Phenotype],
) -> Iterator[BoolArray]:
    """Yield a mask of `cells` (cells, markers) for each of `phenotypes`, by the `thresholds` of their `leaf_labels`.

    A phenotype that uses an unresolved marker has no cells.
    """
    markers = {marker for phenotype in phenotypes for marker in phenotype}
    cell_levels = {marker: _compute_cell_levels(thresholds, cells, leaf_labels, marker) for marker in markers}
    return (
        np.logical_and.reduce([cell_levels[marker] == level for marker, level in phenotype.items()])
        for phenotype in phenotypes
    )


def _compute_cell_levels(
    thresholds: LevelThresholds, cells: NDArray[np.floating], leaf_labels: NDArray[np.integer], marker: int
) -> Int8Array:
    """Return each cell's level of `marker`, from 1 to 3; or all 0 if the marker is unresolved in any leaf."""
    if np.isnan(thresholds.positive[:, marker]).any():
        return np.zeros(len(cells), np.int8)
    levels = (cells[:, marker] > thresholds.positive[:, marker].take(leaf_labels)) + np.int8(1)
    if (thresholds.bright[:, marker] < np.inf).any():
        levels += cells[:, marker] > thresholds.bright[:, marker].take(leaf_labels)
    return levels


def _find_nearest_gates(
    tree: GatingTree, marker: int, min_gain: float, global_thresholds: MarkerThresholds
) -> list[int]:
    """Return each leaf's nearest major gate on `marker`, or an empty list if `tree` has none."""
    is_major_gate = (
        (tree.marker == marker)
        & (tree.gain >= min_gain)
        & (tree.cells >= MIN_MAJOR_NODE_FRACTION * tree.cells[0])
    )
    if global_thresholds.distinct[marker]:
        # A gate within the negative cells, or within the brightest, does not separate the two levels.
        is_major_gate &= tree.threshold > global_thresholds.negative[marker]
        is_major_gate &= tree.threshold < global_thresholds.positive[marker]
    gates = np.flatnonzero(is_major_gate).tolist()
    paths = tree.compute_node_paths()

    def find_nearest_gate(leaf_node: int) -> int:
        """Return the first major gate above `leaf_node`, or else the one with the longest common path."""
        for gate, _ in paths[leaf_node]:
            if is_major_gate[gate]:
                return gate
        return max(gates, key=lambda gate: (len({*paths[gate]} & {*paths[leaf_node]}), -gate))

    return [find_nearest_gate(leaf_node) for leaf_node in tree.leaf_nodes] if gates else []


def _find_best_node_split(
    tree: GatingTree,
    marker: int,
    values: NDArray[np.floating],
    leaf_labels: NDArray[np.integer],
    samples: NDArray[np.integer] | None,
    marker_grid: BinGrid,
    min_gain: float,
) -> _NodeSplit | None:
    """Return the best split of the `values` of `marker` in any major node that is not gated on it, or None."""
    if not len(tree.gate_nodes):
        return None
    gate_distances = np.ptp(tree.means[tree.gate_nodes], axis=1)
    min_tail_distance = MIN_TAIL_DISTANCE_FRACTION * np.average(
        gate_distances, weights=tree.cells[tree.gate_nodes]
    )
    is_candidate = (tree.cells >= MIN_MAJOR_NODE_FRACTION * tree.cells[0]) & (tree.marker != marker)
    node_splits = []
    for node in np.flatnonzero(is_candidate).tolist():
        is_in_node = tree.compute_node_mask(node, leaf_labels)
        node_samples = None if samples is None else samples[is_in_node]
        split = fit_split_from_values(values[is_in_node], node_samples, marker_grid, min_gain, min_gain)
        if split and (split.is_bimodal or np.ptp(split.mixture.means) >= min_tail_distance):
            total_gain = tree.cells[node] * split.mixture.aic_gain
            means = tuple(split.mixture.means)
            node_splits.append(_NodeSplit(split.is_bimodal, total_gain, node, split.threshold, means))
    return max(node_splits, default=None)
