"""Write and read halx's tab-separated result tables, in which text is never converted to a number or formula."""

import re
from collections.abc import Iterable, Mapping, Sequence
from numbers import Number
from pathlib import Path
from typing import TYPE_CHECKING, Any

from halx.io.atomic import write_atomically
from halx.io.table_columns import find_column_types, get_text_columns

if TYPE_CHECKING:
    from pandas import DataFrame

_DECIMAL_REGEX = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
# Text that a spreadsheet would evaluate, which excludes numbers and bare signs such as a marker's level. Leading
# apostrophes match too, so that removing one always restores the original text.
_FORMULA_PATTERN = re.compile(rf"'*(?!(?:{_DECIMAL_REGEX}|[+-]+)\Z)\s*[=+\-@]")
_NUMERIC_LITERAL_PATTERN = re.compile(rf"{_DECIMAL_REGEX}|-?inf|True|False")
_NULL_LITERALS = frozenset({"nan", "None", "<NA>"})


def escape_formula(text: str) -> str:
    """Return `text` with a leading apostrophe if a spreadsheet would evaluate it as a formula."""
    return "'" + text if _FORMULA_PATTERN.match(text) else text


def unescape_formula(text: str) -> str:
    """Return `text` without the apostrophe that `escape_formula` added, if any."""
    return text[1:] if text[:1] == "'" and _FORMULA_PATTERN.match(text, 1) else text


def write_table(path: str | Path, columns: Mapping[str, Any] | DataFrame) -> None:
    """Write `columns`, sequences of equal length by name, to `path` atomically.

    Missing values are blank, and text that resembles a number is quoted.
    """
    header = [_format_text(str(name)) for name in columns]
    formatted_columns = [_format_column(values) for _, values in columns.items()]
    with (
        write_atomically(path) as temporary_path,
        temporary_path.open("w", encoding="utf-8", newline="") as stream,
    ):
        stream.write("\t".join(header) + "\n")
        stream.writelines("\t".join(row) + "\n" for row in zip(*formatted_columns, strict=True))


def write_rows(path: str | Path, column_names: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Write `rows`, each with a value for every one of `column_names`, to `path` as `write_table` does."""
    rows = list(rows)
    write_table(path, {name: [row[index] for row in rows] for index, name in enumerate(column_names)})


def write_records(path: str | Path, records: Sequence[Mapping[str, Any]]) -> None:
    """Write the non-empty `records` to `path` as `write_table` does. The first record's keys are the columns."""
    write_table(path, {name: [record[name] for record in records] for name in records[0]})


def build_simulated_column(is_simulated: bool, row_count: int) -> dict[str, list[str]]:
    """Return a `data` column that labels `row_count` rows as simulated, or no column unless `is_simulated`."""
    return {"data": ["simulated"] * row_count} if is_simulated else {}


def read_result(path: str | Path) -> DataFrame:
    """Read the table that halx wrote to `path`: numbers as numbers, and text such as 001 or NA as text.

    The header determines the column types, so the file may have any name.
    """
    import pandas as pd

    header = list(pd.read_csv(path, sep="\t", nrows=0))
    column_types = find_column_types(header) or dict.fromkeys(get_text_columns(), str)
    text_columns = [name for name in header if column_types.get(name) is str]
    table = pd.read_csv(
        path,
        sep="\t",
        dtype=column_types,
        keep_default_na=False,
        na_values={name: [""] for name in header if name not in text_columns},
        skip_blank_lines=False,
        float_precision="round_trip",
    )
    for name in text_columns:
        unescaped = {text: unescape_formula(text) for text in table[name].unique()}
        table[name] = table[name].map(unescaped).astype(object)
    return table.rename(columns=unescape_formula)


def _format_text(text: str) -> str:
    """Return `text` as a field: formulas escaped, and quoted if empty, numeric or containing a delimiter."""
    text = escape_formula(text)
    needs_quotes = not text or _NUMERIC_LITERAL_PATTERN.fullmatch(text) or re.search(r'["\t\r\n]', text)
    return '"' + text.replace('"', '""') + '"' if needs_quotes else text


def _format_column(values: Any) -> list[str]:
    """Return a field for each of `values`, which is an array, a Series or any other iterable."""
    dtype_name = str(getattr(values, "dtype", ""))
    if dtype_name.startswith(("float32", "float64", "int", "uint")):
        return _format_numbers(values)
    items = values.tolist() if hasattr(values, "tolist") else list(values)
    texts = list(map(str, items))
    if all(map(_is_number_or_null, items)):
        return ["" if text in _NULL_LITERALS else text for text in texts]
    field_by_text = {text: _format_text(text) if text else "" for text in set(texts)}
    fields = [
        "" if not isinstance(item, str) and text in _NULL_LITERALS else field_by_text[text]
        for item, text in zip(items, texts, strict=True)
    ]
    # One quoted blank tells other programs that an entirely blank column is text.
    return fields if any(fields) else ['""', *fields[1:]]


def _format_numbers(values: Any) -> list[str]:
    """Return the shortest round-trip text of the numeric array `values`. Arrow is several times faster than Python."""
    import pyarrow as pa

    texts = pa.array(values, from_pandas=True).cast(pa.string()).fill_null("")
    return list(texts.to_numpy(zero_copy_only=False))


def _is_number_or_null(item: object) -> bool:
    """Return whether `item` is a number, a boolean or a missing value."""
    if isinstance(item, str):
        return False
    return isinstance(item, Number) or str(item) in {*_NULL_LITERALS, "True", "False"}
