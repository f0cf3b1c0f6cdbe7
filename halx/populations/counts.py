"""Tables of cell counts per sample and population, computed from leaf counts without reading the event files."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from halx.cohort.curation_table import format_model_id
from halx.errors import log_warning
from halx.io.archive import read_metadata
from halx.io.table_columns import get_table_columns
from halx.io.tables import write_rows, write_table
from halx.populations.model import build_cv_score_column, count_cells
from halx.populations.source_files import SourceFiles
from halx.populations.store import PopulationCounts, read_outlier_counts
from halx.preprocessing.ingest import find_constant_markers, read_ingested_samples


def write_cluster_counts(model: Path, source: SourceFiles, counts: Path, clusters: Path) -> None:
    """Write the cell counts of `source` at every depth: per sample to `counts`, and in total to `clusters`.

    `clusters` also has the id of `model`, which a curation table must quote.
    """
    populations, samples, leaf_counts = PopulationCounts.from_source(source)
    row_depths, row_clusters = zip(*populations.list_by_depth(), strict=True)
    cell_counts = count_cells(leaf_counts, row_clusters)
    cluster_columns = {
        "cv_score": build_cv_score_column(row_depths),
        "cluster": [cluster.id for cluster in row_clusters],
        "name": [cluster.name for cluster in row_clusters],
    }
    write_table(
        counts,
        {
            "sample": [sample for sample in samples for _ in row_clusters],
            **{column: values * len(samples) for column, values in cluster_columns.items()},
            "cells": cell_counts.ravel(),
            "fraction": (cell_counts / leaf_counts.sum(axis=1, keepdims=True)).ravel(),
        },
    )
    write_table(
        clusters,
        {
            **cluster_columns,
            "cells": cell_counts.sum(axis=0),
            "fraction": cell_counts.sum(axis=0) / leaf_counts.sum(),
            "main_depth": [depth == populations.main for depth in row_depths],
            "leaves": [" ".join(map(str, cluster.leaves)) for cluster in row_clusters],
            "model": [format_model_id(read_metadata(model)["fingerprint"])] * len(row_clusters),
        },
    )


def write_population_counts(sources: Sequence[SourceFiles], table: Path) -> None:
    """Write to `table` the cell count of each population of `sources`, and its fractions of all cells and its parent.

    All three are blank in a sample where the population is unresolved.
    """
    rows = []
    for source in sources:
        counts = PopulationCounts.from_source(source)
        populations = counts.populations.list_distinct()
        parents = counts.populations.list_parents()
        cell_counts = counts.compute_cell_counts()
        with np.errstate(invalid="ignore"):  # a parent may have no cells
            parent_fractions = cell_counts / count_cells(counts.leaf_counts, parents)
        values = np.stack([cell_counts, counts.compute_fractions(), parent_fractions], axis=-1).tolist()
        for sample, sample_values in zip(counts.samples, values, strict=True):
            for population, parent, (cells, *fractions) in zip(
                populations, parents, sample_values, strict=True
            ):
                cell_count = None if np.isnan(cells) else int(cells)
                rows.append((sample, source.method, population.name, parent.name, cell_count, *fractions))
    write_rows(table, get_table_columns("population_counts"), rows)


def write_event_counts(
    ingested: Sequence[Path],
    leaf_counts: Path,
    events: Path,
    pregates: Path,
    ingested_state: Sequence[Path] = (),
) -> None:
    """Write each sample's event, retained cell and outlier counts to `events`, and its losses to `pregates`.

    `ingested` and `ingested_state` are ingest's shard files for the type markers and the state markers.
    `leaf_counts` is HAL-x's file, which has the outlier counts. Logs a warning if any marker is constant.
    """
    constant_markers = find_constant_markers(ingested)
    if ingested_state:
        constant_markers += find_constant_markers(ingested_state)
    if constant_markers:
        log_warning(f"Constant, and so of no use in telling cells apart: {', '.join(constant_markers)}.")
    entries = read_ingested_samples(ingested)
    outliers_by_sample = read_outlier_counts(leaf_counts)
    retained_counts = np.array([entry["kept"] for entry in entries])
    outlier_counts = np.array([outliers_by_sample[entry["name"]] for entry in entries])
    write_table(
        events,
        {
            "sample": [entry["name"] for entry in entries],
            "events": [entry["events"] for entry in entries],
            "cells": retained_counts,
            "outliers": outlier_counts,
            "outlier_share": outlier_counts / retained_counts,
        },
    )
    losses = [{"sample": entry["name"], **loss} for entry in entries for loss in entry["losses"]]
    columns = ("sample", "gate", "channel", "low", "high", "removed")
    write_table(pregates, {column: [loss[column] for loss in losses] for column in columns})
