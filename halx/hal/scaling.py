"""Centring and scaling of markers, robust to a few extreme values."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import DTypeLike, NDArray

from halx.errors import HalxError
from halx.hal.settings import SCALING_METHODS, validate_choice
from halx.numerics.arrays import Float32Array, Float64Array
from halx.numerics.moments import BLOCK_ROWS, Moments

MAX_SCALED_VALUE = 1e6  # standard deviations; the square of a much larger value would overflow float32
MAX_VARIANCE_INFLATION = 4  # the ratio of a marker's variance to its variance after clipping


def clip_outliers(cells: NDArray, dtype: DTypeLike = np.float32) -> NDArray:
    """Return `cells` (cells, markers) as `dtype`, clipped to each marker's 1–99% range plus a margin.

    The margin is twice the widest such range. One extreme event, such as over-compensation produces, would
    otherwise dominate the within-leaf covariance.
    """
    sorted_values = np.sort(cells[:: len(cells) // 4000 + 1], axis=0)
    tail_count = len(sorted_values) // 100
    low = sorted_values[tail_count]
    high = sorted_values[-1 - tail_count]
    margin = 2 * (high - low).max() or np.inf
    return np.clip(cells, low - margin, high + margin, out=np.empty(cells.shape, dtype))


def is_dominated_by_outliers(moments: Moments, cells: NDArray) -> bool:
    """Return whether outliers account for most of any marker's variance in `moments`.

    `cells` (cells, markers) is a sample of the cells that `moments` summarises.
    """
    clipped_cells = clip_outliers(cells[:: len(cells) // 20_000 + 1], np.float64)
    clipped_variance = Moments.from_cells(clipped_cells).variance
    return not (moments.variance <= MAX_VARIANCE_INFLATION * clipped_variance + clipped_variance.mean()).all()


@dataclass(frozen=True, eq=False)
class Scaling:
    """Scaled value = (value − centre) / scale. Both fields have shape (markers,)."""

    centre: Float64Array
    scale: Float64Array

    @classmethod
    def from_cells(cls, cells: NDArray, method: str, moments: Moments | None = None) -> Self:
        """Fit by `method` to `cells` (cells, markers), or to the `moments` of the cohort that they sample.

        If outliers dominate the moments, fit to the clipped `cells`.
        """
        with np.errstate(all="ignore"):  # the square of an extreme value may overflow
            moments = moments or Moments.from_cells(cells)
            if len(cells) and is_dominated_by_outliers(moments, cells):
                moments = Moments.from_cells(clip_outliers(cells, np.float64))
        return cls.from_moments(moments, method)

    @classmethod
    def from_moments(cls, moments: Moments, method: str) -> Self:
        """Fit to `moments`. The `method` "per_marker" gives z-scores.

        "pooled" uses one scale, at which the non-constant markers have a mean variance of 1.
        """
        validate_choice("The scaling", method, SCALING_METHODS)
        if moments.count == 0:
            raise HalxError("There are no cells to scale. Check that the pre-gates leave some.")
        variance = moments.variance
        is_variable = variance > 0
        pooled_variance = np.sort(variance[is_variable]).mean() if is_variable.any() else 1.0
        uses_marker_variance = is_variable & (method == "per_marker")
        return cls(moments.mean, np.sqrt(np.where(uses_marker_variance, variance, pooled_variance)))

    def scale_cells(self, cells: NDArray) -> Float32Array:
        """Return `cells` (cells, markers) scaled, and clipped to ±`MAX_SCALED_VALUE`."""
        scaled_cells = np.empty(cells.shape, dtype=np.float32)
        for start in range(0, len(cells), BLOCK_ROWS):
            block = cells[start : start + BLOCK_ROWS] - self.centre
            block *= 1 / self.scale
            block.clip(-MAX_SCALED_VALUE, MAX_SCALED_VALUE, out=scaled_cells[start : start + BLOCK_ROWS])
        return scaled_cells

    def to_arrays(self) -> dict[str, NDArray]:
        """Return the fields as the named arrays of an archive."""
        return {"centre": self.centre, "scale": self.scale}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> Self:
        """Rebuild the scaling from the `arrays` of `to_arrays`."""
        return cls(arrays["centre"], arrays["scale"])
