"""Searches for a statistically significant valley in a histogram. All positions are in bins.

A valley is measured against its flanking peak: the lower of the highest densities to its left and to its right.
"""

from typing import NamedTuple

import numpy as np

from halx.numerics.arrays import Float64Array
from halx.numerics.kernels import compile_kernel


class Valley(NamedTuple):
    """A local minimum of a density. Every field is 0 if the density has none."""

    position: float
    z_score: float  # the drop from the flanking peak, in standard errors
    depth: float  # the same drop, as a fraction of the flanking peak
    basin_start: float  # the basin is the interval over which more than half of that drop remains
    basin_end: float


@compile_kernel(inline="always")
def _compute_flanking_peaks(density: Float64Array) -> Float64Array:
    """Return the height of each bin's flanking peak, which is at least the bin's `density`."""
    peaks = density.copy()
    for index in range(1, len(density)):
        peaks[index] = max(peaks[index], peaks[index - 1])
    right_maximum = 0.0
    for index in range(len(density) - 1, -1, -1):
        right_maximum = max(right_maximum, density[index])
        peaks[index] = min(peaks[index], right_maximum)
    return peaks


@compile_kernel(inline="always")
def _compute_drop_standard_error(peak: float, valley: float, counts_per_unit: float) -> float:
    """Return the standard error of `peak - valley`, each a Poisson count divided by `counts_per_unit`."""
    return np.sqrt((peak + valley) / counts_per_unit)


@compile_kernel(inline="always")
def _smooth_gaussian(counts: Float64Array, bandwidth: float) -> Float64Array:
    """Convolve `counts` with a normal density of standard deviation `bandwidth`."""
    radius = int(4 * bandwidth) + 1
    density = np.zeros(len(counts))
    for offset in range(-radius, radius + 1):
        weight = np.exp(-((offset / bandwidth) ** 2) / 2) / (bandwidth * (2 * np.pi) ** 0.5)
        start = max(0, -offset)
        stop = min(len(counts), len(counts) - offset)
        # Slices, so that indices are provably non-negative and the loop vectorises.
        target = density[start:stop]
        source = counts[start + offset :]
        for index in range(stop - start):
            target[index] += weight * source[index]
    return density


@compile_kernel(nogil=True)
def _search_valleys(
    counts: Float64Array, bandwidth: float, first_bin: int
) -> tuple[float, float, float, float, float]:
    """Return the fields of the `Valley` that `find_valley` describes."""
    density = _smooth_gaussian(counts, bandwidth)
    peaks = _compute_flanking_peaks(density)
    # A kernel estimate of Poisson counts has variance density / (2 sqrt(pi) bandwidth).
    counts_per_unit = 2 * np.pi**0.5 * bandwidth
    best_bin = 0
    best_z_score = 0.0
    for index in range(len(counts) - 1, first_bin - 1, -1):
        drop = peaks[index] - density[index]
        standard_error = _compute_drop_standard_error(peaks[index], density[index], counts_per_unit)
        if drop > best_z_score * standard_error:
            best_bin = index
            best_z_score = drop / standard_error
    if best_z_score == 0:
        return 0.0, 0.0, 0.0, 0.0, 0.0

    half_height = (peaks[best_bin] + density[best_bin]) / 2
    basin_start = basin_end = best_bin
    while density[basin_start] < half_height:
        basin_start -= 1
    while density[basin_end] < half_height:
        basin_end += 1
    depth = 1 - density[best_bin] / peaks[best_bin]
    return best_bin + 0.5, best_z_score, depth, basin_start + 0.5, basin_end + 0.5


def find_valley(counts: Float64Array, bandwidth: float, first_bin: int) -> Valley:
    """Return the valley with the highest z-score, at or after `first_bin`.

    `counts` has shape (bins,), and is smoothed by a Gaussian of standard deviation `bandwidth`.
    """
    return Valley(*_search_valleys(counts, bandwidth, first_bin))


@compile_kernel(nogil=True)
def has_valley(
    counts: Float64Array, start: int, stop: int, max_height_ratio: float, min_z_score: float
) -> bool:
    """Return whether any of the Poisson `counts[start:stop]` is a valley.

    It must be below `max_height_ratio` of its flanking peak, and more than `min_z_score` standard errors below it.
    """
    peaks = _compute_flanking_peaks(counts)
    for index in range(start, stop):
        is_deep = counts[index] < max_height_ratio * peaks[index]
        standard_error = _compute_drop_standard_error(peaks[index], counts[index], 1.0)
        if is_deep and peaks[index] - counts[index] > min_z_score * standard_error:
            return True
    return False
