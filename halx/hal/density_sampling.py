"""Density-dependent sampling of the cells to embed: few from dense regions, and all of a rare population."""

import numpy as np

from halx.hal.neighbours import find_nearest_neighbours, fit_patch_centroids
from halx.hal.outliers import compute_squared_distances
from halx.numerics.arrays import Float32Array, Float64Array, IndexArray
from halx.numerics.kmeans import find_nearest_centroids

MAX_PATCHES = 200
TRAINING_CELLS_PER_PATCH = 50
DISTANT_FRACTION = 0.01  # of the cells, by distance from their centroid, are searched for rare populations
RARE_NEIGHBOUR_COUNT = 5


def compute_inverse_density_weights(cells: Float32Array, rng: np.random.Generator) -> Float64Array:
    """Return a weight for each of `cells` (cells, markers), inversely proportional to its local density."""
    training_size = min(MAX_PATCHES * TRAINING_CELLS_PER_PATCH, len(cells))
    training_cells = cells[rng.choice(len(cells), training_size, replace=False)]
    centroids = fit_patch_centroids(training_cells, training_size // TRAINING_CELLS_PER_PATCH, rng)
    patch_labels = find_nearest_centroids(cells, centroids)
    squared_distances = compute_squared_distances(cells, centroids, patch_labels)
    squared_centroid_distances = ((centroids[:, None] - centroids) ** 2).sum(axis=2, dtype=np.float64)
    squared_bandwidth = max(float(np.median(squared_distances)), 1e-12)
    kernel = np.exp(-squared_centroid_distances / (2 * squared_bandwidth))
    patch_densities = kernel @ np.bincount(patch_labels, minlength=len(centroids))
    weights = 1 / patch_densities[patch_labels]

    # The cells of a population too rare to have a patch are far from every centroid, but near one another.
    distant_rows = np.flatnonzero(squared_distances > np.quantile(squared_distances, 1 - DISTANT_FRACTION))
    if len(distant_rows) > RARE_NEIGHBOUR_COUNT:
        _, neighbour_distances = find_nearest_neighbours(cells[distant_rows], RARE_NEIGHBOUR_COUNT + 1, rng)
        is_rare = neighbour_distances[:, -1] ** 2 < squared_distances[distant_rows]
        weights[distant_rows[is_rare]] = 1 / len(distant_rows) ** 0.5
    return weights


def sample_weighted_rows(weights: Float64Array, size: int, rng: np.random.Generator) -> IndexArray:
    """Return `size` indices of `weights` in random order, by priority sampling.

    A row's inclusion probability is proportional to its weight, up to 1.
    """
    priorities = rng.random(len(weights)) / weights
    selected_rows = np.sort(np.argpartition(priorities, size - 1)[:size])
    return rng.permutation(selected_rows)
