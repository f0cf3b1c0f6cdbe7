"""The cells that the figures and the report display, gathered once."""

from pathlib import Path

from halx.pipeline.job import run_job
from halx.plotting.data.labelled_downsample import build_embedding_sample
from halx.populations.store import read_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells


def write_embedding_sample(
    cells: CellFiles, downsample: Path, embedding: Path, labels: Path, populations: Path, atlas: Path
) -> None:
    """Write to `atlas` the summary of the `downsample` and its `embedding`, by HAL-x's `labels` and `populations`."""
    clustering = read_populations(populations)
    build_embedding_sample(CohortCells(cells), downsample, embedding, labels, clustering).save(atlas)


if __name__ == "__main__":
    run_job(snakemake, write_embedding_sample)
