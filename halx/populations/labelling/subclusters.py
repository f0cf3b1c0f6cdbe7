"""Run HAL-x again within a parent population, with separate markers, scaling and embedding."""

from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypedDict

import numpy as np

from halx.cohort.config_types import EmbeddingConfig, LinkageConfig
from halx.errors import HalxError
from halx.hal.assembly import fit_model
from halx.hal.model import HalModel
from halx.hal.settings import EmbeddingSettings, LinkageSettings
from halx.io.archive import read_metadata, write_archive
from halx.numerics.arrays import BoolArray, Float32Array
from halx.numerics.sampling import allocate_equal_quotas, create_sample_rng, subsample_rows
from halx.populations.cluster_marker_names import name_nodes
from halx.populations.labelling.plans import SubclusterRequest
from halx.populations.lookup import PopulationMatch, find_population
from halx.populations.model import Population, Populations, count_cells
from halx.populations.overlaps import MembershipEncoder, collect_overlapping_labels, get_population_leaves
from halx.populations.source_files import SourceFiles
from halx.populations.store import PopulationCounts, read_leaves, write_populations
from halx.preprocessing.cell_files import CellFiles
from halx.preprocessing.cohort_cells import CohortCells

MIN_PARENT_CELLS = 100
NAMING_REFERENCE_CELLS = 50_000


class SubclusterMetadata(TypedDict):
    """What is stored with a parent's model: the `parent`'s name, and its `leaves` in the source `method`.

    `clusters` has each subcluster's node and name, and `unresolved` the samples where the parent is unresolved.
    """

    method: str
    parent: str
    leaves: Sequence[int]
    clusters: Sequence[tuple[int, str]]
    unresolved: Sequence[str]


def fit_subclusters(
    cells: CellFiles,
    requests: Sequence[SubclusterRequest],
    sources: Sequence[SourceFiles],
    nested_methods: Collection[str],
    max_cells: int,
    scaling_method: str,
    embedding_config: EmbeddingConfig,
    linkage_config: LinkageConfig,
    seed: int,
    models: Path,
) -> None:
    """Fit a model to up to `max_cells` of `cells` for each of `requests`, whose parents are in `sources`.

    The directory `models` receives <n>.npz and the embedding <n>_map.npz, numbered from 1. A subcluster's name
    starts with its parent's, or with the last part of its parent's path if that is from one of `nested_methods`.
    """
    cohort = CohortCells(cells)
    embedding_settings = EmbeddingSettings(**embedding_config)
    linkage_settings = LinkageSettings(**linkage_config)
    for number, request in enumerate(requests, 1):
        match = find_population("subclusters", request.parent, sources)
        source, parent = match
        subsample = _subsample_parent(cohort, request, match, max_cells, seed)
        model, embedding = fit_model(
            subsample, request.markers, scaling_method, embedding_settings, linkage_settings, seed
        )
        leaves = model.classify_cells(subsample)[0]
        node_by_leaf = model.tree.cut_at_score(model.cv_score)
        reference_cells = cohort.subsample_cells(NAMING_REFERENCE_CELLS, seed, request.markers).cells
        names = name_nodes(
            subsample, leaves, model.tree.leaves, model.tree.parent, request.markers, reference_cells
        )
        prefix = parent.name.rpartition("/")[2] if source.method in nested_methods else parent.name
        metadata = SubclusterMetadata(
            method=source.method,
            parent=parent.name,
            leaves=parent.leaves,
            clusters=[(int(node), f"{prefix}: {names[node]}") for node in np.unique(node_by_leaf)],
            unresolved=parent.unresolved,
        )
        model.save(models / f"{number}.npz", extra=dict(metadata))
        map_arrays = {"coordinates": embedding.coordinates, "cluster": node_by_leaf[leaves[embedding.rows]]}
        write_archive(models / f"{number}_map.npz", metadata, map_arrays)


