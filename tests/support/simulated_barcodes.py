"""Simulated cells whose populations form a grid, as barcodes do."""

import numpy as np

from halx.numerics.arrays import Float32Array, Int64Array


def simulate_barcodes(cell_count: int, seed: int) -> tuple[Float32Array, Int64Array]:
    """Return `cell_count` × 3 cells, and each cell's mode, numbered from 1.

    The modes form a 5 × 4 grid, 6 SD apart in two channels; the third channel is noise. Each mode in the grid's
    first row has about 0.3% of the cells.
    """
    rng = np.random.default_rng(seed)
    weights = np.concatenate([np.full(5, 0.003), rng.uniform(0.025, 0.075, 15)])
    modes = rng.choice(20, cell_count, p=weights / weights.sum())
    centres = 6 * np.column_stack([modes % 5, modes // 5, np.zeros(cell_count)])
    cells = (centres + rng.normal(size=(cell_count, 3))) * [1, 2, 2]
    return cells.astype(np.float32), modes + 1
