"""Normal mixtures, fitted by EM to a marker's histogram."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import Float64Array
from halx.numerics.kernels import compile_kernel

BIN_COUNT = 128
# Values further from the mean fall in the end bins, so that outliers cannot compress the rest into a few bins.
MAX_DISTANCE_SD = 8.0
# The tolerance of mclust, which the R package uses: on a flat likelihood, the threshold depends on it.
TOLERANCE = 1e-5
MAX_ITERATIONS = 500
MAX_UNEQUAL_VARIANCE_ITERATIONS = 30


class Histogram(NamedTuple):
    """The cell count and mean value of each occupied bin, in order, with the exact variance of all values."""

    counts: Float64Array
    means: Float64Array
    variance: float


class Mixture(NamedTuple):
    """Normal components with a common variance, in order of mean."""

    weights: Float64Array
    means: Float64Array
    variance: float
    aic_gain: float  # cytometree's D: the decrease in AIC from a single normal, divided by the cell count

    def compute_threshold(self) -> float:
        """Return the value at which the posteriors of a two-component mixture are equal."""
        low_mean, high_mean = self.means
        if high_mean <= low_mean:
            return float(low_mean)
        prior_odds = self.weights[0] / self.weights[1]
        return float((low_mean + high_mean) / 2 + self.variance * np.log(prior_odds) / (high_mean - low_mean))


def build_histogram(values: NDArray[np.floating]) -> Histogram:
    """Bin the non-empty `values` (cells,) into `BIN_COUNT` bins of equal width."""
    return Histogram(*_bin_values(values))


def fit_mixture(histogram: Histogram, initial_quantiles: tuple[float, ...] = (0.5,)) -> Mixture:
    """Fit a mixture to `histogram` by maximum likelihood. Its variance must be above 0.

    The components start as the groups that the ascending probabilities `initial_quantiles` separate.
    """
    return Mixture(*_run_em(*histogram, np.array((0.0, *initial_quantiles, 1.0))))


@compile_kernel(nogil=True, error_model="numpy")
def _bin_values(values: NDArray[np.floating]) -> tuple[Float64Array, Float64Array, float]:
    """Return the fields of the `Histogram` of `values`."""
    origin = low = high = np.float64(values[0])
    total = sum_of_squares = 0.0
    for value in values:
        total += value - origin
        sum_of_squares += (value - origin) ** 2
        low = min(low, value)
        high = max(high, value)
    mean = origin + total / len(values)
    variance = max(sum_of_squares / len(values) - (total / len(values)) ** 2, 0.0)
    low = max(low, mean - MAX_DISTANCE_SD * variance**0.5)
    high = min(high, mean + MAX_DISTANCE_SD * variance**0.5)
    bins_per_unit = BIN_COUNT / (high - low) if high > low else 0.0

    counts = np.zeros(BIN_COUNT)
    sums = np.zeros(BIN_COUNT)
    for value in values:
        index = int(min(max((value - low) * bins_per_unit, 0.0), BIN_COUNT - 1.0))
        counts[index] += 1
        sums[index] += value
    means = sums  # the occupied bins are compacted in place
    occupied_count = 0
    for index in range(BIN_COUNT):
        if counts[index] > 0:
            means[occupied_count] = sums[index] / counts[index]
            counts[occupied_count] = counts[index]
            occupied_count += 1
    return counts[:occupied_count], means[:occupied_count], variance


@compile_kernel(nogil=True, error_model="numpy")
def _run_em(
    counts: Float64Array, values: Float64Array, total_variance: float, quantile_edges: Float64Array
) -> tuple[Float64Array, Float64Array, float, float]:
    """Return the fields of the `Mixture` for bins of `counts` cells at `values`.

    Component k starts as the cells between the probabilities `quantile_edges[k]` and `quantile_edges[k + 1]`.
    """
    component_count = len(quantile_edges) - 1
    cell_count = centre = 0.0
    for index in range(len(counts)):
        cell_count += counts[index]
        centre += counts[index] * values[index]
    centre /= cell_count
    component_sizes = np.zeros(component_count)
    component_sums = np.zeros(component_count)
    cumulative_count = 0.0
    for index in range(len(counts)):
        for k in range(component_count):
            overlap_start = max(cumulative_count, cell_count * quantile_edges[k])
            overlap_end = min(cumulative_count + counts[index], cell_count * quantile_edges[k + 1])
            overlap = max(overlap_end - overlap_start, 0.0)
            component_sizes[k] += overlap
            component_sums[k] += overlap * (values[index] - centre)
        cumulative_count += counts[index]

    weights = np.zeros(component_count)
    means = np.zeros(component_count)
    odds = np.ones((component_count, len(counts)))  # log odds first, then exponentiated in place
    max_log_odds = np.empty(len(counts))
    normalised_counts = np.empty(len(counts))
    variance = total_variance
    log_likelihood = -np.inf
    for _ in range(MAX_ITERATIONS):
        variance = total_variance
        for k in range(component_count):
            weights[k] = max(component_sizes[k] / cell_count, 1e-300)
            means[k] = component_sums[k] / max(component_sizes[k], 1e-300)
            variance -= weights[k] * means[k] ** 2
        variance = max(variance, 1e-9 * total_variance)  # a marker with two distinct values would reach zero
        # With a common variance, the first component's likelihood needs only the total variance, and the log odds
        # of each other component against it are linear in the value.
        previous_log_likelihood = log_likelihood
        log_likelihood = cell_count * np.log(weights[0] / (2 * np.pi * variance) ** 0.5)
        log_likelihood -= cell_count * (total_variance + means[0] ** 2) / (2 * variance)
        max_log_odds[:] = 0.0
        for k in range(1, component_count):
            slope = (means[k] - means[0]) / variance
            intercept = np.log(weights[k] / weights[0]) - slope * ((means[k] + means[0]) / 2 + centre)
            for index in range(len(counts)):
                odds[k, index] = intercept + slope * values[index]
                max_log_odds[index] = max(max_log_odds[index], odds[k, index])
        for index in range(len(counts)):
            maximum = max_log_odds[index]
            odds[0, index] = 0.0
            odds_sum = 0.0
            for k in range(component_count):
                odds[k, index] = np.exp(odds[k, index] - maximum) if odds[k, index] < maximum else 1.0
                odds_sum += odds[k, index]
            log_likelihood += counts[index] * (maximum + np.log(odds_sum))
            normalised_counts[index] = counts[index] / odds_sum
        for k in range(component_count):
            size = centred_sum = 0.0
            for index in range(len(counts)):
                size += odds[k, index] * normalised_counts[index]
                centred_sum += odds[k, index] * normalised_counts[index] * (values[index] - centre)
            component_sizes[k] = size
            component_sums[k] = centred_sum
        if abs(log_likelihood - previous_log_likelihood) < TOLERANCE * (1 + abs(log_likelihood)):
            break
    for k in range(component_count):
        means[k] += centre
    single_log_likelihood = -cell_count / 2 * (np.log(2 * np.pi * total_variance) + 1)
    aic_gain = (2 * (log_likelihood - single_log_likelihood) - 4 * (component_count - 1)) / cell_count
    return weights, means, variance, aic_gain


@compile_kernel(nogil=True, error_model="numpy")
def fit_unequal_variance_mixture(
    counts: Float64Array,
    values: Float64Array,
    total_variance: float,
    initial_threshold: float,
    added_variance: float,
) -> tuple[float, float]:
    """Fit two normals with separate variances, and return their threshold and D.

    `counts`, `values` and `total_variance` are the fields of a `Histogram`. The components start on either side of
    `initial_threshold`, and each variance is regularised by `added_variance`.
    """
    moments = np.zeros((2, 3))  # each component's count, sum and sum of squares
    upper_posteriors = np.zeros(len(values))
    for index in range(len(values)):
        upper_posteriors[index] = values[index] > initial_threshold
    means = np.zeros(2)
    variances = np.zeros(2)
    log_normalisers = np.zeros(2)
    cell_count = log_likelihood = 0.0
    threshold = initial_threshold
    for _ in range(MAX_UNEQUAL_VARIANCE_ITERATIONS):
        moments[:] = 1e-12
        for index, value in enumerate(values):
            for k in range(2):
                weight = counts[index] * (upper_posteriors[index] if k else 1 - upper_posteriors[index])
                moments[k, 0] += weight
                moments[k, 1] += weight * value
                moments[k, 2] += weight * value**2
        cell_count = moments[0, 0] + moments[1, 0]
        for k in range(2):
            means[k] = moments[k, 1] / moments[k, 0]
            variances[k] = max(moments[k, 2] / moments[k, 0] - means[k] ** 2, 0.0) + added_variance
            log_normalisers[k] = np.log(moments[k, 0] / cell_count) - np.log(variances[k]) / 2

        previous_log_likelihood = log_likelihood
        log_likelihood = previous_log_odds = 0.0
        threshold = initial_threshold
        for index, value in enumerate(values):
            lower_log_density = log_normalisers[0] - (value - means[0]) ** 2 / (2 * variances[0])
            log_odds = log_normalisers[1] - (value - means[1]) ** 2 / (2 * variances[1]) - lower_log_density
            minor_odds = np.exp(-abs(log_odds))
            upper_posteriors[index] = (1.0 if log_odds > 0 else minor_odds) / (1 + minor_odds)
            log_likelihood += counts[index] * (
                lower_log_density + max(log_odds, 0.0) + np.log(1 + minor_odds)
            )
            if previous_log_odds < 0 <= log_odds:
                threshold = value - (value - values[index - 1]) * log_odds / (log_odds - previous_log_odds)
            previous_log_odds = log_odds
        if abs(log_likelihood - previous_log_likelihood) < TOLERANCE * cell_count:
            break
    return threshold, 2 * log_likelihood / cell_count + np.log(total_variance + added_variance) + 1
