"""halx's layout, neighbour search and forest, beside the libraries that do the same.

python -m benchmarks.own_code   # needs HALX_DATA. All are timed warm
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from pynndescent import NNDescent
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedGroupKFold, cross_val_predict
from sklearn.neighbors import NearestNeighbors

from benchmarks.auc_coverage import simulate_gaussian_cohort
from benchmarks.markdown_tables import print_table
from benchmarks.timing import time_function
from halx import HalX
from halx.hal.neighbours import find_nearest_neighbours
from halx.statistics.auc.cross_validation import (
    CELLS_PER_TREE,
    DEFAULT_TREE_COUNT,
    FOLD_COUNT,
    compute_forest_auc,
)
from halx.statistics.scores.agreement import build_contingency_table, compute_mean_f1
from tests.support.datasets import LabelledCells, load_labelled_arrays, shuffle_cells

DATASETS = ("levine32_h2", "bendall13", "samusik10k")
MAX_SEARCH_CELLS = 25_000
NEIGHBOUR_COUNT = 8


def format_score_and_time[Result](
    function: Callable[[], Result], score_result: Callable[[Result], float]
) -> str:
    """Call `function` twice: format `score_result` of the first call, and the time of the second, which is warm."""
    score = score_result(function())
    return f"{score:.3f} in {time_function(function, repeat_count=1):.2f} s"


def load_shuffled_sample(dataset: str) -> LabelledCells:
    """Return the first sample of `dataset`, with its rows and columns shuffled."""
    cells, labels = next(iter(load_labelled_arrays(dataset).values()))
    return shuffle_cells(cells, labels, seed=0)


def compare_layouts(dataset: str) -> list[str]:
    """Return the row of `dataset`: the mean F1 and time of three fits, with halx's layout and with umap-learn's."""
    cells, true_labels = load_shuffled_sample(dataset)

    def fit_clusterings(embedding: str) -> list[np.ndarray]:
        return [HalX(embedding=embedding, random_state=seed).fit(cells).labels_ for seed in range(3)]

    def score_clusterings(clusterings: list[np.ndarray]) -> float:
        tables = [build_contingency_table(true_labels, labels) for labels in clusterings]
        return float(np.mean([compute_mean_f1(table) for table in tables]))

    entries = [
        format_score_and_time(partial(fit_clusterings, embedding), score_clusterings)
        for embedding in ("umap", "umap-learn")
    ]
    return [dataset, *entries]


def compare_neighbour_searches(dataset: str) -> list[str]:
    """Return the row of `dataset`: the recall and time of halx's search, pynndescent's and the exact one."""
    cells, _ = load_shuffled_sample(dataset)
    cells = cells[:MAX_SEARCH_CELLS].astype(np.float32)

    def search_with_halx() -> np.ndarray:
        return find_nearest_neighbours(cells, NEIGHBOUR_COUNT, np.random.default_rng(0))[0]

    def search_with_pynndescent() -> np.ndarray:
        return NNDescent(cells, n_neighbors=NEIGHBOUR_COUNT, random_state=0, n_jobs=-1).neighbor_graph[0]

    def search_exhaustively() -> np.ndarray:
        return (
            NearestNeighbors(n_neighbors=NEIGHBOUR_COUNT, algorithm="brute").fit(cells).kneighbors(cells)[1]
        )

    true_neighbours = search_exhaustively()

    def compute_recall(neighbours: np.ndarray) -> float:
        return (neighbours[..., None] == true_neighbours[:, None]).any(axis=2).mean()

    searches = (search_with_halx, search_with_pynndescent, search_exhaustively)
    return [dataset, *(format_score_and_time(search, compute_recall) for search in searches)]


def compare_forests() -> list[str]:
    """Return the AUC of held-out simulated cells and the time, for halx's forest and for scikit-learn's."""
    cells, subjects, is_case = simulate_gaussian_cohort(40, 40, 0.5, np.random.default_rng(0))
    forest = RandomForestClassifier(
        DEFAULT_TREE_COUNT // FOLD_COUNT, min_samples_leaf=4, max_samples=CELLS_PER_TREE, random_state=0
    )
    folds = StratifiedGroupKFold(FOLD_COUNT)
    return [
        format_score_and_time(
            lambda: compute_forest_auc(cells, subjects, is_case, np.random.default_rng(0)),
            lambda estimate: estimate.cell_auc,
        ),
        format_score_and_time(
            lambda: cross_val_predict(
                forest, cells, is_case, groups=subjects, cv=folds, method="predict_proba"
            ),
            lambda probabilities: roc_auc_score(is_case, probabilities[:, 1]),
        ),
    ]


def main() -> None:
    """Print a table each for layouts, neighbour searches and forests."""
    print_table(
        "Mean F1, and the time of three fits",
        ["data", "halx's layout", "umap-learn"],
        map(compare_layouts, DATASETS),
    )
    print_table(
        "Fraction of true neighbours",
        ["data", "halx", "pynndescent", "scikit-learn, exact"],
        map(compare_neighbour_searches, DATASETS),
    )
    print_table("AUC of held-out cells, simulated", ["halx's forest", "scikit-learn's"], [compare_forests()])


if __name__ == "__main__":
    main()
