"""Detection of outlying samples, from each marker's quantiles in each sample.

`quantiles` always has the shape (samples, QUANTILE_LEVELS, markers), in transformed units.
"""

from collections.abc import Sequence

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, Int64Array, StringArray

QUANTILE_LEVELS = np.array([0.1, 0.25, 0.5, 0.75, 0.9, 0.99])
MIN_CELL_COUNT = 100
# A sample also has too few cells if it is below both this fraction of the median and this count.
MIN_FRACTION_OF_MEDIAN_COUNT = 0.05
SUFFICIENT_CELL_COUNT = 1000
MIN_COMPARED_SAMPLES = 5
OUTLIER_SD = 5  # robust standard deviations between samples
MIN_SHIFT = 0.1  # as a fraction of a marker's range, below which a difference is not flagged
MAX_FAILED_BRIGHTNESS = 0.25  # as a fraction of a well-stained sample's
MAX_FAILURE_RATE = 0.1  # a marker that is faint in a larger fraction of the samples is not flagged
MIN_RAISED_MARKER_FRACTION = 1 / 3
MIN_ISOLATION_RATIO = 3  # of a sample's nearest-neighbour distance to the median one


def _compute_robust_sd(values: Float32Array | Float64Array) -> Float64Array:
    """Return the median absolute deviation of `values` along the first axis, scaled to a normal SD."""
    return 1.4826 * np.median(np.abs(values - np.median(values, axis=0)), axis=0)


def compute_marker_ranges(quantiles: Float64Array) -> Float64Array:
    """Return each marker's range (markers,) from its lowest to its highest `quantiles`, in well-stained samples.

    The floor is half the median range, so that a marker with only noise is not magnified.
    """
    ranges = np.quantile(quantiles[:, -1] - quantiles[:, 0], 0.75, axis=0)
    return np.maximum(ranges, max(np.median(ranges) / 2, 1e-9))


def _flatten_quantiles(quantiles: Float64Array) -> Float64Array:
    """Return `quantiles` in units of the markers' ranges, with the shape (samples, levels * markers)."""
    return (quantiles / compute_marker_ranges(quantiles)).reshape(len(quantiles), -1)


def compute_sample_distances(quantiles: Float64Array) -> Float32Array:
    """Return the root mean square differences (samples, samples) of `quantiles`, in units of the markers' ranges."""
    features = _flatten_quantiles(quantiles).astype(np.float32)
    features -= features.mean(axis=0)
    squared_norms = np.square(features).sum(axis=1)
    squared_distances = squared_norms[:, None] + squared_norms - 2 * features @ features.T
    return np.sqrt(squared_distances.clip(0) / features.shape[1])


def compute_sample_mds(quantiles: Float64Array) -> Float64Array:
    """Return the classical multidimensional scaling (samples, 2) of `compute_sample_distances(quantiles)`.

    It is computed as the first two principal components, with signs that are the same on every run.
    """
    features = _flatten_quantiles(quantiles)
    features -= features.mean(axis=0)
    components = np.linalg.eigh(features.T @ features).eigenvectors[:, :-3:-1]
    signs = np.sign(components.sum(axis=0) + 1e-12)
    return features @ (components * signs) / np.sqrt(features.shape[1])


def find_flag_reasons(
    quantiles: Float64Array, cell_counts: Int64Array, markers: Sequence[str], batches: Sequence[str]
) -> list[list[str]]:
    """Return the reasons to flag each sample, from its `quantiles`, its `cell_counts` entry and its batch.

    `markers` names the last axis of `quantiles`. A sample that passes every check has an empty list.
    """
    min_relative_count = min(MIN_FRACTION_OF_MEDIAN_COUNT * np.median(cell_counts), SUFFICIENT_CELL_COUNT)
    has_too_few_cells = (cell_counts < MIN_CELL_COUNT) | (cell_counts < min_relative_count)
    reasons = [["too few cells"] if is_small else [] for is_small in has_too_few_cells]
    # The quantiles of a few dozen cells are mostly sampling noise.
    compared_rows = np.flatnonzero(cell_counts >= MIN_CELL_COUNT)
    if len(compared_rows) < MIN_COMPARED_SAMPLES:
        return reasons
    quantiles = quantiles[compared_rows]
    is_raised = _detect_raised_background(quantiles)
    is_failed = _detect_failed_stains(quantiles, np.array(batches)[compared_rows])
    is_isolated = _detect_isolated_samples(quantiles)
    for index, row in enumerate(compared_rows):
        raised_count = is_raised[index].sum()
        if is_raised[index].mean() >= MIN_RAISED_MARKER_FRACTION and raised_count > 1:
            reasons[row].append(f"raised background in {raised_count} of {len(markers)} markers")
        elif is_failed[index].any():
            reasons[row].append("missing or failed stain: " + ", ".join(np.array(markers)[is_failed[index]]))
        elif is_isolated[index]:
            reasons[row].append("unlike every other sample")
    return reasons


def _detect_raised_background(quantiles: Float64Array) -> BoolArray:
    """Return the mask (samples, markers) where the lowest of `quantiles` is far above the other samples'."""
    background = quantiles[:, 0]
    thresholds = np.maximum(
        OUTLIER_SD * _compute_robust_sd(background), MIN_SHIFT * compute_marker_ranges(quantiles)
    )
    return background - np.median(background, axis=0) > thresholds


def _detect_failed_stains(quantiles: Float64Array, batches: StringArray) -> BoolArray:
    """Return the mask (samples, markers) where no cell is bright, unlike in nearly all other samples or `batches`."""
    brightness = quantiles[:, -1] - np.quantile(quantiles[:, 0], 0.25, axis=0)
    reference_brightness = np.quantile(brightness, 0.75, axis=0)
    is_expressed = reference_brightness > np.median(reference_brightness) / 2
    is_faint = (brightness < MAX_FAILED_BRIGHTNESS * reference_brightness) & is_expressed
    is_rarely_faint = is_faint.mean(axis=0) <= max(MAX_FAILURE_RATE, 1.5 / len(is_faint))
    is_outlier = np.median(brightness, axis=0) - brightness > OUTLIER_SD * _compute_robust_sd(brightness)
    is_failed = is_faint & is_rarely_faint & is_outlier
    for batch in np.unique(batches):
        in_batch = batches == batch
        if 1 < in_batch.sum() < len(batches):
            is_rarely_faint_elsewhere = is_faint[~in_batch].mean(axis=0) <= MAX_FAILURE_RATE
            is_failed[in_batch] |= is_faint[in_batch].all(axis=0) & is_rarely_faint_elsewhere
    return is_failed


def _detect_isolated_samples(quantiles: Float64Array) -> BoolArray:
    """Return the mask (samples,) of those whose `quantiles` are far from even their nearest neighbour's."""
    nearest_distances = np.partition(compute_sample_distances(quantiles), 1, axis=1)[:, 1]
    median_distance = np.median(nearest_distances)
    outlier_distance = median_distance + OUTLIER_SD * _compute_robust_sd(nearest_distances)
    return nearest_distances > np.max([MIN_ISOLATION_RATIO * median_distance, outlier_distance, MIN_SHIFT])
