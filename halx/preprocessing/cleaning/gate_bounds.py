"""A pre-gate as it applies to one sample, and the functions common to the automatic pre-gates."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from halx.numerics.arrays import BoolArray, Float64Array
from halx.preprocessing.transforms import compute_arcsinh

type ChannelValues = Mapping[
    str, np.ndarray
]  # each event's untransformed value, by the channel's role in the gate
type Projection = dict[str, np.ndarray]  # each event's coordinate in the gate's plot, by axis title

MIN_SAMPLE_EVENTS = 200  # for a sample's events to adjust the cohort's fit
SCATTER_TITLES = {"size": "FSC", "side": "SSC"}


class SamplePregate(NamedTuple):
    """A pre-gate with its bounds set for one sample."""

    compute_mask: Callable[[ChannelValues], BoolArray]  # true for the retained events
    project_events: Callable[[ChannelValues], Projection]
    low: float = -math.inf  # untransformed, for pregates.tsv
    high: float = math.inf


def pool_samples(samples: Sequence[ChannelValues]) -> ChannelValues:
    """Concatenate the events of `samples`, in the channels that they all have."""
    common_roles = [role for role in samples[0] if all(role in channels for channels in samples)]
    return {role: np.concatenate([channels[role] for channels in samples]) for role in common_roles}


def select_events(channels: ChannelValues, mask: BoolArray) -> ChannelValues:
    """Return the events of `channels` in `mask`, or all of them if it is empty, so that a gate can still be set."""
    return {role: values[mask] for role, values in channels.items()} if mask.any() else channels


def count_events(channels: ChannelValues) -> int:
    """Return the number of events in `channels`."""
    return len(next(iter(channels.values())))


def build_event_order_axis(event_count: int) -> dict[str, Float64Array]:
    """Return a plot axis with `event_count` evenly spaced values, for a gate that has no second channel."""
    return {"Order of events": np.linspace(0, 1, event_count)}


def invert_arcsinh(transformed: float, cofactor: float) -> float:
    """Return `cofactor` × sinh(`transformed`), rounded to the four significant digits that the tables show."""
    if transformed < math.inf:
        return float(f"{cofactor * math.sinh(min(transformed, 700)):.4g}")  # sinh overflows above 710
    return math.inf


def build_range_gate(
    compute_score: Callable[[ChannelValues], np.ndarray],
    low: float,
    high: float,
    title: str,
    cofactor: float | None,
) -> SamplePregate:
    """Return a gate that retains the events for which `compute_score` is from `low` to `high`, inclusive.

    Its plot has the score under `title`, on an arcsinh scale with `cofactor` unless that is None. The other axis
    is scatter if the gate has a scatter channel, and otherwise the order of acquisition.
    """

    def compute_mask(channels: ChannelValues) -> BoolArray:
        """Return a mask of the events in `channels` whose score is within [`low`, `high`]."""
        scores = compute_score(channels)
        return (scores >= low) & (scores <= high)

    def project_events(channels: ChannelValues) -> Projection:
        """Return the plot coordinates of `channels`: the score against scatter or event order."""
        scores = compute_score(channels)
        coordinates = scores if cofactor is None else compute_arcsinh(scores / cofactor)
        scatter_axes = {name: channels[role] for role, name in SCATTER_TITLES.items() if role in channels}
        return {title: coordinates} | (scatter_axes or build_event_order_axis(len(scores)))

    return SamplePregate(compute_mask, project_events, low, high)
