"""Random forests: fitted by scikit-learn, then stored and evaluated as plain arrays.

A forest's nodes are in depth-first order, so a split's left child is the next node. Its `nodes` array has shape
(nodes, 2): a split holds (marker, index of the right child), and a leaf has a negative marker.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, IndexArray, Int32Array
from halx.numerics.kernels import compile_kernel

DISSENT_PENALTY = 3  # extra votes that early stopping requires for each vote against the leading class


@compile_kernel(inline="always")
def _find_leaf(cells: Float32Array, row: int, root: int, nodes: Int32Array, thresholds: Float64Array) -> int:
    """Return the leaf node that `cells[row]` reaches in the tree at `root`."""
    node = root
    while nodes[node, 0] >= 0:
        node = node + 1 if cells[row, nodes[node, 0]] <= thresholds[node] else nodes[node, 1]
    return node


@compile_kernel(nogil=True)
def _sum_leaf_values(
    cells: Float32Array, roots: Int32Array, nodes: Int32Array, node_values: Float64Array
) -> Float64Array:
    """Return each cell's sum of leaf values. `node_values` holds a split's threshold, or a leaf's value."""
    sums = np.zeros(len(cells))
    for root in roots:
        for row in range(len(cells)):
            sums[row] += node_values[_find_leaf(cells, row, root, nodes, node_values)]
    return sums


@compile_kernel(nogil=True)
def predict_classes(
    cells: Float32Array,
    roots: Int32Array,
    nodes: Int32Array,
    thresholds: Float64Array,
    class_count: int,
    early_stopping_votes: int | None = None,
) -> tuple[IndexArray, Float32Array]:
    """Return the plurality class of each of `cells` (cells, markers), and its fraction of the votes cast.

    Args:
        roots: the root node of each tree.
        nodes: shape (nodes, 2). A leaf holds (-1, class), with a class below `class_count`.
        thresholds: shape (nodes,). A cell goes left if its value is at most the split's threshold.
        early_stopping_votes: skip the remaining trees once a class has this many votes, plus
            `DISSENT_PENALTY` for each vote against it. With None, every tree votes.
    """
    classes = np.empty(len(cells), np.intp)
    vote_fractions = np.empty(len(cells), np.float32)
    votes = np.zeros(class_count, np.intp)
    for row in range(len(cells)):
        votes[:] = 0
        best_class = 0
        vote_count = 0
        for root in roots:
            leaf_class = nodes[_find_leaf(cells, row, root, nodes, thresholds), 1]
            votes[leaf_class] += 1
            vote_count += 1
            best_class = leaf_class if votes[leaf_class] > votes[best_class] else best_class
            if early_stopping_votes is not None:
                dissent_count = vote_count - votes[best_class]
                if votes[best_class] >= early_stopping_votes + DISSENT_PENALTY * dissent_count:
                    break
        classes[row] = best_class
        vote_fractions[row] = votes[best_class] / vote_count
    return classes, vote_fractions


@dataclass(frozen=True, eq=False)
class ForestClassifier:
    """A binary classifier that sums the votes of decision trees. The field names are keys of the model file."""

    name: ClassVar[str] = "forest"
    sizes: Int32Array  # node count of each tree
    marker: Int32Array  # a split's column; negative at a leaf
    value: Float64Array  # a split's threshold, or a leaf's vote in [-1, 1]
    right: Int32Array  # offset from a split to its right child

    @classmethod
    def fit(cls, cells: Float32Array, is_positive: BoolArray, rng: np.random.Generator) -> Self:
        """Fit one class-balanced tree to `cells` (cells, markers) and their classes `is_positive` (cells,)."""
        from sklearn.tree import DecisionTreeClassifier

        sample_weights = np.where(is_positive, 1 / is_positive.sum(), 1 / (~is_positive).sum())
        estimator = DecisionTreeClassifier(
            max_features="sqrt", min_samples_leaf=2, random_state=rng.integers(2**31)
        )
        tree = estimator.fit(cells, is_positive, sample_weights, check_input=False).tree_
        leaf_votes = tree.value[:, 0, 1] - tree.value[:, 0, 0]
        right_offsets = tree.children_right - np.arange(tree.node_count)
        return cls(
            sizes=np.array([tree.node_count], np.int32),
            marker=tree.feature.astype(np.int32),
            value=np.where(tree.feature >= 0, tree.threshold, leaf_votes),
            right=right_offsets.astype(np.int32),
        )

    @classmethod
    def from_members(cls, members: Sequence[Self]) -> Self:
        """Concatenate the trees of `members` into one forest."""
        return cls(
            sizes=np.concatenate([member.sizes for member in members]),
            marker=np.concatenate([member.marker for member in members]),
            value=np.concatenate([member.value for member in members]),
            right=np.concatenate([member.right for member in members]),
        )

    @cached_property
    def _nodes(self) -> Int32Array:
        """The (nodes, 2) array that the traversal takes."""
        right_children = self.right + np.arange(len(self.right), dtype=np.int32)
        return np.column_stack([self.marker, right_children])

    def compute_votes(self, cells: Float32Array) -> Float64Array:
        """Return the summed vote for each of `cells` (cells, markers): above 0 for the positive class."""
        roots = self.sizes.cumsum(dtype=np.int32) - self.sizes
        return _sum_leaf_values(cells, roots, self._nodes, self.value)
