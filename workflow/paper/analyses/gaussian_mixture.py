"""Simulated cells from a mixture of Gaussians. The HAL-x paper gives the sizes of its own, but not their shape."""

import numpy as np
from numpy.typing import NDArray

POPULATION_COUNT = 20
MARKER_COUNT = 30
CENTRE_SD = 2.0  # each population has unit variance
CHUNK_SIZE = 2**16


def simulate_gaussian_cells(
    cell_count: int, seed: int = 0, marker_count: int = MARKER_COUNT, population_count: int = POPULATION_COUNT
) -> tuple[NDArray[np.float32], NDArray[np.int16]]:
    """Return cells of shape (`cell_count`, `marker_count`) in random order, and their populations, from 1.

    The `population_count` centres are scaled so that their separation does not grow with `marker_count`.
    """
    rng = np.random.default_rng(seed)
    centres = rng.normal(
        0, CENTRE_SD * np.sqrt(MARKER_COUNT / marker_count), (population_count, marker_count)
    ).astype(np.float32)
    labels = rng.integers(population_count, size=cell_count, dtype=np.int16)
    cells = rng.standard_normal((cell_count, marker_count), np.float32)
    for start in range(0, cell_count, CHUNK_SIZE):
        cells[start : start + CHUNK_SIZE] += centres[labels[start : start + CHUNK_SIZE]]
    return cells, labels + np.int16(1)


def get_downsample_size(cell_count: int) -> int:
    """Return the paper's downsample size for methods that can predict.

    It is 1% of `cell_count`, but 10% of 1,000 cells and 0.5% of 10⁷.
    """
    return cell_count // 200 if cell_count >= 10**7 else max(cell_count // 100, 100)
