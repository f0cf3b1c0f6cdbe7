"""Design matrix columns for a numeric covariate, whose effect need not be linear. Needs no NumPy."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise

# Confounding that the columns miss does not shrink with the sample size n, but the standard error does, as 1/√n.
# So both limits grow as √n. `benchmarks.robustness` measures the false findings and the power that they give.
MAX_LEVELS_PER_ROOT_N = 1.5
SEGMENTS_PER_ROOT_N = 0.7


def choose_knots(values: Sequence[float], sample_size: int, covariate_count: int) -> list[float]:
    """Return the sorted knots of a linear spline in `values`, with their minimum and maximum.

    If there are few distinct values for `sample_size`, each is a knot, which makes them categories. Otherwise the
    knots are quantiles, and the `covariate_count` numeric covariates share the degrees of freedom.
    """
    levels = sorted(set(values))
    if len(levels) <= MAX_LEVELS_PER_ROOT_N * math.sqrt(sample_size):
        return levels
    segment_count = max(int(SEGMENTS_PER_ROOT_N * math.sqrt(sample_size / covariate_count)), 1)
    # Quantiles of the distinct values, so that ties at a detection limit do not merge the knots.
    return [levels[0], *statistics.quantiles(levels, n=segment_count, method="inclusive"), levels[-1]]


def build_spline_columns(values: Sequence[float], knots: Sequence[float]) -> list[list[float]]:
    """Return a column for each pair of adjacent `knots`, which rises linearly from 0 to 1 between them."""
    return [
        [min(max((value - low) / (high - low), 0.0), 1.0) for value in values]
        for low, high in pairwise(knots)
    ]


def describe_form(values: Sequence[float], knots: Sequence[float]) -> str:
    """Return how a covariate with these `values` and `knots` is modelled, without disclosing any value."""
    if len(knots) <= 2:
        return "a linear term"
    return "categories" if len(knots) == len(set(values)) else f"a linear spline of {len(knots) - 1} segments"
