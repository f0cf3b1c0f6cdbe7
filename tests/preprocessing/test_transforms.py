"""The float32 arcsinh, with NumPy's float64 arcsinh as the truth."""

import os
import subprocess
import sys

import numpy as np
from numpy.testing import assert_array_equal

from halx.preprocessing.transforms import compute_arcsinh


def generate_finite_values(count=200_000):
    """Return about `count` float32 values with random bits, which cover every exponent and both signs."""
    values = np.random.default_rng(0).integers(2**32, size=count, dtype=np.uint32).view(np.float32)
    return values[np.isfinite(values)]


def test_arcsinh_is_accurate_to_float32_rounding_at_every_magnitude():
    limits = np.finfo(np.float32)
    extremes = np.float32([limits.smallest_subnormal, limits.tiny, 2.0**-12, 1, limits.max])
    values = np.concatenate([generate_finite_values(), extremes, -extremes])
    actual = compute_arcsinh(values)
    errors_in_ulps = np.abs(actual - np.arcsinh(values.astype(np.float64))) / np.spacing(np.abs(actual))
    assert errors_in_ulps.max() < 0.5001


def test_arcsinh_preserves_signed_zeros_infinities_and_nan():
    values = np.tile(np.float32([0.0, -0.0, np.inf, -np.inf, np.nan]), 20)
    assert compute_arcsinh(values).tobytes() == values.tobytes()


def test_arcsinh_does_not_depend_on_the_shape_or_layout_of_its_input():
    values = generate_finite_values()[:990].reshape(30, 33)
    expected = compute_arcsinh(values)
    assert_array_equal(compute_arcsinh(values.T), expected.T)
    assert_array_equal(compute_arcsinh(values[3:4, ::5]), expected[3:4, ::5])
    assert compute_arcsinh(values[:0]).shape == (0, 33)


def test_arcsinh_gives_identical_bits_on_a_processor_without_simd_extensions(tmp_path):
    values = generate_finite_values()
    program = (
        "import sys, numpy as np; from halx.preprocessing.transforms import compute_arcsinh; "
        "sys.stdout.buffer.write(compute_arcsinh(np.frombuffer(sys.stdin.buffer.read(), np.float32)).tobytes())"
    )
    simd_extensions = np.show_config(mode="dicts")["SIMD Extensions"].get("found", [])
    environment = os.environ | {
        "NPY_DISABLE_CPU_FEATURES": " ".join(simd_extensions),
        "NUMBA_CPU_NAME": "generic",
        "NUMBA_CACHE_DIR": str(tmp_path),
    }
    output = subprocess.check_output([sys.executable, "-c", program], input=values.tobytes(), env=environment)
    assert output == compute_arcsinh(values).tobytes()
