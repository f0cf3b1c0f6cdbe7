"""A population's variance between subjects, between centres and within both.

The model is logit(fraction) = mean + subject + centre + residual, with crossed random effects, fitted by REML.
`python -m benchmarks.mixed_models` compares the fit with statsmodels' MixedLM.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import minimize

from halx.numerics.arrays import Float64Array, IndexArray

MIN_LEVEL_COUNT = 3  # of subjects, and of centres
# A variance this many times the residual's means that the residual is zero, and the likelihood is unbounded.
MAX_VARIANCE_RATIO = 1e6
INITIAL_LOG_RATIOS = (0.1, 1.0, 4.0)  # the grid of log(1 + ratio) from which the search starts
MIN_LOG_RATIO = 1e-7  # below which a variance is reported as exactly zero


@dataclass(frozen=True)
class VarianceComponents:
    """Variances on the logit scale, named as the columns of variability.tsv.

    They are NaN if the model cannot be fitted, and `note` then gives the reason.
    """

    var_subject: float
    var_centre: float
    var_residual: float
    samples: int  # the number in the fit
    left_out: int  # the number whose fraction is 0, 1 or NaN
    converged: bool
    note: str


def estimate_variance_components(
    fractions: ArrayLike, subjects: ArrayLike, centres: ArrayLike
) -> VarianceComponents:
    """Fit a population's `fractions`, given the samples' `subjects` and `centres`. All have the shape (samples,)."""
    fractions = np.asarray(fractions, dtype=float)
    has_logit = (fractions > 0) & (fractions < 1)
    logits = np.log(fractions[has_logit] / (1 - fractions[has_logit]))
    subject_codes = np.unique(np.asarray(subjects)[has_logit], return_inverse=True)[1]
    centre_codes = np.unique(np.asarray(centres)[has_logit], return_inverse=True)[1]
    sample_count = len(logits)
    excluded_count = len(fractions) - sample_count

    problem = _describe_design_problem(subject_codes, centre_codes)
    if not problem and np.ptp(logits) == 0:
        problem = "The fraction never varies."
    if problem:
        return VarianceComponents(np.nan, np.nan, np.nan, sample_count, excluded_count, False, problem)
    variances, converged = _fit_reml(logits, subject_codes, centre_codes)
    subject_variance, centre_variance, residual_variance = variances
    problem = "" if converged else "The fit did not converge."
    return VarianceComponents(
        subject_variance, centre_variance, residual_variance, sample_count, excluded_count, converged, problem
    )


def _describe_design_problem(subject_codes: IndexArray, centre_codes: IndexArray) -> str:
    """Return why the three variances are not identifiable in this design, or an empty string if they are."""
    level_counts = {"subject": len(set(subject_codes)), "centre": len(set(centre_codes))}
    for factor, level_count in level_counts.items():
        if level_count < MIN_LEVEL_COUNT:
            return (
                f"Too few {factor}s: {level_count} with a fraction between 0 and 1, "
                f"and the model needs {MIN_LEVEL_COUNT}."
            )
    for factor, level_count in level_counts.items():
        if level_count == len(subject_codes):
            return f"Every {factor} has one sample, so {factor}s cannot be told from the residual. Add replicates."
    pair_count = len(set(zip(subject_codes, centre_codes, strict=True)))
    if pair_count == level_counts["subject"] == level_counts["centre"]:
        return "Every centre measured one subject of its own, so subjects cannot be told from centres."
    return ""


def _build_reml_criterion(
    logits: Float64Array, subject_codes: IndexArray, centre_codes: IndexArray
) -> Callable[[Float64Array], tuple[float, float]]:
    """Return the profiled REML criterion, as a function of the (subject, centre) variances over the residual's.

    Subjects are absorbed in closed form, which leaves a Cholesky factorisation the size of the centres.
    """
    centre_count = centre_codes.max() + 1
    degrees_of_freedom = len(logits) - 1
    centre_indicators = np.eye(centre_count)[centre_codes]
    columns = np.column_stack([centre_indicators, np.ones(len(logits)), logits - logits.mean()])
    subject_sizes = np.bincount(subject_codes)
    subject_means = np.column_stack(
        [np.bincount(subject_codes, column) / subject_sizes for column in columns.T]
    )
    deviations = columns - subject_means[subject_codes]
    within_products = deviations.T @ deviations
    is_centre_column = np.arange(centre_count + 2) < centre_count
    prior_precision = np.diag(is_centre_column)

    def evaluate_criterion(variance_ratios: Float64Array) -> tuple[float, float]:
        """Return -2 log restricted likelihood, up to a constant, and the residual variance."""
        subject_ratio, centre_ratio = variance_ratios
        inflation = 1 + subject_ratio * subject_sizes
        scale = np.where(is_centre_column, centre_ratio**0.5, 1.0)
        between_products = subject_means.T * (subject_sizes / inflation) @ subject_means
        products = (within_products + between_products) * np.outer(scale, scale) + prior_precision
        pivots = np.linalg.cholesky(products).diagonal() ** 2
        log_determinant = np.log(inflation).sum() + np.log(pivots[:-1]).sum()
        residual_squares = pivots[-1]
        deviance = log_determinant + degrees_of_freedom * np.log(residual_squares)
        return deviance, residual_squares / degrees_of_freedom

    return evaluate_criterion


def _fit_reml(
    logits: Float64Array, subject_codes: IndexArray, centre_codes: IndexArray
) -> tuple[Float64Array, bool]:
    """Return the subject, centre and residual variances of `logits`, and whether the search converged.

    The search is over log(1 + ratio) with a lower bound, so it can end on a variance of exactly zero.
    """
    evaluate_criterion = _build_reml_criterion(logits, subject_codes, centre_codes)

    def compute_deviance(log_ratios: Float64Array) -> float:
        """Return the deviance at the variance ratios `expm1(log_ratios)`."""
        return evaluate_criterion(np.expm1(log_ratios))[0]

    start = min(np.array(list(product(INITIAL_LOG_RATIOS, repeat=2))), key=compute_deviance)
    max_log_ratio = np.log1p(MAX_VARIANCE_RATIO)
    bounds = [(0, max_log_ratio + 3)] * 2
    optimum = minimize(compute_deviance, start, method="SLSQP", jac="3-point", bounds=bounds, tol=1e-9)
    variance_ratios = np.where(optimum.x > MIN_LOG_RATIO, np.expm1(optimum.x), 0.0)
    residual_variance = evaluate_criterion(variance_ratios)[1]
    converged = bool(optimum.success and optimum.x.max() < max_log_ratio)
    return np.append(variance_ratios, 1.0) * residual_variance, converged
