"""Cluster names such as "CD3+ CD4+ CD45RA-", built from the markers that distinguish each cluster."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import Float32Array, Float64Array
from halx.numerics.moments import compute_quantiles
from halx.preprocessing.thresholds import MarkerThresholds, Microclusters

MAX_NAME_MARKERS = 5
MAX_THRESHOLD_CELLS = 50_000
MAX_AMBIGUOUS_WEIGHT = (
    0.03  # a name is complete once at most this fraction of the other leaves still match it
)
MIN_OVERLAP = (
    0.3  # one marker never excludes a leaf entirely, so that a name includes its lineage markers too
)
# Expression levels, where 0 is a marker's negative mode and 0.5 its threshold.
MIN_DIM_LEVEL = 0.3
MIN_POSITIVE_LEVEL = 0.5


def name_nodes(
    cells: Float32Array,
    leaves: NDArray[np.integer],
    node_leaves: Sequence[Sequence[int]],
    node_parents: NDArray[np.integer],
    markers: Sequence[str],
    reference_cells: Float32Array | None = None,
) -> list[str]:
    """Return a unique name for each node of a cluster tree.

    A name starts with the lineage marker: the node's positive marker that is most bimodal across the leaves. Markers
    are then added greedily to exclude the other leaves that the name still matches. Half of the weight is on the
    node's sibling, so that neighbouring clusters are distinguished.

    Args:
        cells: Transformed values, shape (cells, markers).
        leaves: The leaf of each of `cells`.
        node_leaves: The leaves under each node.
        node_parents: The parent of each node.
        markers: The names of the columns of `cells`.
        reference_cells: The cells from which the markers' thresholds are estimated; `cells` by default.
    """
    observed_leaves, leaf_sizes = np.unique(leaves, return_counts=True)
    rows_by_leaf = np.split(np.argsort(leaves, kind="stable"), leaf_sizes.cumsum()[:-1])
    quartiles = np.array([compute_quantiles(cells[rows], [0.25, 0.5, 0.75]) for rows in rows_by_leaf])
    medians = quartiles[:, 1]
    interquartile_ranges = quartiles[:, 2] - quartiles[:, 0]

    if reference_cells is None:
        reference_cells = cells
    stride = len(reference_cells) // MAX_THRESHOLD_CELLS + 1
    thresholds = MarkerThresholds.from_microclusters(Microclusters.from_cells(reference_cells[::stride]))
    dynamic_ranges = (thresholds.positive - thresholds.negative) * np.where(thresholds.resolved, 1, 0.25)
    # Mass cytometry's zeros can make a leaf's interquartile range 0, and noise would then seem to distinguish it.
    noise_sd = 0.1 * cells.std(axis=0).mean() + np.finfo(np.float32).tiny
    leaf_levels = (thresholds.compute_signed_scores(medians).clip(-1, 1) + 1) / 2
    mode_distances = dynamic_ranges * np.minimum(leaf_levels, 1 - leaf_levels)
    bimodality = (dynamic_ranges * leaf_levels).var(axis=0) / (
        np.mean(mode_distances**2, axis=0) + noise_sd**2
    )

    def build_node_name(node: int) -> str:
        """Name `node` by the marker levels that distinguish it from its sibling and the other leaves."""
        is_member = np.isin(observed_leaves, node_leaves[node])
        if is_member.all():
            return "all cells"
        if not is_member.any():
            return "unseen"
        centre = np.average(medians[is_member], weights=leaf_sizes[is_member], axis=0)
        leaf_variances = interquartile_ranges[is_member] ** 2 + (2 * (medians[is_member] - centre)) ** 2
        variance = np.average(leaf_variances, weights=leaf_sizes[is_member], axis=0)
        overlaps = np.exp(-2 * (centre - medians) ** 2 / (variance + interquartile_ranges**2 + noise_sd**2))
        overlaps = np.maximum(overlaps, MIN_OVERLAP)
        is_sibling = np.isin(observed_leaves, node_leaves[node_parents[node]]) & ~is_member
        weights = ~is_member / (~is_member).sum() + is_sibling / max(int(is_sibling.sum()), 1)
        levels = (thresholds.compute_signed_scores(centre) + 1) / 2
        lineage_marker = int(np.argmax(np.where(levels >= MIN_POSITIVE_LEVEL, 1, 0.01) * bimodality))
        selected_markers = _select_markers(
            lineage_marker, overlaps, weights / weights.sum(), levels, dynamic_ranges
        )
        selected_markers.sort(key=lambda marker: levels[marker] < MIN_POSITIVE_LEVEL)
        return " ".join(markers[marker] + _format_level(levels[marker]) for marker in selected_markers)

    names: list[str] = []
    for node in range(len(node_leaves)):
        name = build_node_name(node)
        names.append(f"{name} ({node})" if name in names else name)
    return names


def _select_markers(
    lineage_marker: int,
    overlaps: Float64Array,
    leaf_weights: Float64Array,
    levels: Float64Array,
    dynamic_ranges: Float64Array,
) -> list[int]:
    """Return `lineage_marker`, then the markers that each exclude most of the remaining `leaf_weights`.

    `overlaps`, of shape (leaves, markers), is each leaf's similarity to the node, from 0 to 1. `levels` and
    `dynamic_ranges` have one value per marker.
    """
    # Populations are conventionally named by what they express, so bright positive markers are preferred.
    preferences = np.where(levels >= MIN_POSITIVE_LEVEL, 1.0, 0.4) * np.sqrt(dynamic_ranges)
    selected_markers = [lineage_marker]
    weights = leaf_weights * overlaps[:, lineage_marker]
    while len(selected_markers) < min(MAX_NAME_MARKERS, len(levels)) and weights.sum() > MAX_AMBIGUOUS_WEIGHT:
        gains = weights @ (1 - overlaps) * preferences
        gains[selected_markers] = -1
        best_marker = int(gains.argmax())
        if weights @ overlaps[:, best_marker] > 0.8 * weights.sum():
            break
        selected_markers.append(best_marker)
        weights = weights * overlaps[:, best_marker]
    return selected_markers


def _format_level(level: float) -> str:
    """Return the suffix for a marker's expression `level`: "-", "dim" or "+"."""
    if level < MIN_DIM_LEVEL:
        return "-"
    return "dim" if level < MIN_POSITIVE_LEVEL else "+"
