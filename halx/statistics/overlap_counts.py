"""The fraction of cells in the intersection of any two populations, within and between sources."""

from collections.abc import Sequence
from itertools import combinations_with_replacement
from pathlib import Path

import numpy as np

from halx.io.archive import write_archive
from halx.numerics.arrays import Float64Array
from halx.populations.model import count_cells
from halx.populations.source_files import SourceFiles
from halx.populations.store import read_leaves, read_populations

MAX_CELLS_PER_SAMPLE = 200_000  # evenly spaced


def write_population_overlaps(sources: Sequence[SourceFiles], samples: Sequence[str], shared: Path) -> None:
    """Write to `shared` the fraction of cells in each pair of populations, averaged over `samples`.

    The matrix has the shape (populations, populations), with the populations in the order of `sources`.
    """
    populations = [read_populations(source.populations) for source in sources]
    leaf_overlaps = _compute_leaf_overlaps(sources, [source.n_leaves for source in populations], samples)
    blocks = {}
    for (row, column), leaf_overlap in leaf_overlaps.items():
        leaf_by_population = count_cells(leaf_overlap, populations[column].list_distinct())  # type: ignore[arg-type]
        block = count_cells(leaf_by_population.T, populations[row].list_distinct()).T.astype(float)
        blocks[column, row] = block.T
        blocks[row, column] = block
    source_indices = range(len(sources))
    overlaps = np.block([[blocks[row, column] for column in source_indices] for row in source_indices])
    write_archive(shared, {}, {"shared": overlaps})


def _compute_leaf_overlaps(
    sources: Sequence[SourceFiles], dimensions: Sequence[int], samples: Sequence[str]
) -> dict[tuple[int, int], Float64Array]:
    """Return, by pair of indices into `sources`, the mean fraction of cells in each pair of their leaves.

    `dimensions` has each source's number of leaves, which gives the shapes of the matrices.
    """
    overlaps = {
        (row, column): np.zeros((dimensions[row], dimensions[column]))
        for row, column in combinations_with_replacement(range(len(sources)), 2)
    }
    for sample in samples:
        leaves = [read_leaves(source.labels, sample) for source in sources]
        retained_rows = np.flatnonzero(np.all([source_leaves >= 0 for source_leaves in leaves], axis=0))
        subsample_rows = retained_rows[:: len(retained_rows) // MAX_CELLS_PER_SAMPLE + 1]
        cell_weight = 1 / max(len(subsample_rows), 1) / len(samples)
        for (row, column), overlap in overlaps.items():
            row_offsets = leaves[row][subsample_rows].astype(np.int64) * dimensions[column]
            np.add.at(overlap.reshape(-1), row_offsets + leaves[column][subsample_rows], cell_weight)
    return overlaps
