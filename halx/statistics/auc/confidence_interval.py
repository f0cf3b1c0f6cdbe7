"""The confidence interval of a cross-validated AUC or concordance."""

import numpy as np

from halx.numerics.arrays import Float64Array, Int64Array

NORMAL_QUANTILE_975 = 1.959964


def compute_auc_interval(
    wins: Float64Array,
    pairs: Float64Array,
    case_subjects: Int64Array,
    control_subjects: Int64Array,
    bootstrap_count: int,
    rng: np.random.Generator,
) -> tuple[float, float]:
    """Return the AUC's 95% interval: a widened Bayesian bootstrap over subjects, never narrower than Newcombe's.

    `wins` and `pairs` have the shape (cases, controls), and `case_subjects` and `control_subjects` give the subject
    code of each row and column. For a concordance, every unit is both a row and a column.
    """
    auc = wins.sum() / pairs.sum()
    weights = rng.exponential(size=(bootstrap_count, max(case_subjects.max(), control_subjects.max()) + 1))
    case_weights, control_weights = weights[:, case_subjects], weights[:, control_subjects]
    weighted_wins = ((case_weights @ wins) * control_weights).sum(axis=1)
    weighted_pairs = ((case_weights @ pairs) * control_weights).sum(axis=1)
    bootstrap_aucs = weighted_wins / weighted_pairs
    # A subject trains the model as well as testing it. The bootstrap sees only the second role, and when
    # nothing separates the groups, each role contributes half of the variance.
    bootstrap_low, bootstrap_high = auc + np.sqrt(2) * (np.quantile(bootstrap_aucs, [0.025, 0.975]) - auc)
    # At an AUC of 1 all replicates are equal, but a score interval (Newcombe 2006, method 5) still has width.
    case_count, control_count = int(pairs.any(axis=1).sum()), int(pairs.any(axis=0).sum())
    grid = np.linspace(0, 1, 2001)
    covariance_term = ((case_count + control_count) / 2 - 1) * ((1 - grid) / (2 - grid) + grid / (1 + grid))
    variances = grid * (1 - grid) * (1 + covariance_term) / (case_count * control_count)
    score_interval = grid[(grid - auc) ** 2 <= NORMAL_QUANTILE_975**2 * variances]
    low = max(0, min(bootstrap_low, score_interval[0]))
    high = min(1, max(bootstrap_high, score_interval[-1]))
    return float(low), float(high)
