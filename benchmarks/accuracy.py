"""Mean F1 of HAL-x at its defaults against manual gates, beside FlowSOM and PhenoGraph on the same cells."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from benchmarks.labelled_sets import (
    DATASETS,
    FIRST_EVALUATION_SEED,
    Run,
    build_runs,
    load_dataset,
    score_clusters,
    score_cut,
)
from benchmarks.markdown_tables import print_table
from benchmarks.peers import MethodCall, run_method
from halx import HalX
from halx.statistics.scores.agreement import build_contingency_table

METACLUSTER_COUNTS = (20, 40)


def score_halx(dataset: str, run: Run) -> tuple[float, float, int]:
    """Fit `run`; return the mean F1 at the automatic depth, that at the best cut, and the automatic cluster count."""
    model = HalX(random_state=run.seed).fit(run.cells)
    tree = model.tree_
    leaves = model.predict(run.cells, cv_score=0.5)
    leaf_table = build_contingency_table(run.manual_labels, leaves)
    occupied_leaves = np.unique(leaves)
    cut_scores = []
    for cluster_count in range(1, tree.n_leaves + 1):
        cluster_by_leaf = tree.cut_at_score(tree.find_cv_score(cluster_count))
        cut_scores.append(score_cut(dataset, leaf_table, cluster_by_leaf[occupied_leaves]))
    automatic_score = score_clusters(dataset, build_contingency_table(run.manual_labels, model.labels_))
    return automatic_score, max(cut_scores), model.n_clusters_


def score_peer(dataset: str, runs: Sequence[Run], method: str, **options: Any) -> float:
    """Return the mean F1 of the peer `method` with `options`, averaged over `runs` of `dataset`."""
    with TemporaryDirectory() as directory:
        calls = []
        for run in runs:
            cells_path = Path(directory, f"{run.seed}.npy")
            np.save(cells_path, run.cells)
            calls.append(MethodCall(cells_path, run.seed, options))
        results = run_method(method, calls)
    scores = [
        score_clusters(dataset, build_contingency_table(run.manual_labels, result.labels))
        for run, result in zip(runs, results, strict=True)
    ]
    return float(np.mean(scores))


def measure_dataset(dataset: str, include_peers: bool) -> list[object]:
    """Return the table row of `dataset`: HAL-x's scores, then the peers' if `include_peers`."""
    runs = build_runs(dataset, FIRST_EVALUATION_SEED)
    automatic_scores, best_scores, cluster_counts = np.array([score_halx(dataset, run) for run in runs]).T
    row = [
        dataset,
        automatic_scores.mean(),
        automatic_scores.std(ddof=1),
        best_scores.mean(),
        round(cluster_counts.mean()),
    ]
    if include_peers:
        for count in METACLUSTER_COUNTS:
            row.append(score_peer(dataset, runs, "FlowSOM", metaclusters=count, fit_cells=100_000))
        one_run_per_sample = runs[: len(load_dataset(dataset))]
        row.append(score_peer(dataset, one_run_per_sample, "PhenoGraph"))
    return row


def main() -> None:
    """Print a row of scores for each labelled data set."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--no-peers", "--no-flowsom", action="store_true", help="HAL-x alone")
    include_peers = not parser.parse_args().no_peers
    header = ["data", "HAL-x", "SD over runs", "best cut (with labels)", "clusters"]
    if include_peers:
        header += [f"FlowSOM, {count}" for count in METACLUSTER_COUNTS]
        header.append("PhenoGraph")
    print_table("Mean F1", header, (measure_dataset(dataset, include_peers) for dataset in DATASETS))


if __name__ == "__main__":
    main()
