"""Exact marker medians of every source's populations, from one sort of each run of cells with equal leaves."""

from collections.abc import Callable, Sequence

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, Int16Array, Int32Array, Int64Array
from halx.numerics.kernels import compile_kernel
from halx.numerics.threads import map_blocks

CACHE_BLOCK_ROWS = 512
VALUES_PER_SORT_TASK = 2**22
# The columns of the selection's work array: a run's bounds, and the bounds of its values that equal the pivot.
RUN_START, RUN_END, PIVOT_START, PIVOT_END = range(4)

# Receives a slice of a file's rows, and their values of shape (rows, markers).
type BlockConsumer = Callable[[slice, Float32Array], None]


class LeafOrder:
    """A permutation that sorts a sample's events by their leaves, so that each population is a union of runs.

    For each source, `leaves` has every event's leaf, and `memberships` its `Populations.build_membership_matrix()`.
    """

    def __init__(self, leaves: Sequence[Int16Array], memberships: Sequence[BoolArray]) -> None:
        order = np.lexsort(leaves)
        sorted_leaves = np.array([source_leaves[order] for source_leaves in leaves])
        is_boundary = (sorted_leaves[:, 1:] != sorted_leaves[:, :-1]).any(axis=0)
        run_starts = np.flatnonzero(np.append(True, is_boundary))
        run_ends = np.append(run_starts[1:], len(order))
        run_memberships = np.vstack(
            [
                matrix[:, run_leaves]
                for matrix, run_leaves in zip(memberships, sorted_leaves[:, run_starts], strict=True)
            ]
        )
        is_used = run_memberships.any(axis=0)
        self._runs = np.column_stack([run_starts, run_ends])[is_used]
        self._run_memberships = np.ascontiguousarray(run_memberships[:, is_used])
        self._sorted_indices = np.empty(len(order), dtype=np.int32)
        self._sorted_indices[order] = np.arange(len(order), dtype=np.int32)

    def compute_medians(
        self, read_blocks: Callable[[BlockConsumer], object], marker_count: int
    ) -> Float32Array:
        """Return the medians of all sources' populations, shape (populations, `marker_count`); NaN if one is empty.

        `read_blocks` must call its argument on every block of the sample's events.
        """
        event_count = len(self._sorted_indices)
        values = np.empty((marker_count, event_count), dtype=np.float32)
        read_blocks(lambda rows, cells: _scatter_cells(cells, self._sorted_indices[rows], values))
        unsorted_runs = self._runs[np.diff(self._runs)[:, 0] > 1].tolist()

        def compute_marker_medians(markers: slice) -> Float32Array:
            """Sort the unsorted runs of `values[markers]` in place, and return the medians of `markers`."""
            for start, end in unsorted_runs:
                values[markers, start:end].sort(axis=1)
            return _select_medians(values[markers], self._runs, self._run_memberships)

        return np.hstack(
            map_blocks(compute_marker_medians, marker_count, VALUES_PER_SORT_TASK // event_count + 1)
        )


@compile_kernel(nogil=True)
def _scatter_cells(cells: Float32Array, target_indices: Int32Array, output: Float32Array) -> None:
    """Copy each row of `cells` (cells, markers) to its column at `target_indices` in `output` (markers, events)."""
    for start in range(0, len(cells), CACHE_BLOCK_ROWS):
        for marker in range(cells.shape[1]):
            for cell in range(start, min(start + CACHE_BLOCK_ROWS, len(cells))):
                output[marker, np.uint32(target_indices[np.uint32(cell)])] = cells[np.uint32(cell), marker]


@compile_kernel(nogil=True)
def _select_medians(values: Float32Array, runs: Int64Array, run_memberships: BoolArray) -> Float32Array:
    """Return the medians, shape (populations, markers), of `values` (markers, events), which are sorted in each run.

    `runs` has each run's start and end, and `run_memberships` has shape (populations, runs).
    """
    population_count = len(run_memberships)
    medians = np.full((population_count, len(values)), np.nan, dtype=np.float32)
    population_indices, run_indices = np.nonzero(run_memberships)
    offsets = np.searchsorted(population_indices, np.arange(population_count + 1))
    bounds = np.empty((len(runs), 4), np.int64)
    for marker in range(len(values)):
        for population in range(population_count):
            run_count = offsets[population + 1] - offsets[population]
            if run_count:
                for index in range(run_count):
                    run = run_indices[offsets[population] + index]
                    bounds[index, RUN_START] = runs[run, 0]
                    bounds[index, RUN_END] = runs[run, 1]
                medians[population, marker] = _select_median(values[marker], bounds, run_count)
    return medians


@compile_kernel(nogil=True)
def _select_median(values: Float32Array, bounds: Int64Array, run_count: int) -> np.float32:
    """Return the median of the sorted runs of `values` in the first `run_count` rows of `bounds`, by quickselect.

    Each iteration partitions all runs at a pivot from the longest one, and discards one side. Overwrites `bounds`.
    """
    value_count = 0
    longest_run = 0
    for run in range(run_count):
        length = bounds[run, RUN_END] - bounds[run, RUN_START]
        value_count += length
        if length > bounds[longest_run, RUN_END] - bounds[longest_run, RUN_START]:
            longest_run = run
    is_even = value_count % 2 == 0
    rank = value_count // 2
    lower_value = np.float32(-np.inf)  # the largest value that is known to be below `rank`
    while True:
        longest_length = bounds[longest_run, RUN_END] - bounds[longest_run, RUN_START]
        pivot = values[bounds[longest_run, RUN_START] + longest_length * rank // value_count]
        less_count = 0
        less_equal_count = 0
        for run in range(run_count):
            start, end = bounds[run, RUN_START], bounds[run, RUN_END]
            pivot_start = pivot_end = _find_lower_bound(values, start, end, pivot)
            if pivot_start < end and values[pivot_start] == pivot:
                pivot_end = _find_lower_bound(
                    values, pivot_start + 1, end, np.nextafter(pivot, np.float32(np.inf))
                )
            bounds[run, PIVOT_START] = pivot_start
            bounds[run, PIVOT_END] = pivot_end
            less_count += pivot_start - start
            less_equal_count += pivot_end - start

        if less_count <= rank < less_equal_count:
            if not is_even or rank > less_count:
                return pivot
            for run in range(run_count):
                if bounds[run, PIVOT_START] > bounds[run, RUN_START]:
                    lower_value = max(lower_value, values[bounds[run, PIVOT_START] - 1])
            return (lower_value + pivot) / np.float32(2)

        is_above_pivot = rank >= less_equal_count
        if is_above_pivot:
            value_count -= less_equal_count
            rank -= less_equal_count
            lower_value = pivot
        else:
            value_count = less_count
        retained_count = 0
        longest_run = 0
        for run in range(run_count):
            start = bounds[run, PIVOT_END] if is_above_pivot else bounds[run, RUN_START]
            end = bounds[run, RUN_END] if is_above_pivot else bounds[run, PIVOT_START]
            bounds[retained_count, RUN_START] = start
            bounds[retained_count, RUN_END] = end
            if end - start > bounds[longest_run, RUN_END] - bounds[longest_run, RUN_START]:
                longest_run = retained_count
            retained_count += end > start
        run_count = retained_count


@compile_kernel(nogil=True)
def _find_lower_bound(values: Float32Array, start: int, end: int, target: np.float32) -> int:
    """Return the first index from `start` to `end` at which the sorted `values` are at least `target`.

    This binary search avoids the branches and the slice of `np.searchsorted`.
    """
    length = end - start
    while length:
        half = length >> 1
        start += (length - half) * (values[np.uint64(start + half)] < target)
        length = half
    return start
