"""Export cells with their populations and embedding coordinates: as FCS files for FlowJo, and as AnnData."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.cohort.sample_sheet import make_sample_file_stem
from halx.errors import HalxError
from halx.io.fcs_writer import compute_channel_ranges, write_fcs_with_channels
from halx.io.file_parts import EventSource
from halx.io.tables import write_rows
from halx.numerics.arrays import Float32Array, Int16Array
from halx.numerics.threads import map_blocks
from halx.populations.embedded_cells import MAP_CHANNEL_RANGE, EmbeddedEvents, read_embedded_events
from halx.populations.model import FLAT_DEPTH, Population, Populations
from halx.populations.partition import build_disjoint_populations
from halx.populations.source_files import CLUSTER_METHOD, SourceFiles
from halx.populations.sources.registry import PopulationSource
from halx.populations.store import LabelArrays, read_labels, read_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

if TYPE_CHECKING:
    from halx.io.anndata import H5adDatasets

OUTLIER_COLUMN = f"{CLUSTER_METHOD}_outlier"
MAP_COLUMNS = (f"{CLUSTER_METHOD}_map_x", f"{CLUSTER_METHOD}_map_y")
ANNOTATION_BLOCK_CELLS = 2**18


class PopulationColumn(NamedTuple):
    """An exported column whose values are `categories`: disjoint sets of leaves of the `source`'s `populations`."""

    source: PopulationSource
    populations: Populations
    categories: Sequence[Population]

    def map_leaves_to_ids(self, leaves: NDArray[np.integer]) -> Int16Array:
        """Return the id of the category that has each of `leaves`, or -1."""
        return self.populations.map_leaves_to_ids(leaves, self.categories)

    def build_code_lookup(self) -> Int16Array:
        """Return, for each leaf, the index in `categories` of the category that has it, or -1."""
        indexed_categories = [replace(category, id=index) for index, category in enumerate(self.categories)]
        return self.populations.map_leaves_to_ids(np.arange(self.populations.n_leaves), indexed_categories)


def build_population_columns(
    sources: Sequence[SourceFiles], traits: Mapping[str, PopulationSource]
) -> dict[str, PopulationColumn]:
    """Return the exported columns of `sources` by name. `traits` has each source's traits by method."""
    columns = {}
    for files in sources:
        source = traits[files.method]
        populations = read_populations(files.populations)
        for suffix, categories in _build_categories(source, populations).items():
            columns[source.method + suffix] = PopulationColumn(source, populations, categories)
    return columns


def _build_categories(source: PopulationSource, populations: Populations) -> dict[str, Sequence[Population]]:
    """Return the categories of each of the `source`'s columns, by the suffix of the column's name.

    Disjoint `populations` have a column for each depth, such as halx and halx_0.95. Overlapping ones have a binary
    column each, such as "phenotypes_CD4 T"; if they are nested, the first column has each cell's narrowest one.
    """
    categories: dict[str, Sequence[Population]] = {}
    if not source.overlapping:
        categories[""] = populations.depths[populations.main]
        for depth, clusters in populations.depths.items():
            if depth != FLAT_DEPTH:
                categories[f"_{depth}"] = clusters
        return categories
    if source.nested:
        categories[""] = build_disjoint_populations(populations)
    for population in populations.list_distinct():
        other_leaves = tuple(sorted(set(range(populations.n_leaves)) - set(population.leaves)))
        suffix = f"_{population.name.replace(',', '')}"  # FCS allows no comma in a channel's name
        categories[suffix] = (Population(0, "other", other_leaves), replace(population, id=1))
    return categories


def _read_sample_labels(sources: Sequence[SourceFiles], sample: str) -> dict[str, LabelArrays]:
    """Return the label arrays of `sample` from each of `sources`, by method."""
    return {source.method: read_labels(source.labels, sample) for source in sources}


def export_fcs(
    event_sources: Mapping[str, EventSource],
    keywords: Sequence[str],
    sources: Sequence[SourceFiles],
    traits: Mapping[str, PopulationSource],
    downsample: Path,
    embedding: Path,
    output_directory: Path,
    key_table: Path,
) -> None:
    """Write each sample's events as an FCS file, with channels for its populations, outliers and embedding.

    Args:
        event_sources: Each sample's original events.
        keywords: Additional FCS keywords to copy from the original files.
        sources: The sources of the populations to export.
        traits: Each source's traits, by method.
        downsample: The archive of the training sample.
        embedding: The archive of its embedding.
        output_directory: Receives one file per sample.
        key_table: Receives the population that each value of each channel denotes.
    """
    columns = build_population_columns(sources, traits)
    embedded_by_sample = read_embedded_events(downsample, embedding)
    channel_ranges = {
        name: max(category.id for category in column.categories) + 1 for name, column in columns.items()
    }
    channel_ranges[OUTLIER_COLUMN] = 2
    channel_ranges |= dict.fromkeys(MAP_COLUMNS, MAP_CHANNEL_RANGE)
    for event_source in event_sources.values():
        for channel, maximum in compute_channel_ranges(event_source).items():
            channel_ranges[channel] = max(maximum, channel_ranges.get(channel, 1))
    # An id has one name in all samples only if its source is shared.
    value_names = {
        name: {category.id: category.name for category in column.categories}
        for name, column in columns.items()
        if column.source.shared
    }
    for sample, event_source in event_sources.items():
        labels = _read_sample_labels(sources, sample)
        channels: dict[str, NDArray[Any]] = {
            name: column.map_leaves_to_ids(labels[column.source.method]["leaf"])
            for name, column in columns.items()
        }
        channels[OUTLIER_COLUMN] = labels[CLUSTER_METHOD]["outlier"]
        coordinates = embedded_by_sample[sample].get_coordinates(np.arange(len(channels[OUTLIER_COLUMN])), 0)
        channels.update(zip(MAP_COLUMNS, coordinates.T, strict=True))
        path = output_directory / f"{make_sample_file_stem(sample)}.fcs"
        write_fcs_with_channels(event_source, path, channels, keywords, channel_ranges, value_names)
    rows = ((channel, value, name) for channel, names in value_names.items() for value, name in names.items())
    write_rows(key_table, ("channel", "value", "population"), rows)


