"""cytometree as a scikit-learn estimator, over the functions that the workflow calls."""

from collections.abc import Mapping, Sequence
from numbers import Integral
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from halx.cohort.phenotype_table import find_marker, parse_phenotype
from halx.cytometree.adaptation import adapt_tree
from halx.cytometree.annotation import LEVEL_SIGNS, annotate_leaves
from halx.cytometree.density import build_grid
from halx.cytometree.fit import fit_tree
from halx.cytometree.leaf_thresholds import find_level_thresholds, iter_phenotype_masks
from halx.cytometree.settings import TreeSettings
from halx.errors import HalxError
from halx.io.data_frames import (
    get_column_names,
    make_default_column_names,
    select_marker_columns,
    validate_unique_columns,
)
from halx.numerics.arrays import IndexArray, Int32Array

if TYPE_CHECKING:
    from pandas import DataFrame

type Marker = str | int


class Cytometree(ClusterMixin, BaseEstimator):
    """Automatic gating of transformed cells by a binary tree of thresholds on single markers.

    Markers are a DataFrame's column names, or an array's column numbers.

    Parameters
    ----------
    method : "valley" gates only where a marker's density has a valley; "paper" is the published rule.
    threshold : a gate's minimum D: the decrease in AIC per cell from a second normal component.
    min_cells : the minimum leaf size. By default 25, or 5 for "paper".
    max_leaves : the maximum leaf count; the gates of highest AIC gain come first. By default, no limit.
    first_markers : markers to gate on first, in this order, whatever their D.
    skip_zeros : for "paper" on mass cytometry, fit the non-zero values only and call zeros negative.

    Attributes
    ----------
    labels_ : each cell's leaf, from 0.
    populations_ : each leaf's name, such as "CD4+ CCR7-".
    tree_ : the `GatingTree`.
    """

    def __init__(
        self,
        method: str = "valley",
        *,
        threshold: float = 0.1,
        min_cells: int | None = None,
        max_leaves: int | None = None,
        first_markers: Sequence[Marker] | None = None,
        skip_zeros: bool = False,
    ) -> None:
        self.method = method
        self.threshold = threshold
        self.min_cells = min_cells
        self.max_leaves = max_leaves
        self.first_markers = first_markers
        self.skip_zeros = skip_zeros

    def fit(self, X: Any, y: None = None, samples: ArrayLike | None = None) -> Self:
        """Grow the tree on `X`, an array or DataFrame of shape (cells, markers). `y` is ignored.

        With `samples`, each cell's sample name or number, `labels_` come from thresholds adapted to each sample.
        """
        cells = self._validate_cells(X, reset=True)
        self._columns = get_column_names(X) or make_default_column_names(cells.shape[1])
        validate_unique_columns(self._columns, self._columns)
        self.markers_ = [name.removeprefix("column ") for name in self._columns]
        self._settings = TreeSettings(**{**self.get_params(), "first_markers": self._find_first_columns()})
        sample_indices = _encode_samples(samples, len(cells))
        self.tree_ = fit_tree(cells, self._settings, sample_indices)
        self._grid = build_grid(cells) if self.method == "valley" else None
        node_names = self.tree_.build_node_names(self.markers_)
        self.populations_ = [node_names[node] for node in self.tree_.leaf_nodes]
        self.labels_ = self._predict_leaves(cells, sample_indices)
        return self

    def predict(self, X: Any, samples: ArrayLike | None = None) -> Int32Array:
        """Return the leaf of each row of `X`. With `samples` (cells,), thresholds are adapted to each sample."""
        cells = self._validate_cells(X)
        return self._predict_leaves(cells, _encode_samples(samples, len(cells)))

    def annotate(self, X: Any, levels: Mapping[Marker, int] | None = None) -> DataFrame:
        """Return a (leaves, markers) table of "-", "+" or "++" from `X`; "" for a marker with one level.

        `levels` fixes the level count of some markers at 2 or 3.
        """
        from pandas import DataFrame, RangeIndex

        cells = self._validate_cells(X)
        leaf_labels = self.tree_.predict_leaves(cells)
        leaf_levels = annotate_leaves(
            self.tree_, cells, leaf_labels, self._parse_levels(levels), self._settings
        )
        signs = np.array(LEVEL_SIGNS)[leaf_levels]
        return DataFrame(signs, RangeIndex(len(signs), name="leaf"), self.markers_)

    def count(
        self, X: Any, phenotypes: Mapping[str, str], levels: Mapping[Marker, int] | None = None
    ) -> DataFrame:
        """Return the cell count and fraction in `X` of each of `phenotypes`, such as {"CD4 T": "CD4+ CD8-"}.

        Both are missing for an unresolved phenotype. `levels` is as in `annotate`.
        """
        from pandas import DataFrame, Series

        cells = self._validate_cells(X)
        definitions = [self._parse_phenotype(text) for text in phenotypes.values()]
        thresholds = find_level_thresholds(
            self.tree_, cells, definitions, self._parse_levels(levels), self._settings
        )
        masks = iter_phenotype_masks(thresholds, cells, self.tree_.predict_leaves(cells), definitions)
        cell_counts = np.fromiter(map(np.count_nonzero, masks), np.int64)
        is_resolved = cell_counts > 0
        counts = Series(cell_counts, list(phenotypes), dtype="Int64").where(is_resolved)
        return DataFrame(
            {"cells": counts, "fraction": counts.astype(float) / len(cells), "resolved": is_resolved}
        )

    def _predict_leaves(self, cells: NDArray[np.floating], sample_indices: IndexArray | None) -> Int32Array:
        """Return the leaf of each of `cells`, with thresholds adapted to each sample if there are `sample_indices`."""
        if sample_indices is None:
            return self.tree_.predict_leaves(cells)
        if self._grid is None:
            raise HalxError('The method "paper" grows a tree for each sample. Fit each sample separately.')
        leaf_labels = np.empty(len(cells), np.int32)
        row_order = np.argsort(sample_indices, kind="stable")
        for rows in np.split(row_order, np.bincount(sample_indices).cumsum()[:-1]):
            sample_cells = cells[rows]
            sample_tree = adapt_tree(self.tree_, self._grid, sample_cells, self._settings.threshold)
            leaf_labels[rows] = sample_tree.predict_leaves(sample_cells)
        return leaf_labels

    def _validate_cells(self, X: Any, reset: bool = False) -> NDArray[np.floating]:
        """Return `X` as a finite, C-contiguous array; unless `reset`, with the fitted markers in their order."""
        if not reset:
            check_is_fitted(self)
            X = select_marker_columns(X, self._columns)
        if not all(isinstance(label, str) for label in getattr(X, "columns", ())):
            X = X.to_numpy()  # scikit-learn rejects column labels of mixed types
        try:
            return validate_data(self, X, reset=reset, dtype=(np.float64, np.float32), order="C")
        except ValueError as error:
            raise HalxError(str(error)) from None

    def _find_column(self, marker: Marker) -> int:
        """Return the column index of `marker`, which is a name or an index."""
        if isinstance(marker, Integral) and str(marker) not in self.markers_:
            if not 0 <= int(marker) < len(self.markers_):
                raise HalxError(f"There is no column {marker}: the cells have {len(self.markers_)} markers.")
            return int(marker)
        return self.markers_.index(find_marker(str(marker), self.markers_))

    def _find_first_columns(self) -> tuple[int, ...]:
        """Return the column indices of `first_markers`, which may also be a single marker or None."""
        if self.first_markers is None:
            return ()
        if isinstance(self.first_markers, str | int):
            return (self._find_column(self.first_markers),)
        return tuple(map(self._find_column, self.first_markers))

    def _parse_phenotype(self, text: str) -> dict[int, int]:
        """Return the level that `text`, such as "CD4+ CD8-", requires of each column."""
        marker_levels = parse_phenotype(text, self.markers_)
        return {self._find_column(marker): level for marker, level in marker_levels.items()}

    def _parse_levels(self, levels: Mapping[Marker, int] | None) -> dict[int, int]:
        """Validate the level counts in `levels`, and key them by column index."""
        level_counts = levels or {}
        if set(level_counts.values()) - {2, 3}:
            raise HalxError(f"levels is {levels!r}, but a marker has 2 or 3 levels.")
        return {self._find_column(marker): count for marker, count in level_counts.items()}


def _encode_samples(samples: ArrayLike | None, cell_count: int) -> IndexArray | None:
    """Encode `samples`, of shape (`cell_count`,), as indices from 0. None stays None."""
    if samples is None:
        return None
    if np.shape(samples) != (cell_count,):
        raise HalxError(
            f"samples has shape {np.shape(samples)}, but needs one entry for each of {cell_count} cells."
        )
    _, sample_indices = np.unique(np.asarray(samples), return_inverse=True)
    return sample_indices
