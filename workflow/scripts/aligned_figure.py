"""The figure of the batches' alignment."""

from pathlib import Path

from halx.io.tables import read_result
from halx.pipeline.job import run_job
from halx.plotting.data.quality_tables import BatchQuantiles
from halx.plotting.figures.alignment import plot_alignment
from halx.plotting.style import save_figure


def write_alignment_figure(table: Path, simulated: bool, alignment: Path) -> None:
    """Plot the `table` alignment_by_population.tsv as the PNG `alignment`, and as a PDF beside it."""
    quantiles = BatchQuantiles.from_table(read_result(table))
    save_figure(plot_alignment(quantiles), alignment.with_suffix(""), simulated)


if __name__ == "__main__":
    run_job(snakemake, write_alignment_figure)
