"""A convex gate on two markers, whose sides have fixed directions."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, Float64Array, Int64Array, UInt8Array

BIN_COUNT = 64  # over each marker's range
# The axis-parallel sides come first, and so are preferred. Each normal is followed by its opposite.
SIDE_NORMALS = np.array([(1, 0), (0, 1), (1, 1), (1, -1), (2, 1), (2, -1), (1, 2), (1, -2)])
SIDE_NORMALS = np.stack([SIDE_NORMALS, -SIDE_NORMALS], axis=1).reshape(-1, 2)
UNBOUNDED_OFFSET = 3 * BIN_COUNT  # the offset of a side that excludes nothing


class ConvexGate(NamedTuple):
    """The bins of the markers at indices `x` and `y` whose projections on SIDE_NORMALS are at most `side_offsets`."""

    x: int
    y: int
    side_offsets: Int64Array

    def contains_cells(self, bins: UInt8Array) -> BoolArray:
        """Return whether each cell is inside the gate. `bins` has bin indices, as markers × cells."""
        grid = np.indices((BIN_COUNT, BIN_COUNT)).transpose(1, 2, 0)
        is_bin_inside = (grid @ SIDE_NORMALS.T <= self.side_offsets).all(axis=2)
        return is_bin_inside[bins[self.x], bins[self.y]]

    def compute_vertices(self) -> Float64Array:
        """Return vertices × (x, y), anticlockwise, where bin k spans k to k + 1.

        An unbounded side lies well beyond every cell.
        """
        vertices = BIN_COUNT * np.array([(-0.5, -0.5), (1.5, -0.5), (1.5, 1.5), (-0.5, 1.5)])
        for normal, offset in zip(SIDE_NORMALS, self.side_offsets, strict=True):
            if offset < UNBOUNDED_OFFSET:
                vertices = _clip_polygon(vertices, (vertices - 0.5) @ normal - offset - 0.5)
        return vertices


def _clip_polygon(vertices: Float64Array, distances: Float64Array) -> Float64Array:
    """Clip a polygon to a half-plane, by Sutherland–Hodgman. `distances` are signed, and positive outside it."""
    clipped_vertices = []
    for index in range(len(vertices)):
        previous = index - 1
        if distances[previous] * distances[index] < 0:
            fraction = distances[previous] / (distances[previous] - distances[index])
            clipped_vertices.append(vertices[previous] + fraction * (vertices[index] - vertices[previous]))
        if distances[index] <= 0:
            clipped_vertices.append(vertices[index])
    return np.reshape(clipped_vertices, (-1, 2))


def is_inside_polygon(vertices: Float64Array, x: NDArray[np.floating], y: NDArray[np.floating]) -> BoolArray:
    """Return whether each point (`x`, `y`) is in or on the convex polygon with anticlockwise `vertices` (n × 2)."""
    is_inside = np.ones(len(x), bool)
    for (x0, y0), (x1, y1) in zip(vertices, np.roll(vertices, -1, axis=0), strict=True):
        is_inside &= (x1 - x0) * (y - y0) >= (y1 - y0) * (x - x0)
    return is_inside
