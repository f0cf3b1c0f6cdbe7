"""HAL-x as a scikit-learn estimator, over the functions that the workflow calls."""

from collections.abc import Mapping
from dataclasses import fields
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from halx.errors import HalxError, format_suggestions
from halx.hal.assembly import fit_model
from halx.hal.model import HalModel, build_non_finite_error
from halx.hal.settings import (
    DEFAULT_DOWNSAMPLE_CELLS,
    DEFAULT_SCALING,
    EmbeddingSettings,
    LinkageSettings,
    validate_count,
)
from halx.hal.tree import MergeTree
from halx.io.data_frames import (
    get_column_names,
    make_default_column_names,
    select_marker_columns,
    validate_unique_columns,
)
from halx.numerics.arrays import BoolArray, Float64Array, Int32Array
from halx.numerics.sampling import subsample_rows


class HalX(ClusterMixin, BaseEstimator):
    """Hierarchical density clustering of transformed cells, with one model for every depth.

    The parameters are the workflow's config keys, described in docs/hal.md.

    Parameters
    ----------
    scaling : "pooled", or the paper's "per_marker".
    downsample : the number of randomly sampled cells that the model is trained on.
    embedding : a method's name, or a dict of `EmbeddingSettings`, such as {"method": "tsne", "cells": 10000}.
    linkage : a classifier's name, or a dict of `LinkageSettings`, such as {"classifier": "forest"}.
    random_state : the seed. Equal seeds give equal labels on any number of cores.

    Attributes
    ----------
    labels_ : each cell's cluster at `cv_score_`. A cluster's id is its node in `tree_`, at every depth.
    cv_score_ : the default depth, selected without labels.
    n_clusters_ : the number of clusters at that depth.
    tree_ : the `MergeTree`.
    model_ : the `HalModel`, as the workflow stores it.
    embedding_, embedded_rows_ : the (embedded cells, 2) coordinates, and their rows of X. Neither is saved.
    """

    def __init__(
        self,
        *,
        scaling: str = DEFAULT_SCALING,
        downsample: int = DEFAULT_DOWNSAMPLE_CELLS,
        embedding: str | Mapping[str, Any] | EmbeddingSettings | None = None,
        linkage: str | Mapping[str, Any] | LinkageSettings | None = None,
        random_state: int | np.random.RandomState | None = 0,
    ) -> None:
        self.scaling = scaling
        self.downsample = downsample
        self.embedding = embedding
        self.linkage = linkage
        self.random_state = random_state

    def fit(self, X: Any, y: None = None) -> Self:
        """Train on `X`, an array or DataFrame of shape (cells, markers), and label every row. `y` is ignored."""
        embedding_settings = _parse_settings(EmbeddingSettings, self.embedding)
        linkage_settings = _parse_settings(LinkageSettings, self.linkage)
        validate_count("downsample", self.downsample, 100)
        cells = validate_numeric_cells(X)
        seed = self._resolve_seed()
        markers = get_column_names(X) or make_default_column_names(cells.shape[1])
        validate_unique_columns(markers, markers)

        training_rows = subsample_rows(len(cells), self.downsample, np.random.default_rng(seed))
        training_cells = cells[:] if len(training_rows) == len(cells) else cells[training_rows]
        if not np.isfinite(training_cells).all():
            raise build_non_finite_error(cells, markers)
        model, embedding = fit_model(
            training_cells, markers, self.scaling, embedding_settings, linkage_settings, seed
        )
        self.labels_ = model.predict(cells, model.cv_score)
        self.embedding_ = embedding.coordinates
        self.embedded_rows_ = training_rows[embedding.rows]
        return self._set_model(model)

    def predict(self, X: Any, cv_score: float | None = None, n_clusters: int | None = None) -> Int32Array:
        """Return the cluster of each row of `X` (cells, markers).

        The depth is `cv_score`, or the cut with `n_clusters` clusters; by default, `cv_score_`.
        """
        cells = self._select_model_markers(X)
        if n_clusters is not None:
            if cv_score is not None:
                raise HalxError("Give either cv_score or n_clusters, not both.")
            cv_score = self.tree_.find_cv_score(n_clusters)
        return self.model_.predict(cells, self.cv_score_ if cv_score is None else cv_score)

    def outliers(self, X: Any) -> BoolArray:
        """Return a mask of the rows of `X` that lie outside their leaf's extent. `predict` still labels them."""
        cells = self._select_model_markers(X)
        _, is_outlier = self.model_.classify_cells(cells)
        return is_outlier

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted model to the .npz file at `path`."""
        check_is_fitted(self)
        self.model_.save(path)

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Read the model at `path`, written by `save` or by the workflow. It takes transformed cells."""
        model = HalModel.load(path)
        return cls(linkage=model.classifier.name, random_state=model.seed)._set_model(model)

    def _set_model(self, model: HalModel) -> Self:
        """Set the fitted attributes that derive from `model`."""
        self.model_ = model
        self.cv_score_ = model.cv_score
        self.n_features_in_ = len(model.markers)
        self.tree_: MergeTree = model.tree
        self.n_clusters_ = model.tree.count_clusters(model.cv_score)
        self.__dict__.pop("feature_names_in_", None)
        if model.markers != make_default_column_names(len(model.markers)):
            self.feature_names_in_ = np.array(model.markers, dtype=object)
        return self

    def _resolve_seed(self) -> int:
        """Convert `random_state` to an integer seed."""
        if self.random_state is None or isinstance(self.random_state, np.random.RandomState):
            return int(check_random_state(self.random_state).randint(2**31 - 1))
        validate_count("random_state", self.random_state, 0)
        return int(self.random_state)

    def _select_model_markers(self, X: Any) -> Any:
        """Return the model's marker columns of `X`, in the model's order. A DataFrame may have other columns."""
        check_is_fitted(self)
        cells = validate_numeric_cells(select_marker_columns(X, self.model_.markers))
        if cells.shape[1] != self.n_features_in_:
            raise HalxError(
                f"X has {cells.shape[1]} features, but HalX is expecting {self.n_features_in_} features as input."
            )
        return cells


