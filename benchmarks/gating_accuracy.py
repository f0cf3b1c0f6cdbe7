"""cytometree against the R package and against manual gates, and variance components against lme4."""

import os
from collections.abc import Mapping
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from benchmarks.markdown_tables import print_table
from halx import Cytometree
from halx.cohort.config_types import SimulationConfig
from halx.cohort.simulation import write_study
from halx.statistics.scores.agreement import build_contingency_table, compute_f_measure
from tests.support.cytometree_scores import compute_phenotype_errors, score_leaves
from tests.support.datasets import LabelledSamples, load_samples
from tests.support.variance_components import (
    VARIANCE_COLUMNS,
    compute_lme4_difference,
    fit_simulated_components,
)

REFERENCE_DATASETS = ("hipc", "gvhd", "hsct", "dlbcl")  # those with the R package's output
DATASETS = (*REFERENCE_DATASETS, "levine32_h2", "bendall13", "samusik10k")
SAMPLE_METHODS = ("paper", "valley")
ALL_METHODS = (*SAMPLE_METHODS, "cohort", "cohort, fixed")
DEFAULT_SIMULATION = SimulationConfig(
    cases=15, controls=12, cells=270_000, tissues=["PBMC", "PMN"], batch_effect=0.1
)
SIMULATIONS: dict[str, SimulationConfig] = {
    "54 files": DEFAULT_SIMULATION,
    "54 files, strong batch effect": {**DEFAULT_SIMULATION, "batch_effect": 0.5},
    "400 files of about 60 cells": {**DEFAULT_SIMULATION, "cases": 100, "controls": 100, "cells": 24_000},
}
TRUE_VARIANCES = ((0.5, 0.1, 0.05), (0.5, 0.0, 0.05), (0.0, 0.0, 0.05))
VARIANCE_STUDY_COUNT = 500


def compare_with_r(data_directory: Path, dataset: str) -> pd.DataFrame:
    """Return a row per sample of `dataset` that compares the paper's method with the R package's output.

    The columns are the F-measure between the leaves, the absolute difference in the root's D, and, for `hipc`, the
    fraction of cells with the same annotation in every marker.
    """
    reference_directory = data_directory / "reference" / "cytometree"
    nodes = pd.read_csv(reference_directory / "nodes.tsv", sep="\t")
    root_d_by_sample = nodes.query("node == 1").set_index("sample")["D"]
    rows = []
    for sample, (cells, _) in load_samples(data_directory / dataset).items():
        key = f"{dataset}_{sample}"
        model = Cytometree("paper").fit(cells)
        expected_leaves = pd.read_csv(reference_directory / f"{key}.leaves.csv.gz")["leaf"]
        annotation_agreement = np.nan
        if dataset == "hipc":
            annotation = pd.read_csv(
                reference_directory / f"{key}.annotation.tsv", sep="\t", index_col="leaf"
            )
            expected_signs = annotation.loc[expected_leaves, list(cells)].to_numpy()
            leaf_signs = model.annotate(cells, dict.fromkeys(cells, 2)) == "+"
            actual_signs = leaf_signs.to_numpy()[model.labels_]
            annotation_agreement = (actual_signs == expected_signs).all(axis=1).mean()
        f_measure = compute_f_measure(build_contingency_table(expected_leaves, model.labels_))
        d_difference = abs(model.tree_.gain[0] - root_d_by_sample[key])
        rows.append((f_measure, d_difference, annotation_agreement))
    return pd.DataFrame(rows, columns=["f_measure", "d_difference", "annotation_agreement"])


def simulate_datasets() -> dict[str, LabelledSamples]:
    """Return the labelled samples of each of `SIMULATIONS`, by name."""
    datasets = {}
    for name, settings in SIMULATIONS.items():
        with TemporaryDirectory() as directory:
            write_study(directory, settings, seed=0)
            datasets[f"simulated, {name}"] = load_samples(Path(directory))
    return datasets


def print_r_agreement(data_directory: Path) -> None:
    """Print the mean and worst agreement with the R package for each reference data set in `data_directory`."""
    rows = []
    for dataset in REFERENCE_DATASETS:
        table = compare_with_r(data_directory, dataset)
        rows.append(
            (
                dataset,
                table.f_measure.mean(),
                table.f_measure.min(),
                table.d_difference.max(),
                table.annotation_agreement.mean(),
                table.annotation_agreement.min(),
            )
        )
    header = (
        "set",
        "F-measure, mean",
        "worst",
        "root D, largest gap",
        "cells annotated alike, mean",
        "worst",
    )
    print_table("The paper's method against R", header, rows)


def print_manual_agreement(datasets: Mapping[str, LabelledSamples]) -> None:
    """Print each method's leaf scores on `datasets`. A data set of one sample has no cohort scores."""
    rows = []
    for dataset, samples in datasets.items():
        row = [dataset]
        for method in ALL_METHODS if len(samples) > 1 else SAMPLE_METHODS:
            scores = score_leaves(samples, method)
            row.append(f"{scores.f_measure:.3f} / {scores.mean_f1:.2f} / {scores.leaf_count:.0f}")
        rows.append(row)
    print_table("Against manual gates: F-measure / mean F1 / leaves", ("set", *ALL_METHODS), rows)


def print_phenotype_errors(hipc_samples: LabelledSamples) -> None:
    """Print each method's relative error in the phenotype counts of `hipc_samples`."""
    rows = []
    for method in (*SAMPLE_METHODS, "cohort"):
        errors = compute_phenotype_errors(hipc_samples, method)
        unresolved_count = errors.isna().sum().sum()
        errors = errors.fillna(1)
        capped_mean = errors.clip(upper=1).mean(axis=None)
        rows.append((method, errors.mean(axis=None), capped_mean, unresolved_count, *errors.mean()))
    header = ("method", "mean", "mean, capped at 1", f"unresolved of {errors.size}", *errors.columns)
    print_table("HIPC phenotypes: relative error, with 1 for an unresolved one", header, rows)


def print_variance_components(data_directory: Path) -> None:
    """Print the difference from lme4's estimates in `data_directory`, and the mean estimates in simulations."""
    print(f"\nLargest relative difference from lme4: {compute_lme4_difference(data_directory):.1e}")
    rows = []
    for variances in TRUE_VARIANCES:
        fits = fit_simulated_components(variances, VARIANCE_STUDY_COUNT)
        rows.append((variances, *fits[VARIANCE_COLUMNS].mean(), fits["converged"].mean()))
    title = f"Simulated variance components, mean of {VARIANCE_STUDY_COUNT} studies"
    print_table(title, ("truth", *VARIANCE_COLUMNS, "converged"), rows)


def main() -> None:
    """Print every table of gating accuracy."""
    data_directory = Path(os.environ["HALX_DATA"])
    print_r_agreement(data_directory)
    datasets = {dataset: load_samples(data_directory / dataset) for dataset in DATASETS}
    print_manual_agreement(datasets | simulate_datasets())
    print_phenotype_errors(datasets["hipc"])
    print_variance_components(data_directory)


if __name__ == "__main__":
    main()
