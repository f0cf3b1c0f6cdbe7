"""The figures of a cohort's clusters and cell types. They do not depend on the sample sheet."""

from collections.abc import Sequence
from pathlib import Path

from halx.hal.tree import MergeTree
from halx.io.tables import read_result
from halx.pipeline.job import run_job
from halx.plotting.colours import assign_population_colours
from halx.plotting.data.dendrogram import sort_by_tree_order
from halx.plotting.data.embedding_sample import EmbeddingSample
from halx.plotting.figures.cell_types import plot_type_embedding, plot_type_heatmap
from halx.plotting.figures.embedding import build_brightness_columns, plot_embedding, plot_embedding_by_marker
from halx.plotting.figures.heatmap import build_cluster_heatmap_data, plot_heatmap
from halx.plotting.figures.hierarchy import plot_hierarchy
from halx.plotting.layout import ColourLegend, format_depth_title
from halx.plotting.style import save_figure
from halx.populations.embedded_cells import scale_to_map_units
from halx.populations.source_files import SourceFiles
from halx.populations.store import PopulationCounts


def write_cluster_figures(
    atlas: Path,
    model: Path,
    cluster_files: SourceFiles,
    state_markers: Sequence[str],
    embedding_name: str,
    simulated: bool,
    embeddings: Path,
    heatmaps: Path,
    hierarchy: Path,
    type_files: SourceFiles | None = None,
    medians: Path | None = None,
    embedding: Path | None = None,
) -> None:
    """Write a figure for each depth into the directories `embeddings` and `heatmaps`, and the rest beside `hierarchy`.

    A run with cell types also has their `type_files`, and the tables `medians` and `embedding`.
    """
    output_directory = hierarchy.parent
    cells = EmbeddingSample.load(atlas)
    tree = MergeTree.load(model)
    clustering, _, leaf_counts = PopulationCounts.from_source(cluster_files)
    colours = assign_population_colours(clustering)
    marker_order = cells.compute_marker_order(tree.leaves[-1])
    coordinate_columns = dict(zip("xy", scale_to_map_units(cells.coordinates).T, strict=True))
    for depth, depth_clusters in clustering.depths.items():
        clusters = sort_by_tree_order(depth_clusters, tree)
        title = format_depth_title(depth, len(clusters))
        figure = plot_embedding(cells.coordinates, cells.leaf, clusters, colours, title, embedding_name)
        columns = coordinate_columns | {"cluster": clustering.map_leaves_to_ids(cells.leaf, depth_clusters)}
        save_figure(figure, embeddings / f"embedding_{depth}", simulated, columns)
        heatmap = build_cluster_heatmap_data(cells, marker_order, clusters, leaf_counts, state_markers)
        figure = plot_heatmap(heatmap, ColourLegend.from_clusters(clusters, colours), title)
        save_figure(figure, heatmaps / f"heatmap_{depth}", simulated, heatmap.to_table())
    save_figure(plot_hierarchy(tree, clustering), output_directory / "hierarchy", simulated)

    marker_order.sort(key=lambda index: cells.markers[index] in state_markers)
    markers = [cells.markers[index] for index in marker_order]
    brightness = cells.brightness[marker_order]
    figure = plot_embedding_by_marker(cells.coordinates, brightness, markers, embedding_name)
    columns = coordinate_columns | build_brightness_columns(brightness, markers)
    save_figure(figure, output_directory / "map_markers", simulated, columns)

    if type_files and medians and embedding:
        type_counts = PopulationCounts.from_source(type_files)
        figure, table = plot_type_embedding(
            type_counts, type_files.labels, read_result(embedding), embedding_name
        )
        save_figure(figure, output_directory / "map_cell_types", simulated, table)
        figure, table = plot_type_heatmap(type_counts, read_result(medians), heatmap)
        save_figure(figure, output_directory / "heatmap_cell_types", simulated, table)


if __name__ == "__main__":
    run_job(snakemake, write_cluster_figures)
