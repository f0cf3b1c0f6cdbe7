"""Write the gating trees, their annotation, their thresholds and their cell counts as tables."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.annotation import LEVEL_SIGNS
from halx.cytometree.tree import LEAF_SENTINEL, GatingTree
from halx.io.archive import read_archive
from halx.io.table_columns import get_table_columns
from halx.io.tables import write_rows
from halx.numerics.arrays import Int8Array, Int64Array
from halx.populations.model import Population, Populations
from halx.populations.source_files import SourceFiles
from halx.populations.store import PopulationCounts, read_leaf_counts, write_populations

type TableRows = Iterator[tuple[object, ...]]

COHORT_TREE_KEY = ""  # the `sample` column's value for the tree that all samples share


class AnnotatedTree(NamedTuple):
    """A gating `tree`, its `node_names`, and its leaves' marker levels in `annotation`, shape (leaves, markers)."""

    tree: GatingTree
    node_names: list[str]
    annotation: Int8Array

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, Any], markers: Sequence[str]) -> Self:
        """Return the tree that is stored in `arrays`, with its nodes named after `markers`."""
        tree = GatingTree.from_arrays(arrays)
        return cls(tree, tree.build_node_names(markers), arrays["annotation"])


def write_gate_tables(
    gates: Path,
    sample_gates: Sequence[Path],
    leaf_counts: Path,
    phenotypes: SourceFiles | None,
    populations: Path,
    counts: Path,
    tree_table: Path,
    thresholds: Path,
    annotation: Path,
) -> None:
    """Write cytometree's populations and its four tables.

    Args:
        gates: The archive from `fit_gates`.
        sample_gates: Each shard's archive from `apply_gates`.
        leaf_counts: The cell counts of the trees' leaves.
        phenotypes: The phenotypes' files, if the config has any.
        populations: Receives the leaves as populations.
        counts: Receives each sample's cell count in each leaf and phenotype.
        tree_table: Receives a row per node.
        thresholds: Receives a row per sample and gate.
        annotation: Receives each leaf's marker levels.
    """
    metadata, cohort_arrays = read_archive(gates)
    markers = metadata["markers"]
    has_shared_tree = metadata["sample"] is None
    trees = {COHORT_TREE_KEY: AnnotatedTree.from_arrays(cohort_arrays, markers)} if has_shared_tree else {}
    thresholds_by_sample = {}
    for shard_metadata, shard_arrays in map(read_archive, sample_gates):
        for index, sample in enumerate(shard_metadata["samples"]):
            if has_shared_tree:
                thresholds_by_sample[sample] = shard_arrays["thresholds"][index]
            else:
                tree_arrays = {key: shard_arrays.get(f"{index}/{key}") for key in cohort_arrays}
                trees[sample] = AnnotatedTree.from_arrays(tree_arrays, markers)
                thresholds_by_sample[sample] = trees[sample].tree.threshold
    trees = dict(sorted(trees.items()))
    leaf_count = max(len(annotated.tree.leaf_nodes) for annotated in trees.values())
    samples, cell_counts = read_leaf_counts(leaf_counts, leaf_count)
    trees_by_sample = {sample: trees[COHORT_TREE_KEY if has_shared_tree else sample] for sample in samples}

    if has_shared_tree:
        write_populations(populations, _build_tree_populations(trees[COHORT_TREE_KEY]))
    else:
        numbered_leaves = (Population(leaf, f"leaf {leaf}", (leaf,)) for leaf in range(leaf_count))
        write_populations(populations, Populations.from_single_depth(leaf_count, numbered_leaves))
    write_rows(
        counts, get_table_columns("gate_counts"), _iter_count_rows(trees_by_sample, cell_counts, phenotypes)
    )
    write_rows(tree_table, get_table_columns("gate_tree"), _iter_tree_rows(trees, markers))
    threshold_rows = _iter_threshold_rows(trees_by_sample, thresholds_by_sample, markers)
    write_rows(thresholds, get_table_columns("gate_thresholds"), threshold_rows)
    write_rows(annotation, get_table_columns("gate_annotation", markers), _iter_annotation_rows(trees))


