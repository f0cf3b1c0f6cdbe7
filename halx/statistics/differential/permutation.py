"""Sequential permutation tests, and the test of whether a population's markers differ between groups."""

from collections.abc import Callable

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from halx.statistics.design.matrix import Design
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.regression import build_nuisance_basis, compute_residuals
from halx.statistics.profiles import MAX_SUMMARY_CELLS

PERMUTATION_TEST_NAME = "permutation of marker means and quartiles"
STOPPING_EXCEEDANCES = 50  # the number of permutations at least as extreme as the data at which a test stops
MIN_PERMUTATIONS = 10_000
MAX_CHUNK_SIZE = 2000  # permutations that are evaluated at once
MIN_SUBJECT_VARIANCE = 0.05  # as a fraction of the units' mean variance, which bounds one unit's weight


def compute_sequential_p_value(
    compute_statistics: Callable[[Int64Array], Float32Array | Float64Array],
    units: ExperimentalUnits,
    max_permutations: int,
    rng: np.random.Generator,
) -> tuple[float, int]:
    """Return a permutation p-value and the number of permutations used, which is at most `max_permutations`.

    `compute_statistics` maps permutations of `units`, (permutations, units), to a statistic for each, of which
    large values are extreme. The test stops early if the p-value is large (Besag and Clifford 1991).
    """
    identity = np.arange(len(units.is_case))
    observed = compute_statistics(identity[None])[0]
    observed -= 1e-4 * abs(observed)  # rounding must not break a tie
    permutation_count = 0
    exceedance_count = 0
    while permutation_count < max_permutations:
        chunk_size = min(
            max_permutations - permutation_count, MAX_CHUNK_SIZE, 2 * STOPPING_EXCEEDANCES + permutation_count
        )
        statistics = compute_statistics(units.sample_permutations(chunk_size, rng))
        cumulative_exceedances = exceedance_count + np.cumsum(statistics >= observed)
        if cumulative_exceedances[-1] >= STOPPING_EXCEEDANCES:
            permutation_count += int(np.searchsorted(cumulative_exceedances, STOPPING_EXCEEDANCES)) + 1
            return STOPPING_EXCEEDANCES / permutation_count, permutation_count
        permutation_count += chunk_size
        exceedance_count = int(cumulative_exceedances[-1])
    return (exceedance_count + 1) / (max_permutations + 1), max_permutations


def select_testable_units(design: Design, is_present: BoolArray) -> ExperimentalUnits | None:
    """Return the units of `design` in the mask `is_present` (sheet rows,), or None if they are too few to test.

    In a paired design, a subject is included only if it is present in both groups.
    """
    if design.is_paired:
        is_present = _exclude_incomplete_pairs(design, is_present)
    if design.describe_unmet_minimum() or not is_present[design.sample_rows].any():
        return None
    units = ExperimentalUnits.from_design(design, is_present)
    return units if units.is_testable(np.ones((1, len(units.is_case)), bool))[0] else None


def _exclude_incomplete_pairs(design: Design, is_present: BoolArray) -> BoolArray:
    """Return the mask `is_present` (sheet rows,), restricted to the subjects of `design` present in both groups."""
    subject_codes = np.array(design.subject_codes)
    is_case = np.array(design.is_case)
    is_design_sample_present = is_present[design.sample_rows]
    complete_subjects = np.intersect1d(
        subject_codes[is_design_sample_present & is_case], subject_codes[is_design_sample_present & ~is_case]
    )
    is_included = np.zeros_like(is_present)
    is_included[design.sample_rows] = is_design_sample_present & np.isin(subject_codes, complete_subjects)
    return is_included


def regress_out_nuisance(values: Float64Array, units: ExperimentalUnits) -> Float64Array:
    """Return the residuals of `values` (units, features) on the batches, covariates and pairs of `units`."""
    return compute_residuals(values[None], np.ones((1, len(values))), units, include_term=False)[0]


