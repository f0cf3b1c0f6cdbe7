"""The computation of a sample's profile from its cells."""

from collections.abc import Callable, Sequence

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, Int16Array, Int32Array, Int64Array
from halx.numerics.kernels import compile_kernel
from halx.populations.model import Population, build_membership_matrix
from halx.statistics.profiles import MAX_SUMMARY_CELLS, MIN_PROFILE_CELLS, SampleProfile

QUARTILE_LEVELS = np.array([0.25, 0.5, 0.75])


def profile_sample(
    leaves: Int16Array,
    read_cells: Callable[[Int64Array], Float32Array],
    populations: Sequence[Population],
    quota: int,
    rng: np.random.Generator,
) -> SampleProfile:
    """Summarise a random subsample of each of `populations`, and retain up to `quota` of its cells.

    `leaves` (events,) has each event's leaf, or -1 if it was pre-gated. `read_cells` maps sorted event indices to
    their values (events, markers). The events are shuffled once with `rng` and every population takes its first,
    so that nested populations share cells.
    """
    population_max_leaves = (max(population.leaves, default=0) for population in populations)
    max_leaf = max(int(leaves.max(initial=0)), *population_max_leaves)
    membership = build_membership_matrix(populations, max_leaf + 2)
    permutation = rng.permutation(len(leaves))
    first_events, counts = _select_first_events(leaves[permutation], membership)
    sizes = counts.clip(max=MAX_SUMMARY_CELLS)
    is_filled = np.arange(MAX_SUMMARY_CELLS) < sizes[:, None]
    event_indices, cell_rows = _deduplicate_indices(permutation[first_events[is_filled]], len(leaves))
    cells = read_cells(event_indices)

    run_ends = sizes.cumsum()
    values, (means, variances) = _gather_runs(cells, cell_rows, run_ends)
    quartiles = _compute_run_quartiles(values, sizes, cells.shape[1])
    summaries = np.concatenate([means[:, None], quartiles], axis=1)

    ranks_in_run = np.arange(len(cell_rows)) - np.repeat(run_ends - sizes, sizes)
    retained_rows, members = _deduplicate_indices(cell_rows[ranks_in_run < quota], len(cells))
    total = int(np.count_nonzero(leaves >= 0))
    return SampleProfile(
        counts, total, summaries, variances, cells[retained_rows], members, sizes.clip(max=quota)
    )


def _compute_run_quartiles(values: Float32Array, sizes: Int64Array, marker_count: int) -> Float32Array:
    """Return the quartiles (runs, 3, markers) of the `values` from `_gather_runs`, which are sorted in place.

    `sizes` (runs,) has each run's cell count. A run of fewer than MIN_PROFILE_CELLS gets NaN.
    """
    quartiles = np.full((len(sizes), len(QUARTILE_LEVELS), marker_count), np.nan, np.float32)
    has_enough_cells = sizes >= MIN_PROFILE_CELLS
    run_sizes = sizes[has_enough_cells]
    run_offsets = (sizes.cumsum() - sizes)[has_enough_cells] * marker_count
    for offset, size in zip(run_offsets.tolist(), run_sizes.tolist(), strict=True):
        values[offset : offset + size * marker_count].reshape(marker_count, size).sort()
    # Hyndman and Fan's definition 8: unlike NumPy's default, it does not drift with the number of cells.
    ranks = ((run_sizes[:, None] + 1 / 3) * QUARTILE_LEVELS - 2 / 3)[..., None]
    marker_offsets = run_offsets[:, None] + run_sizes[:, None] * np.arange(marker_count)
    lower_indices = marker_offsets[:, None] + ranks.astype(int)
    upper_weights = ranks % 1
    quartiles[has_enough_cells] = (
        values[lower_indices] * (1 - upper_weights) + values[lower_indices + 1] * upper_weights
    )
    return quartiles


def _deduplicate_indices(indices: Int32Array | Int64Array, index_count: int) -> tuple[Int64Array, Int32Array]:
    """Return `np.unique(indices, return_inverse=True)` in linear time, for `indices` below `index_count`."""
    is_present = np.zeros(index_count, bool)
    is_present[indices] = True
    distinct_indices = np.flatnonzero(is_present)
    positions = np.empty(index_count, np.int32)
    positions[distinct_indices] = np.arange(len(distinct_indices))
    return distinct_indices, positions[indices]


@compile_kernel(nogil=True)
def _select_first_events(leaves: Int16Array, membership: BoolArray) -> tuple[Int64Array, Int64Array]:
    """Return each population's first event indices (populations, MAX_SUMMARY_CELLS), and its event count.

    `membership` has the shape (populations, leaves). The entries beyond a population's count are uninitialised.
    """
    pair_leaves, pair_populations = np.nonzero(membership.T)
    leaf_offsets = np.searchsorted(pair_leaves, np.arange(membership.shape[1] + 1))
    # The extra column takes the events beyond the maximum, which saves a branch.
    first_events = np.empty((len(membership), MAX_SUMMARY_CELLS + 1), np.int64)
    counts = np.zeros(len(membership), np.int64)
    for event, leaf in enumerate(leaves):
        for pair in range(leaf_offsets[leaf], leaf_offsets[leaf + 1] if leaf >= 0 else 0):
            population = pair_populations[pair]
            first_events[population, min(counts[population], MAX_SUMMARY_CELLS)] = event
            counts[population] += 1
    return first_events[:, :MAX_SUMMARY_CELLS], counts


@compile_kernel(nogil=True, fastmath={"reassoc"})
def _gather_runs(
    cells: Float32Array, rows: Int32Array, run_ends: Int64Array
) -> tuple[Float32Array, Float32Array]:
    """Gather the `rows` of `cells` (cells, markers), in runs that end at the indices `run_ends`.

    Returns a flat array with a block (markers, run size) for each run, and the runs' means and variances
    (2, runs, markers). A run of fewer than MIN_PROFILE_CELLS is skipped, and its moments are NaN.
    """
    marker_count = cells.shape[1]
    values = np.empty(len(rows) * marker_count, np.float32)
    moments = np.full((2, len(run_ends), marker_count), np.nan, np.float32)
    start = 0
    for run, end in enumerate(run_ends):
        size = end - start
        for marker in range(marker_count if size >= MIN_PROFILE_CELLS else 0):
            marker_values = values[start * marker_count + marker * size :]
            for index in range(size):
                marker_values[index] = cells[np.uint32(rows[np.uint64(start + index)]), marker]
            total = 0.0
            for index in range(size):
                total += marker_values[index]
            sum_of_squares = 0.0
            for index in range(size):
                sum_of_squares += (marker_values[index] - total / size) ** 2
            moments[0, run, marker] = total / size
            moments[1, run, marker] = sum_of_squares / (size - 1)
        start = end
    return values, moments
