"""HAL-x's Fig S5: the same cells clustered through t-SNE and through UMAP."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sklearn.metrics import adjusted_rand_score

from halx.hal.estimator import HalX
from halx.io.archive import write_archive
from halx.statistics.scores.agreement import build_contingency_table, compute_mean_f1
from workflow.paper.analyses.gaussian_mixture import get_downsample_size, simulate_gaussian_cells

WARM_UP_CELLS = 200


def fit_embeddings(
    output_path: Path, cell_count: int, settings: Mapping[str, Mapping[str, Any]], seed: int
) -> None:
    """Cluster `cell_count` simulated cells with each embedding, and write the fits to `output_path`.

    The paper's `settings` are run with t-SNE and with UMAP, and then the defaults. All train on the paper's
    downsample.
    """
    cells, true_labels = simulate_gaussian_cells(cell_count, seed)
    paper_options = settings["paper"]
    downsample_size = get_downsample_size(cell_count)
    runs = {
        "t-SNE": {**paper_options, "embedding": {**paper_options.get("embedding", {}), "method": "tsne"}},
        "UMAP": {**paper_options, "embedding": {**paper_options.get("embedding", {}), "method": "umap"}},
        "Defaults": settings["defaults"],
    }
    results: dict[str, Any] = {}
    arrays: dict[str, Any] = {}
    labels = {}
    for name, run_settings in runs.items():
        model = HalX(downsample=downsample_size, random_state=seed, **run_settings)
        model.fit(cells[:WARM_UP_CELLS])  # imports and loading kernels are not part of a fit's time
        start_time = time.process_time()
        labels[name] = model.fit(cells).labels_
        results[name] = {
            "settings": run_settings,
            "seconds": time.process_time() - start_time,
            "mean_f1": compute_mean_f1(build_contingency_table(true_labels, labels[name])),
            "agreement": adjusted_rand_score(labels["t-SNE"], labels[name]),
        }
        arrays |= {
            f"{name}/coordinates": model.embedding_,
            f"{name}/cluster": labels[name][model.embedded_rows_],
        }
    write_archive(output_path, {"cells": cell_count, "downsample": downsample_size, "runs": results}, arrays)
