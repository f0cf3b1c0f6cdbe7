"""Cut a model's tree at the depths to report, and apply the user's curation."""

import json
from collections import Counter
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from halx.cohort.config_types import DepthsConfig
from halx.cohort.curation_table import build_model_mismatch_error, format_model_id, read_curation
from halx.errors import HalxError
from halx.hal.tree import MergeTree
from halx.io.archive import read_metadata
from halx.io.tables import write_table
from halx.populations.curation import apply_curation, resolve_node_names
from halx.populations.model import Population, Populations
from halx.populations.store import write_populations


class ClusterNaming(NamedTuple):
    """The content of naming.json: a `model`'s id, its nodes' `names`, `curated` (node, name) pairs and `depths`."""

    model: str
    names: list[str]
    curated: list[tuple[int, str]]
    depths: DepthsConfig

    @classmethod
    def from_model(cls, model: Path, depths: DepthsConfig) -> Self:
        """Return the naming at `depths` with the node names stored in the file `model`, and no curation."""
        return cls(format_model_id(read_metadata(model)["fingerprint"]), read_node_names(model), [], depths)


def read_node_names(model: Path) -> list[str]:
    """Return the name of each node of the tree in the file `model`. A model saved from Python has only numbers."""
    if names := read_metadata(model)["extra"].get("names"):
        return list(names)
    return [f"cluster {node}" for node in range(len(MergeTree.load(model).leaves))]


def read_saved_naming(path: Path, model: Path, depths: DepthsConfig) -> ClusterNaming:
    """Return the names and curation that a run saved at `path` for `model`; without those, the model's names.

    The result has `depths`, except that a curated run keeps its depths unless `depths` lists cv-scores.
    """
    default_naming = ClusterNaming.from_model(model, depths)
    if not path.is_file():
        return default_naming
    saved_naming = ClusterNaming(**json.loads(path.read_text()))
    if saved_naming.model != default_naming.model:
        return default_naming
    if saved_naming.curated and not depths["cv_scores"]:
        return saved_naming
    return saved_naming._replace(depths=depths)


def cut_tree(
    model: Path,
    depths: DepthsConfig,
    curation: Path | None,
    populations: Path,
    tree_table: Path,
    naming: Path,
    type_names: Path | None = None,
) -> None:
    """Cut the tree in `model` at `depths`, apply `curation`, and write `populations`, `tree_table` and `naming`.

    `type_names` is a JSON list of the nodes' names by cell type, which replace the model's marker-based names.
    """
    cluster_naming = ClusterNaming.from_model(model, depths)
    if type_names:
        cluster_naming = cluster_naming._replace(names=json.loads(type_names.read_text()))
    if curation:
        curated_names = _read_curated_names(
            curation, cluster_naming.model, _build_clustering(model, cluster_naming)
        )
        cluster_naming = cluster_naming._replace(curated=list(curated_names.items()))
    naming.write_text(json.dumps(cluster_naming._asdict()))
    write_tree_cuts(model, cluster_naming, populations, tree_table)


def write_tree_cuts(model: Path, naming: ClusterNaming, populations: Path, tree_table: Path) -> None:
    """Write the clusters of `model` under `naming` to `populations`, and a row for each node to `tree_table`."""
    tree = MergeTree.load(model)
    clustering = _build_clustering(model, naming)
    if naming.curated:
        clustering = apply_curation(clustering, clustering.branches, dict(naming.curated))
    write_populations(populations, _assign_parents(clustering))
    write_table(
        tree_table,
        {
            "cluster": range(len(clustering.branches)),
            "parent": [None if parent < 0 else parent for parent in tree.parent.tolist()],
            "cv_score": tree.score,
            "name": [node.name for node in clustering.branches],
        },
    )


def _build_clustering(model: Path, naming: ClusterNaming) -> Populations:
    """Return the uncurated clusters of `model` at the depths of `naming`, with every node among the branches."""
    tree = MergeTree.load(model)
    cv_scores = [*naming.depths["cv_scores"], *map(tree.find_cv_score, naming.depths["clusters"])]
    if not cv_scores:
        automatic_score = read_metadata(model)["cv_score"]
        cv_scores = [automatic_score, *tree.find_nearby_cv_scores(automatic_score)]
    main_depth = str(float(cv_scores[0]))
    ids_by_depth = {
        str(score): np.unique(tree.cut_at_score(score)).tolist()
        for score in sorted(map(float, cv_scores), reverse=True)
    }

    # Of the nodes that share a name, the largest at the main depth keeps it, and the others get their id as a suffix.
    main_ids = sorted(ids_by_depth[main_depth], key=lambda node: -len(tree.leaves[node]))
    names = list(naming.names)
    name_counts = Counter[str]()
    for node in dict.fromkeys(chain(main_ids, *ids_by_depth.values(), range(len(tree.leaves)))):
        name_counts[names[node]] += 1
        if name_counts[names[node]] > 1:
            names[node] = f"{names[node]} ({node})"

    nodes = [Population(node, names[node], tuple(sorted(leaves))) for node, leaves in enumerate(tree.leaves)]
    depths = {depth: tuple(nodes[node] for node in node_ids) for depth, node_ids in ids_by_depth.items()}
    return Populations(tree.n_leaves, depths, main_depth, tuple(nodes))


def _assign_parents(clustering: Populations) -> Populations:
    """Set each cluster's parent to the smallest node that strictly contains it, which covers merged clusters too."""
    nodes_by_size = sorted(clustering.branches, key=lambda node: len(node.leaves))
    leaves_by_node = {node.id: set(node.leaves) for node in nodes_by_size}

    def assign_parent(cluster: Population) -> Population:
        """Return `cluster` with the first node that strictly contains its leaves as parent, or None."""
        cluster_leaves = set(cluster.leaves)
        ancestors = (node for node, leaves in leaves_by_node.items() if cluster_leaves < leaves)
        return replace(cluster, parent=next(ancestors, None))

    depths = {depth: tuple(map(assign_parent, clusters)) for depth, clusters in clustering.depths.items()}
    return replace(clustering, depths=depths, branches=tuple(map(assign_parent, clustering.branches)))


def _read_curated_names(path: Path, model_id: str, clustering: Populations) -> dict[int, str]:
    """Return the names by node in the curation table at `path`, which must be for `model_id` and its `clustering`."""
    curated_model_id, curated_names = read_curation(path)
    if curated_model_id != model_id:
        raise build_model_mismatch_error(path, curated_model_id, model_id)
    names, unknown_ids = resolve_node_names(clustering, clustering.branches, curated_names)
    if unknown_ids:
        raise HalxError(
            f"{path.name}: the model has no cluster {', '.join(map(str, unknown_ids))}. Its ids, in tables/tree.tsv, "
            f"run from 0 to {len(clustering.branches) - 1}. To use a merged cluster's id, keep the rows that merge it."
        )
    return names
