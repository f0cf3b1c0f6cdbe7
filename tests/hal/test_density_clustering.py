"""The embedding's density estimate and its pure clusters."""

import numpy as np
from scipy.ndimage import gaussian_filter
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity

from halx.hal.density_clustering import (
    compute_density_map,
    compute_pixel_indices,
    compute_pixel_size,
    count_points_per_pixel,
    find_pure_clusters,
    select_bandwidth,
    smooth_counts,
)


def test_smoothing_matches_scipys_gaussian_filter(simulate_gaussians):
    points, _ = simulate_gaussians(500, 2, 3)
    counts = count_points_per_pixel(compute_pixel_indices(points))
    np.testing.assert_allclose(
        smooth_counts(counts, 4), gaussian_filter(counts, 4, mode="constant"), atol=2e-4
    )


def test_bandwidth_is_close_to_scikit_learns_cross_validated_bandwidth(simulate_gaussians):
    points, _ = simulate_gaussians(1500, 2, 3)
    grid_search = GridSearchCV(KernelDensity(), {"bandwidth": np.geomspace(0.15, 1, 9)}, cv=3).fit(points)
    bandwidth = select_bandwidth(compute_pixel_indices(points)) * compute_pixel_size(points)
    assert 0.7 < bandwidth / grid_search.best_params_["bandwidth"] < 1.4


def test_density_map_peaks_at_the_mean_of_the_points():
    points = np.random.default_rng(0).normal([5, -3], 0.1, (1000, 2))
    density, (left, right, bottom, top) = compute_density_map(np.vstack([points, [[0, 0], [9, -9]]]))
    row_fraction, column_fraction = np.array(np.unravel_index(density.argmax(), density.shape)) / len(density)
    peak_position = [left + row_fraction * (right - left), bottom + column_fraction * (top - bottom)]
    np.testing.assert_allclose(peak_position, [5, -3], atol=0.15)


def test_points_on_the_boundary_between_two_modes_are_not_pure():
    points = np.random.default_rng(0).normal(size=(6000, 2)) + np.repeat([[-2, 0], [2, 0]], 3000, axis=0)
    labels = find_pure_clusters(points, min_cells=300)
    x = points[:, 0]
    assert labels.max() == 1
    assert set(labels[abs(x) > 1]) >= {0, 1}
    assert (labels[abs(x) < 0.1] == -1).mean() > 0.5
    assert (labels[abs(x) > 1.5] >= 0).mean() > 0.97
    assert len(set(labels[(x > 1) & (labels >= 0)])) == 1
