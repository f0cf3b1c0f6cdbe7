"""Best-first growth of a gating tree from any rule that proposes splits."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from halx.cytometree.mixture import Mixture
from halx.cytometree.tree import LEAF_SENTINEL, GatingTree
from halx.numerics.arrays import BoolArray, IndexArray

type NodePath = tuple[bool, ...]  # from the root: True for the positive side of a gate


class Split(NamedTuple):
    """A proposed gate: the column `marker`, its `threshold`, and the `mixture` that supports it."""

    marker: int
    threshold: float
    mixture: Mixture


# Maps a node's rows, the markers that its ancestors gate on, and a forced marker or None, to splits, best first.
type SplitRule = Callable[[IndexArray, tuple[int, ...], int | None], Iterable[Split]]


class _PendingSplit(NamedTuple):
    """A heap entry. `path` is unique, so comparison never reaches the later fields."""

    negated_gain: float
    path: NodePath
    split: Split
    rows: IndexArray
    is_positive: BoolArray
    used_markers: tuple[int, ...]


def grow_tree(
    cells: NDArray[np.floating],
    split_rule: SplitRule,
    min_cells: int,
    max_leaves: int | None,
    first_markers: Sequence[int] = (),
) -> GatingTree:
    """Split `cells` (cells, markers) until `split_rule` proposes nothing with `min_cells` on both sides.

    Under `max_leaves`, the splits of highest total AIC gain come first. Depth i is gated on `first_markers[i]` at
    any D, wherever that leaves `min_cells` on both sides.
    """
    node_sizes: dict[NodePath, int] = {}
    node_splits: dict[NodePath, Split] = {}
    heap: list[_PendingSplit] = []

    def add_node(path: NodePath, rows: IndexArray, used_markers: tuple[int, ...]) -> None:
        """Record the node at `path`, and push its best admissible split, if it has one."""
        node_sizes[path] = len(rows)
        if len(rows) < 2 * min_cells:
            return
        depth = len(path)
        forced_markers = [marker for marker in first_markers[depth : depth + 1] if marker not in used_markers]
        for forced_marker in (*forced_markers, None):
            for split in split_rule(rows, used_markers, forced_marker):
                is_positive = cells[:, split.marker][rows] > np.float64(split.threshold)
                if min_cells <= np.count_nonzero(is_positive) <= len(rows) - min_cells:
                    gain = len(rows) * split.mixture.aic_gain if forced_marker is None else np.inf
                    heapq.heappush(heap, _PendingSplit(-gain, path, split, rows, is_positive, used_markers))
                    return

    add_node((), np.arange(len(cells)), ())
    while heap and len(node_splits) + 1 != max_leaves:
        pending = heapq.heappop(heap)
        node_splits[pending.path] = pending.split
        used_markers = (*pending.used_markers, pending.split.marker)
        add_node((*pending.path, False), pending.rows.compress(~pending.is_positive), used_markers)
        add_node((*pending.path, True), pending.rows.compress(pending.is_positive), used_markers)
    return _flatten_tree(node_sizes, node_splits)


def _flatten_tree(node_sizes: dict[NodePath, int], node_splits: dict[NodePath, Split]) -> GatingTree:
    """Convert the cell count of every node, and the split of every gate, to arrays in depth-first order."""
    node_indices = {path: node for node, path in enumerate(sorted(node_sizes))}
    node_count = len(node_indices)
    tree = GatingTree(
        marker=np.full(node_count, LEAF_SENTINEL),
        positive=np.full(node_count, LEAF_SENTINEL),
        threshold=np.full(node_count, np.nan),
        cells=np.array([node_sizes[path] for path in node_indices]),
        gain=np.full(node_count, np.nan),
        weights=np.full((node_count, 2), np.nan),
        means=np.full((node_count, 2), np.nan),
        sd=np.full(node_count, np.nan),
    )
    for path, split in node_splits.items():
        node = node_indices[path]
        tree.marker[node] = split.marker
        tree.positive[node] = node_indices[(*path, True)]
        tree.threshold[node] = split.threshold
        tree.gain[node] = split.mixture.aic_gain
        tree.weights[node] = split.mixture.weights
        tree.means[node] = split.mixture.means
        tree.sd[node] = split.mixture.variance**0.5
    return tree
