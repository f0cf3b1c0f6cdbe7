"""Fit the centre and scale of each marker over the cohort."""

from collections.abc import Sequence
from pathlib import Path

from halx.errors import HalxError
from halx.hal.scaling import Scaling
from halx.io.archive import read_array, write_archive
from halx.pipeline.job import run_job
from halx.preprocessing.ingest import compute_cohort_moments, find_constant_markers


def write_scaling(
    ingested: Sequence[Path], downsample: Path, aligned: bool, method: str, scaling: Path
) -> None:
    """Fit a `Scaling` by `method`, and write it to `scaling`.

    The moments in `ingested` cover all cells but precede alignment, so an `aligned` cohort uses those of the
    cells in `downsample`.
    """
    cohort_moments = compute_cohort_moments(ingested)
    if not cohort_moments.sum_of_squares.any():
        constant_markers = ", ".join(find_constant_markers(ingested))
        raise HalxError(f"Every type marker is constant ({constant_markers}). Choose others.")
    cells = read_array(downsample, "cells")
    marker_scaling = Scaling.from_cells(cells, method, None if aligned else cohort_moments)
    write_archive(scaling, {}, marker_scaling.to_arrays())


if __name__ == "__main__":
    run_job(snakemake, write_scaling)
