"""Find, export and plot the sorting gates for each population that the config names."""

from collections.abc import Sequence
from pathlib import Path

from halx.cohort.sorting_requests import SortingRequest
from halx.io.file_names import make_unique_file_stems
from halx.pipeline.job import run_job
from halx.plotting.figures.sorting import plot_sorting_gates
from halx.plotting.style import save_figure
from halx.populations.sorting.export import write_strategies
from halx.populations.sorting.strategy import find_strategy
from halx.populations.source_files import SourceFiles
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells


def write_sorting_gates(
    cells: CellFiles,
    requests: Sequence[SortingRequest],
    sources: Sequence[SourceFiles],
    seed: int,
    simulated: bool,
    output_directory: Path,
    score_table: Path,
    count_table: Path,
) -> None:
    """Fit gates to `cells` for each of `requests`, which name populations of `sources`.

    Writes their files and figures to `output_directory`, and their scores and counts to the two tables.
    """
    cohort = CohortCells(cells)
    stems = make_unique_file_stems(request.population for request in requests)
    strategies = {
        stem: find_strategy(cohort, request, sources, seed)
        for stem, request in zip(stems, requests, strict=True)
    }
    write_strategies(strategies, cells, simulated, output_directory, score_table, count_table)
    markers = {marker.name: marker for marker in cells.preparation.markers}
    for stem, strategy in strategies.items():
        save_figure(plot_sorting_gates(strategy, markers), output_directory / stem, simulated)


if __name__ == "__main__":
    run_job(snakemake, write_sorting_gates)
