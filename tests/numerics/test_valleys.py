"""Valley searches, against closed forms."""

import numpy as np
import pytest
from scipy.stats import norm

from halx.numerics.valleys import find_valley, has_valley

BIN_CENTRES = np.arange(0.5, 200)


def test_valley_of_two_equal_normals_has_the_analytic_position_and_depth():
    counts = 10_000 * (norm.pdf(BIN_CENTRES, 80.5, 8) + norm.pdf(BIN_CENTRES, 120.5, 8))
    valley = find_valley(counts, 6.0, 0)
    # Smoothing by a standard deviation of 6 widens each normal from 8 to 10.
    smoothed_density = norm.pdf(BIN_CENTRES, 80.5, 10) + norm.pdf(BIN_CENTRES, 120.5, 10)
    assert valley.position == 100.5
    assert valley.depth == pytest.approx(1 - smoothed_density[100] / smoothed_density.max(), abs=1e-3)
    assert 80.5 < valley.basin_start < valley.position < valley.basin_end < 120.5
    assert find_valley(counts, 6.0, 125).z_score == 0


def test_single_normal_has_no_valley():
    assert find_valley(10_000 * norm.pdf(BIN_CENTRES, 100, 15), 3.0, 0).z_score == 0


@pytest.mark.parametrize(
    ("counts", "expected"),
    [([100, 30, 500], True), ([100, 45, 500], False), ([10, 3, 50], False), ([10, 100, 500], False)],
    ids=["deep", "shallow", "not significant", "monotonic"],
)
def test_valley_must_be_deep_and_significant_against_the_lower_peak(counts, expected):
    assert has_valley(np.array(counts, float), 0, 3, 0.4, 4.0) == expected
