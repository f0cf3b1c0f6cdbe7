"""Compensation of spillover between fluorescence channels."""

import math
from functools import lru_cache

import numpy as np

from halx.errors import HalxError
from halx.numerics.arrays import Float64Array

# BLAS may round differently for another shape, so every matrix product has this many rows.
ROWS_PER_PRODUCT = 128
MAX_CONDITION_NUMBER = 1e8


@lru_cache(maxsize=64)
def compute_unmixing_matrix(matrix: tuple[tuple[float, ...], ...]) -> Float64Array:
    """Return the inverse of a spillover `matrix` (dyes × channels). Raise HalxError if it is ill-conditioned."""
    if not np.isfinite(matrix).all() or np.linalg.cond(matrix) > MAX_CONDITION_NUMBER:
        raise HalxError("the spillover matrix cannot be inverted. Compute it again from the controls")
    return np.linalg.inv(matrix).astype(np.float64, copy=False)


def compensate_events(values: np.ndarray, unmixing: np.ndarray) -> Float64Array:
    """Return each dye's signal (events × dyes) from `values` (events × channels) and the `unmixing` matrix."""
    channel_count = len(unmixing)
    product_count = math.ceil(len(values) / ROWS_PER_PRODUCT)
    padded_values = np.zeros((product_count, ROWS_PER_PRODUCT, channel_count))
    padded_values.reshape(-1, channel_count)[: len(values)] = values
    return (padded_values @ unmixing).reshape(-1, channel_count)[: len(values)]
