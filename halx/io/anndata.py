"""Write an AnnData file in blocks of cells, because a cohort need not fit in memory."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import h5py
import numpy as np
import pandas as pd
from anndata.io import write_elem
from numpy.typing import DTypeLike, NDArray

from halx.io.atomic import write_atomically


class H5adDatasets(NamedTuple):
    """The HDF5 datasets to fill, each with a row per cell. A categorical column of `obs` takes integer codes."""

    matrix: h5py.Dataset
    obs_names: h5py.Dataset
    obs: dict[str, h5py.Dataset]
    coordinates: h5py.Dataset


@contextmanager
def open_h5ad_writer(
    path: Path,
    cell_count: int,
    name_bytes: int,
    var: pd.DataFrame,
    categories: Mapping[str, Sequence[str]],
    column_dtypes: Mapping[str, DTypeLike],
    embedding_key: str,
    uns: dict[str, Any],
) -> Iterator[H5adDatasets]:
    """Create an .h5ad file at `path` for `cell_count` cells, and yield its datasets for the caller to fill.

    `var` and `uns` are stored unchanged. `categories` has the levels of each categorical `obs` column, and
    `column_dtypes` the dtype of each other one. `embedding_key` names the (cells, 2) array in `obsm`. Cell names
    have the fixed width `name_bytes`, because HDF5 stores variable-length strings one at a time.
    """
    with write_atomically(path) as temporary_path, h5py.File(temporary_path, "w") as file:
        file.attrs.update({"encoding-type": "anndata", "encoding-version": "0.1.0"})
        write_elem(file, "var", var)
        write_elem(file, "uns", uns)
        write_elem(file, "obsm", {})
        write_elem(file, "obs", pd.DataFrame(index=pd.Index([], dtype=object)))
        obs = file["obs"]
        # HDF5 interprets a slash in a name as a path separator.
        hdf5_keys = {column: column.replace("/", "|") for column in (*categories, *column_dtypes)}
        obs.attrs["column-order"] = list(hdf5_keys.values())
        obs_datasets = {
            column: _create_dataset(obs, hdf5_keys[column], (cell_count,), dtype)
            for column, dtype in column_dtypes.items()
        }
        for column, levels in categories.items():
            write_elem(obs, hdf5_keys[column], pd.Categorical([], levels))
            code_dtype = np.min_scalar_type(-len(levels) - 1)
            obs_datasets[column] = _create_dataset(obs[hdf5_keys[column]], "codes", (cell_count,), code_dtype)
        name_dtype = h5py.string_dtype(length=name_bytes)
        yield H5adDatasets(
            matrix=_create_dataset(file, "X", (cell_count, len(var)), np.float32),
            obs_names=_create_dataset(obs, "_index", (cell_count,), name_dtype, "string-array"),
            obs=obs_datasets,
            coordinates=_create_dataset(file["obsm"], embedding_key, (cell_count, 2), np.float32),
        )


def format_cell_names(prefix: str, numbers: NDArray[np.integer], dtype: np.dtype) -> NDArray[np.bytes_]:
    """Return `prefix` followed by each of the ascending `numbers`, as byte strings of the fixed-width `dtype`.

    The digits are computed on arrays, so that no Python string is created per cell.
    """
    prefix_bytes = np.frombuffer(prefix.encode(), np.uint8)
    characters = np.zeros((len(numbers), dtype.itemsize), np.uint8)
    characters[:, : len(prefix_bytes)] = prefix_bytes
    boundaries = [0, *np.searchsorted(numbers, 10 ** np.arange(1, 11))]
    for digit_count in np.flatnonzero(np.diff(boundaries)) + 1:
        rows = slice(boundaries[digit_count - 1], boundaries[digit_count])
        dividends = numbers[rows].astype(np.uint32)
        for digit_index in reversed(range(digit_count)):
            quotients = dividends // 10
            characters[rows, len(prefix_bytes) + digit_index] = dividends - 10 * quotients + ord("0")
            dividends = quotients
    return characters.view(dtype)[:, 0]


def _create_dataset(
    group: h5py.Group, name: str, shape: tuple[int, ...], dtype: DTypeLike, encoding_type: str = "array"
) -> h5py.Dataset:
    """Create or replace the dataset `name` in `group`, with AnnData's encoding attributes."""
    group.pop(name, None)
    dataset = group.create_dataset(name, shape, dtype)
    dataset.attrs.update({"encoding-type": encoding_type, "encoding-version": "0.2.0"})
    return dataset
