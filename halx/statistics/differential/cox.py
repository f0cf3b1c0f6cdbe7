"""Cox's proportional hazards model, with Efron's ties, for many features at once; and Kaplan–Meier curves."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from halx.numerics.arrays import BoolArray, Float64Array, Int64Array
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.regression import EffectEstimate, EffectTest
from halx.statistics.differential.robustness import compute_deletion_bound, compute_rank_scores

RANKED_DECIMALS = 9  # ranks would turn rounding errors into differences
MAX_RANK_SCORE = 0.8  # winsorises a feature at its 10th and 90th percentiles
MAX_NEWTON_STEPS = 30
MAX_STANDARD_ERROR = 1e3  # beyond which the likelihood is flat or monotone


class _CoxFit(NamedTuple):
    """By model: the coefficients, their covariance matrix, and the log partial likelihood."""

    coefficients: Float64Array
    covariance: Float64Array
    log_likelihood: Float64Array


def estimate_hazard_ratios(
    features: Float64Array, is_present: BoolArray, units: ExperimentalUnits
) -> EffectTest:
    """Return the log hazard ratio from the lower to the upper quartile of each feature, as populations by markers.

    `features` is populations by units by markers, and `is_present` populations by units. Features enter as
    winsorised rank scores. Batches and blocks are strata.
    """
    population_count, _, marker_count = features.shape
    results = np.full((len(EffectTest._fields), population_count, marker_count), np.nan)
    has_blocks = units.independent_codes.max() < units.subject_codes.max()
    strata = units.batch_codes + (units.batch_codes.max() + 1) * units.independent_codes * has_blocks
    unit_masks, mask_indices = np.unique(is_present, axis=0, return_inverse=True)
    for index, mask in enumerate(unit_masks):
        has_event = units.is_case[mask]
        if not has_event.any():
            continue
        values = features[mask_indices == index][:, mask].transpose(0, 2, 1).reshape(-1, mask.sum())
        scores = compute_rank_scores(values.round(RANKED_DECIMALS)).clip(-MAX_RANK_SCORE, MAX_RANK_SCORE)
        risk_sets = _build_risk_sets(units.term[mask], has_event, strata[mask])
        covariates = _build_covariate_basis(units.nuisance_matrix[mask], strata[mask])
        tests = _test_features(scores, covariates, risk_sets, has_event)
        results[:, mask_indices == index] = np.reshape(tests, (len(tests), -1, marker_count))
    return EffectTest(*results)


def _test_features(
    scores: Float64Array, covariates: Float64Array, risk_sets: Float64Array, has_event: BoolArray
) -> EffectTest:
    """Test each row of `scores` (features by subjects), adjusted for `covariates` (subjects by columns).

    The p-value is the larger of Wald's and the likelihood ratio's, since with many ties and few events either
    alone can be much too small.
    """
    null_fit = _fit_models(covariates[None], risk_sets, has_event)
    repeated_covariates = np.broadcast_to(covariates, (len(scores), *covariates.shape))
    columns = np.concatenate([scores[..., None], repeated_covariates], 2)
    fit = _fit_models(columns, risk_sets, has_event)
    effect = fit.coefficients[:, 0]
    # With few events per covariate column, the fit overstates every coefficient, the feature's included.
    inflation = 1 + covariates.shape[1] / has_event.sum()
    error = np.sqrt(inflation * np.abs(fit.covariance[:, 0, 0]))
    error = np.where(error < MAX_STANDARD_ERROR, error, np.nan)
    deleted_effects = effect[:, None] - _compute_dfbeta(columns, fit, risk_sets, has_event)
    bound = compute_deletion_bound(effect[:, None], deleted_effects[..., None], error[:, None, None], np.inf)
    wald_test = EffectEstimate(effect, error, np.inf, bound[:, 0]).run_t_test()
    deviance = 2 * np.maximum(fit.log_likelihood - null_fit.log_likelihood, 0)
    return wald_test._replace(p_value=np.maximum(wald_test.p_value, chdtrc(1, deviance)))


def _build_risk_sets(times: Float64Array, has_event: BoolArray, strata: Int64Array) -> Float64Array:
    """Return events by subjects: each subject's weight in the risk set. Tied events leave it a fraction at a time."""
    in_stratum = strata == strata[has_event, None]
    is_tied = in_stratum & has_event & (times == times[has_event, None])
    earlier_tie_counts = np.tril(is_tied[:, has_event], -1).sum(axis=1)
    is_at_risk = in_stratum & (times >= times[has_event, None])
    return is_at_risk - is_tied * (earlier_tie_counts / is_tied.sum(axis=1))[:, None]


