"""Cluster statistics and the linear separation, against closed forms."""

import numpy as np
import pytest

from halx.hal.separation import ClusterStatistics


@pytest.mark.parametrize("marker_count", [1, 5, 23])
def test_separation_of_correlated_normals_is_half_their_mahalanobis_distance(marker_count):
    rng = np.random.default_rng(marker_count)
    mixing_matrix = np.eye(marker_count) + rng.normal(
        0, 0.4 / marker_count**0.5, (marker_count, marker_count)
    )
    shift = rng.normal(size=marker_count)
    shift *= 4 / np.linalg.norm(shift)
    cells = rng.normal(size=(40_000, marker_count))
    cells[20_000:] += shift
    cells = (cells @ mixing_matrix).astype(np.float32)
    statistics = ClusterStatistics(cells, np.split(np.arange(40_000), 2), 5000, rng)
    contrast = statistics.compute_contrasts(np.array([[0, 1], [1, 0]]))

    covariance = mixing_matrix.T @ mixing_matrix
    covariance += 0.2 * covariance.diagonal().mean() * np.eye(marker_count)  # the ridge
    mean_difference = shift @ mixing_matrix
    mahalanobis_distance = np.sqrt(mean_difference @ np.linalg.solve(covariance, mean_difference))
    np.testing.assert_allclose(contrast.separation, mahalanobis_distance / 2, rtol=0.02)
    np.testing.assert_allclose(contrast.marker_sds[0, 0], np.sqrt(covariance.diagonal()), rtol=0.03)


def test_merged_cluster_has_the_moments_of_its_cells():
    cells = np.random.default_rng(0).gamma(2, size=(1200, 3)).astype(np.float32)
    statistics = ClusterStatistics(
        cells, np.split(np.arange(1200), [200, 800]), 500, np.random.default_rng(0)
    )
    statistics.merge_clusters(0, 1)
    size, mean, covariance = statistics.compute_moments(0)
    assert size == 800
    np.testing.assert_allclose(mean, cells[:800].mean(axis=0), rtol=1e-5)
    np.testing.assert_allclose(covariance, np.cov(cells[:800].T, bias=True), atol=0.03)
