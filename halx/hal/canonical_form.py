"""A form of the training cells that is invariant to marker order and to uniform duplication of rows."""

import numpy as np

from halx.numerics.arrays import Float32Array, IndexArray

MIN_DEDUPLICATED_CELLS = 300


def sort_columns_by_value(cells: Float32Array) -> tuple[Float32Array, IndexArray]:
    """Return `cells` (cells, markers) with its columns in lexicographic order of value, and that order.

    Rounding depends on summation order and the embedding amplifies it, so a reordered panel would otherwise act
    like a different seed.
    """
    column_order = np.lexsort(cells[:: len(cells) // 256 + 1])
    return cells.take(column_order, axis=1), column_order


def find_deduplicated_rows(cells: Float32Array) -> IndexArray | slice:
    """Return the rows of `cells` to train on: one in m copies of each cell, where m is the median copy count.

    Copies of a cell would otherwise form a dense cluster. Proportions are preserved, so a true point mass, such as
    the cells that are zero in every marker, remains one.
    """
    hash_coefficients = np.random.default_rng(0).integers(2**64, size=cells.shape[1], dtype=np.uint64)
    row_hashes = cells.view(np.uint32) @ hash_coefficients
    _, copy_counts = np.unique(row_hashes, return_counts=True)
    stride = min(int(np.median(copy_counts)), len(cells) // MIN_DEDUPLICATED_CELLS)
    if stride <= 1:
        return slice(None)
    return np.sort(np.argsort(row_hashes, kind="stable")[::stride])
