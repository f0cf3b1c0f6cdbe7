"""Two tests that override the separation score: clusters that are separate modes, or slices of one normal."""

from collections.abc import Sequence

import numpy as np

from halx.hal.separation import ClusterMoments
from halx.numerics.arrays import Float32Array, Float64Array, IndexArray
from halx.numerics.kernels import compile_kernel
from halx.numerics.valleys import has_valley

MAX_VALLEY_HEIGHT_RATIO = 0.4  # of the lower peak
MIN_VALLEY_Z_SCORE = 4.0
MIN_MODE_DISTANCE_SD = 3.5  # two nearer normals have no such valley
# Cutting one normal in two has a relative gain of −0.26 at any position; cutting a uniform has 0.
MAX_NORMAL_GAIN = -0.21
# Divided by the cell count outside the largest cluster: the sampling noise of a small sample or a far tail.
CHANCE_GAIN = 5

BINS_BETWEEN_MEANS = 16
BINS_OUTSIDE_MEAN = 6
WINDOW_BINS = 4
MAX_COUNTED_CELLS = 1000  # of the smaller cluster, which is enough for the test


def has_two_modes(
    cells: Float32Array,
    row_groups: Sequence[IndexArray],
    pair_moments: Sequence[ClusterMoments],
    ridge: float,
) -> bool:
    """Return whether there is a deep valley between two clusters, along their linear discriminant.

    Args:
        cells: shape (cells, markers).
        row_groups: the rows of `cells` to count.
        pair_moments: the moments of the two clusters.
        ridge: the variance added to the diagonal of their pooled covariance.
    """
    first, second = pair_moments
    mean_difference = second.mean - first.mean
    covariance = (first.covariance + second.covariance) / 2 + ridge * np.eye(len(mean_difference))
    axis = np.linalg.solve(covariance, mean_difference)
    squared_distance = axis @ mean_difference
    if squared_distance < MIN_MODE_DISTANCE_SD**2:
        return False

    axis *= BINS_BETWEEN_MEANS / squared_distance
    stride = int(min(first.size, second.size)) // MAX_COUNTED_CELLS + 1
    sampled_rows = np.concatenate([rows[::stride] for rows in row_groups])
    window_counts = _count_windows(cells, sampled_rows, axis, float(BINS_OUTSIDE_MEAN - axis @ first.mean))
    first_mean_window = BINS_OUTSIDE_MEAN - WINDOW_BINS // 2
    second_mean_window = first_mean_window + BINS_BETWEEN_MEANS
    return has_valley(
        window_counts, first_mean_window + 1, second_mean_window, MAX_VALLEY_HEIGHT_RATIO, MIN_VALLEY_Z_SCORE
    )


@compile_kernel(fastmath={"reassoc", "contract"})
def _count_windows(cells: Float32Array, rows: IndexArray, axis: Float64Array, offset: float) -> Float64Array:
    """Bin `cells[rows] @ axis + offset`, and return the count in each sliding window, by its first bin."""
    counts = np.zeros(
        BINS_BETWEEN_MEANS + 2 * BINS_OUTSIDE_MEAN + 1
    )  # with a leading 0 for the cumulative sum
    for row in rows:
        position = offset
        for marker in range(len(axis)):
            position += cells[row, marker] * axis[marker]
        if 0 <= position < len(counts) - 1:
            counts[int(position) + 1] += 1
    cumulative_counts = counts.cumsum()
    return cumulative_counts[WINDOW_BINS:] - cumulative_counts[:-WINDOW_BINS]


def is_single_normal(clusters: Sequence[ClusterMoments]) -> bool:
    """Return whether one normal for each of `clusters` gains too little likelihood for the labels' entropy."""
    sizes, means, covariances = map(np.array, zip(*clusters, strict=True))
    fractions = sizes / sizes.sum()
    within_covariance = np.tensordot(fractions, covariances, 1)
    mean_offsets = means - fractions @ means
    total_covariance = within_covariance + (mean_offsets.T * fractions) @ mean_offsets
    log_likelihood_gain = (
        np.linalg.slogdet(total_covariance).logabsdet - np.linalg.slogdet(within_covariance).logabsdet
    ) / 2
    label_entropy = -(fractions @ np.log(fractions))
    chance_gain = CHANCE_GAIN / (sizes.sum() - sizes.max())
    return bool(log_likelihood_gain / label_entropy - 1 - chance_gain < MAX_NORMAL_GAIN)
