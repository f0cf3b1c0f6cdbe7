"""The outputs of `predict: true`: the tables of the cross-validation, and the stored predictors."""

import json
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from halx.cohort.sample_sheet import SheetRow
from halx.errors import HalxError
from halx.io.archive import read_metadata
from halx.io.atomic import write_atomically
from halx.numerics.arrays import BoolArray, Float64Array
from halx.numerics.sampling import create_sample_rng
from halx.populations.source_files import ProfiledSourceFiles
from halx.preprocessing.preparation import Preparation
from halx.statistics.comparisons.planning import ComparisonConfigs, build_designs
from halx.statistics.design.matrix import Design
from halx.statistics.design.units import ExperimentalUnits
from halx.statistics.findings.hierarchy import ABUNDANCE_TEST
from halx.statistics.population_statistics import PopulationStatistics
from halx.statistics.prediction.features import MIN_VARIANCE, Features, UnitFeatures
from halx.statistics.prediction.nested_cross_validation import (
    INNER_FOLD_COUNT,
    MAX_PERMUTATIONS,
    OUTER_FOLD_COUNT,
    REPEAT_COUNT,
    CrossValidationResult,
    ShrunkenCentroidModel,
    standardise_features,
)
from halx.statistics.prediction.stored_predictors import (
    PREDICTORS_FORMAT_VERSION,
    StoredPredictor,
    StoredPredictors,
)
from halx.statistics.tables import write_result_table

MIN_MEASURED_FRACTION = 0.8  # of the units, for a feature to be used
MODEL_DESCRIPTION = (
    "shrunken centroids on abundances and marker means, with the number of features chosen by "
    f"{INNER_FOLD_COUNT}-fold cross-validation inside {OUTER_FOLD_COUNT} outer folds of subjects, "
    f"repeated {REPEAT_COUNT} times"
)


def fit_predictor(
    statistics: PopulationStatistics, design: Design, seed: int, max_permutations: int = MAX_PERMUTATIONS
) -> tuple[dict[str, pd.DataFrame], StoredPredictor]:
    """Predict the outcome of `design` from `statistics`, and test the score with at most `max_permutations`.

    Returns the design's rows of each result table, by table name, and the predictor that `halx predict` applies.
    Raises HalxError if no feature is measured in enough of the units.
    """
    units = ExperimentalUnits.from_design(design)
    features = Features.from_statistics(statistics, design.sample_rows)
    unit_features = features.average_by_unit(units)
    is_measured = np.isfinite(unit_features.values).mean(axis=0) >= MIN_MEASURED_FRACTION
    is_usable = is_measured & (unit_features.standard_deviations**2 > MIN_VARIANCE)
    if not is_usable.any():
        raise HalxError(
            f'predict: in "{design.name}", no population is measured in {MIN_MEASURED_FRACTION:.0%} of the '
            "subjects. Remove the samples with very few cells, or remove `predict`."
        )
    feature_names = features.names[is_usable]
    unit_features = unit_features.select_features(is_usable)
    model = _build_model(feature_names, unit_features, units)
    result = model.cross_validate(create_sample_rng(seed, f"predict {design.stratum}"), max_permutations)
    tables = _build_tables(result, feature_names, units)
    return tables, _build_stored_predictor(result, feature_names, unit_features, units)


def _build_model(
    feature_names: pd.DataFrame, features: UnitFeatures, units: ExperimentalUnits
) -> ShrunkenCentroidModel:
    """Return the model of `features`, standardised within batches. Abundances and means have separate penalties."""
    z_scores = standardise_features(
        features.values, features.batch_centres[units.batch_codes], features.standard_deviations
    )
    is_abundance = feature_names.feature == ABUNDANCE_TEST
    same_type_counts = feature_names.groupby(is_abundance).feature.transform("size").to_numpy()
    penalties = np.sqrt(2 * np.log(same_type_counts), dtype=np.float32)
    return ShrunkenCentroidModel(z_scores.astype(np.float32), penalties, units)


