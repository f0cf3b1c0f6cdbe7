"""Fit the gating tree to a subsample of cells, and gate every event with it."""

import logging
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.adaptation import adapt_tree
from halx.cytometree.annotation import annotate_leaves
from halx.cytometree.density import BinGrid, build_grid
from halx.cytometree.fit import fit_tree
from halx.cytometree.leaf_thresholds import (
    LevelThresholds,
    adapt_level_thresholds,
    find_level_thresholds,
    iter_phenotype_masks,
)
from halx.cytometree.tree import GatingTree
from halx.io.archive import read_archive, write_archive
from halx.numerics.arrays import BoolArray, Float32Array, Int8Array, Int16Array, Int32Array
from halx.numerics.sampling import create_sample_rng, subsample_rows
from halx.populations.labelling.plans import GatingPlan
from halx.populations.model import PREGATED_LEAF
from halx.populations.overlaps import MembershipEncoder
from halx.populations.store import write_labels
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

logger = logging.getLogger(__name__)

ADAPTATION_CELLS = 30_000

# Slices of a file's rows, each with its values of shape (rows, markers).
type EventBlocks = Iterable[tuple[slice, Float32Array]]


class SharedGates(NamedTuple):
    """The cohort's `tree`, histogram `grid` and phenotype `level_thresholds`, for just the `markers` that they use."""

    markers: list[str]
    tree: GatingTree
    grid: BinGrid
    level_thresholds: LevelThresholds

    @classmethod
    def from_archive(cls, path: Path, plan: GatingPlan) -> Self:
        """Read the gates that `fit_gates` wrote to `path` under `plan`."""
        arrays = read_archive(path)[1]
        tree = GatingTree.from_arrays(arrays)
        used_columns = set(tree.used_markers).union(*plan.index_phenotypes(plan.markers))
        columns = np.array(sorted(used_columns) or [0])
        return cls(
            [plan.markers[column] for column in columns],
            tree.select_markers(columns),
            BinGrid(*arrays["grid"]).select_markers(columns),
            LevelThresholds(*(arrays[f"cuts_{name}"][:, columns] for name in LevelThresholds._fields)),
        )

    def adapt_to_sample(self, cells: Float32Array, min_gain: float) -> tuple[GatingTree, LevelThresholds]:
        """Return the tree and level thresholds moved to a sample's `cells`. `min_gain` is `gating.threshold`."""
        tree = adapt_tree(self.tree, self.grid, cells, min_gain)
        return tree, adapt_level_thresholds(self.level_thresholds, tree, self.grid, cells, min_gain)


def fit_gates(cells: CellFiles, plan: GatingPlan, gates: Path, draw: Path) -> None:
    """Fit a tree to a subsample of `cells`, and write it to `gates` and the gated subsample to `draw`.

    If `plan` has one tree per sample, this is the first sample's tree, which only the figures use.
    """
    cohort = CohortCells(cells)
    fitted_sample = None
    sample_indices = None
    if plan.has_shared_tree:
        subsample, sample_indices, _ = cohort.subsample_cells(plan.max_cells, plan.seed, plan.markers)
    else:
        fitted_sample = cohort.sample_names[0]
        subsample, _ = _read_sample(cohort, fitted_sample, plan.markers, plan.max_cells, plan.seed)
    tree, level_thresholds, annotation = _fit_annotated_tree(plan, subsample, sample_indices)
    logger.info("%d leaves from %d cells", len(tree.leaf_nodes), len(subsample))
    arrays = {**tree.to_arrays(), "annotation": annotation, "grid": np.array(build_grid(subsample))}
    arrays |= {f"cuts_{name}": values for name, values in level_thresholds._asdict().items()}
    write_archive(gates, {"markers": plan.markers, "sample": fitted_sample}, arrays)
    write_archive(draw, {}, {"cells": subsample, "leaf": tree.predict_leaves(subsample)})


