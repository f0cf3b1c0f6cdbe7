"""The scaling methods, against scikit-learn and NumPy."""

import numpy as np
from sklearn.preprocessing import StandardScaler

from halx.hal.scaling import Scaling
from halx.numerics.moments import Moments


def fit_and_scale(cells, method):
    """Return `cells` scaled by `method`, fitted to their moments."""
    return Scaling.from_moments(Moments.from_cells(cells), method).scale_cells(cells)


def test_per_marker_scaling_is_the_z_score(cells):
    np.testing.assert_allclose(
        fit_and_scale(cells, "per_marker"), StandardScaler().fit_transform(cells), atol=1e-5
    )


def test_pooled_scaling_preserves_the_ratios_of_standard_deviations(cells):
    expected_sds = cells.std(axis=0) / np.sqrt(cells.var(axis=0).mean())
    np.testing.assert_allclose(fit_and_scale(cells, "pooled").std(axis=0), expected_sds, rtol=1e-4)


def test_constant_marker_scales_to_zero():
    cells = np.column_stack([np.arange(5000.0), np.full(5000, 0.1)])
    assert not fit_and_scale(cells, "per_marker")[:, 1].any()
