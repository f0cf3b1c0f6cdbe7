"""A cohort's sorting gates: fitted to half of each sample's cells, and scored on the other half."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from halx.cohort.sorting_requests import SortingRequest
from halx.errors import HalxError
from halx.numerics.arrays import Float32Array, Int8Array, Int64Array
from halx.numerics.sampling import create_sample_rng
from halx.populations.lookup import find_population
from halx.populations.model import PREGATED_LEAF, Population, count_cells
from halx.populations.source_files import SourceFiles
from halx.populations.store import PopulationCounts, read_leaves
from halx.preprocessing.cohort_cells import CohortCells
from halx.sorting.polygon import is_inside_polygon
from halx.sorting.search import SortingStep, find_sorting_gates

MIN_CELLS = 20
# The search's sample sizes. A rare population's purity depends on the few non-target cells that resemble it.
MAX_TARGET_CELLS = 10_000
MAX_NON_TARGET_CELLS = 200_000
CLASS_COUNT = 3
NON_TARGET_EVENT, TARGET_EVENT, PREGATED_EVENT = range(CLASS_COUNT)
HISTOGRAM_BINS = 96


@dataclass
class SortingStrategy:
    """A sequence of gates that isolates the `population` of the source `method`.

    Attributes:
        markers: The candidate markers, which each step's `x` and `y` index.
        labels_directory: The directory of the source's label files.
        samples: The samples in which the population is resolved.
        steps: The gates, in order.
        pass_counts: Event counts by sample, shape (2, gates + 1, event classes). The axes are the training or
            held-out half, and the number of gates passed.
        densities: For each gate, histograms within its limits of the held-out cells that reach it, shape
            (2, `HISTOGRAM_BINS`, `HISTOGRAM_BINS`): non-target cells, then target cells.
    """

    method: str
    population: Population
    markers: Sequence[str]
    labels_directory: Path
    samples: list[str]
    steps: list[SortingStep] = field(default_factory=list)
    pass_counts: dict[str, Int64Array] = field(default_factory=dict)
    densities: list[Int64Array] = field(default_factory=list)

    @property
    def name(self) -> str:
        """The name of the target population."""
        return self.population.name

    def list_marker_indices(self) -> list[int]:
        """Return the sorted indices in `markers` that any gate uses."""
        return sorted({index for step in self.steps for index in (step.x, step.y)})

    def read_event_classes(self, sample: str) -> Int8Array:
        """Return `NON_TARGET_EVENT`, `TARGET_EVENT` or `PREGATED_EVENT` for each event of `sample`."""
        leaves = read_leaves(self.labels_directory, sample)
        is_target = np.isin(leaves, self.population.leaves)
        return np.where(leaves == PREGATED_LEAF, PREGATED_EVENT, is_target).astype(np.int8)

    def compute_scores(self) -> dict[str, NDArray]:
        """Return each score after each gate, shape (gates,), over the pooled held-out cells of all samples."""
        total_counts, *gated_counts = np.sum(list(self.pass_counts.values()), axis=0)[1]
        false_positives, true_positives, pregated_counts = np.transpose(gated_counts)
        target_count = total_counts[TARGET_EVENT]
        gated_cells = true_positives + false_positives
        return {
            "purity": true_positives / np.maximum(gated_cells, 1),
            "yield": true_positives / max(target_count, 1),
            "f1": 2 * true_positives / np.maximum(target_count + gated_cells, 1),
            "purity_without_pregates": true_positives / np.maximum(gated_cells + pregated_counts, 1),
            "cells": np.full(len(true_positives), target_count),
        }


def find_strategy(
    cohort: CohortCells, request: SortingRequest, sources: Sequence[SourceFiles], seed: int
) -> SortingStrategy:
    """Fit and score gates in `cohort` for the population of `sources` that `request` names.

    `seed` determines the training and held-out halves. Raises HalxError if fewer than `MIN_CELLS` cells are inside
    the population, or outside it.
    """
    source, population = find_population("sorting", request.population, sources)
    counts = PopulationCounts.from_source(source)
    is_resolved = ~np.isin(counts.samples, population.unresolved)
    target_count = int(count_cells(counts.leaf_counts[is_resolved], [population]).sum())
    non_target_count = int(counts.leaf_counts[is_resolved].sum()) - target_count
    if min(target_count, non_target_count) < MIN_CELLS:
        raise HalxError(
            f'sorting: "{request.population}" has {target_count:,} cells, and {non_target_count:,} are outside it. '
            f"Gates need {MIN_CELLS} of each."
        )
    samples = np.compress(is_resolved, counts.samples).tolist()
    strategy = SortingStrategy(source.method, population, request.markers, source.labels, samples)

    # Sampling rates within the training half.
    target_rate = min(1, 2 * MAX_TARGET_CELLS / target_count)
    non_target_rate = min(1, 2 * MAX_NON_TARGET_CELLS / non_target_count)
    rates_by_class = np.array([non_target_rate, target_rate, 0], np.float32)
    training_cells = []
    target_masks = []
    for sample in samples:
        classes = strategy.read_event_classes(sample)
        is_selected = _generate_split_keys(seed, sample, len(classes)) < rates_by_class.take(classes) / 2
        training_cells.append(cohort.read_cells(sample, np.flatnonzero(is_selected), request.markers))
        target_masks.append(classes[is_selected] == TARGET_EVENT)
    strategy.steps = find_sorting_gates(
        np.concatenate(training_cells),
        np.concatenate(target_masks),
        target_rate / non_target_rate,
        request.max_gates,
    )
    strategy.densities = [np.zeros((2, HISTOGRAM_BINS, HISTOGRAM_BINS), np.int64) for _ in strategy.steps]
    for sample in samples:
        _count_gated_events(strategy, cohort, sample, seed)
    return strategy


def _generate_split_keys(seed: int, sample: str, event_count: int) -> Float32Array:
    """Return a uniform random number in [0, 1) for each event of `sample`. Events from 0.5 up are held out."""
    return create_sample_rng(seed, f"sorting {sample}").random(event_count, np.float32)


def _count_gated_events(strategy: SortingStrategy, cohort: CohortCells, sample: str, seed: int) -> None:
    """Apply the gates to all events of `sample`, pre-gated ones too, and update the counts in `strategy`."""
    classes = strategy.read_event_classes(sample)
    marker_indices = strategy.list_marker_indices()
    is_held_out = _generate_split_keys(seed, sample, len(classes)) >= 0.5
    # A code is an event's class, plus CLASS_COUNT if it is held out.
    event_codes = classes + CLASS_COUNT * is_held_out.astype(np.int8)
    pass_counts = np.zeros((len(strategy.steps) + 1, 2 * CLASS_COUNT), np.int64)
    for rows, cells in cohort.iter_blocks(sample, [strategy.markers[index] for index in marker_indices]):
        codes = event_codes[rows]
        pass_counts[0] += np.bincount(codes, minlength=2 * CLASS_COUNT)
        for step_number, (step, density) in enumerate(
            zip(strategy.steps, strategy.densities, strict=True), 1
        ):
            points = cells[:, [marker_indices.index(step.x), marker_indices.index(step.y)]].astype(float)
            is_plotted = (codes == CLASS_COUNT + NON_TARGET_EVENT) | (codes == CLASS_COUNT + TARGET_EVENT)
            positions = (
                HISTOGRAM_BINS * (points[is_plotted] - step.limits[0]) / (step.limits[1] - step.limits[0])
            )
            bins = positions.clip(0, HISTOGRAM_BINS - 1).astype(int)
            np.add.at(density, (codes[is_plotted] - CLASS_COUNT, *bins.T), 1)
            is_inside = is_inside_polygon(step.vertices, *points.T)
            cells = cells[is_inside]
            codes = codes[is_inside]
            pass_counts[step_number] += np.bincount(codes, minlength=2 * CLASS_COUNT)
    strategy.pass_counts[sample] = pass_counts.reshape(-1, 2, CLASS_COUNT).transpose(1, 0, 2)
