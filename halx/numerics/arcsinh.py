"""An arcsinh of float32 values that gives the same bits on every processor.

NumPy's arcsinh and log select an implementation by instruction set, and these round differently, so the nodes of a
mixed cluster would disagree. This kernel uses only integer operations, +, −, ×, ÷ and the square root, whose results
IEEE 754 defines exactly. It must not be compiled with `fastmath`, which fuses and reorders operations.
"""

import math

import numpy as np

from halx.numerics.arrays import Float32Array
from halx.numerics.kernels import compile_kernel

LINEAR_LIMIT = 2.0**-12  # below this magnitude, arcsinh(x) rounds to x in float32
LOG_2 = 0.6931471805599453
MANTISSA_BITS = 52  # of a float64
SQRT_HALF_BITS = int(np.float64(math.sqrt(0.5)).view(np.int64))


@compile_kernel(nogil=True, error_model="numpy")
def apply_arcsinh(values: Float32Array) -> None:
    """Replace the elements of the one-dimensional array `values` by their arcsinh. NaN and infinity are unchanged.

    The result is computed in float64, with a relative error below 1e-11, and then rounded to float32.
    """
    for index in range(len(values)):
        value = np.float64(values[index])
        magnitude = abs(value)
        result = _compute_log(magnitude + math.sqrt(magnitude * magnitude + 1))
        # A selection, not a branch, so that the loop is vectorised. NaN fails both comparisons.
        is_computed = (magnitude >= LINEAR_LIMIT) & (magnitude < math.inf)
        values[index] = math.copysign(result, value) if is_computed else value


@compile_kernel(inline="always", error_model="numpy")
def _compute_log(value: float) -> float:
    """Return the natural logarithm of a finite `value` that is at least 1."""
    # value = mantissa × 2^exponent, with the mantissa from √½ to √2.
    bits = np.float64(value).view(np.int64)
    exponent = (bits - SQRT_HALF_BITS) >> MANTISSA_BITS
    mantissa = np.int64(bits - (exponent << MANTISSA_BITS)).view(np.float64)
    # log(mantissa) = 2 artanh(ratio) = 2 (ratio + ratio³/3 + ratio⁵/5 + ...), with |ratio| < 0.172.
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    fourth_power = square * square
    high_terms = (2 / 9 + square * (2 / 11)) + fourth_power * (2 / 13)
    series = (2 + square * (2 / 3)) + fourth_power * ((2 / 5 + square * (2 / 7)) + fourth_power * high_terms)
    return np.int32(exponent) * LOG_2 + ratio * series
