"""Running a method in a process of its own: a peer in the peers' Python, and any method under caps."""

import json
import logging
import os
import subprocess
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from pathlib import Path
from queue import Empty, Queue
from shutil import which
from tempfile import TemporaryDirectory, TemporaryFile
from threading import Thread
from typing import Any

import numpy as np
import psutil

from halx.errors import HalxError
from halx.io.archive import read_metadata, write_archive
from halx.io.tables import write_table
from halx.locations import PACKAGE_DIRECTORY
from workflow.paper.analyses.peers import PEERS
from workflow.paper.analyses.worker import main
from workflow.paper.parameters import RuntimeLimits, TimedSeries

# Appended, so that the peers' own NumPy wins over any that lies beside halx.
WORKER_PROGRAM = f"import sys; sys.path.append(sys.argv[1]); from {main.__module__} import main; main()"
SINGLE_THREAD_ENVIRONMENT = dict.fromkeys(
    ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"), "1"
)
POLL_SECONDS = 0.25
COLUMNS = ("cells", "outcome", "cpu_seconds", "wall_seconds", "peak_gb", "mean_f1")

logger = logging.getLogger("halx")


def find_peers_python() -> str:
    """Return the interpreter that has the peers: HALX_PEERS_PYTHON, or else the current one."""
    configured_python = os.environ.get("HALX_PEERS_PYTHON")
    if configured_python and which(configured_python):
        return configured_python
    if not configured_python and all(find_spec(peer.lower()) for peer in PEERS):
        return sys.executable
    cause = (
        f"HALX_PEERS_PYTHON is {configured_python}, which is not a program."
        if configured_python
        else "The peers are not installed."
    )
    raise HalxError(
        f"{cause} Run with `--sdm conda`, or build their environment with `conda env create -p PEERS -f "
        "envs/peers.yaml` and set HALX_PEERS_PYTHON to the full path of PEERS/bin/python."
    )


@contextmanager
def _start_worker(task: str, **arguments: Any) -> Iterator[psutil.Popen]:
    """Run the worker's `task` with `arguments` in a subprocess.

    On exit from the context, it is killed with its descendants, and a nonzero exit status raises `HalxError`.
    """
    python = find_peers_python() if arguments["method"] in PEERS else sys.executable
    if arguments["method"] == "original":
        python = os.environ["HALX_ORIGINAL_PYTHON"]
    command = [python, "-c", WORKER_PROGRAM, str(PACKAGE_DIRECTORY.parent), json.dumps([task, arguments])]
    with TemporaryFile("w+") as stderr_file:
        worker = psutil.Popen(
            command, stdout=subprocess.PIPE, stderr=stderr_file, env=os.environ | SINGLE_THREAD_ENVIRONMENT
        )
        try:
            yield worker
        finally:
            exit_status = worker.poll()
            for process in _list_process_tree(worker):
                with suppress(psutil.NoSuchProcess):
                    process.kill()
            worker.wait()
        stderr_file.seek(0)
        stderr_text = stderr_file.read().strip()
        logger.info("%s", stderr_text)
        if exit_status:
            cause = stderr_text.rpartition("\n")[2] or f"status {exit_status}"
            raise HalxError(f"{arguments['method']} failed under {python}: {cause}")


def _list_process_tree(worker: psutil.Process) -> list[psutil.Process]:
    """Return `worker` and its descendants, or an empty list if it no longer exists."""
    with suppress(psutil.NoSuchProcess):
        return [worker, *worker.children(recursive=True)]
    return []


def _measure_usage(worker: psutil.Process) -> tuple[float, float]:
    """Return the CPU seconds and resident gigabytes of `worker` and its descendants."""
    seconds = gigabytes = 0.0
    for process in _list_process_tree(worker):
        with suppress(psutil.NoSuchProcess):
            seconds += sum(process.cpu_times()[:4])
            gigabytes += process.memory_info().rss / 1e9
    return seconds, gigabytes


def run_peer(output_path: Path, method: str, variants: Mapping[str, Any], matrices: Path, seed: int) -> None:
    """Cluster each sample in `matrices` with each of `method`'s `variants`, and write the labels to `output_path`."""
    samples = read_metadata(matrices)["samples"]
    with TemporaryDirectory() as directory:
        labels_path = str(Path(directory, "labels.npz"))
        arguments = {"variants": variants, "matrices": str(matrices), "samples": samples, "seed": seed}
        with _start_worker("label_samples", method=method, output_path=labels_path, **arguments) as worker:
            for line in worker.stdout:
                logger.info("%s", line.decode().strip())
            worker.wait()
        with np.load(labels_path) as labels:
            write_archive(output_path, {"variants": list(variants)}, labels)


def _enqueue_lines(stream: Iterable[bytes], queue: Queue[bytes]) -> None:
    """Put each line of `stream` on `queue`, and then b"" to mark the end."""
    for line in stream:
        queue.put(line)
    queue.put(b"")


def time_method(
    output_path: Path, sizes: Sequence[int], cap_seconds: float, cap_gb: float, **arguments: Any
) -> None:
    """Time the worker's `time_sizes` with `arguments`, and write a row for each of `sizes` to `output_path`.

    Sizes run in ascending order. Those above one that exceeds `cap_seconds` of CPU time or `cap_gb` of resident
    memory are not tried.
    """
    sizes = sorted(set(sizes))
    rows: list[dict[str, Any]] = []
    with _start_worker("time_sizes", sizes=sizes, **arguments) as worker:
        messages: Queue[bytes] = Queue()
        Thread(target=_enqueue_lines, args=(worker.stdout, messages), daemon=True).start()
        start_cpu_seconds = None
        peak_gb = 0.0
        while len(rows) < len(sizes):
            cpu_seconds, gigabytes = _measure_usage(worker)
            peak_gb = max(peak_gb, gigabytes)
            try:
                line = messages.get(timeout=POLL_SECONDS)
            except Empty:
                if peak_gb > cap_gb or (
                    start_cpu_seconds is not None and cpu_seconds - start_cpu_seconds > cap_seconds
                ):
                    rows.append(
                        {"outcome": "memory cap" if peak_gb > cap_gb else "time cap", "peak_gb": peak_gb}
                    )
                    break
                continue
            if not line:
                worker.wait()
                break
            message = json.loads(line)
            if "starting" in message:
                start_cpu_seconds, peak_gb = _measure_usage(worker)
            else:
                rows.append(message | {"outcome": "finished", "peak_gb": peak_gb})
                start_cpu_seconds = None
    rows += [{"outcome": "not tried"}] * (len(sizes) - len(rows))
    write_table(
        output_path, {column: [row.get(column) for row in rows] for column in COLUMNS} | {"cells": sizes}
    )


def time_series(output_path: Path, series: TimedSeries, limits: RuntimeLimits, seed: int) -> None:
    """Time one `series` of Fig 5 within `limits`, and write its table to `output_path`."""
    time_method(
        output_path,
        **limits,
        method=series.method,
        options=series.options,
        is_downsampled=series.is_downsampled,
        seed=seed,
    )
