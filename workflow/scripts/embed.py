"""Embed the downsample in two dimensions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from halx.hal.scaling import Scaling
from halx.hal.settings import EmbeddingSettings
from halx.hal.training_set import TrainingSet
from halx.io.archive import read_archive, write_archive
from halx.pipeline.job import run_job


def write_embedding(
    downsample: Path, scaling: Path, settings: Mapping[str, Any], seed: int, embedding: Path
) -> None:
    """Embed the cells in `downsample` under `scaling`. `settings` has the fields of `EmbeddingSettings`."""
    metadata, downsample_arrays = read_archive(downsample)
    _, scaling_arrays = read_archive(scaling)
    training_set = TrainingSet.from_cells(
        downsample_arrays["cells"], metadata["markers"], Scaling.from_arrays(scaling_arrays), seed
    )
    write_archive(embedding, {}, training_set.compute_embedding(EmbeddingSettings(**settings))._asdict())


if __name__ == "__main__":
    run_job(snakemake, write_embedding)
