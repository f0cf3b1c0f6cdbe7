"""K-means on the kernels of `linear_scores`, so that the result does not depend on the thread count."""

import numpy as np

from halx.numerics.arrays import Float32Array, Float64Array, Int32Array
from halx.numerics.kernels import compile_kernel
from halx.numerics.linear_scores import (
    TILE_SIZE,
    build_nearest_point_functions,
    compute_argmax,
    fill_scores,
    pack_tiles,
)

CANDIDATE_COUNT = 8  # for each centroid of greedy k-means++


@compile_kernel(nogil=True)
def sum_by_group(cells: Float32Array, groups: Int32Array, group_count: int) -> Float64Array:
    """Return the (`group_count`, markers) sums of `cells` (cells, markers) by their `groups` (cells,)."""
    sums = np.zeros((group_count, cells.shape[1]))
    for row in range(len(cells)):
        group_sum = sums[groups[row]]
        cell = cells[row]
        for marker in range(len(cell)):
            group_sum[marker] += cell[marker]
    return sums


def find_nearest_centroids(cells: Float32Array, centroids: Float32Array) -> Int32Array:
    """Return the index of the nearest of `centroids` (centroids, markers) to each of `cells` (cells, markers)."""
    return compute_argmax(cells, *build_nearest_point_functions(centroids))


def refine_centroids(cells: Float32Array, centroids: Float32Array, iteration_count: int) -> Float32Array:
    """Run `iteration_count` Lloyd iterations on `cells` from `centroids`, dropping any that become empty."""
    for _ in range(iteration_count):
        groups = find_nearest_centroids(cells, centroids)
        sizes = np.bincount(groups, minlength=len(centroids))
        sums = sum_by_group(cells, groups, len(centroids))
        is_occupied = sizes > 0
        centroids = (sums[is_occupied] / sizes[is_occupied, None]).astype(np.float32)
    return centroids


def initialise_centroids(cells: Float32Array, centroid_count: int, rng: np.random.Generator) -> Float32Array:
    """Select `centroid_count` of `cells` (cells, markers) by greedy k-means++.

    Each is the best of `CANDIDATE_COUNT` cells, sampled by squared distance from the earlier centroids.
    """
    tiles = pack_tiles(cells)
    half_squared_norms = np.einsum("ij,ij->i", cells, cells) / 2
    scores = np.empty((CANDIDATE_COUNT, len(tiles) * TILE_SIZE), np.float32)
    best_scores = np.full(len(cells), -np.inf, np.float32)
    candidate_rows = rng.integers(len(cells), size=1).repeat(CANDIDATE_COUNT)
    selected_rows = []
    for _ in range(centroid_count):
        fill_scores(tiles, *build_nearest_point_functions(cells[candidate_rows]), scores)
        updated_scores = np.maximum(scores[:, : len(cells)], best_scores)
        best_candidate = updated_scores.sum(axis=1).argmax()
        best_scores = updated_scores[best_candidate]
        selected_rows.append(candidate_rows[best_candidate])
        cumulative_weights = (half_squared_norms - best_scores).clip(0).cumsum(dtype=float)
        candidate_rows = np.searchsorted(
            cumulative_weights, cumulative_weights[-1] * rng.random(CANDIDATE_COUNT)
        )
    return cells[selected_rows]
