"""Fitting an alignment: coarse populations common to the batches, and each one's quantiles in each batch."""

from collections.abc import Mapping, Sequence

import numpy as np
from threadpoolctl import threadpool_limits

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, IndexArray
from halx.preprocessing.alignment.model import QUANTILE_LEVELS, Alignment, compute_memberships
from halx.preprocessing.alignment.shift_curves import SEGMENT_COUNT, fit_shifts

MAX_POPULATION_COUNT = 16
ITERATION_COUNT = 3
MAX_CLUSTERED_CELLS = 20_000
MIN_POPULATION_CELLS = 50
# A population's fraction of a batch, relative to its highest in any batch. Below this, its cells in that batch
# are taken for outliers of other populations.
MIN_RELATIVE_ABUNDANCE = 0.1
# As a fraction of a guide's range. Two batches' cells whose medians differ by more are not one population.
MAX_MEDIAN_DIFFERENCE = 0.4
MEDIAN_INDEX = len(QUANTILE_LEVELS) // 2


def fit_alignment(
    references: Mapping[str, Float32Array],
    markers: Sequence[str],
    guides: Sequence[str],
    seed: int = 0,
    saved_alignment: Alignment | None = None,
) -> Alignment:
    """Fit an alignment to `references`, which has each batch's transformed cells × `markers`.

    `guides` are the markers that define the populations, and `seed` seeds their k-means. With `saved_alignment`,
    its guides, populations and target are reused. Each iteration assigns the populations in the cells as the
    previous one aligned them; the first centres each batch.
    """
    guides = list(saved_alignment.guides if saved_alignment else guides)
    guide_columns = [markers.index(guide) for guide in guides]
    raw_batches = [cells[:, guide_columns] for cells in references.values()]
    if saved_alignment:
        aligned_batches = raw_batches
        saved_columns = [saved_alignment.markers.index(guide) for guide in guides]
        common_centres = saved_alignment.target[:, MEDIAN_INDEX, saved_columns]
    else:
        grand_mean = np.mean([cells.mean(axis=0) for cells in raw_batches], axis=0)
        aligned_batches = [cells - cells.mean(axis=0) + grand_mean for cells in raw_batches]
        common_centres = _find_population_centres(aligned_batches, seed)

    for _ in range(ITERATION_COUNT):
        batch_labels = [assign_populations(cells, common_centres) for cells in aligned_batches]
        batch_centres = np.array(
            [
                _compute_population_means(cells, labels, common_centres)
                for cells, labels in zip(raw_batches, batch_labels, strict=True)
            ]
        )
        variance = _compute_within_variance(raw_batches, batch_labels, batch_centres) if guides else 1.0
        alignment = _fit_batch_shifts(references, markers, guides, batch_centres, variance, saved_alignment)
        if guides:
            aligned_batches = [
                alignment.align_cells(cells, batch, guides)
                for batch, cells in zip(references, raw_batches, strict=True)
            ]
        if not saved_alignment:
            common_centres = _compute_population_means(
                np.concatenate(aligned_batches), np.concatenate(batch_labels), common_centres
            )
    return alignment


def assign_populations(guide_values: Float32Array, centres: Float64Array) -> IndexArray:
    """Return the nearest of `centres` (populations × guides) for each row of `guide_values` (cells × guides)."""
    return compute_memberships(guide_values, centres, 1.0).argmax(axis=1)


def compute_population_quantiles(
    cells: Float32Array, labels: IndexArray, population_count: int, levels: Float64Array = QUANTILE_LEVELS
) -> Float64Array:
    """Return the quantiles of `cells` (cells × markers), as populations × `levels` × markers.

    `labels` has each cell's population, below `population_count`. A population with no cells gets zeros.
    """
    quantiles = np.zeros((population_count, len(levels), cells.shape[1]))
    for population in np.unique(labels):
        sorted_values = np.sort(cells[labels == population].T).T
        quantiles[population] = sorted_values[(levels * len(sorted_values)).astype(int)]
    return quantiles


