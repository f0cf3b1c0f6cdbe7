"""Copy a saved model into the results, so that model.npz is always the model that made the tables."""

from pathlib import Path

from halx.pipeline.job import run_job


def copy_model(saved: Path, model: Path) -> None:
    """Copy the config's `saved` model file to `model`."""
    saved.copy(model)


if __name__ == "__main__":
    run_job(snakemake, copy_model)
