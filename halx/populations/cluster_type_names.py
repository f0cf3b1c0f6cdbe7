"""Cluster names built from a cell type, and from the markers that distinguish the cluster within that type."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from halx.cell_types.evidence import get_marker_thresholds
from halx.cell_types.model_file import load_type_model
from halx.hal.model import HalModel
from halx.io.archive import read_archive
from halx.numerics.arrays import Float64Array
from halx.numerics.kmeans import sum_by_group
from halx.numerics.sampling import subsample_rows
from halx.populations.depths import read_node_names
from halx.populations.labelling.cell_types import build_type_populations
from halx.populations.model import Population, count_cells

MAX_NAMING_CELLS = 100_000
MAX_NAME_MARKERS = 3
MIN_TYPE_FRACTION = 0.7  # of a cluster's cells, for the cluster to be named after their type
MIN_POSITIVE_FRACTION_DIFFERENCE = (
    0.35  # between a cluster and the rest of its type, for a marker to be named
)


def name_clusters(downsample: Path, model: Path, types: Path, seed: int, names: Path) -> None:
    """Write to `names` a JSON list with a name for each node of the tree in `model`.

    The cells of `downsample` are classified by `model` and by the type model in `types`. A node without a
    dominant type keeps the marker-based name that is stored in `model`.
    """
    metadata, arrays = read_archive(downsample)
    cluster_model = HalModel.load(model)
    type_model, type_markers = load_type_model(types)
    cells = arrays["cells"][
        subsample_rows(len(arrays["cells"]), MAX_NAMING_CELLS, np.random.default_rng(seed))
    ]
    cluster_cells = cells.take([metadata["markers"].index(name) for name in cluster_model.markers], axis=1)
    type_cells = cells.take([metadata["markers"].index(name) for name in type_markers], axis=1)
    cell_leaves = cluster_model.classify_cells(cluster_cells)[0].astype(np.int32)
    cell_types = type_model.classify_cells(type_cells)[0].astype(np.int32)
    marker_columns = [type_markers.index(name) for name in cluster_model.markers]
    thresholds = get_marker_thresholds(type_model, type_cells, seed).threshold[marker_columns]

    # Shape (leaves, types, 1 + markers): the cell count, then the positive cell count for each marker.
    leaf_count = cluster_model.tree.n_leaves
    type_count = len(type_model.names)
    indicators = np.column_stack([np.ones(len(cells), np.float32), cluster_cells > thresholds])
    counts = sum_by_group(indicators, cell_leaves * type_count + cell_types, leaf_count * type_count)
    counts = counts.reshape(leaf_count, type_count, -1)
    total_counts = counts.sum(axis=0)

    type_populations = build_type_populations(type_model.names).list_distinct()
    node_names = read_node_names(model)
    for node, leaves in enumerate(cluster_model.tree.leaves):
        if len(leaves) < leaf_count:
            node_counts = counts[list(leaves)].sum(axis=0)
            node_names[node] = _build_node_name(
                node_counts, total_counts, type_populations, cluster_model.markers, node_names[node]
            )
    names.write_text(json.dumps(node_names))


def _build_node_name(
    node_counts: Float64Array,
    total_counts: Float64Array,
    type_populations: Sequence[Population],
    markers: Sequence[str],
    marker_name: str,
) -> str:
    """Return the node's narrowest dominant type with its distinguishing markers, or `marker_name` if it has none.

    `node_counts` and `total_counts`, for the node and for all cells, have shape (types, 1 + markers).
    """
    cells_by_type = count_cells(node_counts[None, :, 0], type_populations)[0]
    dominant_indices = np.flatnonzero(cells_by_type > MIN_TYPE_FRACTION * node_counts[:, 0].sum())
    if not len(dominant_indices):
        return marker_name
    cell_type = type_populations[dominant_indices[-1]]
    if cell_type.id == 0:  # Unknown
        return f"{cell_type.name}, {marker_name}"
    title = cell_type.name
    if cell_type.parent is not None:
        title = title[len(type_populations[cell_type.parent].name) + 1 :]
    other_counts = (total_counts - node_counts)[list(cell_type.leaves)].sum(axis=0)
    differences = _format_differences(node_counts.sum(axis=0), other_counts, markers)
    return f"{title}, {differences}" if differences else title


def _format_differences(
    cluster_counts: Float64Array, other_counts: Float64Array, markers: Sequence[str]
) -> str:
    """Return the `markers` that most distinguish a cluster from its type's other cells, such as "CD27+ CD57-".

    Each array of counts has the cell count, then the positive cell count for each marker.
    """
    cell_count, positive_counts = cluster_counts[0], cluster_counts[1:]
    if other_counts[0] <= cell_count / 5:  # the cluster is nearly the whole type
        return ""
    differences = positive_counts / cell_count - other_counts[1:] / max(other_counts[0], 1)
    agrees_with_majority = (differences > 0) == (2 * positive_counts > cell_count)
    is_distinguishing = (np.abs(differences) > MIN_POSITIVE_FRACTION_DIFFERENCE) & agrees_with_majority
    ranked_markers = [marker for marker in np.argsort(-np.abs(differences)) if is_distinguishing[marker]]
    selected_markers = sorted(ranked_markers[:MAX_NAME_MARKERS], key=lambda marker: differences[marker] < 0)
    return " ".join(
        markers[marker] + ("+" if differences[marker] > 0 else "-") for marker in selected_markers
    )
