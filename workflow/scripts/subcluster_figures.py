"""Plot each parent's subclusters on that parent's embedding."""

from pathlib import Path

import numpy as np

from halx.io.archive import read_archive
from halx.pipeline.job import run_job
from halx.plotting.colours import generate_distinct_colours, parse_hex_colours
from halx.plotting.data.embedding_sample import scale_to_unit_square
from halx.plotting.figures.embedding import draw_cells
from halx.plotting.layout import (
    COLUMN_WIDTH_INCHES,
    PAGE_WIDTH_INCHES,
    ColourLegend,
    add_axes,
    create_fixed_figure,
    draw_labels,
    truncate_text,
)
from halx.plotting.style import save_figure


def plot_subclusters(models: Path, parent_count: int, simulated: bool, maps: Path) -> None:
    """Plot the `parent_count` embeddings in the directory `models` in one column, and save the figure as `maps`."""
    archives = [read_archive(models / f"{number}_map.npz") for number in range(1, parent_count + 1)]
    # Colours follow the order of all parents' subclusters together, as in `assign_population_colours`.
    colours = iter(generate_distinct_colours(sum(len(metadata["clusters"]) for metadata, _ in archives)))
    legends = []
    for metadata, _ in archives:
        names = [truncate_text(name.rpartition(": ")[2]) for _, name in metadata["clusters"]]
        legends.append(ColourLegend(names, [next(colours) for _ in names]))
    row_heights = [max(legend.height, COLUMN_WIDTH_INCHES) + 0.6 for legend in legends]
    row_tops = np.cumsum([0.35, *row_heights])
    figure = create_fixed_figure(PAGE_WIDTH_INCHES, row_tops[-1] - 0.25)
    for (metadata, arrays), legend, top in zip(archives, legends, row_tops[:-1], strict=True):
        draw_labels(figure, 0.1, top - 0.18, [truncate_text(metadata["parent"], 90)], size=9)
        legend.draw(figure, COLUMN_WIDTH_INCHES + 0.5, top)
        colour_indices = np.searchsorted([node for node, _ in metadata["clusters"]], arrays["cluster"])
        cell_colours = parse_hex_colours(legend.colours)[colour_indices]
        axes = add_axes(figure, 0.3, top, COLUMN_WIDTH_INCHES, COLUMN_WIDTH_INCHES)
        draw_cells(axes, scale_to_unit_square(arrays["coordinates"]), cell_colours, "Map")
    save_figure(figure, maps.with_suffix(""), simulated)


if __name__ == "__main__":
    run_job(snakemake, plot_subclusters)
