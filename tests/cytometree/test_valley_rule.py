"""The default method, and the adaptation of its thresholds to samples."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from halx import Cytometree
from tests.support.cytometree_scores import compute_phenotype_errors, score_leaves
from tests.support.datasets import load_samples

UNIMODAL_SAMPLERS = {
    "gamma": lambda rng, size: rng.gamma(2, size=size),
    "lognormal": lambda rng, size: rng.lognormal(0, 0.7, size),
    "heavy tails": lambda rng, size: rng.standard_t(3, size),
    "uniform": lambda rng, size: rng.random(size),
    "censored": lambda rng, size: rng.normal(0.5, 1, size).clip(0),
    "saturated": lambda rng, size: rng.normal(0, 1, size).clip(max=1),
    "ion counts": lambda rng, size: np.arcsinh(rng.poisson(1.5, size) / 5),
    "jittered ion counts": lambda rng, size: np.arcsinh(
        (rng.negative_binomial(1, 0.3, size) - rng.random(size)) / 5
    ),
}


@pytest.mark.parametrize("cell_count", [300, 100_000])
@pytest.mark.parametrize("distribution", UNIMODAL_SAMPLERS)
def test_unimodal_distribution_is_not_split(distribution, cell_count):
    cells = UNIMODAL_SAMPLERS[distribution](np.random.default_rng(0), (cell_count, 3))
    assert Cytometree().fit(cells).populations_ == ["all cells"]


@pytest.mark.parametrize("positive_fraction", [0.5, 0.02, 0.002])
def test_separate_population_is_gated_at_any_frequency(positive_fraction):
    rng = np.random.default_rng(1)
    is_positive = rng.random(40_000) < positive_fraction
    cells = np.column_stack([rng.gamma(2, size=40_000), rng.normal(9.0 * is_positive)])
    assert adjusted_rand_score(is_positive, Cytometree().fit(cells).labels_) > 0.97


def test_positive_cells_are_separated_from_exact_zeros():
    rng = np.random.default_rng(2)
    is_positive = rng.random(5000) < 0.2
    ion_counts = rng.poisson(np.where(is_positive, rng.lognormal(5, 0.4, 5000), 0.2))
    cells = np.arcsinh(ion_counts / 5)[:, None]
    assert (Cytometree().fit(cells).labels_ == is_positive).all()


def test_three_modes_are_split_at_both_valleys():
    rng = np.random.default_rng(3)
    levels = rng.choice(3, 9000, p=[0.25, 0.5, 0.25])
    estimator = Cytometree().fit(rng.normal(8.0 * levels)[:, None])
    assert (estimator.labels_ == levels).mean() > 0.999
    assert len(set(estimator.populations_)) == 3


def test_markers_on_very_different_scales_are_all_gated():
    rng = np.random.default_rng(4)
    levels = rng.integers(2, size=(6000, 3))
    cells = rng.normal(9.0 * levels) * [1e-3, 1, 3e4] + [5, -100, 1e6]
    assert adjusted_rand_score(levels @ [1, 2, 4], Cytometree().fit(cells).labels_) > 0.999


def simulate_shifted_cohort(shifts, positive_fractions, sample_sizes):
    """Return one-marker cells, their positive mask and their sample indices. Each argument is by sample."""
    rng = np.random.default_rng(5)
    samples = np.repeat(range(len(sample_sizes)), sample_sizes)
    is_positive = rng.random(len(samples)) < np.array(positive_fractions)[samples]
    cells = rng.normal(7.0 * is_positive + np.array(shifts)[samples])[:, None]
    return cells, is_positive, samples


def test_thresholds_adapt_to_each_samples_shift():
    cells, is_positive, samples = simulate_shifted_cohort([0, 0, 0, 2.2, -2.2], [0.4] * 5, [4000] * 5)
    estimator = Cytometree().fit(cells, samples=samples)
    assert (estimator.labels_ == is_positive).mean() > 0.998
    assert (estimator.predict(cells) == is_positive).mean() < 0.985


@pytest.mark.parametrize("shift", [-4.5, 4.5])
def test_thresholds_adapt_to_a_shift_of_over_half_the_distance_between_modes(shift):
    cells, is_positive, samples = simulate_shifted_cohort([shift] + [0] * 19, [0.4] * 20, [2000] * 20)
    is_correct = Cytometree().fit(cells, samples=samples).labels_ == is_positive
    assert is_correct[samples == 0].mean() > 0.99


def test_staining_shift_between_samples_is_not_gated():
    cells, is_positive, samples = simulate_shifted_cohort([0, 0, 4, 4], [0.4] * 4, [4000] * 4)
    cells[is_positive] += 6
    assert len(Cytometree().fit(cells).populations_) == 4
    assert (Cytometree().fit(cells, samples=samples).labels_ == is_positive).all()


def test_samples_of_different_sorted_populations_are_separated():
    cells, is_positive, samples = simulate_shifted_cohort([0] * 4, [0, 0, 1, 1], [4000] * 4)
    assert (Cytometree().fit(cells, samples=samples).labels_ == is_positive).mean() > 0.998


def test_sample_with_a_single_population_is_not_split():
    cells, _, samples = simulate_shifted_cohort([0] * 4, [0.5, 0.5, 0, 1], [4000] * 4)
    labels = Cytometree().fit(cells, samples=samples).labels_
    assert labels[samples == 2].mean() < 0.002
    assert labels[samples == 3].mean() > 0.998


def test_small_samples_use_the_cohort_thresholds():
    cells, is_positive, samples = simulate_shifted_cohort([0] * 120, [0.2] * 120, [1, 12, 40] * 40)
    assert (Cytometree().fit(cells, samples=samples).labels_ == is_positive).mean() > 0.997


@pytest.mark.parametrize(
    ("dataset", "min_f_measure"), [("gvhd", 0.94), ("hsct", 0.98), ("dlbcl", 0.98), ("samusik10k", 0.85)]
)
def test_per_sample_trees_agree_with_manual_gates(data, dataset, min_f_measure):
    assert score_leaves(load_samples(data / dataset), "valley")[0] >= min_f_measure


def test_hipc_leaves_and_phenotypes_agree_with_manual_gates(data):
    samples = load_samples(data / "hipc")
    assert score_leaves(samples, "cohort")[0] >= 0.92
    assert score_leaves(samples, "valley")[0] >= 0.90
    mean_errors = {
        method: compute_phenotype_errors(samples, method).fillna(1).mean(axis=None)
        for method in ("paper", "valley", "cohort")
    }
    assert max(mean_errors["valley"], mean_errors["cohort"]) < 0.75 * mean_errors["paper"]
