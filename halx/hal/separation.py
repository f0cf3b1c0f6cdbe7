"""The linear separation of two clusters, computed from moments so that a merge never rereads a cell."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from halx.hal.linear_classifier import MIN_VARIANCE
from halx.numerics.arrays import Float32Array, Float64Array, IndexArray
from halx.numerics.kernels import compile_kernel

FOLD_COUNT = 4
PRIOR_CELLS = (
    30  # the weight with which a cluster's covariance is shrunk to the pooled within-leaf covariance
)
RIDGE_FRACTION = 0.2  # of the mean within-leaf variance


class ClusterMoments(NamedTuple):
    """A cluster's cell count, mean (markers,) and covariance (markers, markers)."""

    size: float
    mean: Float64Array
    covariance: Float64Array


class PairContrast(NamedTuple):
    """The statistics that distinguish the two clusters of each pair."""

    sizes: Float64Array  # (pairs, 2)
    means: Float64Array  # (pairs, 2, markers)
    marker_sds: Float64Array  # (pairs, 2, markers)
    discriminant_sds: Float64Array  # (pairs, 2): along the pair's discriminant
    mean_difference: Float64Array  # (pairs,): between the held-out means, along the discriminant

    @property
    def separation(self) -> Float64Array:
        """Shape (pairs,). For normal classes, the balanced accuracy is Φ(separation)."""
        return self.mean_difference / self.discriminant_sds.sum(axis=1)


@compile_kernel(fastmath={"reassoc", "contract"}, error_model="numpy")
def _compute_dot(left: Float64Array, right: Float64Array, length: int) -> float:
    """Return the dot product of the first `length` elements of `left` and `right`."""
    total = 0.0
    for index in range(length):
        total += left[index] * right[index]
    return total


@compile_kernel(error_model="numpy")
def _solve_discriminant(covariance: Float64Array, axis: Float64Array) -> None:
    """Overwrite the mean difference `axis` with its unit discriminant, and `covariance` with its Cholesky factor."""
    marker_count = len(axis)
    for i in range(marker_count):
        row = covariance[i]
        for j in range(i):
            row[j] = (row[j] - _compute_dot(row, covariance[j], j)) / covariance[j, j]
        row[i] = np.sqrt(max(row[i] - _compute_dot(row, row, i), MIN_VARIANCE))
        axis[i] = (axis[i] - _compute_dot(row, axis, i)) / row[i]
    for i in range(marker_count - 1, -1, -1):
        axis[i] /= covariance[i, i]
        for j in range(i):
            axis[j] -= covariance[i, j] * axis[i]
    norm = max(np.sqrt(_compute_dot(axis, axis, marker_count)), 1e-30)
    for i in range(marker_count):
        axis[i] /= norm


@compile_kernel(error_model="numpy")
def _compute_quadratic_form(matrix: Float64Array, vector: Float64Array) -> float:
    """Return `vector @ matrix @ vector`."""
    total = 0.0
    for index in range(len(vector)):
        total += vector[index] * _compute_dot(matrix[index], vector, len(vector))
    return total


