"""Select a DataFrame's columns by name, for column labels of any type."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from halx.errors import HalxError, format_suggestions


def make_default_column_names(column_count: int) -> list[str]:
    """Return the names of `column_count` array columns, which equal those of a DataFrame with a RangeIndex."""
    return [_format_column_label(column) for column in range(column_count)]


def _format_column_label(label: Any) -> str:
    """Return a DataFrame's column `label`, which may be an integer or a MultiIndex tuple, as a name."""
    if isinstance(label, tuple):
        return " ".join(map(str, label))
    return f"column {label}" if isinstance(label, Integral) else str(label)


def get_column_names(cells: Any) -> list[str] | None:
    """Return the column names of the DataFrame `cells`, or None if it is an array."""
    return list(map(_format_column_label, cells.columns)) if hasattr(cells, "columns") else None


def validate_unique_columns(column_names: Sequence[str], markers: Sequence[str]) -> None:
    """Raise if any of `markers` occurs more than once in `column_names`."""
    if duplicates := sorted({marker for marker in markers if column_names.count(marker) > 1}):
        raise HalxError(
            f"More than one column is named {', '.join(duplicates)}. Give each marker its own name."
        )


def select_marker_columns(cells: Any, markers: Sequence[str]) -> Any:
    """Return the columns of `cells`, a (cells, columns) DataFrame or array, in the order of `markers`.

    Columns are matched by position only if `cells` or `markers` has no names, or only default ones.
    """
    column_names = get_column_names(cells)
    if column_names is None or column_names == list(markers):
        return cells
    if missing_markers := [marker for marker in markers if marker not in column_names]:
        has_default_columns = column_names == make_default_column_names(len(column_names))
        has_default_markers = missing_markers == make_default_column_names(len(markers))
        if has_default_columns or has_default_markers:
            return cells
        marker = missing_markers[0]
        raise HalxError(f'The cells have no column "{marker}".{format_suggestions(marker, column_names)}')
    validate_unique_columns(column_names, markers)
    column_indices = [column_names.index(marker) for marker in markers]
    return cells.iloc[:, column_indices] if hasattr(cells, "iloc") else cells[:, column_indices]
