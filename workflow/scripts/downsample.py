"""Sample the cells that HAL-x is trained on."""

import logging
from pathlib import Path

from halx.io.archive import write_archive
from halx.pipeline.job import run_job
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

logger = logging.getLogger("halx")


def write_downsample(cells: CellFiles, total: int, seed: int, downsample: Path) -> None:
    """Sample `total` of the cohort's `cells`, equally from each file, and write them to `downsample`."""
    cohort = CohortCells(cells)
    subsample = cohort.subsample_cells(total, seed)
    logger.info("sampled %d of %d cells", len(subsample.cells), sum(cohort.retained_counts.values()))
    metadata = {"markers": cohort.markers, "samples": cohort.sample_names}
    write_archive(downsample, metadata, subsample._asdict())


if __name__ == "__main__":
    run_job(snakemake, write_downsample)
