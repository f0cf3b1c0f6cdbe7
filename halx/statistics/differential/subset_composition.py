"""Detect marker effects that arise only because the proportions of a population's subsets differ."""

from dataclasses import replace

import numpy as np
import pandas as pd

from halx.numerics.arrays import BoolArray, Float64Array, IndexArray
from halx.statistics.design.matrix import Design, EffectModel
from halx.statistics.differential.hypothesis_tests import run_state_tests
from halx.statistics.population_statistics import PopulationStatistics

# Splitting one normal distribution in two explains 2/π of a true shift. Only distinct subsets explain more.
MIN_EXPLAINED_FRACTION = 0.75
MIN_COVERED_FRACTION = 0.75  # of a population's cells, which the subsets must contain
MIN_CONTAINED_FRACTION = 0.999  # of a subset's cells, which its superset contains
MAX_P_VALUE = 0.05  # a test with a larger one has no effect to explain


def is_explained_by_composition(
    statistics: PopulationStatistics, overlaps: Float64Array, design: Design, state_tests: pd.DataFrame
) -> BoolArray:
    """Return, for each row of the `state_tests` of `design`, whether one source's finest subsets explain its effect.

    Each subset's markers are fixed at their cohort means, so that only its proportion varies. That must explain
    MIN_EXPLAINED_FRACTION of the effect, or more than half with a remainder whose interval contains 0.
    `overlaps` (populations, populations) has the fraction of all cells that each pair has in common.
    """
    sample_totals = np.maximum(statistics.totals, 1)[:, None]
    weights = (statistics.counts * statistics.has_enough_cells / sample_totals)[..., None]
    cohort_means = np.nansum(weights * statistics.means, axis=0) / weights.sum(axis=0).clip(1e-300)
    has_cohort_mean = weights.any(axis=(0, 2))
    sizes = np.diag(overlaps)
    containment = overlaps / sizes.clip(1e-300)  # the fraction of each column's cells that are in each row

    is_explained = np.zeros(len(state_tests), bool)
    for source_indices in statistics.population_keys.groupby("method").indices.values():
        is_finest = ~_has_proper_subset(source_indices, containment, sizes)
        subsets = source_indices[is_finest & has_cohort_mean[source_indices]]
        subset_counts = statistics.counts[:, subsets]
        memberships = containment[:, subsets]
        marker_sums = np.einsum(
            "sf,pf,fm->spm", subset_counts, memberships, cohort_means[subsets], optimize=True
        )
        expected_means = marker_sums / (subset_counts @ memberships.T).clip(1e-9)[..., None]
        residual_tests = run_state_tests(replace(statistics, means=statistics.means - expected_means), design)

        residual_fractions = (residual_tests.effect / state_tests.effect).fillna(1)
        is_removed = (residual_fractions < 0.5) & (residual_tests.ci_low * residual_tests.ci_high < 0)
        # A hazard ratio between quartiles does not scale with the marker, so its fraction alone shows nothing.
        if design.kind.effect_model is not EffectModel.COX:
            is_removed |= residual_fractions < 1 - MIN_EXPLAINED_FRACTION
        is_covered = memberships @ sizes[subsets] >= MIN_COVERED_FRACTION * sizes
        is_explained |= is_removed.to_numpy() & np.repeat(is_covered, len(statistics.markers))
    return is_explained & (state_tests.p_value < MAX_P_VALUE).to_numpy()


def _has_proper_subset(indices: IndexArray, containment: Float64Array, sizes: Float64Array) -> BoolArray:
    """Return whether each of the populations at `indices` contains a smaller, non-empty one of them."""
    is_superset = containment[np.ix_(indices, indices)] > MIN_CONTAINED_FRACTION
    is_larger = sizes[indices, None] > sizes[indices]
    return (is_superset & is_larger & (sizes[indices] > 0)).any(axis=1)
