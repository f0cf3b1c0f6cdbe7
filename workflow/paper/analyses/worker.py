"""What runs in a process of its own, under halx's Python or a peer's. Only the method's libraries are needed.

Peers that require NumPy 1 run this module on Python 3.11, so it must not import `halx` at module level.
"""

import json
import os
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from workflow.paper.analyses.gaussian_mixture import get_downsample_size, simulate_gaussian_cells
from workflow.paper.analyses.peers import PEERS, Cells, Labels, cluster_with_original_hal

MAX_SCORED_CELLS = 100_000
WARM_UP_CELLS = 1000


def _cluster_with_halx(cells: Cells, seed: int, fit_cells: int | None = None, **settings: Any) -> Labels:
    """Cluster `cells` with HAL-x and its `settings`. `fit_cells` overrides the downsample size."""
    from halx.hal.estimator import HalX

    if fit_cells:
        settings["downsample"] = fit_cells
    return np.asarray(HalX(random_state=seed, **settings).fit(cells).labels_)


METHODS: dict[str, Callable[..., Labels]] = {
    **PEERS,
    "original": cluster_with_original_hal,
    "HAL-x": _cluster_with_halx,
}


def label_samples(
    method: str,
    variants: Mapping[str, Mapping[str, Any]],
    matrices: str,
    samples: Sequence[str],
    output_path: str,
    seed: int,
) -> Iterator[dict[str, Any]]:
    """Cluster each of `samples` in the archive `matrices` separately, with each of the `variants` of `method`.

    Yield a progress message for each, and write the labels to `output_path` as `<sample>/<variant>`.
    """
    arrays = np.load(matrices)
    labels: dict[str, Any] = {}
    for sample in samples:
        for variant, options in variants.items():
            labels[f"{sample}/{variant}"] = METHODS[method](arrays[f"{sample}/cells"], seed, **options)
            yield {"sample": sample, "variant": variant}
    np.savez(output_path, **labels)


def time_sizes(
    method: str, options: Mapping[str, Any], is_downsampled: bool, sizes: Sequence[int], seed: int
) -> Iterator[dict[str, Any]]:
    """Time `method` with `options` on simulated cells, for each cell count in `sizes`.

    Yield a message once the cells are in memory, and another with the seconds to fit and label them all. With
    `is_downsampled`, the method trains on the paper's downsample.
    """
    from halx.statistics.scores.agreement import build_contingency_table, compute_mean_f1

    def cluster_cells(cells: Cells) -> Labels:
        """Return the cluster labels that `method` assigns to `cells` (cells, markers)."""
        fit_options = {"fit_cells": get_downsample_size(len(cells))} if is_downsampled else {}
        return METHODS[method](cells, seed, **options, **fit_options)

    cluster_cells(
        simulate_gaussian_cells(WARM_UP_CELLS, seed)[0]
    )  # imports and compilation are not timed, for any method
    for size in sizes:
        cells, true_labels = simulate_gaussian_cells(size, seed)
        yield {"starting": size}
        wall_start = time.perf_counter()
        cpu_start = _get_cpu_seconds()
        labels = cluster_cells(cells)
        times = {
            "cpu_seconds": _get_cpu_seconds() - cpu_start,
            "wall_seconds": time.perf_counter() - wall_start,
        }
        del cells
        mean_f1 = compute_mean_f1(
            build_contingency_table(true_labels[:MAX_SCORED_CELLS], labels[:MAX_SCORED_CELLS])
        )
        yield {"cells": size, **times, "mean_f1": mean_f1}


def _get_cpu_seconds() -> float:
    """Return the CPU seconds of this process and of its terminated children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def main() -> None:
    """Run the task that the last command-line argument describes, and print each of its messages as JSON."""
    message_stream = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())  # the peers print their progress
    task, arguments = json.loads(sys.argv[-1])
    tasks: dict[str, Callable[..., Iterator[dict[str, Any]]]] = {
        "label_samples": label_samples,
        "time_sizes": time_sizes,
    }
    for message in tasks[task](**arguments):
        print(json.dumps(message), file=message_stream, flush=True)
