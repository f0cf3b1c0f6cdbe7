"""Each comparison's figures, from its tables."""

from collections.abc import Sequence
from pathlib import Path

from halx.io.archive import read_archive
from halx.io.file_names import make_unique_file_stems
from halx.io.tables import read_result
from halx.pipeline.job import run_job
from halx.plotting.figures.comparison import iter_effect_figures, iter_separation_figures
from halx.plotting.figures.comparison_data import ComparisonResults, ComparisonTables, assign_column_colours
from halx.plotting.layout import plot_placeholder
from halx.plotting.style import save_figure
from halx.populations.source_files import ProfiledSourceFiles
from halx.populations.store import PopulationCounts, read_populations
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.profiles import CohortProfiles


def write_comparison_figures(
    sources: Sequence[ProfiledSourceFiles], simulated: bool, output_directory: Path, **table_paths: Path
) -> None:
    """Write each comparison's figures into a subdirectory of `output_directory`, and the first AUC and drivers above.

    HAL-x is the first of `sources`. `table_paths` are named as the fields of ComparisonTables.
    """
    tables = ComparisonTables(**{name: read_result(path) for name, path in table_paths.items()})
    statistics = PopulationStatistics.from_files(sources)
    visible_populations = _read_main_populations(sources)
    cluster_files = sources[0].source
    clustering, samples, _ = PopulationCounts.from_source(cluster_files)
    profiles = CohortProfiles(**read_archive(sources[0].profiles)[1])
    colours = assign_column_colours(tables.design, tables.design_samples)
    comparisons = tables.design.drop_duplicates("comparison")
    stems = make_unique_file_stems(comparisons.comparison)

    output_directory.mkdir(parents=True, exist_ok=True)
    auc_directories = []
    for stem, name, column in zip(stems, comparisons.comparison, comparisons.column, strict=True):
        results = ComparisonResults(
            name, tables.select_comparison(name), statistics, samples, visible_populations, colours[column]
        )
        figures = list(iter_effect_figures(results))
        if results.kind.has_auc:
            figures += iter_separation_figures(results, clustering, profiles)
            auc_directories.append(output_directory / stem)
        for figure_name, figure, table in figures:
            save_figure(figure, output_directory / stem / figure_name, simulated, table)

    for figure_name, table in {"auc": tables.auc, "drivers": tables.drivers}.items():
        if auc_directories:
            for path in auc_directories[0].glob(f"{figure_name}.*"):
                path.copy_into(output_directory.parent)
        else:
            placeholder = plot_placeholder("AUC is for two groups, and no comparison has those.")
            save_figure(placeholder, output_directory.parent / figure_name, simulated, table)


def _read_main_populations(sources: Sequence[ProfiledSourceFiles]) -> set[tuple[str, int]]:
    """Return the method and id of each population at the main depth of each of `sources`."""
    keys = set()
    for files in sources:
        populations = read_populations(files.source.populations)
        keys |= {(files.source.method, population.id) for population in populations.depths[populations.main]}
    return keys


if __name__ == "__main__":
    run_job(snakemake, write_comparison_figures)
