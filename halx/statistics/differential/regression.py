"""The tested term's coefficient in many responses at once, with errors that are robust and moderated.

Arrays run over populations, then units, then markers. An absent unit has infinite variance.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import digamma, polygamma, stdtr, stdtrit

from halx.numerics.arrays import BoolArray, Float64Array
from halx.statistics.design.units import ExperimentalUnits, sum_runs
from halx.statistics.differential.robustness import compute_deletion_bound, compute_rank_scores

MAX_CORRELATION = 0.9
MIN_MODERATED_TESTS = 5
MIN_TESTS_FOR_TREND = 20
# Rank scores are more skewed than this once about a third of the subjects are tied at a detection limit.
MAX_MODERATED_SKEWNESS = 0.25


class EffectTest(NamedTuple):
    """An effect with its 95% interval and p-value. All are NaN where there is no test."""

    effect: Float64Array
    ci_low: Float64Array
    ci_high: Float64Array
    p_value: Float64Array


class EffectEstimate(NamedTuple):
    """An effect, its standard error with `df` degrees of freedom, and a lower bound on its p-value."""

    effect: Float64Array
    standard_error: Float64Array
    df: Float64Array | float
    min_p_value: Float64Array | float = 0.0

    def run_t_test(self) -> EffectTest:
        """Return the interval and the two-sided p-value of each effect."""
        margin = stdtrit(self.df, 0.975) * self.standard_error
        effect = np.where(np.isfinite(margin), self.effect, np.nan)
        p_value = 2 * stdtr(self.df, -np.abs(effect) / self.standard_error)
        return EffectTest(effect, effect - margin, effect + margin, np.maximum(p_value, self.min_p_value))


class RegressionFit(NamedTuple):
    """The effect's variance is `scale` times `unscaled_variance`, which is what the weights alone imply."""

    effect: Float64Array
    unscaled_variance: Float64Array
    scale: Float64Array
    df: Float64Array
    pooled_scale: Float64Array  # the scale again, if all units were as variable as their weights say
    residual_df: Float64Array
    influence: Float64Array  # populations by units: the square of each unit's weight in the effect
    # Populations by independent subjects or blocks by markers: the effect without each; 0 if it cannot be estimated.
    deleted_effects: Float64Array
    # Populations by the same by 1: the factor by which each deletion raises the variance.
    deleted_inflation: Float64Array
    min_p_value: Float64Array | float = 0.0


def compute_tested_column(units: ExperimentalUnits) -> Float64Array:
    """Return the tested term by unit. A number is replaced by its rank scores, which bounds every leverage."""
    return compute_rank_scores(units.term) if units.design.kind.is_rank_transformed else units.outcome


def compute_residuals(
    responses: Float64Array, variance: Float64Array, units: ExperimentalUnits, include_term: bool
) -> Float64Array:
    """Return the weighted least squares residuals of `responses`, whose `variance` is populations by units.

    The model has the nuisance columns, a mean for each pair, and the tested term if `include_term`.
    """
    root_weights = 1 / np.sqrt(variance)
    columns = units.nuisance_matrix
    if include_term:
        columns = np.column_stack([columns, _standardise_column(compute_tested_column(units))])
    basis = _build_orthonormal_basis(_whiten_values(columns[None], root_weights, 0, units), root_weights)
    whitened = _whiten_values(responses, root_weights, 0, units)
    whitened_residuals = whitened - basis @ (basis.mT @ whitened)
    return whitened_residuals / np.where(root_weights > 0, root_weights, np.inf)[..., None]


def build_nuisance_basis(
    root_weights: Float64Array, shared_variance: Float64Array | float, units: ExperimentalUnits
) -> Float64Array:
    """Return an orthonormal basis of the whitened nuisance columns, as populations by units by columns.

    `root_weights` is populations by units, and `shared_variance` is what a subject's or block's units share.
    """
    columns = _whiten_values(units.nuisance_matrix[None], root_weights, shared_variance, units)
    return _build_orthonormal_basis(columns, root_weights)


