"""The simulated study's files."""

from pathlib import Path

from halx.cohort.config_types import SimulationConfig
from halx.cohort.simulation import write_study
from halx.numerics.threads import get_thread_count
from halx.pipeline.job import run_job


def simulate_study(settings: SimulationConfig, seed: int, output_directory: Path) -> None:
    """Write the study that the config's simulation `settings` and `seed` define to `output_directory`."""
    write_study(output_directory, settings, seed, get_thread_count())


if __name__ == "__main__":
    run_job(snakemake, simulate_study)
