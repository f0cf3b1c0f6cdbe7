"""Every labelled data set, as the runs on which HAL-x's depth is fitted and evaluated."""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from benchmarks.model_gates import GATES_BY_DATASET, load_model_labelled_batches
from halx.cohort.config_types import SimulationConfig
from halx.cohort.panel import read_panel
from halx.cohort.sample_sheet import read_samples
from halx.cohort.simulation import write_study
from halx.preprocessing.cleaning.pregating import apply_pregates
from halx.preprocessing.preparation import Preparation
from halx.preprocessing.sample_cells import SampleCells
from halx.statistics.scores.agreement import compute_mean_f1
from tests.support.configs import DEFAULT_ANALYSIS
from tests.support.datasets import LabelledCells, load_labelled_arrays, load_samples, shuffle_cells

DATASETS = (
    *("levine32_h2", "bendall13", "samusik10k", "nilsson", "mouse_flow", "two_sites", "hipc", "gvhd", "hsct"),
    *("dlbcl", "bcrxl", "krieg", "euroflow", "simulated study"),
)
SIMULATION: SimulationConfig = {
    "cases": 15,
    "controls": 12,
    "cells": 270_000,
    "tissues": ["PBMC", "PMN"],
    "batch_effect": 0.1,
}
RUN_COUNT = 6
FIRST_EVALUATION_SEED = 100  # constants are fitted with lower seeds only
MAX_POOLED_CELLS = 50_000


class Run(NamedTuple):
    """The input of one fit: shuffled cells × markers, each cell's manual label, and the method's seed."""

    cells: np.ndarray
    manual_labels: np.ndarray
    seed: int


def simulate_pooled_study() -> LabelledCells:
    """Return the cells of the default simulated study that pass its pre-gates, all samples concatenated."""
    cell_arrays = []
    label_arrays = []
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)
        write_study(directory, SIMULATION, seed=0)
        panel = read_panel(directory / "panel.tsv")
        preparation = Preparation.from_config(panel, {"pregates": DEFAULT_ANALYSIS["pregates"]})
        labelled_samples = load_samples(directory)
        for sample in read_samples(directory / "samples.tsv"):
            is_retained = apply_pregates(SampleCells(sample.file, preparation)).retained_mask
            cells, labels = labelled_samples[sample.name]
            cell_arrays.append(cells.to_numpy()[is_retained])
            label_arrays.append(labels[is_retained])
    return np.concatenate(cell_arrays), np.concatenate(label_arrays)


def load_dataset(dataset: str) -> list[LabelledCells]:
    """Return the samples of `dataset`. A pooled cohort is subsampled, so that PhenoGraph can run on the same cells."""
    if dataset in GATES_BY_DATASET:
        pools = load_model_labelled_batches(dataset)
    elif dataset == "simulated study":
        pools = [simulate_pooled_study()]
    else:
        return list(load_labelled_arrays(dataset).values())
    shuffled_pools = [shuffle_cells(cells, labels, seed=0) for cells, labels in pools]
    return [(cells[:MAX_POOLED_CELLS], labels[:MAX_POOLED_CELLS]) for cells, labels in shuffled_pools]


def build_runs(dataset: str, first_seed: int = 0) -> list[Run]:
    """Return `RUN_COUNT` runs of `dataset`, with consecutive seeds from `first_seed` that also shuffle the cells.

    The runs use evenly spaced samples, or cycle through all samples if there are fewer than runs.
    """
    samples = load_dataset(dataset)
    stride = max(len(samples) / RUN_COUNT, 1)
    runs = []
    for index in range(RUN_COUNT):
        cells, labels = samples[int(index * stride) % len(samples)]
        seed = first_seed + index
        runs.append(Run(*shuffle_cells(cells, labels, seed), seed))
    return runs


def score_clusters(dataset: str, contingency_table: np.ndarray) -> float:
    """Return the mean F1 of `contingency_table`, manual populations × clusters.

    Ungated cells count only in `nilsson`, where they are the background of the stem cells.
    """
    return compute_mean_f1(contingency_table, background=dataset == "nilsson")


def score_cut(dataset: str, leaf_table: np.ndarray, cluster_by_leaf: np.ndarray) -> float:
    """Return the mean F1 after merging the columns of `leaf_table`, populations × leaves, by `cluster_by_leaf`."""
    membership = cluster_by_leaf[:, None] == np.unique(cluster_by_leaf)
    return score_clusters(dataset, leaf_table @ membership)
