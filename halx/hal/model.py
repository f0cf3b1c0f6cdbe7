"""A trained HAL-x model: the assignment of cells to leaves, and its serialisation."""

import hashlib
import json
from collections.abc import Iterator, Mapping
from dataclasses import asdict, dataclass, field
from functools import cached_property
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from halx.errors import HalxError
from halx.hal.bagging import NodeClassifiers
from halx.hal.linear_classifier import LinearLeafClassifier
from halx.hal.linkage import BINARY_CLASSIFIERS
from halx.hal.model_file import open_model, write_model
from halx.hal.outliers import LeafExtents
from halx.hal.scaling import MAX_SCALED_VALUE, Scaling
from halx.hal.tree import MergeTree
from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, Int16Array, Int32Array
from halx.numerics.kernels import compile_kernel
from halx.numerics.threads import map_blocks

BLOCK_ROWS = 4096  # this many cells stay in the CPU cache from scaling to scoring
TASK_ROWS = 8 * BLOCK_ROWS  # one thread's unit of work


@compile_kernel(nogil=True)
def _scale_values(
    values: NDArray, centres: Float64Array, factors: Float64Array, output: Float32Array
) -> bool:
    """Apply `Scaling.scale_cells` to flattened `values`, into `output`. Return whether all `values` are finite.

    `centres` and `factors` are tiled over several cells, so that the inner loop vectorises.
    """
    has_non_finite = False
    for start in range(0, len(values), len(centres)):
        chunk = values[start : start + len(centres)]
        output_chunk = output[start:]
        for index in range(len(chunk)):
            scaled_value = (chunk[index] - centres[index]) * factors[index]
            output_chunk[index] = min(max(scaled_value, -MAX_SCALED_VALUE), MAX_SCALED_VALUE)
            has_non_finite |= not abs(chunk[index]) < np.inf
    return not has_non_finite


def build_non_finite_error(cells: NDArray, markers: list[str]) -> HalxError:
    """Return an error that counts the non-finite values of `cells` (cells, markers) for each of `markers`."""
    blocks = (cells[start : start + TASK_ROWS] for start in range(0, len(cells), TASK_ROWS))
    counts = np.sum([(~np.isfinite(block)).sum(axis=0) for block in blocks], axis=0)
    summary = ", ".join(
        f'{count} in "{marker}"' for marker, count in zip(markers, counts, strict=True) if count
    )
    return HalxError(f"The cells contain NaN or infinity: {summary}. Remove those cells or markers.")


