"""Limits on the influence of a few subjects: rank scores in place of values, and lower bounds on p-values."""

import numpy as np
from scipy.special import stdtr

from halx.numerics.arrays import Float64Array


def compute_rank_scores(values: Float64Array) -> Float64Array:
    """Return mid-ranks along the last axis of `values`, scaled so that the quartiles are at -0.5 and 0.5.

    A coefficient of these scores is the effect from the 25th to the 75th percentile. If `values` has only two
    distinct values, their scores are exactly 1 apart.
    """
    from scipy.stats import rankdata

    return 2 * (rankdata(values, axis=-1) - 0.5) / values.shape[-1] - 1


def compute_deletion_bound(
    effect: Float64Array, deleted_effects: Float64Array, errors: Float64Array, df: Float64Array | float
) -> Float64Array:
    """Return a lower bound for each test's p-value: the square of its largest p-value without one subject.

    So a p-value below 0.0025 needs a p-value below 0.05, in the same direction, whichever subject is deleted.

    Args:
        effect: Populations by markers.
        deleted_effects: Populations by subjects by markers: `effect` without each subject.
        errors: The standard errors of `deleted_effects`, broadcastable to their shape.
        df: The degrees of freedom, broadcastable to the shape of `effect`.
    """
    statistics = np.sign(effect)[:, None] * deleted_effects / errors
    return np.square(2 * stdtr(df, -statistics.min(axis=1).clip(0)))