def apply_gates(
    cells: CellFiles,
    plan: GatingPlan,
    gates: Path,
    shard: Path,
    sample_gates: Path,
    phenotype_shards: Sequence[Path],
) -> None:
    """Gate every event of `cells`, and write the label files to `shard`.

    `gates` has the cohort's tree. `sample_gates` receives each sample's adapted thresholds or, if `plan` has no
    shared tree, each sample's tree. `phenotype_shards` has one directory for the phenotypes' label files, or none
    if `plan` has no phenotypes.
    """
    cohort = CohortCells(cells)
    shared_gates = SharedGates.from_archive(gates, plan) if plan.has_shared_tree else None
    markers = shared_gates.markers if shared_gates else plan.markers
    subsample_size = ADAPTATION_CELLS if shared_gates else plan.max_cells
    phenotypes = plan.index_phenotypes(markers)
    arrays: dict[str, NDArray[Any]] = {}
    adapted_thresholds = []
    for index, sample in enumerate(cohort.sample_names):
        subsample, blocks = _read_sample(cohort, sample, markers, subsample_size, plan.seed)
        if shared_gates:
            tree, level_thresholds = shared_gates.adapt_to_sample(subsample, plan.settings.threshold)
            adapted_thresholds.append(tree.threshold)
        else:
            tree, level_thresholds, annotation = _fit_annotated_tree(plan, subsample)
            tree_arrays = {**tree.to_arrays(), "annotation": annotation}
            arrays |= {f"{index}/{key}": values for key, values in tree_arrays.items()}
        leaves, encoder = _gate_events(
            blocks, cohort.get_retained_mask(sample), tree, level_thresholds, phenotypes
        )
        write_labels(shard, sample, {"leaf": leaves})
        for phenotype_shard in phenotype_shards:
            encoder.write_labels(phenotype_shard, sample)
        logger.info("%s: %d events gated", sample, len(leaves))
    arrays["thresholds"] = np.array(adapted_thresholds)
    write_archive(sample_gates, {"samples": cohort.sample_names}, arrays)


def _fit_annotated_tree(
    plan: GatingPlan, cells: Float32Array, sample_indices: Int32Array | None = None
) -> tuple[GatingTree, LevelThresholds, Int8Array]:
    """Return the tree of `cells` (cells, plan.markers), its phenotype thresholds, and its leaves' marker levels."""
    level_counts = {plan.markers.index(marker): count for marker, count in plan.level_counts.items()}
    tree = fit_tree(np.ascontiguousarray(cells[:, : plan.type_marker_count]), plan.settings, sample_indices)
    phenotypes = plan.index_phenotypes(plan.markers)
    level_thresholds = find_level_thresholds(
        tree, cells, phenotypes, level_counts, plan.settings, sample_indices
    )
    if len(tree.leaf_nodes) == plan.settings.max_leaves:
        logger.warning("The tree stopped at gating.max_leaves, %d.", plan.settings.max_leaves)
    annotation = annotate_leaves(
        tree, cells, tree.predict_leaves(cells), level_counts, plan.settings, sample_indices
    )
    return tree, level_thresholds, annotation


def _gate_events(
    blocks: EventBlocks,
    retained_mask: BoolArray,
    tree: GatingTree,
    level_thresholds: LevelThresholds,
    phenotypes: Sequence[dict[int, int]],
) -> tuple[Int16Array, MembershipEncoder]:
    """Return the leaf in `tree` of each event in `blocks`, and the events' memberships of `phenotypes`."""
    leaves = np.empty(len(retained_mask), np.int16)
    encoder = MembershipEncoder(retained_mask)
    for rows, block in blocks:
        block_leaves = tree.predict_leaves(block)
        leaves[rows] = block_leaves
        if phenotypes:
            encoder.add_block(rows, iter_phenotype_masks(level_thresholds, block, block_leaves, phenotypes))
    leaves[~retained_mask] = PREGATED_LEAF
    return leaves, encoder


def _read_sample(
    cohort: CohortCells, sample: str, markers: Sequence[str], max_cells: int, seed: int
) -> tuple[Float32Array, EventBlocks]:
    """Return up to `max_cells` retained cells of `sample`, and all its events. A small file is read only once."""
    retained_rows = np.flatnonzero(cohort.get_retained_mask(sample))
    rows = retained_rows[
        subsample_rows(cohort.retained_counts[sample], max_cells, create_sample_rng(seed, sample))
    ]
    if cohort.event_counts[sample] > 4 * max_cells:
        return cohort.read_cells(sample, rows, markers), cohort.iter_blocks(sample, markers)
    events = cohort.read_cells(sample, slice(None), markers)
    return events.take(rows, axis=0), [(slice(None), events)]
