"""The search for a few two-marker gates that isolate target cells, by F1: the harmonic mean of purity and yield.

Gates are added one at a time. After each addition, every gate's markers and sides are refitted to the cells that
pass the other gates, since a gate can be wider once others remove some of its contaminants.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, Int16Array, Int64Array, UInt8Array
from halx.numerics.kernels import compile_kernel
from halx.sorting.polygon import BIN_COUNT, SIDE_NORMALS, UNBOUNDED_OFFSET, ConvexGate

MIN_F1_GAIN_PER_GATE = 0.005
MIN_F1_GAIN_PER_ITERATION = 0.001
MAX_ITERATIONS = 3
# The beta of the F-score while gates are being added, which weights yield above purity: a later gate can remove a
# contaminant, but none can recover a lost target cell.
GROWTH_BETA = 3.0


class SortingStep(NamedTuple):
    """A polygon gate on the columns `x` and `y` of transformed cells."""

    x: int
    y: int
    vertices: Float64Array  # vertices × (x, y), anticlockwise
    limits: Float64Array  # (low, high) × (x, y): the axes' ranges for a plot


def find_sorting_gates(
    cells: Float32Array, is_target: BoolArray, contaminant_weight: float, max_gates: int
) -> list[SortingStep]:
    """Return at most `max_gates` gates that isolate the `cells` (cells × markers) in `is_target`, best gate first.

    Each cell that is not a target counts as `contaminant_weight` cells.
    """
    target_low, target_high = np.quantile(cells[is_target], [0.001, 0.999], axis=0).astype(float)
    other_low, other_high = np.quantile(cells[~is_target], [0.001, 0.999], axis=0).astype(float)
    low = np.minimum(target_low, other_low)
    high = np.maximum(target_high, other_high)
    bin_widths = np.where(high > low, high - low, 1) / (BIN_COUNT - 1)
    low -= bin_widths / 2  # so that no side passes through a spike at zero
    bins = ((cells - low) / bin_widths).clip(0, BIN_COUNT - 1).astype(np.uint8)

    search = _GateSearch(np.ascontiguousarray(bins.T), is_target, contaminant_weight)
    best_gates = max(
        search.iter_strategies(max_gates),
        key=lambda gates: search.compute_f1(gates) - MIN_F1_GAIN_PER_GATE * len(gates),
    )
    steps = []
    for gate in search.sort_gates(best_gates):
        origin = low[[gate.x, gate.y]]
        scale = bin_widths[[gate.x, gate.y]]
        limits = origin + scale * np.array([[-2], [BIN_COUNT + 2]])
        steps.append(SortingStep(gate.x, gate.y, origin + scale * gate.compute_vertices(), limits))
    return steps


class _GateSearch(NamedTuple):
    """The binned cells on which gates are fitted and scored."""

    bins: UInt8Array  # markers × cells
    is_target: BoolArray
    contaminant_weight: float

    def compute_mask(self, gates: Sequence[ConvexGate]) -> BoolArray:
        """Return whether each cell is inside all of `gates`."""
        mask = np.ones(len(self.is_target), bool)
        for gate in gates:
            mask &= gate.contains_cells(self.bins)
        return mask

    def compute_f1(self, gates: Sequence[ConvexGate]) -> float:
        """Return the F1 score of the intersection of `gates`."""
        false_positives, true_positives = np.bincount(self.is_target[self.compute_mask(gates)], minlength=2)
        return (
            2
            * true_positives
            / (self.is_target.sum() + true_positives + self.contaminant_weight * false_positives)
        )

    def fit_next_gate(self, gates: Sequence[ConvexGate], beta: float) -> ConvexGate:
        """Return the gate whose intersection with `gates` has the highest F-score with this `beta`."""
        mask = self.compute_mask(gates)
        recall_term = beta**2 * float(self.is_target.sum())
        x, y, side_offsets = _find_best_gate(
            self.bins.compress(mask, axis=1), self.is_target[mask], self.contaminant_weight, recall_term
        )
        return ConvexGate(x, y, side_offsets)

    def refine_gates(self, gates: list[ConvexGate], beta: float) -> list[ConvexGate]:
        """Refit each of `gates` given the others, by the F-score with `beta`, until F1 stops improving."""
        for _ in range(MAX_ITERATIONS if len(gates) > 1 else 1):
            previous_f1 = self.compute_f1(gates)
            for _ in range(len(gates)):
                gates = [*gates[1:], self.fit_next_gate(gates[1:], beta)]
            if self.compute_f1(gates) <= previous_f1 + MIN_F1_GAIN_PER_ITERATION:
                break
        return gates

    def iter_strategies(self, max_gates: int) -> Iterator[list[ConvexGate]]:
        """Yield the best one gate, two gates and so on, up to `max_gates` or until F1 leaves no room for another."""
        wide_gates: list[ConvexGate] = []
        for _ in range(max_gates):
            wide_gates = [*wide_gates, self.fit_next_gate(wide_gates, GROWTH_BETA)]
            if len(wide_gates) > 1:
                wide_gates = self.refine_gates(wide_gates, GROWTH_BETA)
            final_gates = self.refine_gates(wide_gates, beta=1)
            yield final_gates
            if self.compute_f1(final_gates) > 1 - MIN_F1_GAIN_PER_GATE:
                break

    def sort_gates(self, gates: Sequence[ConvexGate]) -> list[ConvexGate]:
        """Order `gates` greedily, so that each gives the highest F1 with those before it."""
        sorted_gates: list[ConvexGate] = []
        remaining_gates = list(gates)
        while remaining_gates:
            f1_scores = [self.compute_f1([*sorted_gates, gate]) for gate in remaining_gates]
            sorted_gates.append(remaining_gates.pop(int(np.argmax(f1_scores))))
        return sorted_gates


@compile_kernel(nogil=True)
def _find_best_gate(
    bins: UInt8Array, is_target: BoolArray, contaminant_weight: float, recall_term: float
) -> tuple[int, int, Int64Array]:
    """Return (x, y, side offsets) of the best gate on any pair of markers of `bins` (markers × cells).

    Sides are fitted to a pair's occupied 2D bins, which are far fewer than its cells. `recall_term` is as in
    `_fit_sides`.
    """
    best_score = -np.inf
    best_gate = (0, 1, np.full(len(SIDE_NORMALS), UNBOUNDED_OFFSET))
    histogram = np.zeros((BIN_COUNT, BIN_COUNT, 2), np.int32)  # the last axis is (contaminants, targets)
    projections = np.empty((len(SIDE_NORMALS), BIN_COUNT * BIN_COUNT), np.int16)
    target_counts = np.empty(BIN_COUNT * BIN_COUNT)
    contaminant_counts = np.empty(BIN_COUNT * BIN_COUNT)
    for x in range(len(bins)):
        for y in range(x + 1, len(bins)):
            histogram[:] = 0
            for cell in range(len(is_target)):
                histogram[bins[x, cell], bins[y, cell], int(is_target[cell])] += 1
            occupied_count = 0
            for x_bin in range(BIN_COUNT):
                for y_bin in range(BIN_COUNT):
                    if histogram[x_bin, y_bin, 0] or histogram[x_bin, y_bin, 1]:
                        target_counts[occupied_count] = histogram[x_bin, y_bin, 1]
                        contaminant_counts[occupied_count] = contaminant_weight * histogram[x_bin, y_bin, 0]
                        for side in range(len(SIDE_NORMALS)):
                            projection = SIDE_NORMALS[side, 0] * x_bin + SIDE_NORMALS[side, 1] * y_bin
                            projections[side, occupied_count] = projection
                        occupied_count += 1
            score, side_offsets = _fit_sides(
                projections, target_counts[:occupied_count], contaminant_counts[:occupied_count], recall_term
            )
            if score > best_score:
                best_score = score
                best_gate = (x, y, side_offsets)
    return best_gate


@compile_kernel(nogil=True)
def _fit_sides(
    projections: Int16Array, target_counts: Float64Array, contaminant_counts: Float64Array, recall_term: float
) -> tuple[float, Int64Array]:
    """Return the score and the side offsets of a polygon, fitted one side at a time by coordinate ascent.

    `projections` is sides × occupied bins, and the counts are by occupied bin. The score is proportional to the
    F-score, whose denominator includes `recall_term`: beta² times the number of all target cells.
    """
    side_offsets = np.full(len(SIDE_NORMALS), UNBOUNDED_OFFSET)
    excluding_side_counts = np.zeros(len(target_counts), np.int8)  # for each bin
    histogram = np.empty((2 * UNBOUNDED_OFFSET + 1, 2))
    score = 0.0
    bounded_side_count = 0
    for _ in range(MAX_ITERATIONS + 1):
        has_changed = False
        for side in range(len(SIDE_NORMALS)):
            # Remove this side, and project the bins inside the others on its normal.
            histogram[:] = 0
            for index in range(len(target_counts)):
                excluding_side_counts[index] -= projections[side, index] > side_offsets[side]
                if not excluding_side_counts[index]:
                    histogram[projections[side, index] + UNBOUNDED_OFFSET, 0] += target_counts[index]
                    histogram[projections[side, index] + UNBOUNDED_OFFSET, 1] += contaminant_counts[index]
            bounded_side_count -= side_offsets[side] < UNBOUNDED_OFFSET

            score, offset = _find_best_offset(histogram, bounded_side_count, recall_term)
            has_changed |= offset != side_offsets[side]
            side_offsets[side] = offset
            bounded_side_count += offset < UNBOUNDED_OFFSET
            for index in range(len(target_counts)):
                excluding_side_counts[index] += projections[side, index] > offset
        if not has_changed:
            break
    return score, side_offsets


@compile_kernel(nogil=True)
def _find_best_offset(
    histogram: Float64Array, other_side_count: int, recall_term: float
) -> tuple[float, int]:
    """Return the best score of one side, and its offset: the middle of the gap after the last included cells.

    `histogram` is (offset + UNBOUNDED_OFFSET) × (targets, contaminants). Each bounded side, this one and
    `other_side_count` more, costs one target cell, so that none is added to exclude a single contaminant.
    """
    target_count = 0.0
    contaminant_count = 0.0
    best_score = -1.0
    gap_start = gap_end = UNBOUNDED_OFFSET
    for index in range(2 * UNBOUNDED_OFFSET + 1):
        offset = index - UNBOUNDED_OFFSET
        if histogram[index, 0] or histogram[index, 1]:
            target_count += histogram[index, 0]
            contaminant_count += histogram[index, 1]
            score = (target_count - other_side_count - 1) / (recall_term + target_count + contaminant_count)
            if score > best_score and target_count:
                best_score = score
                gap_start = gap_end = offset
        elif gap_end == offset - 1:
            gap_end = offset
    unbounded_score = (target_count - other_side_count) / (recall_term + target_count + contaminant_count)
    if unbounded_score >= best_score:
        return unbounded_score, UNBOUNDED_OFFSET
    return best_score, (gap_start + gap_end) // 2
