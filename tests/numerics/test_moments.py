"""Moments and quantiles, against NumPy."""

import numpy as np
import pytest

from halx.numerics.moments import Moments, compute_quantiles


def test_moments_of_chunks_sum_to_the_moments_of_all_cells():
    cells = np.random.default_rng(0).normal(1e6, [1, 5, 0.01], (5000, 3))
    restored_moments = Moments.from_arrays(Moments.from_cells(cells[7:]).to_arrays())
    total = Moments.from_cells(cells[:0]) + Moments.from_cells(cells[:7]) + restored_moments
    assert total.count == 5000
    np.testing.assert_allclose(total.mean, cells.mean(axis=0))
    np.testing.assert_allclose(total.variance, cells.var(axis=0), rtol=1e-6)


@pytest.mark.parametrize("cell_count", [1, 2, 1000])
def test_quantiles_match_numpy(cell_count):
    cells = np.random.default_rng(cell_count).normal(size=(cell_count, 3))
    probabilities = [0, 0.001, 0.5, 0.77, 1]
    np.testing.assert_allclose(
        compute_quantiles(cells, probabilities), np.quantile(cells, probabilities, axis=0)
    )
