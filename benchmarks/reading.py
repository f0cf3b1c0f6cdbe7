"""Reading FCS beside FlowIO and fcsparser, and the cost of each step that the workflow applies to a file.

fcsparser needs NumPy 1, so it runs under HALX_FCSPARSER_PYTHON (install `fcsparser`, `six` and `numpy<2` there).
Every figure comes from a new process, with the file in the page cache. Linux only.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

from benchmarks.markdown_tables import print_table
from benchmarks.simulated_projects import ONE_TISSUE, write_project

# As (event count, marker count).
DEFAULT_SHAPE = (2_000_000, 38)
SHAPES = [(1000, 38), DEFAULT_SHAPE, (2_000_000, 8), (2_000_000, 60), (20_000_000, 38)]
REPEAT_COUNT = 2
# The measured code is source text, so that a process's time and memory include only the imports that it needs.
PROGRAM_TEMPLATE = """
import json, sys, time
path = sys.argv[1]
start = time.perf_counter()
{setup}
setup_end = time.perf_counter()
{statement}
end = time.perf_counter()
peak_megabytes = int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) / 1024
print(json.dumps([end - setup_end, end - start, peak_megabytes]))
"""
# Each reader's setup and statement.
READERS = {
    "halx": ("from halx import read_fcs", "read_fcs(path).events"),
    "FlowIO": ("import flowio", "flowio.FlowData(path).as_array()"),
    "fcsparser": ("import fcsparser", "fcsparser.parse(path)"),
}
WORKFLOW_SETUP = """
import numpy as np
from pathlib import Path
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from halx.preprocessing.cleaning.pregating import apply_pregates
from halx.preprocessing.header_validation import validate_headers
from halx.cohort.panel import read_panel
from halx.cohort.sample_sheet import Sample
from halx.io.fcs_writer import write_fcs_with_channels
markers = read_panel(Path(path).with_name("panel.tsv"))
preparation = Preparation.from_config(markers, {"pregates": ["beads", "dead", "singlets", "cd45"]})
cells = SampleCells(path, preparation)
rows = np.unique(np.random.default_rng(0).integers(cells.n_events, size=2000))
"""
WORKFLOW_STEPS = {
    "every block, transformed and checked": "for _ in cells.iter_blocks(): pass",
    "four automatic pre-gates": "apply_pregates(cells)",
    "2,000 random events": "cells.read_cells(rows)",
    "export with one new channel": (
        "write_fcs_with_channels(path, path + '.copy', {'c': np.zeros(cells.n_events, 'i2')})"
    ),
    "checking 1,000 headers": "validate_headers([Sample('a', Path(path))] * 1000, preparation)",
}


class Measurement(NamedTuple):
    """The cost of one statement in a new process."""

    seconds: float
    seconds_with_setup: float
    peak_megabytes: float


def measure_statement(python: str, setup: str, statement: str, path: Path) -> Measurement:
    """Run `setup` and `statement` on the file at `path` under `python`; return each field's minimum over repeats."""
    command = [python, "-c", PROGRAM_TEMPLATE.format(setup=setup, statement=statement), str(path)]
    repeats = [json.loads(subprocess.check_output(command)) for _ in range(REPEAT_COUNT)]
    return Measurement(*(min(values) for values in zip(*repeats, strict=True)))


def write_simulated_file(directory: Path, event_count: int, marker_count: int) -> Path:
    """Write a study of one file of `event_count` × `marker_count` under `directory`, and return that file's path."""
    project_directory = directory / f"{event_count}x{marker_count}"
    write_project(project_directory, ONE_TISSUE | {"cases": 1, "cells": event_count}, marker_count)
    return next(project_directory.glob("data/*.fcs"))


def measure_readers(paths: Mapping[str, Path]) -> Iterator[tuple[object, ...]]:
    """Yield a row for each available reader on each of `paths`, which are keyed by their names in the table."""
    python_by_reader = {"halx": sys.executable, "FlowIO": sys.executable}
    if fcsparser_python := os.environ.get("HALX_FCSPARSER_PYTHON"):
        python_by_reader["fcsparser"] = fcsparser_python
    for name, path in paths.items():
        for reader, python in python_by_reader.items():
            setup, statement = READERS[reader]
            yield name, reader, *measure_statement(python, setup, statement, path)


def measure_workflow_steps(path: Path) -> Iterator[tuple[str, float, float]]:
    """Yield the name, seconds and peak megabytes of each of `WORKFLOW_STEPS` on the file at `path`."""
    for step, statement in WORKFLOW_STEPS.items():
        measurement = measure_statement(sys.executable, WORKFLOW_SETUP, statement, path)
        yield step, measurement.seconds, measurement.peak_megabytes


def main() -> None:
    """Print the readers' table, then that of the workflow's steps."""
    with TemporaryDirectory() as directory:
        path_by_shape = {shape: write_simulated_file(Path(directory), *shape) for shape in SHAPES}
        paths = {
            f"simulated, {event_count:,} × {marker_count}": path
            for (event_count, marker_count), path in path_by_shape.items()
        }
        if data_directory := os.environ.get("HALX_DATA"):
            for name in ("cytof_helios_metal_prefixed_pns", "bd_facscan_little_endian_no_pns"):
                paths[name] = Path(data_directory, "instruments", f"{name}.fcs")
        header = ["file", "reader", "reading, s", "with imports, s", "peak, MB"]
        print_table("Reading a whole file", header, measure_readers(paths))
        event_count, marker_count = DEFAULT_SHAPE
        print_table(
            f"On {event_count:,} simulated events of {marker_count} markers",
            ["step", "s", "peak, MB"],
            measure_workflow_steps(path_by_shape[DEFAULT_SHAPE]),
        )


if __name__ == "__main__":
    main()