@compile_kernel(error_model="numpy")
def _cross_validate_pairs(
    pairs: IndexArray,
    sizes: Float64Array,
    fold_sums: Float64Array,
    fold_products: Float64Array,
    total_sums: Float64Array,
    total_products: Float64Array,
    within_covariance: Float64Array,
    ridge: float,
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Cross-validate the discriminant of each of `pairs` (pairs, 2), from the arrays of `ClusterStatistics`.

    Return, along it, the held-out mean difference (pairs,), each cluster's held-out variance (pairs, 2) and the
    pooled within-leaf variance (pairs,).
    """
    marker_count = len(within_covariance)
    mean_differences = np.zeros(len(pairs))
    variances = np.zeros((len(pairs), 2))
    within_variances = np.zeros(len(pairs))
    covariance = np.empty((marker_count, marker_count))
    training_means = np.empty((2, marker_count))
    axis = np.empty(marker_count)
    for pair in range(len(pairs)):
        for fold in range(FOLD_COUNT):
            covariance[:] = 0.0
            for side in range(2):
                slot = pairs[pair, side]
                mean = training_means[side]
                data_weight = sizes[slot] / (sizes[slot] + PRIOR_CELLS)
                cell_weight = 1 / (sizes[slot] * (FOLD_COUNT - 1))
                for i in range(marker_count):
                    mean[i] = cell_weight * (total_sums[slot, i] - fold_sums[slot, fold, i])
                for i in range(marker_count):
                    row = covariance[i]
                    total_row = total_products[slot, i]
                    test_row = fold_products[slot, fold, i]
                    for j in range(marker_count):
                        scatter = cell_weight * (total_row[j] - test_row[j]) - mean[i] * mean[j]
                        row[j] += data_weight * scatter + (1 - data_weight) * within_covariance[i, j]
                    row[i] += ridge
            for i in range(marker_count):
                axis[i] = training_means[1, i] - training_means[0, i]
            _solve_discriminant(covariance, axis)
            within_variances[pair] += _compute_quadratic_form(within_covariance, axis) / FOLD_COUNT
            for side in range(2):
                slot = pairs[pair, side]
                test_mean = _compute_dot(fold_sums[slot, fold], axis, marker_count) / sizes[slot]
                training_mean = _compute_dot(training_means[side], axis, marker_count)
                overall_mean = (test_mean + (FOLD_COUNT - 1) * training_mean) / FOLD_COUNT
                mean_square = _compute_quadratic_form(fold_products[slot, fold], axis) / sizes[slot]
                mean_differences[pair] += (2 * side - 1) * test_mean / FOLD_COUNT
                variances[pair, side] += (
                    mean_square - 2 * test_mean * overall_mean + overall_mean**2
                ) / FOLD_COUNT
    return mean_differences, variances, within_variances


class ClusterStatistics:
    """The sufficient statistics of the clusters during linkage, by slot. Initially each leaf has one slot."""

    def __init__(
        self,
        cells: Float32Array,
        leaf_rows: Sequence[IndexArray],
        max_fold_size: int,
        rng: np.random.Generator,
    ) -> None:
        """Summarise each leaf's `leaf_rows` of `cells` (cells, markers).

        Each fold has at most `max_fold_size` cells, and is weighted up to the leaf's size.
        """
        leaf_count = len(leaf_rows)
        marker_count = cells.shape[1]
        self.sizes = np.array([len(rows) for rows in leaf_rows], dtype=np.float64)
        self.fold_sums = np.empty((leaf_count, FOLD_COUNT, marker_count))
        self.fold_products = np.empty((leaf_count, FOLD_COUNT, marker_count, marker_count))
        for leaf, rows in enumerate(leaf_rows):
            fold_size = min(-(-len(rows) // FOLD_COUNT), max_fold_size)
            sampled_rows = rng.choice(rows, min(len(rows), FOLD_COUNT * max_fold_size), replace=False)
            fold_cells = cells[np.resize(sampled_rows, (FOLD_COUNT, fold_size))].astype(np.float64)
            cell_weight = len(rows) / fold_size
            self.fold_sums[leaf] = fold_cells.sum(axis=1) * cell_weight
            self.fold_products[leaf] = fold_cells.transpose(0, 2, 1) @ fold_cells * cell_weight
        self.total_sums = self.fold_sums.sum(axis=1)
        self.total_products = self.fold_products.sum(axis=1)
        self.means = self.total_sums / (FOLD_COUNT * self.sizes[:, None])

        identity = np.eye(marker_count)
        within_scatter = (
            self.total_products.sum(axis=0) / FOLD_COUNT - (self.means.T * self.sizes) @ self.means
        )
        self.within_covariance = within_scatter / self.sizes.sum() + MIN_VARIANCE * identity
        self.ridge = RIDGE_FRACTION * float(self.within_covariance.diagonal().mean())
        self.whitening = np.linalg.inv(
            np.linalg.cholesky(self.within_covariance + 4 * self.ridge * identity)
        ).T
        self.whitened_means = self.means @ self.whitening

    def merge_clusters(self, target: int, source: int) -> None:
        """Add the cluster in slot `source` to the cluster in slot `target`."""
        for statistic in (
            self.sizes,
            self.fold_sums,
            self.fold_products,
            self.total_sums,
            self.total_products,
        ):
            statistic[target] += statistic[source]
        self.means[target] = self.total_sums[target] / (FOLD_COUNT * self.sizes[target])
        self.whitened_means[target] = self.means[target] @ self.whitening

    def compute_moments(self, slot: int) -> ClusterMoments:
        """Return the moments of the cluster in `slot`."""
        mean = self.means[slot].copy()
        size = self.sizes[slot]
        covariance = self.total_products[slot] / (FOLD_COUNT * size) - mean[:, None] * mean
        covariance.flat[:: len(mean) + 1] += self.ridge / 20  # non-singular even with a constant marker
        return ClusterMoments(size, mean, covariance)

    def compute_marker_variances(self, slots: IndexArray) -> Float64Array:
        """Return the variance of each marker in each of `slots`, with shape (*slots.shape, markers)."""
        sums_of_squares = self.total_products.diagonal(axis1=1, axis2=2)[slots]
        mean_squares = sums_of_squares / (FOLD_COUNT * self.sizes[slots][..., None])
        return np.maximum(mean_squares - self.means[slots] ** 2, 0)

    def compute_centroid_distances(self, slot: int) -> Float64Array:
        """Return the Mahalanobis distance from the mean of `slot` to every mean, under the pooled covariance."""
        differences = self.whitened_means - self.whitened_means[slot]
        return np.sqrt(np.einsum("ij,ij->i", differences, differences))

    def compute_contrasts(self, pairs: IndexArray) -> PairContrast:
        """Cross-validate the linear discriminant of each of the slot `pairs` (pairs, 2)."""
        mean_differences, variances, within_variances = _cross_validate_pairs(
            pairs,
            self.sizes,
            self.fold_sums,
            self.fold_products,
            self.total_sums,
            self.total_products,
            self.within_covariance,
            self.ridge,
        )
        sizes = self.sizes[pairs]
        data_weights = sizes / (sizes + PRIOR_CELLS)
        prior_weights = 1 - data_weights
        marker_variances = (
            data_weights[..., None] * self.compute_marker_variances(pairs)
            + prior_weights[..., None] * self.within_covariance.diagonal()
        )
        discriminant_variances = (
            data_weights * np.maximum(variances, 0) + prior_weights * within_variances[:, None]
        )
        return PairContrast(
            sizes=sizes,
            means=self.means[pairs],
            marker_sds=np.sqrt(marker_variances + self.ridge),
            discriminant_sds=np.sqrt(discriminant_variances + self.ridge),
            mean_difference=np.maximum(mean_differences, 0),
        )
