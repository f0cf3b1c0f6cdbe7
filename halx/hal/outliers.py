"""Detection of cells that lie outside the training distribution of their leaf."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, IndexArray, Int32Array
from halx.numerics.kernels import compile_kernel

RADIUS_QUANTILE = 0.99
RADIUS_FACTOR = 1.5
MAX_CELLS_PER_LEAF = 2000


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"})
def compute_squared_distances(cells: Float32Array, centres: Float32Array, groups: Int32Array) -> Float32Array:
    """Return the squared distance from each of `cells` (cells, markers) to its row of `centres[groups]`."""
    squared_distances = np.empty(len(cells), dtype=np.float32)
    for row in range(len(cells)):
        cell = cells[row]
        centre = centres[groups[row]]
        total = np.float32(0)
        for marker in range(len(cell)):
            total += (cell[marker] - centre[marker]) * (cell[marker] - centre[marker])
        squared_distances[row] = total
    return squared_distances


@dataclass(frozen=True, eq=False)
class LeafExtents:
    """A ball around each leaf: `RADIUS_FACTOR` times the radius that contains `RADIUS_QUANTILE` of its cells."""

    centres: Float32Array  # (leaves, markers)
    radii: Float32Array  # (leaves,)

    @classmethod
    def fit(cls, cells: Float32Array, leaf_rows: Sequence[IndexArray]) -> Self:
        """Measure the leaves. `leaf_rows` has each leaf's rows of the scaled `cells` (cells, markers)."""
        centres = np.empty((len(leaf_rows), cells.shape[1]), dtype=np.float32)
        radii = np.empty(len(leaf_rows))
        for leaf, rows in enumerate(leaf_rows):
            leaf_cells = cells[rows[:: len(rows) // MAX_CELLS_PER_LEAF + 1]]
            centres[leaf] = leaf_cells.mean(axis=0)
            distances = np.sort(np.linalg.norm(leaf_cells - centres[leaf], axis=1))
            radii[leaf] = distances[int(RADIUS_QUANTILE * len(leaf_cells))]
        # A leaf of few or identical cells underestimates its radius.
        min_radius = max(np.median(radii), 1e-5)
        return cls(centres, (RADIUS_FACTOR * np.maximum(radii, min_radius)).astype(np.float32))

    def flag_outliers(self, cells: Float32Array, leaf_labels: Int32Array) -> BoolArray:
        """Return a mask of the scaled `cells` (cells, markers) that lie outside the balls of their `leaf_labels`."""
        return compute_squared_distances(cells, self.centres, leaf_labels) > (self.radii**2)[leaf_labels]
