"""A small random forest on binned markers, in which each tree has a different set of held-out units.

With a few hundred cells per tree, scikit-learn spends most of its time outside the trees.
"""

import numpy as np

from halx.numerics.arrays import (
    BoolArray,
    Float32Array,
    Float64Array,
    Int32Array,
    Int64Array,
    UInt8Array,
    UInt32Array,
)
from halx.numerics.kernels import compile_kernel

BIN_COUNT = 32
MIN_LEAF_CELLS = 4
MAX_DEPTH = 12
# A histogram entry packs two counts into 32 bits, which limits a tree to 32,767 cells.
COUNT_BITS = 16
COUNT_MASK = 2**COUNT_BITS - 1


def bin_markers(cells: Float32Array) -> UInt8Array:
    """Return the quantile bin (markers, cells) of each value of `cells` (cells, markers). Ties share a bin."""
    values = np.ascontiguousarray(cells.T, dtype=np.float32)
    edge_ranks = np.arange(1, BIN_COUNT) * len(cells) // BIN_COUNT
    edges = np.sort(values)[:, edge_ranks]
    return _assign_bins(values, np.ascontiguousarray(edges))


@compile_kernel(nogil=True)
def _assign_bins(values: Float32Array, edges: Float32Array) -> UInt8Array:
    """Return how many of its marker's `edges` (markers, edges) each of `values` (markers, cells) exceeds."""
    bins = np.zeros(values.shape, np.uint8)
    for marker in range(len(values)):
        for edge in edges[marker]:
            for cell in range(values.shape[1]):
                bins[marker, cell] += values[marker, cell] > edge
    return bins


@compile_kernel(nogil=True)
def grow_forest(
    bins: UInt8Array,
    unit_offsets: Int64Array,
    is_case: BoolArray,
    training_counts: Int64Array,
    is_held_out: BoolArray,
    rng: np.random.Generator,
) -> tuple[Float64Array, Float64Array, Float64Array]:
    """Grow a Gini tree for each row of `training_counts`, and score the cells of its held-out units.

    Args:
        bins: The result of `bin_markers`, (markers, cells), with the cells sorted by unit.
        unit_offsets: The index of each unit's first cell, followed by the cell count, (units + 1,).
        is_case: The label of each unit, (units,).
        training_counts: The number of cells to sample with replacement, (trees, units).
        is_held_out: The units to score, (trees, units).
        rng: The source of the training cells and of each split's candidate markers.

    Returns:
        The probability of being a case, summed by tree and unit (trees, units) and by cell (cells,), and each
        marker's summed decrease in impurity (markers,).
    """
    marker_count, cell_count = bins.shape
    unit_scores = np.zeros(training_counts.shape)
    cell_scores = np.zeros(cell_count)
    importance = np.zeros(marker_count)
    cell_units = np.zeros(cell_count, np.uint32)
    labels = np.zeros(cell_count, np.uint8)
    for unit in range(len(is_case)):
        for cell in range(unit_offsets[unit], unit_offsets[unit + 1]):
            cell_units[cell] = unit
            labels[cell] = is_case[unit]

    training_cells = np.zeros(training_counts.sum() + 1, np.uint32)
    test_cells = np.zeros(cell_count, np.uint32)
    markers = np.arange(marker_count)
    candidate_count = int(np.sqrt(marker_count) + 0.5)
    histogram = np.zeros(candidate_count * BIN_COUNT, np.int32)
    gains = np.zeros(len(histogram), np.float32)
    for tree in range(len(training_counts)):
        training_count = 0
        test_count = 0
        for unit in range(len(is_case)):
            unit_size = unit_offsets[unit + 1] - unit_offsets[unit]
            for _ in range(training_counts[tree, unit]):
                training_cells[training_count] = unit_offsets[unit] + int(rng.random() * unit_size)
                training_count += 1
            if is_held_out[tree, unit]:
                for cell in range(unit_offsets[unit], unit_offsets[unit + 1]):
                    test_cells[test_count] = cell
                    test_count += 1
        # The test cells are partitioned as the tree grows, so no tree is stored.
        stack = [(0, training_count, 0, test_count, 0)]
        while stack:
            start, stop, test_start, test_stop, depth = stack.pop()
            node_cells = training_cells[start:stop]
            case_count = 0
            for cell in node_cells:
                case_count += labels[cell]
            gain, marker, threshold = 0.0, 0, 0
            is_mixed = 0 < case_count < len(node_cells)
            if is_mixed and len(node_cells) >= 2 * MIN_LEAF_CELLS and depth < MAX_DEPTH:
                gain, marker, threshold = _find_best_split(
                    bins, labels, node_cells, case_count, markers, histogram, gains, rng
                )
            if gain > 0:
                importance[marker] += gain
                middle = start + _partition_cells(node_cells, bins[marker], threshold)
                node_test_cells = test_cells[test_start:test_stop]
                test_middle = test_start + _partition_cells(node_test_cells, bins[marker], threshold)
                stack.append((start, middle, test_start, test_middle, depth + 1))
                stack.append((middle, stop, test_middle, test_stop, depth + 1))
            else:
                probability = case_count / len(node_cells) if len(node_cells) else 0.5
                for cell in test_cells[test_start:test_stop]:
                    cell_scores[cell] += probability
                    unit_scores[tree, cell_units[cell]] += probability
    return unit_scores, cell_scores, importance


