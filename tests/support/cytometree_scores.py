"""Scores of cytometree's leaves and phenotypes against manual gates."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from halx import Cytometree
from halx.cohort.phenotype_table import read_phenotypes
from halx.cytometree.adaptation import adapt_tree
from halx.cytometree.density import build_grid
from halx.cytometree.fit import fit_tree
from halx.cytometree.leaf_thresholds import (
    adapt_level_thresholds,
    find_level_thresholds,
    iter_phenotype_masks,
)
from halx.cytometree.settings import TreeSettings
from halx.numerics.sampling import allocate_equal_quotas, create_sample_rng, subsample_rows
from halx.populations.sources.cytometree import BUILT_IN_PHENOTYPE_TABLES
from halx.statistics.scores.agreement import build_contingency_table, compute_f_measure, compute_mean_f1
from tests.support.datasets import LabelledSamples

TRAINING_CELL_COUNT = 200_000
MAX_COHORT_LEAVES = 64


class LeafScores(NamedTuple):
    """Agreement of a tree's leaves with manual gates, as means over samples."""

    f_measure: float
    mean_f1: float
    leaf_count: float


def subsample_cohort(samples: LabelledSamples) -> tuple[np.ndarray, np.ndarray]:
    """Return the cells × markers on which the workflow would fit its tree, and each cell's sample index."""
    quotas = allocate_equal_quotas([len(cells) for cells, _ in samples.values()], TRAINING_CELL_COUNT)
    subsamples = []
    for (name, (cells, _)), quota in zip(samples.items(), quotas, strict=True):
        rows = subsample_rows(len(cells), quota, create_sample_rng(0, name))
        subsamples.append(cells.to_numpy()[rows])
    sample_indices = np.repeat(range(len(subsamples)), quotas)
    return np.ascontiguousarray(np.concatenate(subsamples)), sample_indices


def _predict_leaves(samples: LabelledSamples, method: str) -> list[np.ndarray]:
    """Return the leaf of each cell, for each of `samples`. `method` is as in `score_leaves`."""
    if not method.startswith("cohort"):
        return [Cytometree(method).fit(cells).labels_ for cells, _ in samples.values()]
    training_cells, sample_indices = subsample_cohort(samples)
    model = Cytometree(max_leaves=MAX_COHORT_LEAVES).fit(training_cells, samples=sample_indices)
    return [
        model.predict(cells.to_numpy(), np.zeros(len(cells)) if method == "cohort" else None)
        for cells, _ in samples.values()
    ]


def score_leaves(samples: LabelledSamples, method: str) -> LeafScores:
    """Score the leaves against the manual labels of those `samples` that have several populations.

    `method` is "paper" or "valley" for a tree per sample, "cohort" for one tree whose thresholds are adapted to each
    sample, or "cohort, fixed" for one tree whose thresholds are not.
    """
    scores = []
    for (_, manual_labels), leaves in zip(samples.values(), _predict_leaves(samples, method), strict=True):
        table = build_contingency_table(manual_labels, leaves)
        population_count = table[1:].any(axis=1).sum()
        if population_count > 1:
            scores.append((compute_f_measure(table), compute_mean_f1(table), table.shape[1]))
    return LeafScores(*np.mean(scores, axis=0))


def compute_phenotype_errors(hipc_samples: LabelledSamples, method: str) -> pd.DataFrame:
    """Return samples × phenotypes: each count's absolute error relative to the manual count, NaN if unresolved.

    `method` is "paper" or "valley" for a tree per sample, or "cohort" for one adapted tree.
    """
    first_cells, _ = next(iter(hipc_samples.values()))
    markers = list(first_cells)
    # The built-in table is in the order of HIPC's labels.
    phenotypes = read_phenotypes(BUILT_IN_PHENOTYPE_TABLES["t_cells"], markers)
    required_levels = []
    for level_by_marker in phenotypes.values():
        required_levels.append({markers.index(marker): level for marker, level in level_by_marker.items()})
    settings = TreeSettings("paper" if method == "paper" else "valley")

    training_cells, sample_indices = subsample_cohort(hipc_samples)
    cohort_tree = fit_tree(training_cells, settings, sample_indices)
    cohort_thresholds = find_level_thresholds(
        cohort_tree, training_cells, required_levels, {}, settings, sample_indices
    )
    grid = build_grid(training_cells)

    errors = []
    for table, manual_labels in hipc_samples.values():
        cells = np.ascontiguousarray(table)
        if method == "cohort":
            tree = adapt_tree(cohort_tree, grid, cells, settings.threshold)
            thresholds = adapt_level_thresholds(cohort_thresholds, tree, grid, cells, settings.threshold)
        else:
            tree = fit_tree(cells, settings, None)
            thresholds = find_level_thresholds(tree, cells, required_levels, {}, settings, None)
        masks = iter_phenotype_masks(thresholds, cells, tree.predict_leaves(cells), required_levels)
        counts = np.sum(list(masks), axis=1)
        manual_counts = np.bincount(manual_labels)[1:]
        errors.append(np.where(counts > 0, abs(counts - manual_counts) / manual_counts, np.nan))
    return pd.DataFrame(errors, columns=list(phenotypes))
