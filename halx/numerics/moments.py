"""Per-marker means and variances that can be combined across blocks and files, and per-marker quantiles."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from halx.numerics.arrays import Float64Array

BLOCK_ROWS = 2048  # a float64 copy of this many rows stays in the CPU cache


@dataclass(frozen=True, eq=False)
class Moments:
    """The mean of `count` cells, and their sum of squared deviations from it. Both have shape (markers,)."""

    count: int
    mean: Float64Array
    sum_of_squares: Float64Array

    @classmethod
    def from_cells(cls, cells: NDArray) -> Moments:
        """Compute the moments of `cells` (cells, markers) in float64, block by block."""
        total = cls(0, np.zeros(cells.shape[1]), np.zeros(cells.shape[1]))
        for start in range(0, len(cells), BLOCK_ROWS):
            block = np.array(cells[start : start + BLOCK_ROWS], dtype=np.float64, order="C")
            # With one cell as the origin, a constant marker has a variance of exactly 0, not a rounding error.
            origin = block[0].copy()
            block -= origin
            sums = np.einsum("ij->j", block)
            sum_of_squares = np.einsum("ij,ij->j", block, block) - sums**2 / len(block)
            total += cls(len(block), origin + sums / len(block), np.maximum(sum_of_squares, 0))
        return total

    def __add__(self, other: Moments) -> Moments:
        """Return the moments of the union of these cells and those of `other`."""
        if not (self.count and other.count):
            return self if self.count else other
        count = self.count + other.count
        mean_difference = other.mean - self.mean
        between_sum_of_squares = mean_difference**2 * (self.count * other.count / count)
        return Moments(
            count,
            self.mean + mean_difference * (other.count / count),
            self.sum_of_squares + other.sum_of_squares + between_sum_of_squares,
        )

    @property
    def variance(self) -> Float64Array:
        """The population variance, of shape (markers,); 0 if there are no cells."""
        return self.sum_of_squares / max(self.count, 1)

    def to_arrays(self) -> dict[str, NDArray]:
        """Return the fields as the named arrays of an archive."""
        return {"count": np.array(self.count), "mean": self.mean, "squares": self.sum_of_squares}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> Self:
        """Rebuild the moments from the `arrays` of `to_arrays`."""
        return cls(int(arrays["count"]), arrays["mean"], arrays["squares"])


def compute_quantiles(cells: NDArray, probabilities: ArrayLike) -> Float64Array:
    """Return `np.quantile(cells, probabilities, axis=0)`, of shape (probabilities, markers).

    Sorting each marker's values is several times faster than NumPy's selection algorithm.
    """
    sorted_values = np.sort(cells.T.copy())
    ranks = np.asarray(probabilities) * (len(cells) - 1)
    lower_values = sorted_values[:, np.floor(ranks).astype(int)]
    upper_values = sorted_values[:, np.ceil(ranks).astype(int)]
    return (lower_values + (upper_values - lower_values) * (ranks % 1)).T
