"""The `debris` pre-gate, which removes events with less forward scatter than the smallest cells."""

import math
from collections.abc import Callable, Sequence
from functools import reduce
from operator import itemgetter

import numpy as np

from halx.numerics.arrays import BoolArray
from halx.numerics.density import estimate_density
from halx.preprocessing.cleaning.fits import DebrisFit
from halx.preprocessing.cleaning.gate_bounds import (
    MIN_SAMPLE_EVENTS,
    ChannelValues,
    SamplePregate,
    build_range_gate,
    count_events,
    pool_samples,
)
from halx.preprocessing.transforms import compute_arcsinh

# A mode's forward scatter relative to the next mode's. No leukocyte is a third the size of the next type. A mode of
# up to half the size is debris if it is also truncated, by the instrument's threshold or at zero.
MAX_DEBRIS_SIZE_RATIO = 0.33
MAX_TRUNCATED_DEBRIS_SIZE_RATIO = 0.55
# Debris is dimmer than cells in every marker, which distinguishes it from lymphocytes beside granulocytes.
MAX_DEBRIS_BRIGHTNESS_RATIO = 0.85
MIN_BRIGHT_CELL_SIZE_RATIO = 0.4  # to the lower bound; a bright event above it is retained


def fit_debris(samples: Sequence[ChannelValues], cofactor: float) -> DebrisFit:
    """Return the mode and the relative lower bound of the smallest cells in `samples`. `cofactor` is unused."""
    large_samples = [channels for channels in samples if count_events(channels) >= MIN_SAMPLE_EVENTS]
    estimates = [_locate_smallest_cells(channels) for channels in large_samples or [pool_samples(samples)]]
    peaks, lower_bounds = np.array(estimates).T
    if not (peaks > 0).all():
        return {"peak": 0.0, "ratio": 0.0}
    return {"peak": float(np.quantile(peaks, 0.25)), "ratio": float(np.median(lower_bounds / peaks))}


def build_debris_gate(sample: ChannelValues, fit: DebrisFit, cofactor: float) -> SamplePregate:
    """Return the gate for `sample` under the cohort's `fit`. `cofactor` is unused.

    The bound follows the sample's smallest cells down but never up, since a sample of blasts may have few of them.
    """
    peak = fit["peak"]
    if count_events(sample) >= MIN_SAMPLE_EVENTS:
        sample_peak, _ = _locate_smallest_cells(sample)
        cohort_bound = fit["ratio"] * peak
        if sample_peak > cohort_bound or np.mean(sample["value"] > cohort_bound) < 0.05:
            peak = min(sample_peak, peak)
    low = float(f"{fit['ratio'] * peak:.4g}") if fit["ratio"] > 0 else -math.inf
    size_gate = build_range_gate(itemgetter("value"), low, math.inf, "FSC", None)
    compute_brightness = _build_brightness_function(sample)
    cell_brightness = compute_brightness(sample)[size_gate.compute_mask(sample)]
    min_brightness = (
        MAX_DEBRIS_BRIGHTNESS_RATIO * np.median(cell_brightness) if cell_brightness.any() else math.inf
    )

    def compute_mask(channels: ChannelValues) -> BoolArray:
        """Return a mask of the events in `channels` that pass the size gate or are bright small cells."""
        # Among much debris, small lymphocytes form no separate mode, but they are stained as brightly as cells.
        is_bright = compute_brightness(channels) > min_brightness
        is_small_cell = is_bright & (channels["value"] > MIN_BRIGHT_CELL_SIZE_RATIO * low)
        return size_gate.compute_mask(channels) | is_small_cell

    return size_gate._replace(compute_mask=compute_mask)


def _build_brightness_function(sample: ChannelValues) -> Callable[[ChannelValues], np.ndarray]:
    """Return a function that scores each event by its brightest marker, from 0 to 1 over its range in `sample`."""
    quantiles_by_role = {
        role: np.quantile(values, [0.05, 0.5, 0.995]).tolist()
        for role, values in sample.items()
        if role.startswith("marker")
    }
    # Raw values have long tails, which arcsinh compresses. For transformed values the scale is kept linear.
    has_long_tails = any(high > 10 * abs(median) for _, median, high in quantiles_by_role.values())
    gain = 30 if has_long_tails else 1e-3

    def compute_brightness(channels: ChannelValues) -> np.ndarray:
        """Return each event's maximum quantile-scaled stain in `channels`, on an arcsinh scale."""
        fractions = (
            (channels[role] - low) / (high - low or 1) for role, (low, _, high) in quantiles_by_role.items()
        )
        max_fractions = reduce(np.maximum, fractions, np.zeros_like(channels["value"]))
        return compute_arcsinh(gain * max_fractions) / math.asinh(gain)

    return compute_brightness


def _locate_smallest_cells(sample: ChannelValues) -> tuple[float, float]:
    """Return the forward scatter at the mode of the smallest cells in `sample`, and at their lower bound."""
    min_size, max_size = np.quantile(sample["value"], [0.001, 0.98])
    unit = max(max_size, 1e-9) / 10
    sizes = sample["value"] / unit
    density = estimate_density([sizes], 0.12)
    modes = [
        mode for mode in density.find_modes(0.8) if density.compute_fraction(mode - 0.5, mode + 0.5) > 0.02
    ]
    modes = modes or [density.find_peak()]
    debris_mode = None
    while len(modes) > 1:
        is_truncated = modes[0] - 2.2 * density.estimate_peak_sd(modes[0], 1) < max(min_size / unit, 0)
        max_size_ratio = MAX_TRUNCATED_DEBRIS_SIZE_RATIO if is_truncated else MAX_DEBRIS_SIZE_RATIO
        if modes[0] > max_size_ratio * modes[1]:
            break
        brightness = _build_brightness_function(sample)(sample)
        mode_brightness = [np.median(brightness[np.abs(sizes - mode) < 0.5]) for mode in modes[:2]]
        if mode_brightness[0] > MAX_DEBRIS_BRIGHTNESS_RATIO * mode_brightness[1]:
            break
        debris_mode = modes.pop(0)
    cell_mode = modes[0]
    lower_bound = None if debris_mode is None else density.find_valley(debris_mode, cell_mode, 0.8)
    if lower_bound is None:
        cell_sd = min(density.estimate_peak_sd(cell_mode, -1), 1.5 * density.estimate_peak_sd(cell_mode, 1))
        lower_bound = cell_mode - 3.5 * cell_sd
    return cell_mode * unit, lower_bound * unit
