"""A gate file's matrix as a square spillover matrix over the file's channels. Nothing here needs NumPy."""

import math
from collections.abc import Sequence
from functools import lru_cache

from halx.cohort.spillover import Spillover
from halx.preprocessing.gates.model import Matrix, Rows

MIN_PIVOT = 1e-12


@lru_cache(maxsize=64)
def convert_to_spillover(matrix: Matrix) -> Spillover | None:
    """Return the spillover whose inverse puts each dye's signal in its own detector's channel.

    Return None if `matrix` is singular, or if its dyes do not each have a detector of their own.
    """
    try:
        spectra = _compute_pseudoinverse(matrix.coefficients) if matrix.is_inverted else matrix.coefficients
        dye_indices = {_find_detector(matrix, index, row): index for index, row in enumerate(spectra)}
        size = len(matrix.detectors)
        if len(dye_indices) < len(matrix.dyes):
            return None
        if len(dye_indices) == size:
            return Spillover(matrix.detectors, tuple(spectra[dye_indices[row]] for row in range(size)))
        # A spectral matrix has detectors without a dye, whose channels keep their values.
        unmixing = _compute_pseudoinverse(spectra)
        square_unmixing = [
            [
                weights[dye_indices[column]] if column in dye_indices else row == column
                for column in range(size)
            ]
            for row, weights in enumerate(unmixing)
        ]
        return Spillover(matrix.detectors, _invert_matrix(square_unmixing))
    except ZeroDivisionError:
        return None


def _find_detector(matrix: Matrix, dye_index: int, spectrum: Sequence[float]) -> int:
    """Return the detector that has the dye's name, or else the one that its spectrum is normalised to."""
    if matrix.dyes[dye_index] in matrix.detectors:
        return matrix.detectors.index(matrix.dyes[dye_index])
    return min(range(len(spectrum)), key=lambda index: (abs(spectrum[index] - 1), index != dye_index))


def _compute_pseudoinverse(rows: Rows) -> Rows:
    """Return the Moore-Penrose pseudoinverse of the full-rank matrix `rows`."""
    if len(rows) > len(rows[0]):
        return _transpose_matrix(_compute_pseudoinverse(_transpose_matrix(rows)))
    gram_inverse = _invert_matrix([[math.sumprod(left, right) for right in rows] for left in rows])
    return tuple(
        tuple(math.sumprod(column, row) for row in gram_inverse) for column in _transpose_matrix(rows)
    )


def _transpose_matrix(rows: Rows) -> Rows:
    """Return the transpose of the matrix `rows`."""
    return tuple(zip(*rows, strict=True))


def _invert_matrix(rows: Sequence[Sequence[float]]) -> Rows:
    """Gauss-Jordan elimination with partial pivoting. Raise ZeroDivisionError if `rows` is singular."""
    size = len(rows)
    augmented = [[*row, *(index == column for column in range(size))] for index, row in enumerate(rows)]
    for column in range(size):
        pivot_index = max(range(column, size), key=lambda index: abs(augmented[index][column]))
        pivot = augmented[pivot_index][column]
        if abs(pivot) < MIN_PIVOT:
            raise ZeroDivisionError("the matrix is singular")
        pivot_row = [value / pivot for value in augmented[pivot_index]]
        augmented[pivot_index] = augmented[column]
        augmented = [
            [value - row[column] * pivot_value for value, pivot_value in zip(row, pivot_row, strict=True)]
            for row in augmented
        ]
        augmented[column] = pivot_row
    return tuple(tuple(row[size:]) for row in augmented)
