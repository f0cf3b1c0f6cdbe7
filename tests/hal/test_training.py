"""The accuracy of HAL-x on simulated and public cells."""

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from halx import HalX
from halx.statistics.scores.agreement import build_contingency_table, compute_f1_matrix, compute_mean_f1
from tests.support.datasets import load_labelled_arrays, load_pooled_cells, shuffle_cells
from tests.support.simulated_barcodes import simulate_barcodes

PAPER_SETTINGS = {
    "scaling": "per_marker",
    "embedding": {"method": "tsne", "favour_rare": False, "learn_metric": False},
    "linkage": {"classifier": "forest", "refine": False, "weighted": False, "min_cells": 20},
}
# The higher of FlowSOM's and PhenoGraph's mean F1 on all the cells, from `python -m benchmarks.accuracy`.
BEST_PEER_F1 = {"levine32_h2": 0.729, "bendall13": 0.532, "samusik10k": 0.692}


def compute_min_f1(true_labels, cluster_labels):
    """Return the minimum, over the populations in `true_labels`, of the F1 of the best-matching cluster."""
    return compute_f1_matrix(build_contingency_table(true_labels, cluster_labels)).max(axis=1).min()


@pytest.mark.parametrize(
    ("cell_count", "marker_count", "population_count"),
    [(36, 5, 2), (60, 30, 3), (150, 2, 3), (2000, 1, 3), (2000, 2, 4), (5000, 8, 10), (5000, 60, 12)],
)
def test_default_depth_recovers_distinct_populations(
    simulate_gaussians, cell_count, marker_count, population_count
):
    cells, true_labels = simulate_gaussians(cell_count, marker_count, population_count, min_distance=10)
    assert adjusted_rand_score(true_labels, HalX().fit_predict(cells)) > 0.99


@pytest.mark.parametrize(
    ("cell_count", "marker_count"), [(40, 3), (300, 40), (3000, 1), (3000, 2), (10_000, 5), (10_000, 30)]
)
def test_single_gaussian_is_one_cluster(simulate_gaussians, cell_count, marker_count):
    cells, _ = simulate_gaussians(cell_count, marker_count, 1)
    assert HalX().fit(cells).n_clusters_ == 1


@pytest.mark.parametrize(("marker_count", "population_count"), [(10, 1), (20, 4)])
def test_elongated_population_is_not_split(simulate_gaussians, marker_count, population_count):
    cells, true_labels = simulate_gaussians(12_000, marker_count, population_count, min_distance=40)
    cells += np.random.default_rng(1).normal(size=(12_000, 1)) * np.linspace(0, 2, marker_count)
    estimator = HalX().fit(cells)
    assert estimator.n_clusters_ == population_count
    assert adjusted_rand_score(true_labels, estimator.labels_) > 0.99


@pytest.mark.parametrize("marker_count", [10, 40])
def test_eighty_separable_populations_are_all_recovered(simulate_gaussians, marker_count):
    cells, true_labels = simulate_gaussians(24_000, marker_count, 80, min_distance=7)
    assert compute_mean_f1(build_contingency_table(true_labels, HalX().fit_predict(cells))) > 0.99


@pytest.mark.parametrize(("cell_count", "marker_count"), [(4000, 8), (4000, 30), (20_000, 30)])
def test_populations_that_differ_in_one_marker_are_separate_clusters(
    simulate_gaussians, cell_count, marker_count
):
    cells, true_labels = simulate_gaussians(cell_count, marker_count, 8, min_distance=12)
    is_positive = (true_labels == 1) & (np.random.default_rng(1).random(cell_count) < 0.5)
    cells[is_positive, 0] += 4.3
    true_labels[is_positive] = 9
    assert compute_mean_f1(build_contingency_table(true_labels, HalX().fit_predict(cells))) > 0.97


@pytest.mark.parametrize("seed", range(5))
def test_barcode_grid_with_a_rare_row_is_twenty_clusters(seed):
    cells, true_labels = simulate_barcodes(40_000, seed)
    estimator = HalX(random_state=seed).fit(cells)
    assert estimator.n_clusters_ == 20
    assert compute_min_f1(true_labels, estimator.labels_) > 0.9


def test_population_of_one_cell_in_ten_thousand_is_a_separate_cluster(simulate_gaussians):
    cells, true_labels = simulate_gaussians(300_000, 20, 5)
    rare_rows = np.flatnonzero(true_labels == 1)[:30]
    cells[rare_rows, :4] += 6
    true_labels[rare_rows] = 6
    assert compute_min_f1(true_labels, HalX().fit_predict(cells)) > 0.95


