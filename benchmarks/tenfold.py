"""Every feature at once, on the default study and at ten times its samples, populations and comparisons.

python -m benchmarks.tenfold [DIRECTORY]   # DIRECTORY keeps the simulated files
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks.markdown_tables import print_table
from benchmarks.simulated_projects import ONE_TISSUE, write_project
from benchmarks.timing import time_command
from benchmarks.workflow_runs import (
    HALX_COMMAND,
    RULES_BY_FEATURE,
    RUN_COMMAND,
    format_feature_seconds,
    format_largest_job,
    open_work_directory,
    time_clean_run,
)
from halx.io.tables import read_result
from tests.support.configs import ALL_FEATURES

PHENOTYPE_MARKERS = (
    *("CD3", "CD4", "CD8", "CD19", "CD14", "CD16", "CD56"),
    *("CD45RA", "CCR7", "CD27", "CD38", "HLA-DR", "CD11c", "CD66b"),
)
GROUP_COLUMNS = [f"group{index}" for index in range(5)]
PYTHON_EVENT_COUNTS = (5_000, 5_000_000)
PYTHON_CALLS = {
    "HalX().fit": "HalX().fit(cells)",
    "Cytometree().fit": "Cytometree().fit(cells)",
    'CellTypes("human").fit': 'CellTypes("human").fit(cells)',
    "CellTypes().fit, from labels": "CellTypes().fit(cells, events.label)",
}
PROGRAM_TEMPLATE = """
import numpy as np, pandas as pd
from halx import read_fcs, {estimator}
sample = read_fcs("data/SLE001_PBMC.fcs")
panel = pd.read_csv("data/panel.tsv", sep="\\t")
events = pd.DataFrame(sample.events, columns=sample.channels)
cells = np.arcsinh(events[panel.channel] / 5).set_axis(panel.marker, axis=1)
{call}
"""


def generate_phenotype_table(phenotype_count: int) -> str:
    """Return a table of `phenotype_count` distinct three-marker phenotypes, as in an exhaustive Boolean analysis."""
    rng = np.random.default_rng(0)
    definitions: set[str] = set()
    while len(definitions) < phenotype_count:
        markers = sorted(rng.choice(PHENOTYPE_MARKERS, 3, replace=False))
        definitions.add(" ".join(marker + rng.choice(["+", "-"]) for marker in markers))
    return "".join(f"P{index}: {definition}\n" for index, definition in enumerate(sorted(definitions)))


def add_random_columns(sheet: pd.DataFrame) -> pd.DataFrame:
    """Return `sheet` with random groups, arms, ages and survival times, each constant within a subject."""
    rng = np.random.default_rng(0)
    subject_codes, subjects = pd.factorize(sheet.subject)
    subject_batches = sheet.drop_duplicates("subject").batch

    def draw_ranks() -> np.ndarray:
        """Rank the subjects by batch, and at random within it, so that a rank's remainder is balanced by batch."""
        return np.lexsort((rng.random(len(subjects)), subject_batches)).argsort()

    columns = {name: np.array(["a", "b"])[draw_ranks() % 2] for name in GROUP_COLUMNS}
    columns["arm"] = np.array(["x", "y", "z"])[draw_ranks() % 3]
    columns["age"] = rng.integers(20, 80, len(subjects))
    columns["days"] = rng.integers(20, 80, len(subjects))
    columns["died"] = np.sign(draw_ranks() % 4)
    return sheet.assign(**{name: values[subject_codes] for name, values in columns.items()})


def list_ten_comparisons() -> list[dict[str, Any]]:
    """Return ten comparisons that cover every kind. Eight are on the columns of `add_random_columns`."""
    random_comparisons = [{"column": name, "case": "a", "control": "b"} for name in GROUP_COLUMNS]
    random_comparisons += [
        {"column": "arm", "control": "x"},
        {"column": "age"},
        {"time": "days", "event": "died"},
    ]
    change = {
        "case": "lupus",
        "control": "healthy",
        "change": {"column": "tissue", "from": "PBMC", "to": "PMN"},
    }
    stratified = [comparison | {"within": "tissue"} for comparison in random_comparisons]
    return [*ALL_FEATURES["comparison"], change, *stratified]


