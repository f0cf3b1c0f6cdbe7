"""Subject-level prediction on simulated studies, with and without an effect."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from halx.statistics.comparisons.planning import build_designs
from halx.statistics.prediction.tables import fit_predictor
from tests.support.simulated_studies import (
    COMPLEX_SCENARIOS,
    TWO_GROUP_SCENARIOS,
    assign_columns,
    build_scenario,
    simulate_study,
)


def build_prediction_tables(scenario, seed=0, effect=1, max_permutations=0):
    """Simulate `scenario` with the size of `effect`, and return the tables of its first design, by name."""
    sheet, statistics = simulate_study(scenario, seed, effect)
    design = build_designs(sheet, scenario.comparison)[0]
    tables, _ = fit_predictor(statistics, design, seed, max_permutations)
    return tables


def test_a_planted_change_is_predicted_by_the_changed_populations():
    tables = build_prediction_tables(build_scenario(15, 15), effect=0.6, max_permutations=49)
    predictions = tables["predictions"]
    score = tables["prediction_scores"].iloc[0]
    assert score.value == pytest.approx(roc_auc_score(predictions.truth, predictions.prediction))
    assert score.ci_low > 0.7
    assert score.p_value == 1 / 50
    curve = tables["prediction_roc"]
    assert np.trapezoid(curve.true_positive_rate, curve.false_positive_rate) == pytest.approx(score.value)
    assert set(tables["prediction_features"].nlargest(3, "chosen").cluster) <= set(range(6))


@pytest.mark.parametrize(
    "scenario",
    [
        build_scenario(8, 14),
        TWO_GROUP_SCENARIOS["5 pairs"],
        COMPLEX_SCENARIOS["Survival, in 50"],
        COMPLEX_SCENARIOS["10 v 10, sites follow the groups"],
        replace(
            assign_columns(build_scenario(16, 16), cage=np.arange(32) // 2),
            correlated_by="cage",
            correlation=0.9,
        ),
    ],
)
def test_with_no_effect_the_score_is_at_chance(scenario):
    scores = [
        build_prediction_tables(scenario, seed, effect=0)["prediction_scores"].value.item()
        for seed in range(25)
    ]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.1)


@pytest.mark.parametrize(
    ("scenario_name", "expected_sign"), [("Survival, in 50", -1), ("A number, in 20", 1)]
)
def test_a_higher_score_is_a_higher_risk_or_number(scenario_name, expected_sign):
    tables = build_prediction_tables(COMPLEX_SCENARIOS[scenario_name])
    assert tables["prediction_scores"].value.item() > 0.55
    predictions = tables["predictions"]
    assert np.sign(predictions.truth.corr(predictions.prediction)) == expected_sign
