"""Measures of agreement between clusters and manual gates."""

import numpy as np
from numpy.typing import ArrayLike

from halx.errors import HalxError
from halx.numerics.arrays import Float64Array, Int64Array


def build_contingency_table(manual: ArrayLike, clusters: ArrayLike) -> Int64Array:
    """Count the cells by `manual` label and by label in `clusters`, which both have the shape (cells,).

    The table has the shape (populations + 1, clusters). Row 0 has the ungated cells, whose label is 0 or NaN.
    """
    manual_labels = np.nan_to_num(np.asarray(manual))
    is_gated = manual_labels != 0
    populations, population_indices = np.unique(manual_labels[is_gated], return_inverse=True)
    cluster_labels, flat_indices = np.unique(np.asarray(clusters), return_inverse=True)
    flat_indices[is_gated] += (population_indices + 1) * len(cluster_labels)
    shape = (len(populations) + 1, len(cluster_labels))
    return np.bincount(flat_indices, minlength=shape[0] * shape[1]).reshape(shape)


def compute_f1_matrix(table: Int64Array, background: bool = False) -> Float64Array:
    """Return the F1 scores (non-empty populations, clusters) of the contingency `table`.

    Ungated cells count towards a cluster's size only if `background` is true.
    """
    gated_counts = table[1:][table[1:].any(axis=1)]
    if len(gated_counts) == 0:
        raise HalxError("The manual labels hold no gated cell: every label is 0 or missing.")
    if len(gated_counts) == 1 and not background:
        raise HalxError(
            "The manual labels hold one population, so with ungated cells left out any clustering scores 1. "
            "If the other cells are background to a rare population, set scoring: {background: true}."
        )
    cluster_sizes = (table if background else gated_counts).sum(axis=0)
    population_sizes = gated_counts.sum(axis=1, keepdims=True)
    return 2 * gated_counts / (population_sizes + cluster_sizes)


def compute_mean_f1(table: Int64Array, background: bool = False) -> float:
    """Return the unweighted mean F1 of the contingency `table`'s populations, matched one to one with clusters.

    An unmatched population scores 0. `background` is as for `compute_f1_matrix`.
    """
    from scipy.optimize import linear_sum_assignment

    f1_scores = compute_f1_matrix(table, background)
    matching = linear_sum_assignment(f1_scores, maximize=True)
    return float(f1_scores[matching].sum() / len(f1_scores))


def compute_f_measure(table: Int64Array, background: bool = False) -> float:
    """Return FlowCAP's F-measure of the contingency `table`: each population's best F1, weighted by its size.

    `background` is as for `compute_f1_matrix`.
    """
    population_sizes = table[1:].sum(axis=1)
    best_f1_scores = compute_f1_matrix(table, background).max(axis=1)
    return float(np.average(best_f1_scores, weights=population_sizes[population_sizes > 0]))
