"""Seeded subsampling of cells that does not depend on the order of samples or of events."""

import hashlib

import numpy as np
from numpy.typing import ArrayLike

from halx.numerics.arrays import Int64Array


def create_sample_rng(seed: int, name: str) -> np.random.Generator:
    """Return a generator seeded by `seed` and a sample's `name`, and so independent of the other samples."""
    name_hash = int.from_bytes(hashlib.sha256(name.encode()).digest()[:8])
    return np.random.default_rng([seed, name_hash])


def subsample_rows(row_count: int, size: int, rng: np.random.Generator) -> Int64Array:
    """Return `min(size, row_count)` ascending indices below `row_count`, sampled without replacement."""
    if size >= row_count:
        return np.arange(row_count)
    return np.sort(rng.choice(row_count, size, replace=False, shuffle=False))


def allocate_equal_quotas(sizes: ArrayLike, total: int) -> Int64Array:
    """Divide `total` cells equally among samples of `sizes` cells. Larger samples cover any shortfall."""
    sample_sizes = np.asarray(sizes, dtype=np.int64)
    quotas = np.zeros_like(sample_sizes)
    remaining_cells = total
    for rank, sample in enumerate(np.argsort(sample_sizes, kind="stable")):
        quotas[sample] = min(sample_sizes[sample], remaining_cells // (len(sample_sizes) - rank))
        remaining_cells -= int(quotas[sample])
    return quotas
