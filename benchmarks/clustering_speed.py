"""HAL-x's time to fit and label, beside FlowSOM's C code in the same run and on the same cores, with mean F1."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import numpy as np

from benchmarks.markdown_tables import print_table
from benchmarks.peers import MethodCall, run_method
from benchmarks.timing import time_function
from halx import HalX
from halx.statistics.scores.agreement import build_contingency_table, compute_f1_matrix, compute_mean_f1
from tests.support.datasets import LabelledCells, load_labelled_arrays, shuffle_cells
from workflow.paper.analyses.gaussian_mixture import simulate_gaussian_cells

MAX_CELL_COUNT = 10**7
FLOWSOM_OPTIONS = {"metaclusters": 20, "fit_cells": 100_000}
PRODUCT_BLOCK_ROWS = 10_000


class Measurement(NamedTuple):
    """The times of a new process's first and second call, and the second call's accuracy."""

    cold_seconds: float
    warm_seconds: float
    mean_f1: float


def measure_method(method: str, options: Mapping[str, Any], data: LabelledCells) -> Measurement:
    """Cluster `data` twice with `method` and `options` in a new process."""
    cells, true_labels = data
    with TemporaryDirectory() as directory:
        cells_path = Path(directory, "cells.npy")
        np.save(cells_path, cells)
        cold, warm = run_method(method, [MethodCall(cells_path, 0, options)] * 2)
    mean_f1 = compute_mean_f1(build_contingency_table(true_labels, warm.labels))
    return Measurement(cold.seconds, warm.seconds, mean_f1)


def generate_inputs() -> Iterator[tuple[str, LabelledCells]]:
    """Yield the name and labelled cells of three public data sets and three sizes of simulated one."""
    for dataset in ("samusik10k", "levine32_h2", "bendall13"):
        cells, labels = next(iter(load_labelled_arrays(dataset).values()))
        yield dataset, shuffle_cells(cells, labels, seed=0)
    for cell_count in (10**5, 10**6, MAX_CELL_COUNT):
        yield f"simulated, {cell_count:,} × 30", simulate_gaussian_cells(cell_count, seed=0)


def compare_with_flowsom() -> Iterator[list[object]]:
    """Yield, for each input, both methods' measurements and HAL-x's cold and warm speed-ups."""
    for name, data in generate_inputs():
        halx = measure_method("HAL-x", {}, data)
        flowsom = measure_method("pyFlowSOM", FLOWSOM_OPTIONS, data)
        cold_speedup = flowsom.cold_seconds / halx.cold_seconds
        warm_speedup = flowsom.warm_seconds / halx.warm_seconds
        yield [name, *halx, *flowsom, f"{cold_speedup:.1f}", f"{warm_speedup:.1f}"]


def measure_prediction() -> list[object]:
    """Return the leaf count, the seconds of `predict`, those of one matrix product of that size, and their ratio."""
    marker_count = 30
    cells, _ = simulate_gaussian_cells(MAX_CELL_COUNT, 0, marker_count, population_count=100)
    model = HalX().fit(cells[:300_000])
    leaf_count = model.tree_.n_leaves
    weights = np.ones((marker_count, leaf_count), dtype=np.float32)
    # The product is fastest in cache-sized blocks that are written into one buffer.
    buffer = np.empty((PRODUCT_BLOCK_ROWS, leaf_count), dtype=np.float32)
    blocks = cells.reshape(-1, PRODUCT_BLOCK_ROWS, marker_count)
    product_seconds = time_function(lambda: [np.matmul(block, weights, out=buffer) for block in blocks])
    predict_seconds = time_function(lambda: model.predict(cells))
    return [leaf_count, predict_seconds, product_seconds, f"{predict_seconds / product_seconds:.1f}"]


def measure_rare_population() -> Iterator[list[object]]:
    """Yield each distance, in SD, by which 0.01% of the cells are moved in three markers, and their F1 by seed."""
    cells, labels = simulate_gaussian_cells(MAX_CELL_COUNT, seed=1)
    rare_rows = np.flatnonzero(labels == 1)[: MAX_CELL_COUNT // 10_000]
    labels[rare_rows] = labels.max() + 1
    original_values = cells[rare_rows, :3]
    for distance in (8, 12):
        cells[rare_rows, :3] = original_values + distance / np.sqrt(3)
        scores = []
        for seed in range(3):
            clusters = HalX(random_state=seed).fit(cells).labels_
            scores.append(compute_f1_matrix(build_contingency_table(labels, clusters))[-1].max())
        yield [distance, ", ".join(f"{score:.3f}" for score in scores)]


def count_single_gaussian_clusters() -> Iterator[list[int]]:
    """Yield each marker count, and the number of clusters that HAL-x reports in one Gaussian of three sizes."""
    for marker_count in (1, 2, 3, 5, 8, 30, 60):
        row = [marker_count]
        for cell_count in (1000, 30_000, 10**6):
            cells, _ = simulate_gaussian_cells(cell_count, 0, marker_count, population_count=1)
            row.append(HalX().fit(cells).n_clusters_)
        yield row


def measure_variants() -> Iterator[list[object]]:
    """Yield HAL-x's measurements for other input shapes, embeddings and linkage classifiers."""
    for cell_count, marker_count in ((10**6, 8), (10**6, 60), (900, 30), (5000, 30)):
        data = simulate_gaussian_cells(cell_count, 0, marker_count, 20)
        yield [f"defaults, {cell_count:,} × {marker_count}", *measure_method("HAL-x", {}, data)]
    data = simulate_gaussian_cells(5000, 0, 30, 20)
    for parameter, value in (
        ("embedding", "umap-learn"),
        ("embedding", "tsne"),
        ("linkage", "svm"),
        ("linkage", "forest"),
    ):
        yield [f"{value}, 5,000 × 30", *measure_method("HAL-x", {parameter: value}, data)]


def main() -> None:
    """Print every table of clustering speed."""
    # Numba's cache is filled once per installation, so compilation is not timed.
    HalX().fit(simulate_gaussian_cells(30_000, 0, 8, 3)[0])
    columns = ["cold, s", "warm, s", "mean F1"]
    method_columns = [f"{method} {column}" for method in ("HAL-x", "pyFlowSOM") for column in columns]
    print_table(
        "Fit and label every cell",
        ["data", *method_columns, "times faster, cold", "times faster, warm"],
        compare_with_flowsom(),
    )
    print_table(
        f"Predict alone, simulated, {MAX_CELL_COUNT:,} × 30",
        ["leaves", "predict, s", "float32 product, s", "ratio"],
        [measure_prediction()],
    )
    print_table(
        f"A simulated population of 0.01% among {MAX_CELL_COUNT:,} cells",
        ["distance from its neighbour, SD", "its F1, three seeds"],
        measure_rare_population(),
    )
    print_table(
        "Clusters found in one simulated Gaussian",
        ["markers", "1,000 cells", "30,000", "1,000,000"],
        count_single_gaussian_clusters(),
    )
    print_table("Other settings and panels, simulated", ["setting", *columns], measure_variants())


if __name__ == "__main__":
    main()
