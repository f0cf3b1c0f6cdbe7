"""Approximate nearest neighbours in marker space, searched by patch: a small k-means cluster."""

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import Float32Array, IndexArray, Int32Array
from halx.numerics.kmeans import refine_centroids
from halx.numerics.linear_scores import TILE_SIZE, build_nearest_point_functions, fill_top_k
from halx.numerics.threads import map_blocks

MIN_CANDIDATES = 2048  # cells compared with each cell; with no more cells than this, the search is exact
ADJACENT_PATCH_COUNT = 4
MEAN_PATCH_SIZE = TILE_SIZE - 28


def split_rows_by_group(groups: NDArray[np.integer], group_count: int) -> list[IndexArray]:
    """Return the ascending indices of `groups` (cells,) for each of `group_count` groups, omitting group −1."""
    order = np.argsort(groups.astype(np.int16), kind="stable")
    boundaries = np.cumsum(np.bincount(groups + 1, minlength=group_count + 1))[:-1]
    return np.split(order, boundaries)[1:]


def fit_patch_centroids(
    cells: Float32Array, patch_count: int, rng: np.random.Generator, iteration_count: int = 3
) -> Float32Array:
    """Run `iteration_count` k-means iterations from `patch_count` random `cells`, dropping empty patches."""
    initial_centroids = cells[rng.choice(len(cells), patch_count, replace=False)]
    return refine_centroids(cells, initial_centroids, iteration_count)


def _find_top_k(
    cells: Float32Array, weights: Float32Array, bias: Float32Array, k: int
) -> tuple[Int32Array, Float32Array]:
    """Return the (cells, `k`) indices and scores of each cell's highest linear functions, in descending order."""
    top_indices = np.zeros((len(cells), k), dtype=np.int32)
    top_scores = np.full((len(cells), k), -np.inf, dtype=np.float32)
    fill_top_k(cells, weights, bias, top_indices, top_scores)
    return top_indices, top_scores


def find_nearest_neighbours(
    cells: Float32Array, neighbour_count: int, rng: np.random.Generator
) -> tuple[Int32Array, Float32Array]:
    """Return the indices and Euclidean distances of the neighbours of each of `cells` (cells, markers).

    Both have shape (cells, `neighbour_count`), nearest first, and include the cell itself. A patch's cells are
    compared with those of the patches that are most often adjacent to them.
    """
    centroids = fit_patch_centroids(cells, max(len(cells) // MEAN_PATCH_SIZE, 1), rng, iteration_count=2)
    patch_count = len(centroids)
    nearest_patches, _ = _find_top_k(
        cells, *build_nearest_point_functions(centroids), min(ADJACENT_PATCH_COUNT, patch_count)
    )
    patch_rows = split_rows_by_group(nearest_patches[:, 0], patch_count)
    patch_sizes = np.array([len(rows) for rows in patch_rows])
    pair_indices = (nearest_patches[:, :1] * patch_count + nearest_patches).ravel()
    pair_counts = np.bincount(pair_indices, minlength=patch_count**2).reshape(patch_count, -1)
    adjacency = (pair_counts + pair_counts.T) / np.maximum(patch_sizes, 1)
    np.fill_diagonal(adjacency, np.inf)

    weights, bias = build_nearest_point_functions(cells)
    min_candidates = max(MIN_CANDIDATES, 4 * neighbour_count)
    neighbours = np.empty((len(cells), neighbour_count), dtype=np.int32)
    distances = np.empty((len(cells), neighbour_count), dtype=np.float32)

    def search_patches(patches: slice) -> None:
        """Fill `neighbours` and `distances` for the cells of `patches`."""
        for patch in range(patches.start, patches.stop):
            squared_distances = ((centroids - centroids[patch]) ** 2).sum(axis=1)
            patch_order = np.lexsort((squared_distances, -adjacency[patch]))
            searched_count = np.searchsorted(np.cumsum(patch_sizes[patch_order]), min_candidates) + 1
            candidates = np.concatenate([patch_rows[index] for index in patch_order[:searched_count]])
            padded_candidates = np.concatenate([candidates, candidates[:1].repeat(-len(candidates) % 4)])
            candidate_bias = bias[padded_candidates]
            candidate_bias[len(candidates) :] = -np.inf
            candidate_weights = weights.take(padded_candidates, axis=0)
            rows = patch_rows[patch]
            top_indices, top_scores = _find_top_k(
                cells[rows], candidate_weights, candidate_bias, neighbour_count
            )
            neighbours[rows] = padded_candidates[top_indices]
            distances[rows] = np.sqrt(2 * (top_scores[:, :1] - top_scores))

    map_blocks(search_patches, patch_count, 16)
    return neighbours, distances
