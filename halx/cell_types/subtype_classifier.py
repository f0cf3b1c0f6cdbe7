"""One level of a type table: the assignment of a parent type's cells to one of its subtypes, or to none.

The marker logic selects each subtype's typical cells. A normal distribution fitted to those, in all markers, then
helps to assign the cells near a threshold. Microclusters that match no subtype get separate distributions.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, Float32Array, IndexArray
from halx.numerics.linear_scores import compute_squared_mahalanobis
from halx.preprocessing.thresholds import MarkerThresholds, Microclusters

POSITIVE_LOG_ODDS = 4.0  # that a marker is positive, at its positive level
# A signed score on the wrong side of a threshold, beyond which a microcluster contradicts a definition.
MAX_MISMATCH = 0.5
# The same for a marker that should be negative, even if the microcluster is continuous with those that match.
MAX_CONTINUOUS_MISMATCH = 0.75
MIN_GAP_SD = 2.0  # between two microclusters that are not continuous
LOGIC_WEIGHT = 2.0  # of the marker logic's log probability, relative to the normal distribution's
LOG_ODDS_PER_MARKER = 0.1  # added for each marker that a definition states
ITERATION_COUNT = 3
MIN_COMPONENT_CELLS = 5
MAX_COMPONENT_CELLS = 2000  # to which a component is fitted
MAX_UNASSIGNED_COMPONENTS = 12
NO_DEFINITION = -1


@dataclass(frozen=True)
class SubtypeMixture:
    """A Gaussian mixture. Each component belongs to one definition, a row of `signs`, or to none."""

    thresholds: MarkerThresholds
    signs: Float32Array  # definitions × markers: 1 for positive, -1 for negative, 0 if not stated
    definition_indices: IndexArray  # each component's row in `signs`, or NO_DEFINITION
    centres: Float32Array  # components × markers
    whitening: Float32Array  # components × markers × markers
    offsets: Float32Array  # each component's log size plus the log determinant of its whitening

    @classmethod
    def fit(
        cls,
        cells: Float32Array,
        microclusters: Microclusters,
        thresholds: MarkerThresholds,
        signs: Float32Array,
    ) -> Self:
        """Fit the definitions in `signs` to a parent's `cells` (cells × markers), by hard expectation–maximisation.

        `microclusters` are those of `cells`, and give the initial assignment. `thresholds` divide each marker.
        """
        cluster_scores = thresholds.compute_signed_scores(microclusters.medians)
        is_match = np.column_stack(
            [_find_matching_clusters(microclusters, cluster_scores, row) for row in signs]
        )
        cell_logic = _compute_logic_scores(cells, thresholds, signs)
        cluster_logic = _compute_logic_scores(microclusters.medians, thresholds, signs).T + np.where(
            is_match, 0, -1e3
        )
        definition_labels = (cell_logic.T + cluster_logic[microclusters.labels]).argmax(axis=1)
        # Labels from len(signs) upwards are components with no definition.
        is_unassigned = ~is_match.any(axis=1)
        unassigned_labels = len(signs) + _merge_clusters(microclusters, is_unassigned)
        labels = np.where(
            is_unassigned[microclusters.labels], unassigned_labels[microclusters.labels], definition_labels
        )

        for _ in range(ITERATION_COUNT):
            sizes = np.bincount(labels)
            component_labels = np.flatnonzero(sizes >= min(MIN_COMPONENT_CELLS, int(sizes.max())))
            mixture = cls._from_labels(cells, labels, component_labels, thresholds, signs)
            scores, _ = mixture.score_components(cells, cell_logic)
            components = scores.argmax(axis=0)
            labels = component_labels[components]
        return mixture._unassign_contradicted_components(cells, components)

    @classmethod
    def _from_labels(
        cls,
        cells: Float32Array,
        labels: IndexArray,
        component_labels: IndexArray,
        thresholds: MarkerThresholds,
        signs: Float32Array,
    ) -> Self:
        """Fit a component to the `cells` with each of `component_labels` in `labels`."""
        sizes = np.bincount(labels)
        members = [
            cells[labels == label][:: sizes[label] // MAX_COMPONENT_CELLS + 1].astype(float)
            for label in component_labels
        ]
        centres = np.array([values.mean(axis=0) for values in members])
        scatter_matrices = np.array(
            [(values - centre).T @ (values - centre) for values, centre in zip(members, centres, strict=True)]
        )
        counts = np.array([len(values) for values in members])
        # A rare type is shrunk towards the pooled variances. Since values accumulate at zero, each marker's
        # standard deviation is also at least a tenth of its range.
        prior_count = cells.shape[1]
        pooled_variances = np.diag(scatter_matrices.sum(axis=0).diagonal() / counts.sum())
        min_variances = np.diag(np.square((thresholds.positive - thresholds.negative) / 10))
        covariances = (scatter_matrices + prior_count * pooled_variances) / (counts + prior_count)[
            :, None, None
        ]
        whitening = np.linalg.inv(np.linalg.cholesky(covariances + min_variances)).transpose(0, 2, 1)
        offsets = np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1) + np.log(sizes[component_labels])
        return cls(
            thresholds=thresholds,
            signs=signs,
            definition_indices=np.where(component_labels < len(signs), component_labels, NO_DEFINITION),
            centres=centres.astype(np.float32),
            whitening=whitening.astype(np.float32),
            offsets=offsets.astype(np.float32),
        )

    def _unassign_contradicted_components(self, cells: Float32Array, components: IndexArray) -> Self:
        """Return a copy in which a component loses its definition if its `cells` lack the positive markers."""
        definition_indices = self.definition_indices.copy()
        for component in np.flatnonzero(definition_indices != NO_DEFINITION):
            is_required = self.signs[definition_indices[component]] > 0
            members = cells[components == component]
            if is_required.any() and len(members):
                median_scores = np.median(
                    self.thresholds.compute_signed_scores(members)[:, is_required], axis=0
                )
                if not (median_scores.max() > 0 and median_scores.mean() > -MAX_MISMATCH / 2):
                    definition_indices[component] = NO_DEFINITION
        return replace(self, definition_indices=definition_indices)

    def score_components(
        self, cells: Float32Array, logic_scores: Float32Array | None = None
    ) -> tuple[Float32Array, Float32Array]:
        """Return the log posterior, up to a constant, and the squared Mahalanobis distance, as components × cells.

        `cells` is cells × markers. `logic_scores` (definitions × cells) may be passed if it is already computed.
        """
        if logic_scores is None:
            logic_scores = _compute_logic_scores(cells, self.thresholds, self.signs)
        squared_distances = compute_squared_mahalanobis(cells, self.centres, self.whitening)
        scores = self.offsets[:, None] - squared_distances / 2
        has_definition = self.definition_indices != NO_DEFINITION
        scores[has_definition] += LOGIC_WEIGHT * logic_scores[self.definition_indices[has_definition]]
        return scores.astype(np.float32, copy=False), squared_distances


def _compute_logic_scores(
    cells: NDArray[np.floating], thresholds: MarkerThresholds, signs: Float32Array
) -> Float32Array:
    """Return definitions × cells: the log probability that each stated marker is on the side given by `signs`."""
    is_used = signs.any(axis=0)
    used_thresholds = MarkerThresholds._make(values[is_used] for values in thresholds)
    signed_scores = used_thresholds.compute_signed_scores(cells[:, is_used])
    log_odds = POSITIVE_LOG_ODDS * signed_scores.T.clip(-1.5, 1.5)
    is_stated = np.abs(signs[:, is_used])
    log_probabilities = signs[:, is_used].clip(0) @ log_odds - is_stated @ np.log(1 + np.exp(log_odds))
    return log_probabilities + LOG_ODDS_PER_MARKER * is_stated.sum(axis=1)[:, None]


def _find_matching_clusters(
    microclusters: Microclusters, signed_scores: Float32Array, signs: Float32Array
) -> BoolArray:
    """Return which microclusters match one definition's `signs`, by their `signed_scores` (clusters × markers).

    A cluster matches exactly if no marker contradicts the definition. It also matches if one marker does, but it
    is continuous with the exact matches along that marker: tables say CD7+ of all CD8 T cells, though some lack
    it. A lineage that the table omits is separated by a gap, beyond which even a dim marker that should be
    negative excludes a cluster.
    """
    agreement = signed_scores * signs
    is_contradicting = agreement < -MAX_MISMATCH
    is_above_negative_threshold = (agreement < 0) & (signs < 0)
    contradiction_counts = is_contradicting.sum(axis=1)
    is_exact = contradiction_counts == 0
    if not is_exact.any():
        return is_exact
    is_match = is_exact.copy()
    is_separated = np.zeros_like(is_exact)
    for marker in np.flatnonzero(signs):
        is_candidate = is_contradicting[:, marker] & (contradiction_counts == 1)
        other_positive_count = np.count_nonzero(np.delete(signs, marker) > 0)
        is_candidate &= other_positive_count > 0
        if signs[marker] < 0:
            is_candidate &= agreement[:, marker] > -MAX_CONTINUOUS_MISMATCH
        is_reference = is_exact & ~is_above_negative_threshold[:, marker]
        other_scores = np.delete(np.tanh(signed_scores), marker, axis=1)
        is_candidate = _select_similar_clusters(other_scores, microclusters.sizes, is_candidate, is_reference)

        # Move along the marker from the best agreement to the worst, up to the first gap.
        rows = np.flatnonzero(is_exact | is_candidate)
        rows = rows[np.argsort(-agreement[rows, marker])]
        levels = microclusters.medians[rows, marker]
        steps = np.abs(np.diff(levels, prepend=levels[0]))
        min_gap = MIN_GAP_SD * np.median(microclusters.standard_deviations[is_exact, marker])
        is_gap = (steps > min_gap) & (is_candidate | is_above_negative_threshold[:, marker])[rows]
        is_beyond_gap = is_gap.cumsum() > 0
        is_match[rows[~is_beyond_gap]] = True
        is_separated[rows[is_beyond_gap]] = True
    return is_match & ~is_separated


def _select_similar_clusters(
    scores: Float32Array, sizes: IndexArray, is_candidate: BoolArray, is_reference: BoolArray
) -> BoolArray:
    """Return the candidates that are within half of every marker's range of a reference cluster.

    `scores` is clusters × markers, from -1 to 1, and includes markers that the table does not name. Similar
    candidates take their majority's result by `sizes`, since a single one on either side would attract all their
    cells.
    """
    is_similar = abs(scores[is_candidate, None] - scores).max(axis=2, initial=0) < 1  # candidates × clusters
    is_near_reference = np.zeros_like(is_candidate)
    is_near_reference[is_candidate] = is_similar[:, is_reference].any(axis=1)
    votes_for = is_similar @ (sizes * is_near_reference)
    votes_against = is_similar @ (sizes * (is_candidate & ~is_near_reference))
    is_selected = np.zeros_like(is_candidate)
    is_selected[is_candidate] = votes_for > votes_against
    return is_selected


def _merge_clusters(microclusters: Microclusters, mask: BoolArray) -> IndexArray:
    """Return a group for each microcluster in `mask`, by Ward's linkage into at most MAX_UNASSIGNED_COMPONENTS."""
    from scipy.cluster.hierarchy import fcluster, ward

    groups = np.zeros(len(mask), np.intp)
    if mask.sum() > 1:
        groups[mask] = fcluster(ward(microclusters.medians[mask]), MAX_UNASSIGNED_COMPONENTS, "maxclust")
    return groups
