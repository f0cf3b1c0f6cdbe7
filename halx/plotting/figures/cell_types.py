"""The figures of the cell types: their map and their heatmap."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from halx.cohort.cell_type_table import UNKNOWN_CELL_TYPE
from halx.io.table_columns import get_table_columns
from halx.plotting.colours import assign_population_colours
from halx.plotting.figures.embedding import plot_embedding_by_label
from halx.plotting.figures.heatmap import HeatmapData, plot_heatmap
from halx.plotting.layout import ColourLegend
from halx.populations.model import Population, count_cells
from halx.populations.partition import build_disjoint_populations
from halx.populations.sources.cell_types import CELL_TYPES_SOURCE
from halx.populations.store import PopulationCounts, read_leaves


class DisjointTypes(NamedTuple):
    """The non-empty cell types that partition the cells, with their legend's `names` and `colours`."""

    populations: list[Population]
    names: list[str]
    colours: list[str]

    @classmethod
    def from_counts(cls, counts: PopulationCounts) -> Self:
        """Partition the cell types in `counts`. The cells of a type that are in no subtype are named "other"."""
        leaf_totals = counts.leaf_counts.sum(axis=0)
        disjoint_types = _sort_types(build_disjoint_populations(counts.populations))
        types = [cell_type for cell_type in disjoint_types if leaf_totals[list(cell_type.leaves)].any()]
        parent_ids = {cell_type.parent for cell_type in counts.populations.list_distinct()}
        names = [
            f"{_get_short_name(cell_type)}, other"
            if cell_type.id in parent_ids
            else _get_short_name(cell_type)
            for cell_type in types
        ]
        colours = assign_population_colours(counts.populations)
        return cls(types, names, [colours[cell_type.id] for cell_type in types])


def plot_type_embedding(
    counts: PopulationCounts, labels_directory: Path, embedding: pd.DataFrame, method: str
) -> tuple[Figure, pd.DataFrame]:
    """Return the map of the cells in `embedding` (embedding.tsv) by cell type, and the table of its data.

    `counts` and `labels_directory` are the cell types'. `method` is the embedding's name, such as "UMAP".
    """
    types = DisjointTypes.from_counts(counts)
    cells = embedding[["sample", "event", "x", "y"]]
    sample_leaves = [
        read_leaves(labels_directory, str(sample))[sample_cells.event]
        for sample, sample_cells in cells.groupby("sample", sort=False)
    ]
    indexed_types = [replace(cell_type, id=index) for index, cell_type in enumerate(types.populations)]
    codes = counts.populations.map_leaves_to_ids(np.concatenate(sample_leaves), indexed_types)
    coordinates = cells[["x", "y"]].to_numpy()
    figure = plot_embedding_by_label(coordinates, codes, types.names, types.colours, "Cell types", method)
    full_names = np.array([cell_type.name for cell_type in types.populations])
    return figure, cells.assign(cell_type=full_names[codes])


def plot_type_heatmap(
    counts: PopulationCounts, medians: pd.DataFrame, cluster_heatmap: HeatmapData
) -> tuple[Figure, pd.DataFrame]:
    """Return the heatmap of the cell types in `counts`, and the table of its data.

    A value is the median over samples of `medians` (population_medians.tsv). The markers and their scales are
    those of `cluster_heatmap`.
    """
    all_types = _sort_types(counts.populations.list_distinct())
    cell_counts = count_cells(counts.leaf_counts, all_types).sum(axis=0)
    types = [cell_type for cell_type, cell_count in zip(all_types, cell_counts, strict=True) if cell_count]
    markers = cluster_heatmap.markers
    marker_columns = get_table_columns("population_medians", markers)[-len(markers) :]
    type_medians = (
        medians[medians.method == CELL_TYPES_SOURCE.method].groupby("population")[marker_columns].median()
    )
    heatmap = cluster_heatmap._replace(
        populations=types,
        fractions=cell_counts[cell_counts > 0] / counts.leaf_counts.sum(),
        medians=type_medians.reindex([cell_type.name for cell_type in types]).to_numpy(),
    )
    indented_names = ["    " * cell_type.name.count("/") + _get_short_name(cell_type) for cell_type in types]
    colours = assign_population_colours(counts.populations)
    legend = ColourLegend(indented_names, [colours[cell_type.id] for cell_type in types])
    return plot_heatmap(heatmap, legend, "Cell types: the median of the samples' medians"), heatmap.to_table()


def _sort_types(types: Iterable[Population]) -> list[Population]:
    """Return `types` with each before its subtypes, and the unknown cells last."""
    return sorted(
        types, key=lambda cell_type: (cell_type.name == UNKNOWN_CELL_TYPE, cell_type.name.split("/"))
    )


def _get_short_name(cell_type: Population) -> str:
    """Return the last component of the path that names `cell_type`."""
    return cell_type.name.rpartition("/")[2]
