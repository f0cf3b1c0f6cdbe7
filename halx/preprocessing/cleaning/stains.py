"""Pre-gates on one stain: beads, dead cells and CD45-negative events.

Each requires evidence, in the whole cohort, that the events it removes are a separate population. So files that
were cleaned already lose almost nothing, and a cell type is not removed from one sample and retained in the next.
"""

import math
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from halx.numerics.density import LOG_TWO_FOLD, estimate_density
from halx.preprocessing.cleaning.fits import LowerBoundFit, UpperBoundFit
from halx.preprocessing.cleaning.gate_bounds import (
    ChannelValues,
    SamplePregate,
    build_range_gate,
    invert_arcsinh,
)
from halx.preprocessing.transforms import compute_arcsinh

# Beads give hundreds to thousands of counts in each of their metals, and cells give few in at least one.
MIN_BEAD_SIGNAL = math.asinh(100 / 5)
MAX_CELL_BEAD_SIGNAL = math.asinh(30 / 5)
# A mode's viability stain, as a multiple of the dimmest live cells', above which it is dead. Large live cells take
# up some twenty times as much stain as small ones; dead cells take up more, or are no larger.
DEAD_FOLD_WITHOUT_SCATTER = 30
DEAD_FOLD_IF_SMALL = 7
DEAD_FOLD_IF_LARGE = 100
LARGE_CELL_SIZE_RATIO = 1.2  # to the forward scatter of the dimmest live cells


def _compute_bead_signal(channels: ChannelValues) -> np.ndarray:
    """Return each event's minimum over the metals of a bead type, for the bead type that gives the highest."""
    metals_by_bead_type = defaultdict(list)
    for role, values in channels.items():
        metals_by_bead_type[role.split()[0]].append(values)
    return reduce(np.maximum, (reduce(np.minimum, metals) for metals in metals_by_bead_type.values()))


def fit_beads(samples: Sequence[ChannelValues], cofactor: float) -> UpperBoundFit:
    """Return the highest bead signal of a cell in `samples`, on the arcsinh scale with `cofactor`."""
    signals = [compute_arcsinh(_compute_bead_signal(channels) / cofactor) for channels in samples]
    density = estimate_density(signals, 0.2)
    cell_mode = density.find_peak(high=MAX_CELL_BEAD_SIGNAL)
    bead_mode = density.find_peak(low=MIN_BEAD_SIGNAL)
    valley = density.find_valley(cell_mode, bead_mode, max_height_ratio=0.5)
    if valley is not None:
        return {"high": max(valley, MAX_CELL_BEAD_SIGNAL)}
    # Beads too few to form a mode are still identified by their brightness, unless cells are as bright.
    if density.compute_fraction(MAX_CELL_BEAD_SIGNAL, math.inf) < 0.01:
        return {"high": MIN_BEAD_SIGNAL + LOG_TWO_FOLD}
    return {"high": math.inf}


def build_bead_gate(sample: ChannelValues, fit: UpperBoundFit, cofactor: float) -> SamplePregate:
    """Return the gate at the bound in `fit`, which was fitted with `cofactor`. It is the same for every `sample`."""
    high = invert_arcsinh(fit["high"], cofactor)
    return build_range_gate(_compute_bead_signal, -math.inf, high, "Least bead metal", cofactor)


class _ViabilityEstimate(NamedTuple):
    """The live cells' viability stain, on the arcsinh scale."""

    live_mode: float  # of the dimmest live cells
    upper_bound: float
    has_dead_mode: bool


