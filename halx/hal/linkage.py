"""Supervised linkage: merge the two clusters that a classifier separates worst, until one remains."""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from halx.hal.bagging import BinaryClassifier, fit_bagged_ensemble
from halx.hal.modality import has_two_modes
from halx.hal.separation import ClusterMoments, ClusterStatistics
from halx.hal.settings import LinkageSettings
from halx.hal.svm import SvmClassifier
from halx.hal.tree import CHANCE_ACCURACY, MergeTree
from halx.hal.weighted_separation import (
    DEFAULT_EXPONENTS,
    FactorExponents,
    SeparationWeighting,
    compute_size_weight,
)
from halx.numerics.arrays import Float32Array, Float64Array, IndexArray
from halx.numerics.forest import ForestClassifier
from halx.numerics.threads import map_with_rngs

BINARY_CLASSIFIERS: dict[str, type[BinaryClassifier]] = {"forest": ForestClassifier, "svm": SvmClassifier}
STANDARD_NORMAL = NormalDist()
MIN_SEPARATION = 1.3  # the weighted separation at which two clusters count as two populations


class Merge(NamedTuple):
    """One step of the linkage."""

    nodes: list[int]  # the two children
    child_moments: list[ClusterMoments]
    separation: float
    leaves: list[int]  # of both children


def build_tree(merges: Sequence[Merge]) -> MergeTree:
    """Return the tree of `merges`, in which a node's cv-score is Φ(separation)."""
    scores = [STANDARD_NORMAL.cdf(merge.separation) for merge in merges]
    return MergeTree.from_merges([merge.nodes for merge in merges], scores)


