"""Differences in abundance. A count is Poisson about a fraction that is log-normal between subjects.

Arrays run over populations, then units. `totals` are the counts' denominators, and 0 for an absent unit.
`subject_sds` are each population's standard deviation between subjects, in log fraction.
"""

from functools import cache

import numpy as np
from scipy.special import gammaln

from halx.numerics.arrays import BoolArray, Float64Array
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.regression import (
    EffectTest,
    compute_harmonic_mean,
    compute_residuals,
    estimate_effect,
    fit_regression,
    moderate_variances,
)

MIN_EXPECTED_CELLS = 1e-3  # the fitted mean of a batch or pair that lacks a population would diverge to 0
MIN_SUBJECT_SD, MAX_SUBJECT_SD = 0.02, 2.5
INITIAL_SUBJECT_SD = 0.5
MIN_REFERENCE_POPULATIONS = 5  # among fewer, no change can be called typical
MAX_TYPICAL_Z_SCORE = 2.5  # in standard errors from the typical change
LOG_FRACTION_ITERATIONS = 6
MAX_IRLS_ITERATIONS = 30


@cache
def _tabulate_poisson_log_moments() -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return a grid of log means, with the mean and the variance of log((count + ½) / (mean + ½)) at each."""
    grid = np.linspace(-14, 6, 401)
    counts = np.arange(600.0)[:, None]
    probabilities = np.exp(counts * grid - np.exp(grid) - gammaln(counts + 1))
    log_ratios = np.log((counts + 0.5) / (np.exp(grid) + 0.5))
    bias = (probabilities * log_ratios).sum(axis=0)
    return grid, bias, (probabilities * np.square(log_ratios - bias)).sum(axis=0)


def _compute_log_count_moments(
    log_medians: Float64Array, subject_sds: Float64Array
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Return the mean of log(count + ½), its slope in `log_medians`, and the log fraction's sampling variance."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(7)
    weights = weights / weights.sum()
    grid, bias, variance = _tabulate_poisson_log_moments()
    log_means = log_medians[..., None] + subject_sds[:, None, None] * nodes
    expectations = np.log(np.exp(log_means) + 0.5) + np.interp(log_means, grid, bias)
    slope = expectations @ (weights * nodes) / subject_sds[:, None]
    variances = np.where(
        log_means > grid[-1], np.exp(-np.abs(log_means)), np.interp(log_means, grid, variance)
    )
    return expectations @ weights, slope, variances @ weights / slope**2


def estimate_log_fractions(
    counts: Float64Array, totals: Float64Array, subject_sds: Float64Array, units: ExperimentalUnits
) -> tuple[Float64Array, Float64Array]:
    """Return the log fractions of `counts` in `totals`, and their sampling variances.

    log(count + ½) is biased upwards where counts are low, so a group with smaller files would seem richer.
    Here it is linearised about its own expectation in the model without the tested term.
    """
    is_present = totals > 0
    log_totals = np.log(np.where(is_present, totals, 1))
    log_counts = np.log(counts + 0.5)
    pooled_fractions = (counts.sum(axis=1, keepdims=True) + 0.5) / (totals.sum(axis=1, keepdims=True) + 1)
    fitted = np.broadcast_to(np.log(pooled_fractions), counts.shape)
    min_log_count = np.log(MIN_EXPECTED_CELLS)
    for _ in range(LOG_FRACTION_ITERATIONS):
        log_medians = np.maximum(fitted + log_totals, min_log_count)
        mean, slope, sampling_variance = _compute_log_count_moments(log_medians, subject_sds)
        log_fractions = np.maximum(fitted, min_log_count - log_totals) + (log_counts - mean) / slope
        sampling_variance = np.where(is_present, sampling_variance, np.inf)
        variance = subject_sds[:, None] ** 2 + sampling_variance
        residuals = compute_residuals(log_fractions[..., None], variance, units, include_term=False)[..., 0]
        fitted = fitted + np.clip(log_fractions - residuals - fitted, -3, 3)
    return log_fractions, sampling_variance


def estimate_subject_sds(
    counts: Float64Array, totals: Float64Array, units: ExperimentalUnits
) -> Float64Array:
    """Return each population's standard deviation between subjects, in log fraction of `totals`."""
    initial_sds = np.full(len(counts), INITIAL_SUBJECT_SD)
    log_fractions, sampling_variance = estimate_log_fractions(counts, totals, initial_sds, units)
    variance = initial_sds[:, None] ** 2 + sampling_variance
    fit = fit_regression(log_fractions[..., None], variance, units)
    scale = moderate_variances(fit, _compute_count_trend(counts))[0][:, 0]
    mean_variance = compute_harmonic_mean(variance)
    subject_variance = initial_sds**2 + (np.nan_to_num(scale, nan=1) - 1) * mean_variance
    # A variance that sampling noise masks is not thereby known to be small.
    min_variance = (mean_variance - initial_sds**2) / 10
    return np.sqrt(np.maximum(subject_variance, min_variance)).clip(MIN_SUBJECT_SD, MAX_SUBJECT_SD)


