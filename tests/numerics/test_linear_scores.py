"""The tiled scoring kernels, against NumPy and SciPy."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from halx.numerics.linear_scores import compute_argmax, compute_squared_mahalanobis, pad_linear_functions


@pytest.mark.parametrize(
    ("cell_count", "marker_count", "function_count"), [(0, 3, 2), (1, 1, 1), (129, 7, 5), (9000, 30, 101)]
)
def test_argmax_matches_a_matrix_product(cell_count, marker_count, function_count):
    # Integers, so that neither computation rounds.
    rng = np.random.default_rng(0)
    cells = rng.integers(-9, 9, (cell_count, marker_count))
    weights = rng.integers(-9, 9, (function_count, marker_count))
    bias = rng.integers(-999, -990, function_count)
    actual = compute_argmax(cells.astype(np.float32), *pad_linear_functions(weights, bias))
    np.testing.assert_array_equal(actual, (cells @ weights.T + bias).argmax(axis=1))


@pytest.mark.parametrize(("cell_count", "marker_count"), [(1, 1), (129, 4), (300, 13)])
def test_mahalanobis_distances_match_scipy(cell_count, marker_count):
    rng = np.random.default_rng(cell_count)
    cells = rng.normal(3, 1, (cell_count, marker_count)).astype(np.float32)
    centres = rng.normal(3, 1, (3, marker_count)).astype(np.float32)
    factors = rng.normal(size=(3, marker_count, marker_count))
    covariances = factors @ factors.mT + np.eye(marker_count)
    whitening = np.linalg.inv(np.linalg.cholesky(covariances)).mT.astype(np.float32)
    squared_distances = compute_squared_mahalanobis(cells, centres, whitening)
    for actual, centre, covariance in zip(squared_distances, centres, covariances, strict=True):
        expected = cdist([centre], cells, "mahalanobis", VI=np.linalg.inv(covariance))[0] ** 2
        np.testing.assert_allclose(actual, expected, rtol=1e-3, atol=1e-5)