def _build_tables(
    result: CrossValidationResult, feature_names: pd.DataFrame, units: ExperimentalUnits
) -> dict[str, pd.DataFrame]:
    """Return the rows of each result table for the cross-validation's `result`, by table name."""
    design = units.design
    subjects = np.array(design.replicates.subject_names)[units.first_sample_indices]
    predictions = {
        "subject": subjects,
        "truth": units.term,
        "prediction": result.predictions,
        "group": np.array(design.group)[units.first_sample_indices],
        "event": units.is_case.astype(int) if design.kind.is_censored else np.nan,
    }
    score = {
        "metric": design.kind.prediction_metric,
        "value": result.score,
        "model": MODEL_DESCRIPTION,
        "ci_low": result.ci_low,
        "ci_high": result.ci_high,
        "p_value": result.p_value,
        "permutations": result.permutation_count,
        "subjects": len(set(subjects)),
    }
    features = feature_names.assign(chosen=result.selection_frequency, coefficient=result.weights)
    features = features.query("chosen > 0 or coefficient != 0")
    feature_order = np.lexsort((-features.coefficient.abs(), -features.chosen))
    roc_curve = (
        _compute_roc_curve(result.predictions, units.is_case) if design.kind.has_auc else pd.DataFrame()
    )
    tables = {
        "predictions": pd.DataFrame(predictions),
        "prediction_scores": pd.DataFrame([score]),
        "prediction_features": features.iloc[feature_order],
        "prediction_roc": roc_curve,
    }
    return {
        name: table.assign(comparison=design.name, stratum=design.stratum) for name, table in tables.items()
    }


def _compute_roc_curve(predictions: Float64Array, is_case: BoolArray) -> pd.DataFrame:
    """Return the ROC curve of `predictions` (units,), with a row for the origin and for each distinct value."""
    thresholds = np.append(np.inf, np.unique(predictions)[::-1])
    is_positive = predictions >= thresholds[:, None]
    return pd.DataFrame(
        {
            "false_positive_rate": is_positive[:, ~is_case].mean(axis=1),
            "true_positive_rate": is_positive[:, is_case].mean(axis=1),
        }
    )


def _build_stored_predictor(
    result: CrossValidationResult,
    feature_names: pd.DataFrame,
    features: UnitFeatures,
    units: ExperimentalUnits,
) -> StoredPredictor:
    """Return the predictor of `result`, restricted to the `features` with a non-zero weight."""
    design = units.design
    is_selected = result.weights != 0
    selected_features = features.select_features(is_selected)
    batch_centres = {
        str(design.batch_names[sample_index]): selected_features.batch_centres[batch_code].tolist()
        for sample_index, batch_code in zip(units.first_sample_indices, units.batch_codes, strict=True)
    }
    held_out_scores = {}
    if design.kind.has_auc:
        held_out_scores["cases"] = result.predictions[units.is_case].tolist()
        held_out_scores["controls"] = result.predictions[~units.is_case].tolist()
    return StoredPredictor(
        comparison=design.name,
        stratum=design.stratum,
        features=feature_names[is_selected].to_dict("list"),
        weights=result.weights[is_selected].tolist(),
        spread=selected_features.standard_deviations.tolist(),
        centre=selected_features.centre.tolist(),
        centres=batch_centres,
        held_out=held_out_scores,
    )


def _add_feature_leaves(predictor: StoredPredictor, population_keys: pd.DataFrame) -> None:
    """Store in `predictor` the leaves of each feature's population, from `population_keys`."""
    leaves_by_key = {(row.method, row.cluster): row.leaves for row in population_keys.itertuples()}
    features = predictor["features"]
    keys = zip(features["method"], features["cluster"], strict=True)
    features["leaves"] = [leaves_by_key[key] for key in keys]


def write_prediction_tables(
    sources: Sequence[ProfiledSourceFiles],
    model: Path,
    preparation: Preparation,
    sheet: Sequence[SheetRow],
    comparison: ComparisonConfigs,
    seed: int,
    predictions: Path,
    scores: Path,
    features: Path,
    roc: Path,
    predictors: Path,
) -> None:
    """Fit a predictor to the populations of `sources`, for each design of `comparison` that requests one.

    `predictions`, `scores`, `features` and `roc` are the output tables. The JSON file `predictors` also records
    the fingerprint of `model` and the `preparation`, which new samples must share.
    """
    designs = [
        design
        for design in build_designs(sheet, comparison)
        if design.predict and not design.describe_unmet_minimum()
    ]
    design_tables = []
    fitted_predictors = []
    if designs:
        statistics = PopulationStatistics.from_files(sources)
        for design in designs:
            tables, predictor = fit_predictor(statistics, design, seed)
            _add_feature_leaves(predictor, statistics.population_keys)
            design_tables.append(tables)
            fitted_predictors.append(predictor)
    table_paths = {
        "predictions": predictions,
        "prediction_scores": scores,
        "prediction_features": features,
        "prediction_roc": roc,
    }
    for name, path in table_paths.items():
        write_result_table(path, name, [tables[name] for tables in design_tables])
    contents = StoredPredictors(
        format=PREDICTORS_FORMAT_VERSION,
        model=read_metadata(model)["fingerprint"],
        preparation=preparation.to_dict(),
        predictors=fitted_predictors,
    )
    with write_atomically(predictors) as temporary_path:
        temporary_path.write_text(json.dumps(contents))
