"""Singlets in flow cytometry, by the width of the scatter pulse at a given area."""

import math
from collections.abc import Sequence

import numpy as np

from halx.numerics.arrays import BoolArray
from halx.preprocessing.cleaning.fits import PulseWidthFit, ScatterSingletFit
from halx.preprocessing.cleaning.gate_bounds import (
    MIN_SAMPLE_EVENTS,
    ChannelValues,
    Projection,
    SamplePregate,
    count_events,
    pool_samples,
)

DIRECTIONS = ("fsc", "ssc")
MAX_KNOTS = 12
MIN_EVENTS_PER_KNOT = 50
# Of log width against log area. A larger cell's pulse is wider too, but by a smaller power than a doublet's.
MAX_WIDTH_SLOPE = 0.35
MAX_EXCESS_WIDTH_SD = 4
MIN_WIDTH_TOLERANCE = math.log(1.1)  # for instruments with very uniform pulses


def fit_scatter_singlets(samples: Sequence[ChannelValues]) -> ScatterSingletFit:
    """Fit the singlets' pulse width to the pooled `samples`, in each scatter direction that they all have."""
    channels = pool_samples(samples)
    return {
        direction: _fit_pulse_width(channels, direction)
        for direction in DIRECTIONS
        if f"{direction} a" in channels
    }


def build_scatter_singlet_gate(sample: ChannelValues, fit: ScatterSingletFit) -> SamplePregate:
    """Return the gate for `sample`, with the widths in the cohort's `fit` centred on the sample's median."""
    directions = [
        direction for direction in DIRECTIONS if direction in fit and fit[direction]["role"] in sample
    ]

    def compute_excess_width(channels: ChannelValues, direction: str) -> np.ndarray:
        """Return each event's log pulse width in `direction` minus that of a singlet of the same area."""
        curve = fit[direction]
        singlet_widths = np.interp(_compute_log(channels[f"{direction} a"]), curve["knots"], curve["usual"])
        return _compute_log_width(channels, direction, curve["role"], curve["is_height"]) - singlet_widths

    # Area scaling and flow rate differ between runs, and shift every width equally.
    has_enough_events = count_events(sample) >= MIN_SAMPLE_EVENTS
    max_excess = {}
    for direction in directions:
        centre = (
            np.median(compute_excess_width(sample, direction))
            if has_enough_events
            else fit[direction]["centre"]
        )
        max_excess[direction] = fit[direction]["limit"] + centre

    def compute_mask(channels: ChannelValues) -> BoolArray:
        """Return a mask of the events in `channels` within the excess width limit in every direction."""
        is_singlet = np.ones(count_events(channels), bool)
        for direction in directions:
            is_singlet &= compute_excess_width(channels, direction) <= max_excess[direction]
        return is_singlet

    def project_events(channels: ChannelValues) -> Projection:
        """Return the plot coordinates of `channels`: scatter area against height or width."""
        if not directions:
            areas, heights, *_ = channels.values()
            return {"Scatter area": areas, "Height": heights}
        curve = fit[directions[0]]
        title = "Height" if curve["is_height"] else "Width"
        return {"Scatter area": channels[f"{directions[0]} a"], title: channels[curve["role"]]}

    return SamplePregate(compute_mask, project_events)


def _fit_pulse_width(channels: ChannelValues, direction: str) -> PulseWidthFit:
    """Fit the lower quartile of log width as a piecewise linear function of log area, in one scatter `direction`."""
    # Of the two other channels, the height is the one that varies with the area, whatever the file calls it.
    roles = [role for role in (f"{direction} h", f"{direction} w") if role in channels]
    role = max(roles, key=lambda role: _estimate_robust_sd(_compute_log(channels[role])))
    is_height = len(roles) == 2 or role.endswith("h")
    log_areas = _compute_log(channels[f"{direction} a"])
    log_widths = _compute_log_width(channels, direction, role, is_height)

    knot_count = max(min(MAX_KNOTS, len(log_areas) // MIN_EVENTS_PER_KNOT), 1)
    # Digitised areas have ties, which NumPy's default sort orders differently on different processors.
    rows_by_knot = np.array_split(np.argsort(log_areas, kind="stable"), knot_count)
    knots = [float(np.median(log_areas[rows])) for rows in rows_by_knot]
    singlet_widths = [float(np.quantile(log_widths[rows], 0.25)) for rows in rows_by_knot]
    for index in range(1, knot_count):
        max_width = singlet_widths[index - 1] + MAX_WIDTH_SLOPE * (knots[index] - knots[index - 1])
        singlet_widths[index] = min(singlet_widths[index], max_width)
    excess_widths = log_widths - np.interp(log_areas, knots, singlet_widths)
    return {
        "role": role,
        "is_height": is_height,
        "knots": knots,
        "usual": singlet_widths,
        "centre": float(np.median(excess_widths)),
        "limit": max(MAX_EXCESS_WIDTH_SD * _estimate_robust_sd(excess_widths), MIN_WIDTH_TOLERANCE),
    }


def _compute_log_width(channels: ChannelValues, direction: str, role: str, is_height: bool) -> np.ndarray:
    """Return each event's log pulse width: the channel `role`, or the area divided by it if it `is_height`."""
    log_values = _compute_log(channels[role])
    return _compute_log(channels[f"{direction} a"]) - log_values if is_height else log_values


def _compute_log(values: np.ndarray) -> np.ndarray:
    """Return the logarithm of `values`, clipped below at 0.001."""
    return np.log(np.maximum(values, np.float32(1e-3)))


def _estimate_robust_sd(values: np.ndarray) -> float:
    """Return the standard deviation of `values` from their median absolute deviation, and at least 0.001."""
    mad = float(np.median(np.abs(values - np.median(values))))
    return max(1.4826 * mad, 1e-3)
