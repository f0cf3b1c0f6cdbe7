"""The figures that depend on the sample sheet: abundance, composition, the map by group and batch, and quality."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from halx.hal.tree import MergeTree
from halx.io.archive import read_archive
from halx.io.tables import read_result
from halx.pipeline.job import run_job
from halx.plotting.colours import assign_population_colours
from halx.plotting.data.dendrogram import sort_by_tree_order
from halx.plotting.data.gate_tiles import read_gate_tiles
from halx.plotting.data.grouping import Grouping
from halx.plotting.data.sample_groups import SampleGroups, SheetRows
from halx.plotting.figures.abundance import compute_sample_fractions, plot_abundance, plot_composition
from halx.plotting.figures.cell_types import DisjointTypes
from halx.plotting.figures.embedding import plot_embedding_by_label
from halx.plotting.figures.quality import plot_quality
from halx.plotting.figures.samples import plot_pregates, plot_samples
from halx.plotting.layout import ColourLegend, format_depth_title
from halx.plotting.style import save_figure
from halx.populations.source_files import SourceFiles
from halx.populations.store import PopulationCounts


def write_sample_figures(
    model: Path,
    cluster_files: SourceFiles,
    embedding: Path,
    events: Path,
    pregates: Path,
    quality: Path,
    densities: Path,
    sheet: SheetRows,
    grouping: Grouping,
    embedding_name: str,
    simulated: bool,
    abundance: Path,
    gate_plots: Sequence[Path] = (),
    type_files: SourceFiles | None = None,
) -> None:
    """Write the figures of the samples in `sheet`, divided by `grouping`, beside the PNG `abundance`.

    The composition is of the cell types in `type_files` or, without them, of the clusters in `cluster_files`.
    `gate_plots` are the pre-gates' archives, if there are pre-gates.
    """
    output_directory = abundance.parent
    samples = [row["sample"] for row in sheet]
    groups = SampleGroups.from_grouping(sheet, grouping)
    strata = SampleGroups.from_column(sheet, grouping.stratum_column)
    batches = SampleGroups.from_column(sheet, "batch")

    cluster_counts = PopulationCounts.from_source(cluster_files)
    clustering = cluster_counts.populations
    clusters = sort_by_tree_order(clustering.depths[clustering.main], MergeTree.load(model))
    cluster_colours = assign_population_colours(clustering)
    title = format_depth_title(clustering.main, len(clusters))
    fractions, table = compute_sample_fractions(cluster_counts, clusters, samples, groups, strata)
    figure = plot_abundance(fractions, clusters, cluster_colours, groups, strata, title)
    save_figure(figure, output_directory / "abundance", simulated, table)

    if type_files:
        type_counts = PopulationCounts.from_source(type_files)
        types = DisjointTypes.from_counts(type_counts)
        fractions, table = compute_sample_fractions(type_counts, types.populations, samples, groups, strata)
        figure = plot_composition(
            fractions, types.names, types.colours, samples, groups, strata, "cell types"
        )
    else:
        legend = ColourLegend.from_clusters(clusters, cluster_colours)
        figure = plot_composition(fractions, legend.names, legend.colours, samples, groups, strata, title)
    save_figure(figure, output_directory / "composition", simulated, table)

    cells = read_result(embedding)[["sample", "event", "x", "y"]]
    coordinates = cells[["x", "y"]].to_numpy()
    sample_indices = pd.Index(samples).get_indexer(cells["sample"])
    for name, partition in {"group": groups, "batch": batches}.items():
        if len(partition.levels) > 1:
            codes = partition.codes[sample_indices]
            title = f"Cells by {partition.column}"
            figure = plot_embedding_by_label(
                coordinates, codes, partition.levels, partition.colours, title, embedding_name
            )
            table = cells.assign(**{name: partition.get_sample_levels()[sample_indices]})
            save_figure(figure, output_directory / f"map_{name}", simulated, table)

    quality_table = _read_sample_rows(quality, samples)
    is_flagged = (quality_table.flagged == "yes").to_numpy()
    figure = plot_quality(
        _read_sample_rows(events, samples), read_result(pregates), is_flagged, groups, batches
    )
    save_figure(figure, output_directory / "quality", simulated)
    metadata, arrays = read_archive(densities)
    figure = plot_samples(quality_table, arrays["shares"], metadata["markers"], groups)
    save_figure(figure, output_directory / "samples", simulated)
    if gate_plots:
        figure = plot_pregates(read_gate_tiles(gate_plots, samples), samples)
        save_figure(figure, output_directory / "pregates", simulated)


def _read_sample_rows(path: Path, samples: Sequence[str]) -> pd.DataFrame:
    """Return the table at `path`, with its rows in the order of `samples`."""
    return read_result(path).set_index("sample").loc[samples].reset_index()


if __name__ == "__main__":
    run_job(snakemake, write_sample_figures)
