"""Build the embedding sample from a run's downsample, embedding and labels."""

from pathlib import Path

import numpy as np

from halx.io.archive import read_archive
from halx.plotting.data.embedding_sample import EmbeddingSample
from halx.populations.model import Populations
from halx.populations.store import read_leaves
from halx.preprocessing.cohort_cells import CohortCells


def build_embedding_sample(
    cohort: CohortCells,
    downsample_path: Path,
    embedding_path: Path,
    labels_directory: Path,
    clustering: Populations,
) -> EmbeddingSample:
    """Summarise the downsample at `downsample_path` for every node and curated cluster of `clustering`.

    Its cells' leaves are read from `labels_directory`, their state markers from `cohort`, and their coordinates
    from `embedding_path`.
    """
    metadata, downsample = read_archive(downsample_path)
    type_markers = metadata["markers"]
    state_markers = [marker for marker in cohort.markers if marker not in type_markers]
    cells = np.pad(downsample["cells"], ((0, 0), (0, len(state_markers))))
    leaves = np.empty(len(cells), dtype=np.int16)
    for sample_index in np.unique(downsample["sample"]):
        sample = metadata["samples"][sample_index]
        cell_indices = np.flatnonzero(downsample["sample"] == sample_index)
        event_indices = downsample["row"][cell_indices]
        leaves[cell_indices] = read_leaves(labels_directory, sample)[event_indices]
        if state_markers:
            cells[cell_indices, len(type_markers) :] = cohort.read_cells(sample, event_indices, state_markers)
    curated_clusters = [
        cluster for cluster in clustering.list_distinct() if cluster.id >= len(clustering.branches)
    ]
    _, embedding = read_archive(embedding_path)
    return EmbeddingSample.from_cells(
        cells,
        leaves,
        downsample["sample"],
        embedding,
        type_markers + state_markers,
        [*clustering.branches, *curated_clusters],
    )