def export_anndata(
    cells: CellFiles,
    sheet: Sequence[Mapping[str, str]],
    simulated: bool,
    sources: Sequence[SourceFiles],
    traits: Mapping[str, PopulationSource],
    downsample: Path,
    embedding: Path,
    embedding_method: str,
    anndata: Path,
) -> None:
    """Write the retained, transformed `cells` to the .h5ad file `anndata`, a block at a time.

    `obs` has the columns of the sample `sheet`, and the populations of `sources`, whose `traits` are by method.
    `obsm` has the `embedding` of the `downsample`, under scanpy's name for `embedding_method`. `uns` has `simulated`.
    """
    try:
        from halx.io.anndata import open_h5ad_writer
    except ModuleNotFoundError:
        raise HalxError(
            'The AnnData export needs an extra: in the halx checkout, pip install ".[anndata]".'
        ) from None
    import pandas as pd

    cohort = CohortCells(cells)
    columns = build_population_columns(sources, traits)
    embedded_by_sample = read_embedded_events(downsample, embedding)
    numeric_dtypes = {"event": np.int64, OUTLIER_COLUMN: np.bool_}
    sheet_columns = {}
    for heading in sheet[0]:
        name = f"{heading} (sheet)" if heading in numeric_dtypes or heading in columns else heading
        sheet_columns[name] = {row["sample"]: row[heading] for row in sheet}
    categories = {name: sorted(set(values.values())) for name, values in sheet_columns.items()}
    categories |= {name: _format_category_names(name, column) for name, column in columns.items()}
    panel = pd.DataFrame(map(vars, cohort.preparation.markers), cohort.markers)[
        ["role", "transform", "cofactor"]
    ]
    max_name_bytes = max(
        len(f"{sample}:{cohort.event_counts[sample]}".encode()) for sample in cohort.sample_names
    )
    cell_count = sum(cohort.retained_counts.values())
    with open_h5ad_writer(
        anndata,
        cell_count,
        max_name_bytes,
        panel,
        categories,
        numeric_dtypes,
        f"X_{embedding_method}",
        {"simulated": simulated},
    ) as datasets:
        row_offset = 0
        for sample in cohort.sample_names:
            sheet_codes = {
                name: categories[name].index(values[sample]) for name, values in sheet_columns.items()
            }
            labels = _read_sample_labels(sources, sample)
            _write_sample(
                datasets, row_offset, cohort, sample, sheet_codes, columns, labels, embedded_by_sample[sample]
            )
            row_offset += cohort.retained_counts[sample]


def _format_category_names(column_name: str, column: PopulationColumn) -> list[str]:
    """Return the AnnData category names of `column`: paths for the narrowest populations, and else "id: name"."""
    if column.source.nested and column_name == column.source.method:
        return [category.name for category in column.categories]
    return [f"{category.id}: {category.name}" for category in column.categories]


def _write_sample(
    datasets: H5adDatasets,
    row_offset: int,
    cohort: CohortCells,
    sample: str,
    sheet_codes: Mapping[str, int],
    columns: Mapping[str, PopulationColumn],
    labels: Mapping[str, LabelArrays],
    embedded: EmbeddedEvents,
) -> None:
    """Write the retained cells of `sample` to `datasets`, starting at `row_offset`.

    `sheet_codes` has the sample's category code in each column of the sample sheet, and `labels` is by method.
    """
    from halx.io.anndata import format_cell_names

    retained_mask = cohort.get_retained_mask(sample)
    retained_events = np.flatnonzero(retained_mask)
    code_lookups = {
        name: column.build_code_lookup().astype(datasets.obs[name].dtype) for name, column in columns.items()
    }

    def write_markers(file_rows: slice, block: Float32Array) -> None:
        """Write the retained events of `block` (events, markers), read from `file_rows`, to the matrix."""
        start, end = row_offset + np.searchsorted(retained_events, [file_rows.start, file_rows.stop])
        if end - start < len(block):
            block = block.compress(retained_mask[file_rows], axis=0)
        datasets.matrix[start:end] = block

    def write_annotations(chunk: slice) -> None:
        """Write the `obs` columns, names and embedding coordinates of `retained_events[chunk]`."""
        events = retained_events[chunk]
        rows = slice(row_offset + chunk.start, row_offset + chunk.stop)
        leaves = {method: arrays["leaf"][events].astype(np.intp) for method, arrays in labels.items()}
        for name, column in columns.items():
            datasets.obs[name][rows] = code_lookups[name].take(leaves[column.source.method])
        for name, code in sheet_codes.items():
            datasets.obs[name][rows] = np.full(len(events), code, datasets.obs[name].dtype)
        datasets.obs["event"][rows] = events
        datasets.obs[OUTLIER_COLUMN][rows] = labels[CLUSTER_METHOD]["outlier"][events]
        datasets.obs_names[rows] = format_cell_names(f"{sample}:", events, datasets.obs_names.dtype)
        datasets.coordinates[rows] = embedded.get_coordinates(events, np.nan)

    cohort.map_blocks(sample, write_markers)
    map_blocks(write_annotations, len(retained_events), ANNOTATION_BLOCK_CELLS)
