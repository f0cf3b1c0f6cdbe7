"""Each marker's histogram on a fixed grid of bins, allowing for detection limits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import Float64Array, IndexArray, UInt8Array
from halx.numerics.kernels import compile_kernel

# A marker's robust range spans RANGE_BIN_COUNT bins. Dimmer and brighter cells fall in the margins, or off the grid.
RANGE_BIN_COUNT = 128
MARGIN_BIN_COUNT = 32
BIN_COUNT = MARGIN_BIN_COUNT + RANGE_BIN_COUNT + 2 * MARGIN_BIN_COUNT
FLOOR_BIN = BIN_COUNT
CEILING_BIN = BIN_COUNT + 1
OFF_GRID_BIN = BIN_COUNT + 2

# This fraction of cells at a marker's minimum or maximum value indicates a detection limit.
MIN_TIED_FRACTION = 0.005
MIN_BANDWIDTH = 0.02 * RANGE_BIN_COUNT  # in bins
# Zero ion counts are stored with jitter, within this fraction of the range around zero.
JITTER_RANGE_FRACTION = 0.04
# Markers whose ranges are within MAX_SCALE_RATIO have a common scale. A marker's range is at least
# MIN_RANGE_FRACTION of the median range on its scale.
MAX_SCALE_RATIO = 8
MIN_RANGE_FRACTION = 0.7


class BinGrid(NamedTuple):
    """The bins of each marker. Every field has shape (markers,). An absent detection limit is infinite."""

    origin: Float64Array  # the lower edge of bin 0
    width: Float64Array
    floor_from: Float64Array  # values from here to `floor` are below the detection limit
    floor: Float64Array
    ceiling: Float64Array  # the value of a saturated detector
    bandwidth: Float64Array  # the minimum for smoothing, in bins

    def select_markers(self, columns: Sequence[int] | NDArray[np.integer]) -> BinGrid:
        """Return the grid of the markers at `columns`."""
        return BinGrid(*(values[columns] for values in self))


class _MarkerRange(NamedTuple):
    """One marker's robust range, its detection limits as in `BinGrid`, and the step between discrete values."""

    start: float
    length: float
    floor_from: float
    floor: float
    ceiling: float
    value_step: float


def build_grid(cells: NDArray[np.floating]) -> BinGrid:
    """Return the bins of each marker of `cells` (cells, markers)."""
    marker_ranges = [_measure_marker_range(np.sort(column)) for column in cells.T]
    starts, lengths, floor_from, floor, ceiling, value_steps = np.array(marker_ranges).T.copy()
    # A channel of pure noise has a small range, which must not magnify its fluctuations into modes.
    median_lengths = [
        np.median(lengths[(lengths <= length * MAX_SCALE_RATIO) & (lengths * MAX_SCALE_RATIO >= length)])
        for length in lengths
    ]
    widths = np.maximum(lengths, MIN_RANGE_FRACTION * np.array(median_lengths)) / RANGE_BIN_COUNT
    bandwidths = np.maximum(MIN_BANDWIDTH, 0.7 * value_steps / widths)
    return BinGrid(starts - MARGIN_BIN_COUNT * widths, widths, floor_from, floor, ceiling, bandwidths)


def _measure_marker_range(sorted_values: NDArray[np.floating]) -> _MarkerRange:
    """Return the robust range and detection limits of one marker's `sorted_values`."""
    probabilities = np.array([0, MIN_TIED_FRACTION, 0.1, 1 - MIN_TIED_FRACTION, 0.999, 1])
    ranks = (probabilities * (len(sorted_values) - 1)).round().astype(int)
    minimum, start, first_decile, upper_quantile, end, maximum = sorted_values[ranks].tolist()
    has_floor = start == minimum and minimum in sorted_values[1:2]
    has_ceiling = upper_quantile == maximum and maximum in sorted_values[-2:-1]
    floor_from = floor = minimum if has_floor else -np.inf
    ceiling = maximum if has_ceiling else np.inf

    # Values this far below the first decile are artefacts of compensation.
    start = max(start, first_decile - (end - first_decile) / 2)
    if end == start:
        start, end = minimum, maximum
    length = end - start or 1.0

    edges = (JITTER_RANGE_FRACTION * length * np.array([-2, -1, 0, 1, 2])).astype(sorted_values.dtype)
    count_below, jittered_count, _, count_above = np.diff(np.searchsorted(sorted_values, edges, "right"))
    if start < 0 and jittered_count > max(2 * max(count_below, count_above), 0.05 * len(sorted_values)):
        floor_from = float(edges[1])
        floor = 0.0
    value_step = _measure_value_step(sorted_values, floor, ceiling)
    return _MarkerRange(start, length, floor_from, floor, ceiling, value_step)


