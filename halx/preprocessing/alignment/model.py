"""A fitted alignment: each cell's membership of coarse populations, and each population's shift of each marker."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import cast

import numpy as np

from halx.errors import HalxError, format_suggestions
from halx.numerics.arrays import Float32Array, Float64Array, IndexArray
from halx.numerics.kernels import compile_kernel
from halx.preprocessing.alignment.stored_format import Format1Alignment, Format2Alignment, StoredAlignment

QUANTILE_LEVELS = (np.arange(50) + 0.5) / 50
MIN_RELATIVE_MEMBERSHIP = 1e-3  # relative to the nearest population's; a smaller membership is set to 0
UNFITTED_MARKER = -1


@dataclass(frozen=True)
class Alignment:
    """Piecewise linear shifts, with evenly spaced knots over each marker's span. Values outside it are unchanged.

    A cell between populations gets a weighted mean of their shifts, so that no boundary opens a gap.
    """

    batches: list[str]
    markers: list[str]
    guides: list[str]  # the markers that define the populations
    centres: Float64Array  # batches × populations × guides, in each batch's unaligned values
    variance: float  # of a guide within a population
    spans: Float64Array  # batches × markers × (low, high)
    shifts: Float64Array  # batches × populations × markers × knots
    target: (
        Float64Array  # populations × QUANTILE_LEVELS × markers: the quantiles that every batch is mapped to
    )
    extrapolated: bool = False  # as in format 1: the first and last segments extend beyond the span

    def get_required_markers(self, markers: Sequence[str]) -> list[str]:
        """Return the markers to read in order to align `markers`: those, followed by the other guides."""
        return list(dict.fromkeys([*markers, *self.guides]))

    def align_cells(self, cells: Float32Array, batch: str, markers: Sequence[str]) -> Float32Array:
        """Return the aligned values of transformed `cells` from `batch`, as cells × `markers`.

        The columns of `cells` are `get_required_markers(markers)`. A marker that was not fitted is unchanged.
        """
        if batch not in self.batches:
            raise HalxError(
                f'The model has no alignment for batch "{batch}", only for {", ".join(self.batches)}. '
                "Name one of them, or align the new one with `model` and `alignment.references` in a config."
                + format_suggestions(batch, self.batches)
            )
        batch_index = self.batches.index(batch)
        required_markers = self.get_required_markers(markers)
        guide_columns = np.array([required_markers.index(guide) for guide in self.guides], np.intp)
        guide_values = cells.take(guide_columns, axis=1)
        memberships = compute_memberships(guide_values, self.centres[batch_index], self.variance)
        marker_indices = np.array(
            [self.markers.index(name) if name in self.markers else UNFITTED_MARKER for name in markers]
        )
        aligned_cells = np.array(cells[:, : len(markers)], np.float32, order="C")
        _apply_shifts(
            aligned_cells,
            memberships,
            marker_indices,
            self.spans[batch_index],
            self.shifts[batch_index],
            self.extrapolated,
        )
        return aligned_cells

    def to_dict(self) -> Format2Alignment:
        """Return the alignment in a form that JSON can store."""
        return {
            "batches": self.batches,
            "markers": self.markers,
            "guides": self.guides,
            "centres": self.centres.tolist(),
            "variance": self.variance,
            "spans": self.spans.tolist(),
            "shifts": self.shifts.tolist(),
            "target": self.target.tolist(),
            "extrapolated": self.extrapolated,
        }

    @classmethod
    def from_dict(cls, stored: StoredAlignment) -> Alignment:
        """Return the alignment that `stored` describes, in either format."""
        if "values" in stored:
            return _convert_format_1(cast(Format1Alignment, stored))
        return cls(
            batches=stored["batches"],
            markers=stored["markers"],
            guides=stored["guides"],
            centres=np.array(stored["centres"]),
            variance=stored["variance"],
            spans=np.array(stored["spans"]),
            shifts=np.array(stored["shifts"]),
            target=np.array(stored["target"]),
            extrapolated=stored.get("extrapolated", False),
        )


def _convert_format_1(stored: Format1Alignment) -> Alignment:
    """Return `stored` as an alignment with one population, no guides, and every fifth target quantile."""
    spans = np.array(stored["spans"])
    aligned_knots = np.array(stored["values"])
    knots = np.linspace(spans[..., 0], spans[..., 1], aligned_knots.shape[2], axis=2)
    return Alignment(
        batches=stored["batches"],
        markers=stored["markers"],
        guides=[],
        centres=np.zeros((len(spans), 1, 0)),
        variance=1.0,
        spans=spans,
        shifts=(aligned_knots - knots)[:, None],
        target=np.array(stored["target"])[None, 2::5],
        extrapolated=True,
    )


@compile_kernel(nogil=True)
def compute_memberships(guide_values: Float32Array, centres: Float64Array, variance: float) -> Float64Array:
    """Return each cell's posterior probability of each population, as cells × populations.

    The populations are equally likely spherical normal distributions with `centres` (populations × guides) and
    `variance`. `guide_values` is cells × guides. A cell's result depends on no other cell.
    """
    memberships = np.zeros((len(guide_values), len(centres)))
    centres_by_guide = np.ascontiguousarray(centres.T)
    for cell in range(len(guide_values)):
        row = memberships[cell]  # holds the squared distances first
        for guide in range(guide_values.shape[1]):  # the outer loop, so that the inner one is vectorised
            value = guide_values[cell, guide]
            guide_centres = centres_by_guide[guide]
            for population in range(len(row)):
                row[population] += (value - guide_centres[population]) ** 2
        min_squared_distance = row.min()
        total = 0.0
        for population in range(len(centres)):
            exponent = (row[population] - min_squared_distance) / (2 * variance)
            row[population] = np.exp(-exponent) if exponent < -np.log(MIN_RELATIVE_MEMBERSHIP) else 0.0
            total += row[population]
        row /= total
    return memberships


@compile_kernel(nogil=True)
def _apply_shifts(
    cells: Float32Array,
    memberships: Float64Array,
    marker_indices: IndexArray,
    spans: Float64Array,
    shifts: Float64Array,
    is_extrapolated: bool,
) -> None:
    """Add one batch's interpolated `shifts` (populations × markers × knots) to `cells`, weighted by `memberships`.

    `marker_indices` maps each column of `cells` to its marker in `spans` and `shifts`, or to UNFITTED_MARKER.
    """
    segment_count = shifts.shape[2] - 1
    segments_per_unit = segment_count / (spans[:, 1] - spans[:, 0])
    cell_shifts = np.empty(len(marker_indices))
    for cell in range(len(cells)):
        cell_shifts[:] = 0
        for population in range(memberships.shape[1]):
            membership = memberships[cell, population]
            if not membership:
                continue
            for column in range(len(marker_indices)):
                marker = marker_indices[column]
                position = (cells[cell, column] - spans[marker, 0]) * segments_per_unit[marker]
                if marker != UNFITTED_MARKER and (is_extrapolated or 0 < position < segment_count):
                    segment = int(min(max(position, 0), segment_count - 1))
                    start = shifts[population, marker, segment]
                    end = shifts[population, marker, segment + 1]
                    cell_shifts[column] += membership * (start + (end - start) * (position - segment))
        for column in range(len(marker_indices)):
            cells[cell, column] += cell_shifts[column]
