"""The subsample of a cohort's cells that figures display: their coordinates, and each cluster's expression."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from halx.io.archive import read_archive, write_archive
from halx.numerics.arrays import Float32Array, Float64Array, IndexArray, Int16Array, Int32Array, UInt8Array
from halx.numerics.moments import compute_quantiles
from halx.populations.model import Population
from halx.preprocessing.thresholds import MarkerThresholds, Microclusters

QUANTILE_LEVELS = np.array([0.05, 0.25, 0.5, 0.75, 0.95])
MEDIAN_INDEX = 2
MAX_CELLS_PER_CLUSTER = 3000  # a median's standard error is then about 2% of the standard deviation
MAX_DISPLAYED_CELLS = 40_000  # more would only be overplotted
MAX_THRESHOLD_CELLS = 50_000
MAX_LIMIT_CELLS = 20_000
# The archive's metadata key for each field that is not an array.
METADATA_KEYS = {
    "markers": "markers",
    "clusters": "clusters",
    "downsample_count": "drawn",
    "embedded_count": "embedded",
}


@dataclass(frozen=True)
class EmbeddingSample:
    """The displayed cells, and the clusters' marker quantiles.

    The embedding may oversample sparse regions, so the quantiles come from the whole downsample instead.
    """

    markers: list[str]
    clusters: list[int]  # ids
    quantiles: Float32Array  # clusters × QUANTILE_LEVELS × markers; NaN for a cluster with no sampled cell
    limits: Float32Array  # 2 × markers: the ends of each marker's colour scale
    coordinates: Float32Array  # displayed cells × 2, in random order
    leaf: Int16Array  # of each displayed cell
    sample: Int32Array  # each displayed cell's row in the sample sheet
    brightness: UInt8Array  # markers × displayed cells: 0 to 255 between the limits
    thresholds: Float32Array  # between each marker's negative and positive cells; NaN if it is unresolved
    downsample_count: int
    embedded_count: int  # of which at most MAX_DISPLAYED_CELLS are displayed

    @classmethod
    def from_cells(
        cls,
        cells: Float32Array,
        leaves: Int16Array,
        sample_indices: Int32Array,
        embedding: Mapping[str, NDArray],
        markers: Sequence[str],
        clusters: Sequence[Population],
    ) -> Self:
        """Summarise the downsample `cells` (cells × `markers`, transformed) for each of `clusters`.

        `leaves` and `sample_indices` have an entry for each cell. `embedding` holds the indices of the embedded
        cells as "rows", and their "coordinates" (embedded cells × 2).
        """
        rng = np.random.default_rng(0)
        permutation = rng.permutation(len(cells))
        microclusters = Microclusters.from_cells(cells[permutation[:MAX_THRESHOLD_CELLS]])
        thresholds = MarkerThresholds.from_microclusters(microclusters)
        # The brightest cells are distinguished from the merely positive, but no outlier sets a scale.
        lower = thresholds.negative
        separation = thresholds.positive - thresholds.negative
        top_percentile = compute_quantiles(cells[permutation[:MAX_LIMIT_CELLS]], [0.99])[0]
        upper = np.clip(top_percentile, lower + separation, lower + 2.5 * separation)

        displayed_indices = rng.permutation(len(embedding["rows"]))[:MAX_DISPLAYED_CELLS]
        rows = embedding["rows"][displayed_indices]
        scaled_cells = ((cells[rows] - lower) / (upper - lower)).clip(0, 1)
        return cls(
            markers=list(markers),
            clusters=[cluster.id for cluster in clusters],
            quantiles=_compute_cluster_quantiles(cells, permutation, leaves, clusters),
            limits=np.array([lower, upper], dtype=np.float32),
            coordinates=embedding["coordinates"][displayed_indices].astype(np.float32),
            leaf=leaves[rows],
            sample=sample_indices[rows],
            brightness=(scaled_cells * 255).round().astype(np.uint8).T.copy(),
            thresholds=np.where(thresholds.resolved, thresholds.threshold, np.nan).astype(np.float32),
            downsample_count=len(cells),
            embedded_count=len(embedding["rows"]),
        )

    def get_medians(self, cluster_ids: Sequence[int]) -> Float32Array:
        """Return the transformed medians of the clusters with `cluster_ids` (clusters × markers)."""
        return self.quantiles[[self.clusters.index(cluster_id) for cluster_id in cluster_ids], MEDIAN_INDEX]

    def compute_marker_order(self, leaves: Sequence[int]) -> list[int]:
        """Return marker indices sorted by where along `leaves` each is brightest, so that a heatmap has blocks."""
        weights = np.nan_to_num(scale_to_limits(self.get_medians(leaves), self.limits)) ** 4 + 1e-9
        mean_positions = np.arange(len(leaves)) @ weights / weights.sum(axis=0)
        return np.argsort(mean_positions, kind="stable").tolist()

    def save(self, path: Path) -> None:
        """Write an archive at `path`."""
        arrays = dict(vars(self))
        metadata = {key: arrays.pop(field) for field, key in METADATA_KEYS.items()}
        write_archive(path, metadata, arrays)

    @classmethod
    def load(cls, path: Path) -> Self:
        """Read the archive that `save` wrote at `path`."""
        metadata, arrays = read_archive(path)
        fields: dict[str, Any] = {field: metadata[key] for field, key in METADATA_KEYS.items()} | arrays
        return cls(**fields)


def scale_to_limits(values: NDArray[np.floating], limits: NDArray[np.floating]) -> NDArray[np.floating]:
    """Map `values` (rows × markers) to [0, 1] between `limits` (2 × markers), and clip them."""
    lower, upper = limits
    return ((values - lower) / (upper - lower)).clip(0, 1)


def scale_to_unit_square(coordinates: NDArray[np.floating]) -> NDArray[np.floating]:
    """Centre `coordinates` (cells × 2) in the unit square, with one scale factor for both axes."""
    lower = coordinates.min(axis=0)
    upper = coordinates.max(axis=0)
    return (coordinates - (lower + upper) / 2) / ((upper - lower).max() or 1) + 0.5


def find_leaf_anchors(
    points: NDArray[np.floating], leaves: NDArray[np.integer], leaf_count: int
) -> Float64Array:
    """Return the point nearest to each leaf's median (`leaf_count` × 2), or NaN for an empty leaf.

    `points` are cells × 2, and `leaves` gives each cell's leaf. The median itself may lie where there is no cell.
    """
    anchors = np.full((leaf_count, 2), np.nan)
    order = np.argsort(leaves, kind="stable")
    occupied_leaves, starts = np.unique(leaves[order], return_index=True)
    for leaf, leaf_points in zip(occupied_leaves, np.split(points[order], starts[1:]), strict=True):
        median = np.sort(leaf_points, axis=0)[len(leaf_points) // 2]
        anchors[leaf] = leaf_points[np.abs(leaf_points - median).sum(axis=1).argmin()]
    return anchors


def _compute_cluster_quantiles(
    cells: Float32Array, permutation: IndexArray, leaves: Int16Array, clusters: Sequence[Population]
) -> Float32Array:
    """Return clusters × QUANTILE_LEVELS × markers, from each cluster's first cells in `permutation`."""
    quantiles = np.full((len(clusters), len(QUANTILE_LEVELS), cells.shape[1]), np.nan, dtype=np.float32)
    permuted_leaves = leaves[permutation]
    sorted_ranks = np.argsort(permuted_leaves, kind="stable")
    leaf_count = 1 + max(max(cluster.leaves) for cluster in clusters)
    starts = np.searchsorted(permuted_leaves[sorted_ranks], np.arange(1, leaf_count))
    ranks_by_leaf = [ranks[:MAX_CELLS_PER_CLUSTER] for ranks in np.split(sorted_ranks, starts)]
    for index, cluster in enumerate(clusters):
        ranks = np.sort(np.concatenate([ranks_by_leaf[leaf] for leaf in cluster.leaves]))
        if len(ranks):
            rows = permutation[ranks[:MAX_CELLS_PER_CLUSTER]]
            quantiles[index] = compute_quantiles(cells[rows], QUANTILE_LEVELS)
    return quantiles
