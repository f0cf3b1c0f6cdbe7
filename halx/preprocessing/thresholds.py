"""Each marker's negative level, positive level and the threshold between them, estimated from microclusters."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, IndexArray
from halx.numerics.kmeans import find_nearest_centroids, initialise_centroids, refine_centroids
from halx.numerics.moments import compute_quantiles
from halx.numerics.sampling import subsample_rows

MAX_MICROCLUSTERS = 200
MIN_CELLS_PER_MICROCLUSTER = 20  # on average
MAX_CLUSTERED_CELLS = 30_000
KMEANS_ITERATION_COUNT = 8
# From the negative level to the positive one, in standard deviations within a microcluster.
MIN_SEPARATION_SD = 2.0
# The same distance, in standard deviations of all the negative cells. Below the first, a split may only bisect the
# negative cells; above the second, the positive cells are distinct.
MIN_SPLIT_DISTINCTNESS = 3.0
MIN_DISTINCTNESS = 4.5
TAIL_QUANTILE = 0.002  # the cells beyond it, at each end, are too few to define a level


class Microclusters(NamedTuple):
    """Small k-means clusters. Their medians are nearly free of noise, and a rare cell type gets a separate one."""

    labels: IndexArray  # each cell's microcluster
    sizes: IndexArray
    medians: Float64Array  # microclusters × markers
    standard_deviations: Float64Array  # microclusters × markers, estimated from quantiles

    @classmethod
    def from_cells(cls, cells: Float32Array, seed: int = 0) -> Microclusters:
        """Cluster transformed `cells` (cells × markers). `seed` seeds the subsample and the k-means."""
        rng = np.random.default_rng(seed)
        subsample = cells[subsample_rows(len(cells), MAX_CLUSTERED_CELLS, rng)]
        distinct_count = len(
            {cell.tobytes() for cell in subsample[: 2 * MAX_MICROCLUSTERS * MIN_CELLS_PER_MICROCLUSTER]}
        )
        cluster_count = min(MAX_MICROCLUSTERS, distinct_count // MIN_CELLS_PER_MICROCLUSTER + 1)
        # Without clipping, each outlier would take a cluster.
        levels = [TAIL_QUANTILE / 4, 0.5, 1 - TAIL_QUANTILE / 4]
        low, median, high = compute_quantiles(subsample, levels).astype(np.float32)
        subsample = subsample.clip(low, high) - median
        centroids = initialise_centroids(subsample, cluster_count, rng)
        centroids = refine_centroids(subsample, centroids, KMEANS_ITERATION_COUNT)
        nearest_centroids = find_nearest_centroids(cells.clip(low, high) - median, centroids).astype(np.int16)

        # Renumber the clusters without the empty ones.
        centroid_sizes = np.bincount(nearest_centroids)
        labels = (centroid_sizes > 0).cumsum()[nearest_centroids] - 1
        sizes = centroid_sizes[centroid_sizes > 0]
        sorted_cells = cells[np.argsort(nearest_centroids, kind="stable")]
        clusters = np.split(sorted_cells, sizes.cumsum()[:-1])
        quantiles = np.array([_compute_sigma_quantiles(members) for members in clusters], float)
        lower_quantiles, medians, upper_quantiles = quantiles.transpose(1, 0, 2)
        return cls(labels, sizes, medians, (upper_quantiles - lower_quantiles) / 2)


def _compute_sigma_quantiles(cells: Float32Array) -> Float32Array:
    """Return the 16th, 50th and 84th percentiles (3 × markers) of at most 500 evenly spaced `cells`."""
    sorted_values = np.sort(cells[:: len(cells) // 500 + 1], axis=0)
    return sorted_values[(np.array([0.16, 0.5, 0.84]) * len(sorted_values)).astype(int)]


class MarkerThresholds(NamedTuple):
    """Transformed values for each marker.

    A marker that is not `resolved` has a single population, which counts as negative unless it is bright.
    """

    negative: Float64Array
    threshold: Float64Array
    positive: Float64Array
    resolved: BoolArray
    distinct: (
        BoolArray  # the positive cells are well separated from the negative ones, and not just their tail
    )

    @classmethod
    def from_microclusters(cls, microclusters: Microclusters) -> MarkerThresholds:
        """Estimate the thresholds of the cells that `microclusters` summarises."""
        return cls.from_levels(microclusters.medians, microclusters.standard_deviations, microclusters.sizes)

    @classmethod
    def from_levels(
        cls, levels: Float64Array, standard_deviations: Float64Array, sizes: NDArray
    ) -> MarkerThresholds:
        """Estimate the thresholds from any small clusters of similar cells.

        `levels` (medians or means) and `standard_deviations` are clusters × markers; `sizes` are cell counts.
        """
        splits = [
            _split_marker(levels[:, marker], standard_deviations[:, marker], sizes)
            for marker in range(levels.shape[1])
        ]
        negative, threshold, positive, separation_sd, distinctness = np.array(splits).T
        is_resolved = separation_sd > MIN_SEPARATION_SD
        noise_sd = np.median(standard_deviations, axis=0)
        if is_resolved.any():
            default_range = np.full(len(noise_sd), np.median((positive - negative)[is_resolved]))
            is_resolved &= positive - negative > default_range / 4
            max_negative_level = np.median(negative[is_resolved]) + default_range[0] / 2
        else:
            default_range = 4 * np.maximum(noise_sd, 1e-6)
            max_negative_level = np.inf
        # An unresolved marker's single population is its negative level, or its positive level if it is bright.
        medians = np.array([_compute_weighted_median(marker_levels, sizes) for marker_levels in levels.T])
        default_negative = np.where(medians > max_negative_level, medians - default_range, medians)
        return cls(
            negative=np.where(is_resolved, negative, default_negative),
            threshold=np.where(is_resolved, threshold, default_negative + default_range / 2),
            positive=np.where(is_resolved, positive, default_negative + default_range),
            resolved=is_resolved,
            distinct=is_resolved & (distinctness > MIN_DISTINCTNESS),
        )

    def compute_signed_scores(self, values: NDArray[np.floating]) -> Float32Array:
        """Rescale `values` (rows × markers) to -1 at the negative level, 0 at the threshold and 1 at the positive."""
        excess = (values - self.threshold.astype(np.float32)).astype(np.float32, copy=False)
        positive_slope = (1 / abs(self.positive - self.threshold)).astype(np.float32)
        negative_slope = (1 / abs(self.negative - self.threshold)).astype(np.float32)
        return np.maximum(excess, 0) * positive_slope + np.minimum(excess, 0) * negative_slope


class _MarkerSplit(NamedTuple):
    """One marker's division into negative and positive clusters."""

    negative: float
    threshold: float
    positive: float
    separation_sd: float  # in standard deviations within a cluster
    distinctness: float  # in standard deviations of all the negative cells


