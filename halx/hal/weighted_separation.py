"""The weighted separation, under which a population's fragments merge before a small distinct population does.

Accuracy alone cannot order them: it is near 1 between the halves of any large population, and as high for a few
outliers as for a rare population. docs/hal.md explains each factor; benchmarks/depth_constants.py fits the exponents.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from halx.hal.separation import ClusterMoments, ClusterStatistics, PairContrast
from halx.numerics.arrays import Float64Array
from halx.preprocessing.thresholds import MarkerThresholds

EVIDENCE_CELLS = 100  # the cluster size at which the size weight is 0.5, against a much larger cluster
BRIGHTNESS_PENALTY = 3  # the rate at which `off_against_on` falls as the dimmer cluster turns positive
SECOND_MARKER_OFFSET = 0.1  # the value of `second_marker` where only one marker differs


class FactorExponents(NamedTuple):
    """The exponent of each factor in the weight."""

    signs: float
    best_gate: float
    second_marker: float
    off_against_on: float
    evidence: float


DEFAULT_EXPONENTS = FactorExponents(*[0.25] * 5)


def compute_size_weight(first_sizes: Float64Array, second_sizes: Float64Array) -> Float64Array:
    """Return a weight in (0, 1) for pairs of clusters with these cell counts, which is low if either is small."""
    return 1 / (1 + EVIDENCE_CELLS * (1 / first_sizes + 1 / second_sizes))


class SeparationWeighting:
    """Weights for pairs of clusters, from each marker's negative and positive levels."""

    def __init__(self, leaves: ClusterStatistics, exponents: FactorExponents) -> None:
        """Estimate the marker thresholds from `leaves`, which must not have been merged yet."""
        marker_sds = np.sqrt(leaves.compute_marker_variances(np.arange(len(leaves.sizes))))
        self.thresholds = MarkerThresholds.from_levels(leaves.means, marker_sds, leaves.sizes)
        self.exponents = np.array(exponents)

    def weight_separation(self, separations: Float64Array, contrast: PairContrast) -> Float64Array:
        """Multiply any classifier's `separations` (pairs,) by how distinct `contrast` is under manual gating."""
        negative_levels = self.thresholds.negative
        level_ranges = self.thresholds.positive - negative_levels
        means = contrast.means
        signs = np.tanh(2 * (means - self.thresholds.threshold) / level_ranges)
        differences = abs(means[:, 0] - means[:, 1]) + 1e-12
        marker_fractions = differences**2 / (differences**2).sum(axis=1, keepdims=True)
        second_largest_fractions = np.sort(marker_fractions, axis=1)[:, -min(2, len(level_ranges))]
        dimmer_levels = np.maximum(means.min(axis=1) - negative_levels, 0) / level_ranges
        factors = np.array(  # in the order of `FactorExponents`
            [
                np.sqrt(((signs[:, 0] - signs[:, 1]) ** 2).sum(axis=1)),
                (differences / contrast.marker_sds.sum(axis=1)).max(axis=1),
                np.sqrt(second_largest_fractions) + SECOND_MARKER_OFFSET,
                1 / (1 + BRIGHTNESS_PENALTY * (marker_fractions * dimmer_levels).sum(axis=1)),
                compute_size_weight(*contrast.sizes.T),
            ]
        )
        return separations * (factors.T**self.exponents).prod(axis=1)

    def are_separated_by_gate(self, pair_moments: Sequence[ClusterMoments], min_separation: float) -> bool:
        """Return whether one cluster of `pair_moments` is negative, and the other positive, for a bimodal marker.

        Each must be at least halfway to its level, and that marker alone must give `min_separation`. The factors
        penalise a difference in a single marker, which is all that separates CD16+ from CD16- NK cells.
        """
        sizes, means, covariances = map(np.array, zip(*pair_moments, strict=True))
        signs = self.thresholds.compute_signed_scores(means)
        marker_sds = np.sqrt(covariances.diagonal(axis1=1, axis2=2))
        has_opposite_signs = self.thresholds.distinct & (signs.min(axis=0) < -0.5) & (signs.max(axis=0) > 0.5)
        is_separated = np.ptp(means, axis=0) > min_separation * marker_sds.sum(axis=0)
        return bool(sizes.min() >= EVIDENCE_CELLS and (has_opposite_signs & is_separated).any())
