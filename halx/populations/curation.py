"""Apply the names and merges of a user's curation table to a model's clusters."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from halx.populations.model import Population, Populations

CURATED_DEPTH = "curated"


def apply_curation(
    clustering: Populations, nodes: Sequence[Population], names: Mapping[int, str]
) -> Populations:
    """Return `clustering` with the user's `names`, by node id, applied. Nodes with one name form one population.

    A new depth, which becomes the main depth, has every curated population, and the old main depth's clusters for
    the remaining cells. The model's depths keep their clusters. A name denotes one set of cells, so a node takes
    it only if the node is the whole population. The result's branches are the tree's `nodes`, renamed.
    """
    curated_clusters = _build_curated_clusters(clustering, nodes, names)
    curated_leaves = {leaf for node in names for leaf in nodes[node].leaves}
    names_by_id = {
        cluster.id: cluster.name for cluster in curated_clusters if cluster.leaves[0] in curated_leaves
    }
    reserved_names = set(names.values())

    def rename_cluster(cluster: Population) -> Population:
        """Return `cluster` with its curated name, or with its id appended if its name is reserved."""
        if cluster.id in names_by_id:
            return replace(cluster, name=names_by_id[cluster.id])
        if cluster.name in reserved_names:
            return replace(cluster, name=f"{cluster.name} ({cluster.id})")
        return cluster

    depths = {
        depth: tuple(map(rename_cluster, clusters))
        for depth, clusters in {**clustering.depths, CURATED_DEPTH: curated_clusters}.items()
    }
    branches = tuple(map(rename_cluster, nodes))
    return Populations(clustering.n_leaves, depths, CURATED_DEPTH, branches, automatic=clustering.main)


def resolve_node_names(
    clustering: Populations, nodes: Sequence[Population], names: Mapping[int, str]
) -> tuple[dict[int, str], list[int]]:
    """Return `names` keyed by the ids of `nodes` only, and the sorted ids in `names` that denote no cluster.

    A key of `names` may be the id of a merged cluster, which the names of `nodes` create. That name is then
    assigned to the nodes that the merged cluster consists of.
    """
    node_names = {node: name for node, name in names.items() if node < len(nodes)}
    # Merged siblings have their parent's id, but not their parent's name.
    merged_clusters = {
        cluster.id: cluster
        for cluster in _build_curated_clusters(clustering, nodes, node_names)
        if cluster.name != node_names.get(cluster.id)
    }
    resolved_names = dict(node_names)
    for cluster_id in merged_clusters.keys() & names.keys():
        cluster = merged_clusters[cluster_id]
        member_nodes = [node for node, name in node_names.items() if name == cluster.name]
        member_nodes = member_nodes or _find_maximal_nodes(nodes, set(cluster.leaves))
        resolved_names |= dict.fromkeys(member_nodes, names[cluster_id])
    return resolved_names, sorted(names.keys() - node_names.keys() - merged_clusters.keys())


def _build_curated_clusters(
    clustering: Populations, nodes: Sequence[Population], names: Mapping[int, str]
) -> list[Population]:
    """Return the curated depth's clusters, sorted by id. A named node inside another keeps its cells.

    A set of leaves that is not a node is numbered by its first leaf, so that its id is independent of other names.
    """
    node_ids = {node.leaves: node.id for node in nodes}

    def build_cluster(name: str, leaves: Sequence[int]) -> Population:
        """Build the population `name` of `leaves`, with the id of the tree node that equals it, if any."""
        sorted_leaves = tuple(sorted(leaves))
        return Population(node_ids.get(sorted_leaves, len(nodes) + sorted_leaves[0]), name, sorted_leaves)

    leaf_names: dict[int, str] = {}
    for node in sorted(names, key=lambda node: -len(nodes[node].leaves)):
        leaf_names |= dict.fromkeys(nodes[node].leaves, names[node])
    clusters = []
    for name in set(leaf_names.values()):
        clusters.append(build_cluster(name, [leaf for leaf in leaf_names if leaf_names[leaf] == name]))
    for automatic_cluster in clustering.depths[clustering.main]:
        if unnamed_leaves := [leaf for leaf in automatic_cluster.leaves if leaf not in leaf_names]:
            remainder = build_cluster(f"other {automatic_cluster.name}", unnamed_leaves)
            clusters.append(nodes[remainder.id] if remainder.id < len(nodes) else remainder)
    return sorted(clusters, key=lambda cluster: cluster.id)


def _find_maximal_nodes(nodes: Sequence[Population], leaves: set[int]) -> list[int]:
    """Return the ids of the `nodes` that lie within `leaves`, and within no other such node."""
    contained_nodes = [node for node in nodes if leaves.issuperset(node.leaves)]
    return [
        node.id
        for node in contained_nodes
        if not any(set(node.leaves) < set(other.leaves) for other in contained_nodes)
    ]
