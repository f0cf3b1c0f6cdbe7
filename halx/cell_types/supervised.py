"""Cell types trained on labelled cells, by a random forest whose vote stops early once the outcome is clear."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

from halx.cell_types.staining_landmarks import StainingReference
from halx.numerics.arrays import Float32Array, Float64Array, IndexArray, Int32Array
from halx.numerics.forest import predict_classes
from halx.numerics.kernels import compile_kernel
from halx.numerics.sampling import allocate_equal_quotas, subsample_rows
from halx.numerics.threads import get_thread_count

if TYPE_CHECKING:
    from sklearn.ensemble import RandomForestClassifier

TREE_COUNT = 100
MAX_TRAINING_CELLS = 200_000
MAX_BATCH_CELLS = 20_000  # enough to estimate a batch's staining
EARLY_STOPPING_VOTES = 4
# As a fraction of the widest marker's range. A cell this far outside all the labelled cells of its type is Unknown.
LIMIT_MARGIN = 0.4


@dataclass(frozen=True)
class SupervisedTypeModel:
    """A random forest as flat arrays. A type index refers to `names`, and 0 is Unknown.

    The trees are stored depth first, so a split's left child is the next node.
    """

    names: list[str]
    roots: Int32Array  # each tree's first node
    nodes: Int32Array  # nodes × (marker, right child); for a leaf, (-1, type index)
    thresholds: Float64Array  # for each node
    limits: Float32Array  # types × (low, high) × markers
    staining_reference: StainingReference | None = None
    correction: Float32Array | None = None  # (gain, offset) × markers, for one batch

    @classmethod
    def fit(cls, cells: Float32Array, codes: NDArray[np.integer], names: list[str], seed: int) -> Self:
        """Train on `cells` (cells × markers), whose `codes` index `names`, with the random `seed`.

        Above MAX_TRAINING_CELLS, the most abundant types are subsampled first.
        """
        from sklearn.ensemble import RandomForestClassifier

        rng = np.random.default_rng(seed)
        quotas = allocate_equal_quotas(np.bincount(codes, minlength=len(names)).tolist(), MAX_TRAINING_CELLS)
        rows_by_type = []
        for code, quota in enumerate(quotas):
            type_rows = np.flatnonzero(codes == code)
            rows_by_type.append(type_rows[subsample_rows(len(type_rows), quota, rng)])
        training_rows = np.concatenate(rows_by_type)
        training_cells = cells[training_rows]
        training_codes = codes[training_rows]

        forest = RandomForestClassifier(
            TREE_COUNT, max_features=0.3, random_state=seed, n_jobs=get_thread_count()
        )
        roots, nodes, thresholds = _flatten_forest(forest.fit(training_cells, training_codes))
        marker_ranges = np.ptp(np.quantile(training_cells, [0.001, 0.999], axis=0), axis=0)
        margin = LIMIT_MARGIN * marker_ranges.max()
        limits = [
            [
                cells[rows].min(axis=0, initial=np.inf) - margin,
                cells[rows].max(axis=0, initial=-np.inf) + margin,
            ]
            for rows in rows_by_type
        ]
        staining_reference = StainingReference.fit(training_cells, training_codes)
        return cls(names, roots, nodes, thresholds, np.array(limits, np.float32), staining_reference)

    def adapt_to_batch(self, batch_cells: Float32Array) -> Self:
        """Return the model with a correction, if one is needed, for the staining of `batch_cells` (cells × markers)."""
        labels, _ = self.classify_cells(batch_cells)
        if self.staining_reference is None or not labels.any():
            return self
        correction = self.staining_reference.fit_correction(batch_cells[labels > 0])
        if correction is None:
            return self
        # A gain above 1 amplifies the noise too, so the limits widen with it.
        margins = np.diff(self.limits, axis=1).clip(0) * (correction[0] - 1).clip(0) / 2
        return replace(self, correction=correction, limits=self.limits + np.hstack([-margins, margins]))

    def classify_cells(self, cells: Float32Array) -> tuple[IndexArray, Float32Array]:
        """Return the type index of each of `cells` (cells × markers), and that type's fraction of the votes.

        Where the discriminant overrides the forest, the fraction is that of the votes against the forest's type.
        """
        if self.correction is not None:
            cells = cells * self.correction[0] + self.correction[1]
        cells = np.ascontiguousarray(cells)
        labels, vote_fractions = predict_classes(
            cells, self.roots, self.nodes, self.thresholds, len(self.limits), EARLY_STOPPING_VOTES
        )
        _unassign_outside_limits(cells, self.limits, labels, vote_fractions)
        if self.correction is None or self.staining_reference is None:
            return labels, vote_fractions
        final_labels = self.staining_reference.override_labels(cells, labels)
        return final_labels, np.where(final_labels == labels, vote_fractions, 1 - vote_fractions)


def _flatten_forest(forest: RandomForestClassifier) -> tuple[Int32Array, Int32Array, Float64Array]:
    """Return the `roots`, `nodes` and `thresholds` of a SupervisedTypeModel for a fitted `forest`."""
    trees = [estimator.tree_ for estimator in forest.estimators_]
    roots = np.cumsum([0, *(tree.node_count for tree in trees[:-1])])
    nodes = []
    for tree, root in zip(trees, roots, strict=True):
        majority_types = forest.classes_[tree.value[:, 0].argmax(axis=1)]
        child_or_type = np.where(tree.feature < 0, majority_types, tree.children_right + root)
        nodes.append(np.column_stack([tree.feature.clip(-1), child_or_type]))
    thresholds = np.concatenate([tree.threshold for tree in trees])
    return roots.astype(np.int32), np.concatenate(nodes).astype(np.int32), thresholds


@compile_kernel(nogil=True)
def _unassign_outside_limits(
    cells: Float32Array, limits: Float32Array, labels: IndexArray, vote_fractions: Float32Array
) -> None:
    """In place, give label 0 and vote fraction 1 to each cell that lies outside the `limits` of its type."""
    for row in range(len(cells)):
        label = labels[row]
        is_inside = True
        for marker in range(cells.shape[1]):
            is_inside &= limits[label, 0, marker] <= cells[row, marker] <= limits[label, 1, marker]
        if not is_inside:
            labels[row] = 0
            vote_fractions[row] = 1