def fit_regression(
    responses: Float64Array, variance: Float64Array, units: ExperimentalUnits
) -> RegressionFit:
    """Fit `responses` by generalised least squares, with a sandwich variance over independent subjects or blocks.

    `variance`, populations by units, and the correlation need only be roughly right. The sandwich is scaled to be
    unbiased when they are, and has Bell and McCaffrey's degrees of freedom: for two groups it is Welch's test,
    for pairs the paired one, and for cages that of the cages' means.
    """
    correlation = _estimate_correlation(responses, variance, units)
    root_weights = 1 / np.sqrt(variance * (1 - correlation))
    shared_variance = correlation * compute_harmonic_mean(variance)[:, None]
    basis = build_nuisance_basis(root_weights, shared_variance, units)
    tested_column = compute_tested_column(units)
    term_sd = tested_column.std()
    standard_term = _standardise_column(tested_column)

    # The term and the responses, whitened and adjusted for the nuisance columns.
    columns = np.concatenate(
        [np.broadcast_to(standard_term[:, None], (*root_weights.shape, 1)), responses], 2
    )
    columns = _whiten_values(columns, root_weights, shared_variance, units)
    columns -= basis @ (basis.mT @ columns)
    term, adjusted_responses = columns[..., :1], columns[..., 1:]
    information = np.square(term).sum(axis=1, keepdims=True)
    information[information <= 1e-9 * np.square(root_weights).sum(axis=1)[:, None, None]] = np.nan
    contrast = term / information
    effect = contrast.mT @ adjusted_responses
    residuals = adjusted_responses - term * effect

    is_present = (root_weights > 0).astype(int)
    pair_count = (sum_runs(is_present, units.correlation_codes) > 0).sum(axis=1) * units.design.is_paired
    nuisance_rank = np.square(basis).sum(axis=(1, 2))
    residual_df = np.maximum(is_present.sum(axis=1) - pair_count - nuisance_rank - 1, 1)[:, None]
    pooled_scale = np.square(residuals).sum(axis=1) / residual_df

    min_p_value: Float64Array | float = 0.0
    if units.design.kind.is_rank_transformed and abs(np.mean(standard_term**3)) > MAX_MODERATED_SKEWNESS:
        # The few untied subjects can agree by chance, which a moderated sandwich takes for precision.
        t_statistic = effect[:, 0] * np.sqrt(information[:, 0] / pooled_scale.clip(1e-300))
        min_p_value = 2 * stdtr(residual_df, -np.abs(t_statistic))

    model_basis = np.concatenate([basis, term / np.sqrt(information)], 2)
    sandwich = _compute_sandwich(contrast, model_basis, residuals, units)
    unwhitened_contrast = _whiten_values(
        contrast / root_weights.clip(1e-100)[..., None], root_weights, shared_variance, units
    )
    return RegressionFit(
        effect=effect[:, 0] / term_sd,
        unscaled_variance=1 / information[:, 0] / term_sd**2,
        scale=sandwich.scale,
        df=sandwich.df[:, None],
        pooled_scale=pooled_scale,
        residual_df=residual_df,
        influence=np.square(unwhitened_contrast[..., 0] * root_weights / term_sd),
        deleted_effects=(effect - sandwich.deletion_shifts) * sandwich.is_deletable[..., None] / term_sd,
        deleted_inflation=1 + sandwich.added_variances[..., None] * information,
        min_p_value=min_p_value,
    )


class _Sandwich(NamedTuple):
    """The sandwich's scale and degrees of freedom, and what deleting each independent subject or block does."""

    scale: Float64Array
    df: Float64Array
    deletion_shifts: Float64Array
    is_deletable: BoolArray
    added_variances: Float64Array


def _compute_sandwich(
    contrast: Float64Array, model_basis: Float64Array, residuals: Float64Array, units: ExperimentalUnits
) -> _Sandwich:
    """`contrast` gives the effect from whitened responses, and `model_basis` spans the whole model."""
    codes = units.independent_codes
    contributions = sum_runs(np.square(contrast), codes)[..., 0]  # to the effect's variance
    projections = sum_runs(contrast * model_basis, codes)
    fitted_contributions = np.square(projections).sum(axis=2)
    residual_contributions = contributions - fitted_contributions
    total_contribution = contributions.sum(axis=1, keepdims=True)
    has_residual = residual_contributions > 1e-8 * total_contribution
    corrections = np.divide(
        contributions, residual_contributions, out=np.zeros_like(contributions), where=has_residual
    )
    expected_sum = np.where(has_residual.any(axis=1), (contributions * has_residual).sum(axis=1), np.nan)
    scores = sum_runs(contrast * residuals, codes)
    cross_terms = np.square((corrections[..., None] * projections).mT @ projections).sum(axis=(1, 2))
    sum_variance = (
        np.square(contributions * has_residual).sum(axis=1)
        + cross_terms
        - np.square(corrections * fitted_contributions).sum(axis=1)
    )
    # A subject with weight in the effect and a leverage of 1 is the only source of some of that effect.
    is_essential = ~has_residual & (contributions > 1e-6 * total_contribution)
    return _Sandwich(
        scale=(corrections[..., None] * np.square(scores)).sum(axis=1) / expected_sum[:, None],
        df=expected_sum**2 / sum_variance,
        deletion_shifts=corrections[..., None] * scores,
        is_deletable=~is_essential,
        added_variances=corrections * contributions,
    )


