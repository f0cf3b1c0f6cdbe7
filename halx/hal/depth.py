"""The default depth of a model, selected without labels."""

from collections.abc import Sequence

import numpy as np

from halx.hal.linkage import MIN_SEPARATION, Linkage, Merge
from halx.hal.modality import is_single_normal
from halx.hal.separation import ClusterMoments
from halx.hal.tree import MergeTree
from halx.numerics.arrays import Int64Array


def select_default_cut(
    linkage: Linkage, merges: Sequence[Merge], min_separation: float = MIN_SEPARATION
) -> tuple[list[Merge], int]:
    """Reorder the `merges` of `linkage` so that one cut gives the depth selected for each branch.

    A branch is one cluster if none of its merges reaches `min_separation`; or, at any separation, if its clusters
    are slices of one normal with no valley between any two. Return the merges and the cut's cluster count.
    """
    leaf_count = len(merges) + 1
    separated_steps = (step for step, merge in enumerate(merges) if merge.separation >= min_separation)
    first_separated_step = next(separated_steps, len(merges))
    collapsed_steps = _find_unimodal_steps(linkage, merges, first_separated_step)
    split_steps = [step for step in range(first_separated_step, len(merges)) if step not in collapsed_steps]

    step_order = [*range(first_separated_step), *sorted(collapsed_steps), *split_steps]
    new_node_ids = [*range(leaf_count), *(leaf_count + np.argsort(step_order)).tolist()]
    reordered_merges = [
        merges[step]._replace(
            nodes=[new_node_ids[node] for node in merges[step].nodes],
            separation=0 if step in collapsed_steps else merges[step].separation,
        )
        for step in step_order
    ]
    return reordered_merges, len(split_steps) + 1


def _find_unimodal_steps(linkage: Linkage, merges: Sequence[Merge], first_step: int) -> set[int]:
    """Return the indices of `merges`, from `first_step`, that lie in a branch which is a single normal."""
    leaf_count = len(merges) + 1
    clusters_by_node: dict[int, list[ClusterMoments]] = {}
    steps_by_node: dict[int, list[int]] = {}
    unimodal_steps: set[int] = set()
    for step, merge in enumerate(merges[first_step:], first_step):
        branch_clusters: list[ClusterMoments] = []
        branch_steps = [step]
        for child, child_moments in zip(merge.nodes, merge.child_moments, strict=True):
            branch_clusters += clusters_by_node.get(child, [child_moments])
            branch_steps += steps_by_node.get(child, [])
        clusters_by_node[leaf_count + step] = branch_clusters
        steps_by_node[leaf_count + step] = branch_steps
        # The valley test counts all the branch's cells, since a third slice can lie between two others.
        if is_single_normal(branch_clusters) and not any(
            linkage.are_separated(merge.leaves, merges[branch_step].child_moments)
            for branch_step in branch_steps
        ):
            unimodal_steps.update(branch_steps)
    return unimodal_steps


def match_cluster_count(tree: MergeTree, reference_clusters: Int64Array, leaf_sizes: Int64Array) -> int:
    """Return the cluster count at which a cut of `tree` has the highest mean F1 against `reference_clusters`.

    `reference_clusters` and `leaf_sizes` (in cells) have shape (leaves,).
    """
    membership = reference_clusters[:, None] == np.unique(reference_clusters)
    overlaps = np.array([leaf_sizes[leaves] @ membership[leaves] for leaves in tree.leaves])
    f1_scores = 2 * overlaps / (overlaps.sum(axis=1, keepdims=True) + overlaps[-1])
    root = len(f1_scores) - 1
    cut_nodes = {root}
    mean_f1_scores = [f1_scores[root].mean()]
    for node in reversed(range(tree.n_leaves, root + 1)):
        cut_nodes.remove(node)
        cut_nodes.update(tree.children[node].tolist())
        mean_f1_scores.append(f1_scores[list(cut_nodes)].max(axis=0).mean())
    return 1 + int(np.argmax(mean_f1_scores))