class Linkage:
    """The paper's shallow and deep sweeps over a graph of clusters, indexed by slot in `ClusterStatistics`."""

    def __init__(
        self,
        cells: Float32Array,
        leaf_rows: Sequence[IndexArray],
        settings: LinkageSettings,
        rng: np.random.Generator,
        exponents: FactorExponents = DEFAULT_EXPONENTS,
    ) -> None:
        """Start with one cluster per leaf. `leaf_rows` has each leaf's rows of `cells` (cells, markers)."""
        self.cells = cells
        self.leaf_rows = leaf_rows
        self.settings = settings
        self.rng = rng
        self.slot_leaves = [[leaf] for leaf in range(len(leaf_rows))]
        self.clusters = ClusterStatistics(cells, leaf_rows, settings.cells_per_class, rng)
        self.weighting = SeparationWeighting(self.clusters, exponents) if settings.weighted else None

    def compute_approximate_separations(self, slot: int) -> Float64Array:
        """Return the shallow sweep's score from `slot` to every slot. Only its rank order is meaningful."""
        distances = self.clusters.compute_centroid_distances(slot)
        if not self.weighting:
            return distances
        sizes = self.clusters.sizes
        return distances * np.sqrt(compute_size_weight(sizes, sizes[slot]))

    def compute_pair_separations(self, pairs: list[tuple[int, int]]) -> Float64Array:
        """Return the deep sweep's separation for each of the slot `pairs`. Its cv-score is Φ(separation)."""
        contrast = self.clusters.compute_contrasts(np.array(pairs))
        separations = contrast.separation
        if self.settings.classifier in BINARY_CLASSIFIERS:
            ensemble_separations = np.array(map_with_rngs(self._compute_ensemble_separation, pairs, self.rng))
            # The linear separation breaks ties among pairs that the ensemble classifies perfectly.
            separations = ensemble_separations + 1e-3 * separations
        return self.weighting.weight_separation(separations, contrast) if self.weighting else separations

    def _sample_cluster_cells(self, slot: int, rng: np.random.Generator) -> Float32Array:
        """Return up to `cells_per_class` random cells of the cluster in `slot`."""
        rows = np.concatenate([self.leaf_rows[leaf] for leaf in self.slot_leaves[slot]])
        return self.cells[rng.choice(rows, min(len(rows), self.settings.cells_per_class), replace=False)]

    def _compute_ensemble_separation(self, pair: tuple[int, int], rng: np.random.Generator) -> float:
        """Return Φ⁻¹ of a bagged ensemble's out-of-bag accuracy between the two slots of `pair`."""
        first_cells, second_cells = (self._sample_cluster_cells(slot, rng) for slot in pair)
        classifier_type = BINARY_CLASSIFIERS[self.settings.classifier]
        _, accuracy = fit_bagged_ensemble(
            classifier_type, first_cells, second_cells, self.settings.bootstraps, rng
        )
        max_accuracy = 1 - 0.25 / self.settings.cells_per_class
        return STANDARD_NORMAL.inv_cdf(min(max(accuracy, CHANCE_ACCURACY), max_accuracy))

    def _add_edges(
        self, slots: IndexArray, neighbour_count: int, shallow_scores: Float64Array, graph: Float64Array
    ) -> None:
        """Add edges to `graph` from each of `slots` to its `neighbour_count` nearest slots by `shallow_scores`."""
        neighbours = np.argpartition(shallow_scores[slots], neighbour_count - 1, axis=1)[:, :neighbour_count]
        edges = zip(slots.repeat(neighbour_count).tolist(), neighbours.ravel().tolist(), strict=True)
        new_edges = sorted({(min(edge), max(edge)) for edge in edges if graph[edge] == np.inf})
        if new_edges:
            sources, targets = np.transpose(new_edges)
            graph[sources, targets] = graph[targets, sources] = self.compute_pair_separations(new_edges)

    def are_separated(self, leaves: Sequence[int], pair_moments: Sequence[ClusterMoments]) -> bool:
        """Return whether a one-marker gate, or a valley in the cells of `leaves`, separates two clusters."""
        if self.weighting and self.weighting.are_separated_by_gate(pair_moments, MIN_SEPARATION):
            return True
        row_groups = [self.leaf_rows[leaf] for leaf in leaves]
        return has_two_modes(self.cells, row_groups, pair_moments, self.clusters.ridge)

    def _select_edge(
        self, graph: Float64Array, raised_separations: Float64Array
    ) -> tuple[int, int, list[ClusterMoments]]:
        """Return the two slots of the minimum edge of `graph`, and their moments.

        An edge whose clusters pass `are_separated` is first raised above `MIN_SEPARATION`, and the search repeats.
        `raised_separations` records its new value, so that it is raised only once.
        """
        while True:
            first, second = divmod(int(graph.argmin()), len(graph))
            separation = graph[first, second]
            pair_moments = [self.clusters.compute_moments(first), self.clusters.compute_moments(second)]
            is_final = (
                not self.weighting
                or separation == raised_separations[first, second]
                or separation >= 2 * MIN_SEPARATION
            )
            if is_final or not self.are_separated(
                self.slot_leaves[first] + self.slot_leaves[second], pair_moments
            ):
                return first, second, pair_moments
            raised_separations[first, second] = MIN_SEPARATION + separation / 2
            graph[first, second] = graph[second, first] = raised_separations[first, second]

    def compute_merges(self) -> list[Merge]:
        """Merge clusters until one remains, and return the merges in order. Call this once."""
        leaf_count = len(self.slot_leaves)
        shallow_scores = np.array([self.compute_approximate_separations(slot) for slot in range(leaf_count)])
        np.fill_diagonal(shallow_scores, np.inf)
        graph = np.full_like(shallow_scores, np.inf)  # separations; infinite where there is no edge
        raised_separations = graph.copy()
        slot_nodes = list(range(leaf_count))
        is_active = np.ones(leaf_count, dtype=bool)
        changed_slots = np.arange(leaf_count)
        merges = []
        for step in range(leaf_count - 1):
            neighbour_count = min(self.settings.neighbours, leaf_count - step - 1)
            self._add_edges(changed_slots, neighbour_count, shallow_scores, graph)
            target, source, pair_moments = self._select_edge(graph, raised_separations)
            leaves = self.slot_leaves[target] + self.slot_leaves[source]
            children = [slot_nodes[target], slot_nodes[source]]
            merges.append(Merge(children, pair_moments, graph[target, source], leaves))

            self.clusters.merge_clusters(target, source)
            self.slot_leaves[target] = leaves
            slot_nodes[target] = leaf_count + step
            is_active[source] = False
            changed_slots = np.flatnonzero(is_active & np.isfinite(graph[[target, source]]).any(axis=0))
            graph[target] = graph[:, target] = np.inf
            graph[source] = graph[:, source] = np.inf
            target_scores = np.where(is_active, self.compute_approximate_separations(target), np.inf)
            shallow_scores[target] = shallow_scores[:, target] = target_scores
            shallow_scores[:, source] = shallow_scores[target, target] = np.inf
        return merges


def compute_edge_score(
    first_cells: Float32Array, second_cells: Float32Array, settings: LinkageSettings, seed: int
) -> float:
    """Return the cv-score between two scaled (cells, markers) arrays, taken as the only two leaves."""
    cells = np.vstack([first_cells, second_cells])
    leaf_rows = np.split(np.arange(len(cells)), [len(first_cells)])
    linkage = Linkage(cells, leaf_rows, settings, np.random.default_rng(seed))
    return STANDARD_NORMAL.cdf(linkage.compute_pair_separations([(0, 1)])[0])
