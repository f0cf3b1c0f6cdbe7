"""The scales of Gating-ML 2.0 and FlowJo, on arrays. Each maps the range of its plot to 0 to 1."""

import math
from functools import lru_cache

import numpy as np
from flowutils import transforms

from halx.numerics.arrays import Float64Array, Int16Array, UInt32Array
from halx.numerics.kernels import compile_kernel
from halx.preprocessing.gates.model import UNBOUNDED, Scale

BIEX_CHANNEL_COUNT = 4096
DROPPED_BITS = 14  # of a float32; the remaining bits index a value's first table entry


def apply_scale(scale: Scale | None, values: Float64Array) -> Float64Array:
    """Return `values` in the display units of `scale`."""
    if scale is None or not len(values):
        return values
    scaled = _apply_curve(scale, values)
    return scaled if scale.bounds == UNBOUNDED else scaled.clip(*scale.bounds)


def _apply_curve(scale: Scale, values: Float64Array) -> Float64Array:
    """Return `values` transformed to display units by the function of `scale`."""
    parameters = dict(scale.parameters)
    match scale.kind:
        case "linear":
            return (values - parameters["minRange"]) / (parameters["maxRange"] - parameters["minRange"])
        case "flin":
            return (values + parameters["A"]) / (parameters["T"] + parameters["A"])
        case "log":
            return _compute_log(values / parameters["offset"]) / parameters["decades"]
        case "flog":
            return _compute_log(values / parameters["T"]) / parameters["M"] + 1
        case "biex":
            table, start_indices = _build_biex_lookup(scale)
            bits = values.astype(np.float32).view(np.uint32)
            return _interpolate_index(values, bits, table, start_indices) / BIEX_CHANNEL_COUNT
    function = {"fasinh": transforms.asinh, "logicle": transforms.logicle, "hyperlog": transforms.hyperlog}
    arguments = {name.lower(): value for name, value in parameters.items()}
    is_finite = np.isfinite(values)  # an open bound or a ratio may be infinite
    scaled = function[scale.kind](np.where(is_finite, values, 0), channel_indices=None, **arguments)
    return np.where(is_finite, scaled, values)


def _compute_log(values: Float64Array) -> Float64Array:
    """Return log10, with a value at or below zero placed below every positive value."""
    with np.errstate(divide="ignore"):
        return np.log10(np.maximum(values, 0))


def build_biex_table(
    top: float, extra_decades: float, width_basis: float, positive_decades: float
) -> Float64Array:
    """Return the channel value at each of the 4,097 display channels of FlowJo's biexponential scale.

    The curve is a difference of two exponentials, mirrored about the channel of zero.
    """
    from scipy.special import lambertw

    width = math.log10(-width_basis)
    negative_decades = max(extra_decades, 0) + width / 2
    decades = positive_decades - width / 2
    zero_channel = int(negative_decades * BIEX_CHANNEL_COUNT / (negative_decades + decades))
    zero_channel = min(zero_channel, BIEX_CHANNEL_COUNT // 2)
    if zero_channel:
        decades = negative_decades * BIEX_CHANNEL_COUNT / zero_channel
    relative_width = width / (2 * decades)
    rising_rate = falling_rate = math.log(10) * decades
    if relative_width:
        # The logicle condition, 2 ln(falling / rising) + width (rising + falling) = 0, solved for `falling`.
        half_product = relative_width * rising_rate / 2
        falling_rate = 2 / relative_width * lambertw(half_product * math.exp(-half_product)).real
    positions = np.arange(BIEX_CHANNEL_COUNT + 1) / (BIEX_CHANNEL_COUNT + 1)
    log_weight = (rising_rate + falling_rate) * (relative_width + negative_decades / decades)
    curve = np.exp(rising_rate * positions) - np.exp(log_weight - falling_rate * positions)
    table: Float64Array = (curve - curve[zero_channel]) * top * math.exp(-rising_rate)
    table[:zero_channel] = -table[2 * zero_channel : zero_channel : -1]
    return table


@lru_cache(maxsize=128)
def _build_biex_lookup(scale: Scale) -> tuple[Float64Array, Int16Array]:
    """Return the table, and the index at which to start searching it for each leading bit pattern."""
    table = build_biex_table(*(value for _, value in scale.parameters))
    bit_patterns = np.arange(2 ** (32 - DROPPED_BITS), dtype=np.uint32) << DROPPED_BITS
    with np.errstate(invalid="ignore"):  # some of the bit patterns are NaN
        values = np.nan_to_num(bit_patterns.view(np.float32).astype(float))
    start_indices = (np.searchsorted(table, values) - 1).clip(0, len(table) - 2)
    return table, start_indices.astype(np.int16)


@compile_kernel(nogil=True, error_model="numpy")
def _interpolate_index(
    values: Float64Array, bits: UInt32Array, table: Float64Array, start_indices: Int16Array
) -> Float64Array:
    """Return each value's fractional index in the increasing `table`, clipped to its ends."""
    indices = np.empty(len(values))
    last_index = len(table) - 2
    for row in range(len(values)):
        value = min(max(values[row], table[0]), table[-1])
        index = np.int64(start_indices[bits[row] >> DROPPED_BITS])
        while index > 0 and table[index] > value:
            index -= 1
        while index < last_index and table[index + 1] < value:
            index += 1
        indices[row] = index + (value - table[index]) / (table[index + 1] - table[index])
    return indices
