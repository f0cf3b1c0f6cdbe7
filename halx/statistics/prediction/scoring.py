"""The scores of new samples, from the predictors that a run stored."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from halx.errors import HalxError, log_warning
from halx.numerics.arrays import Float64Array, Int64Array
from halx.numerics.sampling import create_sample_rng
from halx.populations.model import Population
from halx.populations.store import read_leaves
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells
from halx.preprocessing.preparation import Preparation
from halx.statistics.findings.hierarchy import ABUNDANCE_TEST
from halx.statistics.prediction.features import estimate_detection
from halx.statistics.prediction.nested_cross_validation import standardise_features
from halx.statistics.prediction.stored_predictors import (
    PREDICTORS_FORMAT_VERSION,
    StoredPredictor,
    StoredPredictors,
)
from halx.statistics.profiles import MIN_PROFILE_CELLS
from halx.statistics.sample_profiling import profile_sample
from halx.statistics.tables import write_result_table

MAX_MISSING_WEIGHT = 0.5  # the fraction of a predictor's weight that a small file may lack


class SampleMeasurements(NamedTuple):
    """The values in a sample from which a predictor's features are computed."""

    counts: Int64Array  # (features,): the cells in each feature's population
    total: int  # the cells that passed the pre-gates
    means: Float64Array  # (features,): the marker's mean in that population; NaN for an abundance


def score_subjects(
    predictors: StoredPredictors, cells: CellFiles, labels: Mapping[str, Path], batch: str, table: Path
) -> None:
    """Apply each of `predictors` to the samples of `cells`, and write the scores to `table`.

    `cells` has the type markers, and `labels` has a directory for each method that the predictors use. Features are
    centred on the training batch called `batch`, or on the whole cohort if there is no such batch.
    """
    if predictors["format"] > PREDICTORS_FORMAT_VERSION:
        raise HalxError("predictors.json is from a later release. Upgrade halx.")
    cohort = CohortCells(_add_state_markers(cells, predictors))
    score_tables = [_score_cohort(predictor, cohort, labels, batch) for predictor in predictors["predictors"]]
    write_result_table(table, "subject_scores", score_tables)


def _add_state_markers(cells: CellFiles, predictors: StoredPredictors) -> CellFiles:
    """Return `cells` extended by the state markers that are features of `predictors`."""
    feature_names = {
        name for predictor in predictors["predictors"] for name in predictor["features"]["feature"]
    }
    state_markers = Preparation.from_dict(predictors["preparation"]).select_roles("state").markers
    required_markers = [marker for marker in state_markers if marker.name in feature_names]
    preparation = replace(cells.preparation, markers=(*cells.preparation.markers, *required_markers))
    return replace(cells, preparation=preparation)


def _score_cohort(
    predictor: StoredPredictor, cohort: CohortCells, labels: Mapping[str, Path], batch: str
) -> pd.DataFrame:
    """Return each sample's score from `predictor`, and its rank among the training subjects' held-out scores."""
    for method in predictor["features"]["method"]:
        if not labels[method].is_dir():
            raise HalxError(f"The predictor uses {method}. Keep {method}.npz beside the model.")
    comparison = predictor["comparison"]
    training_batches = predictor["centres"]
    if len(training_batches) > 1 and batch not in training_batches:
        log_warning(
            f'"{comparison}" was learnt within batches ({", ".join(training_batches)}). These '
            "files are from none of them, so a batch effect may move all their scores alike."
        )
    measurements = [_measure_sample(predictor, cohort, labels, sample) for sample in cohort.sample_names]
    scores = np.array([score_sample(predictor, sample, batch) for sample in measurements])
    unscored_samples = ", ".join(np.array(cohort.sample_names)[np.isnan(scores)])
    if unscored_samples:
        log_warning(
            f'"{comparison}" has no score for {unscored_samples}: too few cells to measure its features.'
        )
    table = pd.DataFrame({"sample": cohort.sample_names, "prediction": scores})
    for group, held_out_scores in predictor["held_out"].items():
        fractions_below = np.less(held_out_scores, scores[:, None]).mean(axis=1)
        table[f"share_of_{group}_below"] = np.where(np.isnan(scores), np.nan, fractions_below)
    return table.assign(comparison=comparison, stratum=predictor["stratum"])


def score_sample(predictor: StoredPredictor, sample: SampleMeasurements, batch: str = "") -> float:
    """Return the score of `sample`, centred on `batch`, in standard deviations of the training cohort's scores.

    The score is NaN if the file is too small to measure most of the weight of `predictor`.
    """
    features = predictor["features"]
    weights = np.array(predictor["weights"])
    if "half" in predictor:  # format 1, whose weights were fitted to log fractions
        abundances = np.log(sample.counts / max(sample.total, 1) + predictor["half"])
        is_too_small = np.zeros(len(weights), bool)
    else:
        abundances = estimate_detection(sample.counts, sample.total, features["draw_count"])
        is_too_small = sample.total < MIN_PROFILE_CELLS * np.array(features["draw_count"])
    values = np.where(np.array(features["feature"]) == ABUNDANCE_TEST, abundances, sample.means)
    # A missing feature is imputed with the centre, which would shrink every small file's score towards 0.
    missing_weight = np.abs(weights[is_too_small & np.isnan(values)]).sum()
    if missing_weight > MAX_MISSING_WEIGHT * np.abs(weights).sum():
        return np.nan
    centre = predictor["centres"].get(batch, predictor["centre"])
    return float(standardise_features(values, centre, predictor["spread"]) @ weights)


def _measure_sample(
    predictor: StoredPredictor, cohort: CohortCells, labels: Mapping[str, Path], sample: str
) -> SampleMeasurements:
    """Profile the populations of the features of `predictor`, in the `cohort`'s sample called `sample`."""
    features = pd.DataFrame(predictor["features"])
    counts = np.zeros(len(features), np.int64)
    means = np.full(len(features), np.nan)
    total = 0
    for method, method_features in features.groupby("method"):
        populations = [Population(0, "", tuple(leaves)) for leaves in method_features.leaves]
        event_leaves = read_leaves(labels[str(method)], sample)
        rng = create_sample_rng(0, f"profile {sample}")
        profile = profile_sample(
            event_leaves, partial(cohort.read_cells, sample), populations, quota=0, rng=rng
        )
        counts[method_features.index] = profile.counts
        total = profile.total
        for (index, name), summaries in zip(method_features.feature.items(), profile.summaries, strict=True):
            if name != ABUNDANCE_TEST:
                means[index] = summaries[0, cohort.markers.index(name)]
    return SampleMeasurements(counts, total, means)
