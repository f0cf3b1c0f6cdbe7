"""Whether one marker is bimodal in one node, and the threshold between its modes.

`min_gain` is the minimum D at which a shallow valley counts as bimodal. `min_gain_without_valley` is the minimum D
at which a split with no significant valley is returned at all.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.density import (
    BIN_COUNT,
    MARGIN_BIN_COUNT,
    RANGE_BIN_COUNT,
    BinGrid,
    compute_histogram_moments,
    count_values,
)
from halx.cytometree.mixture import Histogram, Mixture, fit_mixture, fit_unequal_variance_mixture
from halx.numerics.arrays import BoolArray, Float64Array
from halx.numerics.valleys import find_valley

BIN_CENTRES = np.arange(0.5, BIN_COUNT, dtype=np.float64)
MIN_VALLEY_Z_SCORE = 3.0
# A rare population has a small D at any distance. A valley this deep is sufficient by itself.
DEEP_VALLEY_DEPTH = 0.5
# Two modes are a staining shift if they are at most MAX_SHIFT_BINS apart, and their mixing within samples is less
# than MIN_MIXING_RATIO of their mixing over the cohort.
MAX_SHIFT_BINS = 0.5 * RANGE_BIN_COUNT
MIN_MIXING_RATIO = 0.4


class MarkerSplit(NamedTuple):
    """The two-component fit of one marker in one node. Positions are in the marker's units."""

    mixture: Mixture
    threshold: float
    split_score: float  # D with unequal variances, weighted toward even splits so that tails are gated last
    valley_position: float
    valley_depth: float  # 0 without a significant valley
    is_bimodal: bool


def fit_marker_split(
    counts: Float64Array, grid: BinGrid, marker: int, min_gain: float, min_gain_without_valley: float
) -> MarkerSplit | None:
    """Fit a split to `counts` (bins,), the histogram of `marker` on `grid`. `min_gain` decides `is_bimodal`.

    Return None if there is neither a significant valley nor a D of `min_gain_without_valley`.
    """
    cell_count, variance = compute_histogram_moments(counts)
    if not variance:
        return None
    min_bandwidth = grid.bandwidth[marker]
    bandwidth = max(0.7 * variance**0.5 * cell_count**-0.2, min_bandwidth)
    valley = find_valley(counts, bandwidth, MARGIN_BIN_COUNT)
    depth = valley.depth if valley.z_score > MIN_VALLEY_Z_SCORE else 0.0
    if not depth and min_gain_without_valley == np.inf:
        return None

    is_deep = depth > DEEP_VALLEY_DEPTH
    is_occupied = counts > 0
    histogram = Histogram(counts[is_occupied], BIN_CENTRES[is_occupied], variance)
    initial_quantile = counts[: int(valley.position)].sum() / cell_count if is_deep else 0.5
    mixture = fit_mixture(histogram, (initial_quantile,))
    if not depth and mixture.aic_gain < min_gain_without_valley:
        return None

    # The valley and the paper's threshold lie inside the wider population, and the threshold with unequal
    # variances lies in the narrower population's tail, so average them.
    paper_threshold = mixture.compute_threshold()
    unequal_threshold, unequal_gain = fit_unequal_variance_mixture(
        *histogram, paper_threshold, min_bandwidth**2
    )
    wide_side_threshold = (paper_threshold + valley.position) / 2 if depth else paper_threshold
    threshold = (unequal_threshold + wide_side_threshold) / 2
    if is_deep:  # with three modes, two normals can intersect at the peak of the middle mode
        candidates = (threshold, paper_threshold, valley.position)
        threshold = next(value for value in candidates if valley.basin_start <= value <= valley.basin_end)

    origin = grid.origin[marker]
    width = grid.width[marker]
    return MarkerSplit(
        mixture=mixture._replace(means=origin + width * mixture.means, variance=width**2 * mixture.variance),
        threshold=origin + width * threshold,
        split_score=unequal_gain * mixture.weights.prod() ** 0.5,
        valley_position=origin + width * valley.position,
        valley_depth=depth,
        is_bimodal=is_deep or (depth > 0 and mixture.aic_gain >= min_gain),
    )


def is_staining_shift(
    split: MarkerSplit, values: NDArray[np.floating], samples: NDArray[np.integer], bin_width: float
) -> bool:
    """Return whether the modes of `split` are one population whose staining differs between samples.

    `values` and `samples` (sample indices) have shape (cells,). `bin_width` is in the marker's units.
    """
    if np.ptp(split.mixture.means) > MAX_SHIFT_BINS * bin_width:
        return False
    return separates_samples(values > split.threshold, samples)


def separates_samples(is_positive: BoolArray, samples: NDArray[np.integer]) -> bool:
    """Return whether `is_positive` (cells,) varies mostly between `samples` (cells,) rather than within them."""
    sample_sizes = np.bincount(samples)
    positive_counts = np.bincount(samples, is_positive)
    # Compare how often two cells of one sample are on different sides with how often any two cells are.
    within_mixing = (
        positive_counts * (sample_sizes - positive_counts) / np.maximum(sample_sizes - 1, 1)
    ).sum()
    return bool(within_mixing < MIN_MIXING_RATIO * is_positive.var() * sample_sizes[sample_sizes > 1].sum())


def fit_split_from_values(
    values: NDArray[np.floating],
    samples: NDArray[np.integer] | None,
    marker_grid: BinGrid,
    min_gain: float,
    min_gain_without_valley: float = np.inf,
) -> MarkerSplit | None:
    """Apply `fit_marker_split` to `values` (cells,) on their one-marker `marker_grid`.

    With `samples`, each cell's sample index, also return None for a staining shift.
    """
    counts = count_values(values, marker_grid)
    split = fit_marker_split(counts, marker_grid, 0, min_gain, min_gain_without_valley)
    if split and samples is not None and is_staining_shift(split, values, samples, marker_grid.width[0]):
        return None
    return split


def find_mode_thresholds(
    values: NDArray[np.floating], samples: NDArray[np.integer] | None, marker_grid: BinGrid, min_gain: float
) -> list[float]:
    """Return up to two ascending thresholds between the modes of `values`. A second requires a deep valley.

    The parameters are those of `fit_split_from_values`.
    """
    first_split = fit_split_from_values(values, samples, marker_grid, min_gain)
    if not first_split or not first_split.is_bimodal:
        return []
    for is_on_side in (values <= first_split.valley_position, values > first_split.valley_position):
        side_samples = None if samples is None else samples[is_on_side]
        second_split = fit_split_from_values(values[is_on_side], side_samples, marker_grid, min_gain)
        if second_split and second_split.is_bimodal and second_split.valley_depth > DEEP_VALLEY_DEPTH:
            return sorted([first_split.valley_position, second_split.threshold])
    return [first_split.threshold]
