"""Annotation of each leaf as negative, positive or bright for each marker."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.density import build_grid
from halx.cytometree.marker_modes import find_mode_thresholds
from halx.cytometree.mixture import build_histogram, fit_mixture
from halx.cytometree.settings import TreeSettings
from halx.cytometree.tree import GatingTree
from halx.numerics.arrays import Float64Array, IndexArray, Int8Array

LEVEL_SIGNS = ("", "-", "+", "++")  # by level; 0 is for a marker with a single level
MIN_LEVEL_GAIN = 0.2  # the increase in D that an additional level requires


def annotate_leaves(
    tree: GatingTree,
    cells: NDArray[np.floating],
    leaf_labels: NDArray[np.integer],
    fixed_level_counts: Mapping[int, int],
    settings: TreeSettings,
    samples: NDArray[np.integer] | None = None,
) -> Int8Array:
    """Return the level of each leaf of `tree` for each marker: a (leaves, markers) index into `LEVEL_SIGNS`.

    The paper's method groups leaves by their medians alone. The valley method uses the marker's gates and valleys
    where it has them, so that large leaves do not absorb a small positive leaf.

    Args:
        cells: shape (cells, markers).
        leaf_labels: each cell's leaf.
        fixed_level_counts: 2 or 3, by marker column. Other markers' counts are estimated from `cells`.
        samples: each cell's sample index, if `cells` are a cohort's.
    """
    leaf_sizes = np.bincount(leaf_labels, minlength=len(tree.leaf_nodes))
    row_order = np.argsort(leaf_labels.astype(np.min_scalar_type(len(leaf_sizes))), kind="stable")
    grid = build_grid(cells) if settings.method == "valley" else None
    sorted_samples = None if samples is None else samples[row_order]
    levels = np.zeros((len(leaf_sizes), cells.shape[1]), np.int8)
    for marker in range(cells.shape[1]):
        values = cells[:, marker][row_order]
        is_gated = marker in tree.marker
        if grid is None:
            thresholds = []
            level_count = fixed_level_counts.get(marker) or count_levels(values, is_gated)
        else:
            marker_grid = grid.select_markers([marker])
            thresholds = find_mode_thresholds(values, sorted_samples, marker_grid, settings.threshold)
            level_count = fixed_level_counts.get(marker) or max(len(thresholds), is_gated) + 1
        if level_count == 1 or values.min() == values.max():
            continue

        values_by_leaf = np.split(values, leaf_sizes.cumsum()[:-1])
        medians = np.array([np.median(group) if len(group) else values.mean() for group in values_by_leaf])
        if grid is not None and is_gated and level_count == 2:
            levels[:, marker] = _compute_levels_from_gates(tree, marker, medians)
        elif len(thresholds) >= level_count - 1:
            levels[:, marker] = np.searchsorted(thresholds[: level_count - 1], medians) + 1
        elif level_count <= len(leaf_sizes):
            sums = np.array([group.sum(dtype=np.float64) for group in values_by_leaf])
            levels[:, marker] = group_leaves(medians, leaf_sizes, sums, level_count)
    return levels


def count_levels(values: NDArray[np.floating], is_gated: bool) -> int:
    """Return the paper's level count, 1 to 3, by D over one marker's `values`; at least 2 if the marker `is_gated`.

    Constant `values` always have 1.
    """
    histogram = build_histogram(values)
    if histogram.variance == 0:
        return 1
    two_component_fit = fit_mixture(histogram)
    if two_component_fit.aic_gain < MIN_LEVEL_GAIN and not is_gated:
        return 1

    # EM stalls if two components start in one mode, so also start from both tails and from each component split.
    boundary = float(two_component_fit.weights[0])
    initialisations = (1 / 3, 2 / 3), (0.1, 0.9), (boundary / 2, boundary), (boundary, (1 + boundary) / 2)
    candidate_fits = (fit_mixture(histogram, quantiles) for quantiles in initialisations)
    three_component_fit = max(candidate_fits, key=lambda mixture: mixture.aic_gain)
    # The two-component fit may have stalled too, so also compare with each merge of adjacent components.
    merge_quantiles = three_component_fit.weights.cumsum()[:2]
    merged_gains = (fit_mixture(histogram, (float(quantile),)).aic_gain for quantile in merge_quantiles)
    two_component_gain = max(two_component_fit.aic_gain, *merged_gains)
    return 3 if three_component_fit.aic_gain - two_component_gain >= MIN_LEVEL_GAIN else 2


def group_leaves(medians: NDArray, sizes: NDArray, sums: NDArray, level_count: int) -> IndexArray:
    """Partition the leaves, in order of `medians`, into `level_count` (2 or 3) levels numbered from 1.

    The partition minimises the within-level sum of squares over cells. `medians`, `sizes` and `sums` describe one
    marker's values, and have shape (leaves,).
    """
    leaf_count = len(medians)
    leaf_order = np.argsort(medians, kind="stable")
    centred_sums = sums - sizes * sums.sum() / sizes.sum()
    cumulative_sizes = np.append(0, sizes[leaf_order].cumsum())
    cumulative_sums = np.append(0, centred_sums[leaf_order].cumsum())

    def compute_explained_squares(start: int | IndexArray, stop: int | IndexArray) -> Float64Array:
        """Return the between-level sum of squares of the level that spans ranks `start` to `stop`."""
        cell_count = np.maximum(cumulative_sizes[stop] - cumulative_sizes[start], 1)
        return (cumulative_sums[stop] - cumulative_sums[start]) ** 2 / cell_count

    def find_best_partition(lower_cut: int) -> tuple[float, int, int]:
        """Return the maximum explained sum of squares at `lower_cut`, with the ranks of both cuts."""
        upper_cuts = np.arange(lower_cut + 1, leaf_count)
        explained_squares = (
            compute_explained_squares(0, lower_cut)
            + compute_explained_squares(lower_cut, upper_cuts)
            + compute_explained_squares(upper_cuts, leaf_count)
        )
        return explained_squares.max(), lower_cut, upper_cuts[explained_squares.argmax()]

    lower_cuts = [0] if level_count == 2 else range(1, leaf_count - 1)
    _, lower_cut, upper_cut = max(map(find_best_partition, lower_cuts))
    ranks = np.argsort(leaf_order)
    return (level_count - 2) + (ranks >= lower_cut) + (ranks >= upper_cut).astype(np.intp)


def _compute_levels_from_gates(tree: GatingTree, marker: int, medians: NDArray) -> IndexArray:
    """Return each leaf's level, 1 or 2: its side of the first gate on `marker` in its path.

    A leaf with no such gate compares its entry of `medians` with the marker's gate of highest total AIC gain.
    """
    gates = np.flatnonzero(tree.marker == marker)
    strongest_gate = gates[np.argmax(tree.cells[gates] * tree.gain[gates])]
    is_positive = medians > tree.threshold[strongest_gate]
    paths = tree.compute_node_paths()
    for leaf, node in enumerate(tree.leaf_nodes):
        sides = (side for gate, side in paths[node] if tree.marker[gate] == marker)
        is_positive[leaf] = next(sides, is_positive[leaf])
    return is_positive + 1