def _split_marker(levels: Float64Array, standard_deviations: Float64Array, sizes: IndexArray) -> _MarkerSplit:
    """Split clusters with these `levels`, `standard_deviations` and `sizes` in one marker, by Otsu's method."""
    order = np.argsort(levels)
    order = order[_count_overcompensated_clusters(levels[order], sizes[order]) :]
    levels = levels[order]
    standard_deviations = standard_deviations[order]
    sizes = sizes[order]
    levels = levels.clip(*_compute_weighted_quantiles(levels, sizes, [TAIL_QUANTILE, 1 - TAIL_QUANTILE]))
    if levels[0] == levels[-1]:
        return _MarkerSplit(levels[0], levels[0], levels[0], 0, 0)

    split_index = _find_otsu_split(levels)
    distinctness = _compute_distinctness(levels, standard_deviations, sizes, split_index)
    # The first split may only bisect the negative cells, with a rare positive population beyond them.
    if distinctness < MIN_SPLIT_DISTINCTNESS and levels[split_index] < levels[-1]:
        upper_index = split_index + _find_otsu_split(levels[split_index:])
        upper_distinctness = _compute_distinctness(levels, standard_deviations, sizes, upper_index)
        gap = levels[upper_index] - levels[upper_index - 1]
        if upper_distinctness > MIN_DISTINCTNESS and gap > _compute_median(standard_deviations[:upper_index]):
            split_index = upper_index
            distinctness = upper_distinctness

    negative_levels, positive_levels = np.split(levels, [split_index])
    negative = _compute_median(negative_levels)
    # Dim cells can outnumber bright ones, and would pull the threshold into the background.
    level_range = np.quantile(positive_levels, 0.9) - negative
    midpoint = (negative_levels.mean() + positive_levels.mean()) / 2
    threshold = negative + min(max(midpoint - negative, 0.4 * level_range), 0.75 * level_range)
    negative_sds, positive_sds = np.split(standard_deviations, [split_index])
    noise_sd = (_compute_median(negative_sds) + _compute_median(positive_sds)) / 2
    separation_sd = (_compute_median(positive_levels) - negative) / max(noise_sd, 1e-9)
    return _MarkerSplit(negative, threshold, negative + level_range, separation_sd, distinctness)


