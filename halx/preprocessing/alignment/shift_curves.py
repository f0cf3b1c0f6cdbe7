"""Fitting one marker's shifts in one batch, from its populations' observed and target quantiles."""

import numpy as np

from halx.numerics.arrays import Float64Array

SEGMENT_COUNT = 32
CURVATURE_PENALTY = 0.005
CURVATURE_SCHEDULE = np.array([30, 5, 1])  # multiples of CURVATURE_PENALTY, in successive iterations
RIDGE_PENALTY = 1e-4
OUTLIER_RESIDUAL_RATIO = (
    10  # to the mean residual; a quantile with this residual keeps a quarter of its weight
)
MIN_SLOPE = 0.05  # of the aligned value against the raw one, so that cells keep their order


def fit_shifts(
    observed: Float64Array, target: Float64Array, population_weights: Float64Array, is_zero_fixed: bool
) -> tuple[Float64Array, Float64Array]:
    """Return the span (low, high) of the knots, and the shifts at them as populations × knots.

    `observed` and `target` are quantiles, populations × levels. A population whose weight is 0 is not fitted.
    In a range where a population has no cells, it gets the others' shift; where none has, the shifts decay to 0.
    `is_zero_fixed` is for ion counts, whose zero no gain can change.
    """
    target_shifts = target - observed
    fitted_quantiles = observed[population_weights > 0]
    if not fitted_quantiles.size or not np.ptp(fitted_quantiles):
        return np.array([0.0, 1.0]), np.zeros((len(observed), SEGMENT_COUNT + 1))
    end_shifts = target_shifts[population_weights > 0][:, [0, -1]]
    margin = 2 * np.abs(end_shifts).max() + 0.1 * np.ptp(fitted_quantiles)
    span = np.array(
        [0 if is_zero_fixed else fitted_quantiles.min() - margin, fitted_quantiles.max() + margin]
    )
    knot_spacing = np.ptp(span) / SEGMENT_COUNT
    positions = (observed[..., None] - span[0]) / knot_spacing
    basis = (1 - np.abs(positions - np.arange(1, SEGMENT_COUNT))).clip(
        0
    )  # a hat function for each inner knot

    # Between two modes a quantile jumps with their proportions, which are biological: weight by density.
    quantile_gaps = np.maximum(np.gradient(observed, axis=1), np.gradient(target, axis=1))
    min_gaps = np.maximum(np.median(quantile_gaps, axis=1, keepdims=True), knot_spacing / 20)
    weights = 1 / np.maximum(quantile_gaps, min_gaps)
    weights *= population_weights[:, None] / weights.sum(axis=1, keepdims=True)

    common_curve = _fit_robust_curves(
        basis.reshape(1, -1, SEGMENT_COUNT - 1),
        target_shifts.reshape(1, -1),
        weights.reshape(1, -1),
        knot_spacing,
    )
    residuals = target_shifts - basis @ common_curve[0]
    inner_shifts = common_curve + _fit_robust_curves(basis, residuals, weights, knot_spacing)
    return span, _enforce_min_slope(np.pad(inner_shifts, ((0, 0), (1, 1))), knot_spacing)


def _fit_robust_curves(
    basis: Float64Array, responses: Float64Array, weights: Float64Array, knot_spacing: float
) -> Float64Array:
    """Return curves × inner knots: penalised splines, 0 at both ends, by iteratively reweighted least squares.

    `basis` is curves × points × inner knots; `responses` and `weights` are curves × points. Where a subset is
    larger in one batch, a range of quantiles pairs its cells with another subset's. A high initial penalty and
    low weights for outliers keep the curve from following that range.
    """
    second_differences = np.diff(np.eye(SEGMENT_COUNT + 1), 2, axis=0)[:, 1:-1]
    robust_weights = weights
    for penalty in CURVATURE_PENALTY * CURVATURE_SCHEDULE:
        weighted_basis = basis.transpose(0, 2, 1) * robust_weights[:, None]
        normal_matrix = (
            weighted_basis @ basis
            + penalty * second_differences.T @ second_differences
            + RIDGE_PENALTY * np.eye(SEGMENT_COUNT - 1)
        )
        curves = np.linalg.solve(normal_matrix, weighted_basis @ responses[..., None])
        residuals = np.abs((basis @ curves)[..., 0] - responses)
        total_weights = robust_weights.sum(axis=1, keepdims=True) + 1e-12
        mean_residuals = (residuals * robust_weights).sum(axis=1, keepdims=True) / total_weights
        residual_scales = OUTLIER_RESIDUAL_RATIO * mean_residuals + knot_spacing / 10
        robust_weights = weights / (1 + (residuals / residual_scales) ** 2) ** 2
    return curves[..., 0]


def _enforce_min_slope(shifts: Float64Array, knot_spacing: float) -> Float64Array:
    """Return the nearest `shifts` (populations × knots), with the same ends, that give no slope below MIN_SLOPE."""
    ramp = (1 - MIN_SLOPE) * knot_spacing * np.arange(SEGMENT_COUNT + 1)
    heights = (shifts + ramp).clip(0, ramp[-1])  # the constraint is that these never decrease
    upper_envelope = np.maximum.accumulate(heights, axis=1)
    lower_envelope = np.minimum.accumulate(heights[:, ::-1], axis=1)[:, ::-1]
    return (upper_envelope + lower_envelope) / 2 - ramp
