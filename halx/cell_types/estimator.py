"""Cell types as a scikit-learn estimator, over the models that the workflow uses."""

from os import PathLike
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from halx.cell_types.evidence import build_evidence_table
from halx.cell_types.marker_logic import MarkerLogicTypeModel
from halx.cell_types.model_file import TypeModel
from halx.cell_types.supervised import MAX_BATCH_CELLS, SupervisedTypeModel
from halx.cohort.cell_type_table import (
    UNKNOWN_CELL_TYPE,
    CellTypeDefinition,
    get_type_table_path,
    read_type_table,
)
from halx.errors import HalxError
from halx.hal.estimator import validate_numeric_cells
from halx.hal.model import build_non_finite_error
from halx.io.data_frames import (
    get_column_names,
    make_default_column_names,
    select_marker_columns,
    validate_unique_columns,
)
from halx.numerics.arrays import Float32Array, IndexArray
from halx.numerics.sampling import subsample_rows
from halx.numerics.threads import map_blocks
from halx.preprocessing.label_file import UNGATED_LABELS

MAX_SUBSAMPLE_CELLS = 300_000
BLOCK_CELLS = 2**14


class CellTypes(BaseEstimator):
    """A classifier of transformed cells, from marker logic or trained on labels. See docs/cell_types.md.

    Parameters
    ----------
    table : "human", "mouse" or the path of a marker table; or None, to train on the labels passed to `fit`.
    random_state : the seed.

    Attributes
    ----------
    labels_ : each cell's type, such as "T cell/CD4 T cell", or "Unknown". For numeric labels, unknown is 0.
    confidence_ : the model's probability of each of `labels_`.
    classes_ : the types that the markers can distinguish.
    """

    def __init__(self, table: str | PathLike[str] | None = None, *, random_state: int = 0) -> None:
        self.table = table
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None) -> Self:
        """Fit the types to `X` (cells × markers), and classify its cells.

        With a `table`, `X` must be a DataFrame, for the markers' names. Without one, `y` has each cell's label.
        """
        if (self.table is None) == (y is None):
            raise HalxError(
                'CellTypes needs either a table, as in CellTypes("human"), or labels, as in fit(cells, names).'
            )
        cells = validate_numeric_cells(X)
        self.markers_ = get_column_names(X) or make_default_column_names(cells.shape[1])
        validate_unique_columns(self.markers_, self.markers_)
        self._subsample = self._subsample_cells(cells, MAX_SUBSAMPLE_CELLS)
        self._definitions: list[CellTypeDefinition] = []
        self.types_: TypeModel
        if self.table is None:
            codes, self.classes_ = _encode_labels(y, len(cells))
            names = [UNKNOWN_CELL_TYPE, *map(str, self.classes_[1:])]
            training_cells = self._select_finite_rows(cells, slice(None))
            self.types_ = SupervisedTypeModel.fit(training_cells, codes, names, self.random_state)
        else:
            self._definitions, _ = read_type_table(get_type_table_path(self.table), self.markers_)
            self.types_ = MarkerLogicTypeModel.fit(
                self._subsample, self.markers_, self._definitions, self.random_state
            )
            self.classes_ = np.array(self.types_.names, dtype=object)
        self.labels_, self.confidence_ = self._classify_cells(self.types_, cells)
        return self

    def predict(self, X: Any) -> NDArray[Any]:
        """Return the type of each row of `X` (cells × markers). A DataFrame's columns are matched by name.

        Types that were trained on labels adapt to the staining of `X`, so pass one batch per call.
        """
        check_is_fitted(self)
        cells = validate_numeric_cells(select_marker_columns(X, self.markers_))
        if cells.shape[1] != len(self.markers_):
            raise HalxError(
                f"X has {cells.shape[1]} columns, but the types were fitted to {len(self.markers_)} markers."
            )
        model = self.types_
        if isinstance(model, SupervisedTypeModel):
            model = model.adapt_to_batch(self._subsample_cells(cells, MAX_BATCH_CELLS))
        labels, _ = self._classify_cells(model, cells)
        return labels

    def evidence(self) -> pd.DataFrame:
        """Return a row for each type: its fraction of the cells, its confidence, and its agreement with each marker."""
        check_is_fitted(self)
        return build_evidence_table(
            self.types_, self._subsample, self.markers_, self._definitions, self.random_state
        )

    def _subsample_cells(self, cells: NDArray[Any], max_cells: int) -> Float32Array:
        """Return at most `max_cells` random rows of `cells`, seeded by `random_state`."""
        rows = subsample_rows(len(cells), max_cells, np.random.default_rng(self.random_state))
        return self._select_finite_rows(cells, rows)

    def _select_finite_rows(self, cells: NDArray[Any], rows: slice | IndexArray) -> Float32Array:
        """Return `cells[rows]` as float32. Raise HalxError if a value is NaN or infinite."""
        selected_cells = np.asarray(cells[rows], np.float32)
        if not np.isfinite(selected_cells).all():
            raise build_non_finite_error(cells, self.markers_)
        return selected_cells

    def _classify_cells(self, model: TypeModel, cells: NDArray[Any]) -> tuple[NDArray[Any], Float32Array]:
        """Return the class and the confidence that `model` gives each of `cells`, computed in blocks."""
        block_results = map_blocks(
            lambda rows: model.classify_cells(self._select_finite_rows(cells, rows)), len(cells), BLOCK_CELLS
        )
        type_indices, confidences = map(np.concatenate, zip(*block_results, strict=True))
        return self.classes_[type_indices], confidences


def _encode_labels(labels: Any, cell_count: int) -> tuple[IndexArray, NDArray[Any]]:
    """Return the class index of each of `cell_count` `labels`, and the classes. Class 0 is the ungated cells."""
    codes, distinct_labels = pd.factorize(np.asarray(labels).ravel(), sort=True)
    if len(codes) != cell_count:
        raise HalxError(f"There are {cell_count:,} cells and {len(codes):,} labels. Give each cell one.")
    is_gated = np.array(
        [
            str(label).casefold() not in UNGATED_LABELS and label not in (0, UNKNOWN_CELL_TYPE)
            for label in distinct_labels
        ],
        bool,
    )
    if not is_gated.any():
        raise HalxError("Every cell is ungated, so there are no types to learn.")
    if distinct_labels.dtype.kind in "biuf":
        classes = np.append(0, distinct_labels[is_gated])
    else:
        classes = np.array([UNKNOWN_CELL_TYPE, *distinct_labels[is_gated]], object)
    class_indices = np.append(
        is_gated * is_gated.cumsum(), 0
    )  # the last is for missing labels, whose code is -1
    return class_indices[codes], classes
