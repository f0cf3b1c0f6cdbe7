"""The AUC with which a random forest separates a population's case and control cells, in held-out subjects."""

from typing import Literal, NamedTuple

import numpy as np

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from halx.statistics.auc.binned_forest import bin_markers, grow_forest
from halx.statistics.auc.confidence_interval import compute_auc_interval
from halx.statistics.design.replicates import factorise_values

FOLD_COUNT = 3
DEFAULT_TREE_COUNT = 240
CELLS_PER_TREE = 600
BOOTSTRAP_COUNT = 400


class AucEstimate(NamedTuple):
    """The result of `compute_forest_auc`. A unit is a subject's cells in one group."""

    auc: float  # over units
    ci_low: float
    ci_high: float
    cell_auc: float  # over single cells
    importance: Float64Array  # (markers,), summing to 1


def compute_forest_auc(
    cells: Float32Array,
    subject_codes: Int64Array,
    is_case: BoolArray,
    rng: np.random.Generator,
    batch_codes: Int64Array | None = None,
    tree_count: int = DEFAULT_TREE_COUNT,
    fold_unit: Literal["subject", "cell"] = "subject",
) -> AucEstimate:
    """Estimate by cross-validation how well `cells` predict `is_case`.

    Args:
        cells: Marker values, (cells, markers).
        subject_codes: The subject of each cell, (cells,).
        is_case: The group of each cell, (cells,).
        rng: The source of the folds, the trees and the bootstrap.
        batch_codes: The batch of each cell, (cells,). Cases are ranked only against controls of the same batch,
            so at least one batch must have both.
        tree_count: The number of trees, which is rounded up to a multiple of FOLD_COUNT.
        fold_unit: "cell" lets the forest train on the subjects that it scores, so that it finds differences in
            pure noise. It exists to demonstrate that leakage.
    """
    if fold_unit == "cell":
        subject_codes = subject_codes * 2 * FOLD_COUNT + rng.integers(2 * FOLD_COUNT, size=len(subject_codes))
    cell_keys = 2 * subject_codes + is_case
    order = np.argsort(cell_keys, kind="stable")
    unit_keys, unit_starts, unit_sizes = np.unique(cell_keys[order], return_index=True, return_counts=True)
    unit_subjects = np.unique(unit_keys // 2, return_inverse=True)[1]
    is_case_unit = unit_keys % 2 == 1
    if batch_codes is None:
        unit_batches = np.zeros_like(unit_subjects)
    else:
        unit_batches = np.array(factorise_values(batch_codes[order][unit_starts].tolist()))

    is_held_out = _assign_folds(unit_subjects, is_case_unit, unit_batches, tree_count, rng)
    cells_per_tree = min(CELLS_PER_TREE, len(cells) * (FOLD_COUNT - 1) // FOLD_COUNT)
    training_counts = _allocate_training_cells(~is_held_out, is_case_unit, unit_batches, cells_per_tree, rng)
    unit_offsets = np.append(unit_starts, len(cells))
    unit_scores, cell_scores, importance = grow_forest(
        bin_markers(cells[order]), unit_offsets, is_case_unit, training_counts, is_held_out, rng
    )

    wins, pairs = _compare_held_out_pairs(unit_scores / unit_sizes, is_held_out, is_case_unit)
    pairs *= unit_batches[is_case_unit, None] == unit_batches[~is_case_unit]
    wins *= pairs
    auc = float(wins.sum() / pairs.sum())
    ci_low, ci_high = compute_auc_interval(
        wins, pairs, unit_subjects[is_case_unit], unit_subjects[~is_case_unit], BOOTSTRAP_COUNT, rng
    )

    mean_cell_scores = cell_scores / np.repeat(is_held_out.sum(axis=0), unit_sizes)
    cell_auc = _compute_cell_auc(mean_cell_scores, unit_sizes, is_case_unit, unit_batches)
    return AucEstimate(auc, ci_low, ci_high, cell_auc, importance / (importance.sum() or 1))


def _assign_folds(
    subject_codes: Int64Array,
    is_case: BoolArray,
    batch_codes: Int64Array,
    tree_count: int,
    rng: np.random.Generator,
) -> BoolArray:
    """Return the held-out mask (trees, units): subjects are split into folds repeatedly, with a tree per fold.

    The arrays have the shape (units,). Folds are stratified by batch and group if each subject is a single unit.
    """
    repeat_count = -(-tree_count // FOLD_COUNT)
    subject_count = subject_codes.max() + 1
    strata = np.zeros(subject_count, np.int64)
    if subject_count == len(subject_codes):
        strata = 2 * batch_codes + is_case
    sort_keys = strata + rng.random((repeat_count, subject_count))
    ranks = np.argsort(np.argsort(sort_keys, axis=1), axis=1)
    # A random first fold for each stratum lets any case share a fold with any control, however small the batch.
    first_folds = rng.integers(FOLD_COUNT, size=(repeat_count, strata.max() + 1))
    subject_folds = (ranks + first_folds[:, strata]) % FOLD_COUNT
    unit_folds = subject_folds[:, subject_codes]
    return np.ascontiguousarray(np.concatenate([unit_folds == fold for fold in range(FOLD_COUNT)]))


def _allocate_training_cells(
    is_training: BoolArray,
    is_case: BoolArray,
    batch_codes: Int64Array,
    cells_per_tree: int,
    rng: np.random.Generator,
) -> Int64Array:
    """Divide `cells_per_tree` among the units of `is_training` (trees, units), by systematic sampling.

    Units have equal weight within a group, and the two groups have equal weight within a batch.
    """
    strata = 2 * batch_codes + is_case
    stratum_sizes = is_training @ np.eye(2 * batch_codes.max() + 2)[strata]
    group_sizes = stratum_sizes[:, strata]
    opposite_sizes = stratum_sizes[:, strata ^ 1]
    weights = is_training * opposite_sizes / np.maximum(group_sizes + opposite_sizes, 1)
    weight_sums = np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
    cumulative_counts = weights.cumsum(axis=1) * cells_per_tree / weight_sums
    rounded_counts: Int64Array = (cumulative_counts + rng.random((len(weights), 1))).astype(np.int64)
    return np.diff(rounded_counts, prepend=0)


def _compare_held_out_pairs(
    scores: Float64Array, is_held_out: BoolArray, is_case: BoolArray
) -> tuple[Float64Array, Float64Array]:
    """Compare the `scores` (trees, units) of each case and control, over the trees that held out both.

    Returns two matrices (cases, controls): 1, 0.5 or 0 for a case's win, tie or loss; and 1 where such a tree exists.
    Scores from different trees are not comparable: holding out a case biases a tree towards the controls.
    """
    held_out_cases = is_held_out[:, is_case].astype(float)
    held_out_controls = is_held_out[:, ~is_case].astype(float)
    differences = scores[:, is_case].T @ held_out_controls - held_out_cases.T @ scores[:, ~is_case]
    wins = (1 + np.sign(differences.round(9))) / 2
    return wins, np.sign(held_out_cases.T @ held_out_controls)


def _compute_cell_auc(
    scores: Float64Array, unit_sizes: Int64Array, is_case: BoolArray, batch_codes: Int64Array
) -> float:
    """Return the probability that a case's cell outscores a control's in the same batch, with equal unit weights.

    `scores` has the shape (cells,) and is sorted by unit. The other arrays have the shape (units,).
    """
    weights = np.repeat(1 / unit_sizes, unit_sizes)
    is_case_cell = np.repeat(is_case, unit_sizes)
    cell_batches = np.repeat(batch_codes, unit_sizes)
    win_weight = 0.0
    pair_weight = 0.0
    for batch in np.unique(cell_batches):
        cases = np.flatnonzero((cell_batches == batch) & is_case_cell)
        controls = np.flatnonzero((cell_batches == batch) & ~is_case_cell)
        controls = controls[np.argsort(scores[controls])]
        cumulative_weights = np.append(0, weights[controls].cumsum())
        weight_below = cumulative_weights[np.searchsorted(scores[controls], scores[cases], "left")]
        weight_below_or_tied = cumulative_weights[np.searchsorted(scores[controls], scores[cases], "right")]
        win_weight += np.dot(weights[cases], weight_below + weight_below_or_tied) / 2
        pair_weight += weights[cases].sum() * cumulative_weights[-1]
    return float(win_weight / pair_weight)