def _build_covariate_basis(columns: Float64Array, strata: Int64Array) -> Float64Array:
    """Return a basis, of unit variance, of the variation of `columns` within `strata`."""
    in_stratum = strata == strata[:, None]
    centred = columns - in_stratum @ columns / in_stratum.sum(axis=1)[:, None]
    directions, singular_values, _ = np.linalg.svd(centred, full_matrices=False)
    return directions[:, singular_values > 1e-8] * np.sqrt(len(columns))


def _fit_models(columns: Float64Array, risk_sets: Float64Array, has_event: BoolArray) -> _CoxFit:
    """Maximise the partial likelihood of `columns` (models by subjects by terms) by damped Newton steps."""
    coefficients = np.zeros((len(columns), columns.shape[2]))
    ridge = 1e-9 * np.eye(columns.shape[2])
    for _ in range(MAX_NEWTON_STEPS):
        log_hazards = _compute_log_hazards(columns, coefficients)
        hazards = np.exp(log_hazards)
        risk_totals = hazards @ risk_sets.T
        expected_events = hazards * ((1 / risk_totals) @ risk_sets)
        weighted_sums = np.einsum("en,mnp->mep", risk_sets, hazards[..., None] * columns, optimize=True)
        means = weighted_sums / risk_totals[..., None]
        information = (columns * expected_events[..., None]).mT @ columns - means.mT @ means
        covariance = np.linalg.inv(information + ridge)
        step = (covariance @ (columns.mT @ (has_event - expected_events)[..., None]))[..., 0]
        if np.abs(step).max(initial=0) < 1e-7:
            break
        coefficients += step / np.maximum(2 * np.abs(step).max(axis=1, keepdims=True), 1)
    log_likelihood = log_hazards[:, has_event].sum(axis=1) - np.log(risk_totals).sum(axis=1)
    return _CoxFit(coefficients, covariance, log_likelihood)


def _compute_log_hazards(columns: Float64Array, coefficients: Float64Array) -> Float64Array:
    """Return models by subjects: the linear predictor, shifted and clipped so that its exponential is finite."""
    predictor = (columns @ coefficients[..., None])[..., 0]
    return np.maximum(predictor - predictor.max(axis=1, keepdims=True), -200)


def _compute_dfbeta(
    columns: Float64Array, fit: _CoxFit, risk_sets: Float64Array, has_event: BoolArray
) -> Float64Array:
    """Return models by subjects: each subject's first-order contribution to the first coefficient."""
    hazards = np.exp(_compute_log_hazards(columns, fit.coefficients))
    risk_totals = hazards @ risk_sets.T
    projections = (columns @ fit.covariance[:, :, :1])[..., 0]
    means = (hazards * projections) @ risk_sets.T / risk_totals
    dfbeta = hazards * ((means / risk_totals) @ risk_sets - projections * ((1 / risk_totals) @ risk_sets))
    dfbeta[:, has_event] += projections[:, has_event] - means
    return dfbeta


def estimate_kaplan_meier(
    times: Float64Array, has_event: BoolArray
) -> Iterator[tuple[float, float, int, int]]:
    """Yield, at 0 and at each of `times`: the time, the fraction surviving, the number at risk, and the events."""
    from scipy.stats import CensoredData, ecdf

    steps = np.unique(np.append(times, 0))
    survival = np.ones(len(steps))
    if len(times):
        survival = ecdf(CensoredData.right_censored(times, ~has_event)).sf.evaluate(steps)
    for time, fraction in zip(steps, survival, strict=True):
        yield float(time), float(fraction), int((times >= time).sum()), int(has_event[times == time].sum())
