"""The features that predict a subject's outcome. Their expected values do not depend on a file's cell count."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import gammaln

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.findings.hierarchy import ABUNDANCE_TEST
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.profiles import MAX_SUMMARY_CELLS

# The cells of a population that a file must be large enough to expect, at the cohort's mean fraction, for a feature
# to be measured in it. With fewer, an abundance is too skewed, and a marker mean exists only where the population
# happens to be large. `python -m benchmarks.file_size` measures the result.
MIN_EXPECTED_FOR_ABUNDANCE = 3
MIN_EXPECTED_FOR_MARKERS = 10
MIN_VARIANCE = 1e-12  # below which a feature is constant


def estimate_detection(counts: ArrayLike, totals: ArrayLike, draw_counts: ArrayLike) -> Float64Array:
    """Return the probability that `draw_counts` of a file's `totals` cells include one of a population's `counts`.

    This hypergeometric probability is an unbiased estimate of 1 - (1 - fraction) ** draw_count for every file of at
    least `draw_count` cells; a smaller file gets NaN. It is concave in the fraction, as the logarithm is, but the
    logarithm has no unbiased estimate: it is biased low in small files. The arguments are broadcast together.
    """
    counts, totals, draw_counts = np.broadcast_arrays(counts, totals, draw_counts)

    def compute_log_falling_factorial(cell_counts: Int64Array) -> Float64Array:
        """Return the logarithm of the number of ordered draws of `draw_counts` from `cell_counts`."""
        return gammaln(cell_counts + 1) - gammaln(np.maximum(cell_counts - draw_counts, 0) + 1)

    other_counts = totals - counts
    log_miss_probabilities = compute_log_falling_factorial(other_counts) - compute_log_falling_factorial(
        totals
    )
    miss_probabilities = np.where(other_counts >= draw_counts, np.exp(log_miss_probabilities), 0)
    return np.where(totals >= draw_counts, 1 - miss_probabilities, np.nan)


class UnitFeatures(NamedTuple):
    """The features of experimental units, with the statistics that standardise them."""

    values: Float64Array  # (units, features); NaN where missing
    centre: Float64Array  # (features,)
    batch_centres: Float64Array  # (batches, features)
    standard_deviations: Float64Array  # (features,), within batches

    def select_features(self, is_selected: BoolArray) -> UnitFeatures:
        """Return the features in the mask `is_selected` (features,)."""
        return UnitFeatures(*(array[..., is_selected] for array in self))


@dataclass(frozen=True)
class Features:
    """Each population's abundance and marker means, in each sample.

    `names` has each feature's method, cluster, population, feature and draw_count, which is the reciprocal of the
    population's mean fraction. `values` and their `sampling_variances`, which are due to a file's finite cell count,
    have the shape (samples, features). A missing value is NaN.
    """

    names: pd.DataFrame
    values: Float64Array
    sampling_variances: Float64Array

    @classmethod
    def from_statistics(cls, statistics: PopulationStatistics, training_rows: list[int]) -> Self:
        """Compute every sample's features from `statistics`, with draw counts from the sheet's `training_rows`."""
        totals = statistics.totals[:, None]
        fractions = statistics.counts / np.maximum(totals, 1)
        mean_fractions = _compute_weighted_mean(
            fractions[training_rows], statistics.is_resolved[training_rows]
        )
        draw_counts = np.rint(1 / np.maximum(mean_fractions, 1 / (totals.max() + 1))).astype(np.int64)

        has_abundance = statistics.is_resolved & (totals >= MIN_EXPECTED_FOR_ABUNDANCE * draw_counts)
        has_markers = statistics.has_enough_cells & (totals >= MIN_EXPECTED_FOR_MARKERS * draw_counts)
        abundances = np.where(
            has_abundance, estimate_detection(statistics.counts, totals, draw_counts), np.nan
        )
        marker_means = np.where(has_markers[..., None], statistics.means, np.nan)
        values = np.dstack([abundances, marker_means])

        slopes = draw_counts * (1 - mean_fractions) ** (draw_counts - 1)  # of the detection, by the fraction
        abundance_variances = slopes**2 * mean_fractions * (1 - mean_fractions) / np.maximum(totals, 1)
        cell_variances = _compute_weighted_mean(
            statistics.variances[training_rows], statistics.has_enough_cells[training_rows, :, None]
        )
        marker_variances = cell_variances / statistics.counts.clip(1, MAX_SUMMARY_CELLS)[..., None]
        variances = np.dstack([abundance_variances, marker_variances])

        populations = statistics.population_keys[["method", "cluster", "name"]]
        populations = populations.rename(columns={"name": "population"}).assign(draw_count=draw_counts)
        names = populations.merge(
            pd.DataFrame({"feature": [ABUNDANCE_TEST, *statistics.markers]}), how="cross"
        )
        return cls(names, values.reshape(len(values), -1), variances.reshape(len(values), -1))

    def average_by_unit(self, units: ExperimentalUnits) -> UnitFeatures:
        """Average the samples of each of `units`, and estimate each feature's centres and standard deviation."""
        is_measured = np.isfinite(self.values)
        sample_counts = units.average_samples(is_measured) * np.bincount(units.unit_codes)[:, None]
        is_present = sample_counts > 0
        values = np.where(is_present, units.average_samples(self.values, is_measured), np.nan)
        mean_sampling_variances = units.average_samples(self.sampling_variances, is_measured)
        sampling_variances = mean_sampling_variances / np.maximum(sample_counts, 1)

        batch_masks = [units.batch_codes == code for code in range(units.batch_codes.max() + 1)]
        batch_means = np.array(
            [_compute_weighted_mean(values[mask], is_present[mask]) for mask in batch_masks]
        )
        sums_of_squares = np.nansum(np.square(values - batch_means[units.batch_codes]), axis=0)
        variances = sums_of_squares / np.maximum(is_present.sum(axis=0) - 1, 1)

        # A missing value is imputed with the centre. A plain mean follows the chance deviations of small files, as
        # the fitted weights do, so other small files would resemble them. The inverse-variance mean is uncorrelated
        # with every contrast between subjects.
        subject_variances = np.maximum(variances - _compute_weighted_mean(sampling_variances, is_present), 0)
        precisions = is_present / np.maximum(subject_variances + sampling_variances, MIN_VARIANCE)
        centre = _compute_weighted_mean(values, precisions)
        batch_centres = [
            np.where(
                is_present[mask].any(axis=0), _compute_weighted_mean(values[mask], precisions[mask]), centre
            )
            for mask in batch_masks
        ]
        return UnitFeatures(values, centre, np.array(batch_centres), np.sqrt(variances))


def _compute_weighted_mean(
    values: Float32Array | Float64Array, weights: Float64Array | BoolArray
) -> Float64Array:
    """Return the mean of `values` over the first axis. Those with `weights` of 0 are ignored; if all are, it is 0."""
    weight_sums = weights.sum(axis=0)
    weighted_sums = (np.where(weights > 0, values, 0) * weights).sum(axis=0)
    return weighted_sums / np.where(weight_sums > 0, weight_sums, 1)
