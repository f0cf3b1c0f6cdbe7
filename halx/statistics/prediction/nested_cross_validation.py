"""A sparse score for a subject's outcome, tuned and evaluated by nested cross-validation.

The model is that of shrunken centroids (Tibshirani et al. 2002): a feature's weight is its association with the
outcome, soft-thresholded, so most are 0. With tens of subjects and thousands of features little more can be
learnt, and it is fast enough to repeat the whole procedure for hundreds of permutations.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from halx.numerics.arrays import BoolArray, Float32Array, Float64Array, Int64Array
from halx.statistics.auc.confidence_interval import compute_auc_interval
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.differential.permutation import compute_sequential_p_value

MODEL_SIZES = np.array([1, 2, 4, 8, 16, 32, 64])  # the numbers of features that the inner folds select from
OUTER_FOLD_COUNT = 10
INNER_FOLD_COUNT = 4
REPEAT_COUNT = 2
MAX_PERMUTATIONS = 499
BOOTSTRAP_COUNT = 1000
MAX_Z_SCORE = 3  # at which standardised features are clipped


class CrossValidationResult(NamedTuple):
    """The out-of-fold performance of a `ShrunkenCentroidModel`, and its final weights."""

    predictions: Float64Array  # (units,), from the fits that held each unit out
    score: float  # the concordance, which for two groups is the AUC
    ci_low: float
    ci_high: float
    p_value: float
    permutation_count: int
    selection_frequency: Float64Array  # (features,): the fraction of the outer fits that use each
    weights: Float64Array  # (features,), of the fit to all units


class _ShrinkagePath(NamedTuple):
    """Several fits at each of MODEL_SIZES, scaled so that the scores have a standard deviation of 1."""

    feature_indices: Int64Array  # (fits, candidates): the features that can have a non-zero weight
    weights: Float32Array  # (fits, sizes, candidates)
    scores: Float32Array  # (fits, sizes, units)


@dataclass(frozen=True)
class ShrunkenCentroidModel:
    """A model of the outcome of `units`, from `features` (units, features) that were standardised without it.

    `feature_penalties` (features,) is the largest association expected by chance among the features of the same
    type, so that a few abundances are not displaced by the best of thousands of marker means.

    In every method, `permutation` (units,) has the index of the unit whose outcome each unit takes.
    """

    features: Float32Array
    feature_penalties: Float32Array
    units: ExperimentalUnits

    def cross_validate(self, rng: np.random.Generator, max_permutations: int) -> CrossValidationResult:
        """Evaluate the model out of fold, test it with at most `max_permutations`, and fit it to all units."""
        identity = np.arange(len(self.features))
        fold_seed = int(rng.integers(2**32))

        def compute_concordances(permutations: Int64Array) -> Float64Array:
            """Repeat the cross-validation for each row of `permutations` (permutations, units)."""
            concordances = []
            for permutation in permutations:
                permuted_predictions, _ = self.predict_out_of_fold(permutation, fold_seed)
                concordances.append(self.compute_concordance(permuted_predictions, permutation))
            return np.array(concordances)

        predictions, fold_weights = self.predict_out_of_fold(identity, fold_seed)
        wins, pairs = self._compare_pairs(predictions, identity)
        score = wins.sum() / pairs.sum()
        subject_codes = self.units.independent_codes
        ci_low, ci_high = compute_auc_interval(
            wins, pairs, subject_codes, subject_codes, BOOTSTRAP_COUNT, rng
        )
        p_value, permutation_count = compute_sequential_p_value(
            compute_concordances, self.units, max_permutations, rng
        )
        weights = self.fit_weights(np.ones((1, len(identity)), bool), identity, rng)[0]
        selection_frequency = (fold_weights != 0).mean(axis=0)
        return CrossValidationResult(
            predictions, score, ci_low, ci_high, p_value, permutation_count, selection_frequency, weights
        )

    def predict_out_of_fold(self, permutation: Int64Array, seed: int) -> tuple[Float64Array, Float64Array]:
        """Return each unit's mean score from the outer fits that held it out, and their weights (fits, features).

        The outcomes are those of `permutation`, and `seed` determines the folds.
        """
        rng = np.random.default_rng(seed)
        unit_count = len(permutation)
        all_units = np.ones((REPEAT_COUNT, unit_count), bool)
        is_held_out = self._assign_folds(all_units, permutation, OUTER_FOLD_COUNT, rng).reshape(
            -1, unit_count
        )
        is_held_out = is_held_out[is_held_out.any(axis=1)]
        weights = self.fit_weights(~is_held_out, permutation, rng)
        scores = weights @ self.features.T
        return (is_held_out * scores).sum(axis=0) / REPEAT_COUNT, weights

    def fit_weights(
        self, is_training: BoolArray, permutation: Int64Array, rng: np.random.Generator
    ) -> Float64Array:
        """Return weights (fits, features) for each row of `is_training` (fits, units).

        Each fit has the model size that predicts best in an inner cross-validation of its training units.
        """
        fit_count, unit_count = is_training.shape
        is_held_out = self._assign_folds(is_training, permutation, INNER_FOLD_COUNT, rng)
        is_inner_training = (is_training[:, None] & ~is_held_out).reshape(-1, unit_count)
        inner_scores = self._fit_path(is_inner_training, permutation).scores
        inner_scores = inner_scores.reshape(fit_count, INNER_FOLD_COUNT, len(MODEL_SIZES), unit_count)
        held_out_scores = (inner_scores * is_held_out[:, :, None]).sum(axis=1)
        contrasts = self._compute_contrasts(is_training, permutation)[:, None]
        score_norms = np.linalg.norm(held_out_scores, axis=2).clip(1e-12)
        best_size_indices = ((held_out_scores * contrasts).sum(axis=2) / score_norms).argmax(axis=1)

        path = self._fit_path(is_training, permutation)
        best_weights = path.weights[np.arange(fit_count), best_size_indices]
        weights = np.zeros((fit_count, self.features.shape[1]))
        np.put_along_axis(weights, path.feature_indices, best_weights, axis=1)
        return weights

    def compute_concordance(self, predictions: Float64Array, permutation: Int64Array) -> float:
        """Return the fraction of comparable pairs of units that `predictions` (units,) rank in the right order."""
        wins, pairs = self._compare_pairs(predictions, permutation)
        return float(wins.sum() / max(pairs.sum(), 1))

    def _compare_pairs(
        self, predictions: Float64Array, permutation: Int64Array
    ) -> tuple[Float64Array, Float64Array]:
        """Return two matrices (units, units): the concordant pairs, with 0.5 for a tie, and the comparable pairs.

        A pair is comparable if the row's outcome is known to be higher: a larger term, or an earlier event.
        """
        term = self.units.term[permutation]
        if self.units.design.kind.is_censored:
            has_event = self.units.is_case[permutation]
            is_outlived = (term[:, None] < term) | ((term[:, None] == term) & ~has_event)
            is_higher = has_event[:, None] & is_outlived
        else:
            is_higher = term[:, None] > term
        wins = is_higher * (1 + np.sign(predictions[:, None] - predictions)) / 2
        return wins, is_higher.astype(float)

    def _compute_contrasts(self, is_training: BoolArray, permutation: Int64Array) -> Float64Array:
        """Return the outcome (fits, units), centred within each batch and scaled to length 1; 0 outside training."""
        batch_codes = self.units.batch_codes
        batch_indicators = np.eye(batch_codes.max() + 1)[batch_codes]
        outcome = self.units.outcome[permutation]
        batch_means = (
            (is_training * outcome) @ batch_indicators / np.maximum(is_training @ batch_indicators, 1)
        )
        centred_outcome = is_training * (outcome - batch_means[:, batch_codes])
        return centred_outcome / np.linalg.norm(centred_outcome, axis=1, keepdims=True).clip(1e-12)

    def _fit_path(self, is_training: BoolArray, permutation: Int64Array) -> _ShrinkagePath:
        """Fit every one of MODEL_SIZES to each row of `is_training` (fits, units)."""
        associations = self._compute_contrasts(is_training, permutation).astype(np.float32) @ self.features
        strengths = np.abs(associations) - self.feature_penalties
        candidate_count = min(MODEL_SIZES[-1] + 1, strengths.shape[1])
        feature_indices = np.argpartition(-strengths, candidate_count - 1, axis=1)[:, :candidate_count]
        strengths = np.take_along_axis(strengths, feature_indices, axis=1)
        padding = MODEL_SIZES[-1] + 1 - candidate_count
        sorted_strengths = np.pad(-np.sort(-strengths, axis=1), ((0, 0), (0, padding)), "edge")
        # The threshold is the strength of the first excluded feature, or 1 below the weakest if none is excluded.
        thresholds = sorted_strengths[:, MODEL_SIZES] - (candidate_count <= MODEL_SIZES)
        weights = np.maximum(strengths[:, None] - thresholds[..., None], 0)
        weights *= np.sign(np.take_along_axis(associations, feature_indices, axis=1))[:, None]
        scores = weights @ self.features.T[feature_indices]
        standard_deviations = scores.std(axis=2, keepdims=True).clip(1e-12)
        return _ShrinkagePath(feature_indices, weights / standard_deviations, scores / standard_deviations)

    def _assign_folds(
        self, is_training: BoolArray, permutation: Int64Array, fold_count: int, rng: np.random.Generator
    ) -> BoolArray:
        """Split each row of `is_training` (fits, units) into folds, and return the mask (fits, `fold_count`, units).

        Whole subjects or blocks are assigned in rotation, stratified by whether their outcome is above the mean.
        """
        subject_codes = self.units.independent_codes
        outcome_sums = np.bincount(subject_codes, self.units.outcome[permutation])
        subject_outcomes = outcome_sums / np.bincount(subject_codes)
        first_units = np.flatnonzero(np.diff(subject_codes, prepend=-1))
        is_training_subject = is_training[:, first_units]
        is_above_mean = subject_outcomes > subject_outcomes.mean() + 1e-9
        sort_keys = 2 * ~is_training_subject + is_above_mean + rng.random(is_training_subject.shape)
        ranks = np.argsort(np.argsort(sort_keys, axis=1), axis=1)
        unit_folds = ranks[:, None, subject_codes] % fold_count
        return (unit_folds == np.arange(fold_count)[:, None]) & is_training[:, None]


def standardise_features(
    values: Float64Array, centres: ArrayLike, standard_deviations: ArrayLike
) -> Float64Array:
    """Return the z-scores of `values` (..., features), clipped at MAX_Z_SCORE. A missing value (NaN) becomes 0."""
    z_scores = (values - np.asarray(centres)) / np.asarray(standard_deviations)
    return np.nan_to_num(z_scores).clip(-MAX_Z_SCORE, MAX_Z_SCORE)
