"""Time and memory of whole runs on simulated cohorts: the paper's size beside a FlowSOM script, then other shapes.

python -m benchmarks.workflow_speed [paper] [shapes] [settings] [huge] [--folder DIRECTORY]

The FCS files need about 5 GB for `paper`, 10 GB for `shapes` and 29 GB for `huge`.
"""

import argparse
import os
import subprocess
import sys
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from benchmarks.markdown_tables import print_table
from benchmarks.simulated_projects import ONE_TISSUE, PAPER_SIZE, STUDY_SHAPES, write_project
from benchmarks.timing import time_command
from benchmarks.workflow_runs import (
    HALX_COMMAND,
    RULES_BY_FEATURE,
    RUN_COMMAND,
    SNAKEMAKE_COMMAND,
    compute_directory_size,
    delete_outputs,
    format_feature_seconds,
    format_largest_job,
    read_rule_usage,
    time_clean_run,
)
from halx.hal.settings import CLASSIFIER_NAMES, EMBEDDING_METHODS
from tests.support.configs import DEFAULT_ANALYSIS

COUNTS_COMMAND = [*RUN_COMMAND, "counts"]
DEFAULT_STUDY_DIRECTORY = "shape1"  # the default study is the second of `STUDY_SHAPES`
MIN_PRINTED_RULE_SECONDS = 2


def print_run_summary(directory: Path) -> None:
    """Print the largest job, the relative size of the results, and the slowest rules of the run in `directory`."""
    size_ratio = compute_directory_size(directory / "results") / compute_directory_size(directory / "data")
    usages = sorted(read_rule_usage(directory).items(), key=lambda item: -item[1].seconds)
    slow_rules = [
        f"`{rule}` {usage.seconds:.1f} s"
        for rule, usage in usages
        if usage.seconds >= MIN_PRINTED_RULE_SECONDS
    ]
    print(
        f"\nLargest job: {format_largest_job(directory)}. Results: {size_ratio:.1%} of the input's size.",
        f"By rule: {', '.join(slow_rules)}.",
        flush=True,
    )


def benchmark_paper_size(parent_directory: Path) -> None:
    """Time halx and a FlowSOM script on a study of the paper's size, written under `parent_directory`."""
    directory = parent_directory / "paper"
    write_project(directory, PAPER_SIZE)
    script = Path(__file__).with_name("flowsom_script.py").absolute()
    flowsom_seconds = time_command(
        [os.environ["HALX_PEERS_PYTHON"], script, "data", "flowsom.tsv"], directory
    )
    times = {"FlowIO and FlowSOM, to counts": flowsom_seconds}
    times["halx, to counts"] = time_clean_run(COUNTS_COMMAND, directory)
    write_project(directory, PAPER_SIZE, **DEFAULT_ANALYSIS)
    times["halx, everything"] = time_clean_run(RUN_COMMAND, directory)
    rows = [(name, f"{seconds:.1f}", f"{flowsom_seconds / seconds:.1f}") for name, seconds in times.items()]
    print_table("Simulated: 150 files, 25.9 million cells", ["", "seconds", "times faster"], rows)
    print_run_summary(directory)
    subprocess.run([sys.executable, "-m", "benchmarks.report", directory / "results" / "study"], check=True)


def measure_large_study(parent_directory: Path, cell_count: int) -> list[str]:
    """Return the size, seconds to counts, nanoseconds per cell and largest job for `cell_count` cells × 50 markers."""
    directory = parent_directory / f"huge{cell_count}"
    write_project(directory, PAPER_SIZE | {"cells": cell_count}, marker_count=50)
    seconds = time_clean_run(COUNTS_COMMAND, directory)
    gigabytes = compute_directory_size(directory / "data") / 1e9
    return [
        f"{cell_count:,} ({gigabytes:.0f} GB)",
        f"{seconds:.1f}",
        f"{seconds / cell_count * 1e9:.0f}",
        format_largest_job(directory),
    ]


def benchmark_large_studies(parent_directory: Path) -> None:
    """Time studies of the paper's size and of 10⁸ cells, written under `parent_directory`."""
    rows = (measure_large_study(parent_directory, cell_count) for cell_count in (PAPER_SIZE["cells"], 10**8))
    print_table("Simulated, 50 markers", ["cells", "to counts, s", "ns a cell", "largest job"], rows)


