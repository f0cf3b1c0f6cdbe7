"""The format of predictors.json, which a run writes and `halx predict` reads."""

from collections.abc import Sequence
from typing import NotRequired, TypedDict

from halx.preprocessing.preparation import StoredPreparation

PREDICTORS_FORMAT_VERSION = 2


class StoredFeatures(TypedDict):
    """The features that have a non-zero weight, as columns."""

    method: list[str]
    cluster: list[int]
    population: list[str]
    feature: list[str]  # "abundance", or the name of a marker
    draw_count: NotRequired[list[int]]  # from format 2; see `estimate_detection`
    leaves: NotRequired[list[Sequence[int]]]  # of the population, added when the file is written


class StoredPredictor(TypedDict):
    """A design's linear score. Each list of numbers, except those in `held_out`, has an entry for each feature."""

    comparison: str
    stratum: str
    features: StoredFeatures
    weights: list[float]
    spread: list[float]  # the standard deviations within batches
    centre: list[float]  # of the whole cohort
    centres: dict[str, list[float]]  # by batch name
    held_out: dict[str, list[float]]  # the cross-validated scores of "cases" and "controls", if it has an AUC
    half: NotRequired[float]  # in format 1, the offset that is added to a fraction before its logarithm


class StoredPredictors(TypedDict):
    """The whole file."""

    format: int
    model: str  # the fingerprint of the clustering model
    preparation: StoredPreparation
    predictors: list[StoredPredictor]
