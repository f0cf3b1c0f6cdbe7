"""The AnnData export beside a plain write of as many bytes: `python -m benchmarks.export_speed`."""

import os
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.markdown_tables import print_table
from benchmarks.simulated_projects import ONE_TISSUE, write_project
from benchmarks.timing import time_command
from benchmarks.workflow_runs import RUN_COMMAND, read_rule_usage

CHUNK_BYTES = 2**24
EVENT_COUNT = 20_000_000
REPEAT_COUNT = 3
EXPORT_TARGET = "results/study/export/cells.h5ad"


def time_plain_write(path: Path, byte_count: int) -> float:
    """Return the seconds to write `byte_count` bytes from memory to `path`. Like the export, it does not sync."""
    chunk = memoryview(os.urandom(CHUNK_BYTES))
    start = time.perf_counter()
    with path.open("wb") as stream:
        for offset in range(0, byte_count, CHUNK_BYTES):
            stream.write(chunk[: byte_count - offset])
    seconds = time.perf_counter() - start
    path.unlink()
    return seconds


def measure_export(directory: Path, event_count: int) -> list[tuple[float, ...]]:
    """Export a simulated file of `event_count` events in `directory` repeatedly, and return a row for each time."""
    write_project(directory, ONE_TISSUE | {"cases": 1, "cells": event_count}, export=["anndata"])
    export_path = directory / EXPORT_TARGET
    command = [*RUN_COMMAND, EXPORT_TARGET]
    time_command(command, directory)
    rows: list[tuple[float, ...]] = []
    for _ in range(REPEAT_COUNT):
        byte_count = export_path.stat().st_size
        export_path.unlink()
        os.sync()
        plain_seconds = time_plain_write(directory / "plain", byte_count)
        os.sync()
        time_command(command, directory)
        seconds, peak_megabytes = read_rule_usage(directory)["export_anndata"]
        rows.append((byte_count / 1e9, seconds, plain_seconds, seconds / plain_seconds, peak_megabytes))
    return rows


def main() -> None:
    """Print the export's size, time and memory."""
    with TemporaryDirectory() as directory:
        rows = measure_export(Path(directory), EVENT_COUNT)
    header = ("GB", "export, s", "plain write, s", "ratio", "MB")
    print_table(f"AnnData export of {EVENT_COUNT:,} simulated events", header, rows)


if __name__ == "__main__":
    main()