def fit_log_fractions(
    counts: Float64Array, totals: Float64Array, subject_sds: Float64Array, units: ExperimentalUnits
) -> EffectTest:
    """Test the log fractions of `counts` in `totals` by a moderated regression, which resists extreme subjects."""
    log_fractions, sampling_variance = estimate_log_fractions(counts, totals, subject_sds, units)
    fit = fit_regression(log_fractions[..., None], np.median(subject_sds) ** 2 + sampling_variance, units)
    finite_variance = np.where(totals > 0, sampling_variance, 0)[..., None]
    return estimate_effect(fit, _compute_count_trend(counts), finite_variance).run_t_test()


def estimate_composition_offsets(
    counts: Float64Array, totals: Float64Array, subject_sds: Float64Array, units: ExperimentalUnits
) -> Float64Array:
    """Return each unit's log enrichment in the populations that the tested term does not affect.

    The populations of `counts` partition the cells. Their fractions sum to 1, so a rise in one lowers all the
    others alike. The modal change is taken for no change.
    """
    log_fractions, sampling_variance = estimate_log_fractions(counts, totals, subject_sds, units)
    variance = np.median(subject_sds) ** 2 + sampling_variance
    residuals = compute_residuals(log_fractions[..., None], variance, units, include_term=False)[..., 0]

    def average_residuals(is_selected: BoolArray) -> Float64Array:
        """Return each column's inverse-variance weighted mean residual over the rows in `is_selected`."""
        weights = is_selected[:, None] / variance
        # With a little weight on no change, a file of a few cells gets no offset.
        return (weights * residuals).sum(axis=0) / (weights.sum(axis=0) + 1e-2)

    centred_fractions = log_fractions - average_residuals(np.ones(len(counts), bool))
    fit = fit_regression(centred_fractions[..., None], variance, units)
    estimate = estimate_effect(fit, _compute_count_trend(counts), np.zeros((1, 1, 1)))
    effects = np.nan_to_num(estimate.effect[:, 0])
    errors = np.nan_to_num(estimate.standard_error[:, 0], nan=np.inf)
    errors = np.maximum(errors, np.median(errors) + 1e-9)
    kernel_weights = np.exp(-np.square((effects[:, None] - effects) / errors) / 4) / errors**2 + 1e-100
    mode_weights = kernel_weights[kernel_weights.sum(axis=1).argmax()]
    modal_effect = mode_weights @ effects / mode_weights.sum()
    return average_residuals(np.abs(effects - modal_effect) <= MAX_TYPICAL_Z_SCORE * errors)


def estimate_fold_changes(
    counts: Float64Array, totals: Float64Array, subject_sds: Float64Array, units: ExperimentalUnits
) -> EffectTest:
    """Return the log ratio of the mean fractions of `counts` in `totals`, by a negative binomial model."""
    is_present = totals > 0
    counts = _add_pseudocounts(counts, totals, units)
    log_totals = np.log(np.where(is_present, totals, 1))
    dispersion = np.expm1(np.minimum(subject_sds, 1) ** 2)[:, None]
    pooled_fractions = counts.sum(axis=1, keepdims=True) / np.maximum(totals.sum(axis=1, keepdims=True), 1)
    binomial_factor = (1 - pooled_fractions).clip(0.01)  # a fraction near 1 varies less than a Poisson count
    log_means = np.log(pooled_fractions + 1e-300) + log_totals
    for _ in range(MAX_IRLS_ITERATIONS):
        log_means = np.clip(log_means, np.log(MIN_EXPECTED_CELLS), 40)
        means = np.exp(log_means)
        responses = (log_means - log_totals + counts / means - 1)[..., None]
        variance = np.where(is_present, binomial_factor / means + dispersion, np.inf)
        fitted = (responses - compute_residuals(responses, variance, units, include_term=True))[..., 0]
        step = is_present * (fitted + log_totals - log_means)
        log_means = log_means + np.clip(step, -2, 2)
        if not (np.abs(step) * (means > 10 * MIN_EXPECTED_CELLS) > 1e-4).any():
            break
    fit = fit_regression(responses, variance, units)
    model_error = np.sqrt(fit.unscaled_variance)
    # Each population's own dispersion is in the weights already. Moderation must not count it twice.
    median_variance = compute_harmonic_mean(variance - dispersion + np.median(dispersion)).clip(1e-300)
    variance_ratio = (compute_harmonic_mean(variance) / median_variance)[:, None]
    fit = fit._replace(
        scale=fit.scale * variance_ratio,
        unscaled_variance=fit.unscaled_variance / variance_ratio.clip(1e-300),
    )
    estimate = estimate_effect(fit, _compute_count_trend(counts), np.zeros((1, 1, 1)))
    # A few skewed fractions usually understate their own variance, so the model's is a lower bound.
    return estimate._replace(standard_error=np.maximum(estimate.standard_error, model_error)).run_t_test()


def _add_pseudocounts(counts: Float64Array, totals: Float64Array, units: ExperimentalUnits) -> Float64Array:
    """Return `counts` with half a cell, divided by `totals`, added to each group and visit that has none."""
    counts = counts.copy()
    for in_group in np.eye(units.group_visit_codes.max() + 1)[units.group_visit_codes].T:
        unit_fractions = totals * in_group / np.maximum(totals @ in_group, 1e-300)[:, None]
        counts += 0.5 * unit_fractions * (counts @ in_group == 0)[:, None]
    return counts


def _compute_count_trend(counts: Float64Array) -> Float64Array:
    """Return the covariate along which variances are moderated: each population's log mean count."""
    return np.log(counts.mean(axis=1, keepdims=True) + 1)