def _compute_distinctness(
    sorted_levels: Float64Array, standard_deviations: Float64Array, sizes: IndexArray, split_index: int
) -> float:
    """Return the distance between the two sides of `split_index`, in standard deviations of the negative cells.

    It is 0 if the positive side is only a tail: more cells lie midway than near the positive level.
    """
    negative_levels = sorted_levels[:split_index]
    negative_sizes = sizes[:split_index]
    deviations = negative_levels - _compute_weighted_median(negative_levels, negative_sizes)
    mean_squares = deviations**2 + standard_deviations[:split_index] ** 2
    negative_variance = negative_sizes @ mean_squares / negative_sizes.sum()
    negative = _compute_median(negative_levels)
    distance = _compute_median(sorted_levels[split_index:]) - negative + 1e-9
    relative_levels = (sorted_levels - negative) / distance
    midway_count = sizes[(relative_levels > 0.35) & (relative_levels < 0.7)].sum()
    if midway_count > sizes[relative_levels >= 0.7].sum():
        return 0.0
    return float(distance / max(float(negative_variance**0.5), 1e-9))


def _find_otsu_split(sorted_levels: Float64Array) -> int:
    """Return the index that splits `sorted_levels` with the greatest between-class variance.

    Clusters are not weighted by size, so that a rare positive population can determine the split.
    """
    lower_counts = np.arange(1, len(sorted_levels))
    upper_counts = len(sorted_levels) - lower_counts
    lower_sums = (sorted_levels - sorted_levels.mean()).cumsum()[:-1]
    return 1 + int(np.argmax(lower_sums**2 / (lower_counts * upper_counts)))


def _count_overcompensated_clusters(sorted_levels: Float64Array, sizes: NDArray) -> int:
    """Return the number of lowest clusters, all below zero, if they span a wider range than the rest; else 0."""
    first_decile, upper_limit = _compute_weighted_quantiles(sorted_levels, sizes, [0.1, 1 - TAIL_QUANTILE])
    count = int(np.searchsorted(sorted_levels, min(first_decile, 0)))
    if count and sorted_levels[count - 1] - sorted_levels[0] > upper_limit - first_decile:
        return count
    return 0


def _compute_weighted_quantiles(
    sorted_values: Float64Array, weights: NDArray, fractions: list[float]
) -> Float64Array:
    """Return the `sorted_values` below which each of `fractions` of the total of `weights` lies."""
    cumulative_weights = weights.cumsum()
    return sorted_values[np.searchsorted(cumulative_weights, cumulative_weights[-1] * np.array(fractions))]


def _compute_weighted_median(values: Float64Array, weights: NDArray) -> float:
    """Return the median of `values`, weighted by `weights`."""
    order = np.argsort(values)
    return float(_compute_weighted_quantiles(values[order], weights[order], [0.5])[0])


def _compute_median(values: Float64Array) -> float:
    """Return the median of `values`. np.median takes ten times as long on so few."""
    sorted_values = np.sort(values)
    return float(sorted_values[(len(values) - 1) // 2] + sorted_values[len(values) // 2]) / 2
