"""A table of cell types, fitted to cells one level at a time from the root down."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple, Self

import numpy as np

from halx.cell_types.subtype_classifier import NO_DEFINITION, SubtypeMixture
from halx.cohort.cell_type_table import UNKNOWN_CELL_TYPE, CellTypeDefinition
from halx.numerics.arrays import Float32Array, IndexArray
from halx.numerics.kernels import compile_kernel
from halx.numerics.sampling import subsample_rows
from halx.preprocessing.thresholds import MarkerThresholds, Microclusters

ROOT_TYPE = 0  # Unknown, and the parent of the first level
MAX_STAGE_CELLS = 50_000
MIN_PARENT_CELLS = 20
BLOCK_CELLS = 2**13  # as many as fit in the processor's cache
MIN_LOG_ODDS = -16  # below the precision of a float32 probability
# A multiple of the expected squared Mahalanobis distance from a component's centre, which is the number of markers.
MAX_SQUARED_DISTANCE_RATIO = 6


class SubtypeStage(NamedTuple):
    """The classifier of one parent type's cells."""

    mixture: SubtypeMixture
    component_types: IndexArray  # each component's type index, which is the parent's if it has no definition


@dataclass(frozen=True)
class MarkerLogicTypeModel:
    """A hierarchy of classifiers. A type index refers to `names`, and ROOT_TYPE is Unknown."""

    names: list[str]
    stages: dict[int, SubtypeStage]  # by the parent's type index; a parent precedes its subtypes

    @classmethod
    def fit(
        cls, cells: Float32Array, markers: Sequence[str], definitions: Sequence[CellTypeDefinition], seed: int
    ) -> Self:
        """Fit the type table `definitions` to transformed `cells` (cells × `markers`), with the random `seed`."""
        rng = np.random.default_rng(seed)
        paths = list(dict.fromkeys([(), *(definition.path for definition in definitions)]))
        model = cls([UNKNOWN_CELL_TYPE, *map("/".join, paths[1:])], {})
        labels = np.full(len(cells), ROOT_TYPE, np.intp)
        for parent, path in enumerate(paths):
            subtypes = [definition for definition in definitions if definition.path[:-1] == path]
            rows = np.flatnonzero(labels == parent)
            if not subtypes or (parent != ROOT_TYPE and len(rows) < MIN_PARENT_CELLS):
                continue
            subsample = cells[rows[subsample_rows(len(rows), MAX_STAGE_CELLS, rng)]]
            microclusters = Microclusters.from_cells(subsample, seed)
            thresholds = MarkerThresholds.from_microclusters(microclusters)
            if parent != ROOT_TYPE:
                thresholds = _merge_thresholds(model.stages[ROOT_TYPE].mixture.thresholds, thresholds)
                subtypes = _select_resolvable_subtypes(subtypes, markers, thresholds)
                if not subtypes:
                    continue
            signs = np.array(
                [[subtype.signs.get(marker, 0) for marker in markers] for subtype in subtypes], np.float32
            )
            mixture = SubtypeMixture.fit(subsample, microclusters, thresholds, signs)
            component_types = [
                parent if index == NO_DEFINITION else paths.index(subtypes[index].path)
                for index in mixture.definition_indices
            ]
            model.stages[parent] = SubtypeStage(mixture, np.array(component_types))
            labels[rows], _ = model._classify_subtypes(parent, cells, rows)
        return model

    def classify_cells(self, cells: Float32Array) -> tuple[IndexArray, Float32Array]:
        """Return the type index of each of `cells` (cells × markers), and the model's probability of that type."""
        labels = np.full(len(cells), ROOT_TYPE, np.intp)
        confidences = np.ones(len(cells), np.float32)
        for parent in self.stages:
            rows = np.flatnonzero(labels == parent)
            labels[rows], probabilities = self._classify_subtypes(parent, cells, rows)
            confidences[rows] *= probabilities
        return labels, confidences

    def _classify_subtypes(
        self, parent: int, cells: Float32Array, rows: IndexArray
    ) -> tuple[IndexArray, Float32Array]:
        """Return the type index that the stage of `parent` gives each of `cells[rows]`, and its probability."""
        mixture, component_types = self.stages[parent]
        max_squared_distance = MAX_SQUARED_DISTANCE_RATIO * (cells.shape[1] + 4)
        labels = np.empty(len(rows), np.intp)
        probabilities = np.empty(len(rows), np.float32)
        for start in range(0, len(rows), BLOCK_CELLS):
            block = slice(start, start + BLOCK_CELLS)
            scores, squared_distances = mixture.score_components(cells.take(rows[block], axis=0))
            labels[block], probabilities[block] = _select_likeliest_types(
                scores, squared_distances, component_types, max_squared_distance, parent
            )
        return labels, probabilities


@compile_kernel(nogil=True)
def _select_likeliest_types(
    scores: Float32Array,
    squared_distances: Float32Array,
    component_types: IndexArray,
    max_squared_distance: int,
    parent: int,
) -> tuple[IndexArray, Float32Array]:
    """Return the type of each cell's best component, and that type's posterior probability.

    `scores` and `squared_distances` are components × cells. A cell beyond `max_squared_distance` gets `parent`.
    """
    cell_count = scores.shape[1]
    labels = np.empty(cell_count, np.intp)
    probabilities = np.empty(cell_count, np.float32)
    for cell in range(cell_count):
        best_component = 0
        best_score = scores[0, cell]
        for component in range(1, len(component_types)):
            best_component = component if scores[component, cell] > best_score else best_component
            best_score = max(best_score, scores[component, cell])
        best_type = component_types[best_component]
        type_odds = total_odds = 1.0
        for component in range(len(component_types)):
            log_odds = scores[component, cell] - best_score
            if (component != best_component) & (log_odds > MIN_LOG_ODDS):
                odds = np.exp(log_odds)
                total_odds += odds
                type_odds += odds * (component_types[component] == best_type)
        labels[cell] = parent if squared_distances[best_component, cell] > max_squared_distance else best_type
        probabilities[cell] = type_odds / total_odds
    return labels, probabilities


def _merge_thresholds(cohort: MarkerThresholds, parent: MarkerThresholds) -> MarkerThresholds:
    """Return the `parent` type's thresholds where its cells lie on both sides of the `cohort`'s; else the cohort's."""
    has_negatives = parent.negative < cohort.threshold
    spans_threshold = parent.resolved & has_negatives & (parent.positive > cohort.threshold)
    # Positive cells too rare to resolve in the cohort must be distinct, or mere noise would be split in two.
    uses_parent = np.where(cohort.resolved, spans_threshold, parent.distinct & has_negatives)
    return MarkerThresholds._make(
        np.where(uses_parent, parent_values, cohort_values)
        for parent_values, cohort_values in zip(parent, cohort, strict=True)
    )


def _select_resolvable_subtypes(
    subtypes: Sequence[CellTypeDefinition], markers: Sequence[str], thresholds: MarkerThresholds
) -> list[CellTypeDefinition]:
    """Return the `subtypes` that require no unresolved marker to be negative.

    A failed stain would otherwise assign every cell to the subtype that is defined by its absence.
    """
    unresolved_markers = set(compress(markers, ~thresholds.resolved))
    return [
        subtype
        for subtype in subtypes
        if not any(subtype.signs[marker] < 0 for marker in unresolved_markers & set(subtype.required_markers))
    ]