def _measure_value_step(sorted_values: NDArray[np.floating], floor: float, ceiling: float) -> float:
    """Return the gap below the median of the `sorted_values` in (`floor`, `ceiling`); 0 unless that value is tied.

    Integer ion counts leave gaps between values, which are not valleys.
    """
    start = np.searchsorted(sorted_values, sorted_values.dtype.type(floor), "right")
    stop = np.searchsorted(sorted_values, sorted_values.dtype.type(ceiling))
    if start >= stop:
        return 0.0
    median = sorted_values[(start + stop) // 2]
    first_index = np.searchsorted(sorted_values, median)
    tie_count = np.searchsorted(sorted_values, median, "right") - first_index
    if first_index and tie_count > max(1, MIN_TIED_FRACTION * (stop - start)):
        return float(median - sorted_values[first_index - 1])
    return 0.0


def bin_cells(cells: NDArray[np.floating], grid: BinGrid) -> UInt8Array:
    """Return the bin index on `grid` of each value of `cells` (cells, markers), or one of the three special bins."""
    # Kernels take arrays, not a `BinGrid`: Numba's cache pickles argument types, and fails once a class is renamed.
    return _compute_bin_indices(cells, grid.origin, grid.width, grid.floor_from, grid.floor, grid.ceiling)


@compile_kernel(nogil=True)
def _compute_bin_indices(
    cells: NDArray[np.floating],
    origin: Float64Array,
    width: Float64Array,
    floor_from: Float64Array,
    floor: Float64Array,
    ceiling: Float64Array,
) -> UInt8Array:
    """Compute `bin_cells` from the fields of a `BinGrid`."""
    bins = np.empty(cells.shape, np.uint8)
    for row in range(cells.shape[0]):
        for marker in range(cells.shape[1]):
            value = cells[row, marker]
            position = (value - origin[marker]) / width[marker]
            index = int(position) if 0 <= position < BIN_COUNT else OFF_GRID_BIN
            index = FLOOR_BIN if (floor_from[marker] <= value) & (value <= floor[marker]) else index
            bins[row, marker] = CEILING_BIN if value == ceiling[marker] else index
    return bins


def count_bins(bins: UInt8Array, rows: IndexArray, grid: BinGrid) -> Float64Array:
    """Return the (markers, `BIN_COUNT`) histograms of `bins[rows]`, which come from `bin_cells` on `grid`.

    A cell at a detection limit lies at an unknown value beyond it, so it is distributed evenly over a margin.
    """
    return _accumulate_histograms(bins, rows, grid.origin, grid.width, grid.floor, grid.ceiling)


@compile_kernel(nogil=True)
def _accumulate_histograms(
    bins: UInt8Array,
    rows: IndexArray,
    origin: Float64Array,
    width: Float64Array,
    floor: Float64Array,
    ceiling: Float64Array,
) -> Float64Array:
    """Compute `count_bins` from the fields of a `BinGrid`."""
    raw_counts = np.zeros((bins.shape[1], OFF_GRID_BIN + 1), np.int64)
    for row in rows:
        for marker in range(bins.shape[1]):
            raw_counts[marker, bins[row, marker]] += 1
    counts = np.empty((bins.shape[1], BIN_COUNT))
    for marker in range(bins.shape[1]):
        for index in range(BIN_COUNT):
            counts[marker, index] = raw_counts[marker, index]
        for limit, limit_bin, offset in (
            (floor[marker], FLOOR_BIN, -MARGIN_BIN_COUNT),
            (ceiling[marker], CEILING_BIN, 0),
        ):
            if raw_counts[marker, limit_bin]:
                start = round((limit - origin[marker]) / width[marker]) + offset
                start = min(max(start, 0), BIN_COUNT - MARGIN_BIN_COUNT)
                for index in range(MARGIN_BIN_COUNT):
                    counts[marker, start + index] += raw_counts[marker, limit_bin] / MARGIN_BIN_COUNT
    return counts


def count_values(values: NDArray[np.floating], marker_grid: BinGrid) -> Float64Array:
    """Return the (`BIN_COUNT`,) histogram of one marker's `values` on its one-marker `marker_grid`."""
    bins = bin_cells(values.reshape(-1, 1), marker_grid)
    return count_bins(bins, np.arange(len(values)), marker_grid)[0]


@compile_kernel(nogil=True)
def compute_histogram_moments(counts: Float64Array) -> tuple[float, float]:
    """Return the cell count of the histogram `counts`, and its variance in squared bins: 0 if one bin has all."""
    cell_count = total = sum_of_squares = 0.0
    occupied_bin_count = 0
    for index, count in enumerate(counts):
        cell_count += count
        total += count * index
        sum_of_squares += count * index**2
        occupied_bin_count += count > 0
    if occupied_bin_count <= 1:
        return cell_count, 0.0
    return cell_count, sum_of_squares / cell_count - (total / cell_count) ** 2 + 1 / 12
