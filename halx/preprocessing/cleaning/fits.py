"""The pre-gates' parameters as fitted to a cohort. They are stored as JSON, in pregates.json and in a model."""

from typing import TypedDict


class EmptyFit(TypedDict):
    """For a pre-gate that has no parameter to fit."""


class UpperBoundFit(TypedDict):
    """For `beads` and `dead`."""

    high: float  # on the arcsinh scale; infinity removes nothing


class LowerBoundFit(TypedDict):
    """For `cd45`."""

    low: float  # on the arcsinh scale; minus infinity removes nothing


class DebrisFit(TypedDict):
    """For `debris`."""

    peak: float  # the forward scatter at the mode of the smallest cells
    ratio: float  # the lower bound divided by `peak`; 0 removes nothing


class PulseWidthFit(TypedDict):
    """The singlets' log pulse width as a function of log area, in one scatter direction."""

    role: str  # the channel from which the width is computed, such as "fsc h"
    is_height: bool  # if so, the width is the area divided by that channel; otherwise it is that channel
    knots: list[float]  # log areas
    usual: list[float]  # the singlets' log width at each knot
    centre: float  # the median excess of an event's log width over that curve
    limit: float  # the greatest excess of a singlet above the median


type ScatterSingletFit = dict[str, PulseWidthFit]  # by direction: "fsc" or "ssc"
type MassSingletFit = dict[
    str, list[float]
]  # by pulse parameter: [median, standard deviation] of its logarithm
type SingletFit = ScatterSingletFit | MassSingletFit
type PregateFit = EmptyFit | UpperBoundFit | LowerBoundFit | DebrisFit | SingletFit
