"""Correction of a batch's staining to that of the labelled cells on which types were trained."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import Float32Array, Float64Array, IndexArray

ITERATION_COUNT = 3
MIN_TYPE_CELLS = 30
MIN_SHIFT_SD = 0.5  # within a type; a batch is corrected only if some marker is shifted by more
INLIER_QUANTILE = 0.99  # of the labelled cells
MIN_OVERRIDE_LOG_ODDS = 3.0  # for the discriminant to override the forest


@dataclass(frozen=True)
class StainingReference:
    """The labelled types' medians and a linear discriminant, which is more robust to staining than a forest."""

    type_indices: NDArray[np.integer]  # sorted, without Unknown
    sizes: IndexArray  # each type's number of labelled cells
    centres: Float64Array  # types × markers: medians
    covariance: Float64Array  # markers × markers, within a type
    override_log_odds: (
        Float64Array  # for each type: log odds for another type, which its inliers do not exceed
    )

    @classmethod
    def fit(cls, cells: Float32Array, codes: NDArray[np.integer]) -> Self:
        """Fit to `cells` (cells × markers) with the type indices `codes`. Cells with code 0 are ignored."""
        cells = cells[codes > 0]
        type_indices, classes, sizes = np.unique(codes[codes > 0], return_inverse=True, return_counts=True)
        class_masks = [classes == index for index in range(len(type_indices))]
        centres = np.array([np.median(cells[mask], axis=0) for mask in class_masks], float)
        residuals = cells - centres[classes]
        max_residuals = np.quantile(abs(residuals), INLIER_QUANTILE, axis=0)
        residuals = residuals.clip(-max_residuals, max_residuals)
        covariance = residuals.T @ residuals / len(cells)
        covariance += (1e-3 * covariance.diagonal().mean() + 1e-12) * np.eye(len(covariance))

        discriminant = cls(type_indices, sizes, centres, covariance, override_log_odds=np.empty(0))
        log_odds = _compute_log_odds_against(discriminant._compute_scores(cells), classes)
        override_log_odds = [
            max(np.quantile(log_odds[mask], INLIER_QUANTILE), MIN_OVERRIDE_LOG_ODDS) for mask in class_masks
        ]
        return replace(discriminant, override_log_odds=np.array(override_log_odds))

    def fit_correction(self, cells: Float32Array) -> Float32Array | None:
        """Return (gain, offset) × markers that map the types' medians in one batch's `cells` to `centres`.

        Return None if no marker is shifted, or if too few types are present. Classification by the discriminant
        alternates with refitting. Types' medians are matched, not the cells' histograms, so a change in the types'
        abundance is not taken for a change in staining.
        """
        variances = self.covariance.diagonal()
        corrected_cells = cells
        for _ in range(ITERATION_COUNT):
            classes = self._classify_inliers(corrected_cells)
            counts = np.minimum(np.bincount(classes[classes >= 0], minlength=len(self.sizes)), self.sizes)
            present_classes = np.flatnonzero(counts >= MIN_TYPE_CELLS)
            if len(present_classes) < 2:
                return None
            counts = counts[present_classes]
            observed = np.array([np.median(cells[classes == index], axis=0) for index in present_classes])
            expected = self.centres[present_classes]
            weights = counts / (counts + MIN_TYPE_CELLS)
            observed_mean = np.average(observed, axis=0, weights=weights)
            expected_mean = np.average(expected, axis=0, weights=weights)
            cross_products = weights @ ((observed - observed_mean) * (expected - expected_mean))
            sums_of_squares = weights @ (observed - observed_mean) ** 2
            # Adding `variances` keeps the gain near 1 for a marker in which the types hardly differ.
            gains = (cross_products + variances) / (sums_of_squares + variances)
            correction = np.array([gains, expected_mean - gains * observed_mean], np.float32)
            corrected_cells = cells * correction[0] + correction[1]
        # Weighted by cells, since the medians of rare types are noisy.
        mean_squared_shifts = np.average((observed - expected) ** 2, axis=0, weights=counts)
        return correction if (mean_squared_shifts > MIN_SHIFT_SD**2 * variances).any() else None

    def override_labels(self, cells: Float32Array, labels: IndexArray) -> IndexArray:
        """Return the forest's `labels` of `cells`, with the discriminant's where it exceeds `override_log_odds`."""
        scores = self._compute_scores(cells)
        classes = np.searchsorted(self.type_indices, labels)
        is_overridden = (labels > 0) & (
            _compute_log_odds_against(scores, classes) > self.override_log_odds[classes]
        )
        return np.where(is_overridden, self.type_indices[scores.argmax(axis=1)], labels)

    def _compute_scores(self, cells: Float32Array) -> Float32Array:
        """Return the discriminant's log posterior, up to a constant for each cell, as cells × types."""
        weights = np.linalg.solve(self.covariance, self.centres.T)
        intercepts = np.log(self.sizes) - (self.centres * weights.T).sum(axis=1) / 2
        return cells @ weights.astype(np.float32) + intercepts.astype(np.float32)

    def _classify_inliers(self, cells: Float32Array) -> IndexArray:
        """Return each cell's row in `centres`, or -1 for an outlier: debris, or a type that was not labelled."""
        classes = self._compute_scores(cells).argmax(axis=1)
        residuals = cells - self.centres[classes]
        squared_distances = ((residuals @ np.linalg.inv(self.covariance)) * residuals).sum(axis=1)
        classes[squared_distances > 2 * np.median(squared_distances)] = -1
        return classes


def _compute_log_odds_against(scores: Float32Array, classes: IndexArray) -> Float32Array:
    """Return the log odds of each cell's best class in `scores` (cells × classes) against its one in `classes`."""
    return scores.max(axis=1) - scores[np.arange(len(classes)), classes]
