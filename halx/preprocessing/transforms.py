"""The arcsinh and logicle transforms, applied in place to float32 cells."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from halx.cohort.panel import LOGICLE_DECADES, Marker
from halx.numerics.arrays import Float32Array

# Logicle is tabulated against arcsinh, of which it is a smooth and asymptotically linear function.
LOGICLE_GRID_STEP = 1 / 256
LOGICLE_GRID_LIMIT = 20


def apply_arcsinh(values: Float32Array) -> None:
    """Replace the C-contiguous `values`, of any shape, by their arcsinh. The result is the same on every processor."""
    from halx.numerics import arcsinh  # imports Numba

    arcsinh.apply_arcsinh(values.reshape(-1, copy=False))


def compute_arcsinh(values: np.ndarray) -> Float32Array:
    """Return the arcsinh of `values` as a new float32 array of the same shape, as `apply_arcsinh` computes it."""
    result = np.array(values, np.float32, order="C")
    apply_arcsinh(result)
    return result


def get_cofactor(marker: Marker) -> float:
    """Return the untransformed value near which the transform of `marker` changes from linear to logarithmic."""
    if marker.transform == "logicle":
        return marker.logicle_t * 10 ** (2 * marker.logicle_w - LOGICLE_DECADES)
    return marker.cofactor


@lru_cache(maxsize=256)
def _build_logicle_table(top: float, width: float, cofactor: float) -> tuple[Float32Array, Float32Array]:
    """Return logicle (T = `top`, W = `width`) on a grid of arcsinh(x / `cofactor`), and each step's increment."""
    from flowutils.transforms import logicle

    grid = np.arange(-LOGICLE_GRID_LIMIT, LOGICLE_GRID_LIMIT + LOGICLE_GRID_STEP, LOGICLE_GRID_STEP)
    untransformed = np.sinh(grid)[:, None] * cofactor
    decades = LOGICLE_DECADES * logicle(untransformed, [0], top, LOGICLE_DECADES, width, 0)[:, 0]
    return decades[:-1].astype(np.float32), np.diff(decades).astype(np.float32)


def _convert_arcsinh_to_logicle(values: Float32Array, marker: Marker) -> Float32Array:
    """Return the logicle of `marker` for arcsinh `values`, by linear interpolation in its table."""
    decades, increments = _build_logicle_table(marker.logicle_t, marker.logicle_w, get_cofactor(marker))
    positions = (values + LOGICLE_GRID_LIMIT) / LOGICLE_GRID_STEP
    indices = np.clip(positions.astype(np.int32), 0, len(increments) - 1)
    return decades.take(indices) + increments.take(indices) * (positions - indices.astype(np.float32))


class PanelTransform:
    """The transforms for cells whose columns are `markers`. Logicle values are in decades, from 0 to 4.5."""

    def __init__(self, markers: Sequence[Marker]):
        self._logicle_markers = {
            column: marker for column, marker in enumerate(markers) if marker.transform == "logicle"
        }
        self._untransformed_columns = [
            column for column, marker in enumerate(markers) if marker.transform == "none"
        ]
        cofactors = [get_cofactor(marker) for marker in markers]
        reciprocals = 1 / np.array(cofactors, np.float32)
        # NumPy multiplies by a scalar faster than by a short row.
        self._scale_factors = reciprocals[0] if len(set(cofactors)) == 1 else reciprocals

    def transform_in_place(self, cells: Float32Array) -> None:
        """Replace the compensated values in `cells` (C-contiguous, cells × markers) by their transformed values."""
        if len(self._untransformed_columns) == cells.shape[1]:
            return
        untransformed_values = cells[:, self._untransformed_columns]
        with np.errstate(all="ignore"):  # NaN and infinity pass through, for the caller to report
            cells *= self._scale_factors
            apply_arcsinh(cells)
            for column, marker in self._logicle_markers.items():
                cells[:, column] = _convert_arcsinh_to_logicle(cells[:, column], marker)
        cells[:, self._untransformed_columns] = untransformed_values
