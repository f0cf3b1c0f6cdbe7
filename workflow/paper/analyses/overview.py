"""A small fit whose every stage can be shown: what HAL-x's Figs 3 and 4 are drawn from."""

from collections.abc import Mapping
from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from halx.hal.estimator import HalX
from halx.hal.linkage import compute_edge_score
from halx.hal.settings import LinkageSettings
from halx.io.archive import write_archive
from halx.numerics.arrays import Float32Array, Float64Array

MARKER_COUNT = 8
# Each population's distance from the origin along each of the first markers, in standard deviations. The last
# three lie near one of the first three, at rising distances, so that the depth matters.
CENTRES = [
    [7, 0, 0, 0, 0, 0],
    [0, 7, 0, 0, 0, 0],
    [0, 0, 7, 0, 0, 0],
    [7, 0, 0, 3.5, 0, 0],
    [0, 7, 0, 0, 4.3, 0],
    [0, 0, 7, 0, 0, 5.2],
]
MIN_CLUSTER_CELLS = 5  # of a cluster, for a classifier to be trained and tested on it
MAX_LEAF_COUNT = 50  # sets the minimum leaf size, so that every leaf can be drawn and numbered


def compute_pair_accuracies(
    scaled_cells: Float32Array, clusters: NDArray, linkage: LinkageSettings, seed: int
) -> Float64Array:
    """Return rows of two cluster ids and the classifier's held-out, class-balanced accuracy between them.

    `scaled_cells` has shape (cells, markers), `clusters` (cells,), and the result (pairs, 3).
    """
    cluster_ids, sizes = np.unique(clusters, return_counts=True)
    rows = [
        (
            first,
            second,
            compute_edge_score(
                scaled_cells[clusters == first], scaled_cells[clusters == second], linkage, seed
            ),
        )
        for first, second in combinations(cluster_ids[sizes >= MIN_CLUSTER_CELLS], 2)
    ]
    return np.array(rows, dtype=float).reshape(-1, 3)


def fit_overview(output_path: Path, cell_count: int, settings: Mapping[str, Any], seed: int) -> None:
    """Fit HAL-x with `settings` to `cell_count` simulated cells, and write each stage to `output_path`."""
    centres = np.pad(np.array(CENTRES), ((0, 0), (0, MARKER_COUNT - len(CENTRES))))
    noise = np.random.default_rng(seed).standard_normal((cell_count, MARKER_COUNT))
    cells = (centres[np.arange(cell_count) % len(centres)] + noise).astype(np.float32)
    settings = {
        **settings,
        "linkage": {**settings.get("linkage", {}), "min_cells": cell_count // MAX_LEAF_COUNT},
    }
    estimator = HalX(random_state=seed, **settings).fit(cells)
    tree = estimator.tree_
    cells = cells[estimator.embedded_rows_]
    leaves = estimator.model_.classify_cells(cells)[0]
    scaled_cells = estimator.model_.scaling.scale_cells(cells)
    coarser_count = max(tree.count_clusters(estimator.cv_score_) - 1, 1)
    cv_scores = [estimator.cv_score_, tree.find_cv_score(coarser_count)]
    linkage = replace(LinkageSettings(**settings.get("linkage", {})), weighted=False)
    arrays = {
        "coordinates": estimator.embedding_,
        "leaf": leaves,
        "children": tree.children,
        "score": tree.score,
    }
    arrays["leaf_pairs"] = compute_pair_accuracies(scaled_cells, leaves, linkage, seed)
    for index, cv_score in enumerate(cv_scores):
        arrays[f"pairs{index}"] = compute_pair_accuracies(
            scaled_cells, tree.cut_at_score(cv_score)[leaves], linkage, seed
        )
    data_description = f"{cell_count:,} cells from {len(CENTRES)} Gaussians in {MARKER_COUNT} dimensions"
    leaf_description = f", with leaves of at least {cell_count // MAX_LEAF_COUNT} cells"
    write_archive(
        output_path,
        {"settings": settings, "cv_scores": cv_scores, "cells": data_description + leaf_description},
        arrays,
    )
