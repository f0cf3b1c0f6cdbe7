"""The valley test, the single-normal test and the separation's weights."""

import numpy as np
import pytest

from halx.hal.modality import has_two_modes, is_single_normal
from halx.hal.separation import ClusterStatistics, PairContrast
from halx.hal.weighted_separation import DEFAULT_EXPONENTS, SeparationWeighting


def summarise_clusters(cells, labels):
    """Return the rows and the moments of each cluster in `labels`, and their `ClusterStatistics`."""
    row_groups = [np.flatnonzero(labels == label) for label in np.unique(labels)]
    statistics = ClusterStatistics(cells.astype(np.float32), row_groups, 500, np.random.default_rng(0))
    return row_groups, [statistics.compute_moments(slot) for slot in range(len(row_groups))], statistics


@pytest.mark.parametrize(
    ("distance_sd", "second_size", "expected"),
    [(3, 5000, False), (4.5, 5000, True), (4.5, 50, False), (8, 50, True), (8, 8, False)],
)
def test_two_modes_require_a_deep_and_significant_valley(distance_sd, second_size, expected):
    is_second = np.arange(5000 + second_size) >= 5000
    cells = np.random.default_rng(0).normal(size=(len(is_second), 4))
    cells += distance_sd * np.outer(is_second, [0.6, 0.8, 0, 0])
    row_groups, moments, statistics = summarise_clusters(cells, is_second)
    assert has_two_modes(cells.astype(np.float32), row_groups, moments, statistics.ridge) == expected


def test_middle_slice_removes_the_valley_between_outer_slices():
    cells = np.random.default_rng(0).normal(size=(6000, 2)).astype(np.float32)
    row_groups, moments, statistics = summarise_clusters(cells, np.digitize(cells[:, 0], [-0.5, 0.5]))
    assert has_two_modes(cells, row_groups[::2], moments[::2], statistics.ridge)
    assert not has_two_modes(cells, row_groups, moments[::2], statistics.ridge)


@pytest.mark.parametrize("thresholds", [[0], [0.5], [-0.5, 0.5]])
def test_slices_of_a_normal_are_a_single_normal_and_slices_of_a_uniform_are_not(thresholds):
    rng = np.random.default_rng(0)
    normal_cells = rng.normal(size=(6000, 3))
    uniform_cells = rng.uniform(-2, 2, (6000, 3))
    for cells, expected in ((normal_cells, True), (uniform_cells, False)):
        _, moments, _ = summarise_clusters(cells, np.digitize(cells[:, 0], thresholds))
        assert is_single_normal(moments) == expected


def test_weight_is_higher_for_a_sign_change_and_for_larger_clusters():
    labels = np.arange(4000) % 8
    cells = np.random.default_rng(0).normal(4.0 * (labels[:, None] > 3), 0.5, (4000, 2))
    _, _, statistics = summarise_clusters(cells, labels)
    weighting = SeparationWeighting(statistics, DEFAULT_EXPONENTS)

    def compute_weighted_separation(low_mean, high_mean, cluster_size):
        """Return the weighted separation of a pair whose unweighted separation is 2."""
        contrast = PairContrast(
            sizes=np.full((1, 2), cluster_size),
            means=np.array([[[low_mean, low_mean], [high_mean, high_mean]]]),
            marker_sds=np.ones((1, 2, 2)),
            discriminant_sds=np.ones((1, 2)),
            mean_difference=np.array([4.0]),
        )
        return weighting.weight_separation(contrast.separation, contrast)[0]

    sign_change_separation = compute_weighted_separation(0.5, 3.5, 1000)
    assert sign_change_separation > 1.5 * compute_weighted_separation(3.5, 6.5, 1000)
    assert sign_change_separation > 1.5 * compute_weighted_separation(0.5, 3.5, 10)
