"""The published method, against R's outputs, scikit-learn and closed forms."""

from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from sklearn.mixture import GaussianMixture

from halx import Cytometree
from halx.cytometree.annotation import group_leaves
from halx.cytometree.mixture import build_histogram, fit_mixture, fit_unequal_variance_mixture
from halx.statistics.scores.agreement import build_contingency_table, compute_f_measure


def compare_with_r(data_directory, sample_name, cells):
    """Fit the paper's method to `cells`. Return the estimator, R's leaves for `sample_name`, and their F-measure."""
    estimator = Cytometree("paper", threshold=0.1, min_cells=5).fit(cells)
    r_leaves = pd.read_csv(data_directory / "reference" / "cytometree" / f"{sample_name}.leaves.csv.gz")[
        "leaf"
    ]
    return estimator, r_leaves, compute_f_measure(build_contingency_table(r_leaves, estimator.labels_))


def test_hipc_leaves_root_gain_and_annotation_match_r(data):
    reference_directory = data / "reference" / "cytometree"
    r_roots = pd.read_csv(reference_directory / "nodes.tsv", sep="\t").query("node == 1").set_index("sample")
    f_measures = []
    for row in pd.read_csv(data / "hipc" / "samples.tsv", sep="\t").itertuples():
        sample_name = f"hipc_{row.sample}"
        cells = pd.read_csv(data / "hipc" / row.file, index_col=0).drop(columns="CD3")
        estimator, r_leaves, f_measure = compare_with_r(data, sample_name, cells)
        r_annotation = pd.read_csv(
            reference_directory / f"{sample_name}.annotation.tsv", sep="\t", index_col="leaf"
        )
        annotation = estimator.annotate(cells, dict.fromkeys(cells, 2))
        is_positive = (annotation == "+").to_numpy()[estimator.labels_]
        assert (is_positive == r_annotation.loc[r_leaves, list(cells)]).all(axis=1).mean() >= 0.98
        assert estimator.tree_.gain[0] == pytest.approx(r_roots["D"][sample_name], abs=0.01)
        f_measures.append(f_measure)
    assert np.mean(f_measures) >= 0.995
    assert min(f_measures) >= 0.98


def test_gvhd_leaves_match_r(data):
    f_measures = []
    for sample_number in range(1, 13):
        cells = pd.read_csv(data / "gvhd" / f"sample{sample_number}.csv").iloc[:, 2:]
        _, _, f_measure = compare_with_r(data, f"gvhd_sample{sample_number}", cells)
        f_measures.append(f_measure)
    assert np.mean(f_measures) >= 0.95


@pytest.mark.parametrize("means", [(0, 4), (0, 5, 11)])
def test_mixture_and_aic_gain_match_scikit_learn(means):
    rng = np.random.default_rng(0)
    values = rng.normal(rng.choice(means, 4000))[:, None]
    expected = GaussianMixture(len(means), covariance_type="tied", tol=1e-7, random_state=0).fit(values)
    expected_gain = (GaussianMixture(1).fit(values).aic(values) - expected.aic(values)) / 4000
    actual = fit_mixture(build_histogram(values[:, 0]), tuple(np.arange(1, len(means)) / len(means)))
    assert actual.means == pytest.approx(np.sort(expected.means_.ravel()), abs=0.02)
    assert actual.variance == pytest.approx(expected.covariances_.item(), rel=0.01)
    assert actual.aic_gain == pytest.approx(expected_gain, abs=2e-3)


def test_unequal_variance_threshold_is_scikit_learns_decision_boundary():
    rng = np.random.default_rng(0)
    values = np.concatenate([rng.normal(0, 2, 6000), rng.normal(6, 0.5, 3000)])
    reference = GaussianMixture(2, tol=1e-7, random_state=0).fit(values[:, None])
    positions = np.linspace(0, 6, 601)
    boundary_index = np.flatnonzero(np.diff(reference.predict(positions[:, None])))[0]
    threshold, gain = fit_unequal_variance_mixture(*build_histogram(values), 3.0, 0.0)
    assert threshold == pytest.approx(positions[boundary_index], abs=0.05)
    assert gain == pytest.approx(2 * reference.lower_bound_ + np.log(2 * np.pi * values.var()) + 1, abs=0.01)


def test_threshold_is_at_equal_posteriors():
    rng = np.random.default_rng(1)
    cells = rng.normal(6.0 * (rng.random((50_000, 1)) < 0.1))
    assert Cytometree("paper").fit(cells).tree_.threshold[0] == pytest.approx(3 + np.log(9) / 6, abs=0.05)


def test_skip_zeros_excludes_zeros_from_the_fit_and_labels_them_negative():
    rng = np.random.default_rng(2)
    bimodal_values = rng.normal(rng.choice([2, 6], 3000), 0.4) * (rng.random(3000) < 0.5)
    unimodal_values = rng.normal(5, 0.4, 3000) * (rng.random(3000) < 0.5)
    cells = np.column_stack([unimodal_values, bimodal_values])
    assert Cytometree("paper").fit(cells).tree_.marker[0] == 0
    assert (Cytometree("paper", skip_zeros=True).fit(cells).labels_ == (bimodal_values > 4)).all()


@pytest.mark.parametrize("level_count", [2, 3])
@pytest.mark.parametrize("seed", range(5))
def test_leaf_grouping_minimises_the_within_level_sum_of_squares(level_count, seed):
    rng = np.random.default_rng(seed)
    leaf_values = [rng.normal(rng.normal(0, 3), 1, rng.integers(5, 200)) for _ in range(7)]
    medians = np.array([np.median(values) for values in leaf_values])
    sizes = np.array([len(values) for values in leaf_values])
    sums = np.array([values.sum() for values in leaf_values])
    all_values = np.concatenate(leaf_values)

    def compute_sum_of_squares(leaf_levels):
        """Return the within-level sum of squares over all cells."""
        groups = [all_values[leaf_levels.repeat(sizes) == level] for level in set(leaf_levels)]
        return sum(len(group) * group.var() for group in groups)

    ranks = medians.argsort().argsort()
    partitions = (
        np.searchsorted(cuts, ranks, "right") for cuts in combinations(range(1, 7), level_count - 1)
    )
    expected_levels = min(partitions, key=compute_sum_of_squares) + 1
    assert (group_leaves(medians, sizes, sums, level_count) == expected_levels).all()
