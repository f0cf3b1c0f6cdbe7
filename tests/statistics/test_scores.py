"""Mean F1 and the F-measure, against scikit-learn and values computed by hand."""

from itertools import permutations

import numpy as np
import pytest
from sklearn.metrics import f1_score

from halx.errors import HalxError
from halx.statistics.scores.agreement import build_contingency_table, compute_f_measure, compute_mean_f1


@pytest.mark.parametrize("seed", range(5))
def test_both_measures_equal_a_brute_force_search_over_scikit_learns_f1(seed):
    rng = np.random.default_rng(seed)
    manual = rng.integers(0, 4, 300)
    clusters = np.where(rng.random(300) < 0.6, manual, rng.integers(0, 5, 300))
    is_gated = manual > 0
    f1_scores = np.zeros((3, 5))
    for row, cluster in np.ndindex(f1_scores.shape):
        f1_scores[row, cluster] = f1_score(manual[is_gated] == row + 1, clusters[is_gated] == cluster)
    expected_mean_f1 = max(f1_scores[[0, 1, 2], matching].mean() for matching in permutations(range(5), 3))
    expected_f_measure = np.average(f1_scores.max(axis=1), weights=np.bincount(manual)[1:])

    table = build_contingency_table(manual, clusters)
    assert compute_mean_f1(table) == pytest.approx(expected_mean_f1)
    assert compute_f_measure(table) == pytest.approx(expected_f_measure)


def test_an_unmatched_population_scores_zero():
    table = build_contingency_table([1, 1, 2, 2], [7, 7, 7, 7])
    assert compute_mean_f1(table) == pytest.approx((2 / 3 + 0) / 2)


def test_a_nan_label_is_ungated():
    assert compute_mean_f1(build_contingency_table([1, 2, np.nan, 0], [0, 1, 1, 0])) == 1


def test_a_single_population_is_scored_only_against_a_background():
    table = build_contingency_table([1, 1, 0, 0, 0], [0, 0, 0, 1, 1])
    assert compute_mean_f1(table, background=True) == pytest.approx(0.8)
    with pytest.raises(HalxError, match="background"):
        compute_mean_f1(table)
