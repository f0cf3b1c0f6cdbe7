"""The forest's AUC and the permutation test, against scikit-learn, enumeration and simulated null data."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict

from halx.statistics.auc.cross_validation import compute_forest_auc
from halx.statistics.comparisons.planning import build_designs
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.permutation import compute_permutation_p_value

MARKER_COUNT = 9


def simulate_null_cohort(seed, case_count=12, control_count=12, subject_sd=0.3, cells_per_subject=60):
    """Return the first four arguments of `compute_forest_auc`, with subject effects but no group effect."""
    rng = np.random.default_rng(seed)
    subject_count = case_count + control_count
    subjects = np.repeat(np.arange(subject_count), cells_per_subject)
    cells = rng.normal(size=(len(subjects), MARKER_COUNT))
    cells += rng.normal(0, subject_sd, (subject_count, MARKER_COUNT))[subjects]
    return cells.astype(np.float32), subjects, subjects < case_count, rng


def build_units(**columns):
    """Return the units of group "a" against "b", for a sheet whose `columns` have a character for each sample."""
    sheet = pd.DataFrame({name: list(values) for name, values in columns.items()})
    rows = sheet.assign(sample=sheet.index.astype(str)).to_dict("records")
    (design,) = build_designs(rows, {"column": "group", "case": "a", "control": "b"})
    return ExperimentalUnits.from_design(design, np.ones(len(rows), bool))


@pytest.mark.parametrize("effect", ["shift", "interaction"])
def test_the_cell_auc_matches_scikit_learn(effect):
    cells, subjects, is_case, rng = simulate_null_cohort(0, subject_sd=0.1)
    if effect == "shift":
        cells[is_case, :2] += 0.8
    else:
        is_flipped = rng.random(len(is_case)) < 0.1
        product_signs = np.where(is_case ^ is_flipped, 1, -1)
        cells[:, 0] = np.abs(cells[:, 0]) * np.sign(cells[:, 1]) * product_signs
    forest = RandomForestClassifier(80, min_samples_leaf=4, max_samples=600, random_state=0)
    probabilities = cross_val_predict(
        forest, cells, is_case, groups=subjects, cv=StratifiedGroupKFold(3), method="predict_proba"
    )
    estimate = compute_forest_auc(cells, subjects, is_case, rng)
    assert estimate.cell_auc == pytest.approx(roc_auc_score(is_case, probabilities[:, 1]), abs=0.03)
    assert set(np.argsort(estimate.importance)[-2:]) == {0, 1}


def test_subject_effects_give_a_chance_auc_unless_folds_split_a_subjects_cells():
    cohorts = [
        simulate_null_cohort(seed, case_count=14, control_count=6, subject_sd=0.7, cells_per_subject=30)
        for seed in range(30)
    ]
    estimates = [compute_forest_auc(*cohort, tree_count=90) for cohort in cohorts]
    assert np.mean([estimate.auc for estimate in estimates]) == pytest.approx(0.5, abs=0.06)
    assert sum(estimate.ci_low > 0.5 for estimate in estimates) <= 2
    leaky_aucs = [compute_forest_auc(*cohort, tree_count=90, fold_unit="cell").cell_auc for cohort in cohorts]
    assert np.mean(leaky_aucs) > 0.65


def test_a_confounded_batch_effect_gives_a_chance_auc_once_batches_are_given():
    adjusted_aucs = []
    unadjusted_aucs = []
    for seed in range(20):
        cells, subjects, is_case, rng = simulate_null_cohort(seed, cells_per_subject=30)
        batches = ((subjects < 9) | (subjects > 20)).astype(int)
        cells[:, :3] += 2 * batches[:, None]
        adjusted_aucs.append(compute_forest_auc(cells, subjects, is_case, rng, batches, tree_count=90).auc)
        unadjusted_aucs.append(compute_forest_auc(cells, subjects, is_case, rng, tree_count=90).auc)
    assert np.mean(adjusted_aucs) == pytest.approx(0.5, abs=0.07)
    assert np.mean(unadjusted_aucs) > 0.6


def test_a_perfect_auc_has_an_interval_that_narrows_with_subjects():
    lower_limits = []
    for group_size in (4, 20):
        cells, subjects, is_case, rng = simulate_null_cohort(0, group_size, group_size)
        estimate = compute_forest_auc(cells + 5 * is_case[:, None], subjects, is_case, rng)
        assert estimate.auc == estimate.ci_high == 1
        lower_limits.append(estimate.ci_low)
    assert 0.5 < lower_limits[0] < 0.7 < 0.85 < lower_limits[1] < 1


def test_identical_cells_give_an_auc_of_exactly_one_half():
    cells, subjects, is_case, rng = simulate_null_cohort(0)
    assert compute_forest_auc(np.zeros_like(cells), subjects, is_case, rng).auc == 0.5


def test_the_permutation_p_value_matches_enumeration():
    rng = np.random.default_rng(0)
    summaries = rng.normal(size=(10, 6))
    summaries[:5, 0] += 2.5

    def compute_statistic(case_rows):
        """Return the sum of fourth powers of the summaries' correlations with membership in `case_rows`."""
        correlations = np.corrcoef(np.isin(range(10), case_rows), summaries.T)[0, 1:]
        return (correlations**4).sum()

    null_statistics = np.array([compute_statistic(case_rows) for case_rows in combinations(range(10), 5)])
    expected = np.mean(null_statistics >= compute_statistic(range(5)) - 1e-9)
    units = build_units(group="aaaaabbbbb")
    p_values = [compute_permutation_p_value(summaries, units, 10_000, rng) for _ in range(20)]
    assert np.mean(p_values) == pytest.approx(expected, rel=0.1)


def test_pairs_are_permuted_within_subjects():
    rng = np.random.default_rng(0)
    subject_effects = rng.normal(0, 50, (5, 3))
    summaries = np.repeat(subject_effects, 2, axis=0) + rng.normal(0, 0.05, (10, 3))
    summaries[::2] += 1
    units = build_units(group="ab" * 5, subject="ppqqrrsstt")
    p_values = [compute_permutation_p_value(summaries, units, 10_000, rng) for _ in range(20)]
    assert np.mean(p_values) == pytest.approx(2 / 2**5, rel=0.1)


def test_p_values_are_uniform_under_an_unbalanced_batch_effect():
    rng = np.random.default_rng(0)
    units = build_units(group="a" * 9 + "bbbaaa" + "b" * 9, batch="1" * 12 + "2" * 12)
    batch_effects = 3 * units.batch_codes[:, None]
    p_values = [
        compute_permutation_p_value(rng.normal(size=(24, 8)) + batch_effects, units, 1000, rng)
        for _ in range(300)
    ]
    assert np.quantile(p_values, [0.1, 0.5]) == pytest.approx([0.1, 0.5], abs=0.06)
