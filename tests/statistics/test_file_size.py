"""Predictors and permutation tests are independent of a file's cell count."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.stats import binom, hypergeom

from halx.statistics.auc.table import find_size_selected
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.permutation import compute_permutation_p_value
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.prediction.features import estimate_detection
from halx.statistics.prediction.scoring import SampleMeasurements, score_sample
from halx.statistics.prediction.tables import fit_predictor
from tests.support.prediction_scores import score_simulated_study
from tests.support.simulated_studies import build_scenario, simulate_study


@pytest.mark.parametrize("total", [40, 41, 400, 40_000])
@pytest.mark.parametrize("fraction", [0.001, 0.03, 0.6])
def test_the_abundance_feature_has_one_expected_value_at_every_file_size(total, fraction):
    counts = np.arange(total + 1)
    expected_value = binom.pmf(counts, total, fraction) @ estimate_detection(counts, total, 40)
    assert expected_value == pytest.approx(1 - (1 - fraction) ** 40)


def test_detection_is_hypergeometric_and_unknown_in_a_file_smaller_than_the_draw():
    counts = np.array([0, 1, 7, 100])
    assert estimate_detection(counts, 100, 20) == pytest.approx(hypergeom.sf(0, 100, counts, 20))
    assert np.isnan(estimate_detection([0, 3], [0, 19], 20)).all()


@pytest.mark.parametrize(("fraction", "survival"), [(0.1, False), (0.01, False), (0.01, True)])
def test_thinning_one_group_predicts_nothing(fraction, survival):
    scores = [score_simulated_study(fraction, seed, survival) for seed in range(40)]
    assert np.mean(scores) == pytest.approx(0.5, abs=0.1)  # four standard errors


def test_a_real_effect_is_predicted_although_its_group_is_thinned():
    assert np.mean([score_simulated_study(0.1, seed, effect=1) for seed in range(5)]) > 0.85


def test_a_new_sample_scores_alike_when_thinned_and_not_at_all_when_too_small():
    scenario = build_scenario(15, 15)
    sheet, statistics = simulate_study(scenario, seed=0)
    abundances = PopulationStatistics.from_counts(statistics.counts, statistics.totals)
    (design,) = build_designs(sheet, scenario.comparison)
    _, predictor = fit_predictor(abundances, design, seed=0, max_permutations=0)
    fractions = statistics.counts[-1, predictor["features"]["cluster"]] / statistics.totals[-1]
    rng = np.random.default_rng(0)
    means = np.full(len(fractions), np.nan)

    def compute_mean_score(total):
        """Return the predictor's mean score over 500 simulated samples of `total` cells."""
        counts = rng.binomial(total, fractions, (500, len(fractions)))
        return np.mean([score_sample(predictor, SampleMeasurements(row, total, means)) for row in counts])

    assert compute_mean_score(2000) == pytest.approx(compute_mean_score(200_000), abs=0.1)
    assert np.isnan(compute_mean_score(5))


def test_a_predictor_of_format_1_reproduces_its_stored_scores():
    stored = json.loads((Path(__file__).parent / "format_1" / "predictor.json").read_text())
    for sample in stored["samples"]:
        measurements = SampleMeasurements(
            np.array(sample["counts"]), sample["total"], np.array(sample["means"], float)
        )
        score = score_sample(stored["predictor"], measurements, sample["batch"])
        assert score == pytest.approx(sample["prediction"], abs=1e-9)


def test_the_permutation_test_is_calibrated_when_a_small_group_has_few_cells():
    scenario = build_scenario(5, 15)
    rng = np.random.default_rng(0)
    sheet, _ = simulate_study(scenario, seed=0)
    (design,) = build_designs(sheet, scenario.comparison)
    units = ExperimentalUnits.from_design(design)
    cell_counts = np.where(design.is_case, 6, 500)
    standard_deviations = np.sqrt(0.02 + 1 / cell_counts)[units.sample_rows, None]
    p_values = [
        compute_permutation_p_value(rng.normal(0, standard_deviations, (20, 40)), units, 99, rng, cell_counts)
        for _ in range(200)
    ]
    assert np.mean(np.less(p_values, 0.05)) < 0.11  # four standard errors above 0.05


def test_a_cluster_has_no_auc_where_only_one_groups_files_are_too_small_for_it():
    scenario = build_scenario(6, 6)
    sheet, _ = simulate_study(scenario, seed=0)
    (design,) = build_designs(sheet, scenario.comparison)
    totals = np.where(design.is_case, 200, 20_000)
    counts = np.outer(totals, [0.2, 0.01, 0]).astype(int)
    is_size_selected = find_size_selected(counts, totals, ExperimentalUnits.from_design(design))
    assert is_size_selected.tolist() == [False, True, False]