def _find_population_centres(batches: Sequence[Float32Array], seed: int) -> Float64Array:
    """Return k-means centres (populations × guides) of an equal subsample from each of `batches`."""
    from sklearn.cluster import KMeans

    subsample = np.concatenate(
        [cells[:: len(cells) * len(batches) // MAX_CLUSTERED_CELLS + 1] for cells in batches]
    )
    count_by_guides = 2 + subsample.shape[1] // 2  # a lineage takes about two markers to identify
    count_by_cells = 1 + min(map(len, batches)) // (5 * MIN_POPULATION_CELLS)
    population_count = min(count_by_guides, MAX_POPULATION_COUNT, count_by_cells)
    with threadpool_limits(1, "openmp"):  # KMeans's sums depend on the number of threads
        k_means = KMeans(population_count, n_init=4, random_state=seed).fit(subsample.astype(float))
    return k_means.cluster_centers_


def _compute_population_means(
    cells: Float32Array, labels: IndexArray, default_centres: Float64Array
) -> Float64Array:
    """Return each population's mean, or its row of `default_centres` if it has below MIN_POPULATION_CELLS."""
    sizes = np.bincount(labels, minlength=len(default_centres))
    means = np.array(default_centres, float)
    for population in np.flatnonzero(sizes >= MIN_POPULATION_CELLS):
        means[population] = cells[labels == population].mean(axis=0, dtype=float)
    return means


def _compute_within_variance(
    batches: Sequence[Float32Array], batch_labels: Sequence[IndexArray], batch_centres: Float64Array
) -> float:
    """Return the mean squared deviation of a guide from its population's centre, averaged over `batches`."""
    variances = [
        np.square(cells - centres[labels]).mean()
        for cells, labels, centres in zip(batches, batch_labels, batch_centres, strict=True)
    ]
    return max(float(np.mean(variances)), 1e-9)


def _fit_batch_shifts(
    references: Mapping[str, Float32Array],
    markers: Sequence[str],
    guides: list[str],
    batch_centres: Float64Array,
    variance: float,
    saved_alignment: Alignment | None,
) -> Alignment:
    """Return the alignment for the populations at `batch_centres` (batches × populations × guides)."""
    guide_columns = [markers.index(guide) for guide in guides]
    population_count = batch_centres.shape[1]
    batch_sizes, batch_quantiles = [], []
    for cells, centres in zip(references.values(), batch_centres, strict=True):
        labels = assign_populations(cells[:, guide_columns], centres)
        batch_sizes.append(np.bincount(labels, minlength=population_count))
        batch_quantiles.append(compute_population_quantiles(cells, labels, population_count))
    sizes = np.array(batch_sizes)  # batches × populations
    quantiles = np.array(batch_quantiles)  # batches × populations × levels × markers

    fractions = sizes / sizes.sum(axis=1, keepdims=True)
    is_present = (sizes >= MIN_POPULATION_CELLS) & (
        fractions >= MIN_RELATIVE_ABUNDANCE * fractions.max(axis=0)
    )
    target = _average_quantiles(quantiles, np.where(is_present.any(axis=0), is_present, sizes > 0))
    for column, marker in enumerate(markers):
        if saved_alignment and marker in saved_alignment.markers:
            target[..., column] = saved_alignment.target[..., saved_alignment.markers.index(marker)]

    guide_ranges = np.ptp(target[..., guide_columns], axis=(0, 1))
    tolerances = MAX_MEDIAN_DIFFERENCE * np.maximum(guide_ranges, np.median(guide_ranges) if guides else 0)
    differences = np.abs(quantiles[:, :, MEDIAN_INDEX] - target[:, MEDIAN_INDEX])[..., guide_columns]
    if saved_alignment:
        is_present &= (differences <= tolerances).all(axis=2)
    else:
        # The target lies halfway between two batches, and a population in a single batch has nothing to match.
        is_present &= (2 * differences <= tolerances).all(axis=2)
        is_present &= is_present.sum(axis=0) > 1
    weights = is_present * sizes / (sizes + 4 * MIN_POPULATION_CELLS)

    has_zeros = np.any([(cells == 0).mean(axis=0) > 0.01 for cells in references.values()], axis=0)
    is_ion_count = (quantiles.min(axis=(0, 1, 2)) >= 0) | has_zeros
    spans = np.empty((len(references), len(markers), 2))
    shifts = np.empty((len(references), population_count, len(markers), SEGMENT_COUNT + 1))
    for batch, column in np.ndindex(len(references), len(markers)):
        spans[batch, column], shifts[batch, :, column] = fit_shifts(
            quantiles[batch, ..., column], target[..., column], weights[batch], bool(is_ion_count[column])
        )
    return Alignment(
        list(references), list(markers), guides, batch_centres, variance, spans, shifts.round(4), target
    )


def _average_quantiles(quantiles: Float64Array, is_present: BoolArray) -> Float64Array:
    """Return the mean of `quantiles` over the batches in which a population `is_present` (batches × populations).

    It is geometric for non-negative markers, so that a dim batch's background is not amplified into a signal.
    """
    weights = (is_present / np.maximum(is_present.sum(axis=0), 1))[..., None, None]
    pseudocounts = 0.004 * quantiles.max(axis=(0, 1, 2)).clip(1e-9)
    log_means = (weights * np.log1p(quantiles.clip(0) / pseudocounts)).sum(axis=0)
    geometric_means = pseudocounts * np.expm1(log_means)
    arithmetic_means = (weights * quantiles).sum(axis=0)
    return np.where(quantiles.min(axis=(0, 1, 2)) >= 0, geometric_means, arithmetic_means)
