"""The HAL-x paper's test of its premise: good clusterings are those that a classifier can learn."""

import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from sklearn import cluster, datasets
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import scale

from halx.io.tables import write_table
from halx.numerics.arrays import Float64Array, Int64Array
from halx.statistics.scores.agreement import build_contingency_table, compute_mean_f1

SETTINGS_PER_ALGORITHM = 10
BLOB_SEED = 170  # where scikit-learn's comparison of clusterings puts its blobs


def make_toy_sets(point_count: int, seed: int) -> dict[str, tuple[Float64Array, Int64Array]]:
    """Return the six standardised data sets of scikit-learn's comparison of clustering algorithms.

    Each is points of shape (`point_count`, 2) and their true labels.
    """
    points, labels = datasets.make_blobs(point_count, random_state=BLOB_SEED)
    data_sets = {
        "Noisy circles": datasets.make_circles(point_count, factor=0.5, noise=0.05, random_state=seed),
        "Noisy moons": datasets.make_moons(point_count, noise=0.05, random_state=seed),
        "Varied variances": datasets.make_blobs(
            point_count, cluster_std=[1, 2.5, 0.5], random_state=BLOB_SEED
        ),
        "Anisotropic": (points @ [[0.6, -0.6], [-0.4, 0.8]], labels),
        "Blobs": datasets.make_blobs(point_count, random_state=8),
        "No structure": (
            np.random.default_rng(seed).random((point_count, 2)),
            np.zeros(point_count, np.int64),
        ),
    }
    return {name: (scale(points), labels) for name, (points, labels) in data_sets.items()}


def train_forest(points: Float64Array, labels: Int64Array, seed: int) -> tuple[RandomForestClassifier, float]:
    """Return the paper's forest of 100 trees, trained on 80% of `points` and `labels`, and its test accuracy."""
    train_points, test_points, train_labels, test_labels = train_test_split(
        points, labels, test_size=0.2, random_state=seed
    )
    forest = RandomForestClassifier(100, random_state=seed).fit(train_points, train_labels)
    return forest, float(forest.score(test_points, test_labels))


def _iter_algorithms(true_cluster_count: int, seed: int) -> Iterator[tuple[str, str, Any]]:
    """Yield each algorithm's name, parameter description and unfitted estimator.

    The paper's parameters are in a supplement that is not available, so these ranges are guesses.
    """
    for cluster_count in range(
        max(true_cluster_count, 2), max(true_cluster_count, 2) + SETTINGS_PER_ALGORITHM
    ):
        yield "k-means", f"k = {cluster_count}", cluster.KMeans(cluster_count, n_init=1, random_state=seed)
        spectral = cluster.SpectralClustering(
            cluster_count, affinity="nearest_neighbors", n_init=1, random_state=seed
        )
        yield "Spectral", f"k = {cluster_count}", spectral
    for radius in np.geomspace(0.06, 0.2, SETTINGS_PER_ALGORITHM):
        yield "DBSCAN", f"eps = {radius:.3f}", cluster.DBSCAN(radius)
    for bandwidth in np.geomspace(0.2, 1, SETTINGS_PER_ALGORITHM):
        yield (
            "Mean shift",
            f"bandwidth = {bandwidth:.2f}",
            cluster.MeanShift(bandwidth=bandwidth, bin_seeding=True),
        )


def score_clusterings(output_path: Path, point_count: int, stride: int, seed: int) -> None:
    """Write the F-score and classifier accuracy of every `stride`-th clustering to `output_path`.

    Each data set has `point_count` points. Clusterings with fewer than the true number of clusters are outside
    the paper's claim, and are omitted.
    """
    runs = (
        (name, points, true_labels, *algorithm)
        for name, (points, true_labels) in make_toy_sets(point_count, seed).items()
        for algorithm in _iter_algorithms(int(true_labels.max()) + 1, seed)
    )
    rows = []
    for name, points, true_labels, algorithm, parameter, model in islice(runs, 0, None, stride):
        with warnings.catch_warnings(action="ignore"):  # separate clusters make a graph that is not connected
            labels = model.fit_predict(points)
        cluster_count = len(np.unique(labels))
        if cluster_count > true_labels.max():
            f_score = compute_mean_f1(build_contingency_table(true_labels + 1, labels), background=True)
            rows.append(
                (name, algorithm, parameter, cluster_count, f_score, train_forest(points, labels, seed)[1])
            )
    columns = ("data", "algorithm", "parameter", "clusters", "f_score", "accuracy")
    write_table(output_path, dict(zip(columns, zip(*rows, strict=True), strict=True)))
