"""The figure of variance components."""

from pathlib import Path

from halx.io.tables import read_result
from halx.pipeline.job import run_job
from halx.plotting.figures.variability import plot_variance_components
from halx.plotting.style import save_figure
from halx.populations.sources.hal import HALX_SOURCE
from halx.populations.store import read_populations


def write_variability_figure(
    variability: Path, simulated: bool, figure: Path, clusters: Path | None = None
) -> None:
    """Plot the table `variability` as the PNG `figure`. Of HAL-x's `clusters`, only the main depth is included."""
    table = read_result(variability)
    if clusters:
        clustering = read_populations(clusters)
        main_ids = [cluster.id for cluster in clustering.depths[clustering.main]]
        table = table[(table.method != HALX_SOURCE.method) | table.cluster.isin(main_ids)]
    save_figure(plot_variance_components(table), figure.with_suffix(""), simulated)


if __name__ == "__main__":
    run_job(snakemake, write_variability_figure)
