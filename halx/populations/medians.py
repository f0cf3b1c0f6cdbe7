"""Marker medians per sample and population."""

from collections.abc import Sequence
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np

from halx.io.archive import read_archive, write_archive
from halx.io.table_columns import get_table_columns
from halx.io.tables import write_table
from halx.numerics.arrays import Float32Array
from halx.populations.model import build_cv_score_column
from halx.populations.source_files import SourceFiles
from halx.populations.store import PopulationCounts, read_leaves
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

MAX_VALUES_IN_MEMORY = 150_000_000  # a larger file is read in several passes, a few markers at a time


def compute_shard_medians(cells: CellFiles, sources: Sequence[SourceFiles], medians: Path) -> None:
    """Write to the archive `medians` an array for each of `sources` and each sample in `cells` that it labels.

    An array has shape (distinct populations, markers), and its key is "<method>/<the sample's index in the source>".
    """
    from halx.populations.sorted_cells import LeafOrder  # imports Numba, which the tables' jobs do not need

    cohort = CohortCells(cells)
    memberships = {}
    sample_indices = {}
    for source in sources:
        counts = PopulationCounts.from_source(source)
        memberships[source] = counts.populations.build_membership_matrix()
        sample_indices[source] = {sample: index for index, sample in enumerate(counts.samples)}
    arrays = {}
    for sample in cohort.sample_names:
        sample_sources = [source for source in sources if sample in sample_indices[source]]
        if not sample_sources:
            continue
        leaf_order = LeafOrder(
            [read_leaves(source.labels, sample) for source in sample_sources],
            [memberships[source] for source in sample_sources],
        )
        markers_per_pass = max(1, MAX_VALUES_IN_MEMORY // cohort.event_counts[sample])
        medians_by_pass = [
            leaf_order.compute_medians(partial(cohort.map_blocks, sample, markers=markers), len(markers))
            for markers in batched(cohort.markers, markers_per_pass, strict=False)
        ]
        offsets = np.cumsum([len(memberships[source]) for source in sample_sources])
        medians_by_source = np.split(np.hstack(medians_by_pass), offsets[:-1])
        for source, source_medians in zip(sample_sources, medians_by_source, strict=True):
            arrays[f"{source.method}/{sample_indices[source][sample]}"] = source_medians
    write_archive(medians, {"markers": cohort.markers}, arrays)


def write_median_table(shards: Sequence[Path], source: SourceFiles, table: Path) -> None:
    """Write to `table` the medians in `shards` for each sample, depth and cluster of `source`."""
    markers, medians = _read_shard_medians(shards)
    clustering, samples, _ = PopulationCounts.from_source(source)
    row_by_id = {cluster.id: row for row, cluster in enumerate(clustering.list_distinct())}
    depths, clusters = zip(*clustering.list_by_depth(), strict=True)
    rows = [row_by_id[cluster.id] for cluster in clusters]
    values = np.concatenate([medians[f"{source.method}/{index}"][rows] for index in range(len(samples))])
    columns = (
        [sample for sample in samples for _ in clusters],
        build_cv_score_column(depths) * len(samples),
        [cluster.id for cluster in clusters] * len(samples),
        *values.T,
    )
    write_table(table, dict(zip(get_table_columns("medians", markers), columns, strict=True)))


def write_population_medians(shards: Sequence[Path], sources: Sequence[SourceFiles], table: Path) -> None:
    """Write to `table` the medians in `shards` for each sample and named population of `sources`."""
    markers, medians = _read_shard_medians(shards)
    row_keys = []
    value_blocks = []
    for source in sources:
        populations, samples, _ = PopulationCounts.from_source(source)
        for index, sample in enumerate(samples):
            row_keys += [
                (sample, source.method, population.name) for population in populations.list_distinct()
            ]
            value_blocks.append(medians[f"{source.method}/{index}"])
    columns = (*zip(*row_keys, strict=True), *np.concatenate(value_blocks).T)
    write_table(table, dict(zip(get_table_columns("population_medians", markers), columns, strict=True)))


def _read_shard_medians(shards: Sequence[Path]) -> tuple[list[str], dict[str, Float32Array]]:
    """Return the marker names, and the arrays that `compute_shard_medians` wrote to all `shards`, by key."""
    medians: dict[str, Float32Array] = {}
    for shard in shards:
        metadata, arrays = read_archive(shard)
        medians |= arrays
    return metadata["markers"], medians
