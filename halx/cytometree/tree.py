"""A fitted gating tree: the marker and threshold of each gate."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace

import numpy as np
from numpy.typing import NDArray

from halx.numerics.arrays import BoolArray, Float64Array, IndexArray, Int32Array, Int64Array
from halx.numerics.kernels import compile_kernel

LEAF_SENTINEL = -1


@dataclass(frozen=True)
class GatingTree:
    """One entry per node, in depth-first order, so a gate's negative child is the next node.

    A cell is positive if its value is above the threshold. Leaves are numbered from 0 in the same order. The field
    names are keys of the stored archive.
    """

    marker: Int64Array  # a gate's column, or LEAF_SENTINEL
    positive: Int64Array  # a gate's positive child
    threshold: Float64Array
    cells: Int64Array  # the node's count of training cells
    gain: Float64Array  # the paper's D
    weights: Float64Array  # (nodes, 2): of the mixture that gives D
    means: Float64Array  # (nodes, 2)
    sd: Float64Array  # the mixture's common standard deviation

    @property
    def gate_nodes(self) -> IndexArray:
        """The node index of each gate."""
        return np.flatnonzero(self.marker != LEAF_SENTINEL)

    @property
    def leaf_nodes(self) -> IndexArray:
        """The node index of each leaf."""
        return np.flatnonzero(self.marker == LEAF_SENTINEL)

    @property
    def used_markers(self) -> Int64Array:
        """The ascending columns that any gate uses."""
        return np.unique(self.marker[self.gate_nodes])

    def compute_node_paths(self) -> list[tuple[tuple[int, bool], ...]]:
        """Return each node's ancestors from the root down, as pairs of (gate, is on its positive side)."""
        paths: list[tuple[tuple[int, bool], ...]] = [()] * len(self.marker)
        for gate in self.gate_nodes.tolist():
            paths[gate + 1] = (*paths[gate], (gate, False))
            paths[self.positive[gate]] = (*paths[gate], (gate, True))
        return paths

    def build_node_names(self, markers: Sequence[str]) -> list[str]:
        """Name each node by its path over the column names `markers`, such as "CD4+ CCR7-".

        Each further gate on a marker appends "lo" or "hi" to its sign.
        """
        names = []
        for path in self.compute_node_paths():
            suffixes: dict[str, str] = {}
            for gate, is_positive in path:
                marker = markers[self.marker[gate]]
                if marker in suffixes:
                    suffixes[marker] += "hi" if is_positive else "lo"
                else:
                    suffixes[marker] = "+" if is_positive else "-"
            names.append(" ".join(marker + suffix for marker, suffix in suffixes.items()) or "all cells")
        return names

    def predict_leaves(self, cells: NDArray[np.floating]) -> Int32Array:
        """Return the leaf number of each of `cells` (cells, markers)."""
        leaf_labels = np.empty(len(cells), np.int32)
        leaf_numbers = np.cumsum(self.marker == LEAF_SENTINEL) - 1
        _fill_leaf_labels(cells, self.marker, self.positive, self.threshold, leaf_numbers, leaf_labels)
        return leaf_labels

    def compute_node_mask(self, node: int, leaf_labels: NDArray[np.integer]) -> BoolArray:
        """Return a mask of the cells whose `leaf_labels` (cells,) are under `node`."""
        last_descendant = node
        while self.marker[last_descendant] != LEAF_SENTINEL:
            last_descendant = self.positive[last_descendant]
        first_leaf, last_leaf = np.searchsorted(self.leaf_nodes, [node, last_descendant]).tolist()
        return (leaf_labels >= first_leaf) & (leaf_labels <= last_leaf)

    def select_markers(self, columns: NDArray[np.integer]) -> GatingTree:
        """Return the tree for cells that have only `columns`, which are ascending and include `used_markers`."""
        new_columns = np.searchsorted(columns, self.marker)
        return replace(self, marker=np.where(self.marker == LEAF_SENTINEL, LEAF_SENTINEL, new_columns))

    def to_arrays(self) -> dict[str, NDArray]:
        """Return the fields as the named arrays of an archive."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray]) -> GatingTree:
        """Rebuild the tree from `arrays`, which include those of `to_arrays`."""
        return cls(**{field.name: arrays[field.name] for field in fields(cls)})


@compile_kernel(nogil=True)
def _fill_leaf_labels(
    cells: NDArray[np.floating],
    markers: Int64Array,
    positive_children: Int64Array,
    thresholds: Float64Array,
    leaf_numbers: Int64Array,
    leaf_labels: Int32Array,
) -> None:
    """Fill `leaf_labels` (cells,) by descending the tree for each of `cells`. The other arrays are by node."""
    for row in range(len(cells)):
        node = 0
        while markers[node] != LEAF_SENTINEL:
            node = positive_children[node] if cells[row, markers[node]] > thresholds[node] else node + 1
        leaf_labels[row] = leaf_numbers[node]
