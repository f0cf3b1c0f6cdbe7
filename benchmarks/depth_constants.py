"""Fit HAL-x's exponents and separation threshold to the labelled data sets, with leave-one-set-out scores."""

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np

from benchmarks.labelled_sets import DATASETS, FIRST_EVALUATION_SEED, Run, build_runs, score_cut
from benchmarks.markdown_tables import print_table
from halx.hal.canonical_form import sort_columns_by_value
from halx.hal.depth import select_default_cut
from halx.hal.embedding import compute_embedding
from halx.hal.linkage import Linkage, build_tree
from halx.hal.neighbours import split_rows_by_group
from halx.hal.scaling import Scaling, clip_outliers
from halx.hal.settings import DEFAULT_SCALING, EmbeddingSettings, LinkageSettings
from halx.hal.training import find_leaves
from halx.hal.weighted_separation import FactorExponents
from halx.statistics.scores.agreement import build_contingency_table

FACTORS = FactorExponents._fields
INITIAL_EXPONENTS = FactorExponents(*[0.25] * len(FACTORS))  # no factor is favoured at the start of a search
EXPONENT_STEP = 0.125
MIN_F1_GAIN = 0.001
THRESHOLDS = np.arange(1.0, 1.75, 0.1).round(1).tolist()


class LeafFit(NamedTuple):
    """A fit up to its leaves. The constants affect only the linkage that follows."""

    cells: np.ndarray
    rows_by_leaf: Sequence[np.ndarray]
    leaf_table: np.ndarray  # manual populations × leaves
    seed: int

    @classmethod
    def from_run(cls, run: Run) -> Self:
        """Scale and embed the cells of `run`, and find their leaves, at HAL-x's defaults."""
        scaled_cells = Scaling.from_cells(run.cells, DEFAULT_SCALING).scale_cells(run.cells)
        cells = sort_columns_by_value(clip_outliers(scaled_cells))[0]
        embedding = compute_embedding(scaled_cells, EmbeddingSettings(), run.seed)
        classifier, leaves = find_leaves(cells, embedding, LinkageSettings())
        leaf_table = build_contingency_table(run.manual_labels, classifier.predict_leaves(cells))
        return cls(cells, split_rows_by_group(leaves, len(classifier.bias)), leaf_table, run.seed)

    def score_thresholds(
        self, dataset: str, exponents: FactorExponents, thresholds: Sequence[float]
    ) -> list[float]:
        """Merge the leaves under `exponents`, and return the default cut's mean F1 for each of `thresholds`."""
        rng = np.random.default_rng([self.seed, 1])
        linkage = Linkage(self.cells, self.rows_by_leaf, LinkageSettings(), rng, exponents)
        merges = linkage.compute_merges()
        scores = []
        for threshold in thresholds:
            ordered_merges, cluster_count = select_default_cut(linkage, merges, threshold)
            tree = build_tree(ordered_merges)
            cluster_by_leaf = tree.cut_at_score(tree.find_cv_score(cluster_count))
            scores.append(score_cut(dataset, self.leaf_table, cluster_by_leaf))
        return scores


@cache
def fit_leaves(dataset: str, for_evaluation: bool) -> list[LeafFit]:
    """Return the fits of `dataset`: all evaluation runs if `for_evaluation`, else every second tuning run."""
    runs = build_runs(dataset, FIRST_EVALUATION_SEED) if for_evaluation else build_runs(dataset)[::2]
    return [LeafFit.from_run(run) for run in runs]


@cache
def compute_tuning_scores(dataset: str, exponents: FactorExponents) -> np.ndarray:
    """Return the mean F1 of the tuning runs of `dataset` under `exponents`, for each of `THRESHOLDS`."""
    fits = fit_leaves(dataset, for_evaluation=False)
    return np.mean([fit.score_thresholds(dataset, exponents, THRESHOLDS) for fit in fits], axis=0)


def find_best_threshold(datasets: Sequence[str], exponents: FactorExponents) -> tuple[float, float]:
    """Return the best mean F1 over `datasets` under `exponents`, and the threshold that gives it."""
    scores = np.mean([compute_tuning_scores(dataset, exponents) for dataset in datasets], axis=0)
    return max(zip(scores.tolist(), THRESHOLDS, strict=True))


def fit_exponents(datasets: Sequence[str]) -> FactorExponents:
    """Run one pass of coordinate ascent on `datasets`: step each exponent up, then down, while mean F1 improves."""
    exponents = INITIAL_EXPONENTS
    for factor in FACTORS:
        for step in (EXPONENT_STEP, -EXPONENT_STEP):
            while getattr(exponents, factor) + step >= 0:
                candidate = exponents._replace(**{factor: getattr(exponents, factor) + step})
                candidate_score, _ = find_best_threshold(datasets, candidate)
                current_score, _ = find_best_threshold(datasets, exponents)
                if candidate_score < current_score + MIN_F1_GAIN:
                    break
                exponents = candidate
    return exponents


def evaluate_exponents(dataset: str, tuning_datasets: Sequence[str], exponents: FactorExponents) -> float:
    """Return the mean F1 of the evaluation runs of `dataset`, at the best threshold for `tuning_datasets`."""
    _, threshold = find_best_threshold(tuning_datasets, exponents)
    fits = fit_leaves(dataset, for_evaluation=True)
    return float(np.mean([fit.score_thresholds(dataset, exponents, [threshold]) for fit in fits]))


def evaluate_held_out(dataset: str, disabled_factor: str | None = None) -> float:
    """Return the mean F1 of `dataset` with constants fitted to the others, and any `disabled_factor` set to 0."""
    other_datasets = [name for name in DATASETS if name != dataset]
    exponents = fit_exponents(other_datasets)
    if disabled_factor:
        exponents = exponents._replace(**{disabled_factor: 0.0})
    return evaluate_exponents(dataset, other_datasets, exponents)


def main() -> None:
    """Print the fitted constants, each data set's tuned and held-out score, and each factor's ablation."""
    exponents = fit_exponents(DATASETS)
    _, threshold = find_best_threshold(DATASETS, exponents)
    print_table("Fitted to every set", (*FACTORS, "threshold"), [(*exponents, threshold)])

    tuned_scores = [evaluate_exponents(dataset, DATASETS, exponents) for dataset in DATASETS]
    held_out_scores = [evaluate_held_out(dataset) for dataset in DATASETS]
    rows = list(zip(DATASETS, tuned_scores, held_out_scores, strict=True))
    held_out_mean = float(np.mean(held_out_scores))
    rows.append(("mean", float(np.mean(tuned_scores)), held_out_mean))
    print_table("Mean F1", ("data", "tuned", "left out"), rows)

    losses = []
    for factor in FACTORS:
        ablated_scores = [evaluate_held_out(dataset, disabled_factor=factor) for dataset in DATASETS]
        losses.append((factor, held_out_mean - np.mean(ablated_scores)))
    print_table("Mean F1 lost on the sets left out, without each factor", ("factor", "loss"), losses)


if __name__ == "__main__":
    main()