def time_project_commands(directory: Path) -> dict[str, float]:
    """Run each command in turn in the project `directory`, and return its seconds by name."""
    predict_command = [*HALX_COMMAND, "predict", "results/study/model.npz", *directory.glob("data/*.fcs")]
    return {
        "to counts": time_clean_run(COUNTS_COMMAND, directory),
        "everything": time_clean_run(RUN_COMMAND, directory),
        "dry run": time_command([*SNAKEMAKE_COMMAND, "--configfile", "config.yaml", "--dry-run"], directory),
        "both exports": time_command([*RUN_COMMAND, "--config", "export=[fcs,anndata]"], directory),
        "`predict`": time_command(predict_command, directory),
        "`init`": time_command([*HALX_COMMAND, "init", "data", "--output", "drafts"], directory),
    }


def benchmark_shapes(parent_directory: Path) -> None:
    """Time the commands on each of `STUDY_SHAPES` under `parent_directory`, then a run with empty caches."""
    command_rows = []
    feature_rows = []
    for index, (name, shape) in enumerate(STUDY_SHAPES.items()):
        directory = parent_directory / f"shape{index}"
        write_project(directory, shape.simulation, shape.marker_count, **shape.settings)
        times = time_project_commands(directory)
        entries = [f"{seconds:.1f}" for seconds in times.values()]
        command_rows.append([name, *entries, format_largest_job(directory)])
        feature_rows.append([name, *format_feature_seconds(directory)])
        delete_outputs(directory)
    print_table("Seconds for each command", ["simulated", *times, "largest job"], command_rows)
    print_table("Seconds in each feature's jobs", ["simulated", *RULES_BY_FEATURE], feature_rows)
    with TemporaryDirectory() as empty_cache:
        cold_seconds = time_clean_run(
            RUN_COMMAND,
            parent_directory / DEFAULT_STUDY_DIRECTORY,
            NUMBA_CACHE_DIR=empty_cache,
            MPLCONFIGDIR=empty_cache,
        )
    print(f"\nThe default study with nothing compiled yet, as after an install: {cold_seconds:.1f} s.")
    print(f"`halx --help`: {time_command([*HALX_COMMAND, '--help'], parent_directory):.2f} s.")


def time_settings(directory: Path, settings: Mapping[str, Any]) -> float:
    """Return the seconds to counts for a study of 5,000 events in `directory`, with the config keys `settings`."""
    write_project(directory, ONE_TISSUE | {"cases": 3, "cells": 5000}, **settings)
    return time_clean_run(COUNTS_COMMAND, directory)


def benchmark_settings(parent_directory: Path) -> None:
    """Time each embedding method and linkage classifier on a small study under `parent_directory`."""
    variants: dict[str, dict[str, Any]] = {"defaults": {}}
    variants |= {name: {"embedding": {"method": name}} for name in EMBEDDING_METHODS[1:]}
    variants |= {name: {"linkage": {"classifier": name}} for name in CLASSIFIER_NAMES[1:]}
    directory = parent_directory / "settings"
    rows = ([name, f"{time_settings(directory, settings):.1f}"] for name, settings in variants.items())
    print_table("Simulated, 5,000 events", ["setting", "to counts, s"], rows)


PARTS = {
    "paper": benchmark_paper_size,
    "shapes": benchmark_shapes,
    "settings": benchmark_settings,
    "huge": benchmark_large_studies,
}


def main() -> None:
    """Run the parts on the command line, or all of `PARTS`."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*")
    parser.add_argument(
        "--folder", dest="directory", type=Path, help="keeps the simulated files between runs"
    )
    options = parser.parse_args()
    with TemporaryDirectory() as temporary_directory:
        parent_directory = Path(options.directory or temporary_directory).absolute()
        default_directory = parent_directory / DEFAULT_STUDY_DIRECTORY
        write_project(default_directory, {}, **DEFAULT_ANALYSIS)
        time_clean_run(
            RUN_COMMAND, default_directory
        )  # compiles the kernels; `shapes` reports that cost separately
        for part in options.parts or PARTS:
            PARTS[part](parent_directory)


if __name__ == "__main__":
    main()
