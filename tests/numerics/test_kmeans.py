"""K-means, against scikit-learn."""

import numpy as np
import pytest
from sklearn.cluster import KMeans
from sklearn.datasets import make_blobs

from halx.numerics.kmeans import find_nearest_centroids, initialise_centroids, refine_centroids


@pytest.mark.parametrize("marker_count", [1, 7, 30])
def test_kmeans_inertia_is_close_to_scikit_learns(marker_count):
    cells = make_blobs(3001, marker_count, centers=10, random_state=0)[0].astype(np.float32)
    initial_centroids = initialise_centroids(cells, 60, np.random.default_rng(0))
    centroids = refine_centroids(cells, initial_centroids, 8)
    inertia = np.square(cells - centroids[find_nearest_centroids(cells, centroids)]).sum()
    assert inertia < 1.1 * KMeans(60, n_init=1, max_iter=8, random_state=0).fit(cells).inertia_
