"""Detection of a sample's scale from its values: ion counts, fluorescence, or transformed already."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from halx.cohort.panel import Marker
from halx.errors import raise_if_problems
from halx.numerics.arrays import BoolArray, StringArray
from halx.numerics.moments import compute_quantiles
from halx.preprocessing.transforms import get_cofactor

MIN_EVENTS = 50
# Arcsinh, logicle and log values stay below this; a stained channel's raw values exceed it.
MAX_TRANSFORMED_VALUE = 12
# FlowJo and FlowCAP export transformed values as channel numbers, up to 1,024 or 4,096.
MAX_CHANNEL_NUMBER = 4500
ION_COUNT_COFACTOR = 5.0
FLUORESCENCE_COFACTOR = 150.0
MAX_ION_COUNT_COFACTOR = 15
COFACTOR_PER_SD = 1.5  # a suggested cofactor, in standard deviations of the negative cells
MAX_LISTED_MARKERS = 6


class _ValueSummary(NamedTuple):
    """Statistics of the untransformed values, with one element for each marker."""

    high: np.ndarray  # 99.9th percentile
    low: np.ndarray  # 1st percentile
    tail_ratio: np.ndarray  # `high` over the mean absolute value; a transform shortens raw values' long tail
    near_zero_fraction: np.ndarray  # within 1.5 of zero, as a negative marker's ion counts are
    dim_fraction: np.ndarray  # within 10 of zero

    @classmethod
    def from_values(cls, values: np.ndarray) -> _ValueSummary:
        """Summarise some thousands of evenly spaced rows of `values` (events × markers)."""
        subsample = values[:: max(1, len(values) // 5000)]
        low, high = compute_quantiles(subsample, [0.01, 0.999])
        magnitudes = np.abs(subsample)
        return cls(
            high=high,
            low=low,
            tail_ratio=high / np.maximum(magnitudes.mean(axis=0), 1e-30),
            near_zero_fraction=(magnitudes <= 1.5).mean(axis=0),
            dim_fraction=(magnitudes <= 10).mean(axis=0),
        )

    def select_markers(self, mask: BoolArray) -> _ValueSummary:
        """Return the statistics of the markers in `mask`."""
        return _ValueSummary(*(statistic[mask] for statistic in self))

    @property
    def is_raw(self) -> BoolArray:
        """For each marker, whether it has the long upper tail of untransformed values."""
        return (self.high > 50) & (self.tail_ratio > 9)

    @property
    def are_channel_numbers(self) -> bool:
        """Whether the markers as a whole were transformed to channel numbers."""
        is_evenly_distributed = (
            np.median(self.tail_ratio) < 6
            and np.median(self.near_zero_fraction) < 0.35
            and np.median(self.dim_fraction) < 0.4
        )
        return bool(
            is_evenly_distributed and self.high.max() < MAX_CHANNEL_NUMBER and np.median(self.high) > 100
        )

    @property
    def has_wide_background(self) -> BoolArray:
        """For each marker, whether its negative cells lie far from zero, on either side."""
        # A few markers may be positive on every cell, but not a whole panel.
        is_panel_above_zero = len(self.high) >= 4 and self.near_zero_fraction.max() < 0.2
        return (self.low < -30) | (is_panel_above_zero & (self.dim_fraction < 0.15))


def validate_value_scales(
    untransformed: np.ndarray, markers: Sequence[Marker], source: object, is_mass_cytometry: bool = True
) -> None:
    """Raise HalxError, naming `source`, if the transforms of `markers` clearly do not suit the values.

    `untransformed` is a subsample of one file's compensated events × markers. `is_mass_cytometry` is whether its
    channels are named for metals.
    """
    if len(untransformed) < MIN_EVENTS:
        return
    summary = _ValueSummary.from_values(untransformed)
    names = np.array([marker.name for marker in markers])
    has_transform = np.array([marker.transform != "none" for marker in markers])
    cofactors = np.array([get_cofactor(marker) for marker in markers])
    problems = []

    # One dim metal is no evidence, as its counts are low too; all the metals, or any fluorescence channel, are.
    has_small_values = summary.high < MAX_TRANSFORMED_VALUE
    min_cofactor = 2 if has_small_values.all() else 50
    is_varying = summary.high > summary.low
    is_transformed_twice = has_transform & is_varying & has_small_values & (cofactors >= min_cofactor)
    if is_transformed_twice.any():
        problems.append(
            f"{_format_names(names[is_transformed_twice])}: values stay below {MAX_TRANSFORMED_VALUE}, so they "
            "look transformed already. Set transform to none in the panel, or lower the cofactor if they are raw."
        )

    expects_counts = has_transform & (cofactors <= MAX_ION_COUNT_COFACTOR)
    if expects_counts.any():
        count_summary = summary.select_markers(expects_counts)
        are_channel_numbers = count_summary.are_channel_numbers
        # Dim cells accumulate in channel 0, as ion counts do at zero: only the channels' names distinguish them.
        is_mismatched = count_summary.has_wide_background | (are_channel_numbers and not is_mass_cytometry)
        if is_mismatched.mean() >= 0.5:
            remedy = (
                "as if transformed to channel numbers. Set transform to none, or for fluorescence raise the cofactor"
                if are_channel_numbers
                else "as in fluorescence. Set cofactor to 150 or more, or transform to logicle"
            )
            problems.append(
                f"{_format_names(names[expects_counts][is_mismatched])}: the cofactor suits mass cytometry, but "
                f"negative cells lie far from zero, {remedy}."
            )

    if not has_transform.all() and summary.is_raw[~has_transform].mean() > 0.5:
        problems.append(
            f"{_format_names(names[~has_transform & summary.is_raw])}: transform is none, but the values look raw, "
            f"with long tails up to {summary.high[~has_transform].max():,.0f}. Set transform to arcsinh in the panel."
        )
    raise_if_problems(f"{source}: {problem}" for problem in problems)


def suggest_transforms(
    untransformed: np.ndarray, markers: Sequence[Marker], is_mass_cytometry: bool
) -> list[Marker]:
    """Return `markers` with the transform and cofactor that suit `untransformed` (compensated events × markers).

    `is_mass_cytometry` is whether the channels are named for metals.
    """
    summary = _ValueSummary.from_values(untransformed)
    has_small_values = summary.high < MAX_TRANSFORMED_VALUE
    if has_small_values.all() or (not is_mass_cytometry and summary.are_channel_numbers):
        return [replace(marker, transform="none") for marker in markers]
    if is_mass_cytometry:
        return [replace(marker, transform="arcsinh", cofactor=ION_COUNT_COFACTOR) for marker in markers]
    # Ion counts, and the log amplifiers of older cytometers, keep their background within a few units.
    has_narrow_background = (
        summary.has_wide_background.mean() < 0.5 and np.median(summary.dim_fraction) > 0.25
    )
    is_mostly_transformed = has_small_values.mean() > 0.5 and has_small_values.sum() >= 4
    is_fluorescence_scale = is_mostly_transformed or not has_narrow_background
    min_cofactor = FLUORESCENCE_COFACTOR if is_fluorescence_scale else ION_COUNT_COFACTOR

    suggestions = []
    negative_sds = _estimate_negative_sds(untransformed)
    for marker, negative_sd, is_small in zip(markers, negative_sds, has_small_values, strict=True):
        if is_small and is_fluorescence_scale:
            suggestions.append(replace(marker, transform="none"))
            continue
        # Arcsinh makes a normal peak at zero bimodal if its standard deviation exceeds the cofactor.
        cofactor = COFACTOR_PER_SD * negative_sd
        rounded_cofactor = float(f"{cofactor:.2g}") if cofactor > min_cofactor else min_cofactor
        suggestions.append(replace(marker, transform="arcsinh", cofactor=rounded_cofactor))
    return suggestions


def _estimate_negative_sds(untransformed: np.ndarray) -> np.ndarray:
    """Return, for each marker, the largest standard deviation of its negative cells in any population."""
    # Compensation widens a marker's distribution most in the cells that are bright in another dye.
    population_masks = [np.ones(len(untransformed), bool)]
    for values in untransformed.T:
        population_masks += [values > np.quantile(values, level) for level in (0.9, 0.98)]
    negative_sds = np.array(
        [max(_estimate_negative_sd(values, mask) for mask in population_masks) for values in untransformed.T]
    )
    # A marker with no cell below zero has the same detector noise as the others.
    is_estimated = negative_sds > 0
    if is_estimated.mean() > 0.5:
        negative_sds[~is_estimated] = np.median(negative_sds[is_estimated])
    return negative_sds


def _estimate_negative_sd(values: np.ndarray, mask: BoolArray) -> float:
    """Return the standard deviation of a peak at zero from the negative `values` in `mask`; 0 if they are few."""
    negative_values = values[mask & (values < 0)]
    if len(negative_values) < max(30, 0.05 * mask.sum()):
        return 0.0
    return -float(np.median(negative_values)) / 0.6745  # the median of a half-normal distribution


def _format_names(names: StringArray) -> str:
    """Return the first MAX_LISTED_MARKERS of `names`, and the count of the rest."""
    text = ", ".join(names[:MAX_LISTED_MARKERS])
    omitted_count = len(names) - MAX_LISTED_MARKERS
    return f"{text} and {omitted_count} more" if omitted_count > 0 else text