def _build_tree_populations(annotated: AnnotatedTree) -> Populations:
    """Return the tree's leaves as populations, and its gates as their parents, with ids after those of the leaves."""
    tree = annotated.tree
    leaf_count = len(tree.leaf_nodes)
    nodes = [*tree.leaf_nodes.tolist(), *tree.gate_nodes.tolist()]
    node_paths = tree.compute_node_paths()
    populations = []
    for population_id, node in enumerate(nodes):
        leaves = tuple(np.flatnonzero(tree.compute_node_mask(node, np.arange(leaf_count))).tolist())
        parent_id = nodes.index(node_paths[node][-1][0]) if node else None
        populations.append(Population(population_id, annotated.node_names[node], leaves, parent_id))
    return Populations.from_single_depth(leaf_count, populations[:leaf_count], populations[leaf_count:])


def _iter_count_rows(
    trees: Mapping[str, AnnotatedTree], leaf_counts: Int64Array, phenotypes: SourceFiles | None
) -> TableRows:
    """Yield for each sample in `trees`, and its row of `leaf_counts`, a row per leaf and then a row per phenotype."""
    phenotype_columns = []
    if phenotypes:
        phenotype_counts = PopulationCounts.from_source(phenotypes)
        names = [phenotype.name for phenotype in phenotype_counts.populations.list_distinct()]
        phenotype_columns = list(zip(names, phenotype_counts.compute_cell_counts().T, strict=True))
    for row, (sample, (tree, node_names, _)) in enumerate(trees.items()):
        counts = leaf_counts[row].tolist()
        total = sum(counts)
        for leaf, node in enumerate(tree.leaf_nodes):
            yield sample, node_names[node], counts[leaf], counts[leaf] / total, "leaf", leaf, "resolved"
        for name, column in phenotype_columns:
            if np.isnan(column[row]):
                yield sample, name, None, None, "phenotype", None, "unresolved"
            else:
                yield sample, name, int(column[row]), column[row] / total, "phenotype", None, "resolved"


def _iter_tree_rows(trees: Mapping[str, AnnotatedTree], markers: Sequence[str]) -> TableRows:
    """Yield a row of gate_tree.tsv for each node of each of `trees`."""
    for sample, (tree, node_names, _) in trees.items():
        leaf_by_node = {node: leaf for leaf, node in enumerate(tree.leaf_nodes.tolist())}
        for node, path in enumerate(tree.compute_node_paths()):
            parent = path[-1][0] if path else None
            marker = "" if tree.marker[node] == LEAF_SENTINEL else markers[tree.marker[node]]
            split = marker, tree.threshold[node], tree.gain[node]
            yield sample, node, parent, node_names[node], leaf_by_node.get(node), tree.cells[node], *split


def _iter_threshold_rows(
    trees: Mapping[str, AnnotatedTree], thresholds: Mapping[str, NDArray[np.floating]], markers: Sequence[str]
) -> TableRows:
    """Yield a row of gate_thresholds.tsv for each sample and gate. `thresholds` has a value per node, by sample."""
    for sample, (tree, _, _) in trees.items():
        for gate in tree.gate_nodes.tolist():
            yield sample, gate, markers[tree.marker[gate]], float(thresholds[sample][gate])


def _iter_annotation_rows(trees: Mapping[str, AnnotatedTree]) -> TableRows:
    """Yield a row of gate_annotation.tsv for each leaf of each of `trees`."""
    for sample, (tree, node_names, annotation) in trees.items():
        for leaf, node in enumerate(tree.leaf_nodes):
            yield sample, leaf, node_names[node], *(LEVEL_SIGNS[level] for level in annotation[leaf].tolist())