def generate_projects(parent_directory: Path) -> Iterator[tuple[str, Path]]:
    """Write each project under `parent_directory`, and yield its description and directory.

    Projects reuse a directory, so each must be run before the next is requested.
    """
    default_directory = parent_directory / "default"
    write_project(default_directory, {}, **ALL_FEATURES)
    time_clean_run(RUN_COMMAND, default_directory)  # compiles the kernels
    abundance = read_result(default_directory / "results/study/tables/abundance.tsv")
    population_count = len(abundance.drop_duplicates(["method", "cluster"]))
    yield f"54 samples, {population_count} populations, one comparison", default_directory

    large_directory = parent_directory / "large"
    write_project(large_directory, {"cases": 150, "controls": 120, "cells": 2_700_000}, **ALL_FEATURES)
    yield "540 samples", large_directory

    (default_directory / "phenotypes.txt").write_text(generate_phenotype_table(9 * population_count))
    write_project(default_directory, {}, **ALL_FEATURES, gating={"phenotypes": "phenotypes.txt"})
    yield f"{10 * population_count:,} populations", default_directory

    sheet = pd.read_csv(default_directory / "data/samples.tsv", sep="\t")
    add_random_columns(sheet).to_csv(default_directory / "data/wide.csv", index=False)
    settings: dict[str, Any] = ALL_FEATURES | {
        "samples": "data/wide.csv",
        "comparison": list_ten_comparisons(),
    }
    write_project(default_directory, {}, **settings)
    yield "Ten comparisons", default_directory


def measure_commands(directory: Path) -> list[str]:
    """Return the seconds of `run`, `predict` and `init` in `directory`, the report's megabytes and the largest job."""
    fcs_paths = sorted(directory.glob("data/*.fcs"))
    predict_command = [*HALX_COMMAND, "predict", "results/study/model.npz", *fcs_paths, "--batch", "batch1"]
    run_seconds = time_clean_run(RUN_COMMAND, directory)
    predict_seconds = time_command(predict_command, directory)
    init_seconds = time_command([*HALX_COMMAND, "init", "data", "--output", "drafts"], directory)
    report_megabytes = (directory / "results/study/report.html").stat().st_size / 1e6
    entries = [f"{value:.1f}" for value in (run_seconds, predict_seconds, init_seconds, report_megabytes)]
    return [*entries, format_largest_job(directory)]


def measure_python_calls(parent_directory: Path) -> Iterator[list[str]]:
    """Yield the seconds of each of `PYTHON_CALLS` in a new process, on a file of each of `PYTHON_EVENT_COUNTS`."""
    directories = []
    for event_count in PYTHON_EVENT_COUNTS:
        directory = parent_directory / f"single_file_{event_count}"
        write_project(directory, ONE_TISSUE | {"cases": 1, "cells": event_count})
        directories.append(directory)
    for name, call in PYTHON_CALLS.items():
        estimator, _, _ = call.partition("(")
        command = [sys.executable, "-c", PROGRAM_TEMPLATE.format(estimator=estimator, call=call)]
        time_command(command, directories[0])  # compiles the kernels
        yield [name, *(f"{time_command(command, directory):.1f}" for directory in directories)]


def main() -> None:
    """Print the times of the commands, of each feature's jobs, and of the Python calls."""
    command_rows = []
    feature_rows = []
    with open_work_directory() as parent_directory:
        for name, directory in generate_projects(parent_directory):
            command_rows.append([name, *measure_commands(directory)])
            feature_rows.append([name, *format_feature_seconds(directory)])
        header = ["simulated", "`run`, s", "`predict`, s", "`init`, s", "report, MB", "largest job"]
        print_table("Everything on", header, command_rows)
        print_table("Seconds in each feature's jobs", ["simulated", *RULES_BY_FEATURE], feature_rows)
        header = ["a new process reads a simulated file and calls", "5,000 events, s", "5 million, s"]
        print_table("From Python", header, measure_python_calls(parent_directory))


if __name__ == "__main__":
    main()
