"""The order of a merge tree's clusters, and the nodes that a dendrogram displays as its tips."""

from collections.abc import Sequence

from halx.hal.tree import MergeTree
from halx.populations.model import Population


def sort_by_tree_order(clusters: Sequence[Population], tree: MergeTree) -> list[Population]:
    """Return `clusters` in the order of the leaves of `tree`, so that related clusters are adjacent."""
    leaf_ranks = {leaf: rank for rank, leaf in enumerate(tree.leaves[-1])}
    return sorted(clusters, key=lambda cluster: min(leaf_ranks[leaf] for leaf in cluster.leaves))


def map_leaves_to_clusters(clusters: Sequence[Population]) -> dict[int, Population]:
    """Return the cluster that contains each leaf of the disjoint `clusters`."""
    return {leaf: cluster for cluster in clusters for leaf in cluster.leaves}


def find_undivided_nodes(tree: MergeTree, depths: Sequence[Sequence[Population]]) -> list[int]:
    """Return the highest nodes of `tree` that lie within one cluster at each of `depths`, in leaf order."""
    partitions = [map_leaves_to_clusters(clusters) for clusters in depths]
    undivided_nodes = []
    stack = [len(tree.leaves) - 1]
    while stack:
        node = stack.pop()
        if all(len({partition[leaf].id for leaf in tree.leaves[node]}) == 1 for partition in partitions):
            undivided_nodes.append(node)
        else:
            stack += tree.children[node, ::-1].tolist()
    return undivided_nodes
