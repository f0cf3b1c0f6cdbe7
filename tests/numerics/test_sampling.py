"""Quotas and seeded subsampling."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from halx.numerics.sampling import allocate_equal_quotas, create_sample_rng, subsample_rows


@settings(derandomize=True)
@given(st.lists(st.integers(0, 1000), min_size=1, max_size=12), st.integers(0, 5000))
def test_quotas_are_equal_unless_limited_by_sample_size(sizes, total):
    quotas = allocate_equal_quotas(sizes, total)
    assert quotas.sum() == min(total, sum(sizes))
    assert (quotas <= sizes).all()
    assert (quotas[quotas < sizes] >= quotas.max() - 1).all()


def test_subsampled_rows_are_uniform_and_determined_by_the_sample_name():
    rows = subsample_rows(100_000, 4000, create_sample_rng(0, "a"))
    assert (np.diff(rows) > 0).all()
    quarter_counts, _ = np.histogram(rows, 4, (0, 100_000))
    assert quarter_counts.min() > 900
    assert np.array_equal(rows, subsample_rows(100_000, 4000, create_sample_rng(0, "a")))
    assert not np.array_equal(rows, subsample_rows(100_000, 4000, create_sample_rng(0, "b")))
