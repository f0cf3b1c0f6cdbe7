from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats
from statsmodels.duration.hazard_regression import PHReg

from halx.errors import HalxError
from halx.statistics.comparisons.design_tables import describe_design
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.cox import estimate_hazard_ratios
from halx.statistics.differential.hypothesis_tests import run_abundance_tests, run_state_tests
from halx.statistics.differential.regression import estimate_effect, fit_regression
from tests.support.simulated_studies import COMPLEX_SCENARIOS, build_scenario, simulate_study

TWO_GROUPS = {"case": "1", "control": "0"}
NUMBER = {"column": "titre"}


def plan_design(columns, comparison):
    """Return the first design of `comparison` for a sample sheet of `columns`."""
    sheet = pd.DataFrame(columns).astype(str)
    return build_designs(sheet.assign(sample=sheet.index.astype(str)).to_dict("records"), comparison)[0]


def fit_response(response, design):
    """Fit the unweighted regression of `response`, averaged per experimental unit of `design`."""
    units = ExperimentalUnits.from_design(design)
    return fit_regression(
        units.average_samples(response)[None, :, None], np.ones((1, len(units.is_case))), units
    )


@pytest.mark.parametrize("run_tests", [run_abundance_tests, run_state_tests])
def test_results_depend_only_on_the_order_of_a_number(run_tests):
    _, statistics = simulate_study(build_scenario(20, 0), seed=0, effect=0)
    titre = np.random.default_rng(0).lognormal(0, 1.2, 20)
    with_outlier = np.where(titre == titre.max(), 1e6, titre)
    expected = run_tests(statistics, plan_design({"titre": np.log(titre)}, NUMBER))
    assert expected.p_value.notna().all()
    pd.testing.assert_frame_equal(
        run_tests(statistics, plan_design({"titre": with_outlier}, NUMBER)), expected
    )


def test_hazard_ratios_depend_only_on_the_order_of_a_marker():
    scenario = COMPLEX_SCENARIOS["Survival, in 50"]
    sheet, statistics = simulate_study(scenario, seed=0)
    (design,) = build_designs(sheet, scenario.comparison)
    skewed = replace(statistics, means=np.exp(5 * statistics.means))
    expected = run_state_tests(statistics, design).p_value
    np.testing.assert_allclose(run_state_tests(skewed, design).p_value, expected)


def test_the_effect_of_a_number_is_the_difference_between_its_quartiles():
    titre = np.arange(100) + 0.5
    fit = fit_response(3 * titre, plan_design({"titre": titre}, NUMBER))
    assert fit.effect.item() == pytest.approx(3 * (75 - 25))


def test_the_effect_of_a_number_with_two_values_is_the_difference_between_them():
    response = np.random.default_rng(0).normal(size=12)
    fit = fit_response(response, plan_design({"titre": [50] * 3 + [0] * 9}, NUMBER))
    assert fit.effect.item() == pytest.approx(response[:3].mean() - response[3:].mean())


def test_a_number_that_is_mostly_zero_gets_no_smaller_p_value_than_ordinary_regression():
    titre = np.append(np.zeros(24), np.arange(1, 7))
    responses = np.random.default_rng(0).normal(size=(1, 30, 200))
    responses[0, 24:] = 1 + responses[0, 24:] / 100  # the six untied subjects agree closely
    units = ExperimentalUnits.from_design(plan_design({"titre": titre}, NUMBER))
    fit = fit_regression(units.average_samples(responses[0])[None], np.ones((1, 30)), units)
    actual = estimate_effect(fit, np.zeros((1, 1)), np.zeros((1, 1, 1))).run_t_test().p_value[0]
    expected = stats.pearsonr(stats.rankdata(titre)[:, None], responses[0], axis=0).pvalue
    assert actual == pytest.approx(expected)


def test_a_number_that_differs_in_only_two_subjects_is_refused():
    with pytest.raises(HalxError, match=r"3 subjects with a value other than 0 \(found 2\)"):
        plan_design({"titre": [0] * 10 + [5, 150]}, NUMBER)


@pytest.mark.parametrize("paired", [False, True])
def test_deleted_effects_equal_refits_without_each_subject(paired):
    sheet = pd.DataFrame({"group": [0, 1] * 6, "subject": [f"donor{i // (1 + paired)}" for i in range(12)]})
    sheet["response"] = np.random.default_rng(0).normal(size=12)
    fit = fit_response(sheet.response.to_numpy(), plan_design(sheet[["group", "subject"]], TWO_GROUPS))
    formula = "response ~ group" + " + subject" * paired
    refits = [smf.ols(formula, sheet[sheet.subject != name]).fit() for name in sheet.subject.unique()]
    assert fit.deleted_effects.ravel() == pytest.approx([refit.params.group for refit in refits])
    expected_variances = [refit.normalized_cov_params.group.group for refit in refits]
    assert (fit.unscaled_variance * fit.deleted_inflation).ravel() == pytest.approx(expected_variances)


def test_one_outlier_is_not_significant_even_if_other_markers_moderate_its_variance():
    responses = np.random.default_rng(0).normal(size=(1, 6, 2000))
    responses[0, :, 0] = [100, 0, 0, 0, 0, 0]
    units = ExperimentalUnits.from_design(plan_design({"group": [1, 1, 1, 0, 0, 0]}, TWO_GROUPS))
    fit = fit_regression(responses, np.ones((1, 6)), units)
    assert estimate_effect(fit, np.zeros((1, 1)), np.zeros((1, 1, 1))).run_t_test().p_value[
        0, 0
    ] == pytest.approx(1)


def test_a_cox_p_value_is_bounded_by_statsmodels_score_residuals():
    days = np.arange(1.0, 31)
    feature = np.isin(days, [1, 2, 25]).astype(float)
    units = ExperimentalUnits.from_design(
        plan_design({"days": days, "died": [1] * 30}, {"time": "days", "event": "died"})
    )
    fit = PHReg(days, feature[:, None]).fit()
    dfbeta = fit.score_residuals[:, 0] * fit.bse[0] ** 2
    deleted_p_value = 2 * stats.norm.sf(max((fit.params[0] - dfbeta).min() / fit.bse[0], 0))
    actual = estimate_hazard_ratios(feature[None, :, None], np.ones((1, 30), bool), units).p_value.item()
    assert actual == pytest.approx(deleted_p_value**2, rel=0.1)


def test_a_stage_typed_as_numbers_is_adjusted_for_as_categories():
    rng = np.random.default_rng(0)
    sheet = pd.DataFrame({"group": [0, 1, 1] * 8, "stage": rng.permutation([1, 2, 3, 4] * 6)})
    response = rng.normal(size=24) + 5 * (sheet.stage == 4).to_numpy()
    design = plan_design(sheet, TWO_GROUPS | {"covariates": ["stage"]})
    expected = smf.ols("response ~ group + C(stage)", sheet.assign(response=response)).fit().params.group
    assert fit_response(response, design).effect.item() == pytest.approx(expected)
    assert describe_design(design, [], relative=True)["covariate_forms"] == "stage as categories"
