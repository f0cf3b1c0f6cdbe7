"""The linear classifier: one discriminant score per leaf."""

from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import Float32Array, Float64Array, Int32Array, Int64Array
from halx.numerics.kmeans import sum_by_group
from halx.numerics.linear_scores import compute_argmax, pad_linear_functions

RIDGE_FRACTION = 0.5  # of the mean within-leaf variance
MAX_COVARIANCE_CELLS = 20_000
MIN_VARIANCE = 1e-10  # makes the covariance of identical cells invertible


def compute_leaf_moments(
    cells: Float32Array, leaf_labels: Int32Array
) -> tuple[Int64Array, Float64Array, Float64Array]:
    """Return the sizes (leaves,), means (leaves, markers) and pooled covariance of `cells` by `leaf_labels`.

    The covariance, of shape (markers, markers), weights small and large leaves almost equally.
    """
    sizes = np.bincount(leaf_labels)
    means = sum_by_group(cells, leaf_labels, len(sizes)) / sizes[:, None]
    stride = len(cells) // MAX_COVARIANCE_CELLS + 1
    sampled_labels = leaf_labels[::stride]
    weights = (sizes**-0.45).astype(np.float32)[sampled_labels]
    residuals = (cells[::stride] - means.astype(np.float32)[sampled_labels]) * weights[:, None]
    covariance = (residuals.T @ residuals).astype(np.float64) / (weights @ weights)
    return sizes, means, covariance + MIN_VARIANCE * np.eye(len(covariance))


@dataclass(frozen=True, eq=False)
class LinearLeafClassifier:
    """Each node sends a cell to the child that has its highest-scoring leaf, so Algorithm 1 ends at that leaf.

    One hyperplane per node would fail near the root, where a child is a union of distant clusters.
    """

    name: ClassVar[str] = "linear"
    weights: Float32Array  # (leaves, markers)
    bias: Float32Array  # (leaves,)

    @classmethod
    def fit(cls, cells: Float32Array, leaf_labels: Int32Array) -> Self:
        """Fit a ridge-regularised linear discriminant to `cells` (cells, markers) and `leaf_labels` (cells,)."""
        sizes, means, covariance = compute_leaf_moments(cells, leaf_labels)
        ridge = RIDGE_FRACTION * covariance.diagonal().mean()
        weights = np.linalg.solve(covariance + ridge * np.eye(len(covariance)), means.T).T
        bias = np.log(sizes) - 0.5 * (weights * means).sum(axis=1)
        return cls(weights.astype(np.float32), bias.astype(np.float32))

    @cached_property
    def _padded_functions(self) -> tuple[Float32Array, Float32Array]:
        """The weights and bias, padded for the scoring kernel."""
        return pad_linear_functions(self.weights, self.bias)

    def predict_leaves(self, cells: Float32Array) -> Int32Array:
        """Return the highest-scoring leaf of each of the scaled `cells` (cells, markers)."""
        return compute_argmax(cells, *self._padded_functions)

    def to_arrays(self) -> dict[str, NDArray]:
        """Return the fields as the named arrays of a model file."""
        return {"weights": self.weights, "bias": self.bias}


def assign_leaves(
    classifier: LinearLeafClassifier, cells: Float32Array, min_cells: int
) -> tuple[LinearLeafClassifier, Int32Array]:
    """Drop the leaves to which `classifier` assigns fewer than `min_cells` of `cells` (cells, markers).

    Return the pruned classifier, and each cell's leaf under it.
    """
    leaf_labels = classifier.predict_leaves(cells)
    sizes = np.bincount(leaf_labels, minlength=len(classifier.bias))
    is_retained = sizes >= min(min_cells, int(sizes.max()))
    pruned_classifier = LinearLeafClassifier(classifier.weights[is_retained], classifier.bias[is_retained])
    is_unassigned = ~is_retained[leaf_labels]
    new_leaf_ids = np.cumsum(is_retained, dtype=np.int32) - 1
    leaf_labels = new_leaf_ids[leaf_labels]
    leaf_labels[is_unassigned] = pruned_classifier.predict_leaves(cells[is_unassigned])
    return pruned_classifier, leaf_labels
