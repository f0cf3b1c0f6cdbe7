"""The abundance, state and survival tests, against SciPy, statsmodels and simulated effects."""

from dataclasses import replace
from functools import partial
from itertools import combinations
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg
from statsmodels.stats.multitest import multipletests

from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.cox import estimate_hazard_ratios, estimate_kaplan_meier
from halx.statistics.differential.hypothesis_tests import add_q_values, run_abundance_tests, run_state_tests
from halx.statistics.differential.pairwise import run_tests_reusing_pairs
from halx.statistics.differential.regression import (
    EffectEstimate,
    EffectTest,
    RegressionFit,
    fit_regression,
    moderate_variances,
)
from halx.statistics.population_statistics import PopulationStatistics
from tests.support.simulated_studies import (
    COMPLEX_SCENARIOS,
    TWO_GROUP_SCENARIOS,
    build_scenario,
    simulate_study,
)

CASE_CONTROL = {"case": "1", "control": "0"}
SCENARIOS = TWO_GROUP_SCENARIOS | COMPLEX_SCENARIOS


def build_sheet(columns):
    """Return sample sheet rows with the values of `columns` as text, and their indices as sample names."""
    table = pd.DataFrame(columns).astype(str)
    return table.assign(sample=table.index.astype(str)).to_dict("records")


def build_design(columns, comparison=CASE_CONTROL):
    """Return the first design of `comparison` in a sheet with these `columns`."""
    return build_designs(build_sheet(columns), comparison)[0]


def build_two_group_design(case_count, control_count):
    """Return an unpaired design whose cases precede its controls."""
    return build_design({"group": [1] * case_count + [0] * control_count})


def run_unmoderated_test(values, design):
    """Return the scalar t-test of `values`, one per sample, with equal weights and no variance moderation."""
    units = ExperimentalUnits.from_design(design)
    responses = units.average_samples(values)[None, :, None]
    fit = fit_regression(responses, np.ones((1, len(units.is_case))), units)
    estimate = EffectEstimate(fit.effect, np.sqrt(fit.scale * fit.unscaled_variance), fit.df)
    return EffectTest(*(field.item() for field in estimate.run_t_test()))


def run_single_abundance_test(counts, totals, design):
    """Return the abundance test of one population, which has `counts` of each sample's `totals`."""
    statistics = PopulationStatistics.from_counts(np.array(counts)[:, None], np.array(totals))
    return run_abundance_tests(statistics, design).iloc[0]


def test_two_groups_of_equal_size_match_students_test():
    values = np.random.default_rng(0).normal(size=12)
    result = run_unmoderated_test(values, build_two_group_design(6, 6))
    assert result.p_value == pytest.approx(stats.ttest_ind(values[:6], values[6:]).pvalue)


def test_pairs_match_the_paired_t_test():
    values = np.random.default_rng(0).normal(size=12)
    design = build_design({"group": [1] * 6 + [0] * 6, "subject": [*"abcdef"] * 2})
    result = run_unmoderated_test(values, design)
    assert result.p_value == pytest.approx(stats.ttest_rel(values[:6], values[6:]).pvalue)


