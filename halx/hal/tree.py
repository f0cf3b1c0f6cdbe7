"""The merge tree and its cuts. A node's id is its cluster's id at every depth."""

from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from os import PathLike
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from halx.errors import HalxError
from halx.hal.model_file import open_model
from halx.hal.settings import validate_count
from halx.numerics.arrays import Float64Array, Int64Array

CHANCE_ACCURACY = 0.5
SCORE_DECIMALS = (
    5  # scores differ by at least two units of this decimal, so this many decimals specify any cut
)
CLUSTER_COUNT_RATIO = 1.3  # between adjacent default depths, approximately


@dataclass(frozen=True, eq=False)
class MergeTree:
    """Leaves are nodes 0 to n_leaves − 1; merges follow in order of ascending score, and the root is last."""

    children: Int64Array  # (nodes, 2); −1 for a leaf
    score: Float64Array  # (nodes,): the cv-score; NaN for a leaf

    @classmethod
    def from_merges(cls, pairs: ArrayLike, scores: ArrayLike) -> Self:
        """Build the tree in which merge k joins the nodes `pairs[k]` into node n_leaves + k, at `scores[k]`.

        The scores are adjusted to be strictly increasing, between 0.5 and 1.
        """
        child_pairs = np.asarray(pairs, dtype=np.int64).reshape(-1, 2)
        leaf_count = len(child_pairs) + 1
        offsets = 2 * 10.0**-SCORE_DECIMALS * np.arange(1, leaf_count)
        lower_bounds = np.maximum(np.asarray(scores) - offsets, CHANCE_ACCURACY)
        increasing_scores = np.maximum.accumulate(lower_bounds) + offsets
        merge_scores = np.minimum(increasing_scores, 1 - offsets[::-1])
        return cls(
            children=np.vstack([np.full((leaf_count, 2), -1), child_pairs]),
            score=np.concatenate([np.full(leaf_count, np.nan), merge_scores]),
        )

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read the tree of the model file at `path`, without importing Numba."""
        with open_model(path) as (_, components):
            return cls(**components["tree"])

    @property
    def n_leaves(self) -> int:
        """The number of leaves."""
        return (len(self.score) + 1) // 2

    @cached_property
    def parent(self) -> Int64Array:
        """Each node's parent, with shape (nodes,); −1 for the root."""
        parents = np.full(len(self.score), -1)
        parents[self.children[self.n_leaves :]] = np.arange(self.n_leaves, len(self.score))[:, None]
        return parents

    @cached_property
    def leaves(self) -> list[list[int]]:
        """The leaves under each node, from left to right."""
        node_leaves = [[leaf] for leaf in range(self.n_leaves)]
        for left, right in self.children[self.n_leaves :]:
            node_leaves.append(node_leaves[left] + node_leaves[right])
        return node_leaves

    def cut_at_score(self, cv_score: float) -> Int64Array:
        """Return each leaf's cluster: the node where Algorithm 1, descending while score > `cv_score`, stops."""
        if not isinstance(cv_score, Real) or not 0 <= cv_score <= 1:
            raise HalxError(
                f"The cv-score is {cv_score!r}; use a number from 0.5 (every leaf) to 1 (one cluster)."
            )
        node_clusters = np.arange(len(self.score))
        for node in reversed(range(self.n_leaves, len(self.score))):
            if self.score[node] <= cv_score:
                node_clusters[self.children[node]] = node_clusters[node]
        return node_clusters[: self.n_leaves]

    def count_clusters(self, cv_score: float) -> int:
        """Return the number of clusters in the cut at `cv_score`."""
        return len(set(self.cut_at_score(cv_score).tolist()))

    def find_cv_score(self, n_clusters: int) -> float:
        """Return the cv-score with the shortest decimal form whose cut has `n_clusters` clusters."""
        validate_count("The number of clusters", n_clusters, 1)
        if n_clusters > self.n_leaves:
            raise HalxError(
                f"{n_clusters} clusters were requested, but the tree has only {self.n_leaves} leaves."
            )
        if n_clusters == 1:
            return 1.0
        if n_clusters == self.n_leaves:
            return CHANCE_ACCURACY
        low = self.score[-n_clusters]
        high = self.score[1 - n_clusters]
        candidates = (round(float(low + high) / 2, decimals) for decimals in range(1, SCORE_DECIMALS + 1))
        return next(cv_score for cv_score in candidates if low <= cv_score < high)

    def find_nearby_cv_scores(self, cv_score: float, depth_count: int = 5) -> list[float]:
        """Return up to `depth_count` ascending cv-scores of distinct cuts: `cv_score`, and others on each side."""
        central_count = self.count_clusters(cv_score)
        coarser_count = finer_count = central_count
        cluster_counts: list[int] = []
        while finer_count < self.n_leaves or coarser_count > 1:
            finer_count = min(max(finer_count + 1, round(finer_count * CLUSTER_COUNT_RATIO)), self.n_leaves)
            coarser_count = max(min(coarser_count - 1, round(coarser_count / CLUSTER_COUNT_RATIO)), 1)
            cluster_counts += [finer_count, coarser_count]
        cluster_counts += range(1, self.n_leaves + 1)
        other_counts = [count for count in dict.fromkeys(cluster_counts) if count != central_count]
        return sorted([cv_score, *map(self.find_cv_score, other_counts[: depth_count - 1])])