@compile_kernel(nogil=True, error_model="numpy")
def _find_best_split(
    bins: UInt8Array,
    labels: UInt8Array,
    cells: UInt32Array,
    case_count: int,
    markers: Int64Array,
    histogram: Int32Array,
    gains: Float32Array,
    rng: np.random.Generator,
) -> tuple[float, int, int]:
    """Return the decrease in impurity, the marker and the last left bin of the best split of `cells`.

    The candidates are a random subset of `markers`, which is shuffled in place. `histogram` and `gains` are
    buffers of shape (candidates * BIN_COUNT,). A histogram entry has the cell count in its lower COUNT_BITS
    bits, and the case count in its upper bits.
    """
    candidate_count = len(histogram) // BIN_COUNT
    for candidate in range(candidate_count):
        swap_index = candidate + int(rng.random() * (len(markers) - candidate))
        markers[candidate], markers[swap_index] = markers[swap_index], markers[candidate]
    for index in range(len(histogram)):
        histogram[index] = 0
    # Two markers per pass: their increments are independent, so the processor overlaps them.
    for candidate in range(0, candidate_count, 2):
        partner = min(candidate + 1, candidate_count - 1)
        marker = np.uint64(markers[candidate])
        partner_marker = np.uint64(markers[partner])
        partner_weight = partner - candidate  # 0 for the last of an odd number of candidates
        for cell in cells:
            increment = 1 + (labels[cell] << COUNT_BITS)
            histogram[np.uint64(candidate * BIN_COUNT + bins[marker, cell])] += increment
            histogram[np.uint64(partner * BIN_COUNT + bins[partner_marker, cell])] += (
                increment * partner_weight
            )
    for candidate in range(candidate_count):
        cumulative_count = 0
        for bin_index in range(BIN_COUNT):
            cumulative_count += histogram[np.uint64(candidate * BIN_COUNT + bin_index)]
            histogram[np.uint64(candidate * BIN_COUNT + bin_index)] = cumulative_count

    node_size = np.float32(len(cells))
    node_cases = np.float32(case_count)
    min_size = np.float32(MIN_LEAF_CELLS)
    for index in range(len(histogram)):
        left_size = np.float32(np.int32(histogram[index] & COUNT_MASK))
        left_cases = np.float32(np.int32(histogram[index] >> COUNT_BITS))
        right_size = node_size - left_size
        excess = left_cases * node_size - node_cases * left_size
        is_allowed = (left_size >= min_size) & (right_size >= min_size)
        gains[index] = excess * excess / (left_size * right_size) if is_allowed else np.float32(0)
    # Non-negative floats sort as their bit patterns do, so this argmax needs no branch.
    gain_bits = gains.view(np.int32)
    best_key = 0
    for index in range(len(gain_bits)):
        best_key = max(best_key, (gain_bits[index] << COUNT_BITS) - index)
    best_index = -best_key & COUNT_MASK
    return gains[best_index] / len(cells), markers[best_index // BIN_COUNT], best_index % BIN_COUNT


@compile_kernel(nogil=True)
def _partition_cells(cells: UInt32Array, marker_bins: UInt8Array, threshold: int) -> int:
    """Move the `cells` whose bin is at most `threshold` to the front, in place, and return their count."""
    left_count = 0
    for index in range(len(cells)):
        # An unconditional swap costs less than an unpredictable branch.
        cell = cells[index]
        cells[index], cells[left_count] = cells[left_count], cell
        left_count += marker_bins[cell] <= threshold
    return left_count