def _estimate_viability(samples: Sequence[ChannelValues], cofactor: float) -> _ViabilityEstimate:
    """Classify the modes of the viability stain in `samples` as live or dead, on the scale of `cofactor`."""
    stains = [compute_arcsinh(channels["value"] / cofactor) for channels in samples]
    density = estimate_density(stains, 0.25)
    modes = density.find_modes()
    # Over-compensation can put a few events below zero; and in a poor sample, few cells are alive.
    live_mode = next(
        (mode for mode in modes if mode > -1 and density.compute_fraction(-math.inf, mode + 1) > 0.03),
        modes[-1],
    )
    clipped_mode = max(live_mode, 0)
    live_sd = math.sinh(clipped_mode + density.estimate_peak_sd(live_mode, 1)) - math.sinh(clipped_mode)
    live_level = max(math.sinh(live_mode), live_sd)

    def compute_median_size(mode: float) -> float:
        """Return the median size of the events whose stain is within 0.4 of `mode`, or 0 if there are none."""
        sizes = [
            channels["size"][abs(stain - mode) < 0.4] for channels, stain in zip(samples, stains, strict=True)
        ]
        return float(np.median(np.concatenate([*sizes, [0]])))

    def is_dead(mode: float) -> bool:
        """Return whether the stain's `mode` is dead cells, by its fold change over live cells and its size."""
        fold_change = math.sinh(mode) / live_level
        if fold_change < DEAD_FOLD_IF_SMALL or "size" not in samples[0]:
            return fold_change > DEAD_FOLD_WITHOUT_SCATTER
        is_large = compute_median_size(mode) > LARGE_CELL_SIZE_RATIO * compute_median_size(live_mode)
        return fold_change > (DEAD_FOLD_IF_LARGE if is_large else DEAD_FOLD_IF_SMALL)

    dead_mode = next((mode for mode in modes if mode > live_mode and is_dead(mode)), math.inf)
    brightest_live_mode = max(mode for mode in modes if mode < dead_mode)
    valley = density.find_valley(brightest_live_mode, dead_mode) if dead_mode < math.inf else None
    if valley is not None:
        return _ViabilityEstimate(live_mode, valley, has_dead_mode=True)
    tail_end = brightest_live_mode + 4 * density.estimate_peak_sd(brightest_live_mode, 1)
    return _ViabilityEstimate(live_mode, max(clipped_mode + 3.5, tail_end), has_dead_mode=False)


def fit_viability(samples: Sequence[ChannelValues], cofactor: float) -> UpperBoundFit:
    """Return the highest viability stain of a live cell in `samples`, on the arcsinh scale with `cofactor`."""
    return {"high": _estimate_viability(samples, cofactor).upper_bound}


def build_viability_gate(sample: ChannelValues, fit: UpperBoundFit, cofactor: float) -> SamplePregate:
    """Return the gate at the bound in `fit`, which was fitted with `cofactor`.

    The bound is raised for a `sample` that is stained so strongly that its live cells approach it.
    """
    estimate = _estimate_viability([sample], cofactor)
    high = fit["high"]
    if estimate.has_dead_mode and estimate.live_mode > high - 2 * LOG_TWO_FOLD:
        high = max(estimate.upper_bound, high)
    return build_range_gate(
        itemgetter("value"), -math.inf, invert_arcsinh(high, cofactor), "Viability stain", cofactor
    )


def fit_cd45(samples: Sequence[ChannelValues], cofactor: float) -> LowerBoundFit:
    """Return the lowest CD45 of a leukocyte in `samples`, on the arcsinh scale with `cofactor`.

    Only a mode at background is negative. Granulocytes form a separate dim mode, which is above it.
    """
    density = estimate_density([compute_arcsinh(channels["value"] / cofactor) for channels in samples], 0.25)
    lowest_mode, *higher_modes = density.find_modes()
    valley = (
        density.find_valley(lowest_mode, higher_modes[0]) if lowest_mode <= 0.5 and higher_modes else None
    )
    return {"low": -math.inf if valley is None else min(valley, math.asinh(2))}


def build_cd45_gate(sample: ChannelValues, fit: LowerBoundFit, cofactor: float) -> SamplePregate:
    """Return the gate at the bound in `fit`, which was fitted with `cofactor`. It is the same for every `sample`."""
    return build_range_gate(
        itemgetter("value"), invert_arcsinh(fit["low"], cofactor), math.inf, "CD45", cofactor
    )