@pytest.mark.parametrize(("factor", "offset"), [(1e-12, 0), (1e12, 0), (1, 1e9), (1e100, 0)])
def test_clusters_are_invariant_to_scale_and_offset(cells, true_labels, factor, offset):
    assert adjusted_rand_score(true_labels, HalX().fit_predict(cells.astype(float) * factor + offset)) > 0.99


@pytest.mark.parametrize("extreme_value", [-300, 1e4, 1e6])
def test_extreme_events_are_flagged_and_do_not_change_other_labels(cells, true_labels, extreme_value):
    contaminated_cells = cells.copy()
    contaminated_cells[[0, 1, 2], [0, 1, 2]] = extreme_value
    estimator = HalX().fit(contaminated_cells)
    assert adjusted_rand_score(true_labels[3:], estimator.labels_[3:]) > 0.99
    assert estimator.outliers(contaminated_cells)[:3].all()


@pytest.mark.parametrize("scaling", ["pooled", "per_marker"])
def test_constant_and_duplicate_markers_do_not_reduce_accuracy(cells, true_labels, scaling):
    padded_cells = np.column_stack([cells, np.zeros(len(cells)), np.full(len(cells), 0.3), cells[:, 0]])
    assert adjusted_rand_score(true_labels, HalX(scaling=scaling).fit_predict(padded_cells)) > 0.99


@pytest.mark.parametrize("copy_count", [3, 30])
def test_duplicate_cells_do_not_reduce_accuracy(cells, true_labels, copy_count):
    labels = HalX().fit_predict(cells[:400].repeat(copy_count, axis=0))
    assert adjusted_rand_score(true_labels[:400].repeat(copy_count), labels) > 0.98


@pytest.mark.parametrize("point_count", [1, 3])
def test_each_point_mass_is_one_cluster(point_count):
    true_labels = np.arange(30_000) % point_count
    assert adjusted_rand_score(true_labels, HalX().fit_predict(np.eye(3, dtype=int)[true_labels])) == 1


@pytest.mark.parametrize("cell_count", [1, 2, 7, 8, 9])
@pytest.mark.parametrize("classifier", ["linear", "forest"])
def test_fewer_than_ten_cells_are_one_cluster(cells, cell_count, classifier):
    assert HalX(linkage=classifier).fit_predict(cells[:cell_count]).tolist() == [0] * cell_count


def test_paper_settings_recover_distinct_populations(cells, true_labels):
    estimator = HalX(**PAPER_SETTINGS).fit(cells[:1000])
    assert adjusted_rand_score(true_labels, estimator.predict(cells, n_clusters=5)) > 0.95


@pytest.mark.parametrize(
    ("dataset", "row_stride", "run_count"),
    [("levine32_h2", 1, 3), ("samusik10k", 1, 3), ("bendall13", 1, 2), ("bendall13", 3, 5)],
)
def test_mean_f1_on_public_data_exceeds_the_best_peer(data, dataset, row_stride, run_count):
    [sample] = load_labelled_arrays(dataset).values()
    scores = []
    for seed in range(run_count):
        cells, manual_labels = shuffle_cells(*sample, seed)
        labels = HalX(random_state=seed).fit_predict(cells[::row_stride])
        scores.append(compute_mean_f1(build_contingency_table(manual_labels[::row_stride], labels)))
    assert np.mean(scores) > BEST_PEER_F1[dataset]


@pytest.mark.parametrize("seed", range(2))
def test_nk_cells_that_differ_only_in_cd16_are_separate_tree_nodes(data, seed):
    """For some seeds the default depth does not separate them; docs/hal.md gives the rate."""
    cells, manual_labels = load_pooled_cells("levine32_h2")
    estimator = HalX(random_state=seed).fit(cells)
    is_gated = manual_labels != ""
    leaf_labels = estimator.predict(cells, cv_score=0.5)[is_gated]
    node_masks = [np.isin(leaf_labels, node_leaves) for node_leaves in estimator.tree_.leaves]
    for population in ("CD16- NK cells", "CD16+ NK cells"):
        expected_mask = manual_labels[is_gated] == population
        f1_scores = [
            2 * (mask & expected_mask).sum() / (mask.sum() + expected_mask.sum()) for mask in node_masks
        ]
        assert max(f1_scores) > 0.8