def moderate_variances(fit: RegressionFit, trend: Float64Array) -> tuple[Float64Array, Float64Array]:
    """Return each scale of `fit`, shrunk towards the prior at its `trend`, and its degrees of freedom (Smyth 2004).

    How far scales truly differ is itself uncertain, and is taken one standard error high: with few tests,
    an estimate of no difference at all would otherwise give them too many degrees of freedom.
    """
    scale, df, trend = np.broadcast_arrays(fit.scale, fit.df, trend)
    is_valid = (scale > 1e-12) & np.isfinite(df) & np.isfinite(trend)
    test_count = is_valid.sum()
    if test_count < MIN_MODERATED_TESTS:
        return scale, df
    half_df = df[is_valid] / 2
    log_scales = np.log(scale[is_valid]) - digamma(half_df) + np.log(half_df)
    columns = np.stack([np.ones_like(trend), trend * (test_count >= MIN_TESTS_FOR_TREND)], axis=-1)
    coefficients, _, rank, _ = np.linalg.lstsq(columns[is_valid], log_scales)
    squares = np.square(log_scales - columns[is_valid] @ coefficients) * test_count / (test_count - rank)
    excess_variance = max(squares.mean() - polygamma(1, half_df).mean(), 0)
    excess_variance += squares.std() / np.sqrt(test_count)
    half_prior_df = brentq(lambda value: polygamma(1, value) - max(excess_variance, 1e-3), 1e-3, 1e4)
    prior_scale = np.exp(columns @ coefficients + digamma(half_prior_df) - np.log(half_prior_df))
    prior_df = 2 * half_prior_df
    return (prior_df * prior_scale + df * scale) / (prior_df + df), df + prior_df


def estimate_effect(
    fit: RegressionFit, trend: Float64Array, sampling_variance: Float64Array
) -> EffectEstimate:
    """Return the effects of `fit`, with errors moderated along `trend`.

    No error is below what the units' `sampling_variance` gives: subjects agree more closely only by chance.
    """
    scale, df = moderate_variances(fit, trend)
    min_variance = (fit.influence[..., None] * sampling_variance).sum(axis=1)
    error = np.sqrt(np.maximum(scale * fit.unscaled_variance, min_variance))
    deleted_errors = error[:, None] * np.sqrt(fit.deleted_inflation)
    deletion_bound = compute_deletion_bound(fit.effect, fit.deleted_effects, deleted_errors, df)
    return EffectEstimate(fit.effect, error, df, np.maximum(deletion_bound, fit.min_p_value))


def compute_harmonic_mean(variance: Float64Array) -> Float64Array:
    """Return each population's harmonic mean of `variance`, over the units that are present."""
    return np.isfinite(variance).sum(axis=1) / np.maximum((1 / variance).sum(axis=1), 1e-300)


def _estimate_correlation(responses: Float64Array, variance: Float64Array, units: ExperimentalUnits) -> float:
    """Return one correlation within subjects or blocks, for all `responses` together."""
    codes = units.correlation_codes
    if units.design.is_paired or codes[-1] + 1 == len(codes):
        return 0

    def sum_cross_products(values: Float64Array) -> float:
        """Return the sum of products of `values` over ordered pairs of distinct rows with the same code."""
        return np.square(sum_runs(values, codes)).sum() - np.square(values).sum()

    residuals = compute_residuals(responses, variance, units, include_term=True)
    residuals /= np.sqrt(variance)[..., None]
    is_present = np.isfinite(variance)[..., None].astype(float)
    unit_counts = np.maximum(is_present.sum(axis=1, keepdims=True), 1)
    residuals /= np.sqrt(np.square(residuals).sum(axis=1, keepdims=True) / unit_counts) + 1e-12
    pair_count = sum_cross_products(is_present) * responses.shape[2]
    return float(np.clip(sum_cross_products(residuals) / max(pair_count, 1), 0, MAX_CORRELATION))


def _standardise_column(values: Float64Array) -> Float64Array:
    """Return `values` with a mean of 0 and, unless they are constant, a standard deviation of 1."""
    return (values - values.mean()) / (values.std() or 1)


def _whiten_values(
    values: Float64Array,
    root_weights: Float64Array,
    shared_variance: Float64Array | float,
    units: ExperimentalUnits,
) -> Float64Array:
    """Weight `values`, and subtract what related units share: their whole mean in pairs, else `shared_variance`."""
    root_weights = root_weights[..., None]
    values = values * root_weights
    if not units.design.is_paired and not np.any(shared_variance):
        return values
    codes = units.correlation_codes
    total_weights = sum_runs(np.square(root_weights), codes)
    fraction: Float64Array | float = 1
    if not units.design.is_paired:
        fraction = 1 - 1 / np.sqrt(1 + np.asarray(shared_variance)[..., None] * total_weights)
    shared_means = sum_runs(values * root_weights, codes) * fraction / np.maximum(total_weights, 1e-100)
    return values - root_weights * shared_means[:, codes]


def _build_orthonormal_basis(columns: Float64Array, root_weights: Float64Array) -> Float64Array:
    """Return an orthonormal basis of `columns`, with zeros in place of those that are linearly dependent."""
    eigenvalues, eigenvectors = np.linalg.eigh(columns.mT @ columns)
    is_independent = eigenvalues > 1e-10 * np.square(root_weights).sum(axis=1, keepdims=True)
    return columns @ (eigenvectors / np.sqrt(np.where(is_independent, eigenvalues, np.inf))[:, None])