def _subsample_parent(
    cohort: CohortCells, request: SubclusterRequest, match: PopulationMatch, max_cells: int, seed: int
) -> Float32Array:
    """Return up to `max_cells` of the population in `match`, equally from each sample, on the `request`'s markers."""
    source, parent = match
    counts = PopulationCounts.from_source(source)
    parent_sizes = count_cells(counts.leaf_counts, [parent])[:, 0]
    if parent_sizes.sum() < MIN_PARENT_CELLS:
        raise HalxError(
            f'subclusters: "{request.parent}" has {parent_sizes.sum()} cells, and needs {MIN_PARENT_CELLS}.'
        )
    chunks = []
    for sample, quota in zip(
        counts.samples, allocate_equal_quotas(parent_sizes.tolist(), max_cells), strict=True
    ):
        if quota:
            rows = np.flatnonzero(np.isin(read_leaves(source.labels, sample), parent.leaves))
            selected_rows = rows[subsample_rows(len(rows), quota, create_sample_rng(seed, sample))]
            chunks.append(cohort.read_cells(sample, selected_rows, request.markers))
    return np.concatenate(chunks)


def apply_subclusters(
    cells: CellFiles, parent_count: int, sources: Sequence[SourceFiles], models: Path, shard: Path
) -> None:
    """Apply each of the `parent_count` models in `models` to its parent's `cells`, and write the labels to `shard`.

    `sources` has the labels that define the parents.
    """
    cohort = CohortCells(cells)
    labels_by_method = {source.method: source.labels for source in sources}
    parents = [
        (HalModel.load(path), _read_model_metadata(path)) for path in _list_model_paths(models, parent_count)
    ]
    for sample in cohort.sample_names:
        encoder = MembershipEncoder(cohort.get_retained_mask(sample))
        parent_masks = [
            np.isin(read_leaves(labels_by_method[metadata["method"]], sample), metadata["leaves"])
            for _, metadata in parents
        ]
        for rows, block in cohort.iter_blocks(sample):
            subcluster_masks: list[BoolArray] = []
            for (model, metadata), parent_mask in zip(parents, parent_masks, strict=True):
                nodes = np.full(len(block), -1)
                is_in_parent = parent_mask[rows]
                if is_in_parent.any():
                    columns = [cohort.markers.index(marker) for marker in model.markers]
                    nodes[is_in_parent] = model.predict(block[is_in_parent][:, columns], model.cv_score)
                subcluster_masks += [nodes == node for node, _ in metadata["clusters"]]
            encoder.add_block(rows, subcluster_masks)
        encoder.write_labels(shard, sample)


def collect_subclusters(
    shards: Sequence[Path],
    parent_count: int,
    models: Path,
    labels: Path,
    leaf_counts: Path,
    populations: Path,
) -> None:
    """Merge `shards` into `labels` and `leaf_counts`, and write the subclusters of all `models` to `populations`.

    Each of the `parent_count` parents becomes a branch, with an id after those of the subclusters.
    """
    memberships = collect_overlapping_labels(shards, labels, leaf_counts)
    subclusters: list[Population] = []
    parents = []
    for parent_id, path in enumerate(_list_model_paths(models, parent_count), memberships.shape[1] + 1):
        metadata = _read_model_metadata(path)
        unresolved_samples = tuple(metadata["unresolved"])
        children = [
            Population(index, name, get_population_leaves(memberships, index), parent_id, unresolved_samples)
            for index, (_, name) in enumerate(metadata["clusters"], len(subclusters))
        ]
        subclusters += children
        parent_leaves = tuple(sorted({leaf for child in children for leaf in child.leaves}))
        parents.append(Population(parent_id, metadata["parent"], parent_leaves, None, unresolved_samples))
    write_populations(populations, Populations.from_single_depth(len(memberships), subclusters, parents))


def _list_model_paths(models: Path, parent_count: int) -> list[Path]:
    """Return the paths of the `parent_count` models in the directory `models`, in the config's order."""
    return [models / f"{number}.npz" for number in range(1, parent_count + 1)]


def _read_model_metadata(model: Path) -> SubclusterMetadata:
    """Return the metadata that `fit_subclusters` stored in the file `model`."""
    return read_metadata(model)["extra"]
