"""Each constant of the valley rule, fitted with one labelled data set held out at a time and scored on that set."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import NamedTuple
from unittest.mock import patch

import numpy as np

from benchmarks.labelled_sets import DATASETS, load_dataset
from benchmarks.markdown_tables import print_table
from halx import Cytometree
from halx.cytometree import density, marker_modes, valley_rule
from halx.numerics.arrays import Float64Array
from halx.statistics.scores.agreement import build_contingency_table, compute_f_measure, compute_mean_f1
from tests.support.datasets import LabelledCells


class Constant(NamedTuple):
    """A public constant of `module`. At `disabling_value`, if it has one, its part of the rule never applies."""

    module: ModuleType
    name: str
    disabling_value: float | None


CONSTANTS = (
    Constant(marker_modes, "MIN_VALLEY_Z_SCORE", 0.0),
    Constant(marker_modes, "DEEP_VALLEY_DEPTH", 1.0),
    Constant(valley_rule, "MIN_REFERENCE_VALLEY_DEPTH", 0.0),
    Constant(valley_rule, "MIN_MAJOR_NODE_FRACTION", 0.0),
    Constant(valley_rule, "SHOULDER_GAIN_FACTOR", np.inf),
    Constant(density, "MIN_RANGE_FRACTION", 0.0),
    Constant(density, "MIN_BANDWIDTH", None),
    Constant(density, "JITTER_RANGE_FRACTION", 0.0),
)
# Read on import, so that a renamed constant fails before any data is loaded.
DEFAULT_VALUES = {constant.name: getattr(constant.module, constant.name) for constant in CONSTANTS}
MULTIPLIERS = (1, 0.7, 1.4)


def score_samples(samples: Sequence[LabelledCells]) -> float:
    """Return the mean of the F-measure and the mean F1, with a tree fitted to each of `samples`."""
    tables = [build_contingency_table(labels, Cytometree().fit(cells).labels_) for cells, labels in samples]
    return float(np.mean([(compute_f_measure(table), compute_mean_f1(table)) for table in tables]))


@contextmanager
def override_constant(name: str, value: float) -> Iterator[None]:
    """Set the constant `name` to `value` in each module of the valley rule that defines or imports it."""
    with ExitStack() as stack:
        for module in (density, marker_modes, valley_rule):
            if hasattr(module, name):
                stack.enter_context(patch.object(module, name, value))
        yield


def score_value(name: str, value: float, datasets: Sequence[Sequence[LabelledCells]]) -> Float64Array:
    """Return the score of each of `datasets` with the constant `name` set to `value`."""
    with override_constant(name, value):
        return np.array([score_samples(samples) for samples in datasets])


def measure_constant(constant: Constant, datasets: Sequence[Sequence[LabelledCells]]) -> list[object]:
    """Return the row of `constant`: its mean score over `datasets` at each multiplier, held out, and disabled."""
    default_value = DEFAULT_VALUES[constant.name]
    # multipliers × data sets
    scores = np.array(
        [score_value(constant.name, multiplier * default_value, datasets) for multiplier in MULTIPLIERS]
    )
    other_dataset_totals = scores.sum(axis=1, keepdims=True) - scores
    selected_indices = other_dataset_totals.argmax(axis=0)
    held_out_score = scores[selected_indices, np.arange(len(datasets))].mean()
    disabled_score: float | str = ""
    if constant.disabling_value is not None:
        disabled_score = score_value(constant.name, constant.disabling_value, datasets).mean()
    return [constant.name, float(default_value), *scores.mean(axis=1), held_out_score, disabled_score]


def main() -> None:
    """Print a row for each of `CONSTANTS`."""
    # No single gate separates the stem cells of `nilsson`.
    datasets = [load_dataset(dataset) for dataset in DATASETS if dataset != "nilsson"]
    multiplier_columns = [f"times {multiplier}" for multiplier in MULTIPLIERS]
    header = ("constant", "value", *multiplier_columns, "left out", "without it")
    print_table("Mean over sets", header, (measure_constant(constant, datasets) for constant in CONSTANTS))


if __name__ == "__main__":
    main()
