"""The density of one channel, with its peaks and valleys. All positions are on the arcsinh scale."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, Float64Array

BIN_WIDTH = 0.02
BIN_CENTRES = np.arange(-6, 14, BIN_WIDTH)
LOG_TWO_FOLD = math.log(2)  # the distance on the arcsinh scale at which a large value doubles
HALF_WIDTH_IN_SD = 1.177  # a normal density falls to half its maximum at this distance from its mean


def _build_interval_mask(low: float, high: float) -> BoolArray:
    """Return a mask of the bins whose centres lie in [`low`, `high`]."""
    return (low <= BIN_CENTRES) & (high >= BIN_CENTRES)


class Density:
    """A smoothed histogram of all events, which does not depend on their order."""

    def __init__(self, counts: Float64Array, bandwidth: float):
        """Smooth `counts`, one for each of `BIN_CENTRES`, with a Gaussian of standard deviation `bandwidth`."""
        self.counts = counts
        radius = round(4 * bandwidth / BIN_WIDTH)
        # With a kernel of height 1, a height approximates a count of nearby events, so its square root is its
        # standard error.
        kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) * BIN_WIDTH / bandwidth) ** 2)
        self.smoothed_counts = np.convolve(counts, kernel, "same")

    def find_peak(self, low: float = -math.inf, high: float = math.inf) -> float:
        """Return the position of maximum density in [`low`, `high`]."""
        heights = np.where(_build_interval_mask(low, high), self.smoothed_counts, -1)
        return float(BIN_CENTRES[np.argmax(heights)])

    def interpolate_height(self, position: float) -> float:
        """Return the smoothed count at `position`."""
        return float(np.interp(position, BIN_CENTRES, self.smoothed_counts))

    def compute_fraction(self, low: float, high: float) -> float:
        """Return the fraction of events in [`low`, `high`]."""
        return float(self.counts[_build_interval_mask(low, high)].sum() / self.counts.sum())

    def find_valley(self, left: float, right: float, max_height_ratio: float = 0.7) -> float | None:
        """Return the position of minimum density between the peaks at `left` and `right`.

        Return None unless that density is at most `max_height_ratio` of the lower peak's, and at least two
        standard errors below it.
        """
        is_between = _build_interval_mask(left, right)
        if not is_between.any():
            return None
        valley_height = self.smoothed_counts[is_between].min()
        peak_height = min(self.interpolate_height(left), self.interpolate_height(right))
        if (
            valley_height > max_height_ratio * peak_height
            or peak_height - valley_height < 2 * math.sqrt(peak_height + valley_height)
            or not peak_height
        ):
            return None
        is_near_minimum = self.smoothed_counts <= valley_height + 0.02 * peak_height
        return float(np.median(BIN_CENTRES[is_between & is_near_minimum]))

    def find_modes(self, max_height_ratio: float = 0.7) -> list[float]:
        """Return the ascending positions of the peaks that `find_valley` separates at `max_height_ratio`."""
        heights = self.smoothed_counts
        is_local_maximum = (heights[1:-1] > heights[:-2]) & (heights[1:-1] >= heights[2:])
        peaks = BIN_CENTRES[1:-1][is_local_maximum].tolist()
        modes: list[float] = []
        for peak in sorted(peaks, key=self.interpolate_height, reverse=True):
            valleys = (self.find_valley(min(peak, mode), max(peak, mode), max_height_ratio) for mode in modes)
            if None not in valleys:
                modes.append(peak)
        return sorted(modes) or [self.find_peak()]

    def estimate_peak_sd(self, mode: float, side: int) -> float:
        """Return the standard deviation of the peak at `mode`, from its half width on `side` (-1 or 1)."""
        is_on_side = (BIN_CENTRES - mode) * side > 0
        is_below_half = self.smoothed_counts < self.interpolate_height(mode) / 2
        half_width = np.abs(BIN_CENTRES[is_on_side & is_below_half] - mode).min(initial=10)
        return float(half_width) / HALF_WIDTH_IN_SD


def estimate_density(samples: Sequence[NDArray[np.floating]], bandwidth: float) -> Density:
    """Return the pooled density of `samples`, each a 1-D array of values, smoothed by `bandwidth`.

    A sample larger than the median is down-weighted to the median size.
    """
    median_size = np.median([len(values) for values in samples]) or 1
    bin_count = len(BIN_CENTRES)
    counts = np.zeros(bin_count)
    for values in samples:
        bin_indices = ((values - BIN_CENTRES[0]) / BIN_WIDTH + 0.5).clip(1, bin_count - 2).astype(np.intp)
        weight = min(1, median_size / max(len(values), 1))
        counts += np.bincount(bin_indices, minlength=bin_count) * weight
    return Density(counts, bandwidth)