def test_cages_match_the_t_test_of_their_means():
    values = np.random.default_rng(0).normal(size=24)
    cage_means = values.reshape(6, 4).mean(axis=1)
    design = build_design({"group": np.repeat([1, 0], 12), "cage": np.arange(24) // 4})
    result = run_unmoderated_test(values, design)
    assert result.p_value == pytest.approx(stats.ttest_ind(cage_means[:3], cage_means[3:]).pvalue)


def test_a_change_matches_the_t_test_of_the_subjects_differences():
    values = np.random.default_rng(0).normal(size=20)
    columns = {
        "group": np.repeat([1, 0], 10),
        "subject": np.repeat([*"abcdefghij"], 2),
        "visit": [*"xy"] * 10,
    }
    design = build_design(columns, CASE_CONTROL | {"change": {"column": "visit", "from": "x", "to": "y"}})
    result = run_unmoderated_test(values, design)
    differences = values[1::2] - values[::2]
    assert result.effect == pytest.approx(differences[:5].mean() - differences[5:].mean())
    assert result.p_value == pytest.approx(stats.ttest_ind(differences[:5], differences[5:]).pvalue)


@pytest.mark.parametrize(
    ("column", "comparison", "age_term"),
    [
        ("group", CASE_CONTROL | {"covariates": ["age"]}, "bs(age, knots=knots, degree=1)"),
        ("age", {"column": "age", "covariates": ["group"]}, "age"),
    ],
)
def test_the_effect_and_its_variance_match_statsmodels_hc2(column, comparison, age_term):
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame(
        {"group": [0, 1, 1] * 7, "batch": rng.integers(3, size=21), "age": rng.normal(50, 9, 21)}
    )
    values = rng.normal(size=21)
    units = ExperimentalUnits.from_design(build_design(sheet, comparison))
    fit = fit_regression(values[None, :, None], np.ones((1, 21)), units)
    knots = np.quantile(sheet.age, [1 / 3, 2 / 3])  # noqa: F841 (the formula reads it)
    if column == "age":
        sheet["age"] = 2 * sheet.age.rank(pct=True)
    expected = smf.ols(f"y ~ group + C(batch) + {age_term}", sheet.assign(y=values)).fit(cov_type="HC2")
    assert fit.effect.item() == pytest.approx(expected.params[column])
    assert (fit.scale * fit.unscaled_variance).item() == pytest.approx(expected.bse[column] ** 2)


def test_moderation_recovers_the_prior_of_simulated_variances():
    rng = np.random.default_rng(0)
    true_variances = 3 * 8 / rng.chisquare(8, (50_000, 1))
    sample_variances = true_variances * rng.chisquare(4, (50_000, 1)) / 4
    fit = RegressionFit(0, 0, sample_variances, np.full((1, 1), 4.0), 0, 0, 0, 0, 0)
    moderated_variances, df = moderate_variances(fit, np.zeros((1, 1)))
    assert df[0, 0] == pytest.approx(12, rel=0.05)
    np.testing.assert_allclose(moderated_variances, (8 * 3 + 4 * sample_variances) / 12, rtol=0.06)


@pytest.mark.parametrize(
    "name", [*COMPLEX_SCENARIOS, "3 v 3", "12 v 12, 3 of them paired", "10 v 10, 50,000 v 500 cells"]
)
def test_the_false_positive_rate_is_nominal_under_the_null(name):
    scenario = SCENARIOS[name]
    abundance_rates = []
    state_rates = []
    for seed in range(8):
        sheet, statistics = simulate_study(scenario, seed, effect=0)
        design = build_designs(sheet, scenario.comparison)[-1]
        abundance_rates.append(run_abundance_tests(statistics, design).p_value.lt(0.05).mean())
        state_rates.append(run_state_tests(statistics, design).p_value.lt(0.05).mean())
    assert np.mean(abundance_rates) < 0.09
    assert 0.015 < np.mean(state_rates) < 0.075


@pytest.mark.parametrize("name", ["5 v 5", "5 pairs", "12 v 12, 3 of them paired", "Change, 6 v 6"])
def test_effects_are_unbiased_and_intervals_have_nominal_coverage(name):
    scenario = SCENARIOS[name]
    tables = []
    for seed in range(20):
        sheet, statistics = simulate_study(scenario, seed)
        design = build_designs(sheet, scenario.comparison)[0]
        tables.append(run_abundance_tests(statistics, design, include_parent_effect=False))
    table = pd.concat(tables)
    true_effects = np.tile([2, 2, -2] + [0] * 27, 20) - np.log2(1.0525)
    assert (table.effect - true_effects)[table.cluster < 3].mean() == pytest.approx(0, abs=0.2)
    is_covered = (table.ci_low < true_effects) & (true_effects < table.ci_high)
    assert 0.92 < is_covered.mean() < 0.98


def test_the_expansion_of_one_population_is_not_reported_as_a_decrease_of_the_others():
    scenario = build_scenario(10, 10)
    false_positive_count = 0
    for seed in range(10):
        sheet, statistics = simulate_study(scenario, seed, effect=0)
        fold_changes = np.where(scenario.effect_weights, 4, 1)
        noise = np.random.default_rng(seed).lognormal(0, 0.3, 20)
        counts = statistics.counts.copy()
        counts[:, 0] = 0.43 * statistics.totals * fold_changes * noise
        expanded_statistics = PopulationStatistics.from_counts(counts, counts.sum(axis=1))
        design = build_designs(sheet, scenario.comparison)[0]
        table = add_q_values([run_abundance_tests(expanded_statistics, design)])
        assert table.q_value[0] < 1e-3
        assert table.typical_effect[0] == pytest.approx(-np.log2(1.9), abs=0.3)
        assert table.effect[1:].median() == pytest.approx(-np.log2(1.9), abs=0.3)
        false_positive_count += (table.q_value[1:] < 0.05).sum()
    assert false_positive_count <= 3


@pytest.mark.parametrize(
    ("counts", "is_significant"),
    [
        ([1, 0, 0, 0, 0, 0, 50, 31, 42, 60, 19, 20], True),
        ([900, 9, 12, 7, 10, 8, 20, 25, 18, 30, 22, 28], False),
    ],
)
def test_the_effect_is_the_log_ratio_of_the_means(counts, is_significant):
    result = run_single_abundance_test(counts, [10_000] * 12, build_two_group_design(6, 6))
    assert result.effect == pytest.approx(np.log2(sum(counts[:6]) / sum(counts[6:])), abs=0.01)
    assert result.ci_high - result.ci_low > 4
    assert (result.p_value < 1e-4) == is_significant


def test_a_population_that_is_absent_from_controls_has_a_finite_effect():
    counts = [400, 500, 300, 600, 500] + [0] * 5
    result = run_single_abundance_test(counts, [10_000] * 10, build_two_group_design(5, 5))
    assert 0 < result.ci_low < result.effect < result.ci_high < np.inf
    assert result.p_value < 1e-3


def test_a_batch_with_one_cell_of_the_population_contributes_no_subjects():
    design = build_design({"group": [1, 0] * 10, "batch": np.repeat([*"ab"], 10)})
    result = run_single_abundance_test(
        [40, 11, 35, 9, 50, 14, 38, 12, 44, 8, 1] + [0] * 9, [1000] * 20, design
    )
    assert (result.subjects, result.cases, result.controls) == (10, 5, 5)


def test_the_parent_effect_is_the_log_ratio_of_the_fractions_of_the_parent():
    counts = np.repeat([[400], [100]], 4, axis=0) + np.arange(8)[:, None] % 2
    statistics = PopulationStatistics.from_counts(counts, np.full(8, 9000))
    statistics = replace(statistics, parent_counts=np.repeat([[1000], [500]], 4, axis=0))
    result = run_abundance_tests(statistics, build_two_group_design(4, 4)).iloc[0]
    assert (result.effect, result.effect_of_parent) == pytest.approx((2, 1), abs=0.02)


def test_a_constant_marker_is_untested_and_the_variance_is_at_least_the_sampling_variance():
    means = np.stack([np.full(8, 0.3), [1, 1.001, 0.999, 1, 0, 0.001, -0.001, 0]], axis=1)[:, None]
    statistics = PopulationStatistics.from_counts(np.full((8, 1), 5), np.full(8, 100))
    statistics = replace(statistics, markers=["a", "b"], means=means, variances=np.ones((8, 1, 2)))
    table = run_state_tests(statistics, build_two_group_design(4, 4))
    assert np.isnan(table.p_value[0])
    assert table.p_value[1] == pytest.approx(2 * stats.t.sf(1 / np.sqrt(2 / (4 * 5)), 6))


@pytest.mark.parametrize("comparison", [{"column": "group", "control": "a"}, {"column": "group"}])
def test_all_levels_get_simes_p_value_from_one_fit_of_each_pair(comparison):
    sheet = build_sheet({"group": np.repeat([*"abcd"], 5)})
    counts = np.random.default_rng(0).integers(50, 500, (20, 3))
    run_test = partial(run_abundance_tests, PopulationStatistics.from_counts(counts, np.full(20, 10_000)))
    counted_test = Mock(side_effect=run_test)
    *_, joint_table = run_tests_reusing_pairs(build_designs(sheet, comparison), counted_test, counted_test)
    pair_entries = [
        {"column": "group", "control": control, "case": case} for control, case in combinations("abcd", 2)
    ]
    pair_p_values = np.array([run_test(design).p_value for design in build_designs(sheet, pair_entries)])
    assert counted_test.call_count == len(pair_entries)
    # Simes's p-value is the smallest Benjamini–Hochberg q-value.
    expected = [multipletests(p_values, method="fdr_bh")[1].min() for p_values in pair_p_values.T]
    np.testing.assert_allclose(joint_table.p_value, expected)


def test_q_values_match_statsmodels_within_each_comparison_and_method():
    table = pd.DataFrame({"comparison": [*"ab"] * 30, "method": [*"xyz"] * 20})
    table["p_value"] = np.random.default_rng(0).random(60) ** 3
    table.loc[::7, "p_value"] = np.nan
    adjusted = add_q_values([table])
    assert adjusted.q_value.isna().equals(table.p_value.isna())
    for _, family in adjusted.dropna().groupby(["comparison", "method"]):
        np.testing.assert_allclose(family.q_value, multipletests(family.p_value, method="fdr_bh")[1])


def test_the_cox_model_matches_statsmodels_with_ties_strata_a_covariate_and_missing_subjects():
    rng = np.random.default_rng(0)
    values = rng.normal(size=(2, 60, 3))
    is_measured = rng.random((2, 60)) < 0.9
    sheet = pd.DataFrame(
        {
            "days": np.ceil(rng.exponential(8 * np.exp(-values[0, :, 0]))),
            "died": rng.integers(3, size=60).clip(0, 1),
            "batch": np.arange(60) % 2,
            "age": rng.random(60),
        }
    )
    design = build_design(sheet, {"time": "days", "event": "died", "covariates": ["age"]})
    results = np.array(estimate_hazard_ratios(values, is_measured, ExperimentalUnits.from_design(design)))
    knots = np.quantile(sheet.age, np.linspace(0, 1, 6)[:-1])
    for population, marker in np.ndindex(2, 3):
        rows = sheet.assign(value=values[population, :, marker])[is_measured[population]]
        spline_columns = [np.maximum(rows.age, knot) for knot in knots]
        rank_scores = (2 * (rows.value.rank() - 0.5) / len(rows) - 1).clip(-0.8, 0.8)
        regressors = np.column_stack([rank_scores, *spline_columns])
        expected = PHReg(rows.days, regressors, rows.died, strata=rows.batch, ties="efron").fit()
        margin = stats.norm.ppf(0.975) * expected.bse[0] * np.sqrt(1 + len(knots) / rows.died.sum())
        expected_estimates = expected.params[0] + np.array([0, -margin, margin])
        assert results[:3, population, marker] == pytest.approx(expected_estimates, abs=1e-6)


def test_the_kaplan_meier_curve_matches_scipy():
    rng = np.random.default_rng(0)
    times = np.ceil(rng.exponential(5, 30))
    has_event = rng.random(30) < 0.6
    curve = np.array(list(estimate_kaplan_meier(times, has_event)))
    expected = stats.ecdf(stats.CensoredData.right_censored(times, ~has_event)).sf
    np.testing.assert_allclose(curve[:, 1], expected.evaluate(curve[:, 0]))