class _DataFrameRows:
    """A lazy array view of a DataFrame's rows. Converting a DataFrame of mixed dtypes would copy all of it."""

    def __init__(self, frame: Any) -> None:
        self.frame = frame
        self.shape = frame.shape

    def __len__(self) -> int:
        return len(self.frame)

    def __getitem__(self, rows: slice | NDArray) -> Float64Array:
        return self.frame.iloc[rows].to_numpy(dtype=np.float64, na_value=np.nan)


def validate_numeric_cells(X: Any) -> Any:
    """Return `X` as a numeric, row-indexable (cells, markers) object, without a copy.

    Finiteness is checked later, block by block, as the values are scaled.
    """
    if hasattr(X, "iloc") and X.ndim == 2 and X.size:
        non_numeric_columns = [str(name) for name, dtype in X.dtypes.items() if dtype.kind not in "biuf"]
        if non_numeric_columns:
            raise HalxError(
                f"These columns are not numeric: {', '.join(non_numeric_columns)}. Pass only marker columns."
            )
        return _DataFrameRows(X)
    try:
        return check_array(X, ensure_all_finite=False)
    except ValueError as error:
        raise HalxError(str(error)) from None


def _parse_settings[Settings: (EmbeddingSettings, LinkageSettings)](
    settings_type: type[Settings], argument: Any
) -> Settings:
    """Convert `argument` to a `settings_type`: an instance, a dict of fields, the first field's value, or None."""
    if isinstance(argument, settings_type):
        return argument
    field_names = [field.name for field in fields(settings_type)]
    type_name = settings_type.__name__
    if not isinstance(argument, str | Mapping | None):
        raise HalxError(f"{argument!r} is neither the name of a {field_names[0]} nor a dict of {type_name}.")
    values: dict[str, Any] = {field_names[0]: argument} if isinstance(argument, str) else dict(argument or {})
    for key in values:
        if key not in field_names:
            raise HalxError(f'{type_name} has no setting "{key}".{format_suggestions(str(key), field_names)}')
    return settings_type(**values)
