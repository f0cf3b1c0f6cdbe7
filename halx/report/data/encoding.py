"""The encoding of arrays and tables as the JSON that the report's scripts read."""

import math
from base64 import b64encode
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

type JsonObject = dict[str, Any]
type ResultTables = Mapping[str, pd.DataFrame]  # by table name, as in docs/outputs.md

# This bounds the page's size for any cohort. The tables on disk are complete.
MAX_TABLE_ROWS = 20_000


def encode_numbers(values: ArrayLike, decimals: int = 3) -> Any:
    """Return `values` as nested lists, rounded to `decimals` places, with None for NaN and infinity."""
    rounded = np.asarray(values, dtype=float).round(decimals)
    return np.where(np.isfinite(rounded), rounded.astype(object), None).tolist()  # type: ignore[call-overload]


def encode_base64(values: NDArray[Any], dtype: str) -> str:
    """Return the bytes of `values`, cast to `dtype`, in Base64. The page reads them as a typed array."""
    return b64encode(values.astype(dtype).tobytes()).decode()


def encode_columns(table: pd.DataFrame, categorical: bool = False) -> JsonObject:
    """Return a list for each column of `table`, with five significant digits and None for a missing number.

    If `categorical`, a text column is encoded as its distinct `levels` and each row's index in them, `codes`.
    """
    columns: JsonObject = {}
    for name, column in table.items():
        if column.dtype.kind == "f":
            columns[str(name)] = [_round_float(value) for value in column.tolist()]
        elif categorical and column.dtype.kind not in "iub":
            codes, levels = column.fillna("").factorize()
            columns[str(name)] = {"levels": levels.tolist(), "codes": codes.tolist()}
        else:
            columns[str(name)] = column.tolist()
    return columns


def _round_float(value: float) -> float | None:
    """Return `value` as an int if it is whole, else with five significant digits; None if it is not finite."""
    if not math.isfinite(value):
        return None
    return int(value) if value.is_integer() and abs(value) < 1e15 else float(f"{value:.5g}")
