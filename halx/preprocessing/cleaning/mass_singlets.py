"""Singlets in mass cytometry, by DNA, event length and the Gaussian parameters of the pulse."""

import math
from collections.abc import Sequence

import numpy as np

from halx.numerics.arrays import BoolArray
from halx.numerics.density import LOG_TWO_FOLD, estimate_density
from halx.preprocessing.cleaning.fits import MassSingletFit
from halx.preprocessing.cleaning.gate_bounds import (
    MIN_SAMPLE_EVENTS,
    ChannelValues,
    Projection,
    SamplePregate,
    build_event_order_axis,
    count_events,
    invert_arcsinh,
    pool_samples,
    select_events,
)
from halx.preprocessing.transforms import compute_arcsinh

MIN_CELL_DNA = math.asinh(25 / 5)
SINGLE_CELL_DNA_TOLERANCE = LOG_TWO_FOLD / 2  # on the arcsinh scale, on each side of the mode
# The highest z-score of a singlet's pulse parameters: with more DNA than one cell has, and otherwise.
MAX_PULSE_Z_WITH_EXCESS_DNA = 2.5
MAX_PULSE_Z = 5
DOUBLET_SIGNS = {
    "length": 1,
    "residual": 1,
    "center": 1,
    "width": 1,
    "offset": -1,
}  # of a doublet's deviation


def fit_mass_singlets(samples: Sequence[ChannelValues], cofactor: float) -> MassSingletFit:
    """Return each pulse parameter's median and standard deviation in the events of `samples` with one cell's DNA.

    `cofactor` is that of the DNA channel. The standard deviation is within samples, on the doublets' side.
    """
    sample_pulses = [_select_single_cell_pulses(channels, cofactor) for channels in samples]
    deviations = pool_samples([_subtract_medians(pulses) for pulses in sample_pulses])
    return {
        role: [float(np.median(values)), max(float(np.quantile(deviations[role], 0.84)), 0.05)]
        for role, values in pool_samples(sample_pulses).items()
    }


def build_mass_singlet_gate(sample: ChannelValues, fit: MassSingletFit, cofactor: float) -> SamplePregate:
    """Return the gate for `sample`, with the sample's medians and the standard deviations in the cohort's `fit`.

    `cofactor` is that of the DNA channel.
    """
    dna_mode, dna_sd = _locate_single_cell_mode(compute_arcsinh(sample["value"] / cofactor))
    min_scaled_dna = dna_mode - max(1.0, 4 * dna_sd)
    min_dna = invert_arcsinh(min_scaled_dna, cofactor) if min_scaled_dna > 0 else -math.inf
    max_single_cell_dna = invert_arcsinh(dna_mode + SINGLE_CELL_DNA_TOLERANCE, cofactor)
    medians = {
        role: np.median(values) if len(values) >= MIN_SAMPLE_EVENTS else fit[role][0]
        for role, values in _select_single_cell_pulses(sample, cofactor).items()
        if role in fit
    }

    def compute_max_z_scores(channels: ChannelValues) -> np.ndarray:
        """Return each event's maximum z-score over the pulse parameters in `channels`, at least -3."""
        pulses = _transform_pulses(channels)
        max_z_scores = np.full(count_events(channels), -3.0)
        for role, median in medians.items():
            _, standard_deviation = fit[role]
            max_z_scores = np.maximum(max_z_scores, (pulses[role] - median) / standard_deviation)
        return max_z_scores

    def compute_mask(channels: ChannelValues) -> BoolArray:
        """Return a mask of the events in `channels` with enough DNA and pulse z-scores within the limit."""
        dna = channels["value"]
        z_limits = np.where(dna > max_single_cell_dna, MAX_PULSE_Z_WITH_EXCESS_DNA, MAX_PULSE_Z)
        return (dna >= min_dna) & (compute_max_z_scores(channels) <= z_limits)

    def project_events(channels: ChannelValues) -> Projection:
        """Return the plot coordinates of `channels`: DNA against the pulse z-score or event order."""
        dna_axis = {"DNA": compute_arcsinh(channels["value"] / cofactor)}
        if not medians:
            return dna_axis | build_event_order_axis(count_events(channels))
        return dna_axis | {"Oddness of the pulse": compute_max_z_scores(channels)}

    return SamplePregate(compute_mask, project_events, min_dna)


def _locate_single_cell_mode(dna: np.ndarray) -> tuple[float, float]:
    """Return the lowest mode of cells in arcsinh `dna`, and its standard deviation.

    Debris, which has far less DNA, can outnumber the cells.
    """
    density = estimate_density([dna], 0.08)
    modes = density.find_modes(0.9)
    cell_modes = [
        mode
        for mode in modes
        if mode > MIN_CELL_DNA and density.compute_fraction(mode - 0.5, mode + 0.5) > 0.05
    ]
    tallest_mode = max(cell_modes or modes, key=density.interpolate_height)
    min_mode = max(tallest_mode - 2.3 * LOG_TWO_FOLD, MIN_CELL_DNA)
    candidate_modes = [
        mode for mode in modes if mode > min_mode and density.compute_fraction(mode - 0.2, mode + 0.2) > 0.02
    ]
    lowest_mode = min([tallest_mode, *candidate_modes])
    return lowest_mode, density.estimate_peak_sd(lowest_mode, -1)


def _transform_pulses(channels: ChannelValues) -> ChannelValues:
    """Return the log of each pulse parameter in `channels`, signed so that doublets are high."""
    return {
        role: sign * np.log1p(np.maximum(channels[role], 0))
        for role, sign in DOUBLET_SIGNS.items()
        if role in channels
    }


def _select_single_cell_pulses(channels: ChannelValues, cofactor: float) -> ChannelValues:
    """Return the transformed pulse parameters of the events with one cell's DNA, or of all if there are none."""
    dna = compute_arcsinh(channels["value"] / cofactor)
    dna_mode, _ = _locate_single_cell_mode(dna)
    return select_events(_transform_pulses(channels), np.abs(dna - dna_mode) < SINGLE_CELL_DNA_TOLERANCE)


def _subtract_medians(channels: ChannelValues) -> ChannelValues:
    """Return `channels` with each channel's median subtracted."""
    return {role: values - np.median(values) for role, values in channels.items()}