@dataclass(frozen=True, eq=False)
class HalModel:
    """Everything needed to label new cells. Its methods take transformed, unscaled cells."""

    markers: list[str]
    scaling: Scaling
    tree: MergeTree
    classifier: LinearLeafClassifier | NodeClassifiers
    extents: LeafExtents
    cv_score: float  # the default depth, selected without labels
    seed: int
    extra: dict[str, Any] = field(default_factory=dict)  # JSON that the caller stores with the model

    def classify_cells(self, cells: NDArray) -> tuple[Int16Array, BoolArray]:
        """Return the leaf of each of `cells` (cells, markers), and whether it lies outside that leaf's extent."""
        leaf_labels = np.empty(len(cells), dtype=np.int16)
        is_outlier = np.empty(len(cells), dtype=np.bool_)

        def classify_rows(rows: slice) -> None:
            """Write the leaf labels and outlier flags of `cells[rows]` to the output arrays."""
            for block, scaled_cells in self._iter_scaled_blocks(cells, rows):
                block_labels = self.classifier.predict_leaves(scaled_cells)
                leaf_labels[block] = block_labels
                is_outlier[block] = self.extents.flag_outliers(scaled_cells, block_labels)

        map_blocks(classify_rows, len(cells), TASK_ROWS)
        return leaf_labels, is_outlier

    def predict(self, cells: NDArray, cv_score: float) -> Int32Array:
        """Return the cluster of each of `cells` (cells, markers) at the depth `cv_score`."""
        leaf_clusters = self.tree.cut_at_score(cv_score).astype(np.int32)
        cluster_labels = np.empty(len(cells), dtype=np.int32)

        def predict_rows(rows: slice) -> None:
            """Write the cluster labels of `cells[rows]` to `cluster_labels`."""
            for block, scaled_cells in self._iter_scaled_blocks(cells, rows):
                cluster_labels[block] = leaf_clusters.take(self.classifier.predict_leaves(scaled_cells))

        map_blocks(predict_rows, len(cells), TASK_ROWS)
        return cluster_labels

    def _iter_scaled_blocks(self, cells: NDArray, rows: slice) -> Iterator[tuple[slice, Float32Array]]:
        """Yield each block of `cells[rows]` as its slice and its scaled values, in a buffer that is reused."""
        if cells.shape[1:] != (len(self.markers),):
            raise HalxError(
                f"The model takes an array of shape (cells, {len(self.markers)} markers), not {cells.shape}."
            )
        centres = np.tile(self.scaling.centre, 32)
        factors = np.tile(1 / self.scaling.scale, 32)
        buffer = np.empty((BLOCK_ROWS, len(self.markers)), dtype=np.float32)
        for start in range(rows.start, rows.stop, BLOCK_ROWS):
            block = slice(start, min(start + BLOCK_ROWS, rows.stop))
            block_cells = cells[block]
            dtype = np.float32 if block_cells.dtype == np.float32 else np.float64
            values = np.ascontiguousarray(block_cells, dtype).ravel()
            values.flags.writeable = False  # so that one compiled signature covers read-only input too
            scaled_cells = buffer[: block.stop - start]
            if not _scale_values(values, centres, factors, scaled_cells.ravel()):
                raise build_non_finite_error(cells, self.markers)
            yield block, scaled_cells

    def _get_component_arrays(self) -> dict[str, dict[str, NDArray]]:
        """Return the named arrays of each component, in the order that the fingerprint hashes them."""
        return {
            "scaling": self.scaling.to_arrays(),
            "tree": asdict(self.tree),
            "classifier": self.classifier.to_arrays(),
            "extents": asdict(self.extents),
        }

    @cached_property
    def fingerprint(self) -> str:
        """A SHA-256 prefix of the markers and arrays. Equal fingerprints give every cell the same cluster ids."""
        digest = hashlib.sha256(json.dumps(self.markers).encode())
        for arrays in self._get_component_arrays().values():
            for values in arrays.values():
                digest.update(values.tobytes())
        return digest.hexdigest()[:16]

    def save(self, path: str | PathLike[str], extra: Mapping[str, Any] | None = None) -> None:
        """Write the model to `path`, with the JSON entries of `extra` merged over `self.extra`."""
        metadata = {
            "markers": self.markers,
            "classifier": self.classifier.name,
            "cv_score": self.cv_score,
            "seed": self.seed,
            "fingerprint": self.fingerprint,
            "extra": {**self.extra, **(extra or {})},
        }
        write_model(path, metadata, self._get_component_arrays())

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read the model at `path`, and verify its fingerprint."""
        with open_model(path) as (metadata, components):
            tree = MergeTree(**components["tree"])
            classifier_arrays = components.get("classifier", {})  # absent for an ensemble model of one leaf
            classifier: LinearLeafClassifier | NodeClassifiers
            if metadata["classifier"] == LinearLeafClassifier.name:
                classifier = LinearLeafClassifier(**classifier_arrays)
            else:
                classifier_type = BINARY_CLASSIFIERS[metadata["classifier"]]
                classifier = NodeClassifiers.from_arrays(classifier_type, tree, classifier_arrays)
            model = cls(
                markers=metadata["markers"],
                scaling=Scaling(**components["scaling"]),
                tree=tree,
                classifier=classifier,
                extents=LeafExtents(**components["extents"]),
                cv_score=metadata["cv_score"],
                seed=metadata["seed"],
                extra=metadata["extra"],
            )
            if model.fingerprint != metadata["fingerprint"]:
                raise ValueError("its arrays do not match its fingerprint")
            return model
