"""Test every population's abundance and markers under one design, as rows of abundance.tsv and state.tsv."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from halx.numerics.arrays import BoolArray, Float64Array, Int64Array
from halx.statistics.design.matrix import MIN_SUBJECTS, Design, EffectModel
from halx.statistics.design.units import ExperimentalUnits, sum_runs
from halx.statistics.differential.abundance import (
    MIN_REFERENCE_POPULATIONS,
    estimate_composition_offsets,
    estimate_fold_changes,
    estimate_subject_sds,
    fit_log_fractions,
)
from halx.statistics.differential.cox import estimate_hazard_ratios
from halx.statistics.differential.false_discovery import compute_q_values
from halx.statistics.differential.pairwise import combine_pairwise_tests
from halx.statistics.differential.regression import (
    EffectTest,
    compute_residuals,
    estimate_effect,
    fit_regression,
)
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.profiles import MAX_SUMMARY_CELLS

EFFECT_COLUMNS = list(EffectTest._fields)
PARENT_EFFECT_COLUMNS = ["effect_of_parent", "parent_low", "parent_high"]
# Dividing EFFECT_COLUMNS by these converts natural logarithms to base 2, and leaves the p-value.
LOG2_DIVISORS = np.array([np.log(2), np.log(2), np.log(2), 1])
MIN_MARKER_RANGE = 1e-6  # of the units' means, in transformed units; below it a marker is constant


def run_abundance_tests(
    statistics: PopulationStatistics, design: Design, include_parent_effect: bool = True
) -> pd.DataFrame:
    """Return a row for each population of `statistics`, with the log2 effect of `design` on its fraction of cells.

    If `include_parent_effect`, the rows also have the effect on its fraction of its parent's cells.
    """
    if design.pairwise_designs:
        pair_tables = [
            run_abundance_tests(statistics, pair, include_parent_effect=False)
            for pair in design.pairwise_designs
        ]
        return combine_pairwise_tests(pair_tables, design)
    units = ExperimentalUnits.from_design(design)
    sample_totals = np.broadcast_to(statistics.totals.T, statistics.counts.T.shape).T
    counts, totals = _compute_unit_counts(statistics, sample_totals, units)
    totals *= _find_informative_units(counts, totals, units)
    is_measured = totals > 0
    counts *= is_measured
    fractions = counts / np.maximum(totals, 1e-300)
    table = _build_descriptive_rows(statistics, units, fractions[..., None], is_measured)

    detected_subject_counts = (sum_runs(counts, units.subject_codes) > 0).sum(axis=1)
    is_varying = np.where(is_measured, fractions, np.inf).min(axis=1) < fractions.max(axis=1)
    is_tested = units.is_testable(is_measured) & (detected_subject_counts >= MIN_SUBJECTS) & is_varying
    if design.describe_unmet_minimum() or not is_tested.any():
        return table
    counts = counts[is_tested]
    totals = totals[is_tested]
    subject_sds = estimate_subject_sds(counts, totals, units)
    is_reference = statistics.is_reference[is_tested]
    offsets = np.zeros(totals.shape[1])
    if is_reference.sum() >= MIN_REFERENCE_POPULATIONS:
        offsets = estimate_composition_offsets(
            counts[is_reference], totals[is_reference], subject_sds[is_reference], units
        )
    if offsets.any() and design.kind.effect_model is EffectModel.LINEAR:
        offset_fit = fit_regression(offsets[None, :, None], np.ones((1, len(offsets))), units)
        table.loc[is_tested, "typical_effect"] = offset_fit.effect.item() / np.log(2)
    result = _estimate_abundance_effects(counts, totals, subject_sds, units)
    p_values = _compute_abundance_p_values(counts, totals, offsets, subject_sds, units, result.effect)
    table.loc[is_tested, EFFECT_COLUMNS] = np.hstack(result._replace(p_value=p_values)) / LOG2_DIVISORS
    if include_parent_effect:
        table.loc[is_tested, PARENT_EFFECT_COLUMNS] = _estimate_parent_effects(
            statistics, units, is_tested, is_measured
        )
    return table


def _compute_unit_counts(
    statistics: PopulationStatistics, sample_totals: Int64Array, units: ExperimentalUnits
) -> tuple[Float64Array, Float64Array]:
    """Return effective cell counts and their denominators, each of shape (populations, units).

    `sample_totals` has the shape (samples, populations). A unit's samples have equal weight, whatever their size.
    """
    is_measured = statistics.is_resolved & (sample_totals > 0)
    totals = units.compute_effective_cell_counts(sample_totals, is_measured).T
    fractions = units.average_samples(statistics.counts / np.maximum(sample_totals, 1), is_measured).T
    return fractions * totals, totals


def _find_informative_units(
    counts: Float64Array, totals: Float64Array, units: ExperimentalUnits
) -> BoolArray:
    """Return the mask (populations, units) of the units whose batch can show a difference in `counts`.

    A batch with less than one cell per unit cannot, unless no batch has more.
    """
    batch_indicators = np.eye(units.batch_codes.max() + 1)[units.batch_codes]
    has_population = counts @ batch_indicators >= (totals > 0) @ batch_indicators
    is_informative = has_population | ~has_population.any(axis=1, keepdims=True)
    return is_informative[:, units.batch_codes]


def _estimate_abundance_effects(
    counts: Float64Array, totals: Float64Array, subject_sds: Float64Array, units: ExperimentalUnits
) -> EffectTest:
    """Return the log fold changes or log hazard ratios of `counts` over `totals`, both (populations, units)."""
    if units.design.kind.effect_model is not EffectModel.COX:
        return estimate_fold_changes(counts, totals, subject_sds, units)
    # Half a cell of the mean total, and not of each unit's, or small files would seem to have larger fractions.
    measured_unit_counts = (totals > 0).sum(axis=1, keepdims=True)
    pseudofractions = 0.5 * measured_unit_counts / np.maximum(totals.sum(axis=1, keepdims=True), 1)
    log_fractions = np.log(counts / np.maximum(totals, 1e-300) + np.maximum(pseudofractions, 1e-300))
    return estimate_hazard_ratios(log_fractions[..., None], totals > 0, units)


def _estimate_parent_effects(
    statistics: PopulationStatistics, units: ExperimentalUnits, is_tested: BoolArray, is_measured: BoolArray
) -> Float64Array:
    """Return PARENT_EFFECT_COLUMNS for the populations where `is_tested`, from the units where `is_measured`."""
    counts, totals = _compute_unit_counts(statistics, statistics.parent_counts, units)
    counts = counts[is_tested] * is_measured[is_tested]
    totals = totals[is_tested] * is_measured[is_tested]
    result = _estimate_abundance_effects(counts, totals, estimate_subject_sds(counts, totals, units), units)
    return np.hstack([result.effect, result.ci_low, result.ci_high]) / np.log(2)


def _compute_abundance_p_values(
    counts: Float64Array,
    totals: Float64Array,
    offsets: Float64Array,
    subject_sds: Float64Array,
    units: ExperimentalUnits,
    effects: Float64Array,
) -> Float64Array:
    """Test each population against the typical one, whose log fraction in each unit is shifted by `offsets`.

    The offsets can be wrong, so the population's odds against all other cells must confirm the result. Where the
    odds show less than half of the change, both tests must pass. Where they or `effects` have the other sign, p is 1.
    """
    is_cox = units.design.kind.effect_model is EffectModel.COX
    run_test = _estimate_abundance_effects if is_cox else fit_log_fractions
    other_counts = (totals - counts + 0.5) * (totals > 0)
    odds = run_test(counts, other_counts, subject_sds, units)
    relative = run_test(counts, totals * np.exp(offsets), subject_sds, units) if offsets.any() else odds
    has_same_sign = (odds.effect * effects > 0) & (odds.effect * relative.effect > 0)
    is_confirmed = 2 * np.abs(odds.effect) >= np.abs(relative.effect)
    min_p_values = np.where(has_same_sign, odds.p_value * ~is_confirmed, 1)
    return np.where(np.isfinite(effects), np.maximum(relative.p_value, min_p_values), np.nan)


def run_state_tests(statistics: PopulationStatistics, design: Design) -> pd.DataFrame:
    """Return a row for each population and marker of `statistics`, with the effect of `design` on its mean.

    An effect is in transformed units or, under a Cox model, a log2 hazard ratio.
    """
    if design.pairwise_designs:
        pair_tables = [run_state_tests(statistics, pair) for pair in design.pairwise_designs]
        return combine_pairwise_tests(pair_tables, design)
    units = ExperimentalUnits.from_design(design)
    has_enough_cells = statistics.has_enough_cells
    means = units.average_samples(statistics.means, has_enough_cells).transpose(1, 0, 2)
    summarised_counts = np.minimum(statistics.counts, MAX_SUMMARY_CELLS)
    cell_counts = units.compute_effective_cell_counts(summarised_counts, has_enough_cells).T
    table = _build_descriptive_rows(statistics, units, means, cell_counts > 0)
    table["marker"] = np.tile(statistics.markers, len(means))

    is_tested = units.is_testable(cell_counts > 0)
    if design.describe_unmet_minimum() or not is_tested.any() or not statistics.markers:
        return table
    means = means[is_tested]
    cell_counts = cell_counts[is_tested]
    if design.kind.effect_model is EffectModel.COX:
        results = np.stack(estimate_hazard_ratios(means, cell_counts > 0, units), axis=-1) / LOG2_DIVISORS
    else:
        variance_sums = units.average_samples(statistics.variances, has_enough_cells).sum(axis=0)[is_tested]
        cell_variances = variance_sums / (cell_counts > 0).sum(axis=1)[:, None]
        results = np.stack(_estimate_marker_effects(means, cell_counts, cell_variances, units), axis=-1)
    is_tested_row = np.repeat(is_tested, len(statistics.markers))
    table.loc[is_tested_row, EFFECT_COLUMNS] = results.reshape(-1, len(EFFECT_COLUMNS))
    return table


def _estimate_marker_effects(
    means: Float64Array, cell_counts: Float64Array, cell_variances: Float64Array, units: ExperimentalUnits
) -> EffectTest:
    """Regress `means` (populations, units, markers) on the term. A constant marker gets NaN.

    `cell_counts` (populations, units) are the numbers of cells in the means, and `cell_variances`
    (populations, markers) are the variances between single cells.
    """
    is_measured = (cell_counts > 0)[..., None]
    # These variances, and `subject_variance`, are relative to `cell_variances`.
    sampling_variances = np.divide(
        1, cell_counts, out=np.full_like(cell_counts, np.inf), where=cell_counts > 0
    )
    finite_sampling_variances = np.where(is_measured, sampling_variances[..., None], 0)
    max_means = np.where(is_measured, means, -np.inf).max(axis=1)
    min_means = np.where(is_measured, means, np.inf).min(axis=1)
    is_varying = max_means - min_means > MIN_MARKER_RANGE

    # The median variance between subjects sets the weight of a unit with few cells.
    residuals = compute_residuals(means, sampling_variances + 1 / MAX_SUMMARY_CELLS, units, include_term=True)
    relative_squares = np.square(residuals) / cell_variances.clip(1e-12)[:, None]
    excess_variances = (relative_squares - finite_sampling_variances).sum(axis=1) / is_measured.sum(axis=1)
    subject_variance = np.median(excess_variances[is_varying]) if is_varying.any() else 1
    fit = fit_regression(means, max(subject_variance, 1 / MAX_SUMMARY_CELLS) + sampling_variances, units)

    trend = np.log(np.maximum(cell_variances, 1e-3 * np.median(cell_variances)) + 1e-12)
    min_variances = finite_sampling_variances * cell_variances[:, None]
    # A few large samples that dominate the effect can agree by chance. The pooled variance then uses the others.
    sandwich_fit = fit._replace(scale=np.where(is_varying, fit.scale, np.nan))
    pooled_fit = fit._replace(scale=np.where(is_varying, fit.pooled_scale, np.nan), df=fit.residual_df)
    sandwich = estimate_effect(sandwich_fit, trend, min_variances)
    pooled = estimate_effect(pooled_fit, trend, min_variances)
    standard_errors = np.maximum(sandwich.standard_error, pooled.standard_error)
    return sandwich._replace(standard_error=standard_errors).run_t_test()


def _build_descriptive_rows(
    statistics: PopulationStatistics, units: ExperimentalUnits, values: Float64Array, is_measured: BoolArray
) -> pd.DataFrame:
    """Return a row for each population and marker, with its subject counts, group means and blank EFFECT_COLUMNS.

    `values` has the shape (populations, units, markers), and its mask `is_measured` (populations, units).
    """
    design = units.design
    counts = units.count_informative_subjects(is_measured)
    table = statistics.population_keys.assign(
        comparison=design.name, stratum=design.stratum, subjects=counts.subjects
    )
    if design.kind.has_cases:
        table = table.assign(cases=counts.cases, controls=counts.controls)
    table = table.loc[table.index.repeat(values.shape[2])].reset_index(drop=True)
    is_averaged = is_measured & _find_units_at_tested_visit(units) & design.kind.has_cases
    for column, is_in_group in (("case_mean", units.is_case), ("control_mean", ~units.is_case)):
        weights = (is_averaged & is_in_group)[..., None]
        unit_counts = np.where(weights.any(axis=1), weights.sum(axis=1), np.nan)
        table[column] = ((values * weights).sum(axis=1) / unit_counts).ravel()
    return table.assign(**dict.fromkeys(EFFECT_COLUMNS, np.nan))


def _find_units_at_tested_visit(units: ExperimentalUnits) -> BoolArray:
    """Return the mask of the `units` at the visit where the term is 1; all of them if there is no such visit."""
    visits = np.array(units.design.visit)
    tested_visits = visits[np.array(units.design.term) == 1]
    is_at_tested_visit = np.isin(visits[units.first_sample_indices], tested_visits)
    return is_at_tested_visit | ~is_at_tested_visit.any()


def add_q_values(tables: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate `tables`, and add each row's `status` and its `q_value` within its comparison and method."""
    table = pd.concat(tables, ignore_index=True)
    families = table.dropna(subset="p_value").groupby(["comparison", "method"]).p_value
    return table.assign(
        q_value=families.transform(compute_q_values),
        status=np.where(table.p_value.notna(), "tested", "untested"),
    )