def _normalise_columns(residuals: Float64Array, summaries: Float64Array) -> Float64Array:
    """Scale the columns of `residuals` to length 1, and drop those that are only rounding errors of `summaries`."""
    norms = np.linalg.norm(residuals, axis=0)
    is_variable = norms > 1e-6 * np.abs(summaries).max(axis=0)
    return residuals[:, is_variable] / norms[is_variable]


def _estimate_unit_variances(
    summaries: Float64Array, units: ExperimentalUnits, cell_counts: Float64Array
) -> Float64Array:
    """Return each unit's relative variance of `summaries`, fitted as a + b / `cell_counts` without the groups."""
    residuals = _normalise_columns(regress_out_nuisance(summaries, units), summaries)
    squared_residuals = np.square(residuals).sum(axis=1)
    if not squared_residuals.any() or np.ptp(cell_counts) == 0:
        return np.ones(len(summaries))
    inverse_counts = 1 / cell_counts
    deviations = inverse_counts - inverse_counts.mean()
    slope = max(deviations @ squared_residuals / (deviations @ deviations), 0) / squared_residuals.mean()
    intercept = max(1 - slope * inverse_counts.mean(), MIN_SUBJECT_VARIANCE)
    return intercept + slope * inverse_counts


def compute_permutation_p_value(
    summaries: Float64Array,
    units: ExperimentalUnits,
    max_permutations: int,
    rng: np.random.Generator,
    cell_counts: Int64Array | None = None,
) -> float:
    """Return the p-value that `summaries` (units, features) depend on the group, from at most `max_permutations`.

    The statistic sums the fourth powers of the features' partial correlations with the group, so that a
    shift in a few markers is not diluted by the rest.

    `cell_counts` (sheet rows,) are the population's. Summaries of few cells vary more, so `units` are
    exchangeable only once each is divided by its standard deviation.
    """
    variances = np.ones(len(summaries))
    if cell_counts is not None:
        unit_cell_counts = units.compute_effective_cell_counts(
            cell_counts.clip(max=MAX_SUMMARY_CELLS), cell_counts > 0
        )
        variances = _estimate_unit_variances(summaries, units, unit_cell_counts.round(6))
    residuals = compute_residuals(summaries[None], variances[None], units, include_term=False)[0]
    features = _normalise_columns(residuals / np.sqrt(variances)[:, None], summaries).astype(np.float32)
    group_residuals = regress_out_nuisance(units.term[:, None], units)[:, 0].astype(np.float32)
    nuisance_basis = build_nuisance_basis(np.ones((1, len(summaries))), 0, units)[0].astype(np.float32)

    def compute_statistics(permutations: Int64Array) -> Float32Array:
        """Return the statistic for each row of `permutations` (permutations, units)."""
        permuted_groups = group_residuals[permutations]
        nuisance_squares = np.square(permuted_groups @ nuisance_basis).sum(axis=1)
        group_squares = np.maximum(group_residuals @ group_residuals - nuisance_squares, 1e-4)
        squared_covariances = np.square(permuted_groups @ features)
        return np.einsum("ij,ij->i", squared_covariances, squared_covariances) / group_squares**2

    return compute_sequential_p_value(compute_statistics, units, max_permutations, rng)[0]


def compute_population_p_value(
    summaries: Float32Array | Float64Array,
    is_present: BoolArray,
    design: Design,
    rng: np.random.Generator,
    cell_counts: Int64Array | None = None,
) -> float:
    """Return `compute_permutation_p_value` in `design`, for a population's `summaries` (sheet rows, ...).

    Only the samples in the mask `is_present` are used. The result is NaN if they are too few to test.
    """
    units = select_testable_units(design, is_present)
    if units is None:
        return np.nan
    unit_summaries = units.average_samples(summaries.reshape(len(summaries), -1))
    return compute_permutation_p_value(unit_summaries, units, MIN_PERMUTATIONS, rng, cell_counts)
