"""Support vector machines with an RBF kernel: fitted by scikit-learn, then stored and evaluated as plain arrays."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Self

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array
from halx.numerics.kernels import compile_kernel

SVM_PENALTY = 10.0


@compile_kernel(nogil=True, fastmath={"reassoc", "contract"})
def _sum_rbf_kernels(
    cells: Float32Array, vectors: Float32Array, weights: Float64Array, gamma: np.float32
) -> Float64Array:
    """Return each cell's sum of `weights` × exp(−`gamma` × squared distance) over the columns of `vectors`."""
    sums = np.zeros(len(cells))
    squared_distances = np.empty(len(weights), dtype=np.float32)
    for row in range(len(cells)):
        squared_distances[:] = 0
        for marker in range(len(vectors)):
            value = cells[row, marker]
            vector_values = vectors[marker]
            for index in range(len(squared_distances)):
                squared_distances[index] += (vector_values[index] - value) * (vector_values[index] - value)
        for index in range(len(squared_distances)):
            sums[row] += weights[index] * np.exp(-gamma * squared_distances[index])
    return sums


@dataclass(frozen=True, eq=False)
class SvmClassifier:
    """A binary SVM. Cells are scaled, so every SVM has γ = 1 / markers, and a sum of SVMs is itself an SVM."""

    name: ClassVar[str] = "svm"
    vectors: Float32Array  # (markers, support vectors)
    weights: Float64Array  # (support vectors,)
    bias: Float64Array  # (1,)

    @classmethod
    def fit(cls, cells: Float32Array, is_positive: BoolArray, rng: np.random.Generator) -> Self:
        """Fit a class-balanced SVM to `cells` (cells, markers) and their classes `is_positive` (cells,)."""
        from sklearn.svm import SVC

        sample_weights = np.where(is_positive, 0.5 / is_positive.mean(), 0.5 / (~is_positive).mean())
        svm = SVC(C=SVM_PENALTY, gamma="auto", random_state=rng.integers(2**31))
        svm.fit(cells, is_positive, sample_weights)
        return cls(np.ascontiguousarray(cells[svm.support_].T), svm.dual_coef_[0], svm.intercept_)

    @classmethod
    def from_members(cls, members: Sequence[Self]) -> Self:
        """Return the sum of `members`, with duplicate support vectors combined."""
        all_vectors = np.hstack([member.vectors for member in members])
        all_weights = np.concatenate([member.weights for member in members])
        vectors, vector_indices = np.unique(all_vectors, axis=1, return_inverse=True)
        weights = np.bincount(vector_indices, all_weights).astype(np.float64)
        bias = np.sum([member.bias for member in members], axis=0)
        return cls(np.ascontiguousarray(vectors), weights, bias)

    def compute_votes(self, cells: Float32Array) -> Float64Array:
        """Return the decision function at each of `cells` (cells, markers): above 0 for the positive class."""
        gamma = np.float32(1 / cells.shape[1])
        return _sum_rbf_kernels(cells, self.vectors, self.weights, gamma) + self.bias
