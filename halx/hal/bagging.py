"""Bagged binary classifiers, and the paper's Algorithm 1 over a tree that has an ensemble at every merge."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from halx.hal.settings import LinkageSettings
from halx.hal.tree import CHANCE_ACCURACY, MergeTree
from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, IndexArray, Int32Array
from halx.numerics.sampling import allocate_equal_quotas
from halx.numerics.threads import map_with_rngs

# A node's stored classifier spans many leaves, so it trains on this many times `cells_per_class`.
NODE_SAMPLE_FACTOR = 4


class BinaryClassifier(Protocol):
    """A dataclass of arrays whose vote is above 0 for the positive class."""

    __dataclass_fields__: ClassVar[dict[str, Any]]
    name: ClassVar[str]

    @classmethod
    def fit(cls, cells: Float32Array, is_positive: BoolArray, rng: np.random.Generator) -> Self:
        """Fit to `cells` (cells, markers) and their classes `is_positive` (cells,)."""

    @classmethod
    def from_members(cls, members: Sequence[Self]) -> Self:
        """Return one classifier whose vote is the sum of the votes of `members`."""

    def compute_votes(self, cells: Float32Array) -> Float64Array:
        """Return the vote for each of `cells` (cells, markers)."""


def fit_bagged_ensemble(
    classifier_type: type[BinaryClassifier],
    negative_cells: Float32Array,
    positive_cells: Float32Array,
    member_count: int,
    rng: np.random.Generator,
) -> tuple[list[BinaryClassifier], float]:
    """Fit `member_count` classifiers on stratified bootstraps of two (cells, markers) arrays.

    Return the members, and their balanced out-of-bag accuracy.
    """
    from sklearn import config_context

    cells = np.vstack([negative_cells, positive_cells])
    is_positive = np.repeat([False, True], [len(negative_cells), len(positive_cells)])
    class_rows = [np.flatnonzero(~is_positive), np.flatnonzero(is_positive)]
    members = []
    votes = np.zeros(len(cells))
    has_vote = np.zeros(len(cells), dtype=bool)
    for _ in range(member_count):
        bootstrap_rows = np.concatenate([rng.choice(rows, len(rows)) for rows in class_rows])
        # scikit-learn's validation takes longer than a fit this small.
        with config_context(assume_finite=True, skip_parameter_validation=True):
            member = classifier_type.fit(cells[bootstrap_rows], is_positive[bootstrap_rows], rng)
        members.append(member)
        is_out_of_bag = np.bincount(bootstrap_rows, minlength=len(cells)) == 0
        votes[is_out_of_bag] += member.compute_votes(cells[is_out_of_bag])
        has_vote |= is_out_of_bag

    correctness = (1 + np.sign(np.where(is_positive, votes, -votes))) / 2  # a tied vote scores 0.5
    tested_rows = [rows[has_vote[rows]] for rows in class_rows]
    recalls = [float(correctness[rows].mean()) if len(rows) else CHANCE_ACCURACY for rows in tested_rows]
    return members, sum(recalls) / 2


@dataclass(frozen=True, eq=False)
class NodeClassifiers:
    """One ensemble for each merge of `tree`, whose positive class is the merge's right child."""

    name: str
    tree: MergeTree
    classifiers: list[BinaryClassifier]

    @classmethod
    def fit(
        cls,
        classifier_type: type[BinaryClassifier],
        cells: Float32Array,
        leaf_rows: Sequence[IndexArray],
        tree: MergeTree,
        settings: LinkageSettings,
        rng: np.random.Generator,
    ) -> Self:
        """Fit an ensemble at each merge of `tree`. `leaf_rows` has each leaf's rows of `cells` (cells, markers)."""

        def sample_node_cells(node: int, merge_rng: np.random.Generator) -> Float32Array:
            """Sample equally from each leaf of `node`, or a rare leaf would be lost at its first ancestor."""
            rows_by_leaf = [leaf_rows[leaf] for leaf in tree.leaves[node]]
            total = max(NODE_SAMPLE_FACTOR * settings.cells_per_class, settings.min_cells * len(rows_by_leaf))
            quotas = allocate_equal_quotas([len(rows) for rows in rows_by_leaf], total)
            sampled_rows = [
                merge_rng.choice(rows, quota, replace=False)
                for rows, quota in zip(rows_by_leaf, quotas, strict=True)
            ]
            return cells[np.concatenate(sampled_rows)]

        def fit_merge_ensemble(children: list[int], merge_rng: np.random.Generator) -> BinaryClassifier:
            """Fit the ensemble that separates the two nodes in `children`."""
            left_cells, right_cells = (sample_node_cells(child, merge_rng) for child in children)
            members, _ = fit_bagged_ensemble(
                classifier_type, left_cells, right_cells, settings.bootstraps, merge_rng
            )
            return classifier_type.from_members(members)

        child_pairs = tree.children[tree.n_leaves :].tolist()
        return cls(classifier_type.name, tree, map_with_rngs(fit_merge_ensemble, child_pairs, rng))

    def predict_leaves(self, cells: Float32Array) -> Int32Array:
        """Return the leaf of each of `cells` (cells, markers). Any cv-score stops at an ancestor of that leaf."""
        leaf_labels = np.empty(len(cells), dtype=np.int32)
        root = len(self.tree.score) - 1
        stack = [(root, np.arange(len(cells)))]
        while stack:
            node, rows = stack.pop()
            if node < self.tree.n_leaves:
                leaf_labels[rows] = node
            elif len(rows):
                is_right = self.classifiers[node - self.tree.n_leaves].compute_votes(cells[rows]) > 0
                stack += zip(self.tree.children[node], (rows[~is_right], rows[is_right]), strict=True)
        return leaf_labels

    def to_arrays(self) -> dict[str, NDArray]:
        """Return every classifier's fields, keyed by "<merge index>.<field name>"."""
        return {
            f"{merge_index}.{field.name}": getattr(classifier, field.name)
            for merge_index, classifier in enumerate(self.classifiers)
            for field in fields(classifier)
        }

    @classmethod
    def from_arrays(
        cls, classifier_type: type[BinaryClassifier], tree: MergeTree, arrays: Mapping[str, NDArray]
    ) -> Self:
        """Rebuild a `classifier_type` for each merge of `tree`, from the `arrays` of `to_arrays`."""
        classifiers = []
        for merge_index in range(tree.n_leaves - 1):
            values = {field.name: arrays[f"{merge_index}.{field.name}"] for field in fields(classifier_type)}
            classifiers.append(classifier_type(**values))
        return cls(classifier_type.name, tree, classifiers)
