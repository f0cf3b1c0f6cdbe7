"""Adaptation of a cohort's thresholds to one sample."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.density import BinGrid
from halx.cytometree.marker_modes import DEEP_VALLEY_DEPTH, fit_split_from_values
from halx.cytometree.tree import GatingTree
from halx.numerics.arrays import Float64Array

# A sample's threshold has the same weight as the cohort's when its smaller component has this many cells.
PRIOR_CELLS = 50
MIN_ADAPTATION_CELLS = 30


def adapt_tree(tree: GatingTree, grid: BinGrid, cells: NDArray[np.floating], min_gain: float) -> GatingTree:
    """Return `tree` with each threshold adapted to one sample's `cells` (cells, markers), from the root down.

    `grid` is the cohort's, and `min_gain` is the minimum D of a split.
    """
    thresholds = tree.threshold.copy()
    node_rows = {0: np.arange(len(cells))}
    for gate in tree.gate_nodes.tolist():
        rows = node_rows.pop(gate)
        marker = tree.marker[gate]
        values = cells[:, marker][rows]
        if len(rows) >= MIN_ADAPTATION_CELLS:
            marker_grid = grid.select_markers([marker])
            thresholds[gate] = adapt_threshold(
                thresholds[gate], tree.means[gate], values, marker_grid, min_gain
            )
        is_positive = values > thresholds[gate]
        node_rows[gate + 1] = rows[~is_positive]
        node_rows[tree.positive[gate]] = rows[is_positive]
    return replace(tree, threshold=thresholds)


def adapt_threshold(
    cohort_threshold: float,
    cohort_means: Float64Array,
    values: NDArray[np.floating],
    marker_grid: BinGrid,
    min_gain: float,
) -> float:
    """Move `cohort_threshold` toward the threshold of one sample's `values`, weighted by their cell count.

    It moves only if `values` have two components: one on each side of the midpoint of the two `cohort_means`; or,
    at any staining shift, two with a deep valley and about the same distance. `min_gain` is the minimum D.
    """
    sample_split = fit_split_from_values(values, None, marker_grid, min_gain, min_gain)
    if not sample_split:
        return cohort_threshold
    low_mean, high_mean = sample_split.mixture.means
    cohort_distance = np.ptp(cohort_means)
    has_similar_distance = abs(high_mean - low_mean - cohort_distance) < cohort_distance / 4
    is_shifted = sample_split.valley_depth > DEEP_VALLEY_DEPTH and has_similar_distance
    if not (is_shifted or low_mean < cohort_means.mean() < high_mean):
        return cohort_threshold
    minority_count = len(values) * sample_split.mixture.weights.min()
    difference = sample_split.threshold - cohort_threshold
    return float(cohort_threshold + difference * minority_count / (minority_count + PRIOR_CELLS))
