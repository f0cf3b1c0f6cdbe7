"""Run a clustering method on cells in .npy files, in a subprocess. The peers run under HALX_PEERS_PYTHON.

This module is also the subprocess's program, so it must import on Python 3.11 and without halx.
"""

import json
import os
import subprocess
import sys
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np


class MethodCall(NamedTuple):
    """The arguments of one fit. `cells_path` is a .npy file of cells × markers."""

    cells_path: Path
    seed: int
    options: Mapping[str, Any]


class MethodResult(NamedTuple):
    """One fit's label for each cell, and its wall time."""

    labels: np.ndarray
    seconds: float


def get_interpreter(method: str) -> str:
    """Return the path of the Python in which `method` is installed."""
    from workflow.paper.analyses.subprocess_runs import find_peers_python

    if method == "HAL-x":
        return sys.executable
    return os.environ["HALX_PYFLOWSOM_PYTHON"] if method == "pyFlowSOM" else find_peers_python()


def run_method(method: str, calls: Sequence[MethodCall]) -> list[MethodResult]:
    """Run `calls` of `method` in one new process. The first call's time includes imports and compilation."""
    with TemporaryDirectory() as directory:
        request = json.dumps([method, directory, calls], default=str)
        command = [get_interpreter(method), "-m", "benchmarks.peers", request]
        process = subprocess.run(command, capture_output=True, text=True)
        if process.returncode:
            raise SystemExit(f"{method} failed:\n{process.stderr}")
        archives = [np.load(Path(directory, f"{index}.npz")) for index in range(len(calls))]
        return [MethodResult(archive["labels"], float(archive["seconds"])) for archive in archives]


def cluster_with_pyflowsom(cells: np.ndarray, seed: int, metaclusters: int, fit_cells: int) -> np.ndarray:
    """Fit FlowSOM's C code to at most `fit_cells` of `cells`, and label every cell with one of `metaclusters`.

    The nodes are merged by one hierarchical clustering, which is faster than R's consensus clustering.
    """
    from pyFlowSOM import map_data_to_nodes, som
    from scipy.cluster.hierarchy import fcluster, linkage

    training_rows = np.random.default_rng(seed).choice(len(cells), min(fit_cells, len(cells)), replace=False)
    nodes = som(cells[training_rows].astype(float), xdim=10, ydim=10, rlen=10, seed=seed)
    blocks = (cells[start : start + fit_cells].astype(float) for start in range(0, len(cells), fit_cells))
    node_numbers = np.concatenate([map_data_to_nodes(nodes, block)[0] for block in blocks])
    metacluster_by_node = fcluster(linkage(nodes, "average"), metaclusters, "maxclust")
    return metacluster_by_node[node_numbers - 1]


def main() -> None:
    """Execute the request that `run_method` passes as JSON, and save each call's labels and seconds."""
    # The worker needs only NumPy; each method imports its library when it is called.
    from workflow.paper.analyses.worker import METHODS

    method, output_directory, calls = json.loads(sys.argv[1])
    cluster_cells = {**METHODS, "pyFlowSOM": cluster_with_pyflowsom}[method]
    for index, (cells_path, seed, options) in enumerate(calls):
        cells = np.load(cells_path)
        start = time.perf_counter()
        labels = cluster_cells(cells, seed, **options)
        seconds = time.perf_counter() - start
        np.savez(Path(output_directory, f"{index}.npz"), seconds=seconds, labels=labels)
        del cells  # so that two inputs are never in memory at once


if __name__ == "__main__":
    main()
